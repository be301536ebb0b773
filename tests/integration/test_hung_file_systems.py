"""A file system that hangs fails its rule by name, and holds nothing else up."""

import os
import signal

import pytest
from sandbox.process import wait_until

from support.files import named, tree
from support.hung_fs import HungFs
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says, writes
from support.slurm import until_exists, wait_until_clean

SOON = "--stall-timeout=1s"
SILENT = "has not answered for 1 s"
RULES = ("--stage-out=out/,to=far/out/", "--stage-out=log,to=near/log,when=always")
OUTPUTS = writes("out/a", "log")
MIB = 1 << 20


@pytest.fixture
def far(user):
    with HungFs(user.dir / "far", user.user) as file_system:
        yield file_system


@pytest.fixture
def slow(user):
    with HungFs(user.dir / "far", user.user, bytes_per_second=MIB) as file_system:
        yield file_system


def until(user, name):
    return f"until [ -e {user.dir / name} ]; do sleep 0.05; done\n"


def start_then_hang(user, file_system, *rules, then="", **streams):
    """Starts a job, whose script goes on with `then` once the file system hangs."""
    script = f"{OUTPUTS}touch up\n{until(user, 'go')}{then}"
    process = user.start("sstage", *user.run_arguments(SOON, *rules, script=script), **streams)
    user.wait_for("up")
    file_system.hang()
    user.write("go", "")
    return process


def recover(user):
    (directory,) = user.left_in_scratch()
    user.sstage("recover", directory)


@pytest.mark.parametrize("rule", ["--stage-in=far/in", "--stage-out=out,to=far/out",
                                  "--stage-done=far/done"])
def test_a_hang_before_the_script_fails_stage_in(user, far, rule):
    """T7"""
    far.hang()
    result = user.stage(SOON, rule, script="touch ran", status=STAGE_IN_FAILED)
    assert says(result.stderr, far.path, SILENT) and not user.exists("ran")


@pytest.mark.parametrize("operands", [("far/a", "copy"), ("a", "far/copy")])
def test_cp_fails_on_either_side(user, far, operands):
    """T7"""
    user.write("a", "a")
    far.hang()
    assert says(user.cp(SOON, *operands, status=1).stderr, far.path, SILENT)


def test_a_job_ends_and_is_recovered_after_its_always_rule_was_sent(own_slurm, user, far):
    """T7. The marker is on the hung file system too."""
    slurm = own_slurm(plugin_arguments=("stall-timeout=1s",))
    job = slurm.start(*RULES, "--stage-done=far/done", script=OUTPUTS, then=until_exists("go"))
    far.hang()
    user.write("go", "")
    assert (job.wait().state, job.exit_status) == ("FAILED", STAGE_OUT_FAILED)
    assert says(job.log, "failed", far.path, SILENT)
    assert user.tree("near") == named("log")

    far.resume()
    assert tree(far.disk) == {}
    user.sstage("recover", job.id)
    assert tree(far.disk).keys() == {"out/a", "done"}
    wait_until_clean(job)


def test_the_epilog_sends_an_always_rule_past_one_that_hangs(own_slurm, user, far):
    """T7"""
    slurm = own_slurm(plugin_arguments=("stall-timeout=1s",))
    job = slurm.start("--stage-out=log,to=near/log,when=always",
                      "--stage-out=out/,to=far/out/,when=always", script=OUTPUTS,
                      then=f"{until_exists('go')}kill -KILL $PPID")
    far.hang()
    user.write("go", "")
    job.wait()
    wait_until(lambda: says(job.log, "sstage recover"), "the epilog to give up")
    assert says(job.log, "failed", far.path, SILENT) and user.tree("near") == named("log")


def test_an_old_marker_that_cannot_be_removed_holds_every_rule_back(user, far):
    """T7"""
    user.write("far/done", "old")
    result = user.finish(start_then_hang(user, far, *RULES, "--stage-done=far/done"))
    assert result.returncode == STAGE_OUT_FAILED and not user.exists("near/log")


def test_a_hung_source_does_not_hold_up_stage_out(user, far):
    """T7"""
    user.write("far/in", "in")
    process = start_then_hang(user, far, "--stage-in=far/in", "--stage-out=log,to=near/log")
    assert user.finish(process).returncode == 0 and user.tree("near") == named("log")


def test_threads_that_wake_up_after_a_failed_push_publish_nothing(user, slow):
    """T7. The hang begins within a file, and ends while the agent lives."""
    script = (f'head -c {4 * MIB} /dev/urandom >"$STAGE_DIR"/out/big\n'
              "sstage push out/ 2>push.log || touch failed\n"
              f'{until(user, "go")}rm "$STAGE_DIR"/out/big\n{OUTPUTS}')
    process = user.start("sstage", *user.run_arguments(SOON, *RULES, script=script))
    wait_until(lambda: any(path.stat().st_size for path in slow.disk.glob("out/.sstage-*")),
               "the push to be under way")
    slow.hang()
    user.wait_for("failed")
    assert says(user.read("push.log"), slow.path, SILENT)
    slow.resume()
    user.write("go", "")
    assert user.finish(process).returncode == 0
    assert [path.name for path in slow.disk.glob("out/[!.]*")] == ["a"]


@pytest.mark.parametrize("to, name", [("far/out/", "big"), ("far/out/a.tar,pack", "a.tar")])
def test_a_hang_within_a_file_does_not_hold_up_the_next_rule(user, slow, to, name):
    """T7"""
    script = f'head -c {2 * MIB} /dev/urandom >"$STAGE_DIR"/out/big\n{writes("log")}'
    process = user.start("sstage", *user.run_arguments(SOON, f"--stage-out=out/,to={to}", RULES[1],
                                                       script=script))
    wait_until(lambda: any(slow.disk.glob("out/.sstage-*")), "stage-out to be under way")
    slow.hang()
    user.wait_for("near/log")
    slow.resume()
    result = user.finish(process)
    assert result.returncode == STAGE_OUT_FAILED and says(result.stderr, slow.path, SILENT)
    assert not (slow.disk / "out" / name).exists()
    recover(user)
    assert os.listdir(slow.disk / "out") == [name]


def test_a_source_that_hangs_within_a_file_fails_stage_in(user, slow):
    """T7"""
    # We free what a stuck thread has read. ThreadSanitizer cannot see that it will never go on.
    user.env["TSAN_OPTIONS"] += ":report_bugs=0"
    user.write(slow.disk / "big", os.urandom(8 * MIB))
    log = user.write("job.log", "")
    with log.open("w") as stream:
        process = user.start("sstage", *user.run_arguments(SOON, "--stage-in=far/big"),
                             stderr=stream)
    wait_until(lambda: any(user.scratch.glob("*/data/big")), "stage-in to be under way")
    slow.hang()
    wait_until(lambda: says(log.read_text(), "the script was not started"), "stage-in to fail")
    slow.resume()
    assert user.finish(process).returncode == STAGE_IN_FAILED
    assert says(log.read_text(), slow.path, SILENT)


def test_the_log_and_the_report_may_hang_too(user, far):
    """T7"""
    with user.write("far/job.log", "").open("w") as log:
        process = user.start("sstage", *user.run_arguments(
            SOON, *RULES, "--stage-report=far/report",
            script=f"exec 2>&-\n{OUTPUTS}touch up\n{until(user, 'go')}"), stderr=log)
    user.wait_for("up")
    far.hang()
    user.write("go", "")
    user.wait_for("near/log")
    far.resume()
    assert user.finish(process).returncode == STAGE_OUT_FAILED
    recover(user)
    assert tree(far.disk / "out") == {"a": b"out/a"}


def test_a_slow_file_system_is_waited_for(user, slow):
    """T7. One file takes longer than the timeout."""
    user.write("big", content := os.urandom(3 * MIB))
    user.cp("--stall-timeout=2s", "big", "far/big")
    assert (slow.disk / "big").read_bytes() == content


def test_max_bandwidth_is_no_hang(user):
    """T7"""
    user.write("big", bytes(128 << 10))
    user.cp("--stall-timeout=0.5s", "--max-bandwidth=64K", "big", "copy")


def test_time_spent_suspended_does_not_count(user, far):
    """T7. The file system hangs for longer than the timeout, but mostly while we are stopped."""
    user.write("a", "a")
    far.hang()
    process = user.start("sstage", "cp", "--stall-timeout=2s", "a", "far/a")
    wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 1, "the probe to start")
    process.send_signal(signal.SIGSTOP)
    user.cp("--stall-timeout=2.5s", "a", "far/b", status=1)
    process.send_signal(signal.SIGCONT)
    user.cp("--stall-timeout=0.2s", "a", "far/b", status=1)
    far.resume()
    assert user.finish(process).returncode == 0


def test_a_destination_that_hangs_as_a_batch_job_starts_fails_it(own_slurm, far):
    """T7"""
    slurm = own_slurm(plugin_arguments=("stall-timeout=1s",))
    job = slurm.submit("--hold", "--stage-out=out,to=far/out")
    far.hang()
    slurm.cluster.admin("scontrol", "release", job.id)
    assert job.wait().exit_status == STAGE_IN_FAILED and says(job.log, far.path, SILENT)
