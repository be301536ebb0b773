"""The cache under the plugin: who shares an entry, and who hears of it."""

from pathlib import Path

from sandbox.process import wait_until
from support.cache import agent_of, cached, checks, downloads, entries, kill_agent, cache_dir
from support.fake_s3 import faults
from support.files import MIB, named, noise
from support.nodes import THREE, everywhere
from support.shell import says
from support.slurm import Slurm, final_token, kept, token, wait_until_clean


def wait_for_lookups(fake, count):
    wait_until(lambda: len(fake.requests("HeadObject")) >= count, f"{count} tasks to want the file")


def is_stopped(pid):
    return "State:\tT" in Path(f"/proc/{pid}/status").read_text()


def test_sixteen_tasks_that_start_together_download_once(own_slurm, fake):
    slurm = own_slurm(disk_size="32m")
    fake.put("ref", data := noise(8 * MIB))
    hold = fake.hold("GetObject")
    array = slurm.submit("--array=1-16", *cached("ref"), script=checks({"ref": data}))
    wait_for_lookups(fake, 16)
    hold.release()
    array.wait()
    assert {array.task(index).state for index in range(1, 17)} == {"COMPLETED"}
    assert downloads(fake) == 1


def test_one_waiter_takes_over_when_the_downloader_is_killed_halfway(own_slurm, fake):
    slurm = own_slurm(disk_size="32m")
    fake.put("ref", data := noise(8 * MIB))
    slurm.cluster.set_plugin_arguments("stall-timeout=10m")
    stall = fake.on("GetObject", faults.Stall(), times=1).fault
    first = slurm.submit(*cached("ref"))
    stall.wait()
    array = slurm.submit("--array=1-15", *cached("ref"), script=checks({"ref": data}))
    wait_for_lookups(fake, 16)
    kill_agent(first)
    array.wait()
    assert {array.task(index).state for index in range(1, 16)} == {"COMPLETED"}
    assert downloads(fake) == 2


def test_one_waiter_takes_over_from_a_suspended_downloader(own_slurm, fake):
    slurm = own_slurm(plugin_arguments=("stall-timeout=2s",))
    fake.put("ref", data := noise(MIB))
    hold = fake.hold("GetObject")
    first = slurm.submit(*cached("ref"))
    hold.wait()
    slurm.cluster.admin("scontrol", "suspend", first.id)
    wait_until(lambda: is_stopped(agent_of(first)), "the downloader to stop")
    before = downloads(fake)
    hold.release()
    array = slurm.submit("--array=1-3", *cached("ref"), script=checks({"ref": data})).wait()
    assert {array.task(index).state for index in (1, 2, 3)} == {"COMPLETED"}
    assert downloads(fake) == before + 1


def test_a_slow_download_that_goes_on_is_waited_for(user, fake):
    fake.put("ref", noise(20 * MIB))
    first = user.start("sstage", *user.run_arguments("--max-bandwidth=2M", *cached("ref")))
    wait_until(lambda: downloads(fake), "the download to start")
    assert says(user.stage("--stall-timeout=1s", *cached("ref")).stderr, "from the cache")
    assert user.finish(first).returncode == 0


def test_each_user_has_a_cache_of_their_own_and_root_sees_all(own_slurm, user, other_user, fake):
    slurm = own_slurm()
    (node,) = slurm.cluster.nodes
    fake.put("a", "a")
    other_user.use(fake)
    slurm.run(*cached("a"))
    Slurm(slurm.cluster, other_user).run(*cached("a"))
    assert downloads(fake) == 2
    assert "Permission denied" in other_user.run("ls", cache_dir(node, user)).stderr
    assert user.run("srun", "sstage", "cache", "list").stdout.count("s3://bucket/a") == 1
    as_root = ["srun", "--chdir=/", "sstage", "cache"]
    assert slurm.cluster.admin(*as_root, "list").count("s3://bucket/a") == 2
    wait_until(lambda: not any((node.scratch / "jobs").iterdir()), "the jobs' links to go")
    assert slurm.cluster.admin(*as_root, "prune").count("removed 1 file") == 2
    assert entries(cache_dir(node, user)) == entries(cache_dir(node, other_user)) == {}


def test_three_nodes_each_cache_their_copy_and_the_token_counts_every_hit(slurm, fake):
    fake.put("a", data := noise(1000))
    slurm.run(THREE, *cached("a"))
    job = slurm.run(THREE, *cached("a"), script=everywhere(checks({"a": data}))
                    + 'sstage cp s3://bucket/a,cache "$STAGE_DIR/again"')
    assert downloads(fake) == 1
    assert says(job.log, "3 files from the cache")
    fields = token(final_token(job))
    assert (fields["cache_hits"], fields["cache_bytes"]) == ("4", "4000")


def test_a_failed_job_does_not_keep_a_cached_input_as_an_output(slurm, user):
    user.write("a", "a")
    job = slurm.run("--stage-in=.,cache", "--stage-out=.", "--stage-chdir", status=1,
                    script="printf new >new; exit 1")
    wait_until(lambda: kept(job) == named("new"), "all but the output to be removed")


def test_a_cached_input_is_not_sent_back_from_any_node(slurm, user):
    before = user.write("d/a", "a").stat()
    job = slurm.run(THREE, "--stage-in=d,cache", "--stage-out=.",
                    script=everywhere('sstage cp "$SLURM_SUBMIT_DIR/d/a,cache" twin; rm twin'))
    assert (user.dir / "d/a").stat().st_ctime_ns == before.st_ctime_ns
    wait_until_clean(job)
