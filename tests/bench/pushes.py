"""What a script waits for with and without every= and --no-wait, on the distant stand-in."""

import uuid
from functools import partial

from clients import Contenders, Sample, Testbed, Workload, job_times
from datasets import tree
from sandbox.process import SandboxError
from servers import StandIn

NOW = "date +%s.%N"
RESULTS = """
head -c 64M /dev/urandom >seed
for n in $(seq {count}); do
    sleep {pause} & for _ in $(seq {pieces}); do cat seed; done >out/$n; wait
done
"""
# The stand-in keeps no metadata, so stage-out would read back what it finds pushed.
TIDY = "find . -type f -delete"
AGENT_TICKS = "$(awk '{ print $14 + $15 }' /proc/$PPID/stat)"


def run(testbed: Testbed, server: StandIn, how: str, rules: list[str],
        script: str) -> tuple[list[float], float]:
    """The numbers that the script printed, and the time at which the job ended."""
    rules = ["--stage-chdir", *rules]
    if how == "sbatch":
        job = testbed.submit(*rules, script=f"#!/bin/sh -e\n{script}\n", env=server.env)
        output = job.wait(900).log
        if job.state != "COMPLETED":
            raise SandboxError(f"job {job.id} failed:\n{output}")
        ended = job_times(testbed.cluster, job)[1].timestamp()
    else:
        result = testbed.login.run("sh", "-ec", f'"$@"; {NOW} >&2', "sh", "sstage", "run", *rules,
                                   "--", "sh", "-ec", script, env=server.env, timeout=900)
        if result.returncode != 0:
            raise SandboxError(f"sstage run failed:\n{result.stderr}")
        output, ended = result.stdout, float(result.stderr.split()[-1])
    return [float(line) for line in output.splitlines() if not line.startswith("sstage")], ended


def results(testbed: Testbed, count: int) -> Contenders:
    """4 GiB written over a minute. The time is from the script's end to the job's."""
    server = StandIn("distant")
    script = RESULTS.format(count=count, pause=60 / count, pieces=64 // count) + NOW

    def job(how: str, option: str) -> Sample:
        rule = f"--stage-out=out/,to={server.url}/{uuid.uuid4().hex}/{option}"
        (script_ended,), ended = run(testbed, server, how, [rule], script)
        return Sample(ended - script_ended)

    return {f"{how}{'-every' if option else ''}": partial(job, how, option)
            for how in ("sbatch", "sstage-run") for option in (",every=1s", "")}


def checkpoint(testbed: Testbed) -> Contenders:
    """How long the command takes after 1 GiB was saved under a new name."""
    server = StandIn("distant")

    def job(how: str, command: str) -> Sample:
        rule = f"--stage-out=ckpt/,to={server.url}/{uuid.uuid4().hex}/,when=always"
        (start, end), _ = run(testbed, server, how, [rule],
                              f"head -c 1G /dev/zero >ckpt/1; {NOW}; {command}; {NOW}; {TIDY}")
        return Sample(end - start)

    return {f"{how}{flag.strip()[1:]}": partial(job, how, f"sstage push{flag}")
            for how in ("sbatch", "sstage-run") for flag in (" --no-wait", "")}


def idle(testbed: Testbed) -> Contenders:
    """The agent's CPU time in a minute of every=10s over 100,000 files that do not change."""
    server = StandIn("near")
    many = tree(testbed.login, "members")

    def job(how: str) -> Sample:
        rule = f"--stage-out=out/,to={server.url}/{uuid.uuid4().hex}/,when=always,every=10s"
        (before, after), _ = run(testbed, server, how, [rule], (
            f"cp -r {many}/. out; sstage push; sleep 15\n"
            f"echo {AGENT_TICKS}; sleep 60; echo {AGENT_TICKS}; {TIDY}"))
        return Sample(60, cpu=(after - before) / 100)

    return {how: partial(job, how) for how in ("sbatch", "sstage-run")}


WORKLOADS: dict[str, Workload] = {
    "push-results": partial(results, count=64), "push-results-few": partial(results, count=8),
    "push-checkpoint": checkpoint, "push-idle": idle}
