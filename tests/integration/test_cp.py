"""`sstage cp` against real servers: sizes, names and the command line."""

import contextlib
import gzip
import os
import pty
import select
import termios

import pytest
from sandbox.process import wait_until
from support.files import KIB, MIB, named, noise
from support.shell import USAGE, says

AWKWARD_NAMES = ["a+b", "a:b", "a b", "a%2Bb", "é", "a#b", "a?b", "a&b", "a\nb", "<a>'\"", "a=b;~",
                 "d +é/x"]


def test_files_of_every_size_make_a_round_trip(user, each_bucket):
    sizes = [0, 1, 64 * KIB, 16 * MIB, 16 * MIB + 1]
    data = user.write_all({str(size): noise(size, size) for size in sizes}, below="up")
    user.cp("up", f"{each_bucket.url}/p")
    assert each_bucket.contents("p/") == data
    user.cp(f"{each_bucket.url}/p", "down")
    assert user.tree("down") == data


def test_awkward_names_make_a_round_trip(user, each_bucket):
    data = user.write_all(named(*AWKWARD_NAMES), below="up")
    user.cp("up", f"{each_bucket.url}/p +é/")
    assert each_bucket.contents("p +é/") == data
    user.cp(f"{each_bucket.url}/p +é/", "down")
    assert user.tree("down") == data


def test_empty_files_and_directories_make_a_round_trip(user, each_bucket):
    user.write("up/file", "")
    user.mkdir("up/nested/directory")
    user.cp("up", f"{each_bucket.url}/p")
    user.cp(f"{each_bucket.url}/p", "down")
    assert user.tree("down") == {"file": b""}
    assert (user.dir / "down/nested/directory").is_dir()


def test_a_prefix_does_not_take_its_lookalikes(user, each_bucket):
    each_bucket.put_all(named("m/a", "m-backup/b", "m extra/c"))
    assert user.staged(f"--stage-in={each_bucket.url}/m") == named("m/a")


def test_an_object_stored_with_gzip_encoding_arrives_as_stored(user, each_bucket):
    stored = gzip.compress(b"text " * 1000)
    each_bucket.put("a.gz", stored, {"Content-Encoding": "gzip"})
    user.cp(f"{each_bucket.url}/a.gz", "a.gz")
    assert user.tree() == {"a.gz": stored}


def test_a_wrong_secret_is_named_by_the_servers_code(user, each_bucket):
    user.write("a", "a")
    result = user.cp("a", f"{each_bucket.url}/a", env={"AWS_SECRET_ACCESS_KEY": "mistyped"},
                     status=1)
    assert says(result.stderr, "SignatureDoesNotMatch")
    assert "mistyped" not in result.stderr


def test_a_missing_bucket_is_named(user, bucket):
    user.write("a", "a")
    assert says(user.cp("a", "s3://no-such/a", status=1).stderr, "no-such", "NoSuchBucket")


def test_a_link_to_a_file_is_followed_to_an_object_store(user, bucket):
    user.write("up/a", "a")
    (user.dir / "up/link").symlink_to("a")
    user.cp("up", f"{bucket.url}/")
    assert bucket.contents() == {"a": b"a", "link": b"a"}


def test_a_link_to_nowhere_is_named_and_the_rest_of_its_tree_goes(user, bucket):
    data = user.write_all(named("a", "c"), below="up")
    (user.dir / "up/b").symlink_to("nowhere")
    result = user.run("sstage", "cp", "up", f"{bucket.url}/")
    assert bucket.contents() == data
    assert says(result.stderr, "up/b")


def test_a_pipe_in_a_tree_is_named_and_not_read(user):
    user.write("from/a", "a")
    os.mkfifo(user.dir / "from/pipe")
    assert says(user.run("sstage", "cp", "from", "to").stderr, "from/pipe")
    assert user.read("to/a") == "a"


def test_cp_takes_rule_options_after_its_source(user):
    user.write_all(named("a.txt", "sub/b.txt", "c.tmp"), below="from")
    user.cp("from,exclude=*.tmp", "to")
    assert user.tree("to") == named("a.txt", "sub/b.txt")


def test_cp_of_a_missing_file_fails(user):
    assert says(user.cp("absent", "to", status=1).stderr, "absent", "No such file or directory")
    assert not user.exists("to")


@pytest.mark.parametrize("arguments", [
    [], ["a"], ["a", "b", "c"], ["a,optoinal", "b"], ["s3://bucket/a", "s3://bucket/b"]],
    ids=" ".join)
def test_bad_usage_of_cp_is_64(user, fake, arguments):
    assert user.cp(*arguments, status=USAGE).stderr
    assert fake.record == []


def test_cp_draws_a_progress_bar_on_a_terminal_and_nowhere_else(user, fake):
    fake.put("a", noise(MIB))
    assert user.run("sh", "-c", "sstage cp s3://bucket/a quietly 2>log").returncode == 0
    assert b"\r" not in (user.dir / "log").read_bytes()

    download = fake.hold("GetObject")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    copy = user.start("sstage", "cp", "s3://bucket/a", "a", stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    drawn = read_terminal(screen, until=lambda text: "\r" in text.replace("\r\n", ""))
    assert copy.poll() is None
    download.release()
    drawn += read_terminal(screen, until=lambda text: False)
    os.close(screen)
    user.observe(drawn)
    assert user.finish(copy).returncode == 0
    assert "%" in drawn and drawn.endswith("\n")


def read_terminal(screen, until):
    """Read until the text satisfies `until`, or the other side has closed."""
    text = ""
    with contextlib.suppress(OSError):  # Linux reports the close as EIO.
        while not until(text):
            assert select.select([screen], [], [], 60)[0], f"the terminal fell silent: {text!r}"
            text += os.read(screen, 4096).decode(errors="replace")
    return text


@pytest.mark.parametrize("source", ["tree", "a.tar,extract"])
def test_a_rerun_removes_the_temporary_files_of_a_killed_copy(user, source):
    """T12"""
    files = user.write_all({f"d/{i}": noise(2 * MIB, i) for i in range(4)}, "tree")
    user.cp("tree,pack", "a.tar")
    target = user.mkdir("copy")
    process = user.start("sstage", "cp", "--max-bandwidth=1M", source, "copy")
    wait_until(lambda: list(target.rglob(".sstage-*")), "a temporary file")
    process.kill()
    user.finish(process)
    user.cp(source, "copy")
    assert user.tree("copy") == files and not list(target.rglob(".sstage-*"))


def test_two_copies_to_one_place_do_not_share_temporary_files(user):
    user.write_all({"slow": noise(3 * MIB, 1), "fast": noise(3 * MIB, 2)})
    slow = user.start("sstage", "cp", "--max-bandwidth=2M", "slow", "copy")
    wait_until(lambda: list(user.dir.glob(".sstage-*")) or slow.poll() is not None, "its file")
    user.cp("fast", "copy")
    assert user.finish(slow).returncode == 0
    assert (user.dir / "copy").read_bytes() in (noise(3 * MIB, 1), noise(3 * MIB, 2))
