"""What an archive's entry keeps besides its bytes, checked against GNU tar, Info-ZIP and Python."""

import os
import stat
import zipfile

import pytest
from support.archives import tar_entry, tar_of
from support.files import MIB, named
from support.web import serving

PLAIN = r"""
    mkdir -p in/empty in/private; cd in
    echo a >private/a; echo b >run; : >nothing; ln -s private/a link; ln -s nowhere dangling
    echo c >é; echo d >$'latin\xe9'; echo e >$'two\nlines'; echo f >$(printf 'long%.0s' {1..50})
    chmod 700 private; chmod 751 run; chmod 600 é
"""
ONLY_IN_TAR = r"""
    ln run again; echo g >$'e\xcc\x81'; ln -s $'e\xcc\x81' decomposed; ln -s $'latin\xe9' old
    truncate -s 4M holes void; echo middle >>holes; truncate -s 8M holes
"""


def shell(user, script):
    assert user.run("bash", "-ec", script).returncode == 0


def make_tree(user, script):
    shell(user, f"{script}\nfind . -exec touch -h -d @1000000000 {{}} +")
    return described(user.dir / "in")


def described(root):
    def describe(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return (stat.filemode(status.st_mode), status.st_mtime, hash(content),
                path.is_file() and status.st_nlink, status.st_blocks * 512 < MIB)
    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


@pytest.mark.parametrize("dialect", ["gnu", "pax"])
def test_extract_restores_what_tar_stored(user, dialect):
    original = make_tree(user, PLAIN + ONLY_IN_TAR)
    shell(user, f"LC_ALL=C.UTF-8 tar --format={dialect} --sparse -cf a.tar -C in .")
    user.cp("a.tar,extract", "out")
    assert described(user.dir / "out") == original


def test_tar_restores_what_pack_stored(user):
    original = make_tree(user, PLAIN + ONLY_IN_TAR)
    user.cp("in,pack", "a.tar")
    shell(user, "mkdir out; LC_ALL=C.UTF-8 tar -xpf a.tar -C out")
    assert described(user.dir / "out") == original
    assert (user.dir / "a.tar").stat().st_size < MIB


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "no-ranges"])
def test_extract_restores_what_zip_stored(user, web, ranges):
    original = make_tree(user, PLAIN)
    shell(user, "cd in; zip -qry ../a.zip .")
    server = web(serving((user.dir / "a.zip").read_bytes(), ranges=ranges))
    user.cp(f"{server.url}/a.zip,extract", "out")
    assert described(user.dir / "out") == original


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_a_tree_survives_pack_and_extract(user, kind):
    original = make_tree(user, PLAIN + ONLY_IN_TAR * (kind == "tar"))
    user.cp("in,pack", f"a.{kind}")
    user.cp(f"a.{kind},extract", "out")
    assert described(user.dir / "out") == original


def test_a_zip_calls_only_those_names_utf8_that_are(user):
    make_tree(user, PLAIN)
    user.cp("in,pack", "a.zip")
    with zipfile.ZipFile(user.dir / "a.zip") as archive:
        assert {"é", b"latin\xe9".decode("cp437"), "empty/"} <= set(archive.namelist())
        assert archive.getinfo("run").external_attr >> 16 == stat.S_IFREG | 0o751


def test_the_later_of_two_entries_of_one_name_counts(user):
    user.write("a.tar", tar_of(tar_entry("a", b"old"), tar_entry("./a", b"a")))
    assert user.staged("--stage-in=a.tar,extract") == named("a")


def test_a_file_that_tar_was_given_twice_is_extracted(user):
    files = user.write_all(named("d/a"))
    shell(user, "tar -cf a.tar d d/a")
    assert user.staged("--stage-in=a.tar,extract") == files
