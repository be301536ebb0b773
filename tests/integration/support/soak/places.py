"""The two kinds of place that a soak's jobs read and write, behind one interface."""

import shutil


class Bucket:
    def __init__(self, fake):
        self.fake = fake
        self.url = fake.url

    def put(self, contents, prefix):
        self.fake.put_all(contents, prefix)

    def contents(self, prefix):
        return self.fake.contents(prefix)

    def arrivals(self, prefix):
        """The names below the prefix, in the order in which each first appeared."""
        return list(dict.fromkeys(
            key.removeprefix(prefix) for key in list(self.fake.landed) if key.startswith(prefix)))

    def remove(self, prefix):
        for key in self.fake.keys(prefix):
            self.fake.remove(key)


class Directory:
    def __init__(self, shell):
        self.shell = shell
        self.url = shell.mkdir("files")

    def put(self, contents, prefix):
        self.shell.write_all(contents, self.url / prefix)

    def contents(self, prefix):
        return self.shell.tree(self.url / prefix)

    def arrivals(self, prefix):
        """Unknown: several files can appear within one tick of the file system's clock."""
        return []

    def remove(self, prefix):
        shutil.rmtree(self.url / prefix, ignore_errors=True)
