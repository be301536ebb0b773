"""A cluster's network: a namespace for each node, joined by a bridge to the sandbox's own.

The controller, logins and all servers are in the sandbox's own namespace. A server that listens
there on 127.0.0.1, at a reserved port, counts as a store. Nodes reach it by that same address,
which NAT takes across their links. Their other loopback ports are their own.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import layout
from .process import RESERVED_PORTS, Argument, call, locked, take_numbers

# For SrunPortRange: neither reserved nor ephemeral.
SRUN_PORTS = "30000-32000"

_STORE_PORTS = f"{RESERVED_PORTS[0]}-{RESERVED_PORTS[-1]}"
_REFUSE = "reject with tcp reset"


@dataclass(frozen=True)
class Traffic:
    """Bytes that have crossed one node's link, with their TCP and IP headers."""

    from_stores: int
    from_nodes: int
    to_nodes: int


def set_up_sandbox() -> None:
    """What all clusters share. Each has a subnet 10.X.Y.0/24, with the stores at .253."""
    Path("/proc/sys/net/ipv4/conf/default/route_localnet").write_text("1")
    if (bridged := Path("/proc/sys/net/bridge/bridge-nf-call-iptables")).exists():
        bridged.write_text("0")
    call("nft", "-f", "-", input=f"""
        table ip stores {{
            chain arriving {{
                type nat hook prerouting priority -100
                ip daddr & 255.0.0.255 == 10.0.0.253 tcp dport {_STORE_PORTS} dnat to 127.0.0.1
            }}
        }}
        table bridge links {{
            set cut {{ type ifname; }}
            chain entering {{
                type filter hook prerouting priority 0; iifname @cut ether type ip drop
            }}
            chain leaving {{
                type filter hook postrouting priority 0; oifname @cut ether type ip drop
            }}
        }}""")
    (hosts := layout.SERVERS / "hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")
    call("mount", "--bind", hosts, layout.HOSTS)


def _shape(bytes_per_second: float) -> str:
    """The burst holds a few of the 64 KiB packets that a veth carries."""
    return f"rate {bytes_per_second * 8:.0f}bit burst {max(bytes_per_second / 200, 1 << 17):.0f}"


def _queue(device: str, match: str, bytes_per_second: float) -> str:
    """Not tbf, which would hold up the controller too. The queue is long enough to lose nothing,
    since TCP lets each local connection put only a little in it.
    """
    return f"""
        qdisc add {device} root handle 1: htb
        class add {device} parent 1: classid 1:1 htb {_shape(bytes_per_second)} \\
            cburst {1 << 18} quantum 65536
        qdisc add {device} parent 1:1 pfifo limit 100000
        filter add {device} parent 1: protocol ip u32 match ip {match} flowid 1:1
        """


class Network:
    """Nodes are given by name. Each change holds at once, for open connections too."""

    def __init__(self, nodes: Sequence[str], slurm_ports: range) -> None:
        number = take_numbers("networks")
        self._subnet = "10.{}.{}".format(*divmod(number, 256))
        self._bridge = f"bridge{number}"
        self._links = {node: f"link{number}-{index}" for index, node in enumerate(nodes, 1)}
        self._slurm_ports = f"{slurm_ports[0]}-{slurm_ports[-1]}"
        self._node_addresses = f"{self._subnet}.1-{self._subnet}.252"
        self._stores = f"{self._subnet}.253"
        self._cut: set[str] = set()
        self._limited: set[str | None] = set()
        self._has_firewall = False
        self.controller = f"{self._subnet}.254"
        self.addresses = {node: f"{self._subnet}.{index}" for index, node in enumerate(nodes, 1)}

        # With an address of its own, or the bridge's would change with its links.
        hardware = "02:00:00:00:{:02x}:{:02x}".format(*divmod(number, 256))
        call("ip", "-batch", "-", input=f"""
            link add {self._bridge} address {hardware} type bridge
            address add {self.controller}/24 dev {self._bridge}
            address add {self._stores}/24 dev {self._bridge}
            link set {self._bridge} addrgenmode none up
            """ + "".join(f"""
            netns add {node}
            link add {link} type veth peer name eth0 netns {node}
            link set {link} master {self._bridge} addrgenmode none up
            """ for node, link in self._links.items()))
        for node in nodes:
            self._set_up_node(node)
        with locked("hosts"), layout.HOSTS.open("a") as hosts:
            hosts.writelines(f"{address} {node}\n" for node, address in self.addresses.items())

    def _set_up_node(self, node: str) -> None:
        call(*self.inside(node), "sh", "-ec", """
            echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet
            ip -batch - <<END
                link set lo up
                address add $0/24 dev eth0
                link set eth0 addrgenmode none up\nEND
            nft -f -""", self.addresses[node], input=f"""
            table ip node {{
                counter from_stores {{}}
                counter from_nodes {{}}
                counter to_nodes {{}}
                chain destination {{
                    type nat hook output priority -100
                    ip daddr 127.0.0.1 tcp dport {_STORE_PORTS} dnat to {self._stores}
                }}
                chain source {{
                    type nat hook postrouting priority 100; ip daddr {self._stores} masquerade
                }}
                chain firewall {{ type filter hook input priority 0; }}
                chain stores {{ type filter hook output priority 0; }}
                chain received {{
                    type filter hook prerouting priority -300
                    ip saddr {self._stores} counter name from_stores
                    iifname eth0 ip saddr {self._node_addresses} counter name from_nodes
                }}
                chain sent {{
                    type filter hook postrouting priority 0
                    oifname eth0 ip daddr {self._node_addresses} counter name to_nodes
                }}
            }}""")

    def inside(self, node: str) -> list[Argument]:
        """Words before a command of root's, which then has the node's network."""
        return ["nsenter", f"--net={layout.NETWORKS / node}"]

    def _set_rules(self, node: str, chain: str, rules: Iterable[str]) -> None:
        call(*self.inside(node), "nft", "-f", "-", input=f"flush chain ip node {chain}\n"
             + "".join(f"add rule ip node {chain} {rule}\n" for rule in rules))

    def limit(self, node: str, bytes_per_second: float | None) -> None:
        """Sets the rate of a node's link, in each direction. None lifts it."""
        ends: dict[str, list[Argument]] = {"eth0": self.inside(node), self._links[node]: []}
        for device, place in ends.items():
            if bytes_per_second:
                call(*place, "tc", "qdisc", "replace", "dev", device, "root", "tbf",
                     *_shape(bytes_per_second).split(), "latency", "200ms")
            elif node in self._limited:
                call(*place, "tc", "qdisc", "delete", "dev", device, "root")
        (self._limited.add if bytes_per_second else self._limited.discard)(node)

    def limit_stores(self, bytes_per_second: float | None) -> None:
        """Sets the rate at which all stores together send to this cluster. None lifts it."""
        device = f"dev {self._bridge}"
        if None in self._limited:
            call("tc", "-batch", "-", input=f"qdisc delete {device} root\n")
            self._limited.remove(None)
        if bytes_per_second:
            call("tc", "-batch", "-", input=_queue(device, f"src {self._stores}", bytes_per_second))
            self._limited.add(None)

    def limit_uploads(self, node: str, bytes_per_second: float) -> None:
        """Sets for good the rate at which a node sends to the stores. It excludes `limit`."""
        call(*self.inside(node), "tc", "-batch", "-",
             input=_queue("dev eth0", f"dst {self._stores}", bytes_per_second))

    def cut(self, node: str) -> None:
        """All packets to and from the node are lost, Slurm's too, and no sender is told."""
        call("nft", f"add element bridge links cut {{ {self._links[node]} }}")
        self._cut.add(node)

    def restore(self, node: str) -> None:
        call("nft", f"delete element bridge links cut {{ {self._links[node]} }}")
        self._cut.remove(node)

    def firewall(self, open_node: str | None = None, open_ports: str | None = None,
                 refuse: bool = False) -> None:
        """Nodes reach one another only at slurmd's ports, at `open_ports` (such as SRUN_PORTS), and
        where `open_node` is at either end. The rest is dropped silently, or else refused.
        """
        between = f"iifname eth0 ip saddr {self._node_addresses} meta l4proto tcp"
        rules = [f"{between} ct original proto-dst {ports} accept"
                 for ports in (self._slurm_ports, open_ports) if ports]
        if open_node:
            rules += [f"ip {end} {self.addresses[open_node]} accept" for end in ("saddr", "daddr")]
        if refuse:  # The refusal itself has to pass the caller's firewall.
            rules.append("tcp flags rst accept")
        rules.append(f"{between} {_REFUSE if refuse else 'drop'}")
        for node in self.addresses:
            self._set_rules(node, "firewall", rules)
        self._has_firewall = True

    def remove_firewall(self) -> None:
        for node in self.addresses if self._has_firewall else []:
            self._set_rules(node, "firewall", [])
        self._has_firewall = False

    def stores_only_from(self, *nodes: str, refuse: bool = True) -> None:
        """The other nodes are refused, or else get no answer. Logins always reach the stores."""
        rule = f"ip daddr {self._stores} meta l4proto tcp {_REFUSE if refuse else 'drop'}"
        for node in self.addresses:
            self._set_rules(node, "stores", [] if node in nodes else [rule])

    def heal(self) -> None:
        """Undoes all cuts, limits and the firewall, so that Slurm can end its jobs."""
        for cut in list(self._cut):
            self.restore(cut)
        self.limit_stores(None)
        for node in filter(None, list(self._limited)):
            self.limit(node, None)
        self.remove_firewall()

    def traffic(self, node: str) -> Traffic:
        """Since the cluster started."""
        listing = json.loads(call(*self.inside(node), "nft", "--json", "list", "counters"))
        return Traffic(**{entry["counter"]["name"]: entry["counter"]["bytes"]
                          for entry in listing["nftables"] if "counter" in entry})

    def sent_by_stores(self) -> int:
        """To this cluster's nodes, since it started."""
        return sum(self.traffic(node).from_stores for node in self.addresses)

    def remove(self) -> None:
        """The links go with the namespaces, which the kernel removes in the background."""
        self.heal()
        call("ip", "-batch", "-", input="".join(f"netns delete {node}\n" for node in self.addresses)
             + f"link delete {self._bridge}\n")
