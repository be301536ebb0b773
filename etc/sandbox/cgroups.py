"""A private cgroup tree for the sandbox.

Under v1 it is below the caller's own, so that its limits hold. Under v2 it cannot be, so it is made
only for STAGE_PROCTRACK=cgroup.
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


def _make_unified_tree(tree: Path) -> Path:
    """As systemd lays it out. Slurm takes the parent of process 1's cgroup for the root."""
    for child in ("init.scope", "system.slice"):
        (tree / child).mkdir(parents=True)
    for parent in (tree, tree / "system.slice"):
        (parent / "cgroup.subtree_control").write_text("+cpu +cpuset +memory")
    return tree


def make_trees(name: str) -> list[Path]:
    if not available():
        return []
    if is_unified():
        return [_make_unified_tree(MOUNT / name)]
    trees = [_own(controller) / name for controller in CONTROLLERS]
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


def settle_in(name: str) -> None:
    """For the sandbox's process 1. Under v1 it has a new cgroup namespace: show only that."""
    if not available():
        return
    if is_unified():
        join([MOUNT / name / "init.scope"])  # Alone: slurmd refuses processes that it cannot see.
        return
    call("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", MOUNT)
    for controller in CONTROLLERS:
        (MOUNT / controller).mkdir()
        call("mount", "-t", "cgroup", "-o", controller, "cgroup", MOUNT / controller)
