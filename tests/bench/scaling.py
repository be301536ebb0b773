"""How coordination grows with nodes and files. Each study prints a table of its own."""

import re
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable

from clients import job_seconds
from sandbox import layout
from sandbox.cluster import Cluster
from sandbox.cluster_config import ClusterSpec
from sandbox.job import Job
from sandbox.process import SandboxError, call
from sandbox.users import ALICE, Login

NODE_COUNTS = (1, 2, 4, 8, 16, 32)
# Agents, and the files that are split among them.
CROWDS = ((10, 1_000_000), (100, 1_000_000), (1000, 10_000), (1000, 100_000), (1000, 1_000_000))

# The script's parent is the first node's agent. It starts no step, so none hides the agents' cost.
SCRIPT = "grep VmHWM /proc/$PPID/status"
RULES = ("--stage-in=in", "--stage-out=in,to=out/%j/%N")
# Slurm's daemons report the end of any step or job with these. They are counted apart, as "ends".
SLURMS_OWN = ("MESSAGE_EPILOG_COMPLETE", "REQUEST_STEP_COMPLETE")


def print_row(cells: Iterable[object], width: int = 14) -> None:
    print("".join(f"{cell:>{width}.3f}" if isinstance(cell, float) else f"{cell!s:>{width}}"
                  for cell in cells), flush=True)


def medians(runs: list[list[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*runs)]


def count_rpcs(cluster: Cluster) -> Counter[str]:
    """By type, less sdiag's own and the nodes' registrations, which no job causes."""
    types = re.findall(r"^\s+([A-Z_]+) +\( *\d+\) count:(\d+)", cluster.admin("sdiag"), re.M)
    return Counter({name: int(count) for name, count in types
                    if name not in ("REQUEST_STATS_INFO", "MESSAGE_NODE_REGISTRATION_STATUS")})


def run_job(cluster: Cluster, login: Login, count: int, staged: bool) -> list[float]:
    """Seconds, RPCs, those of SLURMS_OWN, and the first agent's peak MiB."""
    before = count_rpcs(cluster)
    job = Job.submit(cluster, login, f"--nodes={count}", *(RULES if staged else ()),
                     script=f"#!/bin/sh\n{SCRIPT}\n")
    # Asking the controller whether the job has ended would be counted too.
    log = cluster.directory / "slurmctld.log"
    controller = cluster.daemons["slurmctld"]
    controller.wait_until(lambda: f"JobId={job.id} done" in log.read_text())
    epilogs = before["MESSAGE_EPILOG_COMPLETE"] + count
    controller.wait_until(lambda: count_rpcs(cluster)["MESSAGE_EPILOG_COMPLETE"] >= epilogs)
    rpcs = count_rpcs(cluster) - before
    delivered = len(list(login.dir.glob(f"out/{job.id}/*")))
    if job.wait().state != "COMPLETED" or delivered != count * staged:
        raise SandboxError(f"job {job.id} failed:\n{job.log}")
    own = sum(rpcs[name] for name in SLURMS_OWN)
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", job.log)[0])
    return [job_seconds(cluster, job), rpcs.total() - own, own, peak_kib / 1024]


def nodes(rounds: int) -> None:
    """A job that stages one file in and out on each node, against one that stages nothing."""
    cluster = Cluster(ClusterSpec(nodes=max(NODE_COUNTS)))
    login = Login(ALICE)
    login.write("in", "tiny")
    print_row(["nodes", "plain s", "staged s", "added s", "plain RPCs", "staged RPCs",
               "plain ends", "staged ends", "agent MiB"])
    for count in NODE_COUNTS:
        runs = [[run_job(cluster, login, count, staged) for staged in (False, True)]
                for _ in range(rounds)]
        plain, staged = (medians(list(kind)) for kind in zip(*runs))
        print_row([count, plain[0], staged[0], staged[0] - plain[0],
                   *(round(kind[column]) for column in (1, 2) for kind in (plain, staged)),
                   staged[3]])
    cluster.stop()


def coordinator(rounds: int) -> None:
    """See coordinator.c."""
    def run(*arguments: object) -> list[float]:
        with tempfile.TemporaryDirectory(dir=layout.TMP) as directory:
            output = call(layout.PREFIX / "bin/coordinator", *map(str, arguments), directory)
        return [float(word) for word in output.split()]

    print_row(["agents", "files", "connect s", "stage-in s", "stage-out s", "CPU s", "peak MiB"])
    for crowd in CROWDS:
        *seconds, peak_kib = medians([run(*crowd) for _ in range(rounds)])
        print_row([*crowd, *seconds, peak_kib / 1024])


STUDIES: dict[str, Callable[[int], None]] = {"nodes": nodes, "coordinator": coordinator}
