"""The jobs that slurm-stage exists for, from sbatch to sacct."""

import os

import pytest
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import GIB, MIB, named, noise, sha256, tree
from support.shell import STAGE_OUT_FAILED, says, writes
from support.slurm import token

# The lesser sizes still make several pages of a listing, and many parts.
MANY, HUGE = (10_000, GIB) if os.environ.get("STAGE_FULL_SIZE") else (2100, 160 * MIB)
TWENTY = [f"part-{number:02}" for number in range(20)]
WRITE_TWENTY_AND_A_SEMAPHORE = writes(*(f"out/{name}" for name in TWENTY), "READY")
TWENTY_THEN_A_SEMAPHORE = ("--stage-out=out/,to=s3://bucket/results/",
                           "--stage-out=READY,to=s3://bucket/results/READY")


@pytest.mark.slow
def test_a_job_stages_many_objects_a_huge_one_and_a_directory_in_and_results_out(
        slurm, user, bucket):
    small = {f"{n % 100}/{n}": noise(100 + n % 2000, seed=n) for n in range(MANY)}
    bucket.put_all(small, "small/")
    huge, block = user.write("huge", b""), noise(MIB)
    with huge.open("wb") as file:
        for number in range(HUGE // MIB):
            file.write(number.to_bytes(8, "big") + block[8:])
    bucket.put("huge", huge)
    shared = user.write_all(named("a", "deep/b", ".hidden"), below="shared")

    job = slurm.run(
        "--comment=My Own comment", "--stage-chdir", f"--stage-in={bucket.url}/small/",
        f"--stage-in={bucket.url}/huge", f"--stage-in={user.dir}/shared",
        "--stage-out=results/,to=back", f"--stage-out=huge,to={bucket.url}/out/huge",
        f"--stage-out=shared,to={bucket.url}/out/shared/",
        script="mv small results/; cp -r shared results/", timeout=900)

    assert user.tree("back/small") == small
    assert user.tree("back/shared") == bucket.contents("out/shared/") == shared
    assert sha256(bucket.open("out/huge")) == sha256(huge.open("rb"))
    wait_until(lambda: job.accounted("State") == "COMPLETED", "the job to reach accounting")
    comment = job.accounted("Comment")
    assert comment.startswith("My Own comment")
    fields = token(comment)
    assert (fields["in"], fields["in_files"], fields["out"]) == ("ok", str(MANY + 4), "ok")
    assert int(fields["in_bytes"]) == HUGE + sum(map(len, [*small.values(), *shared.values()]))


def test_a_semaphore_follows_its_files_into_a_crowded_prefix_without_a_listing(slurm, fake):
    fake.prefill("results/old-", 50_000)
    fake.on("PutObject", faults.delay(0.5), key="results/part-07")  # Time to overtake.
    slurm.run(*TWENTY_THEN_A_SEMAPHORE, script=WRITE_TWENTY_AND_A_SEMAPHORE)

    assert not fake.requests("List*")
    assert sorted(fake.landed[:-1]) == [f"results/{name}" for name in TWENTY]
    (semaphore,) = fake.requests("PutObject", "results/READY")
    assert all(put.answered < semaphore.arrived for put in fake.requests("PutObject", "*/part-*"))


def test_one_refused_file_withholds_the_semaphore_and_the_next_job_and_keeps_the_files(
        slurm, user, fake):
    fake.prefill("results/old-", 50_000)
    fake.on("PutObject", faults.denied, key="results/part-07")
    job = slurm.submit(*TWENTY_THEN_A_SEMAPHORE,
                       script=f'echo "$STAGE_DIR" >where\n{WRITE_TWENTY_AND_A_SEMAPHORE}')
    follower = slurm.submit(f"--dependency=afterok:{job.id}", script="touch followed")
    job.wait()

    assert (job.state, job.exit_status) == ("FAILED", STAGE_OUT_FAILED)
    assert says(job.log, "part-07", "AccessDenied")
    assert "results/READY" not in fake.objects
    wait_until(lambda: follower.field("Reason") == "DependencyNeverSatisfied", "Slurm to give up")
    assert not user.exists("followed")
    stage_dir = user.read("where").strip()
    assert tree(job.node.outside(stage_dir)) == named("READY", *(f"out/{n}" for n in TWENTY))
    assert stage_dir in job.log and job.node.name in job.log


def test_an_afterok_job_finds_the_outputs_of_the_job_before_it(slurm, user, bucket):
    first = slurm.submit(f"--stage-out=a,to={bucket.url}/a", script=writes("a"))
    second = slurm.submit(f"--dependency=afterok:{first.id}", f"--stage-in={bucket.url}/a",
                          script='cp "$STAGE_DIR/a" copy')
    assert first.wait().state == "COMPLETED"
    assert second.wait().state == "COMPLETED"
    assert user.read("copy") == "a"


ZARR_DATASET = """\
import os, sys
os.environ["ZARR_DEFAULT_ZARR_FORMAT"] = "2"  # The one with .zmetadata.
import numpy, xarray
values = numpy.arange(6000.0).reshape(20, 300)
dataset = xarray.Dataset({"rain": (("day", "x"), values)}, {"day": range(20)}, {"title": "é"})
"""


@pytest.mark.slow
def test_a_zarr_store_goes_out_with_its_metadata_last_and_comes_back_equal(slurm, user, fake):
    user.write("write.py", ZARR_DATASET + 'dataset.to_zarr(sys.argv[1], consolidated=True,'
               ' encoding={"rain": {"chunks": (5, 100)}})')
    user.write("check.py", ZARR_DATASET + "xarray.testing.assert_identical("
               "xarray.open_zarr(sys.argv[1], consolidated=True, chunks=None), dataset)")

    slurm.run("--stage-out=w.zarr,to=s3://bucket/w.zarr",
              "--stage-out=w.zarr/.zmetadata,to=s3://bucket/w.zarr/.zmetadata",
              script='/usr/bin/python3 write.py "$STAGE_DIR/w.zarr"')
    (metadata,) = fake.requests("PutObject", "w.zarr/.zmetadata")
    others = [put for put in fake.requests("PutObject") if put is not metadata]
    assert len(others) > 12 and all(put.answered < metadata.arrived for put in others)

    slurm.run("--stage-in=s3://bucket/w.zarr,env=STORE",
              script='/usr/bin/python3 check.py "$STORE"')
