"""A job that holds a mount open, while a test reads from it as the job's user."""

import contextlib
import hashlib
import textwrap
from pathlib import Path

from sandbox.process import wait_until

from .fake_s3.store import Object
from .files import noise

PRELUDE = """
import errno, mmap, os, random, signal, sys
from concurrent.futures import ThreadPoolExecutor
DATA, KIB, MIB = os.environ["DATA"], 1 << 10, 1 << 20
def read(path):
    with open(path, "rb") as file:
        return file.read()
def open_uncached(name):
    "The kernel forgets the file, and asks the daemon for no more than is read."
    fd = os.open(f"{DATA}/{name}", os.O_RDONLY)
    for advice in os.POSIX_FADV_DONTNEED, os.POSIX_FADV_RANDOM:
        os.posix_fadvise(fd, 0, 0, advice)
    return fd
"""


def fetched(fake, key="*"):
    """The bytes of objects that the server has sent."""
    return sum(request.sent for request in fake.requests("GetObject", key) if request.status
               and request.status < 300)


def put_in_parts(fake, key, sizes):
    parts = [noise(size, number) for number, size in enumerate(sizes)]
    digest = hashlib.md5(b"".join(hashlib.md5(part).digest() for part in parts)).hexdigest()
    fake.put(key, b"")
    fake.objects[key] = Object(b"".join(parts), f'"{digest}-{len(parts)}"', part_sizes=sizes)
    return fake.get(key)


class MountJob:
    """`sstage run` with `source` mounted at $DATA. Its script succeeds, whatever the reads do."""

    def __init__(self, user, source, *options, mount="mount", command=("sstage",), env=None):
        self.user = user
        for name in ("up", "go", "done"):
            (user.dir / name).unlink(missing_ok=True)
        self._process = user.start(*command, *user.run_arguments(
            f"--stage-in={source},to=data,{mount}", "--stage-done=done", *options,
            script='echo "$STAGE_DIR" >up.new; mv up.new up; until [ -e go ]; do sleep .05; done'),
            env=env or {})
        wait_until(lambda: user.exists("up") or self._process.poll() is not None, "the script")
        assert user.exists("up"), user.finish(self._process).stderr
        self.stage_dir = Path(user.read("up").strip())
        self.env = {"STAGE_DIR": str(self.stage_dir), "DATA": str(self.stage_dir / "data")}

    def run(self, *argv, timeout=60):
        result = self.user.finish(self.user.start(*argv, env=self.env), timeout=timeout)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def bash(self, script):
        return self.run("bash", "-ec", script)

    def python_arguments(self, code):
        return "/usr/bin/python3", "-c", PRELUDE + textwrap.dedent(code)

    def python(self, code):
        return self.run(*self.python_arguments(code))

    def peak_memory(self):
        """Of the daemon, in bytes."""
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "cmdline").read_bytes().startswith(
                        f"sstage-mount\0{self.user.scratch}/".encode()):
                    return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) << 10
        raise AssertionError("there is no daemon")

    def end(self, status=0):
        """Returns the job's messages."""
        self.user.write("go", "")
        result = self.user.finish(self._process)
        assert result.returncode == status, result.stderr
        assert self.user.exists("done") == (status == 0)
        return result.stderr
