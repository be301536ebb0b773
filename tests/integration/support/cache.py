"""Looking at caches, and scripts for the tests of them."""

import contextlib
import hashlib
import os
import signal
from pathlib import Path

from sandbox.process import wait_until


def cache_dir(node, shell):
    """The cache that the plugin keeps for a user."""
    return node.scratch / "cache" / str(shell.user.uid)


def entries(cache):
    """Each entry's path, by the last part of its URL."""
    return {path.name.rpartition("|")[2]: path for path in cache.glob("*/*")}


def idle_bytes(*caches):
    total = 0
    for path in (path for cache in caches for path in cache.glob("*/*")):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            total += status.st_blocks * 512 * (status.st_nlink == 1)
    return total


def free_bytes(path):
    status = os.statvfs(path)
    return status.f_bavail * status.f_frsize


def cached(*keys):
    return [f"--stage-in=s3://bucket/{key},cache" for key in keys]


def downloads(fake, key="*"):
    return len(fake.requests("GetObject", key))


def checks(contents):
    """A script that fails unless these files in $STAGE_DIR have these contents."""
    return "".join(f'md5sum --quiet -c <<<"{hashlib.md5(content).hexdigest()}  $STAGE_DIR/{name}"\n'
                   for name, content in contents.items())


def agent_of(job):
    """The pid of the batch agent of a job on a cluster of one node."""
    node = f"SLURMD_NODENAME={job.cluster.nodes[0].name}".encode()

    def find():
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                words = (process / "cmdline").read_bytes().split(b"\0")
                if (words[1:4:2] == [b"agent", job.id.encode()]
                        and node in (process / "environ").read_bytes().split(b"\0")):
                    return int(process.name)

    return wait_until(find, f"the agent of job {job.id}")


def kill_agent(job):
    os.kill(agent_of(job), signal.SIGKILL)
