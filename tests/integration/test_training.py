"""A training loop on two nodes, with periodic pushes, loses a node. See --node-failures."""

import contextlib
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest
from sandbox.process import SandboxError, wait_until
from support import polling, training
from support.results import Directory, Prefix, round_trip

SHORT_PERIOD, LONG_PERIOD = 1, 3


def pytest_generate_tests(metafunc):
    cases = [("rotating", "s3"), ("in-place", "files"), ("rotating", "files"), ("in-place", "s3")]
    metafunc.parametrize("style, kind", cases if metafunc.config.getoption("node_failures")
                         else cases[:1])


def processes_of(cluster, node):
    """Each node of the test's own cluster has a mount namespace, which all its processes share."""
    namespace = os.readlink(f"/proc/{cluster.daemons[node.name].pid}/ns/mnt")
    assert namespace != os.readlink("/proc/self/ns/mnt")
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(process / "ns/mnt") == namespace:
                yield int(process.name)


def cut_power(cluster, nodes):
    """All are stopped first, so that none reacts to another's end. Returns when that was."""
    stopped, moment = set(), None
    while found := {pid for node in nodes for pid in processes_of(cluster, node)} - stopped:
        for pid in found:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        stopped |= found
        moment = moment or time.time()
    for pid in stopped:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return moment


def replace(cluster, nodes):
    """They come back with empty disks."""
    for node in nodes:
        for directory in [*node.scratch.glob("jobs/*"), *node.run.iterdir()]:
            shutil.rmtree(directory, ignore_errors=True)
        cluster.start_node(node)
    wait_until(lambda: set(cluster.node_states().values()) == {"idle"}, "the nodes to be back")


class Reader:
    def __init__(self, place, style):
        self.place, self.style, self.step = place, style, 0

    def get(self, name):
        with contextlib.suppress(FileNotFoundError, SandboxError):
            if isinstance(self.place, Directory):
                return (self.place.root / name).read_bytes()
            return self.place.bucket.get(f"place/{name}")

    def look(self):
        """What `latest` names is whole, for as long as it names it."""
        latest = self.get("latest")
        assert int(latest or 0) >= self.step
        self.step = int(latest or 0)
        shards = training.read_shards(self.get, self.style, self.step) if latest else []
        if self.get("latest") == latest:
            training.check(shards, self.step)

    def watch_until(self, condition, what):
        polling.watch_until(self.look, condition, what)


@pytest.mark.slow
def test_a_training_loop_that_loses_a_node_resumes_from_a_whole_and_recent_checkpoint(
        own_slurm, user, style, kind, pytestconfig, request):
    """The age depends on the machine's load, so only a long run holds it to two periods."""
    failures = pytestconfig.getoption("node_failures")
    period = LONG_PERIOD if failures else SHORT_PERIOD
    chance = random.Random(f"{request.node.name} {pytestconfig.getoption('preemption_seed')}")
    place = Directory(user) if kind == "files" else Prefix(request.getfixturevalue("bucket"))
    slurm = own_slurm(nodes=2, settings={"KillWait": "1"})
    cluster, reader, ages = slurm.cluster, Reader(place, style), []
    always = f"when=always,every={period}s"
    stage_in, stage_out = round_trip(place, always, "delete", tree="ckpt")
    program = user.write(user.base / "training.py", Path(training.__file__).read_text())

    def start():
        job = slurm.submit(
            "--nodes=2", "--no-requeue", f"{stage_in},optional", stage_out,
            f"--stage-in={place.url}/latest,to=latest,optional",
            f"--stage-out=latest,to={place.url}/latest,{always}", f"--stage-done={place.url}/done",
            script=f"srun --ntasks-per-node=1 --kill-on-bad-exit /usr/bin/python3 -IS {program} "
                   f"{style}")
        step = reader.step
        wait_until(lambda: user.exists(f"{job.id}/resumed") or job.has_ended(), "the loop to start")
        assert user.exists(f"{job.id}/resumed"), job.log
        assert int(user.read(f"{job.id}/resumed")) == step
        return job, step

    for _ in range(failures or 1):
        job, step = start()
        reader.watch_until(lambda: reader.step > step, "a periodic push")
        moment = time.monotonic() + chance.uniform(0, 2 * period)
        reader.watch_until(lambda: time.monotonic() > moment, "the random moment")
        lost = chance.sample(cluster.nodes, chance.choice([1, 1, 2]))
        killed_at = cut_power(cluster, lost)
        reader.look()
        saved_at = (user.dir / f"{job.id}/saved.{reader.step}.0").stat().st_mtime
        ages.append((killed_at - saved_at) / period)
        cluster.admin("scontrol", "update", f"NodeName={','.join(node.name for node in lost)}",
                      "State=DOWN", "Reason=test")
        reader.watch_until(job.has_ended, "the job's end")
        assert reader.get("done") is None
        replace(cluster, lost)
        reader.look()
    print("ages in periods:", *(f"{age:.2f}" for age in ages))

    user.write("stop", "")
    job, step = start()
    reader.watch_until(job.has_ended, "the job's end")
    assert job.state == "COMPLETED" and reader.get("done") and reader.step == step + 1
    assert {name for name in place.contents() if ".sstage-" not in name} == {
        "latest", "done", *(training.shard(style, step + 1, rank) for rank in training.RANKS)}
    assert not failures or max(ages) <= 2
