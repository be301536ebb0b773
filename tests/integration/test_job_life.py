"""A staged batch job among the rest of Slurm: steps, arrays, child jobs and the environment."""

import re
import signal
import stat

import pytest
from sandbox import layout
from sandbox.job import Job
from sandbox.process import wait_until
from support.files import named, tree
from support.shell import STAGE_OUT_FAILED, says, writes
from support.slurm import Slurm, token, wait_until_removed

UNTIL_TOLD = "touch started; until [ -e go ]; do sleep 0.1; done"


def test_the_stage_directory_is_private_local_and_gone_afterwards(slurm, user, other_user):
    user.write("a", "a")
    job = slurm.submit("--stage-in=a", script=f'echo "$STAGE_DIR" >where; {UNTIL_TOLD}')
    user.wait_for("started")
    inside = user.read("where").strip()
    assert re.fullmatch(f"{layout.SCRATCH}/jobs/[^/]+/data", inside)
    path = job.node.outside(inside)
    assert tree(path) == named("a")
    assert path.stat().st_uid == user.user.uid
    assert "Permission denied" in other_user.run("ls", path).stderr
    assert [node for node in slurm.cluster.nodes if node.outside(inside).exists()] == [job.node]

    user.write("go", "")
    assert job.wait().state == "COMPLETED"
    wait_until_removed(path.parent)


@pytest.mark.parametrize("site", [{}, {"proctrack": "linuxproc"}, {"job_container": True}],
                         ids=["default", "linuxproc", "job_container"])
def test_a_successful_job_leaves_no_job_directory(own_slurm, user, site):
    slurm = own_slurm(**site)
    user.write("in", "in")
    job = slurm.run("--stage-in=in", "--stage-out=out", "--stage-chdir",
                    script="cp in out; mkdir -p locked/in; touch locked/in/f; chmod 0 locked")
    assert user.read("out") == "in"
    wait_until(lambda: not any((job.node.scratch / "jobs").iterdir()), "scratch to be empty")


def test_the_script_starts_where_it_would_have_unless_told_otherwise(slurm, user):
    script = 'echo "$(pwd -P) $PWD $STAGE_DIR" >"$SLURM_SUBMIT_DIR/where"'
    slurm.run("--stage-out=x,optional", script=script)
    assert user.read("where").split()[:2] == [str(user.dir)] * 2
    slurm.run("--stage-chdir", script=script)
    actual, variable, stage_dir = user.read("where").split()
    assert actual == variable == stage_dir


def test_relative_paths_start_from_the_directory_of_chdir(slurm, user):
    user.write("elsewhere/in", "in")
    slurm.run("--chdir=elsewhere", "--stage-in=in", "--stage-out=out", "--stage-chdir",
              script='cp in "$STAGE_DIR/out"')
    assert user.read("elsewhere/out") == "in"


def test_directives_come_before_the_command_line(slurm, fake):
    slurm.run("--stage-out=c,to=s3://bucket/c", "--stage-out=a,to=s3://bucket/a",
              directives=["--stage-out=d,to=s3://bucket/d", "--stage-out=b,to=s3://bucket/b"],
              script=writes("a", "b", "c", "d"))
    assert fake.landed == ["d", "b", "c", "a"]


def test_the_job_has_the_exit_status_of_its_script_and_keeps_its_outputs(slurm, user):
    job = slurm.run("--stage-out=a", status=3,
                    script=f'echo "$STAGE_DIR" >where\n{writes("a")}exit 3')
    assert not user.exists("a")
    assert tree(job.node.outside(user.read("where").strip())) == named("a")


def test_the_job_has_the_signal_that_ended_its_script(slurm):
    job = slurm.submit("--stage-chdir", script="kill -USR1 $$").wait()
    assert (job.state, job.exit_status) == ("FAILED", -signal.SIGUSR1)


@pytest.mark.parametrize("export", ["NONE", "NIL"])
def test_staging_works_without_an_exported_environment(slurm, user, export):
    user.write("in", "in")
    slurm.run(f"--export={export}", "--stage-in=in,env=INPUT", "--stage-out=out",
              script='/bin/cp "$INPUT" "$STAGE_DIR/out"')
    assert user.read("out") == "in"


def test_a_job_without_an_exported_environment_reaches_s3_by_a_profile(slurm, other_user, bucket):
    server = bucket.server
    other_user.env["HOME"] = str(other_user.user.home)
    other_user.write(other_user.user.home / ".aws/credentials",
                     f"[lab]\naws_access_key_id={server.access_key}\n"
                     f"aws_secret_access_key={server.secret_key}\n", mode=0o600)
    bobs = Slurm(slurm.cluster, other_user)
    rule = f"--stage-out=a,to={bucket.url}/a,profile=lab,endpoint={server.endpoint}"
    bobs.run("--export=NONE", rule, script=writes("a"))
    assert bucket.contents() == named("a")
    assert bobs.close() == []


def test_each_task_of_an_array_has_its_own_inputs_outputs_marker_and_token(slurm, user, bucket):
    user.write_all({f"reads/{n:03}": "x" * n for n in range(1, 5)})
    array = slurm.submit(
        "--array=1-4", "--stage-in=reads/%3a,env=READS", f"--stage-out=out/,to={bucket.url}/%A/%a/",
        "--stage-done=done/%a", script='cp "$READS" "$STAGE_DIR/out/copy"').wait()
    assert bucket.contents(f"{array.id}/") == {f"{n}/copy": b"x" * n for n in range(1, 5)}
    assert sorted(user.tree("done")) == ["1", "2", "3", "4"]
    for number in range(1, 5):
        task = array.task(number)
        assert (task.state, token(task.comment)["in_bytes"]) == ("COMPLETED", str(number))


def test_tasks_of_an_array_may_not_all_write_one_file(slurm, user):
    array = slurm.submit("--array=1-2", "--stage-out=same", script=writes("same")).wait()
    assert not user.exists("same")
    for task in (array.task(1), array.task(2)):
        assert task.exit_status == STAGE_OUT_FAILED
        assert says(task.log, "same") and says(task.log, "--to=DEST")
        assert not says(task.log, "to finish the stage-out")


def test_slurm_patterns_are_expanded_when_the_job_starts(slurm, user):
    job = slurm.run("--job-name=my,job*", "--stage-out=a,to=%u/%x/%N-%j-%8j-%{8j}",
                    script=writes("a"))
    padded = job.id.zfill(8)
    assert user.tree("alice") == {f"my,job*/{job.node.name}-{job.id}-{padded}-{padded}": b"a"}


def test_steps_see_the_stage_directory_and_stage_nothing_again(slurm, fake):
    fake.put("in", "in")
    slurm.run("--ntasks=2", "--nodes=1", "--stage-in=s3://bucket/in",
              "--stage-out=out/,to=s3://bucket/out/", script="""
        srun bash -c 'cp "$STAGE_DIR/in" "$STAGE_DIR/out/$SLURM_PROCID"'
        srun --ntasks=1 --export=NONE /bin/bash -c '/bin/cp "$STAGE_DIR/in" "$STAGE_DIR/out/bare"'
    """)
    assert fake.contents("out/") == {"0": b"in", "1": b"in", "bare": b"in"}
    assert len(fake.requests("GetObject")) == 1
    assert len(fake.requests("PutObject")) == 3


def test_a_child_job_inherits_nothing(slurm, user, fake):
    fake.put("in", "in")
    user.write("child.sh", "#!/bin/sh\nenv >child.env\n")
    slurm.run("--stage-in=s3://bucket/in,env=INPUT", "--stage-out=a,to=s3://bucket/a",
              "--stage-done=s3://bucket/done",
              script=f"{writes('a')}sbatch --parsable child.sh >child.id")
    child = slurm.adopt(Job(slurm.cluster, user.read("child.id").strip())).wait()

    assert (child.state, child.comment, child.log) == ("COMPLETED", "", "")
    assert not re.findall(r"^(?:S?STAGE_|INPUT=|\w*SPANK\w*(?i:stage)).*", user.read("child.env"),
                          re.MULTILINE)
    assert fake.landed == ["a", "done"]
    assert len(fake.requests("GetObject")) == 1


def test_a_child_job_stages_by_its_own_options_alone(slurm, user, fake):
    user.write("child.sh", f'#!/bin/sh\necho "$STAGE_DIR" >child.dir\n{writes("a", "b")}')
    slurm.run("--stage-out=a,to=s3://bucket/a", script=f"""{writes("a")}
        echo "$STAGE_DIR" >parent.dir
        sbatch --parsable --stage-out=b,to=s3://bucket/b child.sh >child.id""")
    child = slurm.adopt(Job(slurm.cluster, user.read("child.id").strip())).wait()
    assert child.state == "COMPLETED"
    assert sorted(fake.landed) == ["a", "b"]
    assert user.read("child.dir") != user.read("parent.dir")


def test_a_job_without_stage_options_runs_as_if_the_plugin_were_absent(own_slurm, user):
    script = "env | cut -d= -f1 | sort; cat /proc/$PPID/comm; ls /proc/self/fd; pwd"
    without = own_slurm(plugin=False).run("--comment=Mine", script=script).log
    job = own_slurm().run("--comment=Mine", script=script)
    assert job.log == without
    assert (job.comment, job.field("AdminComment")) == ("Mine", "")
    assert not list(job.node.scratch.glob("jobs/*"))


def test_staging_the_working_directory_in_and_out_is_safe(slurm, user):
    user.write_all(named("same", "edited", "sub/.hidden"))
    untouched = (user.dir / "same").stat()
    job = slurm.run("--stage-in=.", "--stage-out=.", "--stage-chdir", script="""
        echo first line
        ls -A >listing
        echo changed >edited
        echo impostor >"slurm-$SLURM_JOB_ID.out"
        echo last line""")

    assert "slurm-" not in user.read("listing") and "sub" in user.read("listing")
    assert says(job.log, "kept")
    assert user.read("edited") == "changed\n"
    now = (user.dir / "same").stat()
    assert (now.st_ino, now.st_ctime_ns) == (untouched.st_ino, untouched.st_ctime_ns)
    assert "first line\nlast line\n" in job.log and "impostor" not in job.log


def test_outputs_belong_to_the_user_and_keep_their_mode(slurm, user):
    slurm.run("--stage-out=tool,to=bin/", "--stage-chdir", script="touch tool; chmod 750 tool")
    status = (user.dir / "bin/tool").stat()
    assert (status.st_uid, stat.S_IMODE(status.st_mode)) == (user.user.uid, 0o750)
    assert (user.dir / "bin").stat().st_uid == user.user.uid


def test_a_job_whose_marker_exists_is_skipped(slurm, user):
    user.write("done", "{}")
    job = slurm.run("--stage-in=missing", "--stage-done=done", "--stage-skip-done",
                    script="touch ran")
    assert not user.exists("ran")
    assert "skipped" in token(job.comment).values()
