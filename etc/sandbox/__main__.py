"""Run a command in a new sandbox, and remove every trace of the sandbox afterwards."""

import argparse
import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from . import cgroups, layout

PARENT = Path("/var/tmp")
NAME_PREFIX = "slurm-stage-sandbox-"

# setpriv and --kill-child: if this process is killed, so is all that the sandbox holds.
UNSHARE = ["setpriv", "--pdeathsig=KILL", "unshare", "--net", "--mount", "--uts", "--ipc",
           "--pid", "--fork", "--mount-proc", "--kill-child"]


def remove(private: Path) -> None:
    cgroups.remove_trees([Path(line) for line in (private / "cgroups").read_text().splitlines()])
    shutil.rmtree(private)


def remove_abandoned() -> None:
    """A sandbox that got SIGKILL could not remove its own files. A live one holds its lock."""
    for private in PARENT.glob(f"{NAME_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            descriptor = os.open(private, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            if os.fstat(descriptor).st_uid == 0 and (private / "root").is_dir():
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(private)


def run(root: Path, trees: list[Path], command: list[str]) -> int:
    lifeline, held_end = os.pipe()
    init = [sys.executable, "-m", "sandbox.init", str(root), str(lifeline), *command]
    if cgroups.is_unified():
        child = subprocess.Popen(UNSHARE + init, pass_fds=[lifeline])
    else:
        child = subprocess.Popen([*UNSHARE, "--cgroup", *init], pass_fds=[lifeline],
                                 preexec_fn=lambda: cgroups.join(trees))
    # The terminal sends Ctrl-C to the command itself, which may have a report to print.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: os.write(held_end, b"."))
    return child.wait()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m sandbox", description=__doc__)
    parser.add_argument("--install", type=Path, metavar="DIR",
                        help=f"an installation of slurm-stage, to appear at {layout.PREFIX}")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("a command is needed")
    if os.geteuid() != 0:
        parser.error("namespaces and Slurm's daemons need root")

    os.umask(0o022)
    remove_abandoned()
    private = Path(tempfile.mkdtemp(prefix=NAME_PREFIX, dir=PARENT))
    fcntl.flock(os.open(private, os.O_RDONLY), fcntl.LOCK_EX)  # Held until this process ends.
    trees = cgroups.make_trees(private.name)
    (private / "cgroups").write_text("".join(f"{tree}\n" for tree in trees))
    try:
        root = private / "root"
        root.mkdir()
        if arguments.install:
            # A copy, because the sandbox's users may be unable to read the checkout.
            shutil.copytree(arguments.install, root / layout.PREFIX.name)
            subprocess.run(["chmod", "-R", "a+rX,go-w", root], check=True)
        return run(root, trees, arguments.command)
    finally:
        remove(private)


if __name__ == "__main__":
    sys.exit(main())
