"""What a random script is made of. As a program: operations.py TREE SCRIPT [led].

The program reports each push's status on a line of standard output, and then waits for a line of
input, so that a test can look at the destination. With `led`, the test says what each push is.
"""

import ctypes
import mmap
import os
import random
import shutil
import sys

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def data(size, seed):
    return random.Random(seed).randbytes(size)


class Mapping:
    """Unlike Python's own, it keeps no descriptor open."""

    def __init__(self, path):
        with open(path, "r+b") as file:
            status = os.fstat(file.fileno())
            self.size, self.inode = status.st_size, status.st_ino
            self.address = libc.mmap(None, self.size, mmap.PROT_READ | mmap.PROT_WRITE,
                                     mmap.MAP_SHARED, file.fileno(), 0)
        if self.address == ctypes.c_void_p(-1).value:
            raise OSError(ctypes.get_errno(), "mmap", path)

    def read(self):
        return ctypes.string_at(self.address, self.size)

    def write(self, seed):
        """Always to the first page, which is then dirty already, and to one other place."""
        count = min(self.size, 8)
        for offset in (0, seed % (self.size - count + 1)):
            ctypes.memmove(self.address + offset, data(count, seed), count)

    def close(self):
        libc.munmap(self.address, self.size)


class Tree:
    def __init__(self, root):
        self.root = os.path.abspath(root)
        self.held = {}

    def path(self, name):
        return os.path.join(self.root, name)

    def play(self, line):
        eval(f"tree.{line}", {"tree": self})

    def close(self):
        for slot in list(self.held):
            self.release(slot)

    def write(self, name, size, seed):
        os.makedirs(os.path.dirname(self.path(name)), exist_ok=True)
        with open(self.path(name), "wb") as file:
            file.write(data(size, seed))

    def append(self, name, size, seed):
        with open(self.path(name), "ab") as file:
            file.write(data(size, seed))

    def rewrite_keeping_size_and_time(self, name, seed):
        before = os.stat(self.path(name))
        with open(self.path(name), "r+b") as file:
            file.write(data(before.st_size, seed))
        os.utime(self.path(name), ns=(before.st_atime_ns, before.st_mtime_ns))

    def truncate(self, name, size):
        os.truncate(self.path(name), size)

    def write_mapped(self, name, read_first, seed):
        self.hold(None, name, read_first)
        self.write_held(None, seed)
        self.release(None)

    def hold(self, slot, name, read_first):
        self.held[slot] = Mapping(self.path(name))
        if read_first:
            self.held[slot].read()

    def write_held(self, slot, seed):
        self.held[slot].write(seed)

    def release(self, slot):
        self.held.pop(slot).close()

    def mkdir(self, name):
        os.mkdir(self.path(name))

    def rename(self, old, new):
        os.rename(self.path(old), self.path(new))

    def remove(self, name):
        if os.path.isdir(self.path(name)) and not os.path.islink(self.path(name)):
            shutil.rmtree(self.path(name))
        else:
            os.unlink(self.path(name))

    def symlink(self, name, target, absolute):
        start = os.path.dirname(self.path(name))
        os.symlink(self.path(target) if absolute else os.path.relpath(self.path(target), start),
                   self.path(name))

    def hard_link(self, name, target):
        os.link(self.path(target), self.path(name))

    def chmod(self, name, mode):
        os.chmod(self.path(name), int(mode, 8))

    def push(self):
        """A direct run has nothing to push."""


class StagedTree(Tree):
    def __init__(self, name):
        super().__init__(os.path.join(os.environ["STAGE_DIR"], name))
        self.name = name

    @staticmethod
    def sstage(*words):
        child = os.posix_spawnp("sstage", ["sstage", *words], os.environ,
                                file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    def push(self):
        print(self.sstage("push", self.name), flush=True)
        sys.stdin.readline()


class LedTree(StagedTree):
    """Numbers its pauses in $STAGE_DIR/begun and ended, which rules before and after it send."""

    pauses = 0

    def push(self):
        """Takes orders: `exit STATUS`, or words for sstage. One that ends in `go` is the last."""
        self.pauses += 1
        for name in ("begun", "ended"):
            with open(new := os.path.join(os.environ["STAGE_DIR"], "new"), "w") as file:
                file.write(str(self.pauses))
            os.rename(new, os.path.join(os.environ["STAGE_DIR"], name))
        words = []
        while words[-1:] != ["go"]:
            print(0, flush=True)
            words = sys.stdin.readline().split() or ["exit", "1"]
            if words[0] == "exit":
                sys.exit(int(words[1]))
            if words[0] == "push" and self.sstage(*(word for word in words if word != "go")):
                sys.exit("a push failed")


if __name__ == "__main__":
    staged = (LedTree if sys.argv[3:] else StagedTree)(sys.argv[1])
    with open(sys.argv[2]) as script:
        for step in script:
            staged.play(step)
