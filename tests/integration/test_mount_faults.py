"""A mount whose source fails: no wrong byte passes, and a failed read fails the job."""

import signal
from dataclasses import replace

import pytest
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import KIB, MIB, named, noise
from support.hung_fs import HungFs
from support.mounts import MountJob, fetched, put_in_parts
from support.shell import STAGE_IN_FAILED, says
from support.web import flipped

FEW = "--retries=1"
SIZES = pytest.mark.parametrize("size", [70 * KIB, 6 * MIB + 5], ids=["small", "large"])
FAILS = '! cat "$DATA/a" >got 2>why; grep -q "Input/output error" why'
SPARSE = f"os.pread(open_uncached('a'), 4 * KIB, {3 * MIB})"


def damage(fake, key):
    fake.objects[key] = replace(fake.objects[key], data=flipped(fake.objects[key].data))


def got(user):
    return (user.dir / "got").read_bytes()


def drop_blocks(user):
    blocks = list(user.cache.glob("*/*(block *"))
    for block in blocks:
        block.unlink()
    assert blocks


@SIZES
def test_an_outage_fails_the_job_though_the_script_goes_on(user, fake, size):
    fake.put_all(user.write_all({"a": noise(size)}))
    job = MountJob(user, "s3://bucket/", FEW)
    fake.down()
    job.bash(FAILS)
    fake.up()
    job.bash('cmp a "$DATA/a"')
    assert says(job.end(STAGE_IN_FAILED), "s3://bucket/a")


def test_a_listing_that_fails_is_no_empty_directory(user, fake):
    fake.put_all(named("d/a", "d/b"))
    job = MountJob(user, "s3://bucket/", FEW)
    fake.on("ListObjectsV2", faults.internal_error)
    job.bash('for name in d d/a d/b; do (! ls "$DATA/$name" 2>&1) & done >why; wait')
    assert user.read("why").count("Input/output error") == 3
    fake.heal()
    assert job.bash('ls "$DATA/d"') == "a\nb\n"
    job.end(STAGE_IN_FAILED)


@SIZES
@pytest.mark.parametrize("fault", [faults.internal_error, faults.cut_body, faults.reset])
def test_a_passing_fault_fails_no_read(user, fake, size, fault):
    fake.put("a", noise(size))
    fake.on("GetObject", fault, times=5)
    assert user.staged("--stage-in=s3://bucket/,to=d,mount") == {"d/a": noise(size)}


def test_a_signal_fails_no_read(user, fake):
    """M4"""
    fake.put_all(named("a"))
    job = MountJob(user, "s3://bucket/")
    hold = fake.hold("GetObject")
    # Python itself would try again after EINTR.
    program = job.python_arguments("""
        import ctypes
        signal.signal(signal.SIGALRM, lambda *_: None)
        fd, buffer = os.open(f"{DATA}/a", os.O_DIRECT), ctypes.create_string_buffer(9)
        assert ctypes.CDLL(None).read(fd, buffer, 9) == 1 and buffer.value == b"a" """)
    reader = user.start(*program, env=job.env)
    hold.wait()
    reader.send_signal(signal.SIGALRM)
    hold.release()
    assert user.finish(reader).returncode == 0
    job.end()


@pytest.mark.parametrize("sizes", [(70 * KIB,), (6 * MIB + 5,), (5 * MIB, 6 * MIB, 9)])
@pytest.mark.parametrize("mount", ["mount", "mount=all,cache"])
def test_the_last_bytes_of_a_damaged_file_are_never_given(user, fake, sizes, mount):
    if len(sizes) > 1:
        put_in_parts(fake, "a", sizes)
    else:
        fake.put("a", noise(sizes[0]))
    sound = fake.objects["a"]
    damage(fake, "a")
    job = MountJob(user, "s3://bucket/", FEW, mount=mount)
    for _ in range(2):
        job.bash(FAILS)
        assert len(got(user)) < (sum(sizes) if sum(sizes) > MIB else 1)
    assert says(job.end(STAGE_IN_FAILED), "s3://bucket/a", "mismatch")
    fake.objects["a"] = sound
    assert user.staged(f"--stage-in=s3://bucket/,to=d,{mount}") == {"d/a": fake.get("a")}


def test_a_small_file_that_was_damaged_on_its_way_is_fetched_again(user, fake):
    fake.put("a", noise(KIB))
    fake.on("GetObject", faults.flip_download, times=1)
    assert user.staged("--stage-in=s3://bucket/,to=d,mount") == {"d/a": noise(KIB)}


def test_so_is_a_large_file_of_which_nothing_was_given(user, fake):
    fake.put_all(user.write_all({"a": noise(3 * MIB)}))
    fake.on("GetObject", faults.flip_download, times=1)
    job = MountJob(user, "s3://bucket/", mount="mount=all")
    wait_until(lambda: len(fake.requests("HeadObject")) > 1, "the first check to fail")
    job.bash('cmp a "$DATA/a"')
    job.end()


@pytest.mark.parametrize("first", [SPARSE, "os.read(open_uncached('a'), MIB)"],
                         ids=["without its block", "from a block that is evicted"])
def test_damage_in_bytes_that_were_given_is_not_hidden_by_a_second_fetch(user, fake, first):
    fake.put("a", noise(8 * MIB))
    job = MountJob(user, "s3://bucket/", FEW)
    hold = fake.hold("HeadObject")
    fake.on("GetObject", faults.flip_download, times=1)
    job.python(first)
    if first != SPARSE:
        wait_until(lambda: list(user.cache.glob("*/*(block 0*")), "the block to be stored")
        drop_blocks(user)
    hold.release()
    job.python("os.close(open_uncached('a'))")
    job.bash(FAILS)
    assert says(job.end(STAGE_IN_FAILED), "s3://bucket/a", "different bytes")


def test_a_second_pass_is_checked_too(user, fake):
    fake.put_all(user.write_all({"a": noise(4 * MIB)}))
    job = MountJob(user, "s3://bucket/", FEW)
    job.bash('cmp a "$DATA/a"')
    drop_blocks(user)
    damage(fake, "a")
    job.python("os.close(open_uncached('a'))")
    job.bash(FAILS)
    assert noise(4 * MIB).startswith(got(user))
    job.end(STAGE_IN_FAILED)


def test_a_later_job_does_not_trust_a_block_that_nobody_has_checked(user, fake):
    fake.put("a", noise(4 * MIB))
    user.staged("--stage-in=s3://bucket/,to=d,mount,cache")
    (first,) = user.cache.glob("*/*(block 0*")
    first.unlink()
    fake.on("GetObject", faults.flip_download, times=1)
    job = MountJob(user, "s3://bucket/", mount="mount,cache")
    job.python("os.read(open_uncached('a'), 1)")
    wait_until(first.exists, "the damaged block to be stored")
    job.end()
    job = MountJob(user, "s3://bucket/", FEW, mount="mount,cache")
    job.bash(FAILS)
    job.end(STAGE_IN_FAILED)


def test_a_check_that_could_not_start_is_tried_again(user, fake):
    fake.put_all(user.write_all({"a": noise(3 * MIB)}))
    hook = fake.on("HeadObject", faults.internal_error, times=2)
    job = MountJob(user, "s3://bucket/", FEW, mount="mount=all")
    wait_until(lambda: hook.hits == 2 and fetched(fake) == 3 * MIB, "the check to fail")
    job.bash('cmp a "$DATA/a"')
    job.end()


def test_a_replaced_file_is_an_error_and_never_a_mix(user, writable_store):
    """M3"""
    old = noise(9 * MIB)
    writable_store.put_all({"a": old, "same": b"old", "longer": b"old"})
    job = MountJob(user, f"{writable_store.url}/", FEW)
    job.python(f"os.listdir(DATA); os.read(open_uncached('a'), 1); {SPARSE}")
    writable_store.put_all({"a": noise(9 * MIB, 1), "same": b"new", "longer": b"newer"})
    job.bash(FAILS)
    assert old.startswith(got(user))
    assert job.bash('cd "$DATA"; ! cat same longer; stat -c %s longer') == "3\n"
    assert says(job.end(STAGE_IN_FAILED), "/a", "changed or removed")


@SIZES
def test_a_removed_object_is_an_error(user, fake, size):
    fake.put("a", noise(size))
    job = MountJob(user, "s3://bucket/")
    fake.remove("a")
    job.bash(FAILS)
    assert says(job.end(STAGE_IN_FAILED), "s3://bucket/a", "changed or removed")


def test_a_fault_in_what_nobody_reads_fails_nothing(user, fake):
    fake.put_all(named("a", "b"))
    hook = fake.on("GetObject", faults.denied, key="b")
    job = MountJob(user, "s3://bucket/", mount="mount=all")
    wait_until(lambda: hook.hits, "the other file to be asked for")
    assert job.bash('cat "$DATA/a"') == "a"
    job.end()


@pytest.mark.parametrize("call", ["read(f'{DATA}/a')", SPARSE, "os.listdir(f'{DATA}/d')"],
                         ids=["in order", "at random", "a listing"])
def test_a_hung_file_system_frees_its_readers(user, call):
    with HungFs(user.dir / "far", user.user) as far:
        user.write_all({"a": noise(6 * MIB), "d/b": b"b"}, below=far.disk)
        job = MountJob(user, "far", "--stall-timeout=1s")
        job.bash('ls -l "$DATA"')
        far.hang()
        job.python(f"""
            try:
                {call}
                sys.exit("it was read")
            except OSError as error:
                assert error.errno == errno.EIO""")
        far.resume()
        job.bash('diff -r far.disk "$DATA"')
        assert says(job.end(STAGE_IN_FAILED), far.path, "has not answered")
