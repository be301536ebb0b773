"""The sandbox's network does what the tests that rely on it take for granted."""

import contextlib
import os
import subprocess

import pytest
from sandbox.network import SRUN_PORTS
from sandbox.process import call, wait_until
from support.nodes import everywhere, names

INSIDE, OUTSIDE = int(SRUN_PORTS.split("-")[1]), 9000
LISTEN = f"""
import socket, sys
listeners = [socket.create_server(("", port)) for port in ({INSIDE}, {OUTSIDE})]
print(flush=True)
sys.stdin.read()
"""
CONNECT = """
import socket, sys
try:
    socket.create_connection(sys.argv[1:3], float(sys.argv[3]))
    print("open")
except ConnectionRefusedError:
    print("refused")
except TimeoutError:
    print("silent")
"""


@contextlib.contextmanager
def listening(network, node):
    with subprocess.Popen([*network.inside(node), "python3", "-Sc", LISTEN],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as listener:
        listener.stdout.readline()
        yield


def finds(network, caller, node, port, expected):
    patience = "0.3" if expected == "silent" else "60"
    return call(*network.inside(caller), "python3", "-Sc", CONNECT, node, str(port),
                patience) == f"{expected}\n"


def test_each_node_has_its_own_name_and_address(slurm):
    job = slurm.run("--nodes=3", script=everywhere("echo $NODE $(hostname) $(hostname -I)"))
    assert sorted(job.log.splitlines()) == [
        f"{node} {node} {address}" for node, address in slurm.cluster.network.addresses.items()]


@pytest.mark.parametrize("closed", ["silent", "refused"])
def test_a_firewall_parts_the_nodes_and_lets_slurm_work(own_slurm, closed):
    slurm = own_slurm(nodes=3, settings={"SrunPortRange": SRUN_PORTS})
    network, (first, second, third) = slurm.cluster.network, names(slurm)
    with listening(network, third):
        network.firewall(open_node=first, refuse=closed == "refused")
        assert finds(network, first, third, OUTSIDE, "open")
        assert finds(network, second, third, INSIDE, closed)
        slurm.run("--nodes=3", "--stage-chdir", script="srun true")

        network.firewall(open_ports=SRUN_PORTS, refuse=closed == "refused")
        assert finds(network, first, third, OUTSIDE, closed)
        assert finds(network, second, third, INSIDE, "open")
        slurm.run("--nodes=3", "--stage-chdir", script="srun true")

        network.remove_firewall()
        assert finds(network, second, third, OUTSIDE, "open")


def test_a_download_goes_on_once_its_link_is_restored(own_slurm, user, bucket):
    slurm = own_slurm()
    network, (node,) = slurm.cluster.network, names(slurm)
    bucket.put_all({"a": (data := os.urandom(4 << 20))})
    user.write("original", data)
    network.limit_stores(200e3)
    network.limit(node, 1e6)
    job = slurm.submit(f"--stage-in={bucket.url}/a", script='cmp original "$STAGE_DIR/a"')
    wait_until(lambda: network.sent_by_stores() > 100e3, "the download to begin")

    network.cut(node)
    before = network.traffic(node)
    network.limit_stores(None)
    network.limit(node, None)
    assert finds(network, node, network.controller, slurm.cluster.ports.controller, "silent")
    assert network.traffic(node) == before and before.from_stores < len(data)

    network.restore(node)
    assert job.wait().state == "COMPLETED"
    assert network.sent_by_stores() > len(data)


def test_only_a_transfer_node_reaches_the_stores(own_slurm, fake):
    slurm = own_slurm(nodes=2, transfer_nodes=1)
    network, (compute, transfer) = slurm.cluster.network, names(slurm)
    assert slurm.run().node.name == compute
    assert finds(network, compute, "127.0.0.1", fake.port, "refused")
    job = slurm.run("--partition=transfer", script=f"exec 3<>/dev/tcp/127.0.0.1/{fake.port}")
    assert job.node.name == transfer

    network.stores_only_from(compute, refuse=False)
    assert finds(network, compute, "127.0.0.1", fake.port, "open")
    assert finds(network, transfer, "127.0.0.1", fake.port, "silent")
