"""Workloads on S3. Each prepares its data and returns one checked run per contender."""

import time
import uuid
from functools import cache, partial
from pathlib import Path

from clients import Contenders, Sample, Testbed, Workload
from datasets import tree
from peers import CLIENTS, UNTUNED, Client, Transfer, sstage_cp
from sandbox.process import SandboxError, call
from servers import Minio, Server, StandIn, check_same

KEYS = 1_000_000
CROWD = 16


def run(testbed: Testbed, client: Client, server: Server, original: Path, upload: bool,
        below: str = "") -> Sample:
    name = uuid.uuid4().hex
    directory = testbed.login.dir / name
    prefix = f"{below}{name if upload else original.name}/"
    if upload:
        call("cp", "--archive", "--link", original, directory)
    transfer = Transfer(server, upload, original.name in ("large", "volumes"), directory,
                        f"{server.url}/{prefix}")
    sample = testbed.on_a_quiet_disk(original, partial(client, testbed, transfer))
    if upload:
        server.take(original, prefix)
    else:
        check_same(original, directory)
    testbed.discard(original, directory)
    return sample


def transfers(testbed: Testbed, upload: bool, shape: str, place: str) -> Contenders:
    server = Minio(testbed.bucket) if place == "minio" else StandIn(place)
    original = tree(testbed.login, shape)
    if not upload:
        load(testbed, shape, place == "minio")
    clients = CLIENTS | (UNTUNED if shape == "large" and server.is_distant else {})
    return {name: partial(run, testbed, client, server, original, upload)
            for name, client in clients.items()}


@cache
def load(testbed: Testbed, shape: str, on_minio: bool) -> None:
    server = Minio(testbed.bucket) if on_minio else StandIn("near")
    server.load(tree(testbed.login, shape), f"{shape}/")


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
    **{f"{verb}-{shape}-{place}": partial(transfers, upload=verb == "put", shape=shape, place=place)
       for shape in ("small", "large", "mixed", "zarr", "photos", "shards", "chunks", "labels")
       for place in ("near", "distant", "minio") for verb in ("get", "put")},
    "full-prefix": full_prefix, "listing": listing, "million-files": million_files, "crowd": crowd}
