"""The audit token in Comment and AdminComment, and the lines in syslog and the job's log."""

import re

import pytest
from sandbox import layout
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says, writes
from support.slurm import final_token, token


def in_syslog(text):
    return text in layout.SYSLOG.read_text(errors="replace")


def test_the_token_counts_what_moved_and_names_buckets_but_not_paths(slurm, bucket):
    bucket.put_all({"Private/a": "12345", "Private/b": "123"})
    job = slurm.run(f"--stage-in={bucket.url}/Private/",
                    f"--stage-out=four,to={bucket.url}/Hidden/", script=writes("four"))
    expected = {"in": "ok", "in_files": "2", "in_bytes": "8", "out": "ok", "out_files": "1",
                "out_bytes": "4", "from": bucket.url, "to": bucket.url}
    assert expected.items() <= token(job.comment).items()
    assert re.fullmatch(r"""stage\{[^A-Z\s"'|]+\}""", job.comment)
    assert "private" not in job.comment and "hidden" not in job.comment
    assert job.field("AdminComment") == job.comment
    wait_until(lambda: job.accounted("AdminComment") == job.comment, "the token to reach sacct")


def test_syslog_and_the_log_have_a_line_per_rule_and_no_secret(slurm, bucket):
    bucket.put("Inputs/a", "a")
    urls = f"{bucket.url}/Inputs/a", f"{bucket.url}/Outputs/a"
    job = slurm.run(f"--stage-in={urls[0]}", f"--stage-out=a,to={urls[1]}")
    for url in urls:
        assert says(job.log, url)
        wait_until(lambda: in_syslog(url), f"{url} in syslog", timeout=30)
    secret = bucket.server.secret_key
    assert secret not in job.log and not in_syslog(secret)


def test_the_users_comment_survives_byte_for_byte(slurm):
    mine = """It's  "Mine" | {a=b} $(x) é;"""
    job = slurm.run(f"--comment={mine}", "--stage-out=a", script=writes("a"))
    assert job.comment.startswith(mine)
    assert token(job.comment)["out"] == "ok"


@pytest.mark.parametrize("mine", ["It's \"Mine\"", "C:\\new \\' 100% é\\"])
def test_a_cancelled_job_gets_its_final_token_beside_any_comment(slurm, mine):
    job = slurm.start(f"--comment={mine}", "--stage-out=a", script=f"{writes('a')}trap '' TERM")
    job.cancel()
    assert final_token(job, "Comment") == f"{mine} {final_token(job)}"


def test_the_token_shrinks_to_fit_beside_a_long_comment(slurm):
    mine = "x" * 980
    job = slurm.run(f"--comment={mine}", "--stage-out=a", script=writes("a"))
    assert job.comment.startswith(mine) and len(job.comment) <= 1024
    assert token(job.comment)["out"] == "ok"


def test_the_token_is_replaced_in_place_as_the_job_goes_on(slurm, user, fake):
    fake.put("in", "in")
    download = fake.hold("GetObject")
    job = slurm.submit("--stage-in=s3://bucket/in", "--stage-out=in,to=out",
                       script="until [ -e go ]; do sleep 0.1; done")
    wait_until(lambda: "in=running" in job.comment, "in=running", timeout=60)
    download.release()
    wait_until(lambda: "in=ok" in job.comment, "in=ok", timeout=60)
    slurm.cluster.admin("scontrol", "update", f"JobId={job.id}",
                        f"Comment=before {job.comment} after")
    user.write("go", "")
    assert re.fullmatch(r"before stage\{in=ok,[^}]*out=ok[^}]*\} after", job.wait().comment)


def test_the_token_tells_of_a_failed_stage_in(slurm):
    job = slurm.run("--stage-in=absent", status=STAGE_IN_FAILED)
    assert token(job.comment)["in"] == "failed"


def test_the_token_tells_of_a_failed_stage_out_and_where_the_files_are(slurm, fake):
    fake.on("PutObject", faults.denied)
    job = slurm.run("--stage-out=a,to=s3://bucket/a", script=writes("a"), status=STAGE_OUT_FAILED)
    fields = token(job.comment)
    assert (fields["out"], fields["kept"]) == ("failed", job.node.name)


@pytest.mark.parametrize("audit, in_comment, in_admin_comment",
                         [("comment", True, False), ("admin", False, True), ("none", False, False)])
def test_the_site_chooses_where_the_token_goes(own_slurm, audit, in_comment, in_admin_comment):
    job = own_slurm(plugin_arguments=(f"audit={audit}",)).run("--stage-out=a", script=writes("a"))
    assert ("stage{" in job.comment) == in_comment
    assert ("stage{" in job.field("AdminComment")) == in_admin_comment


def test_an_attempt_that_is_requeued_at_once_keeps_its_own_token(slurm):
    """The next attempt is then submitted within a second of this one's start, most times."""
    jobs = [slurm.submit("--hold", "--stage-out=out/,to=%j,when=always", script="""
        for n in $(seq 0 ${SLURM_RESTART_COUNT:-0}); do touch "$STAGE_DIR/out/$n"; done
        [ "$SLURM_RESTART_COUNT" ] || { scontrol requeuehold "$SLURM_JOB_ID"; exec sleep 600; }""")
            for _ in range(2)]
    for job in jobs:
        slurm.resume(job)
    for job in jobs:
        wait_until(lambda: job.field("Restarts") == "1" and job.state == "PENDING", "the requeue")
        slurm.resume(job)
    for job in jobs:
        assert job.wait().state == "COMPLETED"
        assert [token(final_token(job, attempt=n))["out_files"] for n in (0, 1)] == ["1", "2"]
