"""sstage submit --via: only the transfer node reaches the stores, and every promise still holds."""

import json

import pytest
from sandbox.process import wait_until
from support import manual, via
from support.archives import packed, unpacked
from support.fake_s3 import faults
from support.files import MIB, named, noise
from support.nodes import everywhere
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says
from support.slurm import until_exists
from support.via import spools
from test_recipes import programs  # noqa: F401

RULES = ("--stage-in=s3://bucket/in", "--stage-out=log,to=s3://bucket/log,when=always",
         "--stage-out=out,to=s3://bucket/out", "--stage-done=s3://bucket/done", "--stage-chdir")
WORK = "echo working >log; cp in out\n"
# A file that was closed just before the signal would count as torn.
SLEEP = 'sleep 1; touch "$SLURM_SUBMIT_DIR/up"; sleep 600'


@pytest.fixture
def site(own_slurm):
    """Slurm looks at dependencies that can never be met only once a scheduling cycle."""
    def start(nodes=1, **fields):
        parameters = "batch_sched_delay=0,sched_min_interval=0,sched_interval=1"
        return own_slurm(nodes=nodes + 1, transfer_nodes=1,
                         settings={"SchedulerParameters": parameters, "KillWait": "2"}, **fields)
    return start


def is_reported_undelivered(user, jobs):
    (row,) = json.loads(user.sstage("report", jobs.deliver.id, "--json").stdout)["jobs"]
    advice = f"to finish the delivery: sstage recover {jobs.deliver.id}"
    assert (advice in user.sstage("report", jobs.deliver.id).stdout) == row["undelivered"]
    return row["undelivered"]


def save_recipe(user, heading):
    for name, text in manual.blocks("recipes.md", heading):
        if name:
            user.write(name, text)


@pytest.mark.slow
@pytest.mark.parametrize("plugin", [True, False])
def test_the_genomics_recipe_runs_and_then_runs_only_what_failed(user, fake, site, plugin):
    slurm = site(plugin=plugin)
    save_recipe(user, "A genomics array")
    fake.put_all({"GRCh38/hg38.fa": "ref ", "reads/L001.fq": "L", "reads/K017.fq": "",
                  "reads/H203.fq": "H"})
    deliver = via.submit(slurm, "align.sh").wait()
    assert [deliver.task(n).state for n in (1, 2, 3)] == ["COMPLETED", "FAILED", "COMPLETED"]
    assert sorted(fake.contents("done/")) == ["heart", "liver"] and len(fake.keys("logs/")) == 3
    assert len(fake.requests("GetObject", "GRCh38/*")) == 1 and not spools(user)

    fake.put("reads/K017.fq", "K")
    jobs = via.submit(slurm, "align.sh")
    assert {jobs.wait().task(n).state for n in (1, 2, 3)} == {"COMPLETED"}
    assert [n for n in (1, 2, 3) if user.exists(f"slurm-{jobs.compute.id}_{n}.out")] == [2]
    assert fake.contents("aligned/") == {
        f"{name}.sam": f"@RG\\tID:{name}\nref {name[0].upper()}".encode()
        for name in ("liver", "kidney", "heart")}
    assert not spools(user)


@pytest.mark.slow
@pytest.mark.parametrize("plugin", [True, False])
def test_the_training_recipe_goes_on_from_the_spool_after_a_requeue(user, fake, site, plugin):
    slurm = site(plugin=plugin)
    save_recipe(user, "Training that is requeued and resumes")
    fake.put_all({"data/x": "x", "resnet/ckpt/1.pt": "x", "resnet/epoch.txt": "1\n"})
    jobs = via.submit(slurm, "train.sh")
    user.wait_for("stuck")
    slurm.requeue(jobs.compute)
    slurm.resume(jobs.compute)
    assert jobs.wait().state == "COMPLETED"
    assert user.read("trained").split() == [f"ckpt/{n}.pt" for n in (1, 2, 2, 3)]
    assert sorted(fake.contents("resnet/ckpt/")) == ["2.pt", "3.pt", "4.pt"]
    assert fake.get("resnet/model.pt") == b"xxxx" and fake.get("resnet/epoch.txt") == b"4\n"
    (removal,) = fake.requests("DeleteObject", "resnet/ckpt/*")
    assert removal.arrived > fake.requests("PutObject", "resnet/epoch.txt")[-1].answered


def test_each_kind_of_rule_keeps_its_meaning_and_its_order(user, bucket, site):
    slurm = site(nodes=2, plugin_arguments=("via=transfer", f"spool={user.mkdir('spool')}"))
    large = noise(17 * MIB)
    bucket.put_all({"a.tar": packed(named("member")), "tree/large": large, "tree/d/a": b"a",
                    "mirror/stale": b"old", "mirror/keep.txt": b"old"})
    user.write_all({"local": "l", "done": "old"})
    url = bucket.url
    rules = ["--nodes=2", "--stage-chdir", "--stage-done=done", "--stage-in=local",
             f"--stage-in={url}/a.tar,extract", f"--stage-in={url}/tree/,cache",
             f"--stage-in={url}/tree/,to=view,mount", f"--stage-in={url}/absent,optional",
             "--stage-out=first", f"--stage-out=own,to={url}/own/%N",
             f"--stage-out=made,to={url}/made.tar,pack",
             f"--stage-out=new/,to={url}/mirror/,delete=all,exclude=*.txt", "--stage-out=last"]
    assert says(slurm.submit("--hold", *rules).sbatch_messages, "type 'sstage submit'")
    slurm.cluster.admin("scontrol", "update", "PartitionName=transfer", "State=DOWN")
    jobs = via.submit(slurm, *rules, via=None, script=(
        everywhere("cmp view/large tree/large; cat member local view/d/a >own")
        + f"cp -r tree made; touch first last new/a added; sstage out added,to={url}/added-%j\n"
        + 'touch "$SLURM_SUBMIT_DIR/up"\n' + until_exists("go")))
    slurm.cluster.admin("scontrol", "update", "PartitionName=transfer", "State=UP")
    user.wait_for("up")
    slurm.cluster.admin("scontrol", "hold", jobs.deliver.id)
    user.write("go", "")
    assert jobs.compute.wait().state == "COMPLETED" and len(spools(user, "spool")) == 1
    assert [user.exists(name) for name in ("first", "last", "done")] == [True, False, False]

    slurm.cluster.admin("scontrol", "release", jobs.deliver.id)
    assert jobs.wait().state == "COMPLETED" and not spools(user, "spool")
    assert set(bucket.contents("own/").values()) == {b"memberla"} and len(bucket.keys("own/")) == 2
    assert unpacked(bucket.get("made.tar")) == {"large": large, "d/a": b"a"}
    assert sorted(bucket.contents("mirror/")) == ["a", "keep.txt"]
    assert bucket.keys("added") == [f"added-{jobs.compute.id}"]
    assert jobs.deliver.id in user.sstage("report", jobs.fetch.id).stdout
    receipt = json.loads(user.read("done"))
    assert user.exists("last") and receipt["job"] == jobs.compute.id
    assert str(user.dir / "last") in receipt["outputs"]


def test_what_changes_at_the_store_meanwhile_is_neither_replaced_nor_removed(user, fake, site):
    slurm = site()
    fake.put_all(named("edited", "removed", "removed-and-edited"), "db/")
    jobs = via.submit(slurm, "--stage-in=s3://bucket/db/", "--stage-done=s3://bucket/done",
                      "--stage-out=db,to=s3://bucket/db/,delete", "--stage-chdir", script=(
                          'echo ours >db/edited; rm db/removed*; touch "$SLURM_SUBMIT_DIR/up"\n'
                          + until_exists("go")))
    user.wait_for("up")
    fake.put_all({"edited": "theirs", "removed-and-edited": "theirs"}, "db/")
    before = fake.contents()
    user.write("go", "")
    assert jobs.wait().exit_status == STAGE_OUT_FAILED and fake.contents() == before
    assert says(jobs.deliver.log, "db/edited has changed")
    assert says(jobs.deliver.log, f"sstage recover {jobs.deliver.id}")
    user.sstage("recover", jobs.deliver.id, "--to=copy")
    assert user.tree("copy") == {"bucket/db/edited": b"ours\n"}

    fake.remove("db/edited")
    user.sstage("recover", jobs.deliver.id)
    assert fake.contents("db/") == {"edited": b"ours\n", "removed-and-edited": b"theirs"}
    assert fake.landed[-1] == "done" and not spools(user)


@pytest.mark.parametrize("plugin", [True, False])
def test_what_could_not_reach_the_spool_is_recovered_through_it(user, fake, site, plugin):
    slurm = site(plugin=plugin)
    fake.put("in", "data")
    jobs = via.submit(slurm, *RULES,
                      script=WORK + 'chmod -R a-w "$SLURM_SUBMIT_DIR"/sstage-spool.*')
    assert jobs.wait().state == "FAILED" and fake.keys() == ["in"]
    user.run("chmod", "-R", "u+w", ".")
    user.sstage("recover", jobs.deliver.id)
    assert fake.landed[-3:] == ["log", "out", "done"] and not spools(user)


def test_a_question_about_removed_files_is_answered_through_to_the_store(user, fake, site):
    slurm = site(plugin=False)
    fake.put_all(named("a", "b"), "db/")
    jobs = via.submit(slurm, "--stage-in=s3://bucket/db/", "--stage-out=db,to=s3://bucket/db/",
                      "--stage-done=s3://bucket/done", script='rm "$STAGE_DIR/db/a"')
    assert jobs.wait().exit_status == STAGE_OUT_FAILED and fake.keys() == ["db/a", "db/b"]
    user.sstage("recover", *user.dir.glob("sstage.*"), "--delete")
    assert fake.keys() == ["db/b", "done"] and not spools(user)


@pytest.mark.parametrize("how", ["cancelled", "denied"])
def test_if_fetching_ends_badly_no_node_is_allocated(user, fake, site, how):
    slurm = site()
    fake.put("in", "data")
    read = fake.on("GetObject", faults.denied) if how == "denied" else fake.hold("GetObject")
    jobs = via.submit(slurm, *RULES, script=WORK)
    if how != "denied":
        read.wait()
        jobs.fetch.cancel()
    assert jobs.wait().exit_status == STAGE_IN_FAILED and not jobs.compute.field("BatchHost")
    assert says(jobs.deliver.log, "AccessDenied" if how == "denied" else "CANCELLED")
    assert fake.keys() == ["in"] and not spools(user)


@pytest.mark.parametrize("how", ["cancelled", "failed"])
def test_if_the_script_ends_badly_only_its_log_is_delivered(user, fake, site, how):
    slurm = site()
    fake.put_all({"in": "data", "done": "old"})
    jobs = via.submit(slurm, *RULES, script=WORK + (
        "exit 3" if how == "failed" else SLEEP))
    if how != "failed":
        user.wait_for("up")
        jobs.compute.cancel()
    assert jobs.wait().exit_status == (3 if how == "failed" else 128 + 15)
    assert fake.keys() == ["in", "log"] and not spools(user)
    user.sstage("recover", jobs.deliver.id, "--to=copy")
    assert user.read("copy/out") == "data"


@pytest.mark.parametrize("how", ["cancelled", "denied"])
def test_if_delivery_ends_badly_the_spool_keeps_the_rest(user, fake, site, how):
    slurm = site()
    fake.put_all({"in": "data", "done": "old"})
    write = (fake.on("PutObject", faults.denied, key="out") if how == "denied"
             else fake.hold("PutObject", key="out"))
    jobs = via.submit(slurm, *RULES, script=WORK)
    if how != "denied":
        write.wait()
        jobs.deliver.cancel()
    assert jobs.wait().state != "COMPLETED" and fake.keys() == ["in", "log"]
    assert f"sstage recover {jobs.deliver.id}" in jobs.deliver.log + jobs.compute.log
    assert not list(spools(user)[0].glob("*/inputs/*/")) and is_reported_undelivered(user, jobs)

    fake.heal()
    user.sstage("recover", jobs.deliver.id)
    assert fake.get("out") == b"data" and fake.landed[-1] == "done" and not spools(user)
    assert not is_reported_undelivered(user, jobs)


@pytest.mark.slow
def test_each_of_the_jobs_may_run_out_of_time(user, fake, site):
    """All in one, since Slurm looks at time limits only twice a minute."""
    slurm = site(plugin_arguments=("stall-timeout=5m",))
    names = ("fetch", "compute", "deliver")
    fake.put_all({f"{name}/in": "data" for name in names})
    held = [fake.hold("GetObject", key="fetch/in"), fake.hold("PutObject", key="deliver/out")]
    jobs = {name: via.submit(
        slurm, *(rule.replace("bucket", f"bucket/{name}") for rule in RULES),
        script=WORK + SLEEP * (name == "compute"))
        for name in names}
    user.wait_for("up")
    for request in held:
        request.wait()
    for name in names:
        slurm.time_out(getattr(jobs[name], name))
    for name in names:
        assert jobs[name].wait().state != "COMPLETED"
        assert getattr(jobs[name], name).state == "TIMEOUT"
    assert [key for key in fake.keys() if not key.endswith("in")] == ["compute/log", "deliver/log"]
    assert len(list(spools(user)[0].iterdir())) == 1

    fake.heal()
    user.sstage("recover", jobs["deliver"].deliver.id)
    assert fake.landed[-2:] == ["deliver/out", "deliver/done"] and not spools(user)


def test_cancelling_the_printed_id_ends_all_and_a_later_job_tidies_up(user, fake, site):
    slurm = site()
    fake.put("in", "data")
    forgotten = via.submit(slurm, "--hold", *RULES, script=WORK)
    forgotten.fetch.wait()
    slurm.cluster.admin("scancel", forgotten.tidy.id, forgotten.deliver.id, forgotten.compute.id)
    jobs = via.submit(slurm, *RULES, script=WORK + SLEEP)
    user.wait_for("up")
    jobs.deliver.cancel()
    jobs.wait()
    assert jobs.compute.state == "CANCELLED" and fake.keys() == ["in", "log"]
    assert not spools(user) and not is_reported_undelivered(user, jobs)


@pytest.mark.slow
def test_an_array_fetches_only_a_few_tasks_ahead_and_ends_when_cancelled(user, fake, site):
    slurm = site()
    fake.put_all({"ref": "ref", **{f"in/{n}": str(n) for n in range(1, 201)}})
    jobs = via.submit(slurm, "--array=1-200%2", "--stage-in=s3://bucket/ref", "--stage-chdir",
                      "--stage-in=s3://bucket/in/%a,to=in", "--stage-out=out,to=s3://bucket/out/%a",
                      script=until_exists("go-$SLURM_ARRAY_TASK_ID") + "cat ref in >out")

    def fetched():
        return len(fake.requests("GetObject", "in/*"))

    user.write("go-2", "")
    assert jobs.deliver.task(2).wait().state == "COMPLETED" and fake.get("out/2") == b"ref2"
    # Only four, if Slurm starts the fourth before the third.
    wait_until(lambda: fetched() >= 4, "later tasks to be fetched")
    wait_until(lambda: not slurm.cluster.admin("squeue", "-h", "-tR,CG", "-ptransfer")
               and "after:" in jobs.fetch.task(200).field("Dependency"), "fetching to pause")
    assert fetched() <= 7 and len(fake.requests("GetObject", "ref")) == 1
    assert len(list(spools(user)[0].glob("*/inputs/*/"))) == fetched()  # With ref, less task 2's.

    jobs.compute.cancel()
    jobs.wait()
    assert fake.keys("out/") == ["out/2"] and len(list(user.dir.glob("slurm-*.out"))) < 60
    assert not spools(user)


def test_a_dependency_waits_for_delivery_and_wait_gives_the_status(user, fake, site):
    slurm = site()
    fake.put("in", "data")
    write = fake.hold("PutObject", key="out")
    first = via.submit(slurm, "--job-name=chain", *RULES, script=WORK + "chmod +x out")
    write.wait()
    second = via.submit(slurm, "--job-name=chain", "--dependency=singleton", "--stage-chdir",
                        "--stage-in=s3://bucket/out", script="grep data out; test -x out")
    assert first.deliver.id in second.fetch.field("Dependency")
    third = via.submit(slurm, f"--dependency=afterok:{first.compute.id}",
                       "--stage-in=s3://bucket/out", script="true")
    assert third.fetch.field("Dependency") == f"afterok:{first.deliver.id}(unfulfilled)"
    write.release()
    user.sstage("submit", "--via=transfer", "--wait", f"--dependency=afterok:{first.deliver.id}",
                "--stage-in=s3://bucket/out", '--wrap=grep data "$STAGE_DIR/out" && exit 3',
                status=3)
    assert second.wait().state == third.wait().state == "COMPLETED"
    wait_until(lambda: not spools(user), "the last spool to go")


def test_what_cannot_go_by_the_spool_is_refused_and_leaves_nothing(user, fake, site):
    slurm = site()
    to_store = "--stage-out=a,to=s3://bucket/a"
    for words, cause in [(["--stage-in=s3://bucket/%N"], "%N is unknown"),
                         ([f"{to_store}-$SLURM_NTASKS"], "$SLURM_NTASKS is unknown"),
                         ([to_store, "--stage-out=b,delete"], "before the first --stage-out"),
                         (["--stage-in=.", to_store, "--stage-out=b"], "goes back to"),
                         ([to_store, "--via=nowhere"], "--via=nowhere"),
                         ([to_store, "--partition=nowhere"], "invalid partition"),
                         ([to_store, "--spool=/proc/x"], "cannot create the spool")]:
        refusal = user.sstage("submit", "--via=transfer", *words, "--wrap=true", status=1)
        assert cause in refusal.stderr
    assert not slurm.cluster.admin("squeue", "--noheader") and not spools(user)
