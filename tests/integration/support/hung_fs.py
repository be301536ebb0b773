"""A real file system that hangs on request: a FUSE server, which is stopped by SIGSTOP."""

import signal
import subprocess
from pathlib import Path

from sandbox.process import call, wait_until

# Without caches, each look at a path reaches the server.
OPTIONS = "allow_other,attr_timeout=0,entry_timeout=0,negative_timeout=0"


class HungFs:
    """Shows `disk` at `path`. Look at `disk` during a hang: whoever touches `path` waits.

    `owner` is a sandbox user. The nodes see the mount if it lies in a user's directory.
    `bytes_per_second` makes the file system slow.
    """

    def __init__(self, path, owner, bytes_per_second=None):
        self.path = Path(path)
        self.disk = self.path.with_name(f"{self.path.name}.disk")
        for directory in self.path, self.disk:
            directory.mkdir(parents=True, exist_ok=True)
            owner.own(directory)
        rates = [f"--{way}-rate={bytes_per_second}" for way in ("read", "write")
                 if bytes_per_second]
        self._server = subprocess.Popen(
            ["bindfs", "-f", "-o", OPTIONS, *rates, self.disk, self.path], stdin=subprocess.DEVNULL)
        wait_until(self.path.is_mount, f"{self.path} to be mounted")

    def _read(self, name):
        return Path(f"/proc/{self._server.pid}/{name}").read_text()

    def _has_stopped(self):
        return self._read("stat").rpartition(")")[2].split()[0] == "T"

    def hang(self):
        """A caller whose request the server had already taken cannot even be killed."""
        self._server.send_signal(signal.SIGSTOP)
        wait_until(self._has_stopped, "the file system's server to stop")

    def resume(self):
        self._server.send_signal(signal.SIGCONT)

    def close(self):
        self._server.kill()
        self._server.wait()
        call("umount", "--lazy", "--no-canonicalize", self.path)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
