"""An archive writes nothing outside its target, and does not fill the disk."""

import os
import tarfile

import pytest
from sandbox.process import call
from support.archives import hard_link, link, packed, tar_entry, tar_of
from support.fake_s3 import faults
from support.files import MIB, named, noise
from support.shell import STAGE_IN_FAILED, says


@pytest.fixture
def outside(user):
    """A directory that the user may write to, and which must stay as it is."""
    user.write_all(named("mine"), "outside")
    yield user.dir / "outside"
    assert user.tree("outside") == named("mine")
    assert (user.dir / "outside/mine").stat().st_nlink == 1


def refusal(user, data):
    user.write("archive", data)
    user.stage("--stage-in=archive,extract", status=STAGE_IN_FAILED)
    result = user.cp("archive,extract", "out", status=1)
    assert sorted(os.listdir(user.dir)) == ["archive", "outside"]
    return result.stderr


@pytest.mark.parametrize("kind", ["tar", "zip"])
@pytest.mark.parametrize("name", ["../outside/new", "d/../../outside/new", "/../outside/new"])
def test_an_entry_that_names_a_place_outside_is_refused(user, outside, kind, name):
    assert says(refusal(user, packed(named(name), kind)), name, "outside its target")


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_an_absolute_name_lands_below_the_target(user, outside, kind):
    user.write("archive", packed({f"{outside}/mine": b"new"}, kind))
    assert says(user.cp("archive,extract", "out").stderr, f"{outside}/mine", "leading /")
    assert user.tree("out") == {f"{outside}/mine"[1:]: b"new"}


def test_nothing_is_written_through_a_link(user, outside):
    data = tar_of(link("door", outside), tar_entry("door/mine", b"new"))
    assert says(refusal(user, data), "door", "symbolic link")


def test_nothing_is_written_through_another_archives_link(user, outside):
    user.write_all({"1.tar": tar_of(link("door", outside)), "2.tar": packed(named("door/new"))})
    assert says(user.stage("--stage-in=*.tar,extract", status=STAGE_IN_FAILED).stderr, "door")


def test_a_file_replaces_a_link_of_its_name_and_not_what_that_points_to(user, outside):
    user.write("a.tar", tar_of(link("a", outside / "mine"), tar_entry("a", b"a")))
    assert says(user.cp("a.tar,extract", "out").stderr, "link a points outside")
    assert user.tree("out") == named("a")


@pytest.mark.parametrize("target", ["../outside/mine", "{}/mine", "door/mine"])
def test_a_hard_link_reaches_only_entries(user, outside, target):
    data = tar_of(link("door", outside), hard_link("a", target := target.format(outside)))
    assert says(refusal(user, data), target, "not extracted")


def test_devices_are_named_and_set_id_bits_dropped(user):
    user.write("a.tar", tar_of(tar_entry("null", type=tarfile.CHRTYPE),
                               tar_entry("a", mode=0o6755)))
    assert says(user.cp("a.tar,extract", "out").stderr, "skipped null")
    assert os.listdir(user.dir / "out") == ["a"]
    assert (user.dir / "out/a").stat().st_mode & 0o7777 == 0o755


@pytest.fixture
def disk(user, small_disk):
    """16 MiB of scratch."""
    user.scratch = small_disk("disk", "16m")
    return user.scratch


@pytest.mark.parametrize("count", [1, 32])
def test_an_archive_that_expands_past_the_free_space_is_stopped(user, disk, count):
    user.write("a", packed({str(n): bytes(32 * MIB // count) for n in range(count)}, "tar.zst"))
    result = user.stage("--stage-in=a,extract", status=STAGE_IN_FAILED)
    assert says(result.stderr, "No space left in scratch")
    assert not any(user.scratch.glob("sstage.*"))


def test_an_archive_that_expands_past_the_free_inodes_is_stopped(user, disk):
    call("mount", "-o", "remount,nr_inodes=300", disk)
    user.write("a", packed({str(n): b"" for n in range(600)}))
    result = user.stage("--stage-in=a,extract", status=STAGE_IN_FAILED)
    assert says(result.stderr, "scratch", "inodes") and not any(user.scratch.glob("sstage.*"))


def test_cp_in_a_job_keeps_to_the_same_limits(user, disk):
    user.write("in/large", bytes(32 * MIB))
    user.write("a", packed({"large": bytes(32 * MIB)}, "tar.zst"))
    for words in ("a,extract $STAGE_DIR/out", "in,pack $STAGE_DIR/a.tar"):
        result = user.stage(script=f"sstage cp {words} || ls -A $STAGE_DIR")
        assert says(result.stderr, "No space left in scratch") and not result.stdout


def test_a_tree_that_fits_only_once_comes_in_twice_and_goes_out(user, fake, disk):
    fake.put("in.tar", packed({str(n): noise(MIB, n) for n in range(11)}))
    hook = fake.on("GetObject", faults.flip_download, times=1)
    user.stage("--stage-in=s3://bucket/in.tar,extract", "--stage-out=.,pack,to=s3://bucket/out.tar")
    assert hook.hits == 1 and len(fake.get("out.tar")) > 11 * MIB


def test_holes_take_no_space(user, disk):
    user.run("sh", "-c", "truncate -s 1G holes; echo end >>holes; tar -Scf a.tar holes")
    result = user.stage("--stage-in=a.tar,extract", script="stat -c %s $STAGE_DIR/holes")
    assert int(result.stdout) == 1024 * MIB + 4
