"""A job drawn at random: its rules, its script, its data and its fate."""

import random

from ..archives import packed
from ..files import KIB, MIB, noise
from .places import Bucket

SHARED_SETS = 6
FAILED_SCRIPT = 3
PACKED = "packed.tar.gz"
MARKER = "done"

# `note` leaves word of how far the script came, where the test can see it.
SCRIPT = r"""#!/bin/bash
set -e
export TASK=$SLURM_SUBMIT_DIR/tasks/$SLURM_JOB_NAME${SLURM_ARRAY_TASK_ID:+-$SLURM_ARRAY_TASK_ID}
note() { : >"$TASK/$1"; }
each_node() {
    if ((SLURM_JOB_NUM_NODES > 1)); then srun --ntasks-per-node=1 bash -ec "$1"
    else bash -ec "$1"; fi
}
# A file has its name only once it is whole, so that a cancelled script leaves none torn.
make_outputs() {
    each_node 'cp -r "$TASK/'$1'/$SLURM_NODEID" new
               for part in new/*; do mv "$part"/* "${part#new/}"/; done
               rm -r new'
}
each_node 'find in -type f -exec sha256sum {} + >"$TASK/seen.$SLURM_NODEID"'
note read
if [ -d "$TASK/early" ]; then
    make_outputs early
    sstage push
    note pushed
fi
make_outputs final
note written
exit "$(<"$TASK/status")"
"""


def some_files(chance, prefix, most):
    sizes = (0, 1, 300, 5 * KIB, 70 * KIB, 400 * KIB)
    names = ("f", "a b", "ü+", "deep/er/f")
    return {f"{prefix}{chance.choice(names)}{number}": noise(chance.choice(sizes), chance.random())
            for number in range(chance.randint(1, most))}


def shared_set(number):
    """Inputs that many jobs take through the cache."""
    return some_files(random.Random(number), "", 6)


class Task:
    """The data of a job, or of one task of an array. Names of inputs are as the script has them."""

    def __init__(self, job, name, chance):
        self.job, self.name = job, name
        self.directory = job.shell.mkdir(f"tasks/{name}")
        self.status = FAILED_SCRIPT if chance.random() < 0.2 and not job.is_careful else 0
        self.tree = some_files(chance, "", 8)
        self.members = some_files(chance, "", 8) if job.archive else {}
        self.early = [{f"checkpoint/{node}": noise(9 * KIB, chance.random())}
                      for node in range(job.nodes if job.pushes else 0)]
        self.final = [self._outputs(chance, node) for node in range(job.nodes)]
        if job.packs:
            self.final[0] |= some_files(chance, "packed/", 8)
        if chance.random() < 0.04 and not job.is_careful:
            large = noise(17 * MIB, chance.random())
            chance.choice([self.tree, self.final[-1]])["first/large"] = large

    def _outputs(self, chance, node):
        return {**some_files(chance, f"first/{node}/", 4),
                **some_files(chance, f"second/{node}", 2),
                f"checkpoint/{node}": noise(9 * KIB, chance.random()),
                f"core/{node}": noise(KIB, chance.random())}

    def lay_out(self):
        job = self.job
        job.source.put(self.tree, f"{self.name}/tree/")
        if job.archive:
            job.source.put({"archive": packed(self.members, job.archive)}, f"{self.name}/")
        for stage, trees in {"early": self.early, "final": self.final}.items():
            for node, files in enumerate(trees):
                job.shell.write_all(files, self.directory / stage / str(node))
        job.shell.write(self.directory / "status", str(self.status))

    def noted(self, word):
        return (self.directory / word).exists()

    def delivered(self):
        return self.job.destination.contents(f"{self.name}/out/")


class Job:
    def __init__(self, seed, number, users, is_careful=False):
        """`users` holds, for each, a shell and the places that it can reach.

        A careful job is small, and nothing of its own makes it fail.
        """
        chance = random.Random(f"{seed} {number}")
        self.name, self.is_careful = f"job{number}", is_careful
        self.shell, places = chance.choice(users)
        self.source, self.destination = chance.choices(places, weights=(3, 1), k=2)
        self.nodes = chance.choice((1, 1, 1, 2, 3))
        self.array = range(1, chance.choice((0, 0, 0, 0, 0, 0, 2, 3)) + 1)
        self.splits = self.nodes > 1 and chance.random() < 0.5
        self.shared = chance.randrange(SHARED_SETS) if chance.random() < 0.5 else None
        self.archive = chance.choice((None, None, None, "tar", "tar.gz", "zip"))
        self.packs, self.pushes = chance.random() < 0.3, chance.random() < 0.3
        self.has_marker = chance.random() < 0.8
        self.cancel_when = chance.choice(
            ("queued", "started", "read", "written", "delivering", "delivering", *[None] * 18))
        # The second kills the agent with no warning, which leaves the rest to the epilog.
        self.cancel_options = chance.choice(((), ("--batch", "--signal=KILL")))
        self.is_refused = isinstance(self.destination, Bucket) and chance.random() < 0.1
        if is_careful:
            self.nodes, self.cancel_when, self.is_refused = min(self.nodes, 2), None, False
        self.tasks = [Task(self, name, chance) for name in
                      [f"{self.name}-{index}" for index in self.array] or [self.name]]
        self.mount = chance.choice(("", "", "", ",mount", ",mount=all"))
        self.second_rule = f"{self.tasks[0].name}/out/second/"

    @property
    def tree_option(self):
        return ",split" if self.splits else self.mount

    def options(self):
        own = "%x-%a" if self.array else "%x"
        source, out = f"{self.source.url}/{own}", f"{self.destination.url}/{own}/out"
        wanted = {
            f"--array=1-{len(self.array)}": self.array,
            f"--stage-in={source}/tree/,to=in/tree{self.tree_option}": True,
            f"--stage-in={self.source.url}/shared{self.shared}/,to=in/shared,cache{self.mount}":
                self.shared is not None,
            f"--stage-in={source}/archive,extract,to=in/members": self.archive,
            f"--stage-out=first/,to={out}/first/": True,
            f"--stage-out=packed/,pack,to={out}/{PACKED}": self.packs,
            f"--stage-out=second/,to={out}/second/": True,
            f"--stage-out=core/,to={out}/core/,when=failure": True,
            f"--stage-out=checkpoint/,to={out}/checkpoint/,when=always": True,
            f"--stage-done={out}/{MARKER}": self.has_marker,
        }
        return [f"--job-name={self.name}", f"--nodes={self.nodes}", f"--output=tasks/{own}/log",
                "--stage-chdir", *(option for option, is_wanted in wanted.items() if is_wanted)]

    def is_ripe_for_cancel(self, store_faults):
        task = self.tasks[0]
        if self.cancel_when == "delivering" and isinstance(self.destination, Bucket):
            return self.second_rule in store_faults.obstacles_met
        if self.cancel_when == "delivering":
            return (self.destination.url / task.name / "out/first").exists()
        return self.cancel_when == "queued" or task.noted(
            "log" if self.cancel_when == "started" else self.cancel_when)
