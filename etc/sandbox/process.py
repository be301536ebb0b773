"""Running commands and daemons, and waiting for conditions."""

import contextlib
import fcntl
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import layout

T = TypeVar("T")
Argument = str | Path

RESERVED_PORTS = range(10000, 30000)  # Below the ephemeral range, so no client socket can take one.


class SandboxError(Exception):
    pass


def call(*argv: Argument, env: Mapping[str, str] | None = None, input: str = "") -> str:
    """Run a command that must succeed, and return its output."""
    result = subprocess.run(argv, env={**layout.BASE_ENVIRONMENT, **(env or {})}, text=True,
                            input=input, capture_output=True, errors="replace")
    if result.returncode != 0:
        raise SandboxError(f"{' '.join(map(str, argv))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def with_mounts(mounts: Mapping[Path, Path]) -> list[Argument]:
    """Words before a command, which then sees each value at its key."""
    script = 'while [ "$1" != -- ]; do mount --bind "$2" "$1"; shift 2; done; shift; exec "$@"'
    return ["unshare", "--mount", "--propagation=slave", "sh", "-ec", script, "sh",
            *(path for pair in mounts.items() for path in pair), "--"]


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 120) -> T:
    """Poll until the condition gives a true value, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        now = time.monotonic()
        if now > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        # A costly condition, such as one that runs squeue, is asked less often.
        time.sleep(min(max(pause, 10 * (now - asked)), 0.4))
        pause = min(pause * 1.5, 0.3)


@contextlib.contextmanager
def locked(name: str) -> Iterator[Path]:
    """Exclude the sandbox's other processes from the file of this name, and yield its path."""
    path = layout.SERVERS / f"{name}.state"
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield path


def take_numbers(name: str, count: int = 1) -> int:
    """Return the first of the next `count` numbers of the sandbox's series of this name."""
    with locked(name) as path:
        first = int(path.read_text() or 0)
        path.write_text(str(first + count))
    return first


def reserve_ports(count: int = 1) -> int:
    """Return the first of `count` ports that nothing else in this sandbox gets."""
    return RESERVED_PORTS[take_numbers("ports", count)]


def is_listening(port: int, address: str = "127.0.0.1") -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


@dataclass(frozen=True)
class Daemon:
    """A server in the foreground. Plain data, so that other processes can be handed it."""

    pid: int
    log: Path

    @classmethod
    def start(cls, argv: Sequence[Argument], log: Path,
              env: Mapping[str, str] | None = None) -> "Daemon":
        pid = os.posix_spawn(
            "/usr/bin/env", ["env", *map(str, argv)], {**layout.BASE_ENVIRONMENT, **(env or {})},
            setsid=True, setsigdef=[signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT],
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, str(log), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ])
        return cls(pid, log)

    def has_ended(self, within: float = 0) -> bool:
        try:
            descriptor = os.pidfd_open(self.pid)
        except ProcessLookupError:
            return True
        ended = bool(select.select([descriptor], [], [], within)[0])
        os.close(descriptor)
        return ended

    def wait_until(self, ready: Callable[[], object]) -> None:
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: self.has_ended() or ready(), self.log.stem)
            if not self.has_ended():
                return
        tail = self.log.read_text(errors="replace")[-3000:]
        raise SandboxError(f"{self.log.stem} did not come up:\n{tail}")

    def wait_for_port(self, port: int, address: str = "127.0.0.1") -> None:
        self.wait_until(lambda: is_listening(port, address))

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        for number in (how, signal.SIGKILL):
            if not self.has_ended():
                os.kill(self.pid, number)
                self.has_ended(within=10)
