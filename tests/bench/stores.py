"""`sstage cp` on each real store, with S3 on MinIO as the first row.

MinIO and nginx speak TLS and the others do not, so plain MinIO has a row as well.
"""

import shutil
import uuid
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from clients import Contenders, Sample, Testbed
from datasets import tree
from sandbox import azurite, garage, minio, nginx, swift
from sandbox.s3_client import Bucket, S3Server
from servers import check_same


@dataclass(frozen=True)
class Place:
    url: str
    env: dict[str, str]


def bucket_on(server: S3Server) -> Place:
    return Place(Bucket(server, "stores").url, server.env)


@cache
def writable_places(testbed: Testbed) -> dict[str, Place]:
    blobs = azurite.start()
    blobs.create_container("stores")
    plain = {"minio": minio.start(), "garage": garage.start(), "swift": swift.start()}
    return {**{name: bucket_on(server) for name, server in plain.items()},
            "azurite": Place("az://stores", blobs.env),
            "files": Place(str(testbed.login.mkdir("store")), {}),
            "minio-tls": bucket_on(minio.start(tls=True))}


def upload(testbed: Testbed, place: Place, source: Path) -> Sample:
    return testbed.command("sstage", "cp", source, f"{place.url}/{source.name}", env=place.env)


def download(testbed: Testbed, place: Place, source: Path) -> Sample:
    copy = testbed.login.dir / uuid.uuid4().hex
    if place.url.startswith("https:"):  # A web server has no listing, so each file is a rule.
        rules = [f"--stage-in={place.url}/{path.name},to=data/" for path in source.iterdir()]
        sample = testbed.command("sstage", "run", *rules, "--", "sh", "-c",
                                 f'mv "$STAGE_DIR/data" {copy}', env=place.env)
    else:
        sample = testbed.command("sstage", "cp", f"{place.url}/{source.name}", copy, env=place.env)
    check_same(source, copy)
    shutil.rmtree(copy)
    return sample


def uploads(testbed: Testbed, shape: str) -> Contenders:
    return {name: partial(upload, testbed, place, tree(testbed.login, shape))
            for name, place in writable_places(testbed).items()}


def downloads(testbed: Testbed, shape: str) -> Contenders:
    source = tree(testbed.login, shape)
    for fill in uploads(testbed, shape).values():
        fill()
    server = nginx.start()
    shutil.copytree(source, server.root, dirs_exist_ok=True)
    places = writable_places(testbed) | {"nginx-tls": Place(server.url, server.env)}
    return {name: partial(download, testbed, place, source) for name, place in places.items()}
