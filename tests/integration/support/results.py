"""A destination, and a job that works on it, each in several kinds behind one face."""

import shlex

from sandbox.process import wait_until

from . import files
from .nodes import everywhere

PUSH = "sstage push"


class Directory:
    def __init__(self, user):
        self.user, self.root = user, user.mkdir(user.base / "place")
        self.url = str(self.root)

    def put_all(self, contents, below=""):
        return self.user.write_all(contents, self.root / below)

    def remove(self, name):
        (self.root / name).unlink()

    def contents(self, below=""):
        return files.tree(self.root / below)


class Prefix:
    def __init__(self, bucket):
        self.bucket, self.url = bucket, f"{bucket.url}/place"

    @staticmethod
    def _prefix(below):
        return f"place/{below}/" if below else "place/"

    def put_all(self, contents, below=""):
        self.bucket.put_all(contents, self._prefix(below))
        return contents

    def remove(self, name):
        self.bucket.delete(f"place/{name}")

    def contents(self, below=""):
        return {name: files.Content(content)
                for name, content in self.bucket.contents(self._prefix(below)).items()
                if name and not name.endswith("/")}


def round_trip(place, *options, tree="db"):
    """The rules that stage a tree in and send it back."""
    return (f"--stage-in={place.url}/{tree}/,to={tree}",
            ",".join([f"--stage-out={tree}", f"to={place.url}/{tree}/", *filter(None, options)]))


class Runner:
    """Runs a job of steps, and holds its `log` and the `name` that `sstage recover` knows it by.

    A step is a script, which runs in $STAGE_DIR on each node; one that starts with `sstage` or
    `exit`, which runs once; or a function, which the test calls while the job waits.
    """

    def __init__(self, user):
        self.user, self.runs = user, 0

    def run(self, *rules, steps, status=0):
        """`status` may be a tuple of those that are right."""
        self.runs += 1
        script, pauses = "", []
        for number, step in enumerate(steps):
            if callable(step):
                flag = self.user.base / f"step-{self.runs}-{number}"
                script += f"touch {flag}; while [ -e {flag} ]; do sleep 0.05; done\n"
                pauses.append((flag, step))
            elif step.startswith(("sstage ", "exit ")):
                script += f"{step}\n"
            else:
                script += self.on_each_node(step)
        self.start(rules, script)
        for flag, step in pauses:
            wait_until(lambda: flag.exists() or self.has_ended(), "the script to pause")
            assert flag.exists(), f"the job ended early, with status {self.finish()}"
            step()
            flag.unlink()
        assert self.finish() in (status if isinstance(status, tuple) else (status,))
        return self

    def on_each_node(self, script):
        script = f'cd "$STAGE_DIR"\n{script}'
        return f"bash -ec {shlex.quote(script)}\n"

    def recover(self, *options, **expected):
        return self.user.sstage("recover", self.name, *options, **expected)


class SstageRun(Runner):
    def start(self, rules, script):
        self.process = self.user.start("sstage", *self.user.run_arguments(*rules, script=script))

    def has_ended(self):
        return self.process.poll() is not None

    def finish(self):
        result = self.user.finish(self.process)
        self.log = result.stderr
        return result.returncode

    @property
    def name(self):
        (directory,) = self.user.left_in_scratch()
        return directory


class Sbatch(Runner):
    def __init__(self, slurm, nodes):
        super().__init__(slurm.shell)
        self.slurm, self.nodes = slurm, nodes

    def on_each_node(self, script):
        return everywhere(script) if self.nodes > 1 else super().on_each_node(script)

    def start(self, rules, script):
        self.job = self.slurm.submit(f"--nodes={self.nodes}", f"--output={self.user.base}/%j.log",
                                     *rules, script=script)
        self.name = self.job.id

    def has_ended(self):
        return self.job.has_ended()

    def finish(self):
        self.log = self.job.wait().log
        return self.job.exit_status
