"""What a mount fetches and keeps, and the room that it takes. Bytes are counted at the server."""

import contextlib
import hashlib
import os
import shutil
import threading
from pathlib import Path

import pytest
from sandbox.process import wait_until
from support import loader
from support.cache import free_bytes, idle_bytes
from support.files import KIB, MIB, noise
from support.mounts import MountJob, fetched
from support.shell import STAGE_IN_FAILED
from support.stores import at_hand
from support.web import forward

MIXED = {"large": noise(20 * MIB + 1), "other": noise(3 * MIB, 1),
         **{f"d/{n:03}": noise(5 * KIB, n) for n in range(100)}}
MIXED_SIZE = sum(map(len, MIXED.values()))
COMPARE = 'diff -r expected "$DATA"'
LOADERS = [("processes", at_hand("minio", "swift")[0], 32, 10)]
if os.environ.get("STAGE_TORCH"):  # See tests/systems/loader.
    LOADERS = [("torch", store, 128, 40) for store in at_hand("minio", "azurite")]


@pytest.fixture
def mixed(user, fake):
    fake.put_all(user.write_all(MIXED, below="expected"))


@pytest.fixture
def unsanitized(user):
    """A sanitizer's own memory would hide ours."""
    for name in ("sstage", "sstage-mount"):
        shutil.copy(Path(os.environ["STAGE_UNSANITIZED_BUILD"], name), user.home)
    return [user.home / "sstage"]


def keys_fetched(fake):
    return {request.key for request in fake.requests("GetObject")}


@contextlib.contextmanager
def lowest_free_space(path):
    lowest, ended = [free_bytes(path)], threading.Event()

    def watch():
        while not ended.wait(0.002):
            lowest[0] = min(lowest[0], free_bytes(path))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield lowest
    finally:
        ended.set()
        thread.join()


@pytest.mark.parametrize("kind, server, disk, bound", LOADERS)
def test_shuffled_epochs_over_four_times_the_disk(user, open_store, small_scratch, web, kind,
                                                  server, disk, bound):
    """M2"""
    small_scratch(f"{disk}m")
    store, sent = open_store(server), []
    samples = (noise(2 * MIB + 1 if n % 8 == 0 else 293 * KIB, n) for n in range(8 * disk))
    files = {f"{n % 5}/{hashlib.md5(data).hexdigest()}": data for n, data in enumerate(samples)}
    store.put_all(files)
    size = sum(map(len, files.values()))
    assert size >= 4 * disk * MIB

    def count(request):
        reply = forward(request)
        sent.append(len(reply.body))
        return reply

    script = user.write("loader.py", Path(loader.__file__).read_text())
    with lowest_free_space(user.scratch) as lowest:
        job = MountJob(user, f"{store.url}/", f"--cache-size=-{bound}M",
                       env={"http_proxy": web(count).url})
        job.env["CHECKPOINT_SIZE"] = str(disk * MIB // 16)
        shares = []
        for epoch in range(3):
            assert int(job.run("/usr/bin/python3", script, kind, str(epoch), timeout=300)) == size
            shares.append(sum(sent) / size)
            sent.clear()
        job.end()
    print(f"{server}: hit rates {[f'{1 - share:.1%}' for share in shares]}, "
          f"lowest free space {lowest[0] / MIB:.1f} MiB")
    assert lowest[0] >= bound * MIB
    assert shares[0] > 0.99  # How much is fetched twice depends on the readers' timing.


def test_three_files_of_a_huge_bucket_cost_little_more_than_themselves(user, fake):
    fake.prefill("d/", 200_000)
    job = MountJob(user, "s3://bucket/d/")
    assert len(fake.record) <= 2
    assert job.bash('cd "$DATA"; cat 0000007 0100000 0199999') == "xxx"
    job.end()
    assert len(keys_fetched(fake)) == 3 and len(fake.record) <= 10


def test_files_that_are_read_in_order_get_the_next_ones_fetched(user, fake):
    fake.prefill("d/", 5000)
    job = MountJob(user, "s3://bucket/d/")
    job.bash('cd "$DATA"; cat 000010{0..9}')
    wait_until(lambda: {f"d/00001{n}" for n in range(10, 30)} <= keys_fetched(fake), "the next")
    job.end()
    assert len(keys_fetched(fake)) < 100


def test_shuffled_reading_gets_the_whole_tree_fetched_once(user, fake):
    for directory in "abc":
        fake.prefill(f"d/{directory}/", 60)
    job = MountJob(user, "s3://bucket/d/")
    names = "[f'{top}/{name}' for top, _, names in os.walk(DATA) for name in names]"
    job.python(f"for path in random.Random(0).sample({names}, 30): read(path)")
    wait_until(lambda: len(keys_fetched(fake)) == 180, "the others")
    job.python(f"for path in {names}: assert read(path) == b'x'")
    job.end()
    assert len(fake.requests("GetObject")) == 180


@pytest.mark.parametrize("was_read_whole", [False, True])
def test_random_reads_fetch_little_more_than_they_use(user, fake, was_read_whole):
    """M7"""
    fake.put_all(user.write_all({"a": noise(48 * MIB)}))
    job = MountJob(user, "s3://bucket/", "--cache-size=4M")
    if was_read_whole:
        job.bash('cmp a "$DATA/a"')
        fake.record.clear()
    job.python("""
        fd, expected = open_uncached("a"), read("a")
        for at in random.Random(0).sample(range(0, 47 * MIB, 4 * KIB), 100):
            assert os.pread(fd, 64 * KIB, at) == expected[at:at + 64 * KIB]""")
    job.end()
    assert fetched(fake) <= 4 * 100 * 64 * KIB


def test_many_readers_of_one_file_share_its_blocks(user, fake, mixed):
    """M7"""
    job = MountJob(user, "s3://bucket/")
    job.bash('seq 6 | xargs -P6 -I{} cmp expected/large "$DATA/large"')
    job.end()
    assert fetched(fake) < 1.2 * len(MIXED["large"])


@pytest.mark.parametrize("option", ["cache", "cache=immutable"])
def test_a_later_job_reuses_the_cache(user, fake, mixed, option):
    for _ in range(2):
        fake.record.clear()
        job = MountJob(user, "s3://bucket/", mount=f"mount,{option}")
        job.python("os.pread(open_uncached('large'), KIB, 9 * MIB)")
        job.bash(COMPARE)
        job.end()
    assert {request.operation for request in fake.record} == (
        {"ListObjectsV2"} if option == "cache" else set())


def test_the_cache_serves_no_old_version(user, fake):
    for seed in range(2):
        fake.put_all(files := {"d/a": noise(KIB, seed), "d/b": noise(2 * MIB, seed)})
        assert user.staged("--stage-in=s3://bucket/d/,mount,cache") == files


def test_a_saved_listing_that_proves_wrong_is_dropped(user, fake):
    rule = "--stage-in=s3://bucket/d/,mount,cache=immutable"
    fake.put("d/a", "old")
    user.stage(rule, script='ls "$STAGE_DIR/d"')
    fake.put("d/a", "newer")
    user.stage(rule, script='! cat "$STAGE_DIR/d/a"', status=STAGE_IN_FAILED)
    assert user.staged(rule) == {"d/a": b"newer"}


def test_blocks_go_with_their_job_unless_it_has_cache(user, fake, mixed):
    job = MountJob(user, "s3://bucket/")
    job.bash(COMPARE)
    assert idle_bytes(user.cache) > 20 * MIB
    job.end()
    assert list(user.cache.glob("*/*")) == []


def test_blocks_of_an_open_file_give_way_to_the_scripts_writes(user, fake, mixed, small_scratch):
    """M2"""
    small_scratch("48m")
    job = MountJob(user, "s3://bucket/", "--min-free=12M", "--cache-size=100%")
    job.python("""
        import time
        def free():
            status = os.statvfs(os.environ["STAGE_DIR"])
            return status.f_bavail * status.f_frsize
        held, expected = open_uncached("large"), read("expected/large")
        assert read(f"{DATA}/large") == expected and free() < 40 * MIB
        with open(os.environ["STAGE_DIR"] + "/checkpoint", "wb", 0) as checkpoint:
            for _ in range(40):
                while free() < 2 * MIB:
                    time.sleep(0.01)
                checkpoint.write(bytes(MIB))
            os.fsync(checkpoint.fileno())
        os.posix_fadvise(held, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(held, 21 * MIB, 0) == expected""")
    job.end()


@pytest.mark.parametrize("scratch", ["full", "few inodes", "tmpfs", "room for one block"])
def test_reads_are_right_with_little_or_no_room(user, fake, mixed, small_scratch, small_disk,
                                                scratch):
    """M2"""
    if scratch == "tmpfs":
        user.scratch = small_disk(user.base / "memory", "16m")
    else:
        small_scratch("16m", inodes=80 if scratch == "few inodes" else 8192)
    job = MountJob(user, "s3://bucket/", *["--cache-size=1M"] * (scratch == "room for one block"),
                   env={"SLURM_MEM_PER_NODE": "64"})
    if scratch == "full":
        job.bash('! cat /dev/zero >"$STAGE_DIR/filler"')
    job.bash(COMPARE)
    job.python("""
        expected = read("expected/large")
        def read_across(block):
            at = block * MIB - 200 * KIB
            assert os.pread(open_uncached("large"), MIB, at) == expected[at:at + MIB]
        list(ThreadPoolExecutor(8).map(read_across, [*range(1, 21), *range(20, 0, -1)]))""")
    if scratch == "few inodes":
        job.bash('touch "$STAGE_DIR"/own{1..5}')
    job.bash('rm -f "$STAGE_DIR/filler"')
    job.end()
    assert fetched(fake) < 8 * MIXED_SIZE


def test_hundreds_of_open_files_take_little_memory(user, fake, unsanitized):
    """M1"""
    fake.put("0", user.write_all({"expected": noise(16 * MIB)})["expected"])
    fake.objects |= dict.fromkeys(map(str, range(500)), fake.objects["0"])
    job = MountJob(user, "s3://bucket/", "--cache-size=32M", command=unsanitized)
    job.python("""
        expected, files = read("expected"), [open_uncached(n) for n in range(500)]
        def sample(fd):
            for at in [0] * (fd % 4 == 0) + [random.Random(fd).randrange(15 * MIB)]:
                assert os.pread(fd, 64 * KIB, at) == expected[at:at + 64 * KIB]
        list(ThreadPoolExecutor(64).map(sample, files))""")
    print(f"peak memory: {job.peak_memory() / MIB:.1f} MiB")
    assert job.peak_memory() < 100 * MIB
    job.end()


def test_a_name_takes_under_200_bytes(user, fake, unsanitized):
    """M1"""
    fake.prefill("few/", 3000)
    fake.prefill("many/", 40_000)
    job = MountJob(user, "s3://bucket/", command=unsanitized)
    job.bash('ls -f "$DATA/few" >/dev/null')
    before = job.peak_memory()
    job.bash('ls -f "$DATA/many" >/dev/null')
    print(f"bytes a name: {(job.peak_memory() - before) / 40_000:.0f}")
    assert job.peak_memory() - before < 200 * 40_000
    job.end()


@pytest.mark.parametrize("cache_size", ["50%", "0"])
def test_more_files_can_be_open_than_the_daemon_has_descriptors(user, fake, cache_size):
    """M9"""
    fake.prefill("d/", 1200)
    job = MountJob(user, "s3://bucket/d/", f"--cache-size={cache_size}",
                   command=["prlimit", "--nofile=1024", "sstage"])
    job.python("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
        files = [open_uncached(name) for name in os.listdir(DATA)]
        assert [os.read(fd, 9) for fd in files] == [b"x"] * 1200""")
    job.end()
