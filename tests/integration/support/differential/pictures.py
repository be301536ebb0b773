"""How a tree reads: a dictionary of File, Link and DIRECTORY, by relative path."""

import os
import stat
from collections import namedtuple
from pathlib import Path, PurePath

from ..files import Content

File = namedtuple("File", "content mode", defaults=[None])
Link = namedtuple("Link", "leads_to")
DIRECTORY = "a directory"


class Loop(Exception):
    pass


def parents(name):
    return [str(parent) for parent in PurePath(name).parents][:-1]


def files_of(picture):
    """Links count as files."""
    return {name for name, entry in picture.items() if entry != DIRECTORY}


def on_disk(root):
    picture = {}
    for directory, directories, others in os.walk(root):
        for path in (Path(directory, name) for name in directories + others):
            if path.is_symlink():
                entry = Link(os.path.relpath(path.parent / os.readlink(path), root))
            elif path.is_dir():
                entry = DIRECTORY
            else:
                entry = File(Content(path.read_bytes()), f"{stat.S_IMODE(path.stat().st_mode):o}")
            picture[str(path.relative_to(root))] = entry
    return picture


def of_objects(contents):
    """A store has no modes, and a directory only where it has a file."""
    return ({parent: DIRECTORY for name in contents for parent in parents(name)}
            | {name: File(Content(content)) for name, content in contents.items()})


def through_links(root):
    """What a store should hold of a directory."""
    def read(directory, above):
        if (real := os.path.realpath(directory)) in above:
            raise Loop
        for path in directory.iterdir():
            if path.is_dir():
                yield from read(path, above | {real})
            elif path.is_file():
                yield str(path.relative_to(root)), path.read_bytes()
            elif os.path.islink(os.path.realpath(path)):
                raise Loop

    return of_objects(dict(read(root, set())))


def obstacles(destination, tree):
    """What has to go before the tree can land: a file where it has a directory, or the reverse."""
    turned = {name for name in destination.keys() & tree.keys()
              if (destination[name] == DIRECTORY) != (tree[name] == DIRECTORY)}
    return {name for name in destination if turned & {name, *parents(name)}}


def left_over(destination, tree):
    """The files that stay if the tree lands and nothing more is removed than must be."""
    names = files_of(destination) - tree.keys() - obstacles(destination, tree)
    return {name: destination[name] for name in names}


def differences(found, expected):
    return [f"{name}: expected {expected.get(name, 'nothing')}, found {found.get(name, 'nothing')}"
            for name in sorted(found.keys() | expected.keys())
            if found.get(name) != expected.get(name)]
