"""An input that every node of a job needs: how long it takes, and how often the source is read."""

import contextlib
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

from clients import Testbed, job_times
from datasets import KIB, MIB, Shape, sizes_in, write_tree
from sandbox import layout
from sandbox.cluster import Cluster, Node
from sandbox.cluster_config import ClusterSpec
from sandbox.job import Job
from sandbox.process import SandboxError
from scaling import medians, print_row
from sources import S3, SlowFileSystem, Source

NODES = 8
NODE_COUNTS = (2, 8, 32)
SOURCE_BYTES_PER_SECOND = 50_000_000
# Ours, by the arguments in plugstack.conf.
SETTINGS: dict[str, tuple[str, ...]] = {"sbatch": (), "share=no": ("share=no",)}
SOURCES: dict[str, Callable[[Cluster, Path], Source]] = {"s3": S3, "fs": SlowFileSystem}
# On each node's disk, for the script that stages by itself.
LOCAL = layout.NODE_DISK / "tmp"
SAMPLE_SECONDS = 0.01
TIMES = ["wall s", "allocated s", "read x", "passed x"]


@dataclass(frozen=True)
class Options:
    testbed: Testbed
    rounds: int
    scale: float
    only: list[str] | None

    def rows(self, *names: str) -> list[str]:
        return [name for name in names if not self.only or name in self.only]


def shape_of(name: str, scale: float) -> Shape:
    large_mib, small = {"large": (256, 0), "small": (0, 10_000), "modest": (16, 200)}[name]
    return lambda chance: iter([
        *[("file", round(large_mib * MIB * scale))] * bool(large_mib),
        *((f"{number % 100:02}/{number:05}", chance.randint(4 * KIB, 12 * KIB))
          for number in range(small and max(round(small * scale), 1)))])


@cache
def original(testbed: Testbed, shape: str, scale: float) -> Path:
    return write_tree(testbed.login, f"shared-{shape}", shape_of(shape, scale))


@cache
def cluster_of(nodes: int, scale: float) -> Cluster:
    """The nodes' disks are in memory, or the one disk that they share would be the limit."""
    cluster = Cluster(ClusterSpec(nodes=nodes, scratch_size=f"{1 + round(scale)}g",
                                  settings={"DefMemPerNode": "16384"}))
    for node in cluster.nodes:
        node.outside(LOCAL).mkdir()
        node.outside(LOCAL).chmod(0o1777)
    return cluster


@cache
def source_for(testbed: Testbed, cluster: Cluster, kind: str) -> Source:
    return SOURCES[kind](cluster, testbed.login.dir)


def connections(cluster: Cluster, node: Node) -> int:
    """All that are established on the node, Slurm's too. Listing them would cost far more."""
    lines = Path(f"/proc/{cluster.daemons[node.name].pid}/net/snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("Tcp:"))
    return int(values[names.index("CurrEstab")])


def process_usage(pid: int) -> tuple[float, float]:
    """Its peak MiB and its CPU seconds so far."""
    status = Path(f"/proc/{pid}/status").read_text()
    return (int(status.partition("VmHWM:")[2].split()[0]) / 1024,
            time.clock_gettime(~pid << 3 | 2))  # As clock_getcpuclockid() gives it.


def spread(usage: list[list[float]]) -> list[float]:
    """Each figure of the first node, and then its median and largest among the others."""
    return [figure for first, *others in zip(*usage)
            for figure in (first, statistics.median(others), max(others))]


def spread_cells(figures: list[float], digits: tuple[int, ...]) -> list[str]:
    return ["/".join(f"{figure:.{count}f}" for figure in figures[3 * index:3 * index + 3])
            for index, count in enumerate(digits)]


def agent_usage(node: Node) -> list[float]:
    """The peak MiB of the largest sstage on the node, and the CPU seconds of them all so far."""
    agents = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if ((process / "ns/net").samefile(layout.NETWORKS / node.name)
                    and (process / "exe").samefile(layout.SSTAGE)):
                agents.append(process_usage(int(process.name)))
    peaks, seconds = zip(*agents)
    return [max(peaks), sum(seconds)]


def by_sbcast(download: str, large: bool) -> str:
    if large:
        return f"{download}; srun mkdir -p $DATA; sbcast {LOCAL}/one/file $DATA/file"
    return (f"{download}; tar -cf {LOCAL}/one.tar -C {LOCAL} one; "
            f"sbcast {LOCAL}/one.tar {LOCAL}/all.tar; "
            f"srun tar -xf {LOCAL}/all.tar -C {LOCAL} --transform=s/one/data/")


class Trial:
    """One input on one source, for the jobs of one cluster."""

    def __init__(self, options: Options, nodes: int, kind: str, shape: str) -> None:
        self.login, self.shape = options.testbed.login, shape
        self.cluster = cluster_of(nodes, options.scale)
        self.source = source_for(options.testbed, self.cluster, kind)
        self.original = original(options.testbed, shape, options.scale)
        self.size = sum(sizes_in(self.original))
        self.place = self.source.offer(self.original)

    def submit(self, row: str, count: int) -> Job:
        """The script notes when the input is on all nodes, waits to be measured, and checks it."""
        self.cluster.set_plugin_arguments(*SETTINGS.get(row, ()))
        if row in SETTINGS:
            rules, fetch = [f"--stage-in={self.place},to=data"], "DATA=$STAGE_DIR/data"
        else:
            large = self.shape == "large"
            rules, fetch = [], f"DATA={LOCAL}/data; " + by_sbcast(
                self.source.download(self.place, LOCAL / "one", large), large)
        with patch.dict(self.login.env, self.source.env):
            return Job.submit(self.cluster, self.login, f"--nodes={count}", *rules, script=f"""\
#!/bin/sh -e
{fetch}
touch $SLURM_JOB_ID.ready
until [ -e $SLURM_JOB_ID.measured ]; do sleep 0.1; done
srun sh -ec "diff --recursive --brief {self.original} $DATA; rm -rf {LOCAL}/*"
rm $SLURM_JOB_ID.ready $SLURM_JOB_ID.measured
""")

    def run(self, row: str, count: int,
            watch: bool = False) -> tuple[list[float], list[list[float]]]:
        """Seconds from submission and from allocation, and the bytes read and passed between nodes
        as multiples of the input. With `watch`, also each node's connections, MiB and CPU seconds.
        """
        cluster, nodes = self.cluster, self.cluster.nodes[:count] * watch
        passed = -self.passed()
        self.source.take_count()
        submitted = time.time()
        job = self.submit(row, count)
        ready, peaks = self.login.dir / f"{job.id}.ready", [0] * len(nodes)
        log = cluster.directory / "slurmctld.log"
        while not ready.exists():
            if f"JobId={job.id} done" in log.read_text():
                raise SandboxError(f"job {job.id} failed:\n{job.log}")
            peaks = [max(peak, connections(cluster, node)) for peak, node in zip(peaks, nodes)]
            time.sleep(SAMPLE_SECONDS if watch else 0.2)

        started, read = ready.stat().st_mtime, self.source.take_count()
        usage = [[peak, *agent_usage(node)] for peak, node in zip(peaks, nodes)]
        passed += self.passed()
        self.login.write(f"{job.id}.measured", "")
        if job.wait(900).state != "COMPLETED" or job.node != cluster.nodes[0]:
            raise SandboxError(f"job {job.id} failed, or began on another node:\n{job.log}")
        seconds = [started - submitted, started - job_times(cluster, job)[0].timestamp()]
        return [*seconds, read / self.size, passed / self.size], usage

    def passed(self) -> int:
        network = self.cluster.network
        return sum(network.traffic(node).from_nodes for node in network.addresses)


def one_input(options: Options, kind: str, shape: str, rate: int | None) -> None:
    trial = Trial(options, NODES, kind, shape)
    trial.source.limit(rate)
    rows = options.rows(*SETTINGS, *["sbcast"] * bool(rate))
    runs = [[trial.run(row, NODES)[0] for row in rows] for _ in range(options.rounds)]
    trial.source.limit(None)
    print_row([f"{trial.size / MIB:.1f} MiB", *TIMES])
    for row, figures in zip(rows, zip(*runs)):
        print_row([row, *medians(list(figures))])


def growth(options: Options, kind: str) -> None:
    def run(row: str, count: int) -> list[float]:
        times, usage = trial.run(row, count, watch=True)
        return times + spread(usage)

    trial = Trial(options, max(NODE_COUNTS), kind, "modest")
    print_row([f"{trial.size / MIB:.1f} MiB", "nodes", *TIMES,
               *(f"{name} 1st/med/max" for name in ("TCP", "MiB", "CPU"))], 17)
    for row in options.rows(*SETTINGS):
        for count in NODE_COUNTS:
            figures = medians([run(row, count) for _ in range(options.rounds)])
            print_row([row, count, *figures[:4], *spread_cells(figures[4:], (0, 1, 2))], 17)


SHARING_STUDIES: dict[str, Callable[[Options], None]] = {
    **{f"share-{name}-{kind}-{shape}": partial(one_input, kind=kind, shape=shape, rate=rate)
       for name, rate in (("limited", SOURCE_BYTES_PER_SECOND), ("free", None))
       for kind in SOURCES for shape in ("large", "small")},
    **{f"share-nodes-{kind}": partial(growth, kind=kind) for kind in SOURCES}}
