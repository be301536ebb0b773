"""--stage-tasks with group=: one task for the several rows of a sample."""

import gzip
import random

import pytest
from sandbox.job import Job
from support import manual, via
from support.archives import packed
from support.files import named
from support.shell import STAGE_IN_FAILED, USAGE, says
from test_via import site  # noqa: F401

HEADING = "Samples with several lanes"
SHEET = """sample,lane,r1,r2,ref
liver,1,a/l 1.fq,,hg.fa
kidney,1,k.fq,,hg.fa
liver,"2
b",b/l2.fq,b/m2.fq,hg.fa
liver,3,b/l3.fq,,hg.fa
"""
FILES = named("a/l 1.fq", "k.fq", "b/l2.fq", "b/m2.fq", "b/l3.fq", "hg.fa")
TASKS = "--stage-tasks=sheet.csv,group=Sample"
READS = ("--stage-in=$r1,env=R1", "--stage-in=$r2,env=R2,optional")
LOOP = """mapfile -t r1 <<<"$R1"; mapfile -t r2 <<<"$R2"
for i in "${!r2[@]}"; do echo "$(cat "${r1[i]}" ${r2[i]:+"${r2[i]}"})"; done"""
LIVER = "a/l 1.fq\nb/l2.fqb/m2.fq\nb/l3.fq\n"


@pytest.fixture(autouse=True)
def sheet(user):
    user.write_all(FILES | {"sheet.csv": SHEET})


def as_task(number):
    return {"SLURM_ARRAY_TASK_ID": str(number)}


def test_the_script_gets_a_line_for_each_row(user):
    script = 'printf "%s|" "$STAGE_SAMPLE" "$STAGE_ROW" "$STAGE_LANE" "$STAGE_R2" "$STAGE_REF"\n'
    assert user.stage(TASKS, *READS, script=script + LOOP, env=as_task(1)).stdout == (
        "liver|1\n3\n4|1\n2 b\n3|\nb/m2.fq\n|hg.fa\nhg.fa\nhg.fa|" + LIVER)


def test_offset_passes_over_groups(user):
    assert user.stage(f"{TASKS},offset=1", *READS, script=LOOP, env=as_task(1)).stdout == "k.fq\n"


def test_rows_that_agree_share_a_transfer_and_the_others_have_their_own(user):
    result = user.stage(TASKS, "--stage-in=$ref,env=REF", "--stage-out=$STAGE_ROW,to=out/$sample/",
                        "--stage-done=$sample.$ref", "--stage-chdir",
                        script="touch $STAGE_ROW; cat $REF", env=as_task(1))
    assert result.stdout == "hg.fa" * 3 and result.stderr.count("hg.fa ->") == 1
    assert sorted(user.tree("out")) == ["liver/1", "liver/3", "liver/4"]
    assert user.exists("liver.hg.fa")


@pytest.mark.parametrize("rule", ["${r1%/*}/*.fq", "${r1%/*}.tar,extract"])
def test_the_trees_of_rows_merge_unless_two_files_have_one_name(user, rule):
    def write(**trees):
        for name, files in trees.items():
            user.write_all(files, name)
            user.write(f"{name}.tar", packed(files))

    write(a=named("l 1.fq"), b=named("l2.fq", "l3.fq", "m2.fq"))
    assert len(user.staged(TASKS, f"--stage-in={rule}", env=as_task(1))) == 4
    write(a=named("l2.fq"))
    result = user.stage(TASKS, f"--stage-in={rule}", env=as_task(1), status=STAGE_IN_FAILED)
    assert says(result.stderr, "l2.fq")


def test_a_rule_added_later_may_name_only_what_the_rows_agree_on(user):
    result = user.stage(TASKS, "--stage-chdir", env=as_task(1), script="""
        touch a; sstage out 'a,to=$sample.$ref'; ! sstage out 'a,to=$lane'""")
    assert user.exists("liver.hg.fa") and says(result.stderr, "lane", "differs")


@pytest.mark.parametrize("options, words", [
    (f"{TASKS} --array=1-3", ["2 groups", "--array=1-2"]),
    ("--stage-tasks=sheet.csv,group=smaple", ["did you mean 'sample'"]),
    ("--stage-tasks=sheet.csv,group=r2", ["group=r2", "empty on line 2"]),
    (f"{TASKS} --stage-in=$r2", ["line 2", "r2 is empty"]),
    (f"{TASKS} --stage-in=$r1,to=reads.fq", ["line 4", "line 2", "reads.fq", "to=$STAGE_ROW/"]),
    (f"{TASKS} --stage-done=$sample.$lane", ["one marker"]),
    (f"{TASKS} --stage-out=a.bam,to=$lane.bam", ["rows 1 and 2", "1.bam"]),
])
def test_what_could_mix_rows_up_is_refused(user, options, words):
    user.write("job.sh", f"#!/bin/sh\n#SBATCH --array=1-2 {options}\n")
    assert says(user.sstage("run", "--dry-run", "job.sh", status=USAGE).stderr, *words)


@pytest.mark.parametrize("values, words", [
    (["liver", "Liver."], ["line 2", "line 3", "nearly alike"]),
    (["Zo\u00eb", "Zoe\u0308"], ["nearly alike"]),
    (["肝", "腎"] + ["a"] * 501, ["more than 500 rows", "'a'"]),
])
def test_values_that_would_split_a_sample_or_overfill_a_task_are_refused(user, values, words):
    user.write("sheet.csv", "sample\n" + "\n".join(values))
    assert says(user.stage("--dry-run", TASKS, status=USAGE).stderr, *words)


def test_the_lines_reach_the_steps_on_every_node(slurm, user):
    user.write("loop", LOOP)
    job = slurm.submit(TASKS, *READS, "--array=1", "--nodes=2",
                       script="srun bash -c 'bash loop >seen.$SLURM_NODEID'")
    assert job.wait().state == "COMPLETED"
    assert user.read("seen.0") == user.read("seen.1") == LIVER


@pytest.mark.slow
def test_each_rows_inputs_come_by_way_of_the_spool(user, fake, site):  # noqa: F811
    fake.put_all(FILES)
    rules = " ".join(READS).replace("=$", "=s3://bucket/$")
    user.write("job.sh", f"""#!/bin/bash
#SBATCH --array=1-2 {TASKS} {rules} --stage-chdir
#SBATCH --stage-out=out,to=s3://bucket/out/$sample
{LOOP} >out""")
    via.submit(site(), "job.sh").wait()
    assert fake.contents("out/") == {"liver": LIVER.encode(), "kidney": b"k.fq\n"}


def fastq(genome, starts, is_mate=False):
    reads = [genome[at:at + 70] for at in starts]
    if is_mate:
        reads = [read[::-1].translate(str.maketrans("ACGT", "TGCA")) for read in reads]
    return gzip.compress("".join(f"@r{n}\n{read}\n+\n{'I' * 70}\n"
                                 for n, read in enumerate(reads)).encode())


def alignments(user, sample):
    """Each read's group, whether it is paired, and where it lies. A region needs the index."""
    lines = user.run("samtools", "view", f"aligned/{sample}.bam", "chr1").stdout.splitlines()
    return [(line.split("RG:Z:")[1][0], int(line.split()[1]) & 1, int(line.split()[3]) - 1)
            for line in lines]


def test_the_manuals_array_aligns_mixed_lanes_and_then_runs_only_what_failed(slurm, user):
    def submit():
        printed = manual.type_in(user, "sheets.md", HEADING)
        job = slurm.adopt(Job(slurm.cluster, printed.split()[-1]))
        return [job.wait().task(n).state for n in (1, 2)]

    genome = "".join(random.Random(1).choices("ACGT", k=3000))
    user.write_all({"ref/genome.fa": f">chr1\n{genome}\n",
                    "run1/liver_R1.fq.gz": fastq(genome, [100, 500]),
                    "run1/liver_R2.fq.gz": fastq(genome, [300, 700], is_mate=True),
                    "run2/liver_R1.fq.gz": fastq(genome, [900])})
    assert user.run("bwa", "index", "ref/genome.fa").returncode == 0
    assert submit() == ["COMPLETED", "FAILED"]
    assert alignments(user, "liver") == [
        ("0", 1, 100), ("0", 1, 300), ("0", 1, 500), ("0", 1, 700), ("1", 0, 900)]
    first = (user.dir / "aligned/liver.bam").stat()

    user.write("run1/kidney.fq.gz", fastq(genome, [2000]))
    assert submit() == ["COMPLETED", "COMPLETED"]
    assert alignments(user, "kidney") == [("0", 0, 2000)]
    assert (user.dir / "aligned/liver.bam").stat().st_ctime_ns == first.st_ctime_ns
