"""What can be asked of a cluster, and the Slurm configuration files that say it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from . import cgroups, layout
from .network import Network


@dataclass(frozen=True)
class ClusterSpec:
    nodes: int = 3
    # The last so many of them form the partition "transfer", and no other reaches the stores.
    transfer_nodes: int = 0
    accounting: bool = False
    # "cgroup" also enforces --mem.
    proctrack: str = field(default_factory=cgroups.default_proctrack)
    job_container: bool = False
    # Makes each node's disk a tmpfs of this size, such as "8m".
    scratch_size: str | None = None
    # The same with a file system that is not in memory, where the sandbox can make one.
    disk_size: str | None = None
    # Puts slurmd's spool on the node's disk beside scratch, as the default settings do.
    spool_on_scratch: bool = False
    # slurmd gets its files from the controller, and has NAME/etc as its /etc/slurm.
    configless: bool = False
    plugin: bool = True
    # Arguments of spank_stage.so. scratch= is added unless it is among them.
    plugin_arguments: tuple[str, ...] = ()
    # slurm.conf: settings that replace or add to the defaults, more words for the nodes' line, and
    # whole lines to append, such as partitions.
    settings: Mapping[str, str] = field(default_factory=dict)
    node_settings: str = ""
    lines: tuple[str, ...] = ()
    # More files beside slurm.conf, such as gres.conf.
    files: Mapping[str, str] = field(default_factory=dict)
    daemon_environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ports:
    first: int

    @property
    def controller(self) -> int:
        return self.first

    @property
    def accounting(self) -> int:
        return self.first + 1

    def node(self, index: int) -> int:
        return self.first + 2 + index


def plugstack_conf(arguments: tuple[str, ...]) -> str:
    if not any(argument.startswith("scratch=") for argument in arguments):
        arguments = (f"scratch={layout.SCRATCH}", *arguments)
    return f"required {layout.PLUGIN} {' '.join(arguments)}\n"


def _settings(spec: ClusterSpec, directory: Path, ports: Ports, controller: str) -> dict[str, str]:
    spool = f"{layout.NODE_DISK}/spool" if spec.spool_on_scratch else f"{directory}/%n/spool"
    settings = {
        "ClusterName": directory.name,
        "SlurmctldHost": f"localhost({controller})",
        "SlurmctldPort": str(ports.controller),
        "SlurmUser": "root",
        "StateSaveLocation": f"{directory}/state",
        "SlurmctldPidFile": f"{directory}/slurmctld.pid",
        "SlurmctldLogFile": f"{directory}/slurmctld.log",
        "SlurmdSpoolDir": spool,
        "SlurmdPidFile": f"{directory}/%n/slurmd.pid",
        "SlurmdLogFile": f"{directory}/%n/slurmd.log",
        "SlurmdParameters": "config_overrides",
        "ProctrackType": f"proctrack/{spec.proctrack}",
        "TaskPlugin": "task/cgroup" if spec.proctrack == "cgroup" else "task/none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0",
        "DefMemPerNode": "2048",
        "MpiDefault": "none",
        "MailProg": "/bin/true",
        "MessageTimeout": "30",
        "KillWait": "5",
        "MinJobAge": "3600",
        "ReturnToService": "2",
    }
    if spec.accounting:
        settings |= {
            "AccountingStorageType": "accounting_storage/slurmdbd",
            "AccountingStorageHost": controller,
            "AccountingStoragePort": str(ports.accounting),
            "AccountingStoreFlags": "job_comment",
        }
    if spec.configless:
        settings |= {"SlurmctldParameters": "enable_configless"}
    if spec.job_container:
        settings |= {"JobContainerType": "job_container/tmpfs", "PrologFlags": "Contain"}
    return settings | dict(spec.settings)


def write(spec: ClusterSpec, directory: Path, network: Network, ports: Ports) -> None:
    nodes = list(network.addresses)
    lines = [f"{key}={value}"
             for key, value in _settings(spec, directory, ports, network.controller).items()]
    lines += [f"NodeName={node} NodeAddr={network.addresses[node]} Port={ports.node(index)} "
              f"CPUs=32 RealMemory=65536 {spec.node_settings}" for index, node in enumerate(nodes)]
    main = ",".join(nodes[:-spec.transfer_nodes]) or "ALL"
    lines += [f"PartitionName=main Nodes={main} Default=YES State=UP", *spec.lines]
    if spec.transfer_nodes:
        lines += [f"PartitionName=transfer Nodes={','.join(nodes[-spec.transfer_nodes:])}"]
    files = {
        "slurm.conf": "\n".join(lines) + "\n",
        "plugstack.conf": plugstack_conf(spec.plugin_arguments) if spec.plugin else "",
        "cgroup.conf": cgroups.slurm_configuration(),
    }
    if spec.job_container:
        files["job_container.conf"] = "".join(
            f"NodeName={node} AutoBasePath=true BasePath={directory}/{node}/containers\n"
            for node in nodes)
    for name, text in (files | dict(spec.files)).items():
        (directory / name).write_text(text)
