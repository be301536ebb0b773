"""Where a destination has a default ACL, outputs arrive as a direct write would make them."""

import contextlib
import errno
import os
import struct

import pytest

OWNER, GROUP, NAMED_GROUP, MASK, OTHERS = 1, 4, 8, 16, 32
ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
WORK = """
    mkdir -p sub/deep empty; echo >a; echo >sub/deep/b; echo >secret; chmod 400 secret
    mkdir closed; echo >closed/c; chmod 710 closed; mkdir none; echo >own; chmod u+x own
    /usr/bin/python3 -c 'import os; os.open("program", os.O_CREAT, 0o777)'
"""


def acl(group, rights=7):
    entries = [(OWNER, 7, -1), (GROUP, 5, -1), (NAMED_GROUP, rights, group), (MASK, rights, -1),
               (OTHERS, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def shared_directory(user, name):
    try:
        os.setxattr(user.mkdir(name), DEFAULT, acl(4242))
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            pytest.skip("the file system has no ACLs")
        raise


def rights(root):
    def describe(path):
        with contextlib.suppress(OSError):
            return oct(path.stat().st_mode), path.stat().st_gid, os.getxattr(path, ACCESS)
        return oct(path.stat().st_mode), path.stat().st_gid, None
    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


def run_both_ways(user, mask, script):
    stage = user.run_arguments("--stage-out=.,to=staged", "--stage-chdir", script=script)
    for command in (["sstage", *stage], ["bash", "-ec", f"cd direct; {script}"]):
        assert user.run("sh", "-c", f'umask {mask}; exec "$@"', "-", *command).returncode == 0
    assert rights(user.dir / "staged") == rights(user.dir / "direct")


@pytest.mark.parametrize("mask", ["022", "077"])
def test_new_files_get_the_default_acl_unless_the_script_chose_a_mode(user, mask):
    """R23"""
    for name in ("staged", "direct"):
        shared_directory(user, name)
    # Under this umask nothing tells `chmod u+x` from a compiler's output.
    run_both_ways(user, mask, WORK + ("rm own" if mask == "077" else ""))
    assert (user.dir / "staged/a").stat().st_mode & 0o777 == 0o660


def test_a_file_that_is_replaced_keeps_its_acl(user):
    """R23"""
    for name in ("staged", "direct"):
        user.write(f"{name}/private", "", mode=0o600)
        os.setxattr(user.write(f"{name}/lent", ""), ACCESS, acl(4343, 4))
        (user.dir / name / "lent").chmod(0o640)
        shared_directory(user, name)
    run_both_ways(user, "022", "echo new >private; echo new >lent")


def test_the_acl_is_asked_for_once_however_many_files_land(user):
    """R23"""
    user.write_all({f"{number % 4}/{number}": "" for number in range(40)}, "from")
    user.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    user.run("strace", "-f", "-o", "trace", "-e", "trace=getxattr,lgetxattr,fchown", "sstage", "cp",
             "from,connections=1", "to")
    assert user.tree("to") == user.tree("from")
    assert user.read("trace").count("xattr(") == 1 and "fchown" not in user.read("trace")
