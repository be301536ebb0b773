"""A Garage server: a third implementation of S3, which ignores conditions on writes."""

import secrets
from pathlib import Path

from . import layout
from .minio import tool
from .process import Argument, Daemon, call, reserve_ports
from .s3_client import REGION, S3Server


def start(data: Path | None = None) -> S3Server:
    port = reserve_ports(2)
    directory = layout.server_directory(f"garage-{port}")
    config = directory / "garage.toml"
    config.write_text(f"""\
metadata_dir = "{data or directory}/meta"
data_dir = "{data or directory}/data"
replication_factor = 1
compression_level = "none"
rpc_bind_addr = "127.0.0.1:{port + 1}"
rpc_public_addr = "127.0.0.1:{port + 1}"
rpc_secret = "{secrets.token_hex(32)}"
[s3_api]
s3_region = "{REGION}"
api_bind_addr = "127.0.0.1:{port}"
""")
    garage: list[Argument] = [tool("garage"), "--config", config]
    daemon = Daemon.start([*garage, "server"], directory / "garage.log", {"RUST_LOG": "warn"})
    daemon.wait_for_port(port + 1)
    daemon.wait_for_port(port)
    server = S3Server(f"http://127.0.0.1:{port}", f"GK{secrets.token_hex(12)}",
                      secrets.token_hex(32))
    node = call(*garage, "node", "id", "--quiet").partition("@")[0]
    call(*garage, "layout", "assign", "--zone=sandbox", "--capacity=100G", node)
    call(*garage, "layout", "apply", "--version=1")
    call(*garage, "key", "import", "--yes", server.access_key, server.secret_key)
    call(*garage, "key", "allow", "--create-bucket", server.access_key)
    return server
