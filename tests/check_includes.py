"""Fails if the helper's includes go the wrong way or form a cycle, or if a folder is too full.

The order of the folders is that of the table in docs/architecture.md.
"""

import graphlib
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_MODULES = 20


def folders_in_order() -> list[str]:
    section = (ROOT / "docs/architecture.md").read_text().split("\n## Folders\n")[1]
    return re.findall(r"^\| `([\w/]+)/` \|", section.split("\n## ")[0], re.MULTILINE)


def includes_of(top: Path) -> dict[str, set[str]]:
    """The modules that each includes. A module is a .c file and its .h file."""
    modules: dict[str, set[str]] = {}
    for path in sorted(top.rglob("*.[ch]")):
        name = str(path.relative_to(top).with_suffix(""))
        found = re.findall(r'^#include "([\w/]+)\.h"', path.read_text(), re.MULTILINE)
        modules.setdefault(name, set()).update(set(found) - {name, "config"})
    return modules


def folder_of(module: str) -> str:
    return module.rpartition("/")[0]


def find_cycle(modules: dict[str, set[str]]) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(modules).prepare()
    except graphlib.CycleError as error:
        yield f"these include one another: {' <- '.join(error.args[1])}"


def check_helper() -> Iterator[str]:
    modules = includes_of(ROOT / "helper")
    order = {folder: number for number, folder in enumerate(folders_in_order())}
    sizes = Counter(map(folder_of, modules))
    for folder in sorted(sizes.keys() ^ order.keys()):
        yield f"helper/{folder}/ must both exist and be in the table of docs/architecture.md"
    for folder, size in sizes.items():
        if size > MOST_MODULES:
            yield f"helper/{folder}/ has {size} modules; divide it"
    for module, included in modules.items():
        for other in sorted(included):
            if order.get(folder_of(other), 0) > order.get(folder_of(module), len(order)):
                yield f"helper/{module} includes {other}, from a folder below its own"
    yield from find_cycle(modules)


def check_plugin() -> Iterator[str]:
    modules = includes_of(ROOT / "plugin")
    for module, included in modules.items():
        for other in sorted(included):
            if "/" in other and not other.startswith("common/"):
                yield f"plugin/{module} includes {other}; root runs only helper/common/"
    yield from find_cycle(modules)


if __name__ == "__main__":
    sys.exit("\n".join([*check_helper(), *check_plugin()]) or None)
