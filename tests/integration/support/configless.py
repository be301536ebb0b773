"""The three kinds of login node of a configless cluster. None has a slurm.conf of its own."""

import socketserver
import struct
import threading

from sandbox import layout
from sandbox.process import reserve_ports

SRV = 33


class NameServer(socketserver.UDPServer):
    """A stand-in that has the controller's SRV record and no other, on an address of its own."""

    def __init__(self, controller_port):
        self.address = "127.1.{}.{}".format(*divmod(reserve_ports(), 256))
        self.record = struct.pack("!HHH", 0, 0, controller_port) + b"\x09localhost\0"
        super().__init__((self.address, 53), None)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, client):
        query, socket = request
        question = query[12:query.index(0, 12) + 5]
        known = question.startswith(b"\x0a_slurmctld\x04_tcp")
        answer = struct.pack("!HHHIH", 0xc00c, SRV, 1, 0, len(self.record)) + self.record
        header = query[:2] + struct.pack("!5H", 0x8180 if known else 0x8183, 1, known, 0, 0)
        socket.sendto(header + question + answer * known, client)


def log_in(user, cluster, kind):
    """Move the user to a login node, which shares /etc/slurm with the first compute node."""
    node = cluster.nodes[0]
    user.env.pop("SLURM_CONF", None)
    user.mounts[layout.SLURM_ETC] = node.etc
    if kind == "cache":
        user.mounts[layout.SLURM_RUN] = node.directory / "slurm"
    elif kind == "variable":
        user.env["SLURM_CONF_SERVER"] = cluster.conf_server
    else:
        server = NameServer(cluster.ports.controller)
        user.mounts[layout.RESOLVER] = user.write(user.base / "resolv.conf",
                                                  f"nameserver {server.address}\n")
