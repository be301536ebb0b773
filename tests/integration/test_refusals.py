"""Jobs that would end COMPLETED over wrong or lost data, and are refused before they run."""

import json
import shlex

import pytest
from sandbox import layout
from sandbox.job import Job
from support.files import named
from support.shell import STAGE_IN_FAILED, USAGE, says, writes

TASKS = "--stage-tasks=sheet.csv"
SHEET = "sample,group\nliver,a\n\nkidney,b\nheart,a\n"


@pytest.fixture(autouse=True)
def sheet(user):
    user.write("sheet.csv", SHEET)


def accepted(slurm, *options):
    """What sbatch says in accepting a job."""
    return slurm.submit("--hold", *options).sbatch_messages


def plan_of(user, array, *options, sbatch_options=()):
    """The plan that sbatch would give to Slurm."""
    script = user.write("job.sh", f"#!/bin/sh\n#SBATCH --array={array}\n")
    sbatch = user.write("sbatch", f"printf '%s\\0' {shlex.join(options)} | sstage plan; exit\n")
    # sstage reads its parent's words as sbatch's, in which -c takes a value and is no script.
    result = user.run("sh", "-c", f". {sbatch}", *sbatch_options, script)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def as_task(number, of):
    return {f"SLURM_ARRAY_TASK_{name}": str(value)
            for name, value in {"ID": number, "COUNT": of, "MIN": 1, "MAX": of}.items()}


def failed_before_script(job, *words):
    assert (job.wait().state, job.exit_status) == ("FAILED", STAGE_IN_FAILED)
    assert says(job.log, *words) and "the script ran" not in job.log


# Rows of a sheet

@pytest.mark.parametrize("option, place", [
    ("--stage-done=s3://bucket/$group.done", "the marker s3://bucket/a.done"),
    ("--stage-done=done/%A/$STAGE_GROUP", "done/%A/a"),
    ("--stage-out=out,to=s3://bucket/$group.tar,pack", "s3://bucket/a.tar"),
    ("--stage-out=calls.vcf,to=s3://bucket/$group/", "s3://bucket/a/calls.vcf"),
    ("--stage-out=calls.vcf,to=$HOME/$group", "/home/a"),
    ("--stage-out=$sample.bam,to=s3://bucket/$group", "s3://bucket/a"),
    ("--stage-out=$sample.bam,to=$group.bam,when=always", "/a.bam"),
])
def test_two_rows_with_one_marker_or_file_are_refused_by_row(slurm, option, place):
    """R8"""
    assert says(slurm.refusal(TASKS, "--array=1-3", option),
                "rows 1 and 3", "lines 2 and 5", place, "$STAGE_ROW")


def test_two_rows_with_one_file_in_dsubs_columns_are_refused(slurm, user):
    """R8"""
    user.write("sheet.csv", "--output A,--output B\nout/a,out/b\nout/c,\nout/b,\n")
    assert says(slurm.refusal(TASKS, "--array=1-3"), "rows 1 and 3", "--output", "out/b")
    assert says(accepted(slurm, TASKS, "--array=2-3"), "order: $A, $B")


@pytest.mark.parametrize("options", [
    [TASKS, "--array=1-2"], [TASKS, "--array=2,3,3"], [f"{TASKS},offset=1", "--array=1-2"]])
def test_only_the_rows_of_the_array_are_compared(slurm, options):
    """R8"""
    assert accepted(slurm, *options, "--stage-done=$group.done") == ""


@pytest.mark.parametrize("option, shares", [
    ("--stage-out=out/,to=s3://bucket/$group/", True),
    ("--stage-out=out,to=s3://bucket/$group", True),
    ("--stage-out=data.zarr,to=s3://bucket/$group.zarr", True),
    ("--stage-out=model.ckpt,to=s3://bucket/$group.ckpt", True),
    ("--stage-out=a.txt,to=s3://bucket/$group/,optional", True),
    ("--stage-out=a.txt,to=s3://bucket/$group/%N/", True),
    ("--stage-out=a.txt,to=$SLURM_JOB_PARTITION/$group/", True),
    ("--stage-out=$sample.bam,to=$group", True),
    ("--stage-out=out/", True),
    ("--stage-out=out/,to=s3://bucket/$sample/", False),
    ("--stage-out=out/,to=$SLURM_JOB_PARTITION/$sample/", False),
    ("--stage-out=a.txt,to=s3://bucket/$group/%a/", False),
    ("--stage-out=a.txt,to=s3://bucket/$group/%j/", False),
    ("--stage-out=a.txt,to=s3://bucket/$group/$STAGE_ROW", False),
    ("--stage-out=a.txt,to=s3://bucket/$group/,endpoint=https://$sample.invalid", False),
    ("--stage-done=done/$sample", False),
])
def test_rows_that_may_share_a_directory_pass_and_the_plan_says_so(user, option, shares):
    """R8"""
    tasks = plan_of(user, "1-3", TASKS, option)["tasks"]
    assert tasks.get("shares-directories", False) == shares


@pytest.mark.parametrize("text, shares", [
    ("--output-recursive A\nout/a\nout/a/b\n", True),
    ("--output-recursive A\nout/a\nout/ab\n", False),
    ("--output A\nout/*.log\nout/*.log\n", True),
])
def test_a_row_shares_a_directory_that_holds_anothers(user, text, shares):
    """R8"""
    user.write("sheet.csv", text)
    assert plan_of(user, "1-2", TASKS)["tasks"].get("shares-directories", False) == shares


def test_a_variable_that_the_job_will_not_inherit_is_not_trusted(user):
    """R8"""
    plan = plan_of(user, "1-3", TASKS, "--stage-done=$HOME/$group",
                   sbatch_options=["--export=NONE"])
    assert not plan["tasks"].get("rows-compared")


def test_tasks_compare_their_markers_if_sbatch_could_not_see_the_array(slurm, user):
    """R8"""
    job = slurm.submit(TASKS, "--stage-done=$group.done", "--stage-skip-done",
                       directives=["--array=1-3"]).wait()
    failed_before_script(job.task(3), "rows 1 and 3", "a.done")
    assert job.task(2).state == "COMPLETED" and not user.exists("a.done")


def test_a_dry_run_compares_the_rows_of_a_scripts_array(user):
    """R8"""
    user.write("job.sh", f"#!/bin/sh\n#SBATCH --array=1,3 {TASKS} --stage-done=$group.done\n")
    assert says(user.sstage("run", "--dry-run", "job.sh", status=USAGE).stderr, "rows 1 and 3")


def test_the_last_of_100000_rows_is_compared_with_the_first(slurm, user):
    """R8"""
    user.write("sheet.csv", "n\n" + "".join(f"{n % 99_999}\n" for n in range(100_000)))
    assert says(slurm.refusal(TASKS, "--array=1-100000", "--stage-done=done/$n"),
                "rows 1 and 100000")


# Rules of one job

def outputs(*rules):
    return [f"--stage-out={rule}" for rule in rules]


@pytest.mark.parametrize("first, second, cure", [
    ("a.bam,to=s3://bucket/run1", "a.bai,to=s3://bucket/run1", "end to= with /"),
    ("a.bam,to=s3://bucket/%j", "a.bai,to=s3://bucket/%j,when=always", "end to= with /"),
    ("a.txt,to=all.txt", "b.txt,to=./all.txt", "end to= with /"),
    ("train/m.json,to=out/", "eval/m.json,to=out/,no-clobber", "to= of its own"),
    ("train/m.json,to=out", "eval/m.json,to=out", "to= of its own"),
    ("a,to=s3://bucket/x.tar,pack", "b,to=s3://bucket/x.tar,pack", "to= of its own"),
])
def test_two_files_on_one_name_are_refused(slurm, user, first, second, cure):
    """R6"""
    words = [f"--stage-out={rule.split(',')[0]} " for rule in (first, second)] + [cure]
    assert says(slurm.refusal(*outputs(first, second)), *words)
    result = user.stage(*outputs(first.replace("%j", "1"), second.replace("%j", "1")),
                        script="touch ran", status=USAGE)
    assert says(result.stderr, *words) and not user.exists("ran")


def test_two_files_on_one_name_are_found_through_a_sheet(slurm):
    """R6"""
    rules = outputs("$sample.bam,to=s3://bucket/$sample", "$sample.bai,to=s3://bucket/$sample")
    assert says(slurm.refusal(TASKS, "--array=2-3", *rules), "kidney.bam", "kidney.bai")


@pytest.mark.parametrize("first, second", [
    ("a.bam,to=s3://bucket/run1/", "a.bai,to=s3://bucket/run1/"),
    ("train,to=s3://bucket/run1", "eval/,to=s3://bucket/run1"),
    ("a.zarr,to=s3://bucket/run1", "b.zarr,to=s3://bucket/run1"),
    ("a.bam,to=there", "a.bai,to=there"),
    ("ok.txt,to=s3://bucket/state", "bad.txt,to=s3://bucket/state,when=failure"),
    ("a.bam,to=s3://bucket/a,optional", "a.cram,to=s3://bucket/a,optional"),
    ("a.bam,to=s3://bucket/a,when=always", "./a.bam,to=s3://bucket/a"),
    ("a.bam,to=s3://bucket/a,endpoint=https://one.invalid", "a.bai,to=s3://bucket/a"),
    ("a.bam,to=$SET_BY_THE_PROLOG", "a.bai,to=$SET_BY_THE_PROLOG"),
])
def test_rules_that_can_share_a_destination_pass_in_silence(slurm, user, first, second):
    """R6"""
    user.mkdir("there")
    assert accepted(slurm, *outputs(first, second)) == ""


@pytest.mark.parametrize("first, second", [
    ("a.ckpt,to=s3://bucket/run1", "b.ckpt,to=s3://bucket/run1"),
    ("a.bam,to=s3://bucket/run1", "a.bai,to=s3://bucket/run1,optional"),
])
def test_a_likely_clash_is_warned_of(slurm, first, second):
    """R6"""
    assert says(accepted(slurm, *outputs(first, second)), "warning", "may both write", "run1")


def test_a_destination_may_become_a_directory_by_stage_out(slurm, user):
    """R6"""
    job = slurm.run(*outputs("a.bam,to=run1", "a.bai,to=run1"),
                    script=f"mkdir run1\n{writes('a.bam', 'a.bai')}")
    assert says(job.sbatch_messages, "warning") and user.tree("run1") == named("a.bam", "a.bai")


# The working directory

def from_directory(slurm, user, directory, *options, script="echo the script ran"):
    return slurm.submit(f"--chdir={directory}", f"--output={user.dir}/log", *options, script=script)


@pytest.mark.parametrize("options", [
    ["--stage-out=a"], ["--stage-out=a,to=s3://bucket/a"],
    ["--stage-chdir", "--stage-out=a"], ["--stage-chdir", "--stage-done=../done"],
    ["--stage-chdir", "--stage-in=a,optional"], ["--stage-chdir", "--stage-report=moved"]])
def test_a_job_fails_on_a_node_that_lacks_its_working_directory(slurm, user, fake, options):
    """R17"""
    job = from_directory(slurm, user, user.dir / "gone", *options)
    failed_before_script(job, "working directory", user.dir / "gone", "--chdir")
    assert not user.exists("gone")


def test_a_job_that_needs_no_working_directory_runs_without_it(slurm, user):
    """R17"""
    job = from_directory(slurm, user, user.dir / "gone", "--stage-chdir",
                         f"--stage-out=a,to={user.dir}/a",
                         script=f"{writes('a')}sstage out a || echo status $?")
    assert job.wait().state == "COMPLETED" and user.read("a") == "a"
    assert says(job.log, "working directory") and f"status {USAGE}" in job.log


def test_a_job_may_really_work_in_tmp(slurm, user):
    """R17"""
    user.write("job.sh", f"#!/bin/sh\n{writes('a')}")
    options = [f"--output={user.dir}/log", f"--stage-out=a,to=..{user.dir}/%j"]
    result = user.run("env", "-C", "/tmp", "sbatch", "--parsable", *options, user.dir / "job.sh")
    jobs = [slurm.adopt(Job(slurm.cluster, result.stdout.strip())),
            slurm.submit("--chdir=/tmp", *options, script=writes("a"))]
    assert [(job.wait().state, user.read(job.id)) for job in jobs] == [("COMPLETED", "a")] * 2


def test_a_working_directory_that_only_the_first_node_has_fails_the_job(slurm, user):
    """R17: the other node could make the directory, on its own disk."""
    first, second = slurm.cluster.nodes[:2]
    own = user.base.name
    user.mkdir(second.disk / own)
    user.mkdir(user.mkdir(first.disk / own) / "work")
    job = from_directory(slurm, user, layout.NODE_DISK / own / "work", "--nodes=2",
                         f"--nodelist={first.name},{second.name}", "--stage-out=out/")
    failed_before_script(job, "working directory", f"{own}/work on {second.name}")


# A job that a staged job submits

def test_a_job_in_its_parents_stage_dir_is_refused_with_the_cure(slurm, user):
    """R18"""
    user.write("child.sh", f"#!/bin/sh\n{writes('a')}")
    slurm.run("--stage-chdir", script=r"""
        home=$SLURM_SUBMIT_DIR
        refused() { ! sbatch "${@:2}" "$home/child.sh" 2>"$home/$1"; }
        mkdir sub; cp "$home/sheet.csv" .; ln -s "$PWD/sub" "$home/link"
        refused here --stage-out=a
        (cd sub; unset STAGE_DIR SSTAGE_NAMES; refused below --stage-out=a,to=s3://bucket/a)
        refused in --chdir="$home" --stage-in="$PWD/sub"
        refused out --chdir="$home" --stage-out=a,to=link/a
        refused done --chdir="$home" --stage-done='$PWD/done'
        refused report --chdir="$home" --stage-report="$PWD/moved"
        refused tasks --chdir="$home" --stage-tasks=sheet.csv --array=1
        sbatch --parsable --hold --wrap=true >"$home/plain"
        sbatch --parsable --chdir="$SLURM_SUBMIT_DIR" --stage-out=a "$home/child.sh" >"$home/cured"
    """)
    plain, cured = (slurm.adopt(Job(slurm.cluster, user.read(name).strip()))
                    for name in ("plain", "cured"))
    for name in ("here", "below"):
        assert says(user.read(name), "$STAGE_DIR", 'sbatch --chdir="$SLURM_SUBMIT_DIR"')
    for name in ("in", "out", "done", "report", "tasks"):
        assert says(user.read(name), f"--stage-{name}", "$STAGE_DIR", "absolute path")
    assert (plain.state, cured.wait().state, user.read("a")) == ("PENDING", "COMPLETED", "a")


def test_a_destination_in_a_running_jobs_stage_dir_is_also_refused_at_the_start(slurm, user):
    """R18"""
    parent = slurm.start("--stage-chdir", script='ln -s "$STAGE_DIR" "$SLURM_SUBMIT_DIR/link"')
    job = slurm.submit(f"--nodelist={parent.node.name}", "--stage-out=a,to=$SLURM_SUBMIT_DIR/link/")
    failed_before_script(job, "$STAGE_DIR of a running job")


def test_run_may_work_in_the_stage_dir_of_the_job_around_it(slurm, user):
    """R18"""
    inner = shlex.join(["sstage", *user.run_arguments("--stage-out=a", script=writes("a"))])
    slurm.run("--stage-chdir", "--stage-out=a", script=inner)
    assert user.read("a") == "a"


# delete

@pytest.mark.parametrize("rule, words", [
    ("out/,to=s3://bucket", "root of a bucket"),
    ("out/,to=gs://bucket/./", "root of a bucket"),
    ("out/,to=az://container/", "root of a container"),
    ("out/,to=s3://bucket/a/..", "without '..'"),
    ("out/,to=/", "root directory"),
    ("out/,to=~", "home directory"),
    ("out/,to=to-home/", "home directory"),
    (".", "working directory"),
    ("*.txt", "working directory"),
    ("out/,to=..", "working directory"),
    ("out/,to=absent/../", "working directory"),
])
def test_delete_all_is_refused_where_more_than_outputs_live(slurm, user, rule, words):
    (user.dir / "to-home").symlink_to(user.home)
    option = f"--stage-out={rule},delete=all"
    assert says(slurm.refusal(option), "delete=all", words)
    assert says(user.stage("--dry-run", option, status=USAGE).stderr, "delete=all", words)
    result = user.stage(script=f"sstage out '{rule},delete=all'", status=USAGE)
    assert says(result.stderr, "delete=all", words)


def test_delete_all_is_refused_at_the_start_if_only_the_job_can_tell(slurm, user):
    job = slurm.submit("--hold", "--stage-out=out/,to=later,delete=all",
                       script="echo the script ran")
    (user.dir / "later").symlink_to(user.dir)
    slurm.cluster.admin("scontrol", "release", job.id)
    failed_before_script(job, "delete=all", "working directory")


def test_delete_all_is_refused_for_a_row_that_names_a_root(slurm, user):
    user.write("sheet.csv", "to\ns3://bucket/a\ns3://other\n")
    assert says(slurm.refusal(TASKS, "--array=1-2", "--stage-out=out/,to=$to,delete=all"),
                "row 2", "root of a bucket")


@pytest.mark.parametrize("options, words", [
    (["--stage-out=out/,delete=all"], "tasks of the array"),
    (["--stage-out=out/,to=s3://bucket/%A/%N,optional,delete=all"], "s3://bucket/%A/%N"),
    ([TASKS, "--stage-out=out/,to=s3://bucket/$group,delete=all"], "rows 1 and 3"),
])
def test_delete_all_is_refused_where_tasks_share_the_destination(slurm, options, words):
    assert says(slurm.refusal("--array=1-3", *options), "delete=all", words, "%a")


def test_delete_all_is_refused_above_another_rows_destination(slurm, user):
    user.write("sheet.csv", "to\nout/a/b\nout/a\n")
    assert says(slurm.refusal(TASKS, "--array=1-2", "--stage-out=out/,to=$to,delete=all"),
                "rows 1 and 2", "delete=all")


def test_a_task_refuses_delete_all_if_sbatch_could_not_see_the_array(slurm):
    job = slurm.submit("--stage-out=out/,delete=all", directives=["--array=1-2"]).wait()
    failed_before_script(job.task(2), "delete=all", "tasks of the array")


@pytest.mark.parametrize("task, status", [(1, USAGE), (2, 0)])
def test_run_and_out_refuse_delete_all_in_the_rows_that_share(user, task, status):
    rule = "out/,to=results/$group,delete=all"
    options = {"env": as_task(task, of=3), "status": status}
    results = [user.stage(TASKS, f"--stage-out={rule}", script=writes("out/a"), **options),
               user.stage(TASKS, script=f"{writes('out/a')}sstage out '{rule}'", **options)]
    assert [says(result.stderr, "rows 1 and 3") for result in results] == [bool(status)] * 2


@pytest.mark.parametrize("options", [
    ["--stage-out=out/,delete=all", "--stage-out=b/,to=~/b,delete=all"],
    ["--stage-out=out/,to=s3://bucket/a,delete=all", "--stage-out=.,delete"],
    ["--array=1-3", "--stage-out=out/,to=out/%a,delete=all", "--stage-out=logs/,to=out"],
    ["--array=2-2", "--stage-out=out/,delete=all"],
    ["--array=1-3", TASKS, "--stage-out=out/,to=$sample,delete=all"],
    ["--stage-out=out,to=a.tar,pack,delete=no"],
])
def test_delete_passes_elsewhere(slurm, options):
    assert accepted(slurm, *options) == ""


@pytest.mark.parametrize("option", ["delete", "delete=all"])
def test_delete_is_refused_with_pack(slurm, option):
    assert says(slurm.refusal(f"--stage-out=out,to=a.tar,pack,{option}"), "'pack'", "'delete'")


@pytest.mark.parametrize("text, value", [
    ("true", ""), ("yes", ""), ("no", "no"), ('"no"', "no"), ("false", "no"), ("all", "all")])
def test_a_stage_file_takes_each_form_of_delete(user, text, value):
    user.write("rules.yaml", f"stage-out:\n  path: out/\n  delete: {text}\n")
    assert plan_of(user, "1", "--stage-file=rules.yaml")["rules"][0]["delete"] == value


@pytest.mark.parametrize("source, output, tree", [
    ("db", "db", "db"),
    (".", "db", "db"),
    ("db", ".", "db"),
    ("s3://bucket/data.zarr", "data.zarr,to=s3://bucket/data.zarr", "data.zarr"),
    ("s3://bucket/%x/ckpt/,to=c,optional", "c/,to=s3://bucket/%x/ckpt,when=always", "c"),
    (".", ".", None),
    (".", "results", None),
    ("notes", "notes", None),
    ("s3://bucket/a.h5", "a.h5,to=s3://bucket/a.h5", None),
    ("db", "db,to=copy", None),
    ("db", "db,delete", None),
    ("db", "db,delete=no", None),
])
def test_sbatch_mentions_delete_for_a_tree_that_goes_back(slurm, user, source, output, tree):
    user.write_all(named("db/a", "notes"))
    messages = accepted(slurm, f"--stage-in={source}", f"--stage-out={output}")
    assert len(messages.splitlines()) == bool(tree)
    assert not tree or says(messages, f"note: {tree} ", "'delete'", "'delete=no'")
