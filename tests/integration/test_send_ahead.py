"""every= on rules that are due only at the end."""

import re

import pytest
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import MIB, noise, tree
from support.nodes import everywhere
from support.running import Running
from support.shell import says
from support.slurm import final_token, until_exists

OUT = "--stage-out=out/,to=s3://bucket/out/,every=1s"
FILES = {"small": noise(100), "one-part": noise(2 * MIB, 1), "deep/parts": noise(20 * MIB, 2)}
AHEAD = 22 * MIB


def bytes_ahead(fake):
    return sum(len(part.data) for parts in list(fake.uploads.values())
               for part in list(parts.values()))


def files_ahead(user):
    """A file's session is noted in the journal when it begins, and again when all has moved."""
    [journal] = user.scratch.glob("*/journal")
    notes = [line.split(" ", 2)[2] for line in journal.read_text().splitlines()
             if line.startswith("N ")]
    return len({note for note in notes
                if notes.count(note) == 2 and not re.fullmatch("synced|[0-9a-f]{10,16}", note)})


def temporary_files(user):
    return list(user.dir.rglob(".sstage-*"))


def write_all(job):
    for name, content in FILES.items():
        job.put(f"out/{name}", content)


@pytest.mark.usefixtures("each_scratch")
def test_finished_files_go_ahead_unseen_and_are_only_committed(user, fake):
    job = Running(user, "--stage-out=first,to=s3://bucket/first", OUT,
                  "--stage-done=s3://bucket/done")
    write_all(job)
    wait_until(lambda: files_ahead(user) == 2, "both large files")
    assert fake.landed == [] and bytes_ahead(fake) == AHEAD
    job.do("touch first")
    parts = len(fake.requests("UploadPart"))
    job.end()
    assert len(fake.requests("UploadPart")) == parts and not fake.uploads
    assert fake.contents("out/") == FILES and fake.landed[0] == "first"
    assert fake.landed[-1] == "done"


@pytest.mark.parametrize("source", ["new/out", "new/out/*.nc", "new/out/a.nc"])
def test_a_file_leaves_once_it_is_closed(user, fake, source):
    job = Running(user, f"--stage-out={source},to=s3://bucket/out/,every=1h")
    job.put("new/out/a.nc", FILES["one-part"])
    wait_until(lambda: files_ahead(user) == 1, "the file")
    job.end()
    assert fake.contents("out/") == {"a.nc": FILES["one-part"]}


def test_the_next_file_waits_for_the_period(user, fake):
    job = Running(user, "--stage-out=out/,to=s3://bucket/out/,every=1h")
    job.put("out/first", FILES["one-part"])
    wait_until(lambda: files_ahead(user) == 1, "the first file")
    job.put("out/second", FILES["one-part"])
    job.do("sleep 0.5")  # Time for a pass that must not come.
    assert len(fake.uploads) == 1
    job.end()
    assert fake.contents("out/") == {"first": FILES["one-part"], "second": FILES["one-part"]}


def test_on_real_stores(user, writable_store):
    job = Running(user, f"--stage-out=out/,to={writable_store.url}/out/,every=1s")
    write_all(job)
    wait_until(lambda: files_ahead(user) == 2, "both large files")
    assert all(name.startswith(".sstage-") for name in writable_store.contents())
    job.end()
    assert writable_store.contents() == {f"out/{name}": content for name, content in FILES.items()}


def test_on_a_file_system_not_even_a_directory_appears(user):
    job = Running(user, "--stage-out=out/,to=results/run/,every=1s")
    write_all(job)
    job.do("chmod 600 out/one-part")
    wait_until(lambda: [path.read_bytes() for path in temporary_files(user)].count(
        FILES["deep/parts"]), "the large file")
    inodes = {path.stat().st_ino for path in temporary_files(user)}
    assert not user.exists("results")
    job.end()
    assert tree(user.dir / "results/run") == FILES and not temporary_files(user)
    assert (user.dir / "results/run/deep/parts").stat().st_ino in inodes
    assert (user.dir / "results/run/one-part").stat().st_mode & 0o777 == 0o600


@pytest.mark.usefixtures("each_scratch")
@pytest.mark.parametrize("change, expected", [
    ("echo new >out/a", {"a": b"new\n"}), ("mv out/a out/b", {"b": noise(2 * MIB)}),
    ("python3 -c \"import mmap; f = open('out/a', 'r+b'); m = mmap.mmap(f.fileno(), 0); "
     "m[0]; m[:3] = b'new'\"", {"a": b"new" + noise(2 * MIB)[3:]})],
    ids=["rewritten", "renamed", "mapped"])
def test_a_file_that_changes_afterwards_is_sent_as_it_ends(user, fake, change, expected):
    job = Running(user, OUT)
    job.put("out/a", noise(2 * MIB))
    wait_until(lambda: bytes_ahead(fake) == 2 * MIB, "the part")
    assert job.do(change) == 0
    job.end()
    assert fake.contents("out/") == expected and not fake.uploads


def test_a_file_that_changes_as_it_leaves_is_not_tried_again_at_once(user, fake):
    job = Running(user, "--stage-out=out/,to=s3://bucket/out/,every=1h")
    hold = fake.hold("UploadPart")
    job.put("out/a", FILES["one-part"])
    hold.wait()
    job.do("printf more >>out/a")
    hold.release()
    wait_until(lambda: not fake.uploads, "the upload to be given up")
    job.end()
    assert [request.key for request in fake.requests("CreateMultipartUpload")].count("out/a") == 1
    assert fake.contents("out/") == {"a": FILES["one-part"] + b"more"}


def test_the_parts_of_a_removed_file_go_while_the_script_runs(user, fake):
    job = Running(user, OUT + ",optional")
    job.put("out/a", noise(2 * MIB))
    wait_until(lambda: bytes_ahead(fake) == 2 * MIB, "the part")
    job.do("rm out/a")
    wait_until(lambda: not fake.uploads, "the upload to be aborted")
    job.end()


def test_a_file_that_went_ahead_does_not_keep_its_directory(user):
    user.write("out/d/a", "old")
    job = Running(user, "--stage-in=out/", "--stage-out=out/,delete,every=1s")
    job.put("out/d/large", noise(2 * MIB))
    wait_until(lambda: files_ahead(user) == 1, "the large file")
    job.do("rm -r out/d; echo new >out/d")
    job.end()
    assert user.tree("out") == {"d": b"new\n"}


def test_parts_that_the_store_has_dropped_are_sent_again(user, fake):
    job = Running(user, OUT)
    write_all(job)
    wait_until(lambda: bytes_ahead(fake) == AHEAD, "the parts")
    fake.uploads.clear()
    job.end()
    assert fake.contents("out/") == FILES


def test_a_failed_job_leaves_nothing(user, fake):
    job = Running(user, OUT, "--stage-out=out/,to=copy/,every=1s")
    write_all(job)
    wait_until(lambda: bytes_ahead(fake) == AHEAD and len(temporary_files(user)) == 2, "both")
    job.end(code=3)
    assert not fake.uploads and fake.landed == [] and list(user.dir.iterdir()) == []
    assert set(FILES.values()) <= user.kept()


def test_a_failure_to_send_ahead_does_not_fail_the_job(user, fake):
    job = Running(user, OUT)
    fake.on("UploadPart", faults.denied)
    job.put("out/a", noise(2 * MIB))
    wait_until(lambda: len(fake.requests("UploadPart")) > 1, "a second try")
    fake.heal()
    assert says(job.end(), "could not send out/ ahead")
    assert fake.contents("out/") == {"a": noise(2 * MIB)} and not fake.uploads


@pytest.mark.parametrize("ending", ["success", "cancelled"])
def test_each_node_sends_ahead_and_tidies_up(slurm, user, fake, ending):
    job = slurm.start("--nodes=2", OUT, then=f"trap '' TERM\n{until_exists('go')}",
                      script=everywhere(f"head -c {MIB} /dev/zero >out/$NODE"))
    wait_until(lambda: bytes_ahead(fake) == 2 * MIB, "both nodes' parts")
    if ending == "success":
        user.write("go", "")
    else:
        job.cancel()
    final_token(job.wait())
    wait_until(lambda: not fake.uploads, "the uploads to end")
    assert len(fake.keys()) == (2 if ending == "success" else 0)
