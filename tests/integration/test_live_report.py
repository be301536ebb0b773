"""sstage report on a job that still runs, and what counts besides stage-in and stage-out."""

import json
import re

from sandbox.process import wait_until
from support.fake_s3 import faults
from support.nodes import everywhere
from support.shell import STAGE_OUT_FAILED, writes
from support.slurm import final_token, token, until_exists


def text(user, job):
    return user.sstage("report", job.id).stdout


def facts(user, job):
    return json.loads(user.sstage("report", "--json", job.id).stdout)["jobs"][0]


def wait_for(user, job, **expected):
    return wait_until(lambda: expected.items() <= (found := facts(user, job)).items() and found,
                      f"the report to have {expected}", timeout=60)


def test_each_phase_is_shown_with_its_progress(slurm, user, fake):
    fake.put("in/a", "12345")
    fake.put("in/b", "123")
    download, upload = fake.hold("GetObject", key="in/b"), fake.hold("PutObject", key="out/b")
    job = slurm.submit("--stage-in=s3://bucket/in/,to=d", "--stage-out=d/,to=s3://bucket/out/",
                       script=until_exists("go"))
    half = {"files": 1, "files_found": 2, "bytes": 5, "bytes_found": 8}
    wait_for(user, job, phase="staging in", progress=half, in_bytes=5, script_secs=0)
    assert f"{job.id} is staging in: 1 of 2 files, 5 B of 8 B\n" in text(user, job)
    download.release()
    assert "progress" not in wait_for(user, job, phase="running", in_bytes=8)
    user.write("go", "")
    wait_for(user, job, phase="staging out", out_files=1)
    assert f"{job.id} is staging out: 1 of 2 files" in text(user, job)
    upload.release()
    assert not {"phase", "progress"} & facts(user, job.wait()).keys()


def test_the_last_push_is_shown_with_its_age_and_its_failure(fake, slurm, user):
    job = slurm.start("--stage-out=a,to=s3://bucket/a,when=always",
                      script=f"{writes('a')}sstage push", then=f"""
        {until_exists('again')}echo more >>"$STAGE_DIR/a"; sstage push || true
        {until_exists('healed')}sstage push; exec sleep 600""")
    assert wait_for(user, job, push="ok", out_files=1, out_bytes=1)["push_age_secs"] < 600
    assert re.search(f"{job.id} is running; last push .* ago", text(user, job))
    good = token(job.comment)["pushed"]
    fake.on("PutObject", faults.denied)
    user.write("again", "")
    wait_for(user, job, push="failed")
    assert re.search("last push FAILED.*; last good push .* ago", text(user, job))
    assert token(job.comment)["pushed"] == good
    fake.heal()
    user.write("healed", "")
    wait_for(user, job, push="ok", out_bytes=7)
    assert token(job.comment)["pushed"] > good


def test_many_pushes_make_few_updates_and_the_last_token_still_shows(slurm, user):
    job = slurm.start("--stage-out=a,when=always", then="""
        until [ -e go ]; do echo >>"$STAGE_DIR/a"; sstage push; sleep .1; done""")
    wait_until(lambda: "push=ok" in job.comment, "the first push")
    shown, seen = job.comment, set()
    size = len(user.read("a"))
    wait_until(lambda: seen.add(job.comment) or len(user.read("a")) > size + 20, "more pushes")
    assert len(seen - {shown}) <= 2
    user.write("go", "")
    fields = token(job.wait().comment)
    assert fields["out"] == "ok" and "push" not in fields


def test_cp_counts_from_every_node_but_not_in_the_marker_or_the_rate(slurm, user, fake):
    fake.put("a", "12345")
    job = slurm.run("--nodes=2", "--stage-done=done", script=everywhere("""
        sstage cp s3://bucket/a a; sstage cp s3://bucket/a - >/dev/null; sstage cp a local
        printf 123 >b; sstage cp b s3://bucket/$NODE; sstage cp b "$SLURM_SUBMIT_DIR/$NODE" """))
    found = facts(user, job)
    assert [found[key] for key in ("in_files", "in_bytes", "out_files", "out_bytes")] == [
        4, 20, 4, 12]
    assert json.loads(user.read("done"))["files"] == 0
    assert "in   4 files, 20 B\n" in text(user, job)


def test_a_mount_counts_while_the_script_runs_and_only_once(slurm, user):
    user.write_all({"d/a": "12345", "d/unread": "123"})
    job = slurm.start("--stage-in=d/,to=d,mount", script='cat "$STAGE_DIR/d/a"',
                      then=until_exists("go"))
    running = wait_for(user, job, phase="running", in_bytes=5)
    user.write("go", "")
    assert facts(user, job.wait())["in_bytes"] == running["in_bytes"]


def test_an_attempt_that_was_requeued_is_not_shown_as_running(slurm, user, fake):
    fake.put("a", "a")
    fake.hold("GetObject")
    job = slurm.submit("--stage-in=s3://bucket/a")
    wait_for(user, job, phase="staging in")
    slurm.requeue(job)
    found = facts(user, job)
    assert (found["state"], found["in"], found.get("phase")) == ("PENDING", "requeued", None)
    assert "running" not in text(user, job)


def test_recover_is_not_advised_after_a_discard(slurm, user):
    job = slurm.run("--stage-out=a,to=late/a", script=f"{writes('a')}touch late",
                    status=STAGE_OUT_FAILED)
    final_token(job)
    assert "sstage recover" in text(user, job)
    user.sstage("recover", job.id, "--discard")
    wait_until(lambda: "sstage recover" not in text(user, job), "the advice to go", timeout=30)


def test_nor_after_a_discard_of_what_had_left_its_node(own_slurm, user):
    (rescue := user.base / "rescue").mkdir()
    rescue.chmod(0o1777)
    slurm = own_slurm(accounting=True, plugin_arguments=(f"rescue-dir={rescue}",))
    job = slurm.run("--stage-out=a", script=f"{writes('a')}exit 1", status=1)
    wait_until(lambda: "kept=rescue-dir" in final_token(job), "the move")
    assert "sstage recover" in text(user, job)
    user.sstage("recover", job.id, "--discard")
    assert "sstage recover" not in (after := text(user, job)) and "not found" in after
