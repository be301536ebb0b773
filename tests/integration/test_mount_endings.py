"""How jobs with a mount end. test_endings.py has Slurm's endings with reads in flight."""

import os
import signal
import subprocess

import pytest
from sandbox import layout
from sandbox.process import with_mounts
from support.fake_s3 import faults
from support.files import MIB, named, noise
from support.mount_table import mounted_below, mounted_on
from support.nodes import agent, everywhere, on
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says, writes
from support.slurm import directories, final_token, kept, token, until_exists, wait_until_clean

MOUNT = "--stage-in=s3://bucket/data/,mount,env=DATA"
OUTPUTS = ("--stage-out=result", "--stage-out=log,when=always", "--stage-done=done")
WRITES = writes("result", "log")
TWO = "--nodes=2"
# For a script: the daemon is a child of its agent.
DAEMON = "$(cat /proc/$PPID/task/*/children | xargs -n1 | while read -r pid; do " \
         "[ $(cat /proc/$pid/comm 2>/dev/null) != sstage-mount ] || echo $pid; done)"


@pytest.fixture(autouse=True)
def data(fake):
    fake.put_all({"data/a": "a", "data/b": "bb", "data/d/c": "ccc"})


def hold_listing(fake):
    """Whoever waits for names, unlike for bytes, cannot be killed until the daemon answers."""
    return fake.hold("ListObjects*", where=lambda request: request.query.get("prefix") == "data/d/")


def nodes_of(slurm, job):
    names = slurm.cluster.admin("scontrol", "show", "hostnames", job.field("NodeList")).split()
    return [slurm.cluster.node(name) for name in names]


def assert_unmounted(slurm, job):
    assert not any(mounted_on(slurm.cluster, node, job) for node in slurm.cluster.nodes)


def assert_failed(slurm, user, job):
    assert (job.wait().state, job.exit_status) == ("FAILED", STAGE_IN_FAILED)
    assert user.exists("log") and not user.exists("result") and not user.exists("done")
    assert token(final_token(job))["in"] == "failed"
    assert_unmounted(slurm, job)


def assert_gone(user):
    assert not mounted_below(user.scratch) and user.left_in_scratch() == []


def test_the_token_counts_what_all_nodes_fetched(slurm):
    job = slurm.start(TWO, MOUNT, script=everywhere('cat "$DATA/b"') + 'cat "$DATA/a"',
                      then=until_exists("go"))
    nodes = nodes_of(slurm, job)
    assert [len(mounted_on(slurm.cluster, node, job)) for node in nodes] == [1, 1]
    slurm.shell.write("go", "")
    fields = token(final_token(job.wait()))
    assert [fields[key] for key in ("in", "in_files", "in_bytes", "from")] == [
        "ok", "3", "5", "s3://bucket"]
    for node in nodes:
        wait_until_clean(job, node)
    assert_unmounted(slurm, job)


def test_a_script_that_is_told_to_end_still_reads_on_every_node(slurm, user):
    user.write("saves", """
        trap 'cat "$DATA/b" >saved$SLURM_NODEID; until [ -s saved1 ]; do sleep 0.1; done; exit' TERM
        touch up$SLURM_NODEID; while :; do sleep 0.1 || :; done""")
    job = slurm.submit(TWO, MOUNT, script=(
        f"kill -TERM {DAEMON}\n"
        "srun --nodes=1 --relative=1 bash -c 'SLURM_NODEID=1; . saves' & . saves"))
    user.wait_for("up0")
    user.wait_for("up1")
    job.cancel()
    assert job.wait().state == "CANCELLED"
    assert user.read("saved0") == user.read("saved1") == "bb"
    assert token(final_token(job))["in"] == "ok"
    assert_unmounted(slurm, job)


def test_a_suspended_job_reads_on_or_can_be_cancelled(own_slurm, user, fake):
    slurm = own_slurm(nodes=2)
    listing, reading = hold_listing(fake), fake.hold("GetObject", key="data/b")
    script = everywhere('cat "$DATA/b" & cat "$DATA/d/c"; wait $!')
    resumed, cancelled = jobs = [slurm.submit(TWO, MOUNT, f"--stage-done={name}", script=script)
                                 for name in ("resumed", "cancelled")]
    listing.wait(4)
    reading.wait(4)
    for job in jobs:
        slurm.cluster.admin("scontrol", "suspend", job.id)
    cancelled.cancel()
    assert cancelled.wait().state == "CANCELLED"
    slurm.cluster.admin("scontrol", "resume", resumed.id)
    fake.heal()
    assert resumed.wait().state == "COMPLETED"
    assert resumed.log.count("ccc") == 2 and user.exists("resumed") and not user.exists("cancelled")
    for job in jobs:
        assert_unmounted(slurm, job)
    for node in slurm.cluster.nodes:
        wait_until_clean(resumed, node)
        assert not [path for directory in directories(cancelled, node)
                    for path in directory.glob("data/*")]


def test_a_step_that_waits_for_a_silent_store_can_be_killed(slurm, user, fake):
    """Slurm would drain the node if it could not."""
    listing = hold_listing(fake)
    job = slurm.submit(MOUNT, "--stage-done=done", script='srun ls "$DATA/d" || cat "$DATA/a"')
    listing.wait()
    slurm.cluster.admin("scancel", "--signal=KILL", f"{job.id}.0")
    assert job.wait().state == "COMPLETED" and user.exists("done") and len(listing.held) == 1


def test_ctrl_c_ends_a_command_that_waits_for_a_silent_store(user, fake):
    listing = hold_listing(fake)
    process = user.start("sstage", *user.run_arguments(MOUNT, script='ls "$DATA/d"; touch after'))
    listing.wait()
    os.killpg(process.pid, signal.SIGINT)
    assert user.finish(process).returncode == -signal.SIGINT and len(listing.held) == 1
    assert_gone(user)


def test_a_stopped_daemon_is_continued(user):
    assert user.stage(MOUNT, script=f'kill -STOP {DAEMON}; cat "$DATA/d/c"').stdout == "ccc"
    assert_gone(user)


def test_a_killed_daemon_fails_the_job(slurm, user):
    job = slurm.submit(MOUNT, *OUTPUTS, script=f'{WRITES}kill -KILL {DAEMON}; cat "$DATA/a" || :')
    assert_failed(slurm, user, job)
    assert says(job.log, "sstage-mount was killed")
    assert kept(job) == named("result")


@pytest.mark.parametrize("job_container", [False, True], ids=["plain", "job_container"])
def test_the_epilog_detaches_what_a_killed_agent_left(own_slurm, user, job_container):
    slurm = own_slurm(job_container=job_container)
    jobs = [slurm.submit(
        MOUNT, "--stage-in=s3://bucket/data/a,mount,to=in here/a", "--stage-chdir",
        f"--stage-out=.,to=out{number},when=always", f"--stage-done=done{number}",
        script=f"cat data/a >log; kill -STOP $PPID; kill -KILL {victims} $PPID $$")
        for number, victims in enumerate(["", DAEMON])]
    for number, job in enumerate(jobs):
        assert job.wait().state == "FAILED"
        wait_until_clean(job)
        assert_unmounted(slurm, job)
        assert user.tree(f"out{number}") == {"log": b"a"} and not user.exists(f"done{number}")


def test_recover_detaches_what_a_killed_run_left(user):
    user.stage(MOUNT, "--stage-in=s3://bucket/data/a,mount", "--stage-out=result", script=(
        f'{writes("result")}cat "$DATA/b"; kill -STOP $PPID; kill -KILL {DAEMON} $PPID'),
        status=-signal.SIGKILL)
    (directory,) = user.left_in_scratch()
    assert len(mounted_below(user.scratch)) == 2
    user.sstage("recover", directory, "--to=copy")
    assert user.tree("copy") == named("result") and not mounted_below(user.scratch)
    user.sstage("recover", directory, "--discard")
    assert_gone(user)
    assert b"bb" not in user.tree(user.cache).values()


def test_a_mount_stays_out_of_the_outputs_when_the_script_moves_it(user, fake):
    user.stage(f"{MOUNT},to=in/data", "--stage-in=s3://bucket/data/a,mount,to=in/a",
               "--stage-out=out/,when=always", "--stage-chdir",
               script="echo own >in/own; mv in out/; sstage push")
    assert user.tree("out") == {"in/own": b"own\n"} and not user.exists("out/in/data")
    assert not fake.requests("GetObject", "data/*")
    assert_gone(user)


@pytest.mark.parametrize("target", ["data", "data/b"])
def test_an_output_that_is_a_link_into_a_mount_is_not_sent(user, fake, target):
    result = user.stage(MOUNT, "--stage-out=result,to=s3://bucket/result,when=always",
                        "--stage-chdir", script=f"ln -s {target} result; ! sstage push",
                        status=STAGE_OUT_FAILED)
    assert says(result.stderr, "into the mount") and not says(result.stderr, "No such file")
    assert not fake.contents("result") and not fake.requests("GetObject", "data/*")


def test_a_mount_goes_although_the_script_closed_the_way_to_it(user):
    user.stage(f"{MOUNT},to=in/deep/data", "--stage-chdir", script="chmod 0 in/deep in")
    assert_gone(user)


def test_a_read_that_fails_only_on_another_node_fails_the_job(slurm, user, fake):
    fake.on("GetObject", faults.denied, key="data/b")
    job = slurm.submit("--nodelist=n1,n2", TWO, MOUNT, *OUTPUTS,
                       script=WRITES + on("n2", 'cat "$DATA/b" || :'))
    assert_failed(slurm, user, job)
    assert says(job.log, "failed", "n2", "data/b")


def test_a_killed_agent_on_another_node_fails_the_job(slurm, user):
    job = slurm.start("--nodelist=n1,n2", TWO, MOUNT, *OUTPUTS, script=WRITES,
                      then=until_exists("go"))
    os.kill(agent(job, "n2"), signal.SIGKILL)
    user.write("go", "")
    assert_failed(slurm, user, job)
    assert says(job.log, "n2", "agent was ended")


def test_a_stage_in_that_fails_on_one_node_leaves_no_mount(slurm, user):
    user.write("n1/a", "a")
    job = slurm.run("--nodelist=n1,n2", TWO, MOUNT, "--stage-in=%N,to=own,mount",
                    script="touch ran", status=STAGE_IN_FAILED)
    assert says(job.log, "n2", "no such file") and not user.exists("ran")
    assert_unmounted(slurm, job)
    for node in nodes_of(slurm, job):
        wait_until_clean(job, node)


def test_run_mounts_on_every_node_of_an_allocation(own_slurm, user):
    slurm = own_slurm(nodes=2, plugin=False)
    user.scratch = layout.NODE_DISK / user.base.name
    scratches = [user.mkdir(disk / user.base.name)
                 for disk in (layout.NODE_DISK, *(node.disk for node in slurm.cluster.nodes))]
    result = user.run("salloc", TWO, "sstage",
                      *user.run_arguments(MOUNT, script=everywhere('cat "$DATA/b"')))
    assert (result.returncode, result.stdout) == (0, "bbbb")
    assert {path.name for scratch in scratches for path in scratch.iterdir()} == {user.cache.name}


def test_a_script_that_fills_the_disk_is_stopped_while_it_reads(own_slurm, user, fake):
    slurm = own_slurm(spool_on_scratch=True, disk_size="32m")
    with open(user.write("huge", noise(MIB)), "a") as huge:
        huge.truncate(1 << 40)
    listing = hold_listing(fake)
    job = slurm.submit(MOUNT, "--stage-in=huge,mount", "--stage-chdir", script=(
        f"ls data/d & {until_exists('go')}while :; do cat huge >>big || sleep 0.05; done"))
    listing.wait()
    user.write("go", "")
    assert job.wait().state == "FAILED"
    assert says(job.log, "the script was stopped", "MiB") and not says(job.log, "was killed")
    assert_unmounted(slurm, job)


@pytest.mark.parametrize("lacking, cause", [
    ("/dev/fuse", "/dev/fuse cannot be used"), ("/usr/bin/fusermount3", "fuse3"),
    (layout.SSTAGE.with_name("sstage-mount"), "sstage-mount")], ids=["device", "fuse3", "daemon"])
def test_without_fuse_only_jobs_that_mount_fail(user, fake, lacking, cause):
    (unusable := user.base / "unusable").touch(0o600)

    def sstage(*arguments):
        return subprocess.run(
            [*with_mounts({lacking: unusable}), "setpriv", f"--reuid={user.user.uid}",
             f"--regid={user.user.uid}", "--clear-groups", "sstage", *arguments],
            env=user.env, cwd=user.dir, capture_output=True, text=True)

    copy = "--stage-in=s3://bucket/data/a"
    result = sstage(*user.run_arguments(copy, MOUNT, script="touch ran"))
    assert result.returncode == STAGE_IN_FAILED and says(result.stderr, "'mount' needs", cause)
    assert not user.exists("ran") and not fake.requests("GetObject")
    assert sstage(*user.run_arguments(copy)).returncode == 0
    assert "cannot mount inputs" in (shown := sstage("config").stdout) and cause in shown
    assert "can mount inputs" in user.run("sstage", "config").stdout
    assert_gone(user)


def test_a_step_runs_in_the_mounted_directory_that_it_was_given(slurm, user):
    slurm.run(TWO, MOUNT, script="""
        exec >seen; srun --chdir="$DATA/d" cat c; cd "$STAGE_DIR"; srun -D data cat b
        cd data; srun --export=NONE /bin/cat a; srun --chdir=/tmp pwd""")
    assert user.read("seen") == "cccccc" "bbbb" "aa" "/tmp\n/tmp\n"
