"""Makes up a script step by step, running it directly to see which steps are possible."""

import contextlib
import os
import shutil

from ..files import KIB, MIB
from . import pictures
from .operations import Tree
from .pictures import File, Link, files_of, parents

# Few names and sizes, so that they meet. Some sort between "a" and "a/".
NAMES = ["a", "a.b", "a-b", "b", "c d", ".e"]
SIZES = [0, 1, 20, 20, 20, 20, 4 * KIB, 4 * KIB, 20 * KIB, 300 * KIB]
MODES = ["600", "640", "644", "664", "755", "444"]
LONG_AGO = 1_000_000_000
DEPTH = 3

CHANGES = {"create": 4, "overwrite": 2, "append": 2, "rewrite": 3, "truncate": 2, "map": 3,
           "hold": 2, "write_held": 3, "release": 1, "hold_across_push": 1, "mkdir": 1,
           "symlink": 2, "hard_link": 1, "chmod": 2, "swap": 1, "replace_by_link": 1, "push": 3}
REMOVALS = {"rename_file": 2, "rename_directory": 1, "remove_file": 3, "remove_directory": 1}
TURNS = {"file_to_directory": 2, "directory_to_file": 2}


class Author:
    """`initial` is how the tree read before `lines`, and `pictures` at each push and at the end."""

    sizes = SIZES

    def __init__(self, chance, root, objects):
        self.chance, self.root, self.objects = chance, root, objects
        self.tree = Tree(root)
        self.preparation, self.lines = [], []
        self.start_over()

        self.add("create")
        kinds = {"create": 6} | ({} if objects else {"mkdir": 1, "chmod": 1, "symlink": 1})
        self.add_some(kinds, chance.randint(4, 14))
        self.preparation, self.lines = self.lines, []
        self.start_over()
        self.initial = self.read()
        shutil.copytree(root, root.with_name("initial"), symlinks=True)

        self.add_script(CHANGES | chance.choice([{}, REMOVALS, REMOVALS, REMOVALS | TURNS]))
        self.start_over()
        self.take_picture()
        self.tree.close()

    def add_script(self, kinds):
        self.add_some(kinds, self.chance.randint(1, 20))

    def take_picture(self):
        self.pictures.append(self.read())
        self.all_directories |= {str(path.relative_to(self.root)) for path in self.root.rglob("*")
                                 if path.is_dir()}

    def read(self):
        if any(os.path.islink(os.path.realpath(path)) for path in self.root.rglob("*")):
            raise pictures.Loop
        return pictures.through_links(self.root) if self.objects else pictures.on_disk(self.root)

    def start_over(self):
        self.tree.close()
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir()
        self.pictures, self.all_directories = [], set()
        for line in self.preparation:
            self.tree.play(line)
        for path in self.root.rglob("*"):
            os.utime(path, (LONG_AGO, LONG_AGO), follow_symlinks=False)
        for line in self.lines:
            self.tree.play(line)
            if line == "push()":
                self.take_picture()

    def add_some(self, kinds, count):
        for kind in self.chance.choices(list(kinds), list(kinds.values()), k=count):
            self.add(kind)

    def add(self, kind):
        self.now = pictures.on_disk(self.root)
        try:
            steps = getattr(self, kind)()
        except IndexError:  # There is nothing to choose from.
            return
        lines = [f"{name}({', '.join(map(repr, arguments))})" for name, *arguments in steps]
        for line in lines:
            self.tree.play(line)
        if self.is_fair():
            self.lines += lines
        else:
            self.start_over()

    def is_fair(self):
        """Whether the tree has a file, and no link that leaves it or that a store loops on."""
        if any(isinstance(entry, Link) and entry.leads_to.split("/")[0] == ".."
               for entry in pictures.on_disk(self.root).values()):
            return False
        try:
            return any(isinstance(entry, File) for entry in self.read().values())
        except pictures.Loop:
            return False

    # What a step can act on.

    def pick(self, names):
        return self.chance.choice(sorted(names))

    def seed(self):
        return self.chance.randrange(10 ** 6)

    def size(self):
        return self.chance.choice(self.sizes)

    def toss(self):
        return self.chance.random() < 0.5

    def regular(self):
        return {name for name, entry in self.now.items() if isinstance(entry, File)}

    def writable(self):
        return {name for name in self.regular() if self.now[name].mode != "444"}

    def mappable(self):
        return {name for name in self.writable() if self.now[name].content}

    def shrinkable(self):
        held = {mapping.inode for mapping in self.tree.held.values()}
        return {name for name in self.writable() if (self.root / name).stat().st_ino not in held}

    def directories(self):
        return self.now.keys() - files_of(self.now)

    def unused(self, outside=None):
        places = [""] + [f"{name}/" for name in self.directories()
                         if name.count("/") < DEPTH - 1 and outside not in (name, *parents(name))]
        return self.pick({place + name for place in places for name in NAMES} - self.now.keys())

    # The kinds of step.

    def create(self):
        name = self.unused()
        if self.chance.random() < 0.3:
            name += f"/{self.pick(NAMES)}"
        return [("write", name, self.size(), self.seed())]

    def overwrite(self):
        return [("write", self.pick(self.shrinkable()), self.size(), self.seed())]

    def append(self):
        return [("append", self.pick(self.writable()), self.size(), self.seed())]

    def rewrite(self):
        return [("rewrite_keeping_size_and_time", self.pick(self.writable()), self.seed())]

    def truncate(self):
        return [("truncate", self.pick(self.shrinkable()), self.size())]

    def map(self):
        return [("write_mapped", self.pick(self.mappable()), self.toss(), self.seed())]

    def hold(self):
        slot = self.pick({1, 2, 3} - self.tree.held.keys())
        return [("hold", slot, self.pick(self.mappable()), self.toss()),
                *[("write_held", slot, self.seed())] * self.toss()]

    def write_held(self):
        return [("write_held", self.pick(self.tree.held), self.seed())]

    def release(self):
        return [("release", self.pick(self.tree.held))]

    def hold_across_push(self):
        steps = self.hold()
        return [*steps, ("push",), ("write_held", steps[0][1], self.seed())]

    def mkdir(self):
        return [("mkdir", self.unused())]

    def symlink(self):
        absolute = bool(self.preparation) and self.toss()
        return [("symlink", self.unused(), self.pick(self.now), absolute)]

    def hard_link(self):
        return [("hard_link", self.unused(), self.pick(self.regular()))]

    def chmod(self):
        # Stage-in would make a read-only input writable.
        modes = MODES if self.preparation else MODES[:-1]
        return [("chmod", self.pick(self.regular()), self.pick(modes))]

    def swap(self):
        one, spare = self.pick(self.regular()), self.unused()
        other = self.pick(self.regular() - {one})
        return [("rename", one, spare), ("rename", other, one), ("rename", spare, other)]

    def replace_by_link(self):
        """Or a link by a file."""
        name = self.pick(files_of(self.now))
        if isinstance(self.now[name], Link):
            if (self.root / name).is_dir():
                raise IndexError
            return [("remove", name), ("write", name, self.size(), self.seed())]
        return [("remove", name),
                ("symlink", name, self.pick(self.regular() - {name}), self.toss())]

    def push(self):
        return [("push",)]

    def rename_file(self):
        old = self.pick(files_of(self.now))
        new = self.unused() if self.toss() else self.pick(self.regular() - {old})
        return [("rename", old, new)]

    def rename_directory(self):
        old = self.pick(self.directories())
        return [("rename", old, self.unused(outside=old))]

    def remove_file(self):
        return [("remove", self.pick(files_of(self.now)))]

    def remove_directory(self):
        return [("remove", self.pick(self.directories()))]

    def file_to_directory(self):
        name = self.pick(files_of(self.now))
        return [("remove", name), ("write", f"{name}/{self.pick(NAMES)}", self.size(), self.seed())]

    def directory_to_file(self):
        name = self.pick(self.directories())
        return [("remove", name), ("write", name, self.size(), self.seed())]


class BackgroundAuthor(Author):
    """Has files large enough to be leased and sent ahead, and changes them right after a push.

    The script ends in a push. `history` is how the tree read after each line, and `pauses` has
    each push's place in it, and whether a file is mapped then.
    """

    sizes = [0, 20, 20, 4 * KIB, 300 * KIB, MIB + 1, MIB + 1, MIB + 300 * KIB]

    def __init__(self, chance, root, objects):
        super().__init__(chance, root, objects)
        lines, self.lines = self.lines, []
        self.start_over()
        self.lines, self.history, self.pauses = lines, [], []
        for line in lines:
            self.tree.play(line)
            if line == "push()":
                self.pauses.append((len(self.history), bool(self.tree.held)))
            self.history.append({})
            with contextlib.suppress(pictures.Loop):
                self.history[-1] = self.read()
        self.tree.close()

    def add_script(self, kinds):
        kinds = kinds | {"push": 0, "hold_across_push": 0, "hold": 1}
        for _ in range(self.chance.randint(2, 4)):
            self.add("spoil")
            self.add_some(kinds, self.chance.randint(1, 6))
            self.add("create")
            self.add("push")

    def spoil(self):
        name = self.pick(name for name in self.shrinkable() if len(self.now[name].content) > MIB)
        return [self.chance.choice([("write", name, self.size(), self.seed()),
                                    ("rewrite_keeping_size_and_time", name, self.seed()),
                                    ("write_mapped", name, self.toss(), self.seed())])]
