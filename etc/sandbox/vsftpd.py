"""vsftpd, serving a directory to anonymous users."""

from dataclasses import dataclass
from pathlib import Path

from . import layout
from .process import Daemon, reserve_ports

DATA_PORTS = 100  # Reserved ones, since nodes reach no others.


@dataclass(frozen=True)
class FtpServer:
    port: int
    root: Path
    log: Path
    daemon: Daemon

    @property
    def url(self) -> str:
        return f"ftp://127.0.0.1:{self.port}"


def start(**settings: object) -> FtpServer:
    """`settings` are those of vsftpd.conf."""
    port = reserve_ports(1 + DATA_PORTS)
    directory = layout.server_directory(f"vsftpd-{port}")
    root, log = directory / "root", directory / "commands.log"
    root.mkdir()
    config = directory / "vsftpd.conf"
    config.write_text("".join(f"{key}={value}\n" for key, value in {
        "listen": "YES", "listen_address": "127.0.0.1", "listen_port": port,
        "pasv_min_port": port + 1, "pasv_max_port": port + DATA_PORTS,
        "run_as_launching_user": "YES", "seccomp_sandbox": "NO", "isolate": "NO",
        "anonymous_enable": "YES", "anon_root": root, "ftp_username": "nobody",
        "xferlog_enable": "YES", "log_ftp_protocol": "YES", "vsftpd_log_file": log,
        **settings}.items()))
    daemon = Daemon.start(["/usr/sbin/vsftpd", config], directory / "vsftpd.log")
    daemon.wait_for_port(port)
    return FtpServer(port, root, log, daemon)
