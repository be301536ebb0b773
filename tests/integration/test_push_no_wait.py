"""sstage push --no-wait: what is sent is what was there, whatever the script does next."""

import os
import signal

import pytest
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import MIB, named, noise
from support.nodes import agent, everywhere, on
from support.running import Running, landings
from support.shell import STAGE_OUT_FAILED, USAGE, says, writes
from support.slurm import final_token, token, until_exists

STATE = "--stage-out=state/,to=s3://bucket/state/,when=always"
LATEST = "--stage-out=latest,to=s3://bucket/latest,when=always"
WRITES = "PutObject|UploadPart"
PUSH = "sstage push --no-wait"


def landing(fake, key, count=1):
    wait_until(lambda: fake.landed.count(key) >= count, f"{key} to land")


@pytest.mark.usefixtures("each_scratch")
@pytest.mark.parametrize("size, spoil", [
    (100, "echo other >state/a"), (20 * MIB, "echo other >state/a"), (3 * MIB, "rm -r state"),
    (3 * MIB, "echo other >new; mv new state/a"), (3 * MIB, "touch state/a"),
    (3 * MIB, "printf XXXX | dd of=state/a bs=1 seek=50 conv=notrunc status=none")])
def test_the_script_cannot_spoil_what_is_on_its_way(user, fake, size, spoil):
    hold = fake.hold(WRITES)
    job = Running(user, STATE)
    job.put("state/a", noise(size))
    assert job.do(PUSH) == 0
    hold.wait()
    assert job.do(spoil) == 0
    hold.release()
    landing(fake, "state/a")
    assert fake.get("state/a") == noise(size)
    job.do("mkdir -p state; echo last >state/a")
    job.end()
    assert fake.contents() == {"state/a": b"last\n"} and not fake.uploads


def test_a_file_that_has_landed_is_not_sent_again(user, fake):
    job = Running(user, STATE)
    job.put("state/large", noise(2 * MIB))
    assert job.do(f"{writes('state/small')}{PUSH}; {PUSH}; sstage push; {PUSH}") == 0
    job.end()
    assert sorted(fake.landed) == ["state/large", "state/small"]


def test_a_newer_push_replaces_one_that_has_not_begun(user, fake):
    hold = fake.hold("PutObject")
    job = Running(user, STATE, LATEST)
    job.do(f"echo 1 >state/a; echo 1 >latest; {PUSH}")
    hold.wait()
    assert job.do(f"for n in $(seq 2 20); do echo $n >state/a; echo $n >latest; {PUSH}; done") == 0
    hold.release()
    assert job.do("sstage push") == 0
    job.end()
    assert fake.landed == ["state/a", "latest"] * 2 and fake.get("latest") == b"20\n"


def test_a_push_is_not_replaced_if_a_file_would_be_lost(user, fake):
    hold = fake.hold("PutObject")
    job = Running(user, STATE)
    assert job.do(f"for n in 1 2 3 4; do printf $n >state/$n; {PUSH}; rm state/$n; done") == 0
    hold.release()
    assert job.do("sstage push") == 0
    job.end()
    assert fake.landed == [f"state/{n}" for n in "1234"]


def test_removals_wait_for_the_rule_that_names_the_checkpoint(user, fake):
    job = Running(user, STATE + ",delete", LATEST)
    job.do(f"{writes('state/1')}echo 1 >latest; sstage push")
    hold = fake.hold("PutObject", key="latest")
    job.do(f"{writes('state/2')}echo 2 >latest; rm state/1; {PUSH}")
    hold.wait()
    assert fake.keys("state/") == ["state/1", "state/2"]
    hold.release()
    wait_until(lambda: fake.keys("state/") == ["state/2"], "the old checkpoint to go")
    job.end()


def test_the_marker_waits_for_a_push_whose_files_are_gone(user, fake):
    fake.on("PutObject", faults.delay(0.3), key="state/*")
    user.stage(STATE, "--stage-done=s3://bucket/done", "--stage-chdir",
               script=f"{writes('state/a')}{PUSH}; rm state/a")
    assert fake.landed[-1] == "done" and fake.contents("state/") == {"a": b"state/a"}


def test_a_push_that_fails_is_said_and_tried_again(slurm, user, fake):
    fake.on("PutObject", faults.denied, key="state/a")
    job = slurm.start(STATE, LATEST, "--stage-chdir", then=until_exists("go"),
                      script=f"{writes('state/a', 'latest')}{PUSH}; rm state/a")
    wait_until(lambda: "push=failed" in job.comment, "the token to say so")
    assert fake.landed == []
    fake.heal()
    wait_until(lambda: "push=ok" in job.comment, "the token to say that it has landed")
    user.write("go", "")
    assert says(job.wait().log, "a push failed", "tried again") and says(job.log, "has succeeded")
    assert landings(fake) == ["state/a", "latest"]


@pytest.mark.parametrize("size", [100, 2 * MIB])
def test_what_cannot_be_pushed_is_kept_though_the_script_removed_it(user, fake, size):
    fake.on(WRITES, faults.denied, key="state/deep/a")
    job = Running(user, STATE)
    job.put("state/deep/a", noise(size))
    job.do(f"{PUSH}; rm -r state")
    job.end(status=STAGE_OUT_FAILED)
    assert noise(size) in user.kept()


def test_the_epilog_delivers_what_a_killed_agent_owed(slurm, user, fake):
    hold = fake.hold("PutObject")
    user.write("large", noise(2 * MIB))
    job = slurm.start(STATE, script=(
        f'{writes("state/small")}cp large "$STAGE_DIR/state"; echo $PPID >agent\n'
        f'{PUSH}; rm "$STAGE_DIR"/state/*'))
    hold.wait(2)
    os.kill(int(user.read("agent")), signal.SIGKILL)
    fake.on("PutObject", faults.reset, where=lambda request: request in hold.held)
    hold.release()
    job.wait()
    assert token(final_token(job))["out"] == "rescued"
    assert fake.contents("state/") == {"small": b"state/small", "large": noise(2 * MIB)}


def test_every_node_holds_its_own_files(slurm, user, fake):
    hold = fake.hold("PutObject")
    job = slurm.start(
        "--nodelist=n1,n2", STATE, LATEST, then=until_exists("go"),
        script=(everywhere("printf $NODE >state/$NODE") + writes("latest") + f"{PUSH}\n"
                + everywhere("rm state/$NODE")))
    hold.release()
    landing(fake, "latest")
    assert fake.contents("state/") == named("n1", "n2")
    user.write("go", "")
    assert job.wait().state == "COMPLETED"


def test_links_modes_and_directories_arrive_as_they_were(user):
    user.stage("--stage-out=d/,when=always", script=f"""
        cd "$STAGE_DIR/d"; mkdir -m 700 private; mkdir empty; echo x >private/run
        chmod 750 private/run; ln -s private/run link; {PUSH}; rm -r ./*""")
    assert os.readlink(user.dir / "d/link") == "private/run" and (user.dir / "d/empty").is_dir()
    assert [(user.dir / "d" / name).stat().st_mode & 0o777
            for name in ("private", "private/run")] == [0o700, 0o750]


def test_an_archive_is_pushed_before_the_command_returns(user):
    user.stage("--stage-out=d/,to=d.tar,pack,when=always",
               script=f"{writes('d/a')}{PUSH}; tar -tf d.tar >seen")
    assert user.read("seen").split() == ["a"]


@pytest.mark.parametrize("words, status, cause", [
    ("--no-wait a", STAGE_OUT_FAILED, "nothing to push"), ("--nowait", USAGE, "--nowait")])
def test_a_mistake_is_told_at_once(user, words, status, cause):
    result = user.stage("--stage-out=a", script=f"sstage push {words} || echo $?\n{writes('a')}")
    assert result.stdout == f"{status}\n" and says(result.stderr, cause)


def test_a_file_that_comes_back_is_sent_after_the_push_that_replaced_it(user, fake):
    """Renaming a directory leaves no trace on its files."""
    job = Running(user, STATE, LATEST)
    job.do("mkdir state/d other; echo 1 >state/d/a; echo 2 >other/a; sstage push")
    hold = fake.hold("PutObject")
    job.do(f"mv state/d first; mv other state/d; {PUSH}")
    hold.wait()
    job.do(f"rm -r state/d; mv first state/d; echo 1 >latest; {PUSH}")
    hold.release()
    landing(fake, "latest")
    assert fake.get("state/d/a") == b"1\n"
    job.end()


def test_what_is_in_the_way_is_judged_as_it_was(user, fake):
    job = Running(user, LATEST, "--stage-out=d/,when=always,delete")
    job.do("echo file >d/a; sstage push")
    hold = fake.hold("PutObject")
    job.do(f"rm d/a; {writes('d/a/b', 'latest')}{PUSH}")
    hold.wait()
    job.do("rm -r d/a; echo again >d/a")
    hold.release()
    user.wait_for("d/a/b")
    job.end()
    assert user.tree("d") == {"a": b"again\n"}


def test_a_push_that_loses_an_agent_loses_no_file(slurm, user, fake):
    hold = fake.hold("PutObject", key="state/n2", times=1)
    job = slurm.start(
        "--nodelist=n1,n2", STATE, LATEST, then=until_exists("go"),
        script=(everywhere("printf $NODE >state/$NODE") + writes("latest") + f"{PUSH}\n"
                + everywhere("rm state/$NODE") + 'rm "$STAGE_DIR/latest"'))
    hold.wait()
    os.kill(agent(job, "n2"), signal.SIGKILL)
    wait_until(lambda: says(job.log, "given up"), "the log to say so")
    user.write("go", "")
    assert job.wait().state == "COMPLETED"
    assert fake.contents("state/") == named("n1", "n2") and fake.landed[-1] == "latest"


@pytest.mark.parametrize("between", ["", "sstage push\n"], ids=["at once", "after a push"])
def test_what_a_node_writes_anew_outlasts_anothers_removal(slurm, user, fake, between):
    """As when a loop that resumes clears away a partial checkpoint, and then saves the same."""
    fake.put_all(named("a", "b"), "state/")
    job = slurm.start(
        "--nodelist=n1,n2", "--stage-in=s3://bucket/state/,to=state", STATE + ",delete",
        script=(everywhere("rm state/a") + between + on("n2", "printf a >state/a")
                + f"{PUSH}; sstage push"),
        then=until_exists("go") + on("n2", "rm state/a"))
    assert fake.contents("state/") == named("a", "b")
    user.write("go", "")
    assert job.wait().state == "COMPLETED" and fake.contents("state/") == named("b")
