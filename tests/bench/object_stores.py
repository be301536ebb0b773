"""Workloads on S3. Each prepares its data and returns one checked run per contender."""

import time
import uuid
from functools import cache, partial
from pathlib import Path

from clients import Contenders, Sample, Testbed, Workload
from datasets import MIB, tree
from peers import CLIENTS, UNTUNED, Client, Transfer, on_one_core, sstage_cp
from sandbox.process import SandboxError, call
from servers import Minio, Server, StandIn, check_same

KEYS = 1_000_000
CROWD = 16
SHAPES = ("small", "large", "mixed", "zarr", "photos", "shards", "chunks", "labels", "frames",
          "reads")
# Below this prefix, an object's only checksum is its ETag, as most tools leave it.
ONLY_MD5 = "md5/"
# The default part sizes of s5cmd and of the AWS CLI.
PART_SIZES = {"scans": 50 * MIB, "volumes": 50 * MIB, "shards": 8 * MIB, "photos": 8 * MIB,
              "reads": 8 * MIB}


def run(testbed: Testbed, client: Client, server: Server, original: Path, upload: bool,
        below: str = "") -> Sample:
    name = uuid.uuid4().hex
    directory = testbed.login.dir / name
    prefix = f"{below}{name if upload else original.name}/"
    if upload:
        call("cp", "--archive", "--link", original, directory)
    transfer = Transfer(server, upload, original.name in ("large", "volumes", "reads"), directory,
                        f"{server.url}/{prefix}")
    sample = testbed.on_a_quiet_disk(original, partial(client, testbed, transfer))
    if upload:
        server.take(original, prefix)
    else:
        check_same(original, directory)
    testbed.discard(original, directory)
    return sample


def transfers(testbed: Testbed, upload: bool, shape: str, place: str, below: str,
              confined: bool) -> Contenders:
    server = Minio(testbed.bucket) if place == "minio" else StandIn(place)
    original = tree(testbed.login, shape)
    if not upload and below == ONLY_MD5:
        load_with_only_md5(testbed, shape)
    elif not upload:
        load(testbed, shape, place == "minio")
    clients = CLIENTS | (UNTUNED if shape == "large" and server.is_distant else {})
    if confined:  # A job would not inherit the confinement.
        clients = {name: partial(on_one_core, client)
                   for name, client in clients.items() if "sbatch" not in name}
    return {name: partial(run, testbed, client, server, original, upload, below)
            for name, client in clients.items()}


@cache
def load(testbed: Testbed, shape: str, on_minio: bool) -> None:
    server = Minio(testbed.bucket) if on_minio else StandIn("near")
    server.load(tree(testbed.login, shape), f"{shape}/")


@cache
def load_with_only_md5(testbed: Testbed, shape: str) -> None:
    StandIn.ask(load=tree(testbed.login, shape), prefix=f"{ONLY_MD5}{shape}/",
                **{"part-size": PART_SIZES[shape]})


@cache
def million_keys() -> str:
    StandIn.ask(fill=KEYS, prefix="million/")
    return "million/"


def full_prefix(testbed: Testbed) -> Contenders:
    original = tree(testbed.login, "twenty")
    upload = partial(run, testbed, sstage_cp, StandIn("distant"), original, True)
    return {"empty": upload, "million-keys": partial(upload, million_keys())}


def listing(testbed: Testbed) -> Contenders:
    """The pattern picks ten keys, and finding them takes the whole listing."""
    server = StandIn("distant")

    def once(options: str = "") -> Sample:
        directory = testbed.login.dir / uuid.uuid4().hex
        source = f"{server.url}/{million_keys()},include=??00000{options}"
        sample = testbed.command("sstage", "cp", source, directory, env=server.env)
        if sum(path.is_file() for path in directory.rglob("*")) != KEYS // 100_000:
            raise SandboxError("the listing missed keys")
        return sample

    million_keys()
    return {"sstage-cp": once, "serial": partial(once, ",connections=1")}


def million_files(testbed: Testbed) -> Contenders:
    """Empty objects to a tmpfs, a tenth of them and then all, to show time and memory per file."""
    server = StandIn("near")

    def once(pattern: str, count: int) -> Sample:
        return testbed.command(
            "sstage", "run", "--scratch=/dev/shm",
            f"--stage-in={server.url}/{million_keys()}{pattern},to=data", "--", "sh", "-c",
            f'test "$(find "$STAGE_DIR" -type f | wc -l)" = {count}', env=server.env)

    million_keys()
    return {"tenth": partial(once, "000*/*", KEYS // 10), "all": partial(once, "", KEYS)}


def crowd(testbed: Testbed) -> Contenders:
    server = StandIn("busy")
    original = tree(testbed.login, "crowd")

    def once() -> Sample:
        start = time.monotonic()
        copies = [testbed.login.start("sstage", "cp", f"{original}/", f"{server.url}/crowd-{n}/",
                                      env=server.env) for n in range(CROWD)]
        complaints = [copy.communicate()[1] for copy in copies]
        wall = time.monotonic() - start
        if any(copy.returncode for copy in copies):
            raise SandboxError("".join(complaints))
        for number in range(CROWD):
            server.take(original, f"crowd-{number}/")
        print(f"{StandIn.ask(refusals=1)} requests were refused")
        return Sample(wall)

    return {"sstage-cp": once}


WORKLOADS: dict[str, Workload] = {
    **{f"{below.replace('/', '-')}{verb}-{shape}-{place}{cores}":
       partial(transfers, upload=verb == "put", shape=shape, place=place, below=below,
               confined=bool(cores))
       for below, shapes, places in [("", SHAPES, ("near", "distant", "minio")),
                                     (ONLY_MD5, tuple(PART_SIZES), ("near", "distant"))]
       for shape in shapes for place in places for verb in ("get", "put")
       for cores in ("", "-1core")},
    "full-prefix": full_prefix, "listing": listing, "million-files": million_files, "crowd": crowd}
