"""A staged script leaves its destination as it would by writing there itself.

Each seed gives a setting, a tree and a script. See --differential-runs and --differential-seed.
"""

import os
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from sandbox.process import wait_until
from support.differential import operations, pictures
from support.differential.pictures import DIRECTORY, File, files_of, parents
from support.differential.scripts import Author
from support.shell import STAGE_OUT_FAILED

RUNS_FOR_EACH_ON_TWO_NODES = 25


def pytest_generate_tests(metafunc):
    first, runs = (metafunc.config.getoption(f"differential_{name}") for name in ("seed", "runs"))
    if "slurm" in metafunc.fixturenames:
        runs = -(-runs // RUNS_FOR_EACH_ON_TWO_NODES)
    metafunc.parametrize("seed", range(first, first + runs))


@dataclass
class Setting:
    objects: bool
    tmpfs: bool
    delete: str
    when: str
    path: str

    @classmethod
    def choose(cls, chance):
        return cls(*map(chance.choice, (
            [False, True], [False, True], ["delete", "delete", "delete=all", "delete=no", "", ""],
            ["success", "always"], ["tree", "."])))

    @property
    def deletes(self):
        return self.delete in ("delete", "delete=all")

    @property
    def in_working_directory(self):
        return self.path == "." and not self.objects and self.delete != "delete=all"


class Directory:
    def __init__(self, user, name, initial):
        self.url, self.root = name, user.dir / name
        shutil.copytree(initial, self.root, symlinks=True, dirs_exist_ok=True)
        for path in (self.root, *self.root.rglob("*")):
            user.user.own(path)

    def read(self):
        return pictures.on_disk(self.root)


class Prefix:
    def __init__(self, bucket, initial):
        self.bucket, self.url, self.seen = bucket, f"{bucket.url}/tree/", set()
        for name in files_of(initial):
            bucket.put(f"tree/{name}", bytes(initial[name].content))

    def read(self):
        keys = {key for key in self.bucket.keys() if not key.endswith("/")}
        # MinIO's listing leaves out d/x while there is an object d.
        for key in self.seen - keys:
            if keys & set(parents(key)):
                keys.update(self.bucket.keys(key))
        self.seen |= keys
        both = [key for key in keys if keys & set(parents(key))]
        assert not both, "these lie below another object, so the tree cannot be read back"
        return pictures.of_objects({key.removeprefix("tree/"): self.bucket.get(key)
                                    for key in keys})


class Trial:
    def __init__(self, request, user, seed):
        self.user, self.chance = user, random.Random(f"{request.function.__name__} {seed}")
        self.setting = setting = Setting.choose(self.chance)
        self.author = author = Author(self.chance, user.base / "direct", setting.objects)
        if setting.objects:
            self.destination = Prefix(request.getfixturevalue("bucket"), author.initial)
        else:
            self.destination = Directory(user, "." if setting.in_working_directory else "tree",
                                         user.base / "initial")
        self.before = self.destination.read()
        assert self.before == author.initial

        url = self.destination.url
        options = ",".join(filter(None, [f"when={setting.when}", setting.delete]))
        self.rules = ([f"--stage-in={url}", f"--stage-out={url},{options}"] if url == setting.path
                      else [f"--stage-in={url},to={setting.path}",
                            f"--stage-out={setting.path},to={url},{options}"])
        program = user.write(user.base / "operations.py", Path(operations.__file__).read_text())
        script = user.write(user.base / "script", "".join(f"{line}\n" for line in author.lines))
        self.statuses = user.write(user.base / "statuses", "")
        os.mkfifo(go := user.base / "go")
        user.user.own(go)
        self.go = go
        self.command = (f"/usr/bin/python3 -IS {program} {setting.path} {script} "
                        f"<{go} >{self.statuses}")
        print(f"--differential-seed={seed} --differential-runs=1", setting, " ".join(self.rules),
              "# The destination is made by:", *author.preparation, "# The script:", *author.lines,
              sep="\n")

    def removed_inputs(self, tree):
        """Those that the job must ask about, and those that it may."""
        must, may = set(), set()
        for name in self.author.initial.keys() - tree.keys():
            top = f"{name.split('/')[0]}/" if self.setting.path == "." else ""
            if top == f"{name}/":
                if self.author.initial[name] != DIRECTORY and not self.setting.in_working_directory:
                    may.add(name)
            elif not top or tree.get(top[:-1]) == DIRECTORY or self.setting.objects:
                # With none of its inputs left, a tree may count as removed and made anew.
                remains = any(other.startswith(top) and isinstance(tree.get(other), File)
                              for other in files_of(self.author.initial))
                (must if remains and self.author.initial[name] != DIRECTORY else may).add(name)
        return must, must | may

    def obstacles(self, tree):
        """A store's picture shows no empty directory, but an object stands in its way too."""
        empty = self.author.all_directories & files_of(self.before) - tree.keys()
        return pictures.obstacles(self.before, tree) | (empty if self.setting.objects else set())

    def expect(self, moment, tree, left=None, optional=()):
        """The destination holds the tree, and the files in `left` besides, if that is given."""
        found = self.before = self.destination.read()
        expected = tree | {name: entry for name, entry in (left or {}).items()
                           if name in found or name not in optional}
        if left is not None:
            expected = {name: DIRECTORY for name in found.keys() - files_of(found)} | expected
        if wrong := pictures.differences(found, expected):
            pytest.fail("\n".join([f"{moment}:", *wrong]), pytrace=False)

    def judge(self, moment, status, tree, last=False):
        setting = self.setting
        must, may = self.removed_inputs(tree)
        asks = not setting.delete and setting.when == "success"
        if status:
            is_due = asks and may or not setting.deletes and self.obstacles(tree)
            assert status == STAGE_OUT_FAILED and is_due, f"{moment}: status {status}"
            self.expect(f"{moment}, which failed and so should have sent nothing", self.before)
        else:
            assert not (last and asks and must), f"{moment}: no question about {sorted(must)}"
            self.expect(moment, tree,
                        None if setting.deletes else pictures.left_over(self.before, tree))

    def follow(self, has_ended, finish, recover):
        """Look at the destination after each push, at the end, and after any recovery."""
        *pushed, tree = self.author.pictures
        with open(self.go, "r+b", buffering=0) as go:
            for number, picture in enumerate(pushed):
                wait_until(lambda: self.statuses.read_text().count("\n") > number or has_ended(),
                           "a push")
                statuses = self.statuses.read_text().split()
                assert len(statuses) > number, f"the job ended early, with status {finish()}"
                self.judge(f"push {number + 1}", int(statuses[number]), picture)
                go.write(b"\n")
            status = finish()
        self.judge("the end", status, tree, last=True)
        if not status:
            return

        left = pictures.left_over(self.before, tree)
        if not self.obstacles(tree) and self.chance.random() < 0.4:
            recover("--delete=no")
            self.expect("recover --delete=no", tree, left)
        else:
            recover("--delete")
            # The answer need not reach the inputs that the question was not about.
            tidied = (left.keys() & self.author.initial.keys()) - self.removed_inputs(tree)[0]
            if self.setting.path == "." and tidied:
                self.expect("recover --delete", tree, {name: left[name] for name in tidied}, tidied)
            else:
                self.expect("recover --delete", tree)


def test_a_random_script_gives_the_same_tree_staged_as_direct(request, user, small_disk, seed):
    trial = Trial(request, user, seed)
    if trial.setting.tmpfs:
        user.scratch = small_disk(user.base / "memory", "256m")
    run = user.start("sstage", *user.run_arguments(*trial.rules, script=trial.command))
    try:
        trial.follow(lambda: run.poll() is not None, lambda: user.finish(run).returncode,
                     lambda answer: user.sstage("recover", *user.left_in_scratch(), answer))
    finally:
        if run.returncode is None:
            user.finish(run)  # For its messages. The script goes on alone.
    assert user.left_in_scratch() == []


def test_so_does_one_that_runs_on_either_of_two_nodes(request, slurm, user, seed):
    """The other node's inputs stay as they came."""
    trial = Trial(request, user, seed)
    job = slurm.submit("--nodes=2", f"--output={user.base}/log", *trial.rules, script=(
        f"srun --nodes=1 --ntasks=1 --relative={seed % 2} bash -c '{trial.command}'"))
    trial.follow(job.has_ended, lambda: job.wait().exit_status,
                 lambda answer: user.sstage("recover", job.id, answer))
