"""Sources that all nodes of a cluster read, at a set rate in all, and that count what they give."""

import ctypes
import mmap
from abc import ABC, abstractmethod
from pathlib import Path

from file_systems import RCLONE
from sandbox import layout
from sandbox.cluster import Cluster
from sandbox.process import Daemon, take_numbers
from servers import StandIn


class Source(ABC):
    env: dict[str, str] = {}

    @abstractmethod
    def offer(self, directory: Path) -> str:
        """Make the files available, and return their place as a rule names it."""

    @abstractmethod
    def limit(self, bytes_per_second: int | None) -> None:
        pass

    @abstractmethod
    def take_count(self) -> int:
        """The bytes read since the last call."""

    @abstractmethod
    def download(self, place: str, target: Path, large: bool) -> str:
        """The best command that we know of to copy a place to a new directory."""


class S3(Source):
    """The stand-in. It counts the bodies of its replies, listings too."""

    def __init__(self, cluster: Cluster | None, home: Path) -> None:
        self.cluster = cluster
        self.server = StandIn("near")
        self.env = self.server.env

    def offer(self, directory: Path) -> str:
        prefix = f"shared-{take_numbers('prefixes')}/"
        self.server.load(directory, prefix)
        return f"{self.server.url}/{prefix}"

    def limit(self, bytes_per_second: int | None) -> None:
        assert self.cluster, "the rate is that of a cluster's network"
        self.cluster.network.limit_stores(bytes_per_second)

    def take_count(self) -> int:
        return int(self.server.ask(sent=1))

    def download(self, place: str, target: Path, large: bool) -> str:
        parts = "--concurrency=32 --part-size=32" * large
        return f"s5cmd --log=error --numworkers=4 cp {parts} '{place}*' {target}/"


class Meter(ctypes.Structure):
    """`struct meter` of slow_fs.c."""

    _fields_ = [(name, ctypes.c_uint64)
                for name in ("bytes_per_second", "bytes_read", "busy_until")]


class SlowFileSystem(Source):
    """`home` at 2 ms an operation. Each node mounts it, or they would share one page cache.

    Without a cluster there is one mount, which bypasses that cache.
    """

    def __init__(self, cluster: Cluster | None, home: Path) -> None:
        directory = layout.server_directory(f"slow-fs-{take_numbers('slow-fs')}")
        nodes = [cluster.daemons[node.name].pid for node in cluster.nodes] if cluster else []
        self.view = directory / "mount"
        self.view.mkdir()
        (meter := directory / "meter").write_bytes(bytes(ctypes.sizeof(Meter)))
        with meter.open("r+b") as file:
            self.meter = Meter.from_buffer(mmap.mmap(file.fileno(), 0))

        # The login's comes first. It appears on the nodes too, where their own then cover it.
        for pid in (1, *nodes):
            view = Path(f"/proc/{pid}/root{self.view}")
            below = view.stat().st_dev
            daemon = Daemon.start(["nsenter", f"--target={pid}", "--mount", "slow-fs", home,
                                   self.view, meter, *["direct"] * (not cluster)],
                                  directory / "log")
            daemon.wait_until(lambda: view.stat().st_dev != below)

    def offer(self, directory: Path) -> str:
        return f"{self.view / directory.name}/"

    def limit(self, bytes_per_second: int | None) -> None:
        self.meter.bytes_per_second = bytes_per_second or 0

    def take_count(self) -> int:
        count, self.meter.bytes_read = self.meter.bytes_read, 0
        return int(count)

    def download(self, place: str, target: Path, large: bool) -> str:
        return f"{'cp -r' if large else RCLONE} {place} {target}"
