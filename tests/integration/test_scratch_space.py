"""Staging never fills the disk, nor the job's memory where scratch is a tmpfs."""

import signal

from sandbox.process import wait_until
from support.cache import cached, checks, downloads
from support.files import KIB, MIB, named, noise
from support.shell import STAGE_IN_FAILED, says
from support.slurm import Slurm


def test_jobs_that_start_together_do_not_reserve_the_same_space(own_slurm, user, other_user,
                                                                fake):
    alice = own_slurm(disk_size="32m", plugin_arguments=("stall-timeout=10m",))
    bob = Slurm(alice.cluster, other_user)
    other_user.use(fake)
    fake.put("d/a", data := noise(12 * MIB))
    hold = fake.hold("GetObject")
    jobs = [session.submit("--stage-in=s3://bucket/d/", script=checks({"d/a": data}))
            for session in (alice, bob, alice, bob)]
    wait_until(lambda: sum(says(job.log, "waiting up to") for job in jobs) == 2
               and downloads(fake) == 2, "two jobs to wait, and two to download")
    hold.release()
    assert [job.wait().state for job in jobs] == 4 * ["COMPLETED"]


def test_the_space_of_a_suspended_job_goes_to_others_and_it_does_not_overrun_them(own_slurm, fake):
    slurm = own_slurm(disk_size="32m", plugin_arguments=("stall-timeout=1s", "min-free=4M"))
    fake.put("d/a", data := noise(15 * MIB))
    hold = fake.hold("GetObject")
    first = slurm.submit("--no-requeue", "--stage-in=s3://bucket/d/")
    hold.wait()
    slurm.cluster.admin("scontrol", "suspend", first.id)
    slurm.shell.write("a", data)
    slurm.cluster.set_plugin_arguments("min-free=4M")
    wait_until(lambda: slurm.submit("--stage-in=a").wait().exit_status == 0,
               "the reservation to lapse")
    slurm.start("--stage-in=a")
    hold.release()
    slurm.cluster.admin("scontrol", "resume", first.id)
    assert first.wait().exit_status == STAGE_IN_FAILED
    assert says(first.log, "stood still", "No space left in scratch")


def test_a_job_that_stood_still_goes_on_if_its_space_is_still_free(user, fake, small_scratch):
    small_scratch("16m")
    fake.put("d/a", data := noise(10 * MIB))
    hold = fake.hold("GetObject")
    first = user.start("sstage", *user.run_arguments(
        "--stall-timeout=1s", "--stage-in=s3://bucket/d/", script=checks({"d/a": data})))
    hold.wait()
    first.send_signal(signal.SIGSTOP)
    user.write("a", data)
    wait_until(lambda: user.run("sstage", *user.run_arguments("--stage-in=a")).returncode == 0,
               "the reservation to lapse")
    hold.release()
    first.send_signal(signal.SIGCONT)
    assert user.finish(first).returncode == 0


def test_a_reservation_ends_with_the_process_that_held_it(user, fake, small_scratch):
    small_scratch("16m")
    fake.put("d/a", data := noise(10 * MIB))
    hold = fake.hold("GetObject", times=1)
    first = user.start("sstage", *user.run_arguments(rule := "--stage-in=s3://bucket/d/"))
    hold.wait()
    user.stage("--stall-timeout=1s", rule, status=STAGE_IN_FAILED)
    first.kill()
    first.wait()
    user.stage(rule, script=checks({"d/a": data}))


def test_an_input_that_cannot_fit_fails_before_it_is_downloaded(user, fake, small_scratch):
    small_scratch("16m")
    fake.put("a", noise(14 * MIB))
    result = user.stage("--min-free=4M", *cached("a"), status=STAGE_IN_FAILED)
    assert says(result.stderr, "No space left", "14.0 MiB", "min-free=", "sstage cp")
    assert downloads(fake) == 0


def test_cp_in_a_job_leaves_min_free_alone(user, small_scratch):
    small_scratch("16m")
    user.write("a", noise(14 * MIB))
    result = user.stage("--min-free=4M", script='sstage cp a "$STAGE_DIR/a"', status=1)
    assert says(result.stderr, "No space left in scratch", "at least 14.", "the 4.0 MiB")


def test_too_many_files_fail_before_the_inodes_run_out(user, small_scratch):
    small_scratch("16m", inodes=128)
    user.write_all(named(*(f"d/{number}" for number in range(200))))
    result = user.stage("--stage-in=d", status=STAGE_IN_FAILED)
    assert says(result.stderr, "inodes", "need at least", "one archive")


def test_many_small_files_stop_at_min_free(user, small_scratch):
    small_scratch("8m")
    user.write_all({f"d/{number}": bytes(8 * KIB) for number in range(600)})
    result = user.stage("--min-free=4M", "--stage-chdir", script=f"""
        sstage cp --connections=1 {user.dir}/d d || stat -f -c '%a %S' .""")
    blocks, size = map(int, result.stdout.split())
    assert says(result.stderr, "No space left in scratch") and blocks * size > 3.9 * MIB


def test_a_tmpfs_scratch_counts_against_the_jobs_memory(own_slurm, user):
    slurm = own_slurm(scratch_size="1g")
    with user.write("a", b"").open("wb") as file:
        file.writelines(bytes(MIB) for _ in range(130))
    job = slurm.run("--mem=128M", "--stage-in=a", status=STAGE_IN_FAILED)
    assert says(job.log, "tmpfs", "128.0 MiB", "130.0 MiB", "--mem")


def test_shards_cached_on_a_tmpfs_do_not_use_up_the_jobs_memory(own_slurm, user, fake):
    slurm = own_slurm(scratch_size="1g")
    fake.put("shard", noise(15 * MIB))
    fake.objects |= {str(number): fake.objects["shard"] for number in range(20)}
    job = slurm.run("--mem=256M", "--stage-chdir", "--stage-out=none,optional", script="""
        for n in {0..19}; do sstage cp s3://bucket/$n,cache shard; rm shard; done
        sstage cache list""")
    assert job.log.count(" idle  ") < 10
