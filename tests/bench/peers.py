"""The programs that are compared on S3. Peers get the best flags that we know of."""

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

from clients import TOOLS, Sample, Testbed
from sandbox.process import Argument
from servers import Server

RCLONE_SMALL = ("--fast-list --no-check-dest --s3-no-check-bucket --s3-no-head "
                "--use-server-modtime --inplace").split()
RCLONE_LARGE = ("--multi-thread-streams=32 --multi-thread-chunk-size=32M --ignore-checksum "
                "--s3-upload-concurrency=32 --s3-chunk-size=32M --s3-disable-checksum "
                "--s3-no-check-bucket --inplace").split()


@dataclass(frozen=True)
class Transfer:
    """The contents of a directory go to a prefix, or those of a prefix to a new directory."""

    server: Server
    upload: bool
    large: bool
    directory: Path
    url: str

    def ends(self, scheme: str = "s3://") -> list[str]:
        ends = [f"{self.directory}/", self.url.replace("s3://", scheme)]
        return ends if self.upload else ends[::-1]

    def job(self) -> tuple[str, str]:
        """A rule, and a script that hands the files over by renaming, which costs nothing."""
        if self.upload:
            return f"--stage-out=data,to={self.url}", 'mv "$FILES" "$STAGE_DIR/data"'
        return f"--stage-in={self.url},to=data", 'mv "$STAGE_DIR/data" "$FILES"'

    @property
    def env(self) -> dict[str, str]:
        return self.server.env | {"FILES": str(self.directory)}


def sstage_cp(testbed: Testbed, transfer: Transfer) -> Sample:
    return testbed.command("sstage", "cp", *transfer.ends(), env=transfer.env)


def sstage_run(testbed: Testbed, transfer: Transfer) -> Sample:
    rule, script = transfer.job()
    return testbed.command("sstage", "run", rule, "--", "sh", "-c", script, env=transfer.env)


def sbatch(testbed: Testbed, transfer: Transfer) -> Sample:
    rule, script = transfer.job()
    return testbed.job(rule, script=script, env=transfer.env)


def rclone(testbed: Testbed, transfer: Transfer, tuned: bool = True,
           verifies: bool | None = None) -> Sample:
    workers = 256 if transfer.server.is_distant else 32
    flags = RCLONE_LARGE if transfer.large else [
        *RCLONE_SMALL, f"--transfers={workers}", f"--checkers={workers}",
        *["--s3-no-head-object"] * (not transfer.upload)]
    if verifies is not None:
        flags = [*flags, f"--ignore-checksum={str(not verifies).lower()}",
                 f"--s3-disable-checksum={str(not verifies).lower()}"]
    return testbed.command("rclone", "copy", *flags * tuned, *transfer.ends(":s3:"),
                           env=transfer.env)


def s5cmd(testbed: Testbed, transfer: Transfer, tuned: bool = True) -> Sample:
    source, destination = transfer.ends()
    workers = [f"--numworkers={256 if transfer.server.is_distant else 4}"]
    parts = ["--concurrency=32", "--part-size=32"] * transfer.large
    return testbed.command("s5cmd", "--log=error", *workers * tuned, "cp", *parts * tuned,
                           f"{source}*", destination, env=transfer.env)


def mc(testbed: Testbed, transfer: Transfer, tuned: bool = True, verifies: bool = False) -> Sample:
    parts = {"MC_UPLOAD_MULTIPART_THREADS": "32", "MC_UPLOAD_MULTIPART_SIZE": "32MiB"}
    return testbed.command("mc", "cp", "--recursive", "--quiet",
                           *["--md5"] * (verifies and transfer.upload), *transfer.ends("s3/"),
                           env=transfer.env | (parts if tuned else {}))


def aws(testbed: Testbed, transfer: Transfer) -> Sample:
    return testbed.command(TOOLS / "bin/python3", TOOLS / "bin/aws", "s3", "cp",
                           "--recursive", "--only-show-errors", *transfer.ends(), env=transfer.env)


Client = Callable[[Testbed, Transfer], Sample]


def in_a_job(client: Client, testbed: Testbed, transfer: Transfer) -> Sample:
    """With the job's start, memory limit and network link, as our `sbatch` has."""
    def submit(*argv: Argument, env: dict[str, str]) -> Sample:
        return testbed.job(script=shlex.join(map(str, argv)), env=env)

    with patch.object(testbed, "command", submit):
        return client(testbed, transfer)


CLIENTS: dict[str, Client] = {
    "sstage-cp": sstage_cp, "sstage-run": sstage_run, "sbatch": sbatch, "rclone": rclone,
    "s5cmd": s5cmd, "mc": mc, "aws-default": aws,
    "rclone-sbatch": partial(in_a_job, rclone), "s5cmd-sbatch": partial(in_a_job, s5cmd),
    "rclone-unverified": partial(rclone, verifies=False),
    "rclone-verifying": partial(rclone, verifies=True), "mc-verifying": partial(mc, verifies=True)}
UNTUNED: dict[str, Client] = {
    "rclone-default": partial(rclone, tuned=False), "s5cmd-default": partial(s5cmd, tuned=False),
    "mc-default": partial(mc, tuned=False)}


def on_one_core(client: Client, testbed: Testbed, transfer: Transfer) -> Sample:
    """The client inherits this thread's core. The server keeps them all."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        return client(testbed, transfer)
    finally:
        os.sched_setaffinity(0, cores)
