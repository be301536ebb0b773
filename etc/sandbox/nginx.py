"""nginx, serving a directory over TLS."""

from dataclasses import dataclass
from pathlib import Path

from . import layout
from .minio import make_certificate
from .process import Daemon, reserve_ports


@dataclass(frozen=True)
class WebServer:
    url: str
    root: Path
    ca_bundle: Path

    @property
    def env(self) -> dict[str, str]:
        return {"CURL_CA_BUNDLE": str(self.ca_bundle)}


def start(servers: str | None = None) -> WebServer:
    """Any path that holds "/private/" is forbidden.

    `servers` replaces that by `server` blocks of the caller's, in which PORT stands for the port
    and DIRECTORY for the directory above the root. The certificate is good for 127.0.0.1 to 3.
    """
    port = reserve_ports()
    directory = layout.server_directory(f"nginx-{port}")
    root = directory / "root"
    root.mkdir()
    certificate, key = make_certificate(directory, "127.0.0.2", "127.0.0.3")
    temporary = "".join(f"{kind}_temp_path {directory}/temporary; "
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    servers = servers or "server { listen 127.0.0.1:PORT ssl; location ~ /private/ { deny all; } }"
    config = directory / "nginx.conf"
    config.write_text(f"""\
daemon off;
master_process off;
user root;
pid {directory}/pid;
events {{}}
http {{
    access_log off;
    {temporary}
    ssl_certificate {certificate};
    ssl_certificate_key {key};
    root {root};
    {servers.replace("PORT", str(port)).replace("DIRECTORY", str(directory))}
}}
""")
    daemon = Daemon.start(["nginx", "-e", "stderr", "-c", config], directory / "nginx.log")
    daemon.wait_for_port(port)
    return WebServer(f"https://127.0.0.1:{port}", root, certificate)
