"""A MinIO server, over plain HTTP or TLS."""

import os
from pathlib import Path

from . import layout
from .process import Daemon, call, reserve_ports
from .s3_client import S3Server

ACCESS_KEY = "minio-access"
SECRET_KEY = "minio-secret-key"


def tool(name: str) -> Path:
    """A program that setup.sh put in place."""
    return Path(os.environ.get("STAGE_TOOLS", "/nonexistent"), "bin", name)


def available() -> bool:
    return tool("minio").exists()


def make_certificate(directory: Path, *other_addresses: str) -> tuple[Path, Path]:
    """Return a self-signed certificate for 127.0.0.1, and its key, under the names MinIO wants."""
    certificate, key = directory / "public.crt", directory / "private.key"
    names = ",".join(f"IP:{address}" for address in ("127.0.0.1", *other_addresses))
    call("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
         "-nodes", "-days", "2", "-subj", "/CN=sandbox", "-addext", f"subjectAltName={names}",
         "-keyout", key, "-out", certificate)
    return certificate, key


def _is_ready(server: S3Server) -> bool:
    connection = server.connect()
    try:
        connection.request("GET", "/", headers=server.signed_headers("GET", "/", ""))
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def start(tls: bool = False, data: Path | None = None, md5_etags: bool = True) -> S3Server:
    port = reserve_ports()
    directory = layout.server_directory(f"minio-{port}")
    certificates = directory / "certificates"
    certificates.mkdir()
    server = S3Server(f"{'https' if tls else 'http'}://127.0.0.1:{port}", ACCESS_KEY, SECRET_KEY,
                      make_certificate(certificates)[0] if tls else None)
    daemon = Daemon.start(
        [tool("minio"), *([] if md5_etags else ["--no-compat"]), "server", "--quiet",
         "--address", f"127.0.0.1:{port}", "--certs-dir", certificates, data or directory / "data"],
        directory / "minio.log",
        {"HOME": str(directory), "MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY,
         "MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off",
         "MINIO_SCANNER_SPEED": "slowest",
         # By default it allows only as many requests at once as it guesses memory can hold.
         "MINIO_API_REQUESTS_MAX": "1024"})
    daemon.wait_until(lambda: _is_ready(server))
    return server
