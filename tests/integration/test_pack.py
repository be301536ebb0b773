"""pack: a tree goes out as one archive, whole or not at all."""

import os
import signal

import pytest
from support.archives import FORMATS, unpacked
from support.fake_s3 import faults
from support.files import KIB, MIB, named, noise
from support.nodes import THREE, names, on, writes_own
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, USAGE, says, writes
from support.slurm import kept
from support.stores import at_hand

SMALL = named("a", "deep/er/b") | {"empty": b"", "noise": noise(300 * KIB)}
LARGE = named("first") | {"large": noise(17 * MIB)} | named("last")  # Three parts.
RULE = "--stage-out=out/,pack,to=s3://bucket/out.tar"


@pytest.mark.parametrize("name", at_hand("files", "minio", "azurite", "gcs"))
def test_each_format_is_packed_to_each_store(user, open_store, name):
    store = open_store(name)
    user.write_all(SMALL, "small")
    user.write_all(LARGE, "large")
    user.stage("--stage-in=.", f"--stage-out=large,pack,to={store.url}/large.tar",
               *(f"--stage-out=small,pack,to={store.url}/small.{kind}" for kind in FORMATS))
    assert {key: unpacked(data, key.split(".", 1)[1]) for key, data in store.contents().items()
            } == {"large.tar": LARGE} | {f"small.{kind}": SMALL for kind in FORMATS}


@pytest.mark.parametrize("source, expected", [
    ("in,include=*.txt,exclude=old", ["a.txt", "d/c.txt"]), ("in/*.bin", ["b.bin"]),
    ("in/a.txt", ["a.txt"])])
def test_filters_globs_and_a_single_file_choose_entries(user, source, expected):
    user.write_all(named("a.txt", "b.bin", "d/c.txt", "old/e.txt"), "in")
    user.cp(f"{source},pack", "a.tar")
    assert unpacked(user.tree()["a.tar"]) == named(*expected)


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_an_empty_directory_is_an_empty_archive(user, kind):
    user.stage(f"--stage-out=out/,pack,to=a.{kind}")
    assert unpacked(user.tree()[f"a.{kind}"], kind) == {}
    assert user.staged(f"--stage-in=a.{kind},extract") == {}


def test_a_missing_tree_makes_no_archive(user):
    user.stage("--stage-out=out,pack,to=a.tar,optional")
    user.stage("--stage-out=out,pack,to=a.tar", status=STAGE_OUT_FAILED)
    assert user.tree() == {}


def test_an_archive_inside_its_own_tree_is_left_out(user):
    user.write_all(named("a", "a.tar"))
    user.cp(".,pack", "a.tar")
    assert unpacked(user.tree()["a.tar"]) == named("a")


@pytest.mark.parametrize("to", ["", ",to=a.rar", ",to=a.tar/"])
def test_the_destination_must_name_a_format(user, to):
    assert says(user.stage(f"--stage-out=out,pack{to}", status=USAGE).stderr, ".tar.zst")


def test_an_unreadable_file_fails_the_archive(user):
    user.write_all(named("a", "b"), "in")
    (user.dir / "in/b").chmod(0)
    assert says(user.cp("in,pack", "a.tar", status=1).stderr, "in/b", "Permission denied")
    assert os.listdir(user.dir) == ["in"]


@pytest.mark.parametrize("kind", ["tar", "tar.zst", "zip"])
def test_a_full_destination_keeps_no_piece(user, small_disk, kind):
    user.write("in/a", noise(2 * MIB))
    disk = small_disk("disk", "1m")
    assert says(user.cp("in,pack", f"disk/a.{kind}", status=1).stderr, "No space left")
    assert os.listdir(disk) == []


def test_push_sends_the_archive_only_when_the_tree_has_changed(user, fake):
    changes = ["echo 1 >a", "echo 2 >a", "mv a b", "mkdir d", "chmod 700 d", "rm b", "printf c >c"]
    user.stage(f"{RULE},when=always,no-clobber", script="cd $STAGE_DIR/out\n" + "".join(
        f"{change}; sstage push; sstage push\n" for change in changes))
    assert fake.landed == ["out.tar"] * len(changes)
    assert unpacked(fake.get("out.tar")) == named("c")


@pytest.mark.parametrize("name", at_hand("files", "minio"))
def test_no_clobber_spares_an_archive(user, open_store, name):
    store = open_store(name)
    store.put_all(named("a.tar"))
    result = user.stage(f"--stage-out=a,pack,no-clobber,to={store.url}/a.tar", script=writes("a"),
                        status=STAGE_OUT_FAILED)
    assert says(result.stderr, "a.tar", "no-clobber") and store.contents() == named("a.tar")


@pytest.mark.parametrize("fault", [faults.flip_upload, faults.reset], ids=["flipped", "cut"])
def test_a_damaged_part_is_sent_again_alone(user, fake, fault):
    user.write_all(LARGE, "in")
    fake.on("UploadPart", fault, times=1)
    user.cp("in,pack", "s3://bucket/a.tar")
    assert unpacked(fake.get("a.tar")) == LARGE and len(fake.requests("UploadPart")) == 4


def test_a_failed_upload_is_aborted_and_the_tree_kept_and_recovered(slurm, user, fake):
    user.write_all(LARGE, "in")
    fake.on("UploadPart", faults.denied, where=lambda request: request.query["partNumber"] == "2")
    job = slurm.run(RULE, "--stage-done=s3://bucket/done", script="cp in/* $STAGE_DIR/out",
                    status=STAGE_OUT_FAILED)
    assert says(job.log, "out.tar", "AccessDenied") and not fake.uploads and not fake.objects
    assert kept(job) == {f"out/{name}": data for name, data in LARGE.items()}
    fake.heal()
    user.sstage("recover", job.id)
    assert fake.landed == ["out.tar", "done"] and unpacked(fake.get("out.tar")) == LARGE


def test_the_tree_of_a_failed_job_is_recovered_as_files(slurm, user, fake):
    job = slurm.run(RULE, script=f"{writes('out/a')}exit 1", status=1)
    user.sstage("recover", job.id, "--to=copy")
    assert user.tree("copy") == named("out/a") and not fake.objects


def test_an_interrupted_upload_is_aborted(user, fake):
    user.write_all(LARGE, "in")
    parts = fake.hold("UploadPart")
    copy = user.start("sstage", "cp", "in,pack", "s3://bucket/a.tar")
    parts.wait()
    copy.send_signal(signal.SIGTERM)
    assert user.finish(copy).returncode == -signal.SIGTERM
    assert not fake.uploads and not fake.objects


def test_the_epilog_removes_the_parts_of_a_killed_upload(slurm, user, fake):
    user.write_all(LARGE, "in")
    finish = fake.hold("CompleteMultipartUpload", times=1)
    job = slurm.submit(RULE, script="cp in/* $STAGE_DIR/out")
    finish.wait()
    job.cancel()
    job.wait()
    assert unpacked(fake.get("out.tar")) == LARGE and not fake.uploads


def test_a_node_without_libarchive_does_not_start_the_script(user):
    user.write("lib/libarchive.so.13", b"")
    user.env["LD_LIBRARY_PATH"] = str(user.dir / "lib")
    result = user.stage("--stage-out=out/,pack,to=a.tar", status=STAGE_IN_FAILED)
    assert says(result.stderr, "need libarchive")


@pytest.mark.parametrize("times", [1, None], ids=["once", "always"])
def test_a_file_that_changes_while_it_is_packed_is_never_torn(user, fake, times):
    def change(request, proceed):
        with path.open("r+b") as file:
            file.write(b"new")
            file.seek(0, os.SEEK_END)
            file.write(b"new")
        return proceed()

    path = user.write("in/a", bytes(9 * MIB))
    fake.on("CreateMultipartUpload", change, times=times)  # The packer waits for this, mid-file.
    result = user.cp("in,pack", "s3://bucket/a.tar", status=0 if times else 1)
    assert not fake.uploads
    if times:
        assert unpacked(fake.get("a.tar")) == user.tree("in")
    else:
        assert says(result.stderr, "in/a", "changed") and not fake.objects


def test_each_node_packs_its_own_archive_or_only_one_has_files(slurm, fake):
    slurm.run(THREE, "--stage-out=own/,pack,to=s3://bucket/%N.tar", RULE,
              script=writes_own("own") + on("n2", "printf a >out/a"))
    assert {key: unpacked(data) for key, data in fake.contents().items()} == {
        "out.tar": named("a")} | {f"{node}.tar": named(node) for node in names(slurm)}


def test_several_nodes_cannot_fill_one_archive(slurm, fake):
    job = slurm.run(THREE, RULE, script=writes_own("out"), status=STAGE_OUT_FAILED)
    assert says(job.log, "out differs", "%N") and not fake.objects
    assert [kept(job, node) for node in slurm.cluster.nodes] == [
        {f"out/{node}": node.encode()} for node in names(slurm)]
