"""What a release has stored must open in every later one. The files in tests/stored never change.

tests/unit/test_stored_plans.c opens the plans.
"""

import fcntl
import re
import shutil
from pathlib import Path

import pytest
from sandbox import layout
from support.files import tree

STORED = Path(__file__).parent.parent / "stored"
WORK_DIR = layout.SHARED / "stored-job"


@pytest.fixture
def work_dir(user):
    """The samples name this one directory, so their tests take turns."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield user.mkdir(WORK_DIR)
        shutil.rmtree(WORK_DIR)


def test_a_kept_job_of_format_1_is_recovered(user, work_dir):
    """It had delivered `first`, failed to deliver out/, and withheld its marker."""
    kept = user.scratch / "sstage.0123456789ab"
    for name in ("job.json", "journal"):
        user.write(kept / name, (STORED / "1" / name).read_bytes(), mode=0o600)
    user.write_all({"first": b"sent before", "out/a": b"a", "out/b.tmp": b"b"}, kept / "data")
    user.sstage("recover", kept)
    delivered = tree(work_dir)
    assert sorted(delivered) == ["done", "later/out/a"] and delivered["later/out/a"] == b"a"
    assert not kept.exists()


def test_a_kept_job_of_format_2_is_recovered(user, work_dir):
    """It had pushed `log`, changed db/a, removed db/b, and asked what that meant."""
    user.write_all({"db/a": b"a", "db/b": b"b", "db/c": b"c", "log": b"pushed"}, work_dir)
    kept = user.scratch / "sstage.0123456789ab"
    for name in ("job.json", "journal"):
        user.write(kept / name, (STORED / "2" / name).read_bytes(), mode=0o600)
    user.write_all({"db/a": b"new", "db/c": b"c", "log": b"pushed"}, kept / "data")
    user.sstage("recover", kept, "--delete")
    delivered = tree(work_dir)
    assert delivered.pop("done") and not kept.exists()
    assert delivered == {"db/a": b"new", "db/c": b"c", "log": b"pushed"}


def test_a_wrapped_script_of_format_1_runs(user, own_slurm, work_dir):
    user.write(work_dir / "in", "first\n")
    wrapper = user.write("wrapper", (STORED / "3" / "wrapper").read_bytes())
    job = own_slurm(plugin=False).submit(f"--chdir={work_dir}", wrapper, "second")
    assert job.wait().state == "COMPLETED"
    assert user.read(work_dir / "out") == "first\nsecond\n" and user.exists(work_dir / "done")


def test_a_spool_of_format_1_is_delivered(user, fake, work_dir):
    """It had delivered `first`, failed at db/a, and withheld `last` and the marker."""
    user.run("tar", "-C", work_dir, "-xzf",
             user.write("spool.tar.gz", (STORED / "3" / "spool.tar.gz").read_bytes()))
    (spool,) = work_dir.glob("sstage-spool.*/*")
    for rule in spool.glob("tasks/0/rules/*"):  # They name the server that it was made with.
        rule.write_text(re.sub(r"http://[0-9.:]+", fake.server.endpoint, rule.read_text()))
    user.sstage("via-deliver", spool, "0")
    assert fake.landed == ["db/a", "done"] and fake.get("db/a") == b"new\n"
    assert user.read(work_dir / "last") == "last\n" and not (spool / "tasks/0").exists()
