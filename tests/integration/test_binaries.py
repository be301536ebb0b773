"""What the linker made: hardening, and what the plugin brings into Slurm's processes."""

import os
import re
from pathlib import Path

import pytest
from sandbox import layout
from sandbox.process import call

MOUNT_DAEMON = layout.SSTAGE.with_name("sstage-mount")
ROOT_PROGRAMS = list(layout.PREFIX.glob("libexec/*/*"))
PROGRAMS = [layout.SSTAGE, MOUNT_DAEMON, *ROOT_PROGRAMS]
# With ASan, these two are linked otherwise than for a release.
AS_RELEASED = [Path(os.environ.get("STAGE_UNSANITIZED_BUILD", path.parent), path.name)
               for path in (layout.SSTAGE, MOUNT_DAEMON)]


def symbols(path, which):
    return set(call("nm", "--dynamic", which, "--format=just-symbols", "--without-symbol-versions",
                    path).split())


def test_the_plugin_exports_only_what_slurm_looks_up():
    exported = symbols(layout.PLUGIN, "--defined-only")
    hooks = {name for name in exported if name.startswith("slurm_spank_")}
    assert "slurm_spank_task_init" in hooks
    assert exported - hooks == {"plugin_name", "plugin_type", "plugin_version",
                                "spank_plugin_version"}


def test_the_plugin_links_only_libc():
    needed = re.findall(r"NEEDED.*\[(.*)\]", call("readelf", "--dynamic", layout.PLUGIN))
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_only_the_mount_daemon_links_libfuse():
    assert [path for path in PROGRAMS if "libfuse" in call("ldd", path)] == [MOUNT_DAEMON]


@pytest.mark.parametrize("path", [layout.PLUGIN, *AS_RELEASED, *ROOT_PROGRAMS],
                         ids=lambda path: path.name)
def test_each_binary_is_hardened(path):
    elf = call("readelf", "--wide", "--file-header", "--program-headers", "--dynamic", path)
    assert re.search(r"Type: +DYN", elf)
    assert "GNU_RELRO" in elf and "BIND_NOW" in elf
    assert re.search(r"GNU_STACK.* RW +0x", elf)
    assert "TEXTREL" not in elf
    # Only a Slurm outside /usr needs one, for its library.
    assert set(re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", elf)) <= {f"{layout.SLURM}/lib"}
    assert "__stack_chk_fail" in symbols(path, "--undefined-only")


def test_the_plugin_is_fortified():
    assert any(name.endswith("printf_chk") for name in symbols(layout.PLUGIN, "--undefined-only"))
