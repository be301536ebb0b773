"""--stage-report: a line of JSON for each file moved."""

import fcntl
import json
from pathlib import Path

from sandbox.process import wait_until
from support.fake_s3 import faults
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says, writes
from support.web import serving


def records(user, name):
    return [json.loads(line) for line in user.read(name).splitlines()]


def test_each_file_that_moved_has_a_record(slurm, user, fake):
    fake.put_all({"in/a": "1", 'in/d/"é\n': "22"})
    job = slurm.run("--stage-report=moved-%j", "--stage-in=s3://bucket/in/",
                    "--stage-out=out/,to=s3://bucket/out", script=writes("out/b"))
    *inputs, output = lines = records(user, f"moved-{job.id}")
    assert sorted((line["direction"], line["source"], line["bytes"]) for line in inputs) == [
        ("in", "s3://bucket/in/a", 1), ("in", 's3://bucket/in/d/"é\n', 2)]
    assert (output["direction"], output["target"]) == ("out", "s3://bucket/out/b")
    assert {(line["job"], line["node"]) for line in lines} == {(job.id, job.node.name)}


def test_jobs_that_share_the_file_append_under_a_lock(user):
    user.write("a", "a")
    with user.write("moved", "").open("a") as shared:
        fcntl.lockf(shared, fcntl.LOCK_EX)
        process = user.start("sstage", *user.run_arguments("--stage-report=moved", "--stage-in=a"))
        inode = f":{(user.dir / 'moved').stat().st_ino} "
        wait_until(lambda: any("->" in line and inode in line for line in
                               Path("/proc/locks").read_text().splitlines()), "the job to wait")
        assert user.read("moved") == ""
    assert user.finish(process).returncode == 0 and len(records(user, "moved")) == 1


def test_each_node_writes_a_file_of_its_own(slurm, user):
    user.write("a", "a")
    slurm.run("--nodes=2", "--stage-report=moved", "--stage-in=a")
    (first,), (other,) = (records(user, path.name) for path in sorted(user.dir.glob("moved*")))
    assert first["node"] != other["node"] and user.exists(f"moved.{other['node']}")


def test_a_record_holds_no_secret(user, fake, web):
    url = web(serving(b"a")).url
    user.stage("--stage-report=moved", "--stage-in=$URL", "--stage-out=a,to=s3://bucket/a",
               env={"URL": url.replace("//", "//me:hunter2@") + "/a?sig=0123abcd"})
    assert records(user, "moved")[0]["source"] == f"{url}/a"
    for secret in ("hunter2", "0123abcd", fake.server.secret_key):
        assert secret not in user.read("moved")


def test_a_file_that_did_not_land_has_no_record(user, fake):
    fake.on("PutObject", faults.denied, key="b")
    user.stage("--stage-report=moved", "--stage-out=a,to=s3://bucket/",
               "--stage-out=b,to=s3://bucket/", script=writes("a", "b"), status=STAGE_OUT_FAILED)
    assert [line["target"] for line in records(user, "moved")] == ["s3://bucket/a"]


def test_a_report_in_a_directory_that_goes_in_and_out_is_not_replaced(user):
    user.write("a", "a")
    user.stage("--stage-report=moved", "--stage-in=.", "--stage-out=.", script=writes("b"))
    assert [line["target"] for line in records(user, "moved") if line["direction"] == "out"] == [
        f"{user.dir}/b"]


def test_a_report_that_cannot_be_written_stops_the_job_before_its_script(user):
    result = user.stage("--stage-report=absent/moved", script="touch ran", status=STAGE_IN_FAILED)
    assert says(result.stderr, "--stage-report", "absent/moved") and not user.exists("ran")


def test_a_name_that_is_not_utf_8_leaves_the_line_valid(user):
    """T12"""
    user.stage("--stage-report=moved", "--stage-out=out/,to=back", "--stage-chdir",
               script=r"touch out/$'caf\xe9 \xc3\xa9\xc3'")
    line, = (user.dir / "moved").read_bytes().splitlines()
    assert json.loads(line.decode())["target"].endswith(r"back/caf\xe9 é\xc3")
