"""extract with cache: an archive is unpacked once, and the promises of both hold."""

import itertools
import os
import re
import signal

import pytest
from sandbox.process import wait_until
from support.archives import hard_link, link, packed, tar_entry, tar_of
from support.cache import cache_dir, checks, downloads
from support.fake_s3 import faults
from support.files import KIB, MIB, named, noise
from support.nodes import THREE, everywhere, names
from support.shell import STAGE_IN_FAILED, USAGE, says

FILES = named("a", "deep/er/b")
RULE = "--stage-in=s3://bucket/a.tar,extract,cache"
LINKED = f"{RULE},to=t"
IN_T = checks({f"t/{name}": content for name, content in FILES.items()})


def trees(cache):
    return [path for path in cache.glob("entries/*") if path.is_dir()]


def with_program(text):
    return tar_of(tar_entry("bin/up", f"#!/bin/sh\n{text}\n".encode(), mode=0o755))


@pytest.mark.parametrize("to", ["t", "."])
def test_a_cached_tree_is_what_extract_gives_but_read_only(user, to):
    user.write("a.tar", tar_of(tar_entry("d/run", b"x", mode=0o750, mtime=5), link("l", "d/run"),
                               hard_link("h", "d/run"), tar_entry("e", type=b"5", mode=0o750)))
    script = (f'cd "$STAGE_DIR/{to}"; find . -mindepth 1 -printf "%p %y %l\n" | sort;'
              "stat -c '%A %Y' d/run | tr w -; stat -c %A e | tr w -; cat l h")
    plain = user.stage(f"--stage-in=a.tar,extract,to={to}", script=script).stdout
    for is_warm in False, True:
        result = user.stage(f"--stage-in=a.tar,extract,cache,to={to}",
                            script=f"{script}; test ! -w h")
        assert result.stdout == plain and ("3 files from the cache" in result.stderr) == is_warm


def test_a_changed_source_is_noticed_unless_it_is_declared_immutable(user, place):
    rule = f"--stage-in={place.url}/a.tar,extract,cache"
    place.put_all({"a.tar": packed(FILES)})
    assert user.staged(f"{rule}=immutable") == FILES
    place.put_all({"a.tar": packed(named("new"))})
    assert user.staged(f"{rule}=immutable") == FILES
    assert user.staged(rule) == named("new")
    user.sstage("cache", "prune", f"--scratch={user.scratch}")
    assert not trees(user.cache)


def test_filters_and_digests_are_not_answered_by_another_rules_tree(user, fake):
    fake.put("a.tar", packed(FILES))
    assert user.staged(f"{RULE},include=a") == named("a")
    assert user.staged(RULE) == FILES
    assert says(user.stage(f"{RULE},sha256={'0' * 64}", status=STAGE_IN_FAILED).stderr, "SHA-256")
    for _ in range(2):
        assert says(user.stage(f"{LINKED},include=z", status=STAGE_IN_FAILED).stderr, "include=")


def test_a_tree_that_shares_its_directory_is_writable_and_is_not_sent_back(user, fake):
    fake.put_all({"a.tar": packed(FILES), "b.tar": packed(named("deep/c")), "x": "x"})
    both = "--stage-in=s3://bucket/*.tar,extract,cache,to=t"
    assert user.staged(both, "--stage-in=s3://bucket/x,to=t/deep/").keys() == {
        "t/a", "t/deep/er/b", "t/deep/c", "t/deep/x"}
    user.stage(LINKED, "--stage-out=t/,to=out/", script='printf i >"$STAGE_DIR/t/index"')
    assert user.tree("out")["index"] == b"i"
    user.stage("--stage-chdir", "--stage-in=s3://bucket/x",
               script=f"sstage cp s3://bucket/a.tar,extract,cache t\n{IN_T}")
    assert downloads(fake, "a.tar") == 1
    fake.put("b.tar", packed(named("a")))
    assert says(user.stage(both, status=STAGE_IN_FAILED).stderr, "both land on")


def test_links_into_and_out_of_the_tree_lead_where_they_would_without_the_cache(user, fake):
    fake.put_all({"a.tar": packed(FILES), "up.tar": tar_of(link("l", "../t/a"))})
    user.stage(LINKED, "--stage-in=s3://bucket/up.tar,extract,cache,to=u", "--stage-out=out/",
               "--stage-chdir", script="test -L t; cmp u/l t/a; ln -s ../t/a out/a")
    assert not (user.dir / "out/a").is_symlink() and user.tree("out") == named("a")


@pytest.mark.parametrize("harm", ["chmod u+w a; echo >a; chmod u-w a", "chmod u+x deep/er/b",
                                  "chmod u+w deep; touch deep/new; chmod u-w deep",
                                  "chmod u+w .; rm -f a; chmod u-w ."])
def test_a_job_cannot_spoil_the_tree_for_the_next(user, fake, harm):
    fake.put("a.tar", packed(FILES))
    user.stage(LINKED, script=f'cd "$STAGE_DIR/t"; touch new && exit 1; {harm}')
    result = user.stage(LINKED, script=f'{IN_T}test ! -e "$STAGE_DIR/t/deep/new"')
    assert says(result.stderr, "altered") and len(trees(user.cache)) == 1


def test_a_tree_stays_while_it_is_used_and_counts_against_the_limit(user, fake):
    for name in "ab":
        fake.put(f"{name}.tar", packed(FILES | {"large": noise(600 * KIB)}))
    cache = f"sstage cache %s --scratch={user.scratch}\n"
    result = user.stage(LINKED, script=cache % "prune" + cache % "list" + IN_T)
    assert re.search(r"in use .*/a.tar \(unpacked\)", result.stdout)
    user.stage("--cache-size=1M", LINKED.replace("a.tar", "b.tar"))
    result = user.stage("--cache-size=1M", LINKED.replace("a.tar", "b.tar"))
    assert says(result.stderr, "from the cache") and len(trees(user.cache)) == 1
    result = user.stage("--cache-size=100K", LINKED, script=IN_T)
    assert says(result.stderr, "without caching") and not trees(user.cache)


def test_a_damaged_archive_leaves_nothing(user, fake):
    fake.put("a.tar", packed(FILES)[:1024])
    assert says(user.stage(LINKED, status=STAGE_IN_FAILED).stderr, "cut short")
    assert not list(user.cache.glob("entries/*"))


def test_one_waiter_takes_over_from_a_killed_unpacking_whose_tree_can_be_evicted(user, fake):
    fake.put("a.tar", packed(files := FILES | {"large": noise(5 * MIB), "last": b"z"}))
    turns = itertools.count()
    stall = fake.on("GetObject", faults.Stall(), where=lambda _: next(turns) == 1).fault
    first = user.start("sstage", *user.run_arguments(f"{LINKED},connections=1"))
    stall.wait()
    wait_until(lambda: list(user.cache.glob("entries/*/large")), "a part of the tree")
    script = checks({f"t/{name}": content for name, content in files.items()})
    others = [user.start("sstage", *user.run_arguments(LINKED, script=script)) for _ in range(3)]
    wait_until(lambda: len(fake.requests("HeadObject")) >= 4, "all to want the archive")
    os.killpg(first.pid, signal.SIGKILL)
    results = [user.finish(other) for other in others]
    assert [result.returncode for result in results] == [0, 0, 0]
    assert sum("from the cache" in result.stderr for result in results) == 2
    user.sstage("cache", "prune", f"--scratch={user.scratch}")
    assert not list(user.cache.glob("entries/*"))


def test_setup_runs_once_in_the_place_where_jobs_find_the_tree(user, fake):
    fake.put("a.tar", with_program("echo setting up; pwd -P >place"))
    script = 'cd -P "$STAGE_DIR/t"; test "$(cat place)" = "$PWD"'
    logs = [user.stage(f"{LINKED},setup=bin/up", script=script).stderr for _ in range(2)]
    assert ["setting up" in log for log in logs] == [True, False]


def test_a_setup_that_fails_or_is_interrupted_leaves_no_tree(user, fake):
    fake.put("a.tar", with_program("exit 3"))
    for name, cause in ("bin/up", "status 3"), ("absent", "no such program"):
        assert says(user.stage(f"{LINKED},setup={name}", status=STAGE_IN_FAILED).stderr, cause)
    for rule in f"{LINKED},setup=../up", "--stage-in=a.tar,extract,setup=up":
        assert says(user.stage(rule, status=USAGE).stderr, "setup=")
    fake.put("a.tar", with_program(f"touch {user.dir}/began; exec sleep 600"))
    run = user.start("sstage", *user.run_arguments(f"{LINKED},setup=bin/up"))
    user.wait_for("began")
    run.terminate()
    assert user.finish(run).returncode != 0 and not trees(user.cache)


def test_the_nodes_that_lack_the_tree_read_the_source_once(slurm, fake):
    fake.put("a.tar", packed(FILES))
    slurm.run(f"--nodelist={names(slurm)[0]}", LINKED, script=IN_T)
    for cached in 2, 6:
        job = slurm.run(THREE, LINKED, script=everywhere(IN_T))
        assert says(job.log, f"{cached} files from the cache") and downloads(fake) == 2


def test_another_job_evicts_an_idle_tree_for_space(own_slurm, user, fake):
    slurm = own_slurm(disk_size="32m", plugin_arguments=("cache-size=100%",))
    fake.put_all({"a.tar": packed({"large": noise(14 * MIB)}), "b": noise(20 * MIB)})
    slurm.run(LINKED)
    cache = cache_dir(slurm.cluster.nodes[0], user)
    assert trees(cache)
    slurm.run("--stage-in=s3://bucket/b")
    assert not trees(cache)
