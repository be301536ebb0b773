"""Root keeps room on scratch's file system for Slurm and for other users' jobs."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from sandbox import layout
from sandbox.process import wait_until
from support.files import MIB, noise
from support.shell import says
from support.slurm import Slurm, kept, until_exists, wait_until_clean

STOPPED = "the script was stopped"
# Each takes all there is, and goes on trying.
FILLERS = {
    "bytes": "while :; do cat /dev/zero >>out/big || sleep 0.05; done",
    "in a step": "srun sh -c 'cat /dev/zero >out/big; sleep 600'",
    "inodes": "set +e; for ((i = 0; ; i++)); do : >out/$i || sleep 0.05; done 2>/dev/null",
    "one call": "fallocate -l $(($(stat -f -c '%a * %S' .))) out/big; sleep 600",
}
OUTPUT = ("--stage-chdir", "--stage-out=out/")


def processes(slurm, name):
    """Those on the cluster's one node."""
    node = os.readlink(f"/proc/{slurm.cluster.daemons[slurm.cluster.nodes[0].name].pid}/ns/mnt")
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (os.readlink(process / "ns/mnt") == node
                    and (process / "comm").read_text() == f"{name}\n"):
                found.append(int(process.name))
    return found


def public_directory(slurm):
    """A place on the node's disk for plain jobs, like /tmp."""
    (path := slurm.cluster.nodes[0].disk / "tmp").mkdir()
    path.chmod(0o1777)
    return layout.NODE_DISK / "tmp"


def free_bytes(slurm):
    status = os.statvfs(slurm.cluster.nodes[0].disk)
    return status.f_bavail * status.f_frsize


@pytest.mark.parametrize("filler, disk", [
    ("in a step", "scratch_size"), ("inodes", "disk_size"), ("one call", "scratch_size")])
def test_a_script_that_fills_slurmds_disk_is_stopped(own_slurm, other_user, filler, disk):
    """T1, with an agent that its user has stopped."""
    alice = own_slurm(spool_on_scratch=True, **{disk: "32m"})
    job = alice.submit(*OUTPUT, script=f"kill -STOP $PPID\n{FILLERS[filler]}").wait(60)
    assert job.state == "FAILED" and says(job.log, STOPPED, "Slurm needs")
    Slurm(alice.cluster, other_user).run()
    wait_until(lambda: not processes(alice, "sstage-guard"), "the guards to end")


def test_a_slow_writer_is_stopped_before_the_disk_is_full(own_slurm):
    """T1. Its file is older than the guard's memory, so only its growth can show the cause."""
    slurm = own_slurm(spool_on_scratch=True, disk_size="32m", plugin_arguments=("min-free=16M",))
    job = slurm.submit(*OUTPUT, script="""
        fallocate -l $(($(stat -f -c '%a * %S' .) - 8500000)) out/big; sleep 2.5
        while head -c 256K /dev/zero >>out/big; do sleep 0.05; done""").wait(60)
    assert says(job.log, STOPPED) and "No space left" not in job.log


def test_the_job_that_fills_is_stopped_and_not_its_larger_neighbour(own_slurm, user, other_user):
    """T1, on a disk of its own."""
    alice = own_slurm(disk_size="32m")
    bob = Slurm(alice.cluster, other_user)
    neighbour = bob.start("--stage-chdir", "--stage-out=result", script="fallocate -l 18M work",
                          then=until_exists("go") + "head -c 1M /dev/zero >result")
    job = alice.submit("--stage-chdir", "--stage-out=result",
                       script=f"mkdir out; sleep 0.3\n{FILLERS['bytes']}").wait(60)
    assert says(job.log, STOPPED, "another user's job")
    other_user.write("go", b"")
    assert neighbour.wait().state == "COMPLETED"


def test_a_job_alone_may_fill_a_disk_of_its_own_and_the_next_one_works(own_slurm, other_user):
    """T1"""
    alice = own_slurm(disk_size="32m")
    job = alice.run("--stage-chdir", "--stage-out=result", status=1, script="cat /dev/zero >big")
    assert STOPPED not in job.log
    other_user.write("input", noise(MIB))
    Slurm(alice.cluster, other_user).run("--stage-in=input")


def test_no_staged_job_is_stopped_for_a_plain_jobs_writes(own_slurm, user, other_user):
    """T1"""
    alice = own_slurm(spool_on_scratch=True, disk_size="32m", plugin_arguments=("min-free=8M",))
    place = public_directory(alice)
    job = alice.start("--stage-chdir", "--stage-out=log", script="fallocate -l 6M log", then="""
        until [ -e "$SLURM_SUBMIT_DIR/go" ]; do echo >>log; sleep 0.02; done""")
    Slurm(alice.cluster, other_user).run(script=f"""
        fallocate -l {free_bytes(alice) - 6 * MIB} {place}/a
        for i in 1 2 3 4 5; do fallocate -l 1M {place}/$i; sleep 0.2; done""")
    user.write("go", b"")
    assert job.wait().state == "COMPLETED"


def test_idle_cache_gives_way_before_a_script_is_stopped(own_slurm, user):
    """T1, with no agent to ask for it."""
    slurm = own_slurm(spool_on_scratch=True, disk_size="32m", plugin_arguments=("min-free=8M",))
    user.write("input", noise(12 * MIB))
    slurm.run("--stage-in=input,cache")
    slurm.run("--stage-chdir", "--stage-out=result", script="""
        kill -STOP $PPID
        for i in $(seq 20); do fallocate -l 1M $i; sleep 0.05; done
        touch result; kill -CONT $PPID""")


@pytest.mark.parametrize("idle", ["cache", "undeclared"])
def test_idle_files_give_way_to_a_plain_job(own_slurm, user, other_user, idle):
    """T5"""
    alice = own_slurm(disk_size="32m")
    if idle == "cache":
        user.write("input", noise(12 * MIB))
        wait_until_clean(alice.run("--stage-in=input,cache"))
    else:
        assert kept(alice.run("--stage-chdir", "--stage-out=result", status=1,
                              script="fallocate -l 12M work; false"))
    assert free_bytes(alice) < 20 * MIB
    place = public_directory(alice)
    Slurm(alice.cluster, other_user).run(timeout=60, script=f"""
        for i in $(seq 24); do until fallocate -l 1M {place}/$i; do sleep 0.1; done; done""")
    wait_until(lambda: not processes(alice, "sstage-guard"), "the guards to end")


def test_a_running_job_whose_monitor_was_killed_is_left_alone(own_slurm, user):
    """T6"""
    slurm = own_slurm()
    job = slurm.start("--stage-chdir", "--stage-out=log,when=always", script="echo work >log",
                      then=until_exists("go") + "kill -KILL $PPID")
    (monitor,) = processes(slurm, "sstage-monitor")
    os.kill(monitor, signal.SIGKILL)
    wait_until(lambda: not processes(slurm, "sstage-monitor"), "the monitor to end")
    (record,) = job.node.scratch.glob("records/*")
    os.utime(record, (0, 0))
    slurm.run()
    wait_until(lambda: not processes(slurm, "sstage-sweep") + processes(slurm, "sstage-janitor"),
               "the sweep to end")
    assert (job.node.scratch / "running" / job.id).is_symlink()
    user.write("go", b"")
    wait_until_clean(job.wait())
    assert user.read("log") == "work\n"


def test_a_script_that_fills_the_disk_through_a_removed_file_is_stopped(own_slurm):
    """T1"""
    slurm = own_slurm(spool_on_scratch=True, disk_size="32m")
    job = slurm.submit(*OUTPUT, script="""exec 3>log; rm log
        while :; do head -c 300K /dev/zero >&3 || true; sleep 0.01; done""").wait(60)
    assert job.state == "FAILED" and says(job.log, STOPPED)


def test_a_job_fails_if_its_step_on_another_node_was_stopped(own_slurm, user):
    """T1"""
    slurm = own_slurm(nodes=2, spool_on_scratch=True, disk_size="32m")
    job = slurm.submit("--nodes=2", *OUTPUT, "--stage-done=done", script="""
        srun sh -c '[ $SLURM_NODEID = 0 ] || { cat /dev/zero >out/big; sleep 600; }' || true
        """).wait(60)
    assert job.state == "FAILED" and says(job.log, STOPPED) and not user.exists("done")


def test_a_job_waits_for_room_for_its_directory(own_slurm):
    """T2"""
    slurm = own_slurm(disk_size="32m")
    ballast = slurm.cluster.nodes[0].disk / "ballast"
    with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1024))
    job = slurm.submit(*OUTPUT, script="touch out/a")
    wait_until(lambda: "space for the job's directory" in layout.SYSLOG.read_text(errors="replace"),
               "the job to wait")
    ballast.unlink()
    assert job.wait().state == "COMPLETED"
