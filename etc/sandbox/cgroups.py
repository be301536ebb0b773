"""Slurm's cgroups: a private v1 tree, below the caller's own so that its limits hold.

Under cgroup v2 Slurm works in the host's own tree, so only STAGE_PROCTRACK=cgroup asks for that.
"""

import contextlib
import os
from pathlib import Path

from .process import call, wait_until

MOUNT = Path("/sys/fs/cgroup")
CONTROLLERS = ("freezer", "memory")


def is_unified() -> bool:
    return (MOUNT / "cgroup.controllers").exists()


def default_proctrack() -> str:
    version_1 = all(os.access(MOUNT / controller / "tasks", os.W_OK) for controller in CONTROLLERS)
    return os.environ.get("STAGE_PROCTRACK") or ("cgroup" if version_1 else "linuxproc")


def available() -> bool:
    return default_proctrack() == "cgroup"


def _is_private() -> bool:
    return available() and not is_unified()


def slurm_configuration() -> str:
    """cgroup.conf. slurmd loads a cgroup plugin under any tracker; unused, v1's touches nothing."""
    unified = available() and is_unified()
    limits_swap = unified or (MOUNT / "memory/memory.memsw.limit_in_bytes").exists()
    plugin = "cgroup/v2\nIgnoreSystemd=yes" if unified else "cgroup/v1"
    return (f"CgroupPlugin={plugin}\nConstrainRAMSpace=yes\n"
            f"ConstrainSwapSpace={'yes' if limits_swap else 'no'}\n")


def _own(controller: str) -> Path:
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        if controller in names.split(","):
            own = MOUNT / controller / path.lstrip("/")
            if own.is_dir():
                return own
    return MOUNT / controller  # A container may have only its own subtree mounted.


def thaw(tree: Path) -> None:
    """A frozen process outlives even SIGKILL, and Slurm freezes suspended jobs."""
    for state in tree.rglob("freezer.state"):
        with contextlib.suppress(OSError):
            state.write_text("THAWED")


def make_trees(name: str) -> list[Path]:
    trees = [_own(controller) / name for controller in CONTROLLERS] if _is_private() else []
    for tree in trees:
        tree.mkdir()
    return trees


def _try_to_remove(tree: Path) -> bool:
    with contextlib.suppress(OSError):  # Busy until its last process has finished dying.
        for directory, _, _ in os.walk(tree, topdown=False):
            os.rmdir(directory)
    return not tree.exists()


def remove_trees(trees: list[Path]) -> None:
    for tree in trees:
        thaw(tree)
        wait_until(lambda: _try_to_remove(tree), f"{tree} to empty", timeout=30)


def join(trees: list[Path]) -> None:
    for tree in trees:
        (tree / "cgroup.procs").write_text(str(os.getpid()))


def mount_private_view() -> None:
    """In a new cgroup namespace, show only the sandbox's trees."""
    if not _is_private():
        return
    call("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", MOUNT)
    for controller in CONTROLLERS:
        (MOUNT / controller).mkdir()
        call("mount", "-t", "cgroup", "-o", controller, "cgroup", MOUNT / controller)
