"""What leaves the cache, when, and what never does."""

import pytest
from sandbox.process import wait_until
from support.cache import cached, checks, entries, free_bytes, idle_bytes, cache_dir
from support.files import KIB, MIB, named, noise
from support.shell import USAGE, says
from support.slurm import Slurm, kept, wait_until_clean


def put_noise(fake, size, *keys):
    fake.put_all(contents := {key: noise(size, key) for key in keys})
    return contents


def test_the_least_recently_used_entry_goes_whoever_owns_it(own_slurm, user, other_user, fake):
    alice = own_slurm(disk_size="32m", plugin_arguments=("cache-size=5M",))
    bob = Slurm(alice.cluster, other_user)
    other_user.use(fake)
    put_noise(fake, 2 * MIB, "a", "b", "c")
    for session, key in ((alice, "a"), (bob, "b"), (alice, "a"), (alice, "c")):
        wait_until_clean(job := session.run(*cached(key)))
    wait_until(lambda: not entries(cache_dir(job.node, other_user)), "bob's entry to go")
    assert set(entries(cache_dir(job.node, user))) == {"a", "c"}


def test_only_idle_cache_gives_way_to_another_users_stage_in(own_slurm, user, other_user, fake):
    alice = own_slurm(disk_size="32m", plugin_arguments=("cache-size=100%",))
    bob = Slurm(alice.cluster, other_user)
    data = put_noise(fake, 6 * MIB, "idle", "busy")
    failed = alice.run(*cached("idle"), "--stage-out=result", status=1,
                       script='cat "$STAGE_DIR/idle" >"$STAGE_DIR/result"; exit 1')
    wait_until(lambda: set(kept(failed)) == {"result"}, "all but the output to be removed")
    alice.start(*cached("busy"))
    other_user.write_all({"too-large": noise(26 * MIB), "fits": noise(15 * MIB)})

    job = bob.submit("--stage-in=too-large")
    wait_until(lambda: says(job.log, "waiting up to"), "the job to wait for space")
    job.cancel()
    job.wait()
    assert set(entries(cache_dir(job.node, user))) == {"idle", "busy"}
    bob.run("--stage-in=fits")
    assert set(entries(cache_dir(job.node, user))) == {"busy"}
    assert kept(failed) == {"result": data["idle"]}


def test_idle_cache_gives_way_to_the_writes_of_another_users_script(own_slurm, other_user, fake):
    alice = own_slurm(disk_size="32m", plugin_arguments=("cache-size=100%", "min-free=6M"))
    wait_until_clean(alice.run(*cached(*put_noise(fake, 4 * MIB, *"abcde"))))
    Slurm(alice.cluster, other_user).run("--stage-chdir", "--stage-out=none,optional", script="""
        for n in 1 2 3 4 5; do
            head -c 4M /dev/zero >checkpoint$n
            until (($(stat -f -c '%a * %S' .) >= 6 << 20)); do sleep 0.02; done
        done""")


def test_idle_cache_gives_way_before_a_writing_script_reaches_min_free(user, fake, small_scratch):
    small_scratch("64m")
    user.stage("--cache-size=100%", *cached(*put_noise(fake, 4 * MIB, *"abcdefghij")))
    user.stage("--cache-size=100%", "--min-free=1M", "--stage-chdir", script=f"""
        for n in 1 2 3 4 5; do head -c 4M /dev/zero >checkpoint$n; done
        until (($(ls {user.cache}/entries | wc -l) < 10)); do sleep 0.02; done""")


def test_jobs_that_evict_at_once_all_fit_and_spare_the_rest(user, fake, small_scratch):
    small_scratch("48m")
    user.write_all({f"old/{number}": noise(MIB, number) for number in range(36)})
    user.stage(bound := "--cache-size=100%", "--stage-in=old,cache")
    fake.put("d/a", noise(3 * MIB))
    hold = fake.hold("GetObject")
    runs = [user.start("sstage", *user.run_arguments(bound, "--stage-in=s3://bucket/d/"))
            for _ in range(8)]
    hold.wait(8)
    assert len(entries(user.cache)) >= 10
    hold.release()
    assert [user.finish(run).returncode for run in runs] == [0] * 8


def test_evictions_with_the_same_share_remove_it_once(user, fake):
    for key in put_noise(fake, 4 * KIB, *"abc"):
        user.stage(*cached(key))
    last_use, size, inodes = user.sstage("survey", user.cache).stdout.split()[:3]
    for _ in range(2):
        user.sstage("evict", user.cache, f"{size},{inodes},{last_use}")
    assert set(entries(user.cache)) == {"b", "c"}


@pytest.mark.slow
@pytest.mark.parametrize("bound", ["8M", "-8M"])
def test_a_job_reads_ten_times_the_disk_while_it_writes_checkpoints(own_slurm, user, fake, bound):
    slurm = own_slurm(disk_size="16m", plugin_arguments=(f"cache-size={bound}", "min-free=2M"))
    script = ""
    for number, (key, data) in enumerate(put_noise(fake, 5 * MIB, *map(str, range(32))).items()):
        script += (f"sstage cp s3://bucket/{key},cache shard\n{checks({'shard': data})}"
                   f"head -c 1M shard >checkpoint{number % 4}; rm shard\n")
    job = slurm.run("--stage-chdir", "--stage-out=checkpoint3", script=script)
    assert user.tree()["checkpoint3"] == data[:MIB] and "without caching" not in job.log
    wait_until(lambda: idle_bytes(cache_dir(job.node, user)) <= 8 * MIB, "the bound to hold")


def test_a_copy_pins_its_entry_until_it_is_deleted(user, fake):
    put_noise(fake, MIB, "a")
    result = user.stage("--stage-chdir", script="""
        sstage cp s3://bucket/a,cache a; sstage cache prune; rm a; sstage cache prune""")
    pinned, free = result.stdout.splitlines()
    assert "removed 0 files" in pinned and "removed 1 file" in free


def test_an_object_larger_than_the_cache_is_staged_without_caching(user, fake):
    data = put_noise(fake, 10 * MIB, "a")
    result = user.stage("--cache-size=1M", *cached("a"), script=checks(data))
    assert says(result.stderr, "s3://bucket/a", "without caching", "cache-size=")
    assert entries(user.cache) == {}


@pytest.mark.parametrize("bound", ["-10MB", "-10 MB", "10m", "30%"])
def test_each_spelling_of_the_bound_is_applied(user, fake, small_scratch, bound):
    small_scratch("32m")
    user.stage(f"--cache-size={bound}", *cached(*put_noise(fake, 2 * MIB, *"abcdefghijklm")))
    if bound.startswith("-"):
        assert 10 * MIB <= free_bytes(user.scratch) < 13 * MIB
    else:
        assert 7 * MIB < idle_bytes(user.cache) <= 10 * MIB


@pytest.mark.parametrize("bound", ["--40G", "40 parsecs", "140%", "-"])
def test_a_bound_that_makes_no_sense_is_refused_by_name(user, bound):
    assert says(user.stage(f"--cache-size={bound}", status=USAGE).stderr, "cache-size")


def test_idle_cache_gives_up_its_inodes(user, small_scratch):
    small_scratch("32m", inodes=512)
    for name in "ab":
        user.write_all(named(*(f"{name}/{number}" for number in range(150))))
    user.write_all(tree := named(*(f"c/{number}" for number in range(300))))
    user.stage("--stage-in=a,cache")
    user.stage("--stage-in=b,cache")
    assert user.staged("--stage-in=c") == tree


def test_a_cache_of_many_entries_gives_way_in_large_steps(user, fake, small_scratch):
    """Each eviction reads the whole cache, so one per file would be quadratic."""
    small_scratch("32m")
    user.write_all({f"d/{number}": bytes(4 * KIB) for number in range(1600)})
    user.stage("--stage-in=d,cache")
    fake.put("a", "a")
    user.stage(f"--min-free={free_bytes(user.scratch) // KIB}K", *cached("a"))
    assert 1400 < len(entries(user.cache)) <= 1551
