"""SeaweedFS: a master, a volume server, a filer and the S3 gateway, in one process."""

import json

from . import layout
from .minio import tool
from .process import Daemon, SandboxError, reserve_ports
from .s3_client import Bucket, S3Server

ACCESS_KEY = "seaweedfs-access"
SECRET_KEY = "seaweedfs-secret-key"
SERVICES = ("s3", "master", "volume", "filer")


def _takes_data(server: S3Server) -> bool:
    """The gateway listens before the volume server has joined."""
    try:
        bucket = Bucket(server, f"first-{reserve_ports()}")
        bucket.put("a", bytes(1 << 16))
    except (OSError, SandboxError):
        return False
    bucket.close()
    return True


def start() -> S3Server:
    port = reserve_ports(2 * len(SERVICES))
    directory = layout.server_directory(f"seaweedfs-{port}")
    config = directory / "s3.json"
    config.write_text(json.dumps({"identities": [{
        "name": "tester", "actions": ["Admin", "Read", "Write", "List"],
        "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]}]}))
    ports = [f"-{service}.port{kind}={port + 2 * number + offset}"
             for number, service in enumerate(SERVICES)
             for offset, kind in enumerate(("", ".grpc"))]
    daemon = Daemon.start(
        [tool("weed"), "server", f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
         "-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256",
         "-volume.max=1000", "-s3", f"-s3.config={config}", "-s3.port.iceberg=0", *ports],
        directory / "seaweedfs.log",
        # Each bucket gets volumes of its own, by default seven at a time.
        {"HOME": str(directory), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"})
    server = S3Server(f"http://127.0.0.1:{port}", ACCESS_KEY, SECRET_KEY)
    daemon.wait_until(lambda: _takes_data(server))
    return server
