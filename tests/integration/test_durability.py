"""What a job records outlasts a full disk and a power cut, and its ending a controller's outage."""

import re

import pytest
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import named
from support.shell import STAGE_OUT_FAILED, says, writes
from support.slurm import until_exists

RULES = ("--stage-out=data/,to=s3://bucket/data/", "--stage-out=index,to=s3://bucket/index",
         "--stage-done=s3://bucket/done")
FILL_THE_DISK = 'cat /dev/zero >"$STAGE_DIR/filler" || true\n'


def start_watching_syncs(user, *arguments):
    # The leak check cannot run in a traced process.
    user.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    user.write("syncs", "")
    return user.start("strace", "-f", "--seccomp-bpf", "-y", "-e", "trace=fsync", "-o", "syncs",
                      "sstage", *arguments)


def synced(user):
    return set(re.findall(r"fsync\(\d+<(.*?)>", user.read("syncs")))


def test_the_jobs_records_are_synced_while_its_script_runs(user):
    process = start_watching_syncs(user, *user.run_arguments(
        "--stage-out=a,optional", script=": >up; until [ -e go ]; do sleep 0.1; done"))
    user.wait_for("up")
    (directory,) = user.left_in_scratch()
    wanted = {f"{directory}/job.json", f"{directory}/journal", str(directory), str(user.scratch)}
    wait_until(lambda: wanted <= synced(user), "the records to be synced", timeout=60)
    user.write("go", "")
    assert user.finish(process).returncode == 0


def test_resuming_syncs_the_directories_of_files_that_had_landed(user):
    user.stage("--stage-out=data/", status=STAGE_OUT_FAILED, script=(
        f"{writes('data/early/a')}sstage push data/\n{writes('data/late/b')}"
        "mkdir -m 555 data/late"))
    (user.dir / "data/late").chmod(0o755)
    landed = (user.dir / "data/early/a").stat()
    assert user.finish(start_watching_syncs(
        user, "recover", *user.left_in_scratch())).returncode == 0
    assert f"{user.dir}/data/early" in synced(user)
    assert (user.dir / "data/early/a").stat().st_ctime_ns == landed.st_ctime_ns


def test_moved_outputs_are_synced_before_the_nodes_copy_goes(slurm, user):
    """R24. The move to rescue-dir is the same code."""
    user.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    user.write("work", f"{writes('result')}exit 1")
    slurm.run(status=1, script=(
        f"TMPDIR={user.scratch} strace -f --seccomp-bpf -y -o calls "
        "-e trace=fsync,rename,renameat,renameat2,unlinkat "
        "sstage run --stage-out=result -- bash -e work"))
    (place,) = user.dir.glob("sstage.*")
    after_rename = user.read("calls").split(f'"{place}"')[1]
    before_removal, _ = after_rename.split('"result"', 1)
    assert str(user.dir) in re.findall(r"fsync\(\d+<(.*?)>", before_removal)


def fill_disk_and_fail(user, fake, small_disk, count):
    user.scratch = small_disk("disk", "16m")
    fake.on("PutObject", faults.denied, key="index")
    result = user.stage(*RULES, status=STAGE_OUT_FAILED, script=(
        f'{writes("index")}cd "$STAGE_DIR/data"; seq -f "%0200g" {count} | xargs touch\n'
        f"{FILL_THE_DISK}"))
    fake.heal()
    (directory,) = user.left_in_scratch()
    return directory, says(result.stderr, "to finish the stage-out")


def test_a_job_that_fills_the_disk_still_records_how_far_it_came(user, fake, small_disk):
    directory, is_offered = fill_disk_and_fail(user, fake, small_disk, 100)
    user.sstage("recover", directory)
    assert is_offered and fake.landed[100:] == ["index", "done"]


def test_files_that_a_full_disk_left_unrecorded_get_no_marker(user, fake, small_disk):
    directory, is_offered = fill_disk_and_fail(user, fake, small_disk, 500)
    assert not is_offered
    assert says(user.sstage("recover", directory, status=STAGE_OUT_FAILED).stderr, "too full")
    user.sstage("recover", directory, "--to=copy")
    assert user.tree("copy") == named("index") and "done" not in fake.keys()


def test_an_output_that_a_stopped_script_never_made_fails_the_run(user):
    """Being told to stop excuses the output, but exit status 0 would say that it was delivered."""
    result = user.stage("--stage-out=absent,when=always", status=STAGE_OUT_FAILED,
                        script="trap 'exit 0' TERM; kill $PPID; while :; do sleep 0.1; done")
    assert says(result.stderr, "absent, passed over")


@pytest.mark.slow
def test_a_script_that_ends_in_a_controller_outage_is_delivered_after_it(own_slurm, user, fake):
    slurm = own_slurm(settings={"MessageTimeout": "2"})
    job = slurm.start(*RULES, script=writes("data/a", "index"), then=until_exists("go"))
    slurm.cluster.daemons["slurmctld"].stop()
    try:
        user.write("go", "")
        wait_until(lambda: says(user.read(f"slurm-{job.id}.out"), "waiting for Slurm's controller"),
                   "the agent to miss the controller")
        assert fake.landed == []
    finally:
        slurm.cluster.start_controller()
    assert (job.wait().state, job.exit_status) == ("COMPLETED", 0)
    assert fake.landed == ["data/a", "index", "done"]


def test_a_rule_that_the_script_adds_is_synced_before_it_replaces_the_record(user):
    """R24"""
    process = start_watching_syncs(user, *user.run_arguments(script="sstage out a,optional"))
    assert user.finish(process).returncode == 0
    assert any(path.endswith("/job.json.new") for path in synced(user))
