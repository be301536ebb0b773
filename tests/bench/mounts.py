"""`mount` against `rclone mount`, on the distant stand-in. Times run to the reader's end."""

import shutil
import time
import uuid
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from clients import Contenders, Sample, Testbed, Workload, job_times
from datasets import MIB, tree
from file_systems import slow_view
from sandbox.process import SandboxError, call
from servers import StandIn

RCLONE = ("--read-only --dir-cache-time=1000h --attr-timeout=1000h --no-modtime --no-checksum "
          "--use-server-modtime --vfs-fast-fingerprint --s3-no-head-object")
FULL_CACHE = "--vfs-cache-mode=full"
STREAMS = "--vfs-read-chunk-streams=16 --vfs-read-chunk-size=4M"
SPARSE = f"{FULL_CACHE} --buffer-size=0 --vfs-read-chunk-size=1M"
PEAK = 'awk "/VmHWM/ { print \\$2 }" /proc/{}/status'
OUR_PEAK = PEAK.replace("{}", "$(pgrep -n -x sstage-mount)")
PACKAGES = Path("/usr/lib/python3/dist-packages")


@dataclass(frozen=True)
class Work:
    shape: str
    reader: str  # The arguments of reader.c, with {} for the directory.
    rclone: tuple[str, ...]  # The best settings that we know of.
    passes: int = 1  # Only the last is timed.


WORK = {
    "shuffled": Work("photos", "shuffled 8 {}", ("",)),
    "again": Work("photos", "shuffled 8 {}", (FULL_CACHE,), passes=2),
    "ordered": Work("photos", "ordered 1 {} 500", ("",)),
    "large": Work("model", "ordered 1 {}", (STREAMS,)),
    "mapped": Work("model", "mapped 1 {}", (STREAMS, f"{FULL_CACHE} {STREAMS}")),
    "random": Work("large", "random 8 {}", (SPARSE,)),
    # Nothing was tuned to these.
    "chunks": Work("chunks", "shuffled 4 {}", ("", STREAMS)),
    "shards": Work("shards", "ordered 2 {}", (STREAMS,)),
}


@cache
def load(testbed: Testbed, shape: str) -> StandIn:
    server = StandIn("distant")
    server.load(tree(testbed.login, shape), f"mounted-{shape}/")
    return server


def reads(testbed: Testbed, work: Work) -> Contenders:
    original = tree(testbed.login, work.shape)
    server = load(testbed, work.shape)
    url = f"{server.url}/mounted-{work.shape}/"
    expected = call("reader", *work.reader.format(original).split()).split()[0]

    def script(directory: str, peak: str) -> str:
        return f"reader {work.reader.format(directory)}; " * work.passes + peak

    def judge(start: float, output: str) -> Sample:
        *passes, (peak,) = (line.split() for line in output.splitlines() if "sstage" not in line)
        if [total for total, _ in passes] != [expected] * work.passes:
            raise SandboxError(f"the wrong bytes were read:\n{output}")
        *_, before, end = start, *(float(when) for _, when in passes)
        return Sample(end - before, peak_mib=int(peak) / 1024,
                      fetched_mib=int(server.ask(sent=1)) / MIB)

    def command(*argv: str) -> Sample:
        server.ask(sent=1)
        start = time.monotonic()
        result = testbed.login.run(*argv, env=server.env, timeout=900)
        if result.returncode != 0:
            raise SandboxError(f"{argv[0]} failed:\n{result.stderr}")
        return judge(start, result.stdout)

    def ours(option: str) -> Sample:
        return command("sstage", "run", f"--stage-in={url},to=data,{option}", "--", "sh", "-ec",
                       script("$STAGE_DIR/data", OUR_PEAK))

    def job() -> Sample:
        server.ask(sent=1)
        job = testbed.submit(f"--stage-in={url},to=data,mount", env=server.env,
                             script=f"#!/bin/sh\n{script('$STAGE_DIR/data', OUR_PEAK)}\n")
        job.wait(900)
        start = job_times(testbed.cluster, job)[0].timestamp() - time.time() + time.monotonic()
        return judge(start, job.log)

    def rclone(flags: str) -> Sample:
        directory = testbed.login.mkdir(uuid.uuid4().hex)
        point = testbed.login.mkdir(directory / "mount")
        sample = command(
            "sh", "-ec",
            f"rclone mount {RCLONE} {flags} --cache-dir={directory}/cache "
            f"{url.replace('s3://', ':s3:')} {point} & "
            f"{script(str(point), PEAK.replace('{}', '$!'))}; kill $!; wait")
        shutil.rmtree(directory)
        return sample

    contenders: Contenders = {
        "sstage-run": partial(ours, "mount"), "sstage-run-all": partial(ours, "mount=all"),
        "sbatch": job,
        **{f"rclone-{number}" if number else "rclone": partial(rclone, flags)
           for number, flags in enumerate(work.rclone)}}
    return {name: partial(testbed.on_a_quiet_disk, original, run, copies=2)
            for name, run in contenders.items()}


def imports(testbed: Testbed) -> Contenders:
    """NumPy, pandas and xarray, from a copy of the machine's packages on the slow file system."""
    own = testbed.login.dir / "environment"
    if not own.exists():
        shutil.copytree(PACKAGES, own, ignore=lambda directory, names: [
            name for name in names if not Path(directory, name).exists()])
    slow = slow_view(testbed) / own.name
    script = 'PYTHONPATH={} python3 -S -c "import numpy, pandas, xarray"'

    def run(*argv: str) -> Sample:
        time.sleep(1.5)  # The kernel keeps what the slow file system told it for a second.
        return replace(testbed.command(*argv), peak_mib=None)

    def mounted(option: str) -> Contenders:
        argv = ("sstage", "run", f"--stage-in={slow}/,to=env,mount,{option}", "--", "sh", "-c",
                script.format("$STAGE_DIR/env"))
        testbed.command(*argv)
        return {option: partial(run, *argv)}

    return {**mounted("cache"), **mounted("cache=immutable"),
            "slow": partial(run, "sh", "-c", script.format(slow)),
            "local": partial(run, "sh", "-c", script.format(own))}


def start(testbed: Testbed) -> Contenders:
    """Until a script that reads nothing has ended, with 1,000,000 keys mounted."""
    server = StandIn("distant")
    server.ask(fill=1_000_000, prefix="mounted-keys/")
    rule = f"--stage-in={server.url}/mounted-keys,mount"
    return {"sstage-run": partial(testbed.command, "sstage", "run", rule, "--", "true",
                                  env=server.env),
            "sbatch": partial(testbed.job, rule, script="true", env=server.env)}


WORKLOADS: dict[str, Workload] = {
    **{f"mount-{name}": partial(reads, work=work) for name, work in WORK.items()},
    "mount-imports": imports, "mount-start": start}
