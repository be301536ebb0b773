"""A source that is renamed or removed while it is read is not taken for whole."""

import os
import shutil
import signal
import time

import pytest
from sandbox.process import wait_until
from support.files import named
from support.shell import STAGE_IN_FAILED, says, writes

MANY = named(*(f"sub/{number}" for number in range(40)))


def interrupt(user, directory, change, command, *arguments):
    """Runs sstage with one worker, and makes the change once that has listed the directory."""
    # The leak check cannot run in a traced process.
    user.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    user.write("trace", "")
    process = user.start("strace", "-f", "-o", "trace", "-P", user.dir / directory, "-e",
                         "trace=getdents64", "-e", "inject=getdents64:signal=STOP:when=2",
                         "sstage", command, "--connections=1", *arguments)
    wait_until(lambda: "stopped by SIGSTOP" in user.read("trace"), "the listing")
    change()
    os.killpg(process.pid, signal.SIGCONT)
    return user.finish(process)


def rename(user, name, new):
    # A directory made within a clock tick of its listing could be a new one with an old inode.
    made = (user.dir / name).stat().st_ctime
    wait_until(lambda: time.time() > made + 0.05, "the directory to age")
    return lambda: (user.dir / name).rename(user.dir / new)


def remove(user, name):
    return lambda: shutil.rmtree(user.dir / name)


@pytest.mark.parametrize("option", ["", ",cache=immutable"])
def test_a_source_that_is_renamed_fails_the_stage_in(user, option):
    """R16"""
    user.write_all(named("a", "b"), "data")
    result = interrupt(user, "data", rename(user, "data", "old"), *user.run_arguments(
        f"--stage-in=data,optional{option}", script="touch ran"))
    assert result.returncode == STAGE_IN_FAILED and not user.exists("ran")
    assert says(result.stderr, "data was renamed or removed")


@pytest.mark.parametrize("listed", ["data", "data/sub"])
def test_a_subdirectory_that_is_renamed_fails_the_copy(user, listed):
    """R16"""
    user.write_all(named("a", "sub/b"), "data")
    result = interrupt(user, listed, rename(user, "data/sub", "data/new"), "cp", "data", "copy")
    assert result.returncode == 1 and says(result.stderr, "data/sub was renamed")


@pytest.mark.parametrize("source, copy", [("data", "copy"), ("data,pack", "copy.tar")])
def test_a_subdirectory_that_is_removed_fails_the_copy(user, source, copy):
    """R16"""
    user.write_all(MANY, "data")
    result = interrupt(user, "data/sub", remove(user, "data/sub"), "cp", source, copy)
    assert result.returncode == 1 and says(result.stderr, "data/sub was moved or removed")
    assert not user.exists("copy.tar")


@pytest.mark.parametrize("listed", ["data", "data/tmp"])
def test_temporary_files_may_come_and_go(user, listed):
    """R16"""
    def tidy_up():
        remove(user, "data/tmp")()
        if listed == "data":
            (user.dir / "data/lock").unlink()

    user.write_all(MANY | named("lock", "tmp/a", "tmp/b"), "data")
    result = interrupt(user, listed, tidy_up, "cp", "data", "copy")
    assert result.returncode == 0 and says(result.stderr, "data/tmp", "vanished")
    assert user.tree("copy") == user.tree("data")


def test_a_script_may_remove_a_checkpoint_during_its_push(user, fake):
    """R16"""
    upload = fake.hold("PutObject")
    process = user.start("sstage", *user.run_arguments(
        "--stage-out=sub/,to=s3://bucket/,when=always,connections=1", script=f"""
        {writes(*(f"sub/old/{number}" for number in range(40)))}sstage push & push=$!
        until [ -e go ]; do sleep 0.05; done; rm -r "$STAGE_DIR/sub/old"; : >gone; wait $push"""))
    upload.wait()
    user.write("go", "")
    user.wait_for("gone")
    upload.release()
    assert user.finish(process).returncode == 0
