"""Process 1 of the sandbox: furnishes the namespaces, runs the command and reaps orphans.

When it exits the kernel ends every other process in the sandbox and drops its mounts.
"""

import os
import signal
import socket
import sys
import threading
from pathlib import Path
from typing import NoReturn

from . import cgroups, disks, layout, network, users
from .process import Daemon, call

DEVICES = ("null", "zero", "full", "random", "urandom", "tty")


def mount_tmpfs(directory: Path, options: str = "mode=755") -> None:
    directory.mkdir(exist_ok=True)
    call("mount", "-t", "tmpfs", "-o", options, "tmpfs", directory)


def set_up_network() -> None:
    socket.sethostname("localhost")
    call("ip", "link", "set", "lo", "up")
    # Slurm resolves with AI_ADDRCONFIG, which ignores 127.0.0.1 when it is the only address.
    call("ip", "address", "add", "127.0.0.2/8", "dev", "lo")


def set_up_resolver() -> None:
    """An empty file, so that names are looked up on loopback alone."""
    if layout.RESOLVER.exists():
        (empty := layout.SERVERS / "resolv.conf").touch()
        call("mount", "--bind", empty, layout.RESOLVER)


def provide_slurm(installation: str) -> None:
    layout.SLURM.mkdir()
    call("mount", "--bind", "-o", "ro", installation, layout.SLURM)


def set_up_directories(root: Path) -> None:
    mount_tmpfs(Path("/run"))
    layout.ROOT.mkdir()
    call("mount", "--bind", root, layout.ROOT)
    # So that nodes see file systems that are mounted after they started.
    call("mount", "--make-shared", layout.ROOT)
    for directory in (layout.HOMES, layout.SERVERS, layout.NODE_DISK, layout.NODE_RUN,
                      layout.SLURM_RUN):
        directory.mkdir()
    for directory in (layout.SHARED, layout.TMP):
        directory.mkdir()
        directory.chmod(0o1777)


def set_up_devices() -> None:
    """Replace /dev, so that /dev/log can be ours without touching the host's."""
    dev = Path("/run/dev")
    mount_tmpfs(dev)
    if Path("/dev/fuse").exists():  # With the usual mode, whatever the host's is.
        call("mknod", "--mode=666", dev / "fuse", "c", "10", "229")
    for name in DEVICES:
        (dev / name).touch()
        call("mount", "--bind", f"/dev/{name}", dev / name)
    disks.provide_loop_devices(dev)
    mount_tmpfs(dev / "shm", "mode=1777")
    (dev / "pts").mkdir()
    call("mount", "-t", "devpts", "-o", "newinstance,ptmxmode=666", "devpts", dev / "pts")
    (dev / "ptmx").symlink_to("pts/ptmx")
    (dev / "fd").symlink_to("/proc/self/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        (dev / name).symlink_to(f"/proc/self/fd/{number}")
    call("mount", "--move", dev, "/dev")


def start_syslog() -> None:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind("/dev/log")
    os.chmod("/dev/log", 0o666)
    log = layout.SYSLOG.open("ab", buffering=0)

    def record() -> None:
        while True:
            log.write(listener.recv(65536).rstrip(b"\0\n") + b"\n")

    threading.Thread(target=record, daemon=True).start()


def start_munge() -> None:
    directory = layout.server_directory("munge")
    key = directory / "key"
    key.touch(0o600)
    key.write_bytes(os.urandom(128))
    Path("/run/munge").mkdir()
    daemon = Daemon.start(["munged", "--foreground", f"--key-file={key}",
                           f"--seed-file={directory}/seed"], directory / "munged.log")
    daemon.wait_until(Path("/run/munge/munged.pid").exists)


def leave(status: int) -> NoReturn:
    if cgroups.available():
        cgroups.thaw(cgroups.MOUNT / "freezer")
    os._exit(status)


def leave_when_told(lifeline: int) -> None:
    os.read(lifeline, 1)
    leave(128 + signal.SIGTERM)


def main(root: Path, lifeline: int, command: list[str]) -> NoReturn:
    os.set_inheritable(lifeline, False)
    set_up_network()
    set_up_directories(root)
    set_up_resolver()
    network.set_up_sandbox()
    if installation := os.environ.get("STAGE_SLURM"):
        provide_slurm(installation)
    set_up_devices()
    cgroups.settle_in(root.parent.name)
    users.create()
    start_syslog()
    start_munge()
    threading.Thread(target=leave_when_told, args=[lifeline], daemon=True).start()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    child = os.posix_spawnp(command[0], command, {**os.environ, **layout.BASE_ENVIRONMENT},
                            setsigdef=[signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ])
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            leave(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
