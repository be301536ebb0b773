"""R10: what a failed job wrote and no rule declared is kept, and gives way like idle cache."""

import signal

import pytest
from sandbox import layout
from sandbox.process import wait_until
from support.cache import cached, entries, free_bytes, cache_dir
from support.fake_s3 import faults
from support.files import MIB, named, noise, tree
from support.nodes import THREE, names, own, writes_own
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says, writes
from support.slurm import Slurm, directories, final_token, kept, token, wait_until_clean

NOTHING_KEPT = 66


def writes_large(name, size):
    return f'head -c {size} /dev/zero >"$STAGE_DIR/{name}"\n'


def fail(user, *rules, script, status=1):
    """Returns the directory that a failed `sstage run` keeps."""
    before = set(user.left_in_scratch())
    user.stage(*rules, script=f"{script}exit {int(status == 1)}", status=status)
    (directory,) = set(user.left_in_scratch()) - before
    return directory


def stage_in(user, size, *options, **expected):
    user.write("large", noise(size))
    return user.stage("--stage-in=large", *options, **expected)


def test_a_misspelt_output_is_kept_named_and_copied(slurm, user):
    """R10"""
    job = slurm.run("--stage-out=result.csv", script=f"{writes('results.csv')}exit 1", status=1)
    assert says(job.log, "keeping 1 file that no rule declared", "results.csv")
    assert says(job.log, f"sstage recover {job.id} --to=DEST") and "to finish" not in job.log
    told = user.sstage("recover", job.id, status=STAGE_OUT_FAILED).stderr
    assert says(told, "keeps 1 file", "no rule declared") and "expired" not in told
    user.sstage("recover", job.id, "--to=copy")
    assert user.tree("copy") == named("results.csv")


@pytest.mark.parametrize("trap", ["", "trap '' TERM"], ids=["by the agents", "by the epilogs"])
def test_a_cancelled_job_with_no_output_keeps_what_any_node_wrote(slurm, user, trap):
    """R10. The first node has nothing."""
    job = slurm.start(THREE, "--stage-chdir",
                      script=f"{writes_own('restart')}rm -r restart\n{trap}")
    job.cancel()
    assert token(final_token(job.wait()))["kept"] == "n1+n2+n3"
    told = user.sstage("recover", job.id, status=STAGE_OUT_FAILED).stderr
    user.sstage("recover", job.id, "--to=copy")
    for node in names(slurm)[1:]:
        assert says(job.log, "keeping", f"restart/{node}") and says(told, f"{node}: keeps 1 file")
        assert user.tree(f"copy/{node}") == own([node], "restart")


@pytest.mark.parametrize("ending, status", [("exit 3", 3), ("kill -9 $$", -signal.SIGKILL)])
def test_changed_inputs_and_filtered_files_stay_and_unchanged_inputs_go(user, fake, ending, status):
    """R10"""
    user.write_all(named("in/same", "in/changed", "in/locked/same"))
    fake.put_all(named("early", "late"))
    user.stage("--stage-in=in", *cached("early"), "--stage-out=out/,exclude=*.tmp,when=always",
               status=status, script=writes("out/a", "out/b.tmp", "closed/c") + f"""
        cd "$STAGE_DIR"; printf more >>in/changed; sstage cp s3://bucket/late,cache late
        chmod 555 in/locked; chmod 0 closed/c closed; {ending}""")
    user.sstage("recover", *user.left_in_scratch(), "--to=copy")
    assert user.tree("copy") == named("out/b.tmp", "closed/c") | {"in/changed": b"in/changedmore"}


def test_they_go_once_recover_has_made_the_job_a_success(user, fake):
    fake.on("PutObject", faults.denied)
    directory = fail(user, "--stage-out=a,to=s3://bucket/a", script=writes("a", "litter"),
                     status=STAGE_OUT_FAILED)
    assert tree(directory / "data") == named("a", "litter")
    fake.heal()
    assert says(user.sstage("recover", directory).stderr, "removing", "litter")
    assert user.left_in_scratch() == []


def test_they_stay_when_recover_only_delivers_a_failed_scripts_log(user, fake):
    fake.on("PutObject", faults.denied)
    directory = fail(user, "--stage-out=log,to=s3://bucket/log,when=always",
                     script=writes("log", "restart"))
    fake.heal()
    user.sstage("recover", directory)
    assert fake.keys() == ["log"] and tree(directory / "data") == named("restart")


@pytest.mark.slow
def test_they_give_way_to_another_users_stage_in_and_outputs_do_not(own_slurm, user, other_user):
    alice = own_slurm(disk_size="32m", accounting=True)
    bob = Slurm(alice.cluster, other_user)
    bare = alice.run("--stage-chdir", script=f"{writes_large('tmp', '8M')}exit 1", status=1)
    mixed = alice.run("--stage-out=result", status=1,
                      script=f"{writes('result')}{writes_large('tmp', '8M')}exit 1")
    other_user.write_all({"too-large": noise(31 * MIB), "fits": noise(25 * MIB)})
    bob.run("--stage-in=too-large", status=STAGE_IN_FAILED)
    assert set(kept(bare)) == {"tmp"} and set(kept(mixed)) == {"tmp", "result"}

    bob.run("--stage-in=fits")
    wait_until_clean(bare)
    told = user.sstage("recover", bare.id, "--to=copy", status=NOTHING_KEPT).stderr
    assert says(told, "space was needed", "1 file, 8.0 MiB") and "expired" not in told
    assert says(user.sstage("recover", mixed.id, "--to=copy").stderr, "space was needed")
    assert user.tree("copy") == named("result")


def test_they_give_way_to_the_writes_of_another_users_script(own_slurm, other_user):
    alice = own_slurm(disk_size="32m", plugin_arguments=("min-free=6M",))
    failed = alice.run("--stage-chdir", script=f"{writes_large('tmp', '20M')}exit 1", status=1)
    assert set(kept(failed)) == {"tmp"}
    Slurm(alice.cluster, other_user).run("--stage-chdir", script="""
        for n in 1 2 3 4 5; do
            head -c 4M /dev/zero >checkpoint$n
            until (($(stat -f -c '%a * %S' .) >= 6 << 20)); do sleep 0.02; done
        done""")
    wait_until_clean(failed)


def test_a_job_that_filled_the_disk_gives_it_back_at_once(own_slurm):
    job = own_slurm(disk_size="32m").run("--stage-out=result", status=1, script=(
        f'{writes("result")}cat /dev/zero >"$STAGE_DIR/filler"'))
    wait_until(lambda: [path.name for path in directories(job)[0].glob("data/*")] == ["result"],
               "the filler to go")


def test_a_run_that_filled_the_disk_gives_it_back_and_says_so(user, small_scratch):
    small_scratch("16m")
    result = user.stage(script='cat /dev/zero >"$STAGE_DIR/filler"', status=1)
    assert says(result.stderr, "space was needed") and free_bytes(user.scratch) > 13 * MIB


def test_they_and_the_cache_go_in_the_order_of_their_last_use(user, fake, small_scratch):
    small_scratch("32m")
    fake.put("a", noise(6 * MIB))
    older = fail(user, script=writes_large("tmp", "6M"))
    user.stage(*cached("a"))
    newer = fail(user, script=writes_large("tmp", "6M"))
    for size, remaining in ((15, (False, True, True)), (21, (False, False, True)),
                            (27, (False, False, False))):
        stage_in(user, size * MIB)
        assert (older.exists(), bool(entries(user.cache)), newer.exists()) == remaining
    assert says(user.sstage("recover", older, status=NOTHING_KEPT).stderr, "space was needed")


@pytest.mark.parametrize("bound", ["1M", "-28M"])
def test_cache_size_does_not_remove_them(own_slurm, user, fake, bound):
    slurm = own_slurm(disk_size="32m", plugin_arguments=(f"cache-size={bound}",))
    failed = slurm.run("--stage-chdir", script=f"{writes_large('tmp', '8M')}exit 1", status=1)
    fake.put_all({key: noise(MIB, key) for key in "abc"})
    job = slurm.run(*cached(*"abc"))
    wait_until(lambda: len(entries(cache_dir(job.node, user))) < 2, "the cache to be trimmed")
    assert set(kept(failed)) == {"tmp"}


@pytest.mark.slow
def test_nothing_gives_way_if_a_required_output_is_missing(user, small_scratch):
    small_scratch("32m")
    directory = fail(user, "--stage-out=result", script=writes_large("results", "16M"),
                     status=STAGE_OUT_FAILED)
    stage_in(user, 20 * MIB, "--stall-timeout=1s", status=STAGE_IN_FAILED)
    assert set(tree(directory / "data")) == {"results"}


@pytest.mark.slow
def test_nothing_gives_way_under_recover_and_the_next_job_does_instead(user, fake, small_scratch):
    small_scratch("32m")
    older = fail(user, script=writes_large("tmp", "8M"))
    newer = fail(user, script=writes_large("tmp", "8M"))
    upload = fake.hold("PutObject|UploadPart")
    recover = user.start("sstage", "recover", older, "--to=s3://bucket/copy")
    upload.wait()
    stage_in(user, 16 * MIB)
    assert not newer.exists()
    stage_in(user, 24 * MIB, "--stall-timeout=1s", status=STAGE_IN_FAILED)
    upload.release()
    assert user.finish(recover).returncode == 0 and fake.get("copy/tmp") == bytes(8 * MIB)


def test_runs_that_need_the_space_at_once_all_fit(user, fake, small_scratch):
    small_scratch("32m")
    fail(user, script='cd "$STAGE_DIR"; head -c 24M /dev/zero | split -b 8K -a 4\n')
    fake.put("a", noise(5 * MIB))
    runs = [user.start("sstage", *user.run_arguments("--stage-in=s3://bucket/a")) for _ in range(4)]
    assert [user.finish(run).returncode for run in runs] == [0] * 4


MOSTLY_TEMPORARY = f"""{writes('result', 'results.csv')}truncate -s 101M "$STAGE_DIR/tmp"; exit 1"""


def test_rescue_dir_takes_the_small_ones_and_the_rest_stay_on_the_node(own_slurm, user):
    shelter = user.mkdir("shelter")
    slurm = own_slurm(plugin_arguments=(f"rescue-dir={shelter}",))
    job = slurm.run("--stage-out=result", script=MOSTLY_TEMPORARY, status=1)
    assert says(job.log, f"sstage recover {job.id} --nodes={job.node.name} --to=DEST")
    assert says(user.sstage("recover", job.id, "--to=copy").stderr, "1 file", "stayed on")
    assert user.tree("copy") == named("result", "results.csv")
    user.sstage("recover", job.id, f"--nodes={job.node.name}", "--to=all")
    assert set(user.tree(f"all/{job.id}.0")) == {"result", "results.csv", "tmp"}


def test_run_in_a_job_brings_the_small_ones_near_the_top_home(slurm, user):
    node = slurm.cluster.nodes[0]
    temporary = user.mkdir(node.disk / user.base.name)
    user.write("work", 'mkdir -p "$STAGE_DIR/env/lib"; (cd "$STAGE_DIR/env/lib"; touch {1..1000})\n'
               + MOSTLY_TEMPORARY)
    job = slurm.run(f"--nodelist={node.name}", status=1, script=(
        f"TMPDIR={layout.NODE_DISK / user.base.name} sstage run -- bash -e work"))
    (place,) = user.dir.glob("sstage.*")
    moved = tree(place / "data")
    assert len(moved) == 1000 and named("result", "results.csv").items() <= moved.items()
    assert says(job.log, "too much to move", "3 files") and list(temporary.glob("*/data/tmp"))
