"""sstage recover, from a login node."""

import pytest
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import named
from support.shell import STAGE_OUT_FAILED, USAGE, says, writes
from support.slurm import final_token, kept, token, until_exists, wait_until_clean

NOTHING_KEPT = 66
RULES = ("--stage-out=data/,to=s3://bucket/data/", "--stage-out=index,to=s3://bucket/index",
         "--stage-done=s3://bucket/done")


def refused(slurm, fake, *options, script=writes("data/a", "index"), **conditions):
    fake.on("PutObject", faults.denied, **conditions)
    job = slurm.run(*options, script=script, status=STAGE_OUT_FAILED)
    fake.heal()
    return job


def test_outputs_that_met_a_dead_store_are_delivered_later_in_order(own_slurm, user, fake):
    slurm = own_slurm(plugin_arguments=("retries=1",))
    job = slurm.start(*RULES, script=writes("data/a", "data/b", "index"), then=until_exists("go"))
    fake.down()
    user.write("go", "")
    assert (job.wait().state, job.exit_status) == ("FAILED", STAGE_OUT_FAILED)
    assert says(job.log, f"sstage recover {job.id}")
    user.sstage("recover", job.id, status=STAGE_OUT_FAILED)

    fake.up()
    user.sstage("recover", job.id)
    assert sorted(fake.landed[:2]) == ["data/a", "data/b"] and fake.landed[2:] == ["index", "done"]
    assert named("data/a", "data/b", "index").items() <= fake.contents().items()
    wait_until_clean(job)
    told = user.sstage("recover", job.id, status=NOTHING_KEPT).stderr
    assert says(told, "found no", "delivered", "discarded", "expired")
    assert says(told, "working directory has moved", "path")
    assert says(user.sstage("recover", "./absent", status=NOTHING_KEPT).stderr,
                "./absent", "No such file")


def test_recover_sends_only_what_is_missing_with_fresh_credentials(slurm, user, fake):
    job = refused(slurm, fake, *RULES, key="index")
    fake.record.clear()
    user.sstage("recover", job.id, env={"AWS_ACCESS_KEY_ID": "renewed"})
    assert fake.landed == ["data/a", "index", "done"]
    assert all("=renewed/" in request.headers["Authorization"] for request in fake.record)


def test_the_token_comes_to_say_that_the_outputs_were_recovered(slurm, user, fake):
    job = refused(slurm, fake, "--comment=Mixed Case", *RULES, key="index")
    assert {"out": "failed", "kept": job.node.name}.items() <= token(final_token(job)).items()
    user.sstage("recover", job.id)

    def is_corrected():
        # The recovery's own epilog starts a sweep, unless another is under way.
        user.run("srun", f"--nodelist={job.node.name}", "true")
        return token(final_token(job))["out"] == "rescued"

    wait_until(is_corrected, "the token to be corrected")
    assert "kept" not in token(comment := final_token(job, "Comment"))
    assert comment.startswith("Mixed Case stage{") and token(comment)["out_files"] == "2"


def test_recover_says_why_a_failed_jobs_other_outputs_stay(slurm, user):
    job = slurm.run("--stage-chdir", "--stage-out=log,when=always", "--stage-out=result",
                    script="touch log result; exit 1", status=1)
    assert says(user.sstage("recover", job.id, status=STAGE_OUT_FAILED).stderr,
                "the rest of the outputs were not due", "--to=DEST")


@pytest.mark.parametrize("where", ["copy", "s3://bucket/copy"])
def test_the_outputs_of_a_failed_job_are_only_copied_where_the_user_says(slurm, user, fake, where):
    job = slurm.run(*RULES, script=f"{writes('data/a', 'index', 'litter')}exit 1", status=1)
    assert says(user.sstage("recover", job.id, status=STAGE_OUT_FAILED).stderr,
                "nothing was due", "--to=DEST")
    assert fake.keys() == []
    user.sstage("recover", job.id, f"--to={where}")
    assert user.tree("copy") | fake.contents("copy/") == named("data/a", "index", "litter")


@pytest.mark.parametrize("rules", [RULES, RULES[:2]], ids=["marker", "no marker"])
def test_a_late_recover_leaves_a_later_result_in_a_store_alone(slurm, user, fake, rules):
    early = refused(slurm, fake, *rules)
    slurm.run(*rules, script='cd "$STAGE_DIR"; echo later | tee data/a >index')
    later = fake.contents()
    assert says(user.sstage("recover", early.id, status=STAGE_OUT_FAILED).stderr, "later attempt")
    assert fake.contents() == later and kept(early) == named("data/a", "index")


def test_a_late_recover_leaves_a_later_result_on_a_file_system_alone(slurm, user):
    early = slurm.run("--stage-out=a,to=results/a", status=STAGE_OUT_FAILED,
                      script=f"{writes('a')}mkdir -p results; chmod 555 results")
    (user.dir / "results").chmod(0o755)
    slurm.run("--stage-out=a,to=results/a", script='echo later >"$STAGE_DIR/a"')
    assert says(user.sstage("recover", early.id, status=STAGE_OUT_FAILED).stderr, "later attempt")
    assert user.read("results/a") == "later\n"


def test_recover_replaces_the_result_of_an_earlier_job(slurm, user, fake):
    slurm.run(*RULES, script='cd "$STAGE_DIR"; echo earlier | tee data/a >index')
    job = refused(slurm, fake, *RULES)
    assert "done" not in fake.keys()
    user.sstage("recover", job.id)
    assert fake.get("index") == b"index" and "done" in fake.keys()


def test_recover_finishes_every_task_of_an_array(slurm, user, fake):
    fake.on("PutObject", faults.denied)
    job = slurm.submit("--array=1-2", "--stage-out=a,to=s3://bucket/%a", script=writes("a")).wait()
    fake.heal()
    assert [token(final_token(job.task(n)))["out"] for n in (1, 2)] == ["failed"] * 2
    user.sstage("recover", job.id)
    assert fake.contents() == {"1": b"a", "2": b"a"}


def test_recover_passes_over_a_task_that_still_runs(slurm, user, fake):
    fake.on("PutObject", faults.denied)
    job = slurm.submit("--array=1-2", f"--nodelist={slurm.cluster.nodes[0].name}",
                       "--stage-out=a,to=s3://bucket/%a", script=(
                           f"{writes('a')}[ $SLURM_ARRAY_TASK_ID = 2 ] || exit 0\n"
                           "touch up; exec sleep 600"))
    job.task(1).wait()
    user.wait_for("up")
    fake.heal()
    assert says(user.sstage("recover", job.id).stderr, f"{job.id}_2", "still running")
    assert fake.contents() == {"1": b"a"} and job.task(2).state == "RUNNING"


@pytest.mark.parametrize("last_node", [0, 1], ids=["same node", "another node"])
def test_recover_finishes_the_last_attempt_of_a_requeued_job(slurm, user, fake, last_node):
    nodes = slurm.cluster.nodes
    job = slurm.start("--stage-out=a,to=s3://bucket/a", f"--nodelist={nodes[0].name}",
                      script='echo "attempt ${SLURM_RESTART_COUNT:-0}" >"$STAGE_DIR/a"',
                      then='[ "$SLURM_RESTART_COUNT" ] || exec sleep 600')
    slurm.requeue(job)
    slurm.cluster.admin("scontrol", "update", f"JobId={job.id}",
                        f"ReqNodeList={nodes[last_node].name}")
    fake.on("PutObject", faults.denied)
    assert slurm.resume(job).wait().exit_status == STAGE_OUT_FAILED
    fake.heal()
    assert [token(final_token(job, attempt=n))["out"] for n in (0, 1)] == ["kept", "failed"]
    user.sstage("recover", job.id, "--to=copy")
    assert user.tree("copy") == {f"{job.id}.{n}/a": f"attempt {n}\n".encode() for n in (0, 1)}
    user.sstage("recover", job.id)
    assert fake.get("a") == b"attempt 1\n"


@pytest.mark.parametrize("words", [[], ["twelve"], ["1", "2"], ["1", "--too=x"]])
def test_recover_refuses_bad_usage(user, words):
    assert says(user.sstage("recover", *words, status=USAGE).stderr)


def test_a_read_only_directory_that_was_half_delivered_is_recovered(slurm, user, small_disk):
    """T11"""
    disk = small_disk("disk", "1m")
    ballast = user.write("disk/ballast", bytes(700_000))
    job = slurm.run("--stage-out=out/,to=disk/out", "--stage-chdir", status=STAGE_OUT_FAILED,
                    script="mkdir -p out/d; printf a >out/d/a; head -c 600000 /dev/zero >out/d/b\n"
                           "chmod 555 out/d out")
    ballast.unlink()
    user.sstage("recover", job.id)
    assert user.tree("disk/out") == {"d/a": b"a", "d/b": bytes(600_000)}
    assert {(disk / name).stat().st_mode & 0o777 for name in ("out", "out/d")} == {0o555}
