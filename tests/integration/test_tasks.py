"""--stage-tasks: how a sheet's rows reach the tasks of an array."""

import pytest
from support.files import named
from support.shell import STAGE_IN_FAILED, USAGE, says

SHEET = "sample,reads\nliver,l.fq\nkidney,k.fq\nheart,\n"
TASKS = "--stage-tasks=sheet.csv"


@pytest.fixture(autouse=True)
def sheet(user):
    user.write("sheet.csv", SHEET)


def as_task(number):
    return {"SLURM_ARRAY_TASK_ID": str(number)}


@pytest.mark.parametrize("options, words", [
    ([TASKS], ["needs a job array", "--array=1-3"]),
    ([TASKS, "--array=0-2"], ["task 0", "--array=1-3"]),
    ([TASKS, "-a", "1,2-4%2"], ["3 rows", "task 4", "--array=1-3"]),
    ([f"{TASKS},offset=2", "--array=1-2"], ["1 row after the offset", "--array=1-1"]),
    ([f"{TASKS},offset=3", "--array=1"], ["lower offset="]),
    ([f"{TASKS},ofset=1", "--array=1"], ["FILE,offset=N"]),
    ([f"{TASKS},offset=x", "--array=1"], ["offset=", "number"]),
    ([f"{TASKS},offset=1", "--array=1-2", "--stage-done=done/%a"], ["$STAGE_ROW"]),
    ([TASKS, "--array=1-3", "--stage-in=$raeds"], ["sample, reads", "did you mean 'reads'"]),
    ([TASKS, "--array=1-3", "--stage-in=$sample_1.fq"], ["${sample}_1"]),
    ([TASKS, "--array=1-3", "--stage-in=,env=READS"], ["empty", "single quotes"]),
    ([TASKS, "--array=1-3", "--stage-in=$reads"], ["line 4", "reads is empty", "'optional'"]),
    ([TASKS, "--array=3", "--stage-out=a,to=$reads,optional"], ["line 4", "reads is empty"]),
    (["--stage-tasks=s3://bucket/sheet.csv", "--array=1"], ["must be a file"]),
])
def test_sbatch_says_what_to_change(slurm, options, words):
    assert says(slurm.refusal(*options, "--wrap=true", script=""), *words)


def test_a_dry_run_checks_a_scripts_array_and_columns_as_sbatch_does(user):
    user.write("job.sh", f"#!/bin/sh\n#SBATCH --array=1-4 {TASKS}\n")
    assert says(user.sstage("run", "--dry-run", "job.sh", status=USAGE).stderr, "--array=1-3")
    assert says(user.stage("--dry-run", TASKS, "--stage-in=$raeds", status=USAGE).stderr, "'reads'")


def test_a_cell_is_never_a_glob_a_pattern_or_an_option(user):
    name = "a*,optional%j$HOME"
    user.write("sheet.csv", f'File\n"{name}"\n')
    user.write_all(named(name, name.replace("*", "b")))
    assert user.staged(TASKS, "--stage-in=$file", env=as_task(1)) == named(name)


def test_an_empty_cell_in_a_rule_stops_its_task(user):
    result = user.stage(TASKS, "--stage-out=a,to=out/$reads", env=as_task(3), status=USAGE)
    assert says(result.stderr, "reads", "empty")


def test_an_optional_rule_passes_over_an_empty_cell(user):
    result = user.stage(TASKS, "--stage-in=./$reads,optional,env=READS",
                        script='ls "$STAGE_DIR"; echo "<$READS>"', env=as_task(3) | {"READS": "x"})
    assert result.stdout == "<>\n"


def test_a_substitution_finds_the_index_beside_a_file(user):
    user.write_all(named("l.fq", "l.fai", "k.fai"))
    assert user.staged(TASKS, "--stage-in=$reads", "--stage-in=${reads%.fq}.fai",
                       env=as_task(1)) == named("l.fq", "l.fai")


def test_a_cell_that_lists_a_pair_gives_each_file(user):
    user.write_all(named("a_1", "a_2") | {"sheet.csv": "run\tfiles\nA\ta_1;a_2\n"})
    assert user.staged(TASKS, "--stage-in=${files%;*}", "--stage-in=${files#*;}",
                       env=as_task(1)) == named("a_1", "a_2")


def test_substitutions_give_what_bash_gives(user):
    value = "run.1/a*b.sorted.bam"
    forms = ["%.*", "%%.*", "%.cram", "#*.", "##*/", "/./_", "//./_", "/s*d", "/#run/x", "/%bam/i",
             "//\\//-", "//[ab]/", ":4", ":0:3", ": -3", ":2:-4", ":99"]
    texts = [f"{n}/x${{V{form}}}y" for n, form in enumerate(forms)]
    expected = user.run("bash", "-c", "".join(f'echo "{text}"\n' for text in texts),
                        env={"V": value}).stdout.splitlines()
    user.write("in", "")
    assert set(user.staged(*(f"--stage-in=in,to={text}" for text in texts),
                           env={"V": value})) == set(expected)


@pytest.mark.parametrize("text, words", [
    ("${reads:-x}", ["no substitution"]), ("${reads%$x}", ["cannot hold a variable"]),
    ("a/${reads%%*}", ["leaves nothing"]), ("${reads", ["quote", "#SBATCH"])])
def test_a_substitution_that_cannot_work_is_refused(user, text, words):
    assert says(user.stage("--dry-run", TASKS, f"--stage-in={text}", status=USAGE).stderr, *words)


def test_a_range_selects_years_but_never_comes_from_a_value(user):
    user.write_all(named("2000.nc", "2001.nc", "2010.nc", "2011.nc", "{1..2}", "1"))
    assert user.staged("--stage-in={2001..2010}.nc", "--stage-in={$V}", env={"V": "1..2"}) == named(
        "2001.nc", "2010.nc", "{1..2}")


def test_sbatch_shows_the_order_of_a_dsub_files_outputs(slurm, user):
    user.write("tasks.tsv", "--output DONE\t--output VCF\ndone\ta.vcf\n")
    result = user.run("sbatch", "--test-only", "--array=1", "--stage-out=log",
                      "--stage-tasks=tasks.tsv", "--wrap=true")
    assert says(result.stderr, "order: log, $DONE, $VCF")


def test_a_row_reaches_the_steps_on_every_node(slurm, user):
    user.write("k.fq", "k")
    job = slurm.submit(TASKS, "--array=2", "--nodes=2", "--stage-in=$reads,env=READS",
                       script="srun sh -c 'echo $STAGE_SAMPLE $(cat $READS)' >seen")
    assert job.wait().state == "COMPLETED"
    assert user.read("seen") == "kidney k\n" * 2


def test_a_sheet_edited_after_submission_fails_the_task(slurm, user):
    job = slurm.submit(TASKS, "--array=1", "--hold", script="touch ran")
    user.write("sheet.csv", SHEET.replace("liver", "lungs"))
    slurm.cluster.admin("scontrol", "release", job.id)
    assert (job.wait().state, job.exit_status) == ("FAILED", STAGE_IN_FAILED)
    assert says(job.log, "sheet.csv", "has changed") and not user.exists("ran")


def test_offset_reaches_the_end_of_100000_rows_and_sbatch_points_to_it(slurm, user):
    user.write("sheet.csv", "sample,n\n" + "".join(f"s{n},{n}\n" for n in range(1, 100_001)))
    assert says(slurm.refusal(TASKS, "--array=1-100000"), "--array=1-1000,", "offset=1000")
    slurm.submit(f"{TASKS},offset=99000", "--array=1,1000", "--stage-out=a,to=out/$STAGE_ROW",
                 script='printf $STAGE_SAMPLE >"$STAGE_DIR/a"').wait()
    assert user.tree("out") == {"99001": b"s99001", "100000": b"s100000"}


def test_a_dsub_task_file_moves_its_files_and_sets_its_variables(slurm, user, fake):
    fake.put_all(named("a.bam", "ref/x", "parts/1.txt", "parts/2.txt", "parts/3.csv"))
    columns = {"--env Name": "first", "--label batch": "7", "--input BAM": "s3://bucket/a.bam",
               "--input-recursive REF": "s3://bucket/ref", "--input": "s3://bucket/parts/*.txt",
               "--input NONE": "", "--output VCF": "s3://bucket/out/a.vcf",
               "--output LOGS": "s3://bucket/out/*.log",
               "--output-recursive TREE": "s3://bucket/out/tree"}
    user.write("tasks.tsv", "\t".join(columns) + "\n" + "\t".join(columns.values()) + "\n")
    job = slurm.submit("--stage-tasks=tasks.tsv", "--array=1", script="""
        cat "$BAM" "$REF/x" $INPUT_0 >"$VCF"
        printf "$Name$NONE" >"$(dirname "$LOGS")/a.log"
        touch "$(dirname "$LOGS")/a.tmp"
        printf "$STAGE_BATCH" >"$TREE/b" """)
    assert job.wait().state == "COMPLETED"
    assert fake.contents("out/") == {
        "a.vcf": b"a.bamref/xparts/1.txtparts/2.txt", "a.log": b"first", "tree/b": b"7"}
