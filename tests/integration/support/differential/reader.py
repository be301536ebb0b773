"""Somebody who reads a destination all the while that a job's files arrive there."""

from .. import polling
from ..files import KIB, Content
from .pictures import File


def seems_a_log(content):
    start = content[:4 * KIB]
    return b"\0" not in start and (b"\n" in start or b"\r" in start)


def files_in(tree):
    return {name: entry.content for name, entry in tree.items() if isinstance(entry, File)}


class Reader:
    """`read_later_rule` gives the number of the pause that the rule after the tree's has sent."""

    def __init__(self, destination, author, read_later_rule):
        self.destination, self.author, self.read_later_rule = destination, author, read_later_rule
        self.allowed, self.latest = set(), 0
        self.allow(author.initial)

    def allow(self, *trees):
        self.allowed.update(content for tree in trees for content in files_in(tree).values())

    def is_allowed(self, content):
        return content in self.allowed or (
            seems_a_log(content) and any(whole.startswith(content) for whole in self.allowed))

    def look(self):
        number = self.read_later_rule()
        assert number >= self.latest, "an older push has overtaken a newer one"
        self.latest = number
        found = {name: self.destination.get(name) for name in self.destination.names()}
        for name, content in found.items():
            assert content is None or self.is_allowed(content), (
                f"{name} is torn, or was not to be seen yet: {Content(content)!r}")

        since = self.author.history[self.author.pauses[number - 1][0]:] if number else [{}]
        since = list(map(files_in, since))
        for name in set.intersection(*map(set, since)):
            content = found[name] if name in found else self.destination.get(name)
            assert any(content == tree[name] or (content and seems_a_log(content)
                                                 and tree[name].startswith(content))
                       for tree in since), f"{name} is older than the later rule, at pause {number}"

    def watch_until(self, condition, what):
        polling.watch_until(self.look, condition, what)
