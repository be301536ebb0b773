"""The recipes of docs/workflows.md, run as printed, with the real workflow managers."""

import gzip
import os

import pytest
from sandbox.minio import tool
from support import manual
from support.fake_s3 import faults

SUBMITIT = (tool("").parent / "submitit").resolve()


def attempt(user, heading):
    """Unlike manual.type_in(), it lets the command fail."""
    (name, text), (_, command) = manual.blocks("workflows.md", heading)
    user.write(name, text)
    return user.run("bash", "-ec", command)


def fail_upload(fake, key):
    fake.on("PutObject", faults.denied, key=key)


if SUBMITIT.exists():
    @pytest.mark.parametrize("failing", [None, "stage-in", "stage-out"])
    def test_submitit_has_its_results_only_once_they_are_delivered(slurm, user, fake, failing):
        user.env["PYTHONPATH"] = str(SUBMITIT)
        fake.put_all({"texts/0": "banana", **({} if failing == "stage-in" else {"texts/1": "bob"})})
        if failing == "stage-out":
            fail_upload(fake, "counts/1")
        result = attempt(user, "submitit")
        assert fake.contents("counts/") == {"0": b"3", **({} if failing else {"1": b"2"})}
        if failing:
            assert "is FAILED" in result.stderr and f"sstage: {failing}" in result.stderr
        assert (result.returncode, result.stdout) == ((1, "") if failing else (0, "[3, 2]\n"))

# Installing it takes longer than CI has to spare, so tests/systems/snakemake does that.
if "STAGE_SNAKEMAKE" in os.environ:
    @pytest.mark.slow
    def test_snakemake_fails_with_a_transfer_and_then_runs_only_what_failed(slurm, user, fake):
        user.env["CI"] = "true"  # It then looks at its jobs every second.
        fake.put("reads/liver.fq", "L")
        fail_upload(fake, "packed/liver.fq.gz")
        assert attempt(user, "Snakemake").returncode == 1
        assert not user.tree("done") and not fake.keys("packed/")

        fake.heal()
        assert attempt(user, "Snakemake").returncode == 1
        assert list(user.tree("done")) == ["liver"]

        fake.put("reads/kidney.fq", "K")
        user.write("done/kidney", "")  # As a job leaves it that is killed just after its script.
        assert attempt(user, "Snakemake").returncode == 0
        assert {name: gzip.decompress(data) for name, data in fake.contents("packed/").items()} == {
            "liver.fq.gz": b"L", "kidney.fq.gz": b"K"}
        assert fake.landed.count("packed/liver.fq.gz") == 1
