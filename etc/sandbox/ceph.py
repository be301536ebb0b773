"""Ceph's RADOS Gateway, over one monitor and one disk in memory."""

import uuid

from . import layout
from .process import Argument, Daemon, call, reserve_ports
from .s3_client import S3Server

ACCESS_KEY = "ceph-access"
SECRET_KEY = "ceph-secret-key"
SWIFT_USER = "tester:swift"
DISK_BYTES = 8 << 30  # Memory is taken only as it fills.


def start() -> S3Server:
    """The same buckets can be reached through Swift's API, as SWIFT_USER with the same secret."""
    port = reserve_ports(2)
    directory = layout.server_directory(f"ceph-{port}")
    config = directory / "ceph.conf"
    cluster, monitor = str(uuid.uuid4()), f"[v2:127.0.0.1:{port + 1}]"
    config.write_text(f"""\
[global]
fsid = {cluster}
mon host = {monitor}
public addr = 127.0.0.1
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
run dir = {directory}
crash dir = {directory}
admin socket =
log file =
mon data = {directory}/mon
mon data avail crit = 0
mon cluster log to file = false
paxos propose interval = 0.05
osd data = {directory}/osd
osd objectstore = memstore
memstore device bytes = {DISK_BYTES}
osd pool default size = 1
osd pool default pg num = 1
osd pool default pg autoscale mode = off
osd crush chooseleaf type = 0
rgw data = {directory}
rgw frontends = beast endpoint=127.0.0.1:{port}
rgw thread pool size = 32
""")
    own: list[Argument] = ["--conf", config]
    (directory / "osd").mkdir()
    call("monmaptool", *own, "--create", "--fsid", cluster, "--addv", "a", monitor,
         directory / "map")
    call("ceph-mon", *own, "--id=a", "--mkfs", "--monmap", directory / "map")
    Daemon.start(["ceph-mon", *own, "--id=a", "-d"], directory / "mon.log").wait_for_port(port + 1)
    disk = str(uuid.uuid4())
    call("ceph", *own, "osd", "new", disk)
    call("ceph-osd", *own, "--id=0", "--mkfs", "--osd-uuid", disk)
    Daemon.start(["ceph-osd", *own, "--id=0", "-d"], directory / "osd.log")
    Daemon.start(["radosgw", *own, "-d"], directory / "radosgw.log").wait_for_port(port)
    call("radosgw-admin", *own, "user", "create", "--uid=tester", "--display-name=tester",
         f"--access-key={ACCESS_KEY}", f"--secret={SECRET_KEY}")
    call("radosgw-admin", *own, "subuser", "create", f"--subuser={SWIFT_USER}", "--access=full",
         "--key-type=swift", f"--secret={SECRET_KEY}")
    return S3Server(f"http://127.0.0.1:{port}", ACCESS_KEY, SECRET_KEY)
