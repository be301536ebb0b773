"""Workloads on file systems: the local disk, and one made slow by slow_fs.c."""

import uuid
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from clients import Contenders, Sample, Testbed, Workload
from datasets import tree
from sandbox import layout
from sandbox.process import Daemon, call
from servers import check_same

RCLONE = "rclone copy --transfers=256 --checkers=256 --no-check-dest --ignore-checksum --inplace"
Copier = Callable[[Testbed, Path, Path], Sample]


def program(words: str) -> Copier:
    return lambda testbed, source, target: testbed.command(*words.split(), f"{source}/", target)


def stage_in(testbed: Testbed, source: Path, target: Path) -> Sample:
    return testbed.command("sstage", "run", f"--stage-in={source},to=data", "--", "sh", "-c",
                           'mv "$STAGE_DIR/data" "$0"', target)


def job_in(testbed: Testbed, source: Path, target: Path) -> Sample:
    return testbed.job(f"--stage-in={source},to=data", script=f'mv "$STAGE_DIR/data" {target}')


def job_out(testbed: Testbed, source: Path, target: Path) -> Sample:
    return testbed.job(f"--stage-out=data,to={target}", script=f'mv {source} "$STAGE_DIR/data"')


PEERS = {"cp": program("cp -r"), "rsync": program("rsync -r"), "rclone": program(RCLONE)}
READERS = {"sstage-cp": program("sstage cp"), "sstage-run": stage_in, "sbatch": job_in, **PEERS}
WRITERS = {"sstage-cp": program("sstage cp"), "sbatch": job_out, **PEERS}


@cache
def slow_view(testbed: Testbed) -> Path:
    """The user's directory again, at 2 ms an operation."""
    directory = layout.server_directory("slow-fs")
    view = directory / "mount"
    view.mkdir()
    Daemon.start(["slow-fs", testbed.login.dir, view], directory / "log").wait_until(view.is_mount)
    return view


def copies(testbed: Testbed, shape: str, slow: str) -> Contenders:
    """`slow` says which end is slow: "source", "target" or neither."""
    original = tree(testbed.login, shape)
    home = testbed.login.dir

    def run(copier: Copier) -> Sample:
        # Under a new name, so that the kernel has none of it cached for the slow file system.
        source, target = uuid.uuid4().hex, uuid.uuid4().hex
        call("cp", "--archive", "--link", original, home / source)
        sample = testbed.on_a_quiet_disk(original, partial(
            copier, testbed, (slow_view(testbed) if slow == "source" else home) / source,
            (slow_view(testbed) if slow == "target" else home) / target))
        check_same(original, home / target)
        testbed.discard(original, home / source, home / target)
        return sample

    copiers = WRITERS if slow == "target" else READERS
    return {name: partial(run, copier) for name, copier in copiers.items()}


def in_place(testbed: Testbed, shape: str) -> Contenders:
    """A tree is staged in and goes back to where it came from, with one file more."""
    original = tree(testbed.login, shape)
    rules = (f"--stage-in={original},to=.", f"--stage-out=.,to={original}")
    script = 'echo new >"$STAGE_DIR/new"'

    def run(stage: Callable[[], Sample]) -> Sample:
        sample = testbed.on_a_quiet_disk(original, stage)
        (original / "new").unlink()
        return sample

    def command(*options: str) -> Sample:
        return testbed.command("sstage", "run", *options, *rules, "--", "sh", "-c", script)

    return {"sstage-run": partial(run, command),
            "sstage-run-tmpfs": partial(run, partial(command, "--scratch=/dev/shm")),
            "sbatch": partial(run, partial(testbed.job, *rules, script=script))}


WORKLOADS: dict[str, Workload] = {
    **{f"in-place-{shape}": partial(in_place, shape=shape) for shape in ("many", "large")},
    "copy-local": partial(copies, shape="many", slow=""),
    **{f"{verb}-slow-{shape}": partial(copies, shape=shape, slow=end)
       for verb, end in [("read", "source"), ("write", "target")] for shape in ("few", "many")}}
