"""The epilog finishes a stage-out that SIGKILL cut short, and never outlasts Slurm's timeout."""

import signal

import pytest
from sandbox import layout
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import MULTIPART_SIZE, named, noise
from support.shell import says, writes
from support.slurm import directories, final_token, kept, token, until_exists, wait_until_clean

RULES = ("--stage-out=a,to=s3://bucket/a", "--stage-out=b,to=s3://bucket/b",
         "--stage-done=s3://bucket/done")
IMPATIENT = {"KillWait": "1", "PrologEpilogTimeout": "20"}


def cancel_in(hold, job):
    hold.wait()
    job.cancel()
    return job.wait()


def helper_that_hangs(user, command):
    """A site's helper= that is deaf in one command until `go` exists, as on a dead file server."""
    path = user.write("helper", f"""#!/bin/sh
[ "$1" != {command} ] || until [ -e {user.dir}/go ]; do sleep 0.2; done
exec {layout.SSTAGE} "$@"
""", mode=0o755)
    return f"helper={path}"


def test_a_stage_out_that_outlasts_killwait_is_finished_and_marked(slurm, fake):
    upload = fake.hold("PutObject", key="b", times=1)
    job = cancel_in(upload, slurm.submit("--comment=My Run", *RULES, script=writes("a", "b")))
    assert job.state == "CANCELLED" and fake.landed == ["a", "b", "done"]
    assert says(job.log, "the epilog goes on")
    comment = final_token(job, "Comment")
    assert comment.startswith("My Run stage{")
    assert {"out": "rescued", "out_files": "2"}.items() <= token(comment).items()
    wait_until_clean(job)


def test_keys_that_may_only_write_are_enough_for_an_epilog_in_time(slurm, fake):
    fake.on("HeadObject", faults.denied)
    upload = fake.hold("PutObject", key="b", times=1)
    job = cancel_in(upload, slurm.submit(*RULES, script=writes("a", "b")))
    assert fake.landed == ["a", "b", "done"] and job.log.count("the epilog goes on") == 1


@pytest.mark.parametrize("sender", ["agent", "epilog"])
def test_a_node_that_returns_late_overwrites_nothing_that_it_may_not_see(
        own_slurm, user, fake, sender):
    slurm = own_slurm(settings=IMPATIENT)
    (node,) = slurm.cluster.nodes
    fake.on("HeadObject", faults.denied)
    job = slurm.start("--no-requeue", "--stage-out=latest,to=s3://bucket/latest,when=always",
                      script=writes("latest") + "trap '' TERM", then=until_exists("go"))
    slurm.cluster.daemons[node.name].stop(signal.SIGKILL)
    slurm.cluster.admin("scontrol", "update", f"NodeName={node.name}", "State=DOWN", "Reason=test")
    wait_until(lambda: job.state == "NODE_FAIL", "Slurm to give the job up")
    fake.put("latest", "later")
    if sender == "agent":
        user.write("go", "")
    else:
        slurm.cluster.start_node(node)
    wait_until(lambda: "kept on" in job.log, "the outputs to be kept")
    assert says(job.log, "cannot rule out a later attempt")
    assert ("the epilog goes on" in job.log) == (sender == "epilog")
    assert fake.get("latest") == b"later" and kept(job, node) == named("latest")


def test_a_script_that_ignores_sigterm_has_its_always_outputs_rescued(slurm, user):
    job = slurm.start("--stage-out=result", "--stage-out=log,when=always", "--stage-done=done",
                      script=f"{writes('result', 'log')}trap '' TERM")
    job.cancel()
    job.wait()
    assert user.read("log") == "log" and not user.exists("result") and not user.exists("done")
    assert token(final_token(job))["kept"] == job.node.name
    assert kept(job) == named("result")


def test_a_large_upload_resumes_with_the_parts_that_are_missing(slurm, user, fake):
    user.write("model", data := noise(MULTIPART_SIZE))
    finish = fake.hold("CompleteMultipartUpload", key="large", times=1)
    job = slurm.submit("--stage-out=large,to=s3://bucket/large",
                       script='cp model "$STAGE_DIR/large"')
    finish.wait()
    parts = len(fake.requests("UploadPart"))
    cancel_in(finish, job)
    assert fake.get("large") == data and fake.uploads == {}
    assert len(fake.requests("UploadPart")) == parts > 1
    assert token(final_token(job))["out_bytes"] == str(len(data))


def test_a_rescue_that_runs_out_of_time_is_resumed_by_recover(own_slurm, user, fake):
    slurm = own_slurm(settings={"KillWait": "1"}, plugin_arguments=("rescue-timeout=4s",))
    user.write("model", data := noise(MULTIPART_SIZE))
    last = fake.hold("UploadPart", where=lambda request: request.query["partNumber"] == "3")
    job = slurm.submit("--stage-out=large,to=s3://bucket/large",
                       script='cp model "$STAGE_DIR/large"')
    wait_until(lambda: sum(path.read_text().count("\nN ") for path in
                           slurm.cluster.nodes[0].scratch.glob("jobs/*/journal")) >= 3,
               "the upload and two of its parts to be in the journal")
    cancel_in(last, job)
    assert fake.keys() == []
    fake.heal()
    user.sstage("recover", job.id)
    assert fake.get("large") == data
    numbers = [request.query["partNumber"] for request in fake.requests("UploadPart")]
    assert numbers.count("1") == numbers.count("2") == 1


@pytest.mark.slow
def test_a_store_that_hangs_drains_no_node(own_slurm, fake):
    slurm = own_slurm(settings=IMPATIENT)
    job = cancel_in(fake.hold("PutObject"), slurm.submit(*RULES, script=writes("a", "b")))
    wait_until(lambda: says(job.log, f"sstage recover {job.id}"), "advice in the log")
    assert fake.keys() == [] and kept(job) == named("a", "b")
    assert slurm.run().state == "COMPLETED"


@pytest.mark.slow
def test_a_rescue_that_cannot_even_be_interrupted_drains_no_node(own_slurm, user, fake):
    slurm = own_slurm(settings=IMPATIENT, plugin_arguments=(helper_that_hangs(user, "epilog"),))
    job = cancel_in(fake.hold("PutObject"), slurm.submit(*RULES, script=writes("a", "b")))
    wait_until(lambda: says(job.log, f"sstage recover {job.id}"), "advice in the log")
    assert kept(job) == named("a", "b")
    assert slurm.run().state == "COMPLETED"


@pytest.mark.slow
def test_a_clean_up_that_takes_long_goes_on_beside_the_next_job(own_slurm, user):
    slurm = own_slurm(settings=IMPATIENT, plugin_arguments=(helper_that_hangs(user, "tidy"),))
    job = slurm.run("--stage-out=a", script=writes("a", "litter"))
    slurm.run()
    assert directories(job)
    user.write("go", "")
    wait_until_clean(job)


@pytest.mark.slow
def test_a_great_many_files_are_cleaned_up_without_draining_the_node(own_slurm, pytestconfig):
    slurm = own_slurm(settings=IMPATIENT, plugin_arguments=("keep=1s",))
    count = pytestconfig.getoption("litter")
    job = slurm.start("--stage-chdir", script=(
        f"for d in $(seq {count // 1000}); do mkdir $d; (cd $d; touch {{1..1000}}); done"),
        timeout=1200)
    job.cancel()
    assert job.wait().state == "CANCELLED"
    # What a cancelled job wrote expires at a later job's epilog.
    wait_until(lambda: slurm.run() and not directories(job), "the files to be removed",
               timeout=120 + count / 1000)
