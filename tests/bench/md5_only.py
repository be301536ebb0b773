"""Objects whose only checksum is an MD5 ETag, as most tools leave them, on one core and on all."""

import os
from functools import cache, partial

from clients import Contenders, Sample, Testbed, Workload
from datasets import MIB, tree
from object_stores import run
from peers import Client, Transfer, mc, rclone, s5cmd, sstage_cp, sstage_run
from servers import StandIn

PREFIX = "md5/"
# The default part sizes of s5cmd and of the AWS CLI.
PART_SIZES = {"scans": 50 * MIB, "volumes": 50 * MIB, "shards": 8 * MIB, "photos": 8 * MIB}
# rclone has an MD5 to compare only for an object that was not uploaded in parts.
CLIENTS: dict[str, Client] = {
    "sstage-run": sstage_run, "sstage-cp": sstage_cp, "s5cmd": s5cmd, "mc": mc,
    "rclone": partial(rclone, verifies=False), "rclone-verifying": partial(rclone, verifies=True)}


def on_one_core(client: Client, testbed: Testbed, transfer: Transfer) -> Sample:
    """The client inherits this thread's core. The server keeps them all."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        return client(testbed, transfer)
    finally:
        os.sched_setaffinity(0, cores)


@cache
def load(testbed: Testbed, shape: str) -> None:
    StandIn.ask(load=tree(testbed.login, shape), prefix=f"{PREFIX}{shape}/",
                **{"part-size": PART_SIZES[shape]})


def transfers(testbed: Testbed, upload: bool, shape: str, place: str, confined: bool) -> Contenders:
    server = StandIn(place)
    if not upload:
        load(testbed, shape)
    return {name: partial(run, testbed, partial(on_one_core, client) if confined else client,
                          server, tree(testbed.login, shape), upload, PREFIX)
            for name, client in CLIENTS.items()}


WORKLOADS: dict[str, Workload] = {
    f"md5-{verb}-{shape}-{place}{cores}":
        partial(transfers, upload=verb == "put", shape=shape, place=place, confined=bool(cores))
    for shape in PART_SIZES for place in ("near", "distant") for verb in ("get", "put")
    for cores in ("", "-1core")}
