"""Kept outputs move off a node that needs their space, and can be listed, dropped and found."""

import json
import subprocess

import pytest
from sandbox import disks, layout
from sandbox.process import call, wait_until, with_mounts
from support.fake_s3 import faults
from support.files import MIB, named, noise, tree
from support.nodes import names, on, own, writes_own
from support.shell import STAGE_OUT_FAILED, USAGE, says, writes
from support.slurm import Slurm, directories, final_token, kept, wait_until_clean

NOTHING_KEPT, NO_SPACE = 66, 75
FILLS = 'cat /dev/zero >"$STAGE_DIR/out/filler"'
FILLS_INODES = 'cd "$STAGE_DIR/out"; seq 9000 | xargs touch 2>/dev/null'


def keep(slurm, size, *options):
    return slurm.run("--stage-out=result", *options, status=1,
                     script=f'head -c {size} /dev/zero >"$STAGE_DIR/result"; exit 1')


def moved(user, job, below=""):
    return [path for path in (user.dir / below).glob(f"sstage-kept.{user.user.uid}/{job.id}.*")
            if path.suffix != ".unfinished"]


def needs(slurm, other_user, size):
    other_user.write("input", noise(size * MIB))
    return Slurm(slurm.cluster, other_user).run("--stage-in=input")


def wait_for_syslog(job, *words):
    """Clusters share the syslog and job ids, so `words` must tell them apart."""
    wait_until(lambda: any(all(str(word) in line for word in (f"job={job.id} ", *words))
                           for line in layout.SYSLOG.read_text(errors="replace").splitlines()),
               f"syslog to say {words}")


def scratch(slurm, user, *options, status=0):
    """`sstage scratch`, as root on the first node."""
    node = slurm.cluster.nodes[0]
    result = subprocess.run(
        [*with_mounts({layout.NODE_DISK: node.disk, layout.NODE_RUN: node.run}), "sstage",
         "scratch", *options], env=user.env, text=True, capture_output=True)
    user.observe(result.stdout + result.stderr)
    assert result.returncode == status
    return result.stdout + result.stderr


def test_the_oldest_moves_for_another_users_input_and_is_followed(own_slurm, user, other_user):
    """T2"""
    slurm = own_slurm(disk_size="32m", accounting=True)
    user.mkdir("project")
    older = slurm.run("--chdir=project", "--stage-out=result,to=late/result", status=75, script=(
        'head -c 10M /dev/zero >"$STAGE_DIR/result"; touch late'))
    newer = keep(slurm, "10M")
    needs(slurm, other_user, 15)
    wait_until_clean(older)
    (place,) = moved(user, older, "project")
    assert set(kept(newer)) == {"result"} and place.parent.stat().st_mode & 0o777 == 0o700
    wait_until(lambda: says(older.log, "space", "was needed", place), "the log to name the place")
    wait_until(lambda: "kept=work-dir" in final_token(older), "the token to follow")
    assert f"moved to {place}/data" in user.sstage("report", older.id).stdout
    assert json.loads(user.sstage("report", "--json", older.id).stdout)["jobs"][0]["moved"] == [
        str(place)]
    assert not [name for name in user.staged("--stage-in=.") if "sstage-kept" in name]

    assert "until" not in user.sstage("recover", older.id, status=STAGE_OUT_FAILED).stderr
    (user.dir / "project/late").unlink()
    assert "starting a job" not in user.sstage("recover", older.id).stderr
    assert user.tree("project/late") == {"result": bytes(10 * MIB)} and not place.parent.exists()


@pytest.mark.parametrize("script", [FILLS, FILLS_INODES], ids=["bytes", "inodes"])
def test_a_job_that_filled_the_disk_moves_as_it_ends(own_slurm, user, other_user, script):
    """T2. No record stays on the node, so nothing can expire them."""
    slurm = own_slurm(disk_size="32m")
    job = slurm.submit("--stage-out=out/", script=script).wait()
    wait_until_clean(job)
    needs(slurm, other_user, 20)
    (place,) = moved(user, job)
    assert tree(place / "data/out") and not list((job.node.scratch / "kept").iterdir())
    assert "starting a job" not in user.sstage("recover", job.id, "--discard").stderr
    assert not place.parent.exists()


def test_everything_moves_if_everything_stays(own_slurm, user, other_user):
    """T2"""
    slurm = own_slurm(disk_size="32m")
    job = slurm.run("--stage-out=result", status=STAGE_OUT_FAILED, script=(
        'cd "$STAGE_DIR"; head -c 16M /dev/zero >results; touch {1..1100}'))
    needs(slurm, other_user, 20)
    user.sstage("recover", job.id, "--to=copy")
    assert len(user.tree("copy")) == 1101


def test_a_full_destination_loses_nothing_and_the_next_moves(own_slurm, user, other_user,
                                                             small_disk):
    """T2"""
    slurm = own_slurm(disk_size="32m")
    home = small_disk("small", "1m")
    stuck, movable = keep(slurm, "10M", f"--chdir={home}"), keep(slurm, "10M")
    needs(slurm, other_user, 15)
    assert kept(stuck) == {"result": bytes(10 * MIB)} and moved(user, movable)
    wait_for_syslog(stuck, home, "no space")
    wait_until(lambda: says(stuck.log, "could not move", "no space", f"{stuck.id} --discard",
                            "--to=DEST"), "the log to say why")


def test_a_destination_that_hangs_holds_up_nobody(own_slurm, user, other_user):
    """T2. A job's own stall-timeout= stops its move, and the asking job's ends the wait for it."""
    slurm = own_slurm(disk_size="32m")
    home = user.mkdir("frozen")
    disks.mount_small(home, "32m")
    user.user.own(home)
    try:
        slurm.cluster.set_plugin_arguments("stall-timeout=1s")
        stuck = keep(slurm, "10M", f"--chdir={home}", "--output=../log")
        slurm.cluster.set_plugin_arguments("stall-timeout=6s")
        movable = keep(slurm, "10M")
        if subprocess.run(["fsfreeze", "--freeze", home]).returncode != 0:
            pytest.skip("needs a file system that can be frozen")
        try:
            needs(slurm, other_user, 15)
            wait_for_syslog(stuck, home, "no progress")
            user.sstage("recover", stuck.id, "--to=copy")
        finally:
            call("fsfreeze", "--unfreeze", home)
    finally:
        disks.unmount(home)
    assert user.tree("copy") == {"result": bytes(10 * MIB)} and moved(user, movable)


def test_recover_follows_a_job_of_which_only_one_node_has_moved(own_slurm, user, fake):
    """T2"""
    slurm = own_slurm(nodes=2, disk_size="32m", plugin_arguments=("min-free=24M",))
    first, second = names(slurm)
    fake.on("PutObject|UploadPart", faults.denied)
    job = slurm.run("--nodes=2", "--stage-out=a/,to=s3://bucket/a/", status=STAGE_OUT_FAILED,
                    script=writes_own("a") + on(second, "head -c 7M /dev/zero >a/large"))
    wait_until_clean(job, slurm.cluster.nodes[1])
    assert f"{first}+work-dir" in user.sstage("report", job.id).stdout
    told = user.sstage("recover", job.id, "--to=copy").stderr
    assert f"starting a job on {first}\n" in told
    assert set(user.tree("copy")) == {f"{first}/a/{first}", f"{second}/a/{second}",
                                      f"{second}/a/large"}
    fake.heal()
    user.sstage("recover", job.id)
    assert fake.contents() == own(names(slurm), "a") | {"a/large": bytes(7 * MIB)}
    assert not list(user.dir.glob("sstage-kept.*"))


def test_discard_frees_what_a_copy_leaves_but_not_a_running_jobs(slurm, user):
    """T3"""
    job = slurm.run("--stage-out=result", script=f"{writes('result', 'litter')}exit 1", status=1)
    assert says(user.sstage("recover", job.id, "--to=copy").stderr, "space", f"{job.id} --discard")
    for other in ("--to=copy", "--delete", "--delete=no"):
        user.sstage("recover", job.id, "--discard", other, status=USAGE)
    user.sstage("recover", job.id, "--discard")
    assert not list(job.node.scratch.glob(f"jobs/{job.id}.*/data/*"))
    user.sstage("recover", job.id, "--to=again", status=NOTHING_KEPT)

    running = slurm.start("--stage-out=result", script=writes("result"))
    assert says(user.sstage("recover", running.id, "--discard", status=STAGE_OUT_FAILED).stderr,
                "still running")
    assert kept(running) == named("result")


def test_discard_takes_a_directory_of_run_and_no_other(user):
    """T3"""
    user.stage("--stage-out=result", script=f"{writes('result')}exit 1", status=1)
    user.sstage("recover", *user.left_in_scratch(), "--discard")
    user.write("other/data/a", "a")
    user.sstage("recover", "./other", "--discard", status=NOTHING_KEPT)
    assert user.left_in_scratch() == [] and user.tree("other") == {"data/a": b"a"}


def test_discard_works_in_rescue_dir(own_slurm, user):
    """T3"""
    shelter = user.mkdir("shelter")
    job = keep(own_slurm(plugin_arguments=(f"rescue-dir={shelter}",)), "1")
    assert "starting a job" not in user.sstage("recover", job.id, "--discard").stderr
    assert list(shelter.iterdir()) == []


def test_root_lists_clears_and_checks_a_node(own_slurm, user, other_user, small_disk):
    """T3"""
    slurm = own_slurm(disk_size="32m")
    home = small_disk("small", "1m")
    movable, stuck = keep(slurm, "4M"), keep(slurm, "8M", f"--chdir={home}")
    other_user.write("input", noise(2 * MIB))
    bob = Slurm(slurm.cluster, other_user)
    bob.run("--stage-in=input,cache")
    running = slurm.adopt(bob.start("--stage-chdir", script="head -c 3M /dev/zero >work"))

    def sizes(text):
        rows = [line.split() for line in text.splitlines() if line.startswith(("alice", "bob"))]
        return {row[0]: [int(float(size)) * (unit == "MiB")
                         for size, unit in zip(row[1:7:2], row[2:7:2])] for row in rows}

    assert sizes(scratch(slurm, user)) == {"alice": [0, 12, 0], "bob": [3, 0, 2]}
    user.sstage("scratch", status=USAGE)
    scratch(slurm, user, "--discard", status=USAGE)
    for setting, status in (("min-free=24M", 0), ("min-free=30M", NO_SPACE), ("helper=/none", 1)):
        slurm.cluster.set_plugin_arguments(setting)
        scratch(slurm, user, "--check", status=status)
    slurm.cluster.set_plugin_arguments()

    assert sizes(scratch(slurm, user, "--clear", status=1)) == {"alice": [0, 8, 0],
                                                                "bob": [3, 0, 0]}
    assert tree(moved(user, movable)[0] / "data") == {"result": bytes(4 * MIB)}
    scratch(slurm, user, "--clear", status=1)
    assert stuck.log.count("could not move") == 1
    scratch(slurm, user, "--clear", "--discard")
    assert not directories(stuck) and set(kept(running)) == {"work"}


def test_nothing_expires_under_a_recover_that_waits(own_slurm, user):
    """T4"""
    slurm = own_slurm()
    job = keep(slurm, "1")
    recover = user.start("sstage", "recover", job.id, "--to=copy", "--", "--hold")
    waiting = wait_until(lambda: slurm.cluster.admin("squeue", "-ho%i"), "recover to be queued")
    (record,) = (job.node.scratch / "kept").iterdir()
    call("touch", "--date=1 minute ago", record)
    overdue = record.stat().st_mtime
    wait_until(lambda: slurm.run() and record.stat().st_mtime > overdue, "the sweep")
    slurm.cluster.admin("scontrol", "release", waiting.strip())
    assert user.finish(recover).returncode == 0 and user.tree("copy") == {"result": b"\0"}


def test_report_gives_the_hint_that_a_full_log_could_not(slurm, user, small_disk):
    """T11"""
    home = small_disk("small", "1m")
    job = slurm.run(f"--chdir={home}", "--stage-out=result", status=STAGE_OUT_FAILED, script=(
        f"{writes('result')}cat /dev/zero >filler 2>/dev/null || yes || true"))
    final_token(job)
    assert "sstage recover" not in job.log
    assert f"to finish the stage-out: sstage recover {job.id}" in user.sstage(
        "report", job.id).stdout
    (home / "filler").unlink()
    user.sstage("recover", job.id)
    assert (home / "result").read_text() == "result"
