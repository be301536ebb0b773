"""Who waits for a store that is down. tests/unit/test_retry.c shows for how long."""

import pytest
from sandbox.process import wait_until

from support.fake_s3 import faults
from support.files import named
from support.shell import STAGE_OUT_FAILED, says, writes
from support.slurm import until_exists

WAITING = "waiting up to 10 minutes for the store"
OUTPUT = "--stage-out=a,to=s3://bucket/a"


@pytest.mark.parametrize("rule, key", [(OUTPUT, "a"), ("--stage-done=s3://bucket/done", "done")])
def test_stage_out_and_the_marker_wait_for_the_store(slurm, user, fake, rule, key):
    """T8"""
    job = slurm.start(rule, script=writes("a"), then=until_exists("go"))
    fake.down()
    user.write("go", "")
    wait_until(lambda: says(job.log, WAITING, f"s3://bucket/{key}"), "the job to wait")
    fake.up()
    assert job.wait().state == "COMPLETED" and key in fake.contents()


def test_a_follower_waits_too(slurm, fake):
    """T8"""
    fake.on("PutObject", faults.internal_error, key="out/1", times=4)
    job = slurm.run("--nodes=2", "--stage-out=out/,to=s3://bucket/out/",
                    script="srun bash -c 'touch $STAGE_DIR/out/$SLURM_NODEID'")
    assert says(job.log, WAITING, "out/1")


def test_a_job_that_is_killed_while_it_waits_leaves_the_rest_to_the_epilog(own_slurm, user, fake):
    """T8"""
    slurm = own_slurm(settings={"KillWait": "1"})
    job = slurm.start(OUTPUT, script=writes("a"), then=until_exists("go"))
    fake.down()
    user.write("go", "")
    wait_until(lambda: says(job.log, WAITING), "the job to wait")
    job.cancel()
    wait_until(lambda: says(job.log, "the epilog goes on"), "the epilog")
    fake.up()
    wait_until(lambda: fake.contents() == named("a"), "the epilog to deliver")


@pytest.mark.parametrize("options, script", [
    (["--retries=10"], ""), ([], "sstage push a"), ([], "kill -TERM $PPID; sleep 60")],
    ids=["retries is set", "a push", "no epilog follows SIGTERM"])
def test_these_have_only_their_retries(user, fake, options, script):
    """T8"""
    fake.on("PutObject", faults.internal_error, key="a", times=3)
    log = user.run("sstage", *user.run_arguments(*options, f"{OUTPUT},when=always",
                                                 script=writes("a") + script)).stderr
    assert says(log, "still trying") and not says(log, WAITING)


@pytest.mark.parametrize("fault", [faults.denied, faults.error(404, "NoSuchBucket")])
def test_a_refusal_is_not_waited_out(user, fake, fault):
    """T8"""
    hook = fake.on("PutObject", fault, key="a")
    result = user.stage(OUTPUT, script=writes("a"), status=STAGE_OUT_FAILED)
    assert hook.hits == 1 and not says(result.stderr, WAITING)
