"""How one run of a program or a job is measured."""

import mmap
import re
import resource
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

from datasets import MIB, sizes_in
from sandbox import layout, minio
from sandbox.cluster import Cluster
from sandbox.cluster_config import ClusterSpec
from sandbox.job import Job
from sandbox.process import Argument, SandboxError, call
from sandbox.s3_client import Bucket
from sandbox.users import ALICE, Login
from servers import MINIO_DATA, client_environment, use_stock_tls

TOOLS = layout.SERVERS / "tools"


@dataclass(frozen=True)
class Sample:
    wall: float
    cpu: float | None = None
    peak_mib: float | None = None
    synced: float | None = None  # Wall time until what it wrote is on the disk.
    fetched_mib: float | None = None


def job_times(cluster: Cluster, job: Job) -> tuple[datetime, datetime]:
    """Its allocation and completion, by the controller's log."""
    log = (cluster.directory / "slurmctld.log").read_text()
    start, end = (
        datetime.fromisoformat(re.findall(rf"^\[(\S+)\] .*{event}", log, re.MULTILINE)[0])
        for event in (f"(?:Allocate|Started) JobId={job.id} ", f"JobId={job.id} done"))
    return start, end


def job_seconds(cluster: Cluster, job: Job) -> float:
    """Without the time in the queue."""
    start, end = job_times(cluster, job)
    return (end - start).total_seconds()


def children_cpu() -> float:
    """Finer than the hundredths of a second that time(1) prints."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def touch_memory(size: int) -> None:
    """A virtual machine's first use of a page costs several times as much as a later one."""
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[::mmap.PAGESIZE] = bytes(-(-size // mmap.PAGESIZE))


class Testbed:
    def __init__(self) -> None:
        use_stock_tls()
        self.litter: list[Path] = []
        self.bucket = Bucket(minio.start(tls=True, data=MINIO_DATA), "bench")
        self.login = Login(ALICE)
        self.login.env |= client_environment(self.bucket.server)
        TOOLS.mkdir()  # alice may be unable to read the checkout.
        call("mount", "--bind", minio.tool("").parent, TOOLS)
        for peer in ("rclone", "s5cmd", "mc"):
            call("install", minio.tool(peer), layout.PREFIX / "bin")

    @cached_property
    def cluster(self) -> Cluster:
        # Scratch on the mount that holds the files, or renaming them would be a copy.
        return Cluster(ClusterSpec(nodes=1, plugin_arguments=(f"scratch={layout.ROOT}/scratch",)))

    def on_a_quiet_disk(self, original: Path, run: Callable[[], Sample], copies: int = 1) -> Sample:
        """So that no run pays for the one before. `copies` of the data get into the page cache."""
        call("sync", "--file-system", original)
        touch_memory(copies * sum(sizes_in(original)) + 256 * MIB)
        sample = run()
        start = time.monotonic()
        call("sync", "--file-system", original)
        return replace(sample, synced=sample.wall + time.monotonic() - start)

    def discard(self, original: Path, *copies: Path) -> None:
        """Many files stay until `tidy`: ext4 is slow to make files where many were just removed."""
        self.litter += copies
        if len(sizes_in(original)) < 1000:
            self.tidy()

    def tidy(self) -> None:
        while self.litter:
            shutil.rmtree(self.litter.pop(), ignore_errors=True)

    def command(self, *argv: Argument, env: dict[str, str] | None = None) -> Sample:
        # Through time(1): a direct child's peak memory would start at this process's own.
        usage = self.login.dir / "usage"
        start, cpu_before = time.monotonic(), children_cpu()
        result = self.login.run("time", "-o", usage, "-f", "%M", *argv, env=env, timeout=900)
        wall = time.monotonic() - start
        if result.returncode != 0 or "only its length and version" in result.stderr:
            raise SandboxError(f"{argv[0]} failed:\n{result.stderr}")
        return Sample(wall, children_cpu() - cpu_before, float(usage.read_text()) / 1024)

    def submit(self, *options: str, script: str, env: dict[str, str] | None = None) -> Job:
        # Not by --export, for which slurmd would run a login shell within the job's time.
        with patch.dict(self.login.env, env or {}):
            return Job.submit(self.cluster, self.login, *options, script=script)

    def job(self, *options: str, script: str, env: dict[str, str] | None = None) -> Sample:
        job = self.submit(*options, script=f"#!/bin/sh\n{script}\n", env=env)
        if job.wait(900).state != "COMPLETED":
            raise SandboxError(f"job {job.id} failed:\n{job.log}")
        return Sample(job_seconds(self.cluster, job))


Contenders = dict[str, Callable[[], Sample]]
Workload = Callable[[Testbed], Contenders]
