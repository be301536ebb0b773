"""Compare sstage with its tuned peers, over TLS on loopback. docs/speed.md has the method.

Figures are medians, and in brackets their ratio to the first row. A job's wall time runs from
allocation to completion. Only "sstage cp" syncs what it writes, so "with sync" adds to each the
time that the disk then needs.

"nodes" and "coordinator" show instead how a job's coordination grows with its nodes and files.
"cache-*" compare cold and warm starts, and show how eviction grows with the cache.
"submission" times sbatch with ten rules against none.
"share-*" give one input to all nodes of a job, over the sandbox's network. "wall" runs from
submission until it is on all of them, and "allocated" from allocation. The bytes "read" at the
source and "passed" between nodes are multiples of the input's size.
"share-simulated" does without Slurm, for up to 1,000 nodes. "sent" is in MiB.
"jobs" runs four whole jobs against the best scripts, and draws docs/idle.svg: see jobs.py.
"""

import argparse
import fnmatch
import shutil
import statistics
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from caching import CACHE_STUDIES
from clients import Contenders, Sample, Testbed
from jobs import whole_jobs
from sandbox import layout
from scaling import STUDIES as SCALING_STUDIES
from sharing import SHARING_STUDIES as CLUSTER_STUDIES, Options
from simulated import simulated
from submission import submission
from via import held_node
from workloads import WORKLOADS

STUDIES = {**SCALING_STUDIES, "submission": submission}
SHARING_STUDIES = {**CLUSTER_STUDIES, "share-simulated": simulated, "via": held_node,
                   "jobs": whole_jobs}
COLUMNS = {"wall s": "wall", "with sync s": "synced", "client CPU s": "cpu", "peak MiB": "peak_mib",
           "fetched MiB": "fetched_mib"}


def measure(contenders: Contenders, rounds: int) -> dict[str, list[Sample]]:
    """Interleave the contenders, each round starting with another, so that drift hits all."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    names = list(contenders)
    for _ in range(rounds):
        for name in names:
            samples[name].append(contenders[name]())
        names = names[1:] + names[:1]
    return samples


def with_other_build(contenders: Contenders, other: Path) -> Contenders:
    """Run each of ours with another build's sstage too, which takes the place of this one's."""
    def run(contender: Callable[[], Sample]) -> Sample:
        own = layout.SSTAGE.rename(layout.SSTAGE.with_name("own"))
        shutil.copy(other, layout.SSTAGE)
        try:
            return contender()
        finally:
            own.replace(layout.SSTAGE)

    both: Contenders = {}
    for name, contender in contenders.items():
        both[name] = contender
        if name.startswith(("sstage", "sbatch", "staged")):
            both[f"{name} (other)"] = partial(run, contender)
    return both


def median(samples: list[Sample], figure: str) -> float | None:
    values: list[float] = [getattr(sample, figure) for sample in samples]
    return None if None in values else statistics.median(values)


def cell(value: float | None, base: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f} ({value / base:.2f}x)" if base else f"{value:.3f}"


def report(workload: str, samples: dict[str, list[Sample]]) -> None:
    rows = [[workload, *COLUMNS, "wall range"]]
    first = next(iter(samples.values()))
    for name, runs in samples.items():
        walls = [run.wall for run in runs]
        rows.append([name, *(cell(median(runs, figure), median(first, figure))
                             for figure in COLUMNS.values()), f"{min(walls):.3f}-{max(walls):.3f}"])
    print()
    for name, *cells in rows:
        print(f"{name:25}" + "".join(f"{text:>18}" for text in cells), flush=True)


def main() -> None:
    known = [*WORKLOADS, *STUDIES, *CACHE_STUDIES, *SHARING_STUDIES]
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD",
                        help=f"any of {', '.join(known)}, or a pattern (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each (default: 3)")
    parser.add_argument("--only", metavar="NAME,...", help="contenders, such as sstage-cp,rclone")
    parser.add_argument("--against", metavar="SSTAGE", type=Path,
                        help="the absolute path of another build's sstage, to compare with")
    parser.add_argument("--scale", type=float, default=1,
                        help="multiplies the sizes of cache-*, share-* and jobs, and the nodes of "
                        "share-simulated (default: 1)")
    arguments = parser.parse_args()
    workloads = [name for word in arguments.workloads
                 for name in fnmatch.filter(known, word) or [word]]
    if unknown := set(workloads) - set(known):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    testbed = cache(Testbed)
    only = arguments.only and arguments.only.split(",")
    for workload in workloads or known:
        if workload in STUDIES:
            print()
            STUDIES[workload](arguments.rounds)
            continue
        if workload in CACHE_STUDIES:
            print()
            CACHE_STUDIES[workload](testbed(), arguments.rounds, arguments.scale)
            continue
        if workload in SHARING_STUDIES:
            print(f"\n{workload}")
            SHARING_STUDIES[workload](Options(testbed(), arguments.rounds, arguments.scale, only))
            continue
        contenders = WORKLOADS[workload](testbed())
        chosen = {name: run for name, run in contenders.items() if not only or name in only}
        if arguments.against:
            chosen = with_other_build(chosen, arguments.against)
        if chosen:
            report(workload, measure(chosen, arguments.rounds))
            testbed().tidy()
        else:
            print(f"\n{workload} has only {', '.join(contenders)}")


if __name__ == "__main__":
    main()
