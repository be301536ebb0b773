"""What a release has stored must open in every later one. The files in tests/stored never change.

tests/unit/test_stored_plans.c opens the plans.
"""

import shutil
from pathlib import Path

import pytest
from sandbox import layout
from support.files import tree

STORED = Path(__file__).parent.parent / "stored"
WORK_DIR = layout.SHARED / "stored-job"


@pytest.fixture
def work_dir(user):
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
