"""The connections between a job's agents last as long as the job, and no longer."""

import ctypes
import os
import re
import socket
import struct
from pathlib import Path

from support.nodes import agent, writes_own
from support.slurm import until_exists

PIDFD_GETFD = 438


def first_nodes_port(pid):
    return int(re.search(r"SSTAGE_TEAM=(\d+):", Path(f"/proc/{pid}/environ").read_text())[1])


def tcp_sockets(pid):
    process = os.pidfd_open(pid)
    for link in Path(f"/proc/{pid}/fd").iterdir():
        if link.is_socket():
            copy = ctypes.CDLL(None).syscall(PIDFD_GETFD, process, int(link.name), 0)
            with socket.socket(fileno=copy) as found:
                if found.family != socket.AF_UNIX:
                    yield found
    os.close(process)


def test_an_agent_waits_for_its_next_order_however_long_the_script_runs(slurm):
    pid = agent(slurm.start("--nodelist=n1,n2", "--nodes=2", "--stage-chdir"), "n2")
    limits = [struct.unpack("ll", link.getsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, 16))
              for link in tcp_sockets(pid)]
    assert limits == [(0, 0)]


def test_a_connection_that_says_nothing_does_not_hold_up_the_jobs_end(own_slurm, user):
    slurm = own_slurm(nodes=2, plugin_arguments=("stall-timeout=1h",))
    job = slurm.start("--nodes=2", "--stage-out=a/", script=writes_own("a"),
                      then=until_exists("go"))
    port = first_nodes_port(agent(job, slurm.cluster.nodes[1].name))
    with socket.create_connection((slurm.cluster.network.addresses[job.node.name], port)):
        user.write("go", "")
        assert job.wait().state == "COMPLETED"
