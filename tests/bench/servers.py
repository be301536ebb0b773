"""The S3 servers that clients are compared on: MinIO, and a stand-in that costs almost nothing."""

import shutil
import zlib
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from datasets import files_in
from sandbox import layout, minio
from sandbox.process import Daemon, SandboxError, call, reserve_ports
from sandbox.s3_client import Bucket, S3Server

# In memory, or the server's syncs would be all that is measured.
MINIO_DATA = Path("/dev/shm/minio")


def use_stock_tls() -> None:
    """In this sandbox. The peers have their own TLS, so a site's curves would slow only us."""
    call("mount", "--bind", "/dev/null", "/usr/lib/ssl/openssl.cnf")


def client_environment(server: S3Server) -> dict[str, str]:
    keys = f"{server.access_key}:{server.secret_key}"
    return server.env | {
        "S3_ENDPOINT_URL": server.endpoint, "RCLONE_CONFIG": "/dev/null",
        "RCLONE_S3_PROVIDER": "Minio", "RCLONE_S3_ENV_AUTH": "true",
        "RCLONE_S3_ENDPOINT": server.endpoint, "RCLONE_CA_CERT": str(server.ca_bundle),
        "MC_HOST_s3": server.endpoint.replace("://", f"://{keys}@"), "MC_UPDATE": "off",
        "SSL_CERT_FILE": str(server.ca_bundle),
        "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required"}


def check_same(original: Path, copy: Path) -> None:
    try:
        call("diff", "--recursive", "--brief", original, copy)
    except SandboxError as error:
        raise SandboxError(f"the wrong bytes were delivered: {str(error)[:500]}") from None


class Server(ABC):
    def __init__(self, server: S3Server, bucket: str) -> None:
        self.url = f"s3://{bucket}"
        self.env = client_environment(server)
        self.is_distant = bucket == "distant"

    @abstractmethod
    def load(self, directory: Path, prefix: str) -> None:
        """Make the files available below the prefix."""

    @abstractmethod
    def take(self, original: Path, prefix: str) -> None:
        """Check what was uploaded below the prefix, and delete it."""


class Minio(Server):
    def __init__(self, bucket: Bucket) -> None:
        super().__init__(bucket.server, bucket.name)
        self.bucket = bucket

    def load(self, directory: Path, prefix: str) -> None:
        self.bucket.put_all(files_in(directory), prefix)

    def take(self, original: Path, prefix: str) -> None:
        call("rclone", "check", "--download", "--fast-list", "--s3-no-head-object", original,
             f":s3:{self.bucket.name}/{prefix}", env=self.env | {"RCLONE_CACHE_DIR": "/dev/shm"})
        shutil.rmtree(MINIO_DATA / self.bucket.name / prefix)


@cache
def start_stand_in() -> S3Server:
    port = reserve_ports()
    directory = layout.server_directory("stand-in")
    certificate, key = minio.make_certificate(directory)
    Daemon.start(["stand-in", str(port), certificate, key], directory / "log").wait_for_port(port)
    return S3Server(f"https://127.0.0.1:{port}", "any-access", "any-secret", certificate)


class StandIn(Server):
    """The bucket's name sets the manner: see stand_in.c. It keeps only the CRCs of uploads."""

    def __init__(self, bucket: str) -> None:
        super().__init__(start_stand_in(), bucket)

    @staticmethod
    def ask(**query: object) -> str:
        connection = start_stand_in().connect()
        connection.request("GET", f"/near?{urlencode(query)}")
        answer = connection.getresponse().read().decode()
        connection.close()
        return answer

    def load(self, directory: Path, prefix: str) -> None:
        self.ask(load=directory, prefix=prefix)

    def take(self, original: Path, prefix: str) -> None:
        files = files_in(original)
        for name, *numbers in map(str.split, self.ask(take=1, prefix=prefix).splitlines()):
            with files.pop(name).open("rb") as file:
                if any(zlib.crc32(file.read(int(size))) != int(crc)
                       for size, crc in zip(numbers[::2], numbers[1::2])) or file.read(1):
                    raise SandboxError(f"the wrong bytes were delivered as {name}")
        if files:
            raise SandboxError(f"{len(files)} files were not delivered")
