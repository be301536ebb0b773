"""Each kind of store behind one face, filled and read by a client that is not ours.

`url` is an empty place; `env` lets sstage reach it, and `refusing()` has it turned away.
"""

import os
import tempfile
import uuid
from pathlib import Path
from urllib.parse import quote

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.handlers import add_expect_header
from sandbox import azurite, ceph, garage, layout, minio, rclone, seaweedfs, swift
from sandbox.process import call
from sandbox.s3_client import REGION, Bucket

from .files import Content, tree

S3_SERVERS = {"minio": minio.start, "garage": garage.start, "swift": swift.start,
              "rclone": rclone.start, "ceph": ceph.start, "seaweedfs": seaweedfs.start,
              "minio-no-compat": lambda: minio.start(md5_etags=False),
              "rclone-no-etags": lambda: rclone.start("--etag-hash=")}
SLOW_TO_INSTALL = ("ceph", "seaweedfs")


def at_hand(*names):
    """Those from conda-forge are here only if micromamba is. Azurite's client is rclone."""
    needs = {"minio": "minio", "garage": "garage", "azurite": "rclone", "rclone": "rclone",
             "seaweedfs": "weed"}

    def is_here(name):
        if name in SLOW_TO_INSTALL and not os.environ.get("STAGE_ALL_STORES"):
            return False
        return name not in needs or minio.tool(needs[name]).exists()

    return [name for name in names if is_here(name.partition("-")[0])]


OBJECT_STORES = at_hand("minio", "garage", "swift", "rclone", "ceph", "seaweedfs", "azurite", "gcs")


def new_name():
    return f"b{uuid.uuid4().hex[:12]}"


def write_tree(root, contents):
    for name, data in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


class Store:
    holds_empty_directories = True
    keeps_control_characters = True

    def names_among(self, names):
        return [name for name in names if self.keeps_control_characters or name.isprintable()]

    def address(self, name):
        """The name as it is typed in a rule."""
        return f"{self.url}/" + name.replace("%", "%%").replace("?", "\\?")


class Boto3Store(Store):
    def __init__(self, server, name, **config):
        self.name = name
        self.client = boto3.client(
            "s3", REGION, endpoint_url=server.endpoint, aws_access_key_id=server.access_key,
            aws_secret_access_key=server.secret_key, config=Config(**config))
        # After an empty upload with "Expect", botocore misreads the next reply and times out.
        self.client.meta.events.unregister("before-call.s3", add_expect_header)

    def put_all(self, contents):
        for key, data in contents.items():
            self.client.put_object(Bucket=self.name, Key=key, Body=bytes(data))

    def contents(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
        return {key: Content(self.client.get_object(Bucket=self.name, Key=key)["Body"].read())
                for key in keys if not key.endswith("/")}


class S3Store(Boto3Store):
    def __init__(self, server, kind=""):
        self.holds_empty_directories = self.keeps_control_characters = "rclone" not in kind
        bucket = Bucket(server, new_name())
        bucket.close()
        super().__init__(server, bucket.name)
        self.server, self.url, self.env = server, bucket.url, server.env

    def refusing(self):
        return {"AWS_SECRET_ACCESS_KEY": "mistyped"}

    def shorten_page(self, request):
        """Make a request for a listing ask for three entries."""
        address, query = request.target.split("?")
        query = "&".join(sorted([*query.split("&"), "max-keys=3"]))
        request.target = f"{address}?{query}"
        request.headers = self.server.signed_headers("GET", f"/{self.name}", query)


class GcsStore(Boto3Store):
    def __init__(self, fake):
        super().__init__(fake.server, fake.name, signature_version=UNSIGNED)
        self.fake, self.url, self.env = fake, fake.url, fake.env

    def refusing(self):
        self.fake.token = "needed"
        return {}

    def shorten_page(self, request):
        request.target += "&max-keys=3"


class AzureStore(Store):
    def __init__(self, server):
        self.server, self.name, self.env = server, new_name(), server.env
        self.url = f"az://{self.name}"
        server.create_container(self.name)

    def _rclone(self, source, destination):
        call(minio.tool("rclone"), "copy", "--config=/dev/null", "--local-encoding=None",
             "--azureblob-encoding=None", "--azureblob-no-check-container",
             f"--azureblob-account={azurite.ACCOUNT}", f"--azureblob-key={azurite.KEY}",
             f"--azureblob-endpoint={self.server.endpoint}", source, destination)

    def put_all(self, contents):
        with tempfile.TemporaryDirectory(dir=layout.TMP) as directory:
            write_tree(Path(directory), contents)
            self._rclone(directory, f":azureblob:{self.name}")

    def contents(self):
        with tempfile.TemporaryDirectory(dir=layout.TMP) as directory:
            self._rclone(f":azureblob:{self.name}", directory)
            return tree(directory)

    def refusing(self):
        return {name: value.replace(azurite.KEY, "bWlzdHlwZWQ=")
                for name, value in self.env.items()}

    def shorten_page(self, request):
        request.target += f"&maxresults=3&{self.server.signature()}"
        del request.headers["Authorization"]


class FileStore(Store):
    def __init__(self, user):
        self.root = user.mkdir(user.base / "store")
        self.url, self.env, self.user = str(self.root), {}, user

    def put_all(self, contents):
        self.user.write_all(contents, below=self.root)

    def contents(self):
        return tree(self.root)

    def refusing(self):
        self.root.chmod(0)
        return {}


class NginxStore(Store):
    def __init__(self, server):
        name = new_name()
        self.root, self.url, self.env = server.root / name, f"{server.url}/{name}", server.env

    def address(self, name):
        return f"{self.url}/{quote(name)}"

    def put_all(self, contents):
        write_tree(self.root, contents)

    def refusing(self):
        self.url += "/private"
        return {}
