"""Each recipe of docs/recipes.md, run as printed, with stand-ins for the programs that it calls."""

import pytest
from sandbox.job import Job
from support import manual
from support.files import named

PROGRAMS = {
    "simulate": 'echo "simulating in $PWD"; cp "$1" "$2"; test -s "$1"',
    "bwa": 'echo aligning >&2; echo "$3"; cat "$4" "$5"; test -s "$5"',
    "train": """echo "$4" >>"$SLURM_SUBMIT_DIR/trained"
        if [ "$4" = ckpt/2.pt ] && [ -z "$SLURM_RESTART_COUNT" ]; then
            touch "$SLURM_SUBMIT_DIR/stuck"; exec sleep 600
        fi
        { [ "$4" = ckpt/0.pt ] || cat "$4"; cat "$2/x"; } >"$6" """,
    "forecast": 'mkdir -p "$2/rain"; cd "$2"; touch .zgroup .zmetadata rain/{0..9}.0',
    "cut-tiles": 'for n in {1..300}; do echo $n >"$1/$n.png"; done',
    "classify": 'cat "$1"/*.png | sort -n',
}


@pytest.fixture(autouse=True)
def programs(user):
    for name, text in PROGRAMS.items():
        user.write(user.base / "bin" / name, f"#!/bin/bash\nset -e\n{text}\n", 0o755)
    user.env["PATH"] = f"{user.base}/bin:{user.env['PATH']}"


def follow(slurm, heading):
    """Saves the recipe's files and types its commands. Gives the new jobs."""
    user = slurm.shell
    for name, text in manual.blocks("recipes.md", heading):
        if name:
            user.write(name, text)
        else:
            result = user.run("bash", "-c", text)
            assert result.returncode == 0 and "sstage" not in result.stderr
    queue = slurm.cluster.admin("squeue", "--noheader", "--states=all", "--format=%F %Z")
    ids = {line.split()[0] for line in queue.splitlines() if line.endswith(f" {user.dir}")}
    new = sorted(ids - {job.id for job in slurm.jobs}, key=int)
    return [slurm.adopt(Job(slurm.cluster, number)) for number in new]


def test_the_page_has_no_recipe_that_goes_untested():
    assert len(manual.sections("recipes.md")) == 7


@pytest.mark.parametrize("data, state", [("data", "COMPLETED"), ("", "FAILED")])
def test_a_job_runs_on_local_disk_and_its_log_always_comes_back(slurm, user, data, state):
    user.write("input.dat", data)
    (job,) = follow(slurm, "Leave NFS for local disk")
    assert job.wait().state == state
    log = user.read(f"job-{job.id}.log")
    assert "simulating in" in log and str(user.dir) not in log and "simulating" not in job.log
    assert user.tree("results") == ({"final.dat": b"data"} if data else {})


@pytest.mark.slow
def test_a_genomics_array_names_its_failed_task_and_then_runs_only_that(slurm, user, fake):
    fake.put_all({"GRCh38/hg38.fa": "ref ", "reads/L001.fq": "L", "reads/K017.fq": "",
                  "reads/H203.fq": "H"})
    (job,) = follow(slurm, "A genomics array")
    report = user.sstage("report", job.wait().id).stdout
    assert "--array=2\n" in report
    assert sorted(fake.contents("done/")) == ["heart", "liver"]
    assert len(fake.contents("logs/")) == 3

    fake.put("reads/K017.fq", "K")
    fake.record.clear()
    (job,) = follow(slurm, "A genomics array")
    report = user.sstage("report", job.wait().id).stdout
    assert "3 jobs, 0 failed" in report
    assert {request.key for request in fake.requests("GetObject", "reads/*")} == {"reads/K017.fq"}
    assert fake.contents("aligned/") == {
        f"{name}.sam": f"@RG\\tID:{name}\nref {name[0].upper()}".encode()
        for name in ("liver", "kidney", "heart")}


@pytest.mark.slow
def test_training_goes_on_from_its_checkpoint_after_a_requeue(slurm, user, fake):
    fake.put("data/x", "x")
    (job,) = follow(slurm, "Training that is requeued and resumes")
    user.wait_for("stuck")
    slurm.requeue(job)
    assert slurm.resume(job).wait().state == "COMPLETED"
    assert user.read("trained").split() == [f"ckpt/{n}.pt" for n in (0, 1, 2, 2, 3)]
    assert sorted(fake.contents("resnet/ckpt/")) == ["2.pt", "3.pt", "4.pt"]
    assert fake.get("resnet/model.pt") == b"xxxx"


def test_training_reads_a_mount_and_only_what_it_needs(slurm, user, fake):
    fake.put_all({"data/x": "x", "data/unused": "u"})
    (job,) = follow(slurm, "Training on more data than the disk holds")
    assert job.wait().state == "COMPLETED"
    assert fake.get(f"run-{job.id}/1.pt") == b"x" and fake.landed[-1] == f"run-{job.id}.done"
    assert not fake.requests("GetObject", "data/unused")


def test_a_zarr_store_reaches_the_sites_server_with_its_metadata_last(own_slurm, user, new_fake):
    fake = new_fake()
    user.write(user.home / ".aws/credentials",
               f"[site]\naws_access_key_id = {fake.server.access_key}\n"
               f"aws_secret_access_key = {fake.server.secret_key}\n")
    slurm = own_slurm(plugin_arguments=(f"endpoint={fake.server.endpoint}",))
    (job,) = follow(slurm, "Zarr to a site's S3")
    assert job.wait().state == "COMPLETED"
    assert len(fake.landed) == 12 and fake.landed[-1] == "rain.zarr/.zmetadata"


def test_small_files_pass_from_job_to_job_as_one_object(slurm, user, fake):
    jobs = follow(slurm, "A million small files as one archive")
    assert [job.wait().state for job in jobs] == ["COMPLETED"] * 2
    assert fake.keys() == ["tiles.tar.zst"]
    assert user.read("labels.txt").split() == [str(n) for n in range(1, 301)]


def test_a_job_stages_on_a_cluster_without_the_plugin(own_slurm, fake):
    fake.put_all(named("input.dat"))
    (job,) = follow(own_slurm(plugin=False), "With no admin's help")
    assert job.wait().state == "COMPLETED"
    assert fake.landed[-2:] == [f"results/{job.id}/final.dat", f"results/{job.id}.done"]
