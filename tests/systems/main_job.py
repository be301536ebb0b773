"""A job that stages from S3 and back, on whatever slurm-stage a clean system has."""

import hashlib
import json
import os
import sys
from pathlib import Path

from sandbox import swift
from sandbox.cluster import Cluster
from sandbox.cluster_config import ClusterSpec
from sandbox.job import Job
from sandbox.process import wait_until
from sandbox.s3_client import Bucket
from sandbox.users import ALICE, Login

OPTIONS = ["--stage-in=s3://data/in/", "--stage-out=out/,to=s3://data/out/",
           "--stage-done=s3://data/done", "--stage-chdir"]
COMMAND = "cp in/* out && sha256sum <in/large >out/digest"
INPUTS = {"large": os.urandom(40 << 20), **{f"small{n}": os.urandom(n) for n in range(50)}}
OWN_BUILD = """
    cp -R /src slurm-stage && cd slurm-stage
    autoreconf --install
    ./configure --disable-plugin --prefix="$HOME/.local"
    make -j"$(nproc)" && make install
"""


def succeed(alice: Login, *argv: str, env: dict[str, str] | None = None) -> str:
    result = alice.run(*argv, env=env, timeout=3600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def with_plugin(alice: Login) -> Job:
    plugstack = Path("/etc/slurm/plugstack.conf").read_text()
    cluster = Cluster(ClusterSpec(nodes=1, accounting=True, files={"plugstack.conf": plugstack}))
    print(succeed(alice, "sstage", "config", env=cluster.env))

    # A cancelled job's token takes another way, through the package's second program.
    cancelled = Job.submit(cluster, alice, OPTIONS[0], "--wrap=echo started; sleep 3600")
    wait_until(lambda: "started" in cancelled.log, "the script to start")
    cancelled.cancel()
    wait_until(lambda: "out=skipped" in cancelled.accounted("AdminComment"), "the last token")
    return Job.submit(cluster, alice, *OPTIONS, f"--wrap={COMMAND}")


def with_own_build(alice: Login) -> Job:
    succeed(alice, "sh", "-ec", OWN_BUILD)
    script = f"#!/bin/sh\nexec ~/.local/bin/sstage run {' '.join(OPTIONS)} -- sh -c '{COMMAND}'\n"
    return Job.submit(Cluster(ClusterSpec(nodes=1, plugin=False)), alice, script=script)


def main(how: str) -> None:
    bucket = Bucket(swift.start(), "data")
    bucket.put_all(INPUTS, "in/")
    alice = Login(ALICE)
    alice.env |= bucket.server.env

    job = {"plugin": with_plugin, "own-build": with_own_build}[how](alice).wait()
    print(job.log)
    assert job.state == "COMPLETED"
    digest = f"{hashlib.sha256(INPUTS['large']).hexdigest()}  -\n".encode()
    assert bucket.contents("out/") == {**INPUTS, "digest": digest}
    assert json.loads(bucket.get("done"))


if __name__ == "__main__":
    main(sys.argv[1])
