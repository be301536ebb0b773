"""sstage push and sstage out, and going on from a checkpoint."""

import json

import pytest
from support.fake_s3 import faults
from support.files import named
from support.shell import STAGE_OUT_FAILED, USAGE, says, writes
from support.slurm import final_token, token

CHECKPOINT = ("--stage-out=state/,to=s3://bucket/state/,when=always",
              "--stage-out=latest,to=s3://bucket/latest,when=always")


def test_push_sends_the_always_rules_in_order_and_waits(fake, slurm):
    slurm.start(*CHECKPOINT, "--stage-out=result,to=s3://bucket/result",
                "--stage-done=s3://bucket/done",
                script=f"{writes('state/a', 'latest', 'result')}sstage push")
    assert fake.landed == ["state/a", "latest"]


def test_push_sends_only_what_changed_and_so_does_the_end(slurm, fake):
    slurm.run(CHECKPOINT[0], script=f"{writes('state/a')}sstage push\nsstage push\n"
                                    f"{writes('state/b')}srun sstage push\n{writes('state/c')}")
    assert fake.landed == ["state/a", "state/b", "state/c"]


def test_push_sees_a_change_that_keeps_size_and_time(user):
    user.stage("--stage-out=n,when=always", script="""
        for n in 1 2 3 4 5 6 7 8 9; do
            echo $n >"$STAGE_DIR/n"; touch -d @1000000000 "$STAGE_DIR/n"
            sstage push; cat n >>seen
        done""")
    assert user.read("seen").split() == list("123456789")


def test_push_takes_the_path_of_any_rule(user):
    user.stage("--stage-out=a", "--stage-out=b", status=1,
               script=f"{writes('a', 'b')}sstage push b; exit 1")
    assert user.tree() == named("b")


def test_a_failed_push_holds_back_later_rules_and_the_job_goes_on(user, fake):
    fake.on("PutObject", faults.denied, key="state/a", times=1)
    user.stage(*CHECKPOINT, script=f"{writes('state/a', 'latest')}sstage push || echo $? >status")
    assert user.read("status") == f"{STAGE_OUT_FAILED}\n"
    assert fake.landed == ["state/a", "latest"]


def test_push_removes_an_old_marker_first(user):
    user.write("done", "old")
    user.stage("--stage-out=a,when=always", "--stage-done=done",
               script=f"{writes('a')}test -e done; sstage push; test ! -e done")
    assert user.read("done") != "old"


def test_out_adds_a_rule_after_the_others_and_before_the_marker(slurm, fake):
    slurm.run("--stage-out=a,to=s3://bucket/a", "--stage-done=s3://bucket/done",
              script=f"{writes('a', 'b')}sstage out b,to=s3://bucket/b-$((6 * 7))")
    assert fake.landed == ["a", "b-42", "done"]


def test_the_epilog_knows_a_rule_that_out_added(slurm, fake):
    job = slurm.start("--stage-chdir", script=(
        f"{writes('b')}sstage out b,to=s3://bucket/b,when=always; trap '' TERM"))
    job.cancel()
    job.wait()
    assert fake.contents() == named("b") and token(final_token(job))["out"] == "rescued"


@pytest.mark.parametrize("command, cause", [
    ("out ../a", "../a"), ("out a,wen=always", "wen"), ("out a,env=A", "env="),
    ("push other", "other"), ("push", "when=always")])
def test_a_bad_request_is_bad_usage_and_leaves_the_job_unharmed(user, command, cause):
    result = user.stage("--stage-out=a", script=f"{writes('a')}sstage {command} || echo $?")
    assert says(result.stderr, cause) and result.stdout == f"{USAGE}\n"
    assert user.tree() == named("a")


@pytest.mark.parametrize("words", [["push"], ["out", "a"]])
def test_push_and_out_work_only_in_a_job(user, words):
    assert says(user.sstage(*words, status=USAGE).stderr, "only inside a staged job")


def test_a_requeued_job_goes_on_from_its_last_checkpoint(slurm, user, fake):
    job = slurm.start(
        "--comment=My Run", "--stage-in=s3://bucket/state/,to=state,optional", CHECKPOINT[0],
        "--stage-done=s3://bucket/done", "--stage-chdir",
        script="echo pushed >>state/steps; sstage push; echo unpushed >>state/steps",
        then='[ "$SLURM_RESTART_COUNT" ] || exec sleep 600')
    slurm.requeue(job)
    assert fake.contents() == {"state/steps": b"pushed\nunpushed\n"}
    assert slurm.resume(job).wait().state == "COMPLETED"
    assert fake.get("state/steps") == b"pushed\nunpushed\n" * 2 and fake.landed[-1] == "done"
    assert job.comment.startswith("My Run stage{")
    assert [token(final_token(job, attempt=n))["in_files"] for n in (0, 1)] == ["0", "1"]


def test_a_job_submitted_by_a_requeued_one_is_on_its_first_attempt(slurm, user):
    user.env["SLURM_RESTART_COUNT"] = "2"
    job = slurm.run("--stage-done=done")
    assert json.loads(user.read("done"))["attempt"] == 0 and token(job.comment)["out"] == "ok"


def test_each_attempt_that_slurm_ends_has_its_own_final_token(slurm, user):
    job = slurm.start("--stage-out=out/,when=always", script=(
        'for n in $(seq 0 ${SLURM_RESTART_COUNT:-0}); do touch "$STAGE_DIR/out/$n"; done'))
    slurm.requeue(job)
    (user.dir / f"{job.id}.up").unlink()
    user.wait_for(f"{slurm.resume(job).id}.up")
    job.cancel()
    job.wait()
    assert [token(final_token(job, attempt=n))["out_files"] for n in (0, 1)] == ["1", "2"]
