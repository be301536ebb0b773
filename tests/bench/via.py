"""How long a job holds its node when the store is slow, with and without `sstage submit --via`."""

import time
from unittest.mock import patch

from clients import job_times
from datasets import MIB, sizes_in
from sandbox.cluster import Cluster
from sandbox.cluster_config import ClusterSpec
from sandbox.job import Job
from sandbox.process import SandboxError
from scaling import medians, print_row
from sharing import Options, original
from sources import S3

STORE_BYTES_PER_SECOND = 10_000_000
# Only the transfer node reaches the store, so a job that stages by itself runs there.
COMMANDS = {"sbatch": ("sbatch", "--partition=transfer"),
            "via": ("sstage", "submit", "--via=transfer")}


def held_node(options: Options) -> None:
    def run(row: str) -> list[float]:
        submitted = time.time()
        with patch.dict(login.env, source.env):
            printed = Job(cluster, login.run(
                *COMMANDS[row], "--parsable", f"--stage-in={place},to=data",
                f"--stage-out=result,to={source.server.url}/result",
                '--wrap=cd "$STAGE_DIR" && head -c 1M data/file >result',
                env=cluster.env).stdout.strip())
        if printed.wait(900).state != "COMPLETED":
            raise SandboxError(f"job {printed.id} failed:\n{printed.log}")
        name = printed.field("JobName")
        script = Job(cluster, name.removeprefix("sstage-out.")) if row == "via" else printed
        start, end = job_times(cluster, script)
        return [(end - start).total_seconds(),
                job_times(cluster, printed)[1].timestamp() - submitted]

    login = options.testbed.login
    cluster = Cluster(ClusterSpec(nodes=2, transfer_nodes=1))
    source = S3(cluster, login.dir)
    files = original(options.testbed, "large", options.scale)
    place = source.offer(files)
    source.limit(STORE_BYTES_PER_SECOND)
    print_row([f"{sum(sizes_in(files)) / MIB:.1f} MiB", "node held s", "delivered s"])
    for row in options.rows(*COMMANDS):
        print_row([row, *medians([run(row) for _ in range(options.rounds)])])
