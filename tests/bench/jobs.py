"""Whole jobs under sbatch: the node-seconds that they hold beyond a floor whose data is local.

--only takes names of jobs and of ways, from job_scripts.py. If STAGE_JOB_RUNS names a file, the
runs are added to it and the report covers them all. A report of all jobs at full scale is drawn.
"""

import json
import math
import os
import re
import shutil
import statistics
import tempfile
import uuid
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import epoch
import idle_chart
from datasets import files_in, write_tree
from job_scripts import COMMON, WORKS
from sandbox.cluster import Cluster
from sandbox.cluster_config import ClusterSpec
from sandbox.job import Job
from sandbox.process import SandboxError, call, wait_until
from scaling import medians, print_row
from servers import StandIn, check_same
from sharing import LOCAL, Options

STORE_BYTES_PER_SECOND = 125_000_000
WAYS = ["floor", "ours", "via", "script"]  # "via" submits our script with --via.
CPUS_OF_A_NODE = 32
CHART = Path(__file__).parents[2] / "docs/idle.svg"


class Held(NamedTuple):
    """Node-seconds in all; before, during and after the job's program; and of --via's own jobs."""

    total: float
    before: float
    during: float
    after: float
    elsewhere: float = 0


Runs = dict[str, dict[str, list[list[float]]]]  # By job and way.


@cache
def cluster_for(nodes: int, plugin: bool, transfer_nodes: int) -> Cluster:
    """Several nodes have their disks in memory, or the one that they share would be the limit."""
    cluster = Cluster(ClusterSpec(
        nodes=nodes + transfer_nodes, transfer_nodes=transfer_nodes, plugin=plugin,
        scratch_size="4g" if nodes > 1 else None,
        settings={"DefMemPerNode": "16384", "DebugFlags": "Route"}))  # Logs each epilog's end.
    cluster.network.limit_stores(STORE_BYTES_PER_SECOND)
    for node in cluster.nodes:
        cluster.network.limit_uploads(node.name, STORE_BYTES_PER_SECOND)
    return cluster


def allocation(log: str, job_id: str, nodes: int) -> tuple[float, float]:
    """From a job's allocation until its nodes are free: after the epilog, if a node runs one."""
    def times(event: str) -> list[float]:
        named = event.format(rf"JobId=(?:{job_id}\b(?!_)|\d+_\d+\({job_id}\))")
        return [datetime.fromisoformat(text).timestamp()
                for text in re.findall(rf"^\[(\S+)\] .*{named}", log, re.MULTILINE)]

    (start,), (done,) = times("(?:Allocate|Started) {}"), times("{} done")
    return start, done + sum(end - done for end in times("epilog_complete: .* {}")) / nodes


def held_elsewhere(log: str, marks: Path) -> float:
    """By the jobs that did not run the script. Each has one CPU."""
    started = set(re.findall(r"(?:Allocate|Started) JobId=(?:\d+_\d+\()?(\d+)", log))
    spans = [allocation(log, job_id, 1) for job_id in started - set(os.listdir(marks))]
    return sum(free - start for start, free in spans) / CPUS_OF_A_NODE


def held(log: str, marks: Path, nodes: float) -> Held:
    start, free = allocation(log, marks.name, math.ceil(nodes))
    began, ended = map(float, marks.read_text().split())
    phases = [nodes * seconds for seconds in (began - start, ended - began, free - ended)]
    return Held(sum(phases), *phases)


class Trial:
    def __init__(self, options: Options, name: str) -> None:
        self.login, self.work = login, work = options.testbed.login, WORKS[name]
        self.server = StandIn("distant")
        self.inputs = write_tree(login, f"{name}/in", work.inputs(options.scale))
        self.outputs = write_tree(login, f"{name}/made", work.outputs(options.scale))
        self.server.load(self.inputs, f"job-{name}/")
        for part in self.inputs.iterdir():
            login.write(f"{name}/sums/{part.name}",
                        call("env", "-C", part, "cksum", *sorted(files_in(part))))
        self.env = self.server.env | {key: str(value) for key, value in {
            "IN": f"{self.server.url}/job-{name}", "LOCAL": LOCAL, "MADE": self.outputs,
            "COMPUTE": work.compute * options.scale, "SUMS": login.dir / name / "sums",
            "SUM": epoch.sum_of(str(self.inputs), list(files_in(self.inputs))),
            "EPOCH": login.write("epoch.py", Path(epoch.__file__).read_text())}.items()}

    def script(self, way: str) -> str:
        lines = self.work.ways["ours" if way == "via" else way].splitlines()
        rules = [line for line in lines if line.startswith("#SBATCH")]
        return "\n".join(["#!/bin/bash", *rules, COMMON, self.work.program, *lines[len(rules):]])

    def run(self, way: str) -> Held:
        """Every run starts with nothing cached on its nodes, and only ours has the plugin."""
        is_ours = way in ("ours", "via")
        cluster = cluster_for(self.work.nodes, is_ours, way == "via")
        disks = [node.outside(LOCAL) for node in cluster.nodes]
        for disk in disks:
            self.login.mkdir(disk / "out")
            if way == "floor":
                shutil.copytree(self.inputs, disk / "in")
        prefix = uuid.uuid4().hex
        marks = self.login.mkdir(prefix)
        call("sync", "--file-system", self.inputs)
        earlier = len((cluster.directory / "slurmctld.log").read_text())
        with patch.dict(self.login.env, self.env, OUT=f"{self.server.url}/{prefix}",
                        MARKS=str(marks)):
            job = self.submit(cluster, way)
        log = self.wait(job)[earlier:]
        if way == "floor":
            with tempfile.TemporaryDirectory() as union:
                call("cp", "--recursive", *(f"{disk}/out/." for disk in disks), union)
                check_same(self.outputs, Path(union))
        else:
            self.server.take(self.outputs, f"{prefix}/")
        if is_ours:
            cluster.admin("srun", f"--nodes={self.work.nodes}", "--chdir=/",
                          "sstage", "cache", "prune")
        for disk in disks:
            shutil.rmtree(disk)
        parts = [held(log, task, self.work.holds) for task in marks.iterdir()]
        elsewhere = held_elsewhere(log, marks)
        return Held(*map(sum, zip(*parts, Held(elsewhere, 0, 0, 0, elsewhere))))

    def submit(self, cluster: Cluster, way: str) -> Job:
        options = self.work.options.split()
        if way != "via":
            return Job.submit(cluster, self.login, *options, script=self.script(way))
        result = self.login.run("sstage", "submit", "--via=transfer", "--parsable", *options,
                                self.login.write("job.sh", self.script(way)), env=cluster.env)
        if result.returncode != 0:
            raise SandboxError(result.stderr)
        return Job(cluster, result.stdout.strip())

    @staticmethod
    def wait(job: Job) -> str:
        """Returns the controller's log. Asking Slurm often would take the job's processors."""
        log = job.cluster.directory / "slurmctld.log"
        wait_until(lambda: re.search(rf"JobId=(\d+_\d+\()?{job.id}\)? done", log.read_text()),
                   f"job {job.id} to end", 900)
        states = job.wait(900).cluster.admin("squeue", "--noheader", "--states=all",
                                             f"--jobs={job.id}", "--format=%T")
        wait_until(lambda: not job.cluster.admin("squeue", "--noheader"), "the other jobs to end")
        said = "".join(path.read_text() for path in job.logs())
        if set(states.split()) != {"COMPLETED"} or "only its length and version" in said:
            raise SandboxError(f"job {job.id} failed:\n{said}")
        return log.read_text()


def idle(ways: dict[str, list[list[float]]], way: str) -> idle_chart.Bar:
    floor = statistics.median(run[0] for run in ways["floor"])
    beyond = [run[0] - floor for run in ways[way]]
    return idle_chart.Bar(statistics.median(beyond), min(beyond), max(beyond))


def report(runs: Runs, draw: bool) -> None:
    print_row(["node-seconds", "", "runs", *Held._fields, "least", "most", "beyond floor"])
    for name, ways in runs.items():
        for way, samples in ways.items():
            totals = [sample[0] for sample in samples]
            print_row([name, way, len(samples), *medians(samples), min(totals), max(totals),
                       idle(ways, way).median if "floor" in ways else "-"])
    bars = {WORKS[name].title: [idle(ways, way) for way in WAYS[1:]]
            for name, ways in runs.items() if set(WAYS) <= set(ways)}
    if not bars or min(bar.median for row in bars.values() for bar in row) <= 0:
        print("No ratios: they need all four ways, and times above the floor.")
        return
    for column, way in enumerate(WAYS[1:-1]):
        ratios = {title: row[-1].median / row[column].median for title, row in bars.items()}
        for title, ratio in {**ratios,
                             "Geometric mean": statistics.geometric_mean(ratios.values())}.items():
            print(f"{title}: the script's idle time is {ratio:.2f} times that of {way}")
    if draw and len(bars) == len(WORKS):
        CHART.write_text(idle_chart.svg(bars))


def whole_jobs(options: Options) -> None:
    record = os.environ.get("STAGE_JOB_RUNS")
    runs: Runs = json.loads(Path(record).read_text()) if record and Path(record).exists() else {}
    for name in options.rows(*WORKS) or WORKS:
        trial, samples = Trial(options, name), runs.setdefault(name, {})
        ways = options.only and options.rows("via", *trial.work.ways) or WAYS
        for _ in range(options.rounds):
            first = len(samples.get(ways[0], [])) % len(ways)  # So that drift hits all.
            for way in ways[first:] + ways[:first]:
                samples.setdefault(way, []).append(list(trial.run(way)))
        if record:
            Path(record).write_text(json.dumps(runs))
    report(runs, draw=options.scale == 1)
