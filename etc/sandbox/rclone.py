"""`rclone serve s3`: a directory served as S3, whose subdirectories are the buckets."""

from . import layout
from .minio import tool
from .process import Daemon, reserve_ports
from .s3_client import S3Server

ACCESS_KEY = "rclone-access"
SECRET_KEY = "rclone-secret-key"


def start(*options: str) -> S3Server:
    port = reserve_ports()
    directory = layout.server_directory(f"rclone-{port}")
    (directory / "data").mkdir()
    Daemon.start([tool("rclone"), "serve", "s3", "--config=/dev/null", f"--addr=127.0.0.1:{port}",
                  f"--auth-key={ACCESS_KEY},{SECRET_KEY}", *options, directory / "data"],
                 directory / "rclone.log", {"HOME": str(directory)}).wait_for_port(port)
    return S3Server(f"http://127.0.0.1:{port}", ACCESS_KEY, SECRET_KEY)
