"""One rank of a training loop that saves a shard for each step. As a program: training.py STYLE.

The ranks meet in the working directory. They do one step if it has the file `stop`.
"""

import glob
import os
import random
import shutil
import sys
import time
from pathlib import Path

RANKS = (0, 1)
PIECE, PIECES = 400_000, 3


def shard(style, step, rank):
    return f"ckpt/{step}/{rank}.pt" if style == "rotating" else f"ckpt/{rank}.pt"


def weights(step, rank):
    return b"%08d\0" % step + random.Random(f"{step} {rank}").randbytes(PIECE * PIECES - 9)


def read_shards(get, style, step):
    return [get(shard(style, step, rank)) for rank in RANKS]


def check(shards, step):
    """Files land one by one, so a shard that is rewritten in place may be ahead of `latest`."""
    for rank, data in enumerate(shards):
        assert data, f"shard {rank} of step {step} is missing"
        is_whole = data == weights(int(data[:8]), rank)
        assert is_whole, f"shard {rank} of step {step} is torn"
        assert int(data[:8]) >= step, f"shard {rank} is older than step {step}"


def train(style, rank, outside):
    def meet(name):
        (outside / f"{name}.{rank}").touch()
        while not all((outside / f"{name}.{other}").exists() for other in RANKS):
            time.sleep(0.01)

    def prune():
        for directory in set(glob.glob("ckpt/*/")) - {f"ckpt/{step}/"}:
            shutil.rmtree(directory)

    step = int(Path("latest").read_text()) if os.path.exists("latest") else 0
    if step:
        check(read_shards(lambda name: Path(name).read_bytes(), style, step), step)
    prune()
    meet("checked")
    (outside / f"resumed.{rank}").write_text(str(step))
    (outside / f"resumed.{rank}").rename(outside / "resumed")

    while True:
        step += 1
        data, path = weights(step, rank), Path(shard(style, step, rank))
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb", buffering=0) as file:
            for start in range(0, len(data), PIECE):
                file.write(data[start:start + PIECE])
                time.sleep(0.03)
        meet(f"saved.{step}")
        if rank == 0:
            Path("latest").write_text(str(step))
        meet(f"named.{step}")
        prune()
        if (outside.parent / "stop").exists():
            return
        time.sleep(random.Random(step).uniform(0.1, 0.6))


if __name__ == "__main__":
    meeting_place = Path(os.environ["SLURM_SUBMIT_DIR"], os.environ["SLURM_JOB_ID"])
    meeting_place.mkdir(exist_ok=True)
    os.chdir(os.environ["STAGE_DIR"])
    train(sys.argv[1], int(os.environ["SLURM_PROCID"]), meeting_place)
