"""The promises, as they apply to one task of a soak once it has ended."""

import hashlib
import json

from ..archives import unpacked
from .jobs import MARKER, PACKED, shared_set

ON_SUCCESS = ("first/", "packed/", "second/")
ON_FAILURE = ("core/", "checkpoint/")


def union(trees):
    return {name: content for files in trees for name, content in files.items()}


def below(files, *prefixes):
    return {name: content for name, content in files.items() if name.startswith(prefixes)}


def digests(files, directory):
    return {f"in/{directory}/{name}": hashlib.sha256(content).hexdigest()
            for name, content in files.items()}


def check_inputs(task):
    if not task.noted("read"):
        return
    job = task.job
    tree, common = digests(task.tree, "tree"), digests(task.members, "members")
    if job.shared is not None:
        common |= digests(shared_set(job.shared), "shared")
    shares = []
    for node in range(job.nodes):
        lines = (task.directory / f"seen.{node}").read_text().splitlines()
        seen = {line[66:]: line[:64] for line in lines}
        shares.append(below(seen, "in/tree/"))
        assert seen == common | (shares[-1] if job.splits else tree), "a wrong input"
    assert union(shares) == tree, "a wrong input"
    assert not job.splits or sum(map(len, shares)) == len(tree), "a split input came twice"


def delivered_files(task):
    """By their names in $STAGE_DIR. A killed sender may leave a hidden temporary file."""
    found = {name: content for name, content in task.delivered().items() if ".sstage-" not in name}
    if PACKED in found:
        members = unpacked(found.pop(PACKED), "tar.gz")
        found |= {f"packed/{name}": content for name, content in members.items()}
    return found


def check_destination(task):
    """What must hold at any moment. Returns the files that are there in their final form."""
    found, final, early = delivered_files(task), union(task.final), union(task.early)
    marker = found.pop(MARKER, None)
    for name, content in found.items():
        assert content in (final.get(name), early.get(name)), f"a wrong byte in {name}"
    current = {name: content for name, content in found.items() if content == final[name]}

    if below(found, *ON_SUCCESS):
        assert task.noted("written") and task.status == 0, "results of a script that failed"
    for number, rule in enumerate(ON_SUCCESS):
        if below(found, rule):
            assert below(final, *ON_SUCCESS[:number]).keys() <= found.keys(), f"{rule} came early"
    order = ("first/", PACKED, "second/", MARKER)
    ranks = [rank for name in task.job.destination.arrivals(f"{task.name}/out/")
             for rank, start in enumerate(order) if name.startswith(start)]
    assert ranks == sorted(ranks), "the store saw the rules out of order"
    if marker is not None:
        assert json.loads(marker)["outputs"], "a torn marker"
        assert below(final, *ON_SUCCESS, "checkpoint/").keys() <= current.keys(), "a false marker"
    if task.noted("pushed"):
        assert early.keys() <= found.keys(), "a push that did not deliver"
    return current


def check_finished(task, was_recovered=False):
    """All that the script's status makes due is there, and nothing else."""
    due = ON_FAILURE if task.status else (*ON_SUCCESS, "checkpoint/")
    found = check_destination(task)
    if was_recovered:  # Until then the job was a failure, with other rules due.
        found = below(found, *due)
    assert found == below(union(task.final), *due), "an output is missing"
    names = task.delivered().keys()
    assert (MARKER in names) == (task.job.has_marker and task.status == 0), "no marker"
    assert not [name for name in names if ".sstage-" in name], "a temporary file is left"


def check_nothing_lost(task, copies):
    """`copies` holds the trees that `sstage recover --to` made of what was kept."""
    if task.noted("written"):
        owed = below(union(task.final), *ON_SUCCESS, *ON_FAILURE[task.status == 0:])
        had = union(copies) | check_destination(task)
        lost = [name for name, content in owed.items() if had.get(name) != content]
        assert not lost, "outputs are lost"
