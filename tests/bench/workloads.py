"""All that is measured by comparing contenders."""

from functools import partial

import archives
import file_systems
import mounts
import object_stores
import pushes
import stores
from clients import Contenders, Sample, Testbed, Workload, job_seconds
from sandbox.cluster import Cluster
from sandbox.cluster_config import ClusterSpec
from sandbox.job import Job
from sandbox.process import SandboxError


def tiny_job(testbed: Testbed) -> Contenders:
    testbed.login.write("in", "tiny")
    without_plugin = Cluster(ClusterSpec(nodes=1, plugin=False))

    def run(cluster: Cluster, *options: str) -> Sample:
        job = Job.submit(cluster, testbed.login, *options, script="#!/bin/sh\ncp in out\n")
        output = testbed.login.dir / "out"
        if job.wait().state != "COMPLETED" or output.read_text() != "tiny":
            raise SandboxError(f"job {job.id} failed:\n{job.log}")
        output.unlink()
        return Sample(job_seconds(cluster, job))

    return {"no-plugin": partial(run, without_plugin), "plain": partial(run, testbed.cluster),
            "staged": partial(run, testbed.cluster, "--stage-in=in", "--stage-out=out",
                              "--stage-chdir")}


WORKLOADS: dict[str, Workload] = {
    **object_stores.WORKLOADS,
    **file_systems.WORKLOADS,
    "tiny-job": tiny_job,
    **archives.WORKLOADS,
    **mounts.WORKLOADS,
    **pushes.WORKLOADS,
    "stores-put-small": partial(stores.uploads, shape="handful"),
    "stores-get-small": partial(stores.downloads, shape="handful"),
    "stores-put-large": partial(stores.uploads, shape="medium"),
    "stores-get-large": partial(stores.downloads, shape="medium"),
}
