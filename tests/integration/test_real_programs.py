"""Real programs update their data in place through a staged job, and read it back right."""

import contextlib
import random
import sqlite3
import time
import zlib

import pytest
from sandbox.process import wait_until
from support.results import SstageRun, round_trip
from support.shell import STAGE_OUT_FAILED
from support.stores import write_tree

PRELUDE = """\
import os, subprocess, sys
os.environ["ZARR_DEFAULT_ZARR_FORMAT"] = "2"
def push():
    subprocess.run(["sstage", "push"], check=True)
"""


def python(user, program):
    """The command that runs a program."""
    path = user.write(user.base / f"program-{zlib.crc32(program.encode())}.py", PRELUDE + program)
    return f"env OPENBLAS_NUM_THREADS=1 /usr/bin/python3 {path}"


@pytest.fixture
def upload(user, place):
    """Puts the `db` of the working directory at the destination."""
    return lambda: place.put_all(user.tree("db"), "db")


@pytest.fixture
def download(place, tmp_path_factory):
    """Gives a new copy of the destination's `db`, since even reading a database can change it."""
    def copy():
        write_tree(directory := tmp_path_factory.mktemp("db"), place.contents("db"))
        return directory

    return copy


def update(user, place, option, program):
    """Runs a program that removes files. With no option, the question gets the answer `delete`."""
    before = place.contents()
    run = SstageRun(user).run(*round_trip(place, option), steps=[python(user, program)],
                              status=0 if option else STAGE_OUT_FAILED)
    if not option:
        assert place.contents() == before
        run.recover("--delete")


EACH_OPTION = pytest.mark.parametrize("option", ["delete", ""], ids=["delete", "by default"])

BLANK_A_CHUNK = """
import inspect, numpy, xarray, zarr
def write(day, value, **options):
    xarray.Dataset({"rain": (("day", "x"), numpy.full((2, 3), value))}).to_zarr(
        "db", region={"day": slice(day, day + 2)}, **options)
write(0, 7.0)
if "write_empty_chunks" in inspect.signature(xarray.Dataset.to_zarr).parameters:
    write(2, numpy.nan, write_empty_chunks=False)
else:  # An older xarray cannot pass the option on to an existing array.
    zarr.open_array("db/rain", write_empty_chunks=False)[2:4] = numpy.nan
assert not os.path.exists("db/rain/1.0")
"""


@EACH_OPTION
def test_xarray_reads_a_zarr_chunk_that_was_set_to_its_fill_value(
        user, place, upload, download, option, monkeypatch):
    """R2"""
    monkeypatch.setenv("ZARR_DEFAULT_ZARR_FORMAT", "2")
    import numpy
    import xarray
    rain = numpy.arange(18.0).reshape(6, 3)
    xarray.Dataset({"rain": (("day", "x"), rain)}).to_zarr(
        user.dir / "db", encoding={"rain": {"chunks": (2, 3)}})
    assert "rain/1.0" in upload()
    update(user, place, option, BLANK_A_CHUNK)
    rain[0:2], rain[2:4] = 7, numpy.nan
    numpy.testing.assert_array_equal(xarray.open_zarr(download(), chunks=None)["rain"], rain)


def test_numpy_reads_what_it_wrote_through_a_memmap(user, place, download, each_scratch):
    """R1"""
    import numpy
    values = numpy.arange(100_000)
    place.put_all({"once": values.tobytes(), "twice": values.tobytes()}, "db")
    SstageRun(user).run(*round_trip(place, "when=always"), steps=[python(user, """
import numpy
once, twice = (numpy.memmap(f"db/{name}", int, "r+") for name in ("once", "twice"))
once += 1
twice += 1
push()
twice += 1
""")])
    copy = download()
    numpy.testing.assert_array_equal(numpy.fromfile(copy / "once", int), values + 1)
    numpy.testing.assert_array_equal(numpy.fromfile(copy / "twice", int), values + 2)


def test_hdf5_reads_what_it_changed_before_and_after_a_push(
        user, place, upload, download, each_scratch):
    import h5py
    with h5py.File(user.mkdir("db") / "a.h5", "w") as file:
        file["fixed"] = [0] * 1000
        file.create_dataset("growing", data=[1, 2], maxshape=(None,))
        file["dropped"] = [3]
    upload()
    SstageRun(user).run(*round_trip(place, "when=always"), steps=[python(user, """
import h5py
with h5py.File("db/a.h5", "r+") as file:
    file["growing"].resize((3,))
    file["growing"][2] = 3
    del file["dropped"]
    file["fixed"][:] = 1
    file.flush()
    push()
    file["fixed"][:500] = 2
""")])
    with h5py.File(download() / "a.h5") as file:
        assert {name: list(file[name]) for name in file} == {"fixed": [2] * 500 + [1] * 500,
                                                             "growing": [1, 2, 3]}


OPEN_DATABASE = """
import sqlite3
os.makedirs("db", exist_ok=True)
db = sqlite3.connect("db/a.sqlite", isolation_level=None)
db.execute("pragma journal_mode=wal")
db.execute("create table if not exists notes (note)")
def note(text):
    db.execute("insert into notes values (?)", [text])
"""


def notes(directory):
    with contextlib.closing(sqlite3.connect(directory / "a.sqlite")) as db:
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
        return [note for (note,) in db.execute("select note from notes order by rowid")]


def test_sqlite_reads_what_a_job_added_to_a_database(user, place, upload, download, each_scratch):
    assert user.run("bash", "-c", python(user, f"{OPEN_DATABASE}note('a')")).returncode == 0
    upload()
    SstageRun(user).run(*round_trip(place),
                        steps=[python(user, f"{OPEN_DATABASE}note('b'); db.close()")])
    assert notes(download()) == ["a", "b"]


@EACH_OPTION
def test_the_log_that_a_crash_of_sqlite_left_does_not_undo_a_later_job(
        user, place, upload, download, option):
    user.run("bash", "-c", python(user, f"{OPEN_DATABASE}note('a'); os._exit(1)"))
    assert "a.sqlite-wal" in upload()
    update(user, place, option, f"{OPEN_DATABASE}note('b'); db.close()")
    assert notes(download()) == ["a", "b"] and list(place.contents("db")) == ["a.sqlite"]


def test_a_database_that_is_pushed_while_open_reads_right_then_and_at_the_end(
        user, place, download, each_scratch):
    flag = user.base / "pushed"
    run = user.start("sstage", *user.run_arguments(
        round_trip(place, "when=always", "delete")[1], "--stage-chdir", script=python(user, f"""
{OPEN_DATABASE}
import time
for text in "ab":
    note(text)
    push()
open("{flag}", "w").close()
while os.path.exists("{flag}"):
    time.sleep(0.05)
note("c")
db.close()
""")))
    wait_until(lambda: flag.exists() or run.poll() is not None, "the pushes")
    assert notes(download()) == ["a", "b"]
    flag.unlink()
    assert user.finish(run).returncode == 0
    assert notes(download()) == ["a", "b", "c"] and list(place.contents("db")) == ["a.sqlite"]


# Each attempt checks what it finds, notes its progress in the working directory, and trains until
# the file `stop` appears there. Saving is slow, so that most moments fall within it.
TRAIN = """
import glob, random, time
rotates = sys.argv[1] == "rotating"
outside = os.environ["SLURM_SUBMIT_DIR"]
attempt = os.environ.get("SLURM_RESTART_COUNT", "0")

def weights(step):
    return b"%08d" % step + random.Random(step).randbytes(200_000)

def checkpoints():
    return sorted(glob.glob("ckpt/*.pt"))

def save(step):
    with open("ckpt/partial" if rotates else "ckpt/last.pt", "wb", buffering=0) as file:
        for start in range(0, len(data := weights(step)), 50_000):
            file.write(data[start:start + 50_000])
            time.sleep(0.04)
    if rotates:
        os.rename("ckpt/partial", f"ckpt/{step:08}.pt")

def prune():
    for name in checkpoints()[:-2]:
        os.remove(name)

os.makedirs("ckpt", exist_ok=True)
step = 0
assert len(checkpoints()) <= 3, checkpoints()
for name in checkpoints():
    with open(name, "rb") as file:
        data = file.read()
    step = int(data[:8] or 0)
    assert data == weights(step), f"{name} is torn"
pushed = [int(name.split(".")[-1]) for name in glob.glob(f"{outside}/pushed.*")]
assert step >= max(pushed, default=0), f"resumed from step {step} after pushing {max(pushed)}"

prune()
while not os.path.exists(f"{outside}/stop"):
    step += 1
    save(step)
    prune()
    push()
    open(f"{outside}/pushed.{attempt}.{step}", "w").close()
"""


@pytest.mark.slow
@pytest.mark.parametrize("style", ["rotating", "in-place"])
def test_a_training_loop_that_is_requeued_at_random_always_resumes_from_a_whole_checkpoint(
        slurm, user, place, style, pytestconfig, request):
    """R3, R11"""
    chance = random.Random(f"{request.node.name} {pytestconfig.getoption('preemption_seed')}")
    stage_in, stage_out = round_trip(place, "when=always", "delete", tree="ckpt")
    job = slurm.submit(f"{stage_in},optional", stage_out, f"--stage-done={place.url}/done",
                       "--stage-chdir", "--open-mode=append",
                       script=f"exec {python(user, TRAIN)} {style}")  # So that it gets the signal.

    def wait_for_push(attempt):
        wait_until(lambda: any(user.dir.glob(f"pushed.{attempt}.*")) or job.has_ended(),
                   f"attempt {attempt} to push")
        assert not job.has_ended(), job.log

    preemptions = pytestconfig.getoption("preemptions")
    for attempt in range(preemptions):
        wait_for_push(attempt)
        time.sleep(chance.uniform(0, 0.8))  # The random moment. Any is as good as another.
        slurm.requeue(job)
        assert "done" not in place.contents()
        slurm.resume(job)
    wait_for_push(preemptions)
    user.write("stop", "")
    assert job.wait().state == "COMPLETED" and "done" in place.contents()

    last = max(int(path.suffix[1:]) for path in user.dir.glob("pushed.*"))
    expected = ({f"{step:08}.pt": step for step in (last - 1, last) if step} if style == "rotating"
                else {"last.pt": last})
    assert {name: int(data[:8]) for name, data in place.contents("ckpt").items()} == expected
