"""A Slurm cluster on one machine. Any number can run side by side in a sandbox."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

from . import accounting, cgroups, cluster_config, disks, layout
from .cluster_config import ClusterSpec, Ports
from .network import Network
from .process import Argument, Daemon, SandboxError, call, reserve_ports, wait_until, with_mounts

# Linux 6.18 numbers mount namespaces per processor, and lets slurmd hold on to a job's only if its
# number is above that of slurmd's own.
ON_ONE_PROCESSOR = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]


def _with_host_name(name: str) -> list[Argument]:
    return ["unshare", "--uts", "sh", "-ec", 'hostname "$0"; exec "$@"', name]


@dataclass(frozen=True)
class Node:
    name: str
    directory: Path

    @property
    def disk(self) -> Path:
        """What the node sees at layout.NODE_DISK."""
        return self.directory / "disk"

    @property
    def run(self) -> Path:
        """What the node sees at layout.NODE_RUN."""
        return self.directory / "run"

    @property
    def etc(self) -> Path:
        """What a configless node sees at layout.SLURM_ETC."""
        return self.directory / "etc"

    @property
    def scratch(self) -> Path:
        return self.outside(layout.SCRATCH)

    def outside(self, path: Argument) -> Path:
        """Where a path on the node's own disk is for those who are not on the node."""
        return self.disk / Path(path).relative_to(layout.NODE_DISK)


class Cluster:
    """Plain data once started, so that it can be pickled for other processes to use."""

    def __init__(self, spec: ClusterSpec, name: str | None = None) -> None:
        """Start it. Nodes are NAME1, NAME2...: clusters share cgroups, so names must differ."""
        if spec.proctrack == "cgroup" and not cgroups.available():
            raise SandboxError("proctrack/cgroup needs cgroup v1, or STAGE_PROCTRACK=cgroup")
        self.spec = spec
        self.ports = Ports(reserve_ports(2 + spec.nodes))
        name = name or f"c{self.ports.first}n"
        self.directory = layout.server_directory(name)
        self.nodes = [Node(f"{name}{number}", self.directory / f"{name}{number}")
                      for number in range(1, spec.nodes + 1)]
        self.env = {"SLURM_CONF": str(self.directory / "slurm.conf")}
        self.daemons: dict[str, Daemon] = {}
        names = [node.name for node in self.nodes]
        self.network = Network(names, range(self.ports.node(0), self.ports.node(spec.nodes)))
        if spec.transfer_nodes:
            self.network.stores_only_from(*names[-spec.transfer_nodes:])

        cluster_config.write(spec, self.directory, self.network, self.ports)
        if spec.accounting:
            self.daemons |= accounting.start(self.directory, self.ports.accounting)
        self.start_controller()
        for node in self.nodes:
            self._make_disks(node)
            self.start_node(node)
        for node in self.nodes:
            self.daemons[node.name].wait_until(lambda: self.node_states()[node.name] == "idle")

    def _make_disks(self, node: Node) -> None:
        for directory in (node.disk, node.run, node.etc, node.directory / "spool",
                          node.directory / "slurm"):
            directory.mkdir(parents=True)
        call("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", node.run)
        if self.spec.scratch_size:
            call("mount", "-t", "tmpfs", "-o", f"mode=755,size={self.spec.scratch_size}", "tmpfs",
                 node.disk)
        elif self.spec.disk_size:
            disks.mount_small(node.disk, self.spec.disk_size)
        if self.spec.spool_on_scratch:
            (node.disk / "spool").mkdir()

    def _start(self, name: str, argv: list[Argument]) -> Daemon:
        self.daemons[name] = Daemon.start(argv, self.directory / f"{name}.out",
                                          {**self.env, **self.spec.daemon_environment})
        return self.daemons[name]

    def start_controller(self) -> None:
        """Also starts it again, after `daemons["slurmctld"].stop()`."""
        self._start("slurmctld", ["slurmctld", "-D"]).wait_for_port(self.ports.controller)

    def start_node(self, node: Node) -> None:
        """Also starts it again, after `daemons[node.name].stop()`."""
        pinned = ON_ONE_PROCESSOR if self.spec.job_container else []
        mounts = {layout.NODE_DISK: node.disk, layout.NODE_RUN: node.run}
        slurmd = ["slurmd", "-D", "-N", node.name]
        if self.spec.configless:
            mounts |= {layout.SLURM_ETC: node.etc, layout.SLURM_RUN: node.directory / "slurm"}
            slurmd = ["env", "--unset=SLURM_CONF", *slurmd, f"--conf-server={self.conf_server}"]
        self._start(node.name, [*pinned, *self.network.inside(node.name),
                                *_with_host_name(node.name), *with_mounts(mounts), *slurmd])

    @property
    def conf_server(self) -> str:
        return f"{self.network.controller}:{self.ports.controller}"

    def admin(self, *argv: Argument) -> str:
        """Run a Slurm command as root."""
        return call(*argv, env=self.env)

    def set_plugin_arguments(self, *arguments: str) -> None:
        """Slurm reads plugstack.conf anew for each submission and job."""
        (self.directory / "plugstack.conf").write_text(cluster_config.plugstack_conf(arguments))

    def node(self, name: str) -> Node:
        return {node.name: node for node in self.nodes}[name]

    def node_states(self) -> dict[str, str]:
        lines = self.admin("sinfo", "--noheader", "--Node", "--format=%N %T").splitlines()
        return {name: state for name, state in map(str.split, lines)}

    def drained_nodes(self) -> dict[str, str]:
        """Each drained or draining node, with Slurm's reason."""
        lines = self.admin("sinfo", "--noheader", "--Node", "--states=drain", "--format=%N %E")
        return dict(line.split(" ", 1) for line in lines.splitlines())

    def logs(self) -> list[Path]:
        return sorted([*self.directory.glob("*.out"), *self.directory.glob("*/slurmd.log")])

    def stop(self) -> None:
        self.network.heal()
        if jobs := self.admin("squeue", "--noheader", "--format=%F").split():
            self.admin("scancel", "--quiet", *jobs)
            wait_until(lambda: not self.admin("squeue", "--noheader"), "the last jobs to end")
        for daemon in reversed(self.daemons.values()):
            daemon.stop(signal.SIGKILL)  # An orderly exit takes seconds, to save what nobody needs.
        for node in self.nodes if self.spec.disk_size else []:
            disks.unmount(node.disk)
        self.network.remove()
