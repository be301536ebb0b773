"""Where things are inside the sandbox."""

from pathlib import Path

# Below /run because users can write to none of its ancestors, which the plugin asks of scratch.
# It is a directory on disk all the same. setup.sh repeats PREFIX.
ROOT = Path("/run/sandbox")
PREFIX = ROOT / "prefix"
SSTAGE = PREFIX / "bin/sstage"
PLUGIN = PREFIX / "lib/slurm/spank_stage.so"
# A Slurm that was built from source, if STAGE_SLURM names one. setup.sh repeats this too.
SLURM = ROOT / "slurm"
HOMES = ROOT / "home"
SHARED = ROOT / "shared"
SERVERS = ROOT / "servers"
TMP = ROOT / "tmp"
SYSLOG = ROOT / "syslog"
RESOLVER = Path("/etc/resolv.conf")
HOSTS = Path("/etc/hosts")
# Holds each node's network namespace, under the node's name.
NETWORKS = Path("/run/netns")

# Every node sees a directory of its own at each of these.
NODE_DISK = ROOT / "local"
NODE_RUN = Path("/run/slurm-stage")
SCRATCH = NODE_DISK / "stage"
# So does a configless one at these. The second holds the link to its copy of Slurm's files.
SLURM_ETC = Path("/etc/slurm")
SLURM_RUN = Path("/run/slurm")

BASE_ENVIRONMENT = {
    "PATH": f"{PREFIX}/bin:{SLURM}/sbin:{SLURM}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "TMPDIR": str(TMP),
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    # Azure has no such switch. Nothing listens on this port of the sandbox's own loopback.
    "AZURE_POD_IDENTITY_AUTHORITY_HOST": "http://127.0.0.1:9",
}


def server_directory(name: str) -> Path:
    directory = SERVERS / name
    directory.mkdir()
    return directory
