"""The four whole jobs of jobs.py: their data, and the script of each way to run them.

A script has the inputs at the URL $IN, and delivers to $OUT. $LOCAL is on the node's disk, where
the floor finds the inputs in "in" and leaves "out". All ways run the same program, which fails if
it reads a wrong byte. It sleeps for $COMPUTE seconds at a time, and copies its results from $MADE.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from datasets import KIB, MIB, Shape, photos
from mounts import FULL_CACHE, RCLONE

# `timed` notes when the program ran. `load DIRECTORY PART` reads and checks that part of the input.
COMMON = """
mark() { echo $EPOCHREALTIME >>$MARKS/$SLURM_JOB_ID; }
timed() { mark; "$@"; mark; }
load() { (cd $1 && cksum *) | cmp - $SUMS/$2; }
s5() { s5cmd --log=error "$@"; }
export -f load s5
set -eo pipefail
"""
# Small parts, so that a lone file fills the link and its first part leaves early.
PARTS = "--concurrency=8 --part-size=5"
UPLOAD = "mv --concurrency=3 --part-size=5"
OWN_DIRECTORY = "mkdir $LOCAL/$SLURM_JOB_ID; cd $LOCAL/$SLURM_JOB_ID; trap 'rm -rf $PWD' EXIT"


@dataclass(frozen=True)
class Work:
    title: str
    nodes: int
    options: str
    holds: float  # Nodes, for the job or for each of its tasks.
    compute: float
    inputs: Callable[[float], Shape]
    outputs: Callable[[float], Shape]
    program: str
    ways: dict[str, str]  # Those after "script" did no better, and run only on request.


def files(sizes: dict[str, int]) -> Callable[[float], Shape]:
    return lambda scale: lambda _: ((name, round(size * scale)) for name, size in sizes.items())


def with_rclone_mount(prefetchers: int) -> str:
    prefetch = f"find data -type f | xargs -n8 -P{prefetchers} cat >/dev/null &"
    return f"""{OWN_DIRECTORY}; mkdir data ckpt
rclone mount {RCLONE} {FULL_CACHE} --cache-dir=cache ":s3:${{IN#s3://}}" data & mount=$!
until mountpoint -q data; do sleep 0.01; done
{prefetch * bool(prefetchers)}
saved() {{ s5 {UPLOAD} $1 $OUT/ & uploads+=" $!"; }}
timed train data ckpt saved
kill $mount; rm -rf cache
for upload in $uploads; do wait $upload; done; wait"""


TRAINING = Work(
    "Training with checkpoints", nodes=1, options="--exclusive", holds=1, compute=2.5,
    inputs=lambda scale: lambda chance: islice(photos(chance), round(1500 * scale)),
    outputs=files({f"{epoch}.pt": 64 * MIB for epoch in (1, 2, 3)}),
    program="""train() {
    for n in 1 2 3; do
        python3 -S $EPOCH $1 $n $COMPUTE $SUM
        cp $MADE/$n.pt $2/; $3 $2/$n.pt
    done
}""",
    ways={
        "floor": "timed train $LOCAL/in $LOCAL/out true",
        "ours": """#SBATCH --stage-in=$IN/,to=data,mount=all --stage-chdir
#SBATCH --stage-out=ckpt/,to=$OUT/,when=always
saved() { sstage push --no-wait; rm $1; }
timed train data ckpt saved""",
        "script": with_rclone_mount(12),
        "script-mount": with_rclone_mount(0),
        "script-copy": f"""{OWN_DIRECTORY}; mkdir ckpt
s5 --numworkers=64 cp "$IN/*" data/
saved() {{ s5 {UPLOAD} $1 $OUT/ & uploads+=" $!"; }}
timed train data ckpt saved
rm -rf data
for upload in $uploads; do wait $upload; done"""})

TASKS = range(16)
ARRAY = Work(
    "Array that shares a reference", nodes=2, options=f"--array=0-{TASKS[-1]} --cpus-per-task=8",
    holds=1 / 4, compute=2,
    inputs=files({"ref/bwt": 96 * MIB, "ref/sa": 48 * MIB, "ref/pac": 24 * MIB,
                  "ref/ann": 20 * KIB, "ref/amb": 20 * KIB,
                  **{f"{task}/reads": 8 * MIB for task in TASKS}}),
    outputs=files({f"{task}.bam": 4 * MIB for task in TASKS}),
    program="""task=$SLURM_ARRAY_TASK_ID
align() { load $1 ref; load $2 $task; sleep $COMPUTE; cp $MADE/$task.bam $3/; }""",
    ways={
        "floor": "timed align $LOCAL/in/ref $LOCAL/in/$task $LOCAL/out",
        "ours": """#SBATCH --stage-in=$IN/ref/,to=ref,cache --stage-in=$IN/%a/reads,to=sample/reads
#SBATCH --stage-out=%a.bam,to=$OUT/%a.bam --stage-chdir
timed align ref sample .""",
        "script": f"""{OWN_DIRECTORY}
s5 cp {PARTS} $IN/$task/reads sample/ & sample=$!
(
    flock 9
    [ -d $LOCAL/ref ] || {{ s5 cp {PARTS} "$IN/ref/*" ref/; mv ref $LOCAL/; }}
) 9>$LOCAL/lock
wait $sample
timed align $LOCAL/ref sample .
s5 cp $task.bam $OUT/"""})

SHARDS = [f"{shard}.safetensors" for shard in range(8)]
RANK = "bash -eo pipefail -c"
INFER_AND_SEND = f"""timed srun {RANK} 'cd $LOCAL; infer model .
    s5 mv $SLURM_NODEID.json $OUT/ & rm -rf model fetched; wait $!'"""
MODEL = Work(
    "Model on eight nodes", nodes=8, options="--nodes=8 --exclusive", holds=8, compute=2,
    inputs=files({f"model/{shard}": 32 * MIB for shard in SHARDS}),
    outputs=files({f"{node}.json": MIB for node in range(8)}),
    program="""infer() { load $1 model; sleep $COMPUTE; cp $MADE/$SLURM_NODEID.json $2/; }
export -f infer""",
    ways={
        "floor": f"timed srun {RANK} 'infer $LOCAL/in/model $LOCAL/out'",
        "ours": f"""#SBATCH --stage-in=$IN/model/ --stage-out=out/,to=$OUT/ --stage-chdir
timed srun {RANK} 'infer model out'""",
        # The first node reads the store once, and serves the others as the bytes arrive.
        "script": f"""cd $LOCAL; secret=$SRANDOM$SRANDOM
RCLONE_USER=job RCLONE_PASS=$secret rclone serve http --addr=:8080 --cache-dir=fetched \\
    {re.sub("--attr-timeout=[^ ]*", FULL_CACHE, RCLONE)} ":s3:${{IN#s3://}}/model" & server=$!
export SHARDS="http://job:$secret@$HOSTNAME:8080/[0-{len(SHARDS) - 1}].safetensors"
until (: </dev/tcp/$HOSTNAME/8080) 2>/dev/null; do kill -0 $server; sleep 0.01; done
srun {RANK} 'curl -sSfZ --parallel-immediate --create-dirs -o "model/#1.safetensors" \\
    -K - <<<"url=$SHARDS"'
kill $server
{INFER_AND_SEND}""",
        # Each shard is broadcast while the next ones arrive.
        "script-sbcast": f"""cd $LOCAL
printf '%s\\n' {' '.join(SHARDS)} |
    xargs -P2 -I@ bash -c 's5 cp {PARTS} $IN/model/@ fetched/ && echo @' |
    {{ srun mkdir model </dev/null; xargs -P4 -I@ sbcast fetched/@ $LOCAL/model/@; }}
{INFER_AND_SEND}"""})

STEPS = range(8)
SIMULATION = Work(
    "Simulation with a large result", nodes=1, options="--exclusive", holds=1, compute=1,
    inputs=files({"case/mesh": 16 * MIB, "case/settings": 4 * KIB}),
    outputs=files({f"{step}.h5": 96 * MIB for step in STEPS}),
    program=f"""simulate() {{
    load $1 case
    for n in {{0..{STEPS[-1]}}}; do sleep $COMPUTE; cp $MADE/$n.h5 $2/; echo $n.h5; done
}}""",
    ways={
        "floor": "timed simulate $LOCAL/in/case $LOCAL/out",
        "ours": """#SBATCH --stage-in=$IN/case/ --stage-out=out/,to=$OUT/,every=1s --stage-chdir
timed simulate case out""",
        # The program's log names each file that it has closed, which one s5cmd then sends.
        "script": f"""{OWN_DIRECTORY}; mkdir out
s5 cp {PARTS} "$IN/case/*" case/
timed simulate case out | sed -u "s|.*|{UPLOAD} out/& $OUT/|" | s5 run"""})

WORKS = {"training": TRAINING, "array": ARRAY, "model": MODEL, "simulation": SIMULATION}
