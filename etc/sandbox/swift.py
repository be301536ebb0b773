"""OpenStack Swift behind its s3api: a real S3 server from Debian's own packages."""

import sys
from pathlib import Path

from . import layout
from .process import Daemon, call, reserve_ports
from .s3_client import S3Server

STORAGE_SERVERS = ("account", "container", "object")
SECRET_KEY = "swift-secret-key"

# Swift has no option for the place of swift.conf, so its library is told before anything reads it.
PRELUDE = """\
import sys
from swift.common import utils
utils.SWIFT_CONF_FILE = sys.argv[1] + "/swift.conf"
"""

BUILD_RINGS = PRELUDE + """\
from swift.common.ring import RingBuilder
for kind, port in zip(sys.argv[2::2], sys.argv[3::2]):
    ring = RingBuilder(4, 1, 1)
    ring.add_dev(dict(region=1, zone=1, weight=1, device="disk", ip="127.0.0.1", port=int(port),
                      replication_ip="127.0.0.1", replication_port=int(port)))
    ring.rebalance()
    ring.get_ring().save(f"{sys.argv[1]}/{kind}.ring.gz")
"""

SERVE = PRELUDE + """\
from swift.common.wsgi import run_wsgi
sys.exit(run_wsgi(f"{sys.argv[1]}/{sys.argv[2]}.conf", f"{sys.argv[2]}-server", verbose=True))
"""


def _storage_pipeline(kind: str) -> str:
    return f"""\
[pipeline:main]
pipeline = {kind}-server
[app:{kind}-server]
use = egg:swift#{kind}
"""


def _proxy_pipeline(memcached_port: int) -> str:
    return f"""\
[pipeline:main]
pipeline = catch_errors proxy-logging cache s3api tempauth slo dlo proxy-logging proxy-server
[app:proxy-server]
use = egg:swift#proxy
account_autocreate = true
conn_timeout = 30
node_timeout = 60
[filter:catch_errors]
use = egg:swift#catch_errors
[filter:proxy-logging]
use = egg:swift#proxy_logging
[filter:cache]
use = egg:swift#memcache
memcache_servers = 127.0.0.1:{memcached_port}
[filter:s3api]
use = egg:swift#s3api
[filter:tempauth]
use = egg:swift#tempauth
user_test_tester = {SECRET_KEY} .admin
[filter:slo]
use = egg:swift#slo
[filter:dlo]
use = egg:swift#dlo
"""


def _serve(directory: Path, kind: str, port: int, pipeline: str) -> Daemon:
    (directory / f"{kind}.conf").write_text(f"""\
[DEFAULT]
bind_ip = 127.0.0.1
bind_port = {port}
workers = 0
user = root
swift_dir = {directory}
devices = {directory}/devices
mount_check = false
disable_fallocate = true
log_level = WARNING
{pipeline}""")
    return Daemon.start([sys.executable, "-c", SERVE, directory, kind], directory / f"{kind}.log")


def start() -> S3Server:
    ports = {kind: reserve_ports() for kind in (*STORAGE_SERVERS, "proxy", "memcached")}
    directory = layout.server_directory(f"swift-{ports['proxy']}")
    (directory / "devices/disk").mkdir(parents=True)
    (directory / "swift.conf").write_text("[swift-hash]\nswift_hash_path_suffix = sandbox\n")
    call(sys.executable, "-c", BUILD_RINGS, directory,
         *(word for kind in STORAGE_SERVERS for word in (kind, str(ports[kind]))))

    daemons = {kind: _serve(directory, kind, ports[kind], _storage_pipeline(kind))
               for kind in STORAGE_SERVERS}
    daemons["proxy"] = _serve(directory, "proxy", ports["proxy"],
                              _proxy_pipeline(ports["memcached"]))
    daemons["memcached"] = Daemon.start(
        ["memcached", "--user=root", "--listen=127.0.0.1", f"--port={ports['memcached']}"],
        directory / "memcached.log")
    for kind, daemon in daemons.items():
        daemon.wait_for_port(ports[kind])
    return S3Server(f"http://127.0.0.1:{ports['proxy']}", "test:tester", SECRET_KEY)
