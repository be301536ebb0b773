"""`sstage recover` builds on files that landed earlier only if they are still the job's own."""

import os

import pytest
from support.fake_s3 import faults
from support.files import named
from support.nodes import THREE, writes_own
from support.shell import STAGE_OUT_FAILED, says, writes

LAST = ("--stage-out=index,to=s3://bucket/index", "--stage-done=s3://bucket/done")
ODD = "data/a b%0a\nü"


def left_unfinished(user, fake, *rules, script=writes(ODD, "data/b"), refused="index"):
    fake.on("PutObject", faults.denied, key=refused)
    user.stage(*rules, *LAST, script=writes("index") + script, status=STAGE_OUT_FAILED)
    fake.heal()
    (directory,) = user.left_in_scratch()
    return directory


def assert_refused(user, fake, kept, *words):
    before = fake.contents()
    assert says(user.sstage("recover", kept, status=STAGE_OUT_FAILED).stderr, *words)
    assert fake.contents() == before and "done" not in before


@pytest.mark.parametrize("to", ["s3://bucket/data/", "data/"])
def test_no_marker_covers_another_jobs_partial_overwrite(user, fake, to):
    rule = f"--stage-out=data/,to={to}"
    kept = left_unfinished(user, fake, rule)
    user.stage(rule, script='printf theirs >"$STAGE_DIR/data/b"')
    assert_refused(user, fake, kept, "data/b", "replaced")


@pytest.mark.parametrize("to", ["s3://bucket/data/", "data/"])
def test_no_marker_covers_a_file_that_was_removed(user, fake, to):
    kept = left_unfinished(user, fake, f"--stage-out=data/,to={to}")
    fake.remove("data/b")
    (user.dir / "data/b").unlink(missing_ok=True)
    assert_refused(user, fake, kept, "data/b", "removed")


def test_an_object_that_another_tool_replaced_is_noticed(user, fake):
    kept = left_unfinished(user, fake, "--stage-out=data/,to=s3://bucket/data/")
    fake.put("data/b", "theirs")
    assert_refused(user, fake, kept, "data/b", "replaced")


def test_a_file_with_a_made_up_time_is_not_taken_for_ours(user, fake):
    def script(content):
        return f'cd "$STAGE_DIR"; printf {content} >a; touch -d 2020-01-01 a'

    kept = left_unfinished(user, fake, "--stage-out=a", script=script("mine"))
    user.stage("--stage-out=a", script=script("your"))
    assert_refused(user, fake, kept, "/a ", "replaced")


def test_what_was_pushed_for_a_rule_that_never_ran_is_checked(user, fake):
    kept = left_unfinished(
        user, fake, "--stage-out=first,to=s3://bucket/first", "--stage-out=a,to=s3://bucket/a",
        script=writes("first", "a") + "sstage push a", refused="first")
    fake.put("a", "theirs")
    assert_refused(user, fake, kept, "bucket/a", "replaced")


def test_a_removed_file_that_is_still_kept_is_sent_again(user, fake):
    kept = left_unfinished(user, fake, "--stage-out=data/,to=s3://bucket/data/", refused="data/b",
                           script=writes("data/a") + "sstage push data/\n" + writes("data/b"))
    fake.remove("data/a")
    user.sstage("recover", kept)
    assert fake.contents("data/") == {"a": b"data/a", "b": b"data/b"} and "done" in fake.keys()


def test_our_own_files_of_every_kind_pass(user, fake):
    kept = left_unfinished(
        user, fake, "--stage-out=data/", "--stage-out=data/,pack,to=data.tar",
        "--stage-out=data/b,to=twice", "--stage-out=other,to=once", "--stage-out=rotated/",
        "--stage-out=data/,to=s3://bucket/data/", "--stage-out=data/,pack,to=s3://bucket/data.tar",
        script=writes(ODD, "data/b", "other", "rotated/old") + """sstage push rotated/
            rm rotated/old; cd "$STAGE_DIR"; rm rotated/old
            ln -s b data/link; mkdir data/empty; touch -d 2020-01-01 data/old
            truncate -s 17M data/large""")
    for name in ("data/b", "data.tar"):
        os.chmod(user.dir / name, 0o600)
    user.sstage("recover", kept)
    assert fake.landed[-2:] == ["index", "done"]


def test_an_archive_that_landed_just_before_a_kill_is_known_as_ours(user, fake):
    hold = fake.hold("PutObject", key="index")
    process = user.start("sstage", *user.run_arguments(
        "--stage-out=data/,pack,to=data.tar", *LAST, script=writes("data/a", "index")))
    hold.wait()
    process.kill()
    user.finish(process)
    fake.heal()
    (kept,) = user.left_in_scratch()
    journal = (kept / "journal").read_text()
    (kept / "journal").write_text(journal[:journal.index("\nD ") + 1])
    user.sstage("recover", kept)
    assert "done" in fake.keys()


def test_our_own_objects_pass_on_every_store(user, object_store):
    user.stage(f"--stage-out=data/,to={object_store.url}/data/", "--stage-out=index,to=locked/",
               script=writes(ODD, "index") + 'truncate -s 17M "$STAGE_DIR/data/large"\n'
               "mkdir -m 555 locked", status=STAGE_OUT_FAILED)
    (user.dir / "locked").chmod(0o755)
    user.sstage("recover", *user.left_in_scratch())
    assert user.tree("locked") == named("index")


def test_another_nodes_files_are_checked_too(slurm, user, fake):
    fake.on("PutObject", faults.denied, key="index")
    job = slurm.run(THREE, "--stage-out=a/,to=s3://bucket/a/", *LAST,
                    script=writes_own("a") + writes("index"), status=STAGE_OUT_FAILED)
    fake.heal()
    fake.put("a/n3", "theirs")
    assert_refused(user, fake, job.id, "n3: ", "a/n3", "replaced")
