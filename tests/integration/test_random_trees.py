"""Seeded random trees go out to each store and come back the same, as files and as an archive."""

import os
import random

import pytest
from support.files import KIB, MIB, noise

# Syllables that mean something to a URL, XML, a glob, a pattern, a shell or a sort order.
SYLLABLES = ["a", "B", "0", "-", "_", ".x", " ", "+", "%", "%2F", "%25", "&", "&amp;", "<", "]]>",
             "?", "#", "*", "[a]", "{a,b}", "$HOME", "%j", "~", "'", '"', "=", ";", ":", ",", "!",
             "@", "\n", "\t", "é", "e\u0301", "日本", "🧬"]
# Where a file needs another buffer, and where it needs parts or one more of them.
SMALL_EDGES = [1, 4 * KIB, 16 * KIB, 128 * KIB, 256 * KIB]
LARGE_EDGES = [4 * MIB, 8 * MIB, 16 * MIB, 24 * MIB]


def random_name(chance, syllables):
    return "".join(chance.choices(syllables, k=chance.choice([1, 1, 2, 3, 6])))


def random_tree(chance, syllables):
    """Files by name, and directories. Some names begin others, and one branch is deep."""
    directories = ["", "d/" * 30]
    for _ in range(8):
        directories.append(f"{chance.choice(directories)}{random_name(chance, syllables)}/")
    names = set()
    while len(names) < 30:
        start = chance.choice(directories)
        name = (start[:-1] if chance.random() < 0.2 else start) + random_name(chance, syllables)
        if not any(directory.startswith(f"{name}/") for directory in directories):
            names.add(name)
    edges = [chance.choice(LARGE_EDGES), *chance.choices(SMALL_EDGES, [8, 2, 2, 1, 1], k=29)]
    return {name: noise(edge + chance.randint(-1, 1), chance.random())
            for name, edge in zip(sorted(names), edges)}, directories


def directories_below(root):
    return {os.path.relpath(path, root) for path, _, _ in os.walk(root)}


@pytest.mark.parametrize("seed", range(2))
def test_a_random_tree_makes_a_round_trip(user, writable_store, seed, request):
    chance = random.Random(request.node.name)
    files, directories = random_tree(chance, writable_store.names_among(SYLLABLES))
    user.write_all(files, "up")
    for directory in directories:
        user.mkdir(f"up/{directory}")
    url = writable_store.url
    user.cp("up", f"{url}/tree")
    assert writable_store.contents() == {f"tree/{name}": data for name, data in files.items()}
    archive = f"{url}/tree.{chance.choice(['tar', 'tar.zst'])}"
    user.cp("up,pack", archive)
    for source, copy in ((f"{url}/tree", "down"), (f"{archive},extract", "unpacked")):
        user.cp(source, copy)
        assert user.tree(copy) == files
        if copy == "unpacked" or writable_store.holds_empty_directories:
            assert directories_below(user.dir / copy) == directories_below(user.dir / "up")
