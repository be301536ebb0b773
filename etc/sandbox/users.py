"""The sandbox's two ordinary users, and running commands as them."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import layout
from .process import Argument, call, with_mounts


@dataclass(frozen=True)
class User:
    name: str
    uid: int

    @property
    def home(self) -> Path:
        return layout.HOMES / self.name

    def own(self, path: Path) -> None:
        os.chown(path, self.uid, self.uid, follow_symlinks=False)


ALICE = User("alice", 61001)
BOB = User("bob", 61002)
USERS = (ALICE, BOB)


def _extend(database: Path, entries: list[str]) -> None:
    names = {user.name for user in USERS}
    kept = [line for line in database.read_text().splitlines() if line.split(":")[0] not in names]
    copy = layout.SERVERS / database.name
    copy.write_text("\n".join(kept + entries) + "\n")
    call("mount", "--bind", copy, database)


def create() -> None:
    _extend(Path("/etc/passwd"),
            [f"{user.name}:*:{user.uid}:{user.uid}::{user.home}:/bin/bash" for user in USERS])
    _extend(Path("/etc/group"), [f"{user.name}:*:{user.uid}:" for user in USERS])
    for user in USERS:
        user.home.mkdir(0o700)
        user.own(user.home)


class Login:
    """A user at a prompt: an environment, and a new working directory on the shared file system."""

    def __init__(self, user: User, directory_name: str = "work") -> None:
        self.user = user
        self.dir = Path(tempfile.mkdtemp(prefix=f"{directory_name}-", dir=layout.SHARED))
        self.dir.chmod(0o755)
        user.own(self.dir)
        self.env = {**layout.BASE_ENVIRONMENT, "HOME": str(user.home), "USER": user.name,
                    "LOGNAME": user.name}
        # What this user's machine has in place of the sandbox's own files: see with_mounts.
        self.mounts: dict[Path, Path] = {}

    def mkdir(self, name: Argument) -> Path:
        path = self.dir / name
        if not path.is_dir():
            self.mkdir(path.parent)
            path.mkdir(exist_ok=True)  # Another thread may be making it too.
            self.user.own(path)
        return path

    def write(self, name: Argument, content: str | bytes, mode: int = 0o644) -> Path:
        path = self.dir / name
        self.mkdir(path.parent)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        self.user.own(path)
        return path

    def start(self, *argv: Argument, env: Mapping[str, str] | None = None,
              stdin: int = subprocess.DEVNULL, stdout: int = subprocess.PIPE,
              stderr: int = subprocess.PIPE) -> "subprocess.Popen[str]":
        uid = self.user.uid
        # Only root can mount. And Popen's own user= would make it fork all of Python's memory.
        before = [*(with_mounts(self.mounts) if self.mounts else []), "/usr/bin/setpriv",
                  f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "--"]
        process = subprocess.Popen(
            [*before, *argv], cwd=self.dir, env={**self.env, **(env or {})}, start_new_session=True,
            stdin=stdin, stdout=stdout, stderr=stderr, text=True, errors="replace")
        process.args = argv
        return process

    def finish(self, process: "subprocess.Popen[str]", input: str | None = None,
               timeout: float = 120) -> "subprocess.CompletedProcess[str]":
        with process:
            try:
                stdout, stderr = process.communicate(input, timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *argv: Argument, env: Mapping[str, str] | None = None, input: str = "",
            timeout: float = 120) -> "subprocess.CompletedProcess[str]":
        return self.finish(self.start(*argv, env=env, stdin=subprocess.PIPE), input, timeout)
