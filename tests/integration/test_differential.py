"""A staged script leaves its destination as it would by writing there itself.

Each seed gives a setting, a tree and a script. See --differential-runs and --differential-seed.
"""

import contextlib
import os
import random
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from sandbox.process import SandboxError, wait_until
from support.differential import operations, pictures
from support.differential.pictures import DIRECTORY, File, files_of, parents
from support.differential.reader import Reader
from support.differential.scripts import Author, BackgroundAuthor
from support.shell import STAGE_OUT_FAILED

RUNS_FOR_EACH_ON_TWO_NODES = 25
RUNS_FOR_EACH_IN_THE_BACKGROUND = 16
RUNS_FOR_EACH_WITH_BOTH = 100
FAILURE = 3


def pytest_generate_tests(metafunc):
    first, runs = (metafunc.config.getoption(f"differential_{name}") for name in ("seed", "runs"))
    on_two_nodes = "slurm" in metafunc.fixturenames
    if "background" in metafunc.function.__name__:
        share = RUNS_FOR_EACH_WITH_BOTH if on_two_nodes else RUNS_FOR_EACH_IN_THE_BACKGROUND
    else:
        share = RUNS_FOR_EACH_ON_TWO_NODES if on_two_nodes else 1
    metafunc.parametrize("seed", range(first, first - (-runs // share)))


@dataclass
class Setting:
    objects: bool
    tmpfs: bool
    delete: str
    when: str
    path: str
    every: str = ""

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

    def get(self, name):
        with contextlib.suppress(OSError):
            return (self.root / name).read_bytes()

    def names(self):
        paths = (Path(top, name) for top, _, names in os.walk(self.root) for name in names)
        return [str(path.relative_to(self.root)) for path in paths
                if not path.is_symlink() and not path.name.startswith(".sstage-")]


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

    def get(self, name):
        with contextlib.suppress(SandboxError):
            return self.bucket.get(f"tree/{name}")

    def names(self):
        return [key.removeprefix("tree/") for key in self.bucket.keys() if not key.endswith("/")]


class Trial:
    author_kind, program_options = Author, ""

    def __init__(self, request, user, seed):
        self.user, self.chance = user, random.Random(f"{request.function.__name__} {seed}")
        self.setting = setting = self.choose_setting(seed)
        self.author = author = self.author_kind(self.chance, user.base / "direct", setting.objects)
        if setting.objects:
            self.destination = Prefix(request.getfixturevalue("bucket"), author.initial)
        else:
            self.destination = Directory(user, "." if setting.in_working_directory else "tree",
                                         user.base / "initial")
        self.before = self.destination.read()
        assert self.before == author.initial

        url = self.destination.url
        options = ",".join(filter(None, [f"when={setting.when}", setting.delete, setting.every]))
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
                        f"{self.program_options} <{go} >{self.statuses}")
        print(f"--differential-seed={seed} --differential-runs=1", setting, " ".join(self.rules),
              "# The destination is made by:", *author.preparation, "# The script:", *author.lines,
              sep="\n")

    def choose_setting(self, seed):
        return Setting.choose(self.chance)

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


class BackgroundTrial(Trial):
    """The script goes on while its files leave, and a reader watches the destination."""

    author_kind, program_options = BackgroundAuthor, "led"

    def __init__(self, request, user, seed):
        super().__init__(request, user, seed)
        options = ",".join(filter(None, [f"when={self.setting.when}", self.setting.every]))
        self.rules.insert(1, f"--stage-out=begun,{options}")
        self.rules.append(f"--stage-out=ended,{options}")
        self.reader = Reader(self.destination, self.author, lambda: self.number_in("ended"))
        self.is_periodic = self.setting.when == "always" and self.setting.every
        self.answers = 0

    def choose_setting(self, seed):
        when, every = [("always", "every=1s"), ("success", "every=1s"), ("always", "")][seed % 3]
        return Setting(self.chance.random() < 0.5, self.chance.random() < 0.5,
                       self.chance.choice(["delete", "delete", "delete=all"]), when, "tree", every)

    def number_in(self, name):
        return int(self.user.read(name)) if self.user.exists(name) else 0

    def wait_for_script(self):
        self.answers += 1
        self.reader.watch_until(
            lambda: self.statuses.read_text().count("\n") >= self.answers or self.has_ended(),
            "the script")
        assert not self.has_ended(), "the job ended early"

    def holds(self, tree):
        # A store's listing is no snapshot, and a file may go before it is read.
        with contextlib.suppress(OSError, SandboxError, AssertionError):
            found = {name: entry for name, entry in self.destination.read().items()
                     if ".sstage-" not in name}
            self.wrong = pictures.differences(found, tree)
            return not self.wrong

    def wait_until_it_holds(self, tree):
        self.wrong = []
        try:
            self.reader.watch_until(lambda: self.holds(tree), "the push to land")
        finally:
            print(*self.wrong, sep="\n")

    def pause(self, number, order):
        """Has the tree of this pause leave in some way, and lets the script go on."""
        place, is_mapped = self.author.pauses[number - 1]
        tree = self.author.history[place]
        way = self.chance.choice(["by itself"] * 6 * bool(self.setting.every)
                                 + ["push --no-wait"] * 3 + ["push"])
        sees_it_land = self.chance.random() < 0.3
        print(f"pause {number}: {way}, {sees_it_land=}")
        if way != "by itself":
            self.reader.allow(tree)
            self.pushed = tree
            if not sees_it_land:
                return f"{way} begun tree ended go"
            order(f"{way} begun tree ended")
            self.wait_for_script()
            self.wait_until_it_holds(tree)
        elif not self.is_periodic:
            # Nothing shows that files go ahead. A pass begins each second, and any moment will do.
            moment = time.monotonic() + 1 - (time.monotonic() - self.started) % 1
            moment += self.chance.uniform(-0.1, 0.2)
            self.reader.watch_until(lambda: time.monotonic() > moment, "the moment")
        elif sees_it_land and not is_mapped:
            self.wait_until_it_holds(tree)
        else:
            self.reader.watch_until(lambda: self.number_in("begun") == number, "a push to begin")
        return "go"

    def follow(self, has_ended, finish, recover):
        self.has_ended, self.pushed = has_ended, self.author.initial
        tree, code = self.author.history[-1], self.chance.choice([0, 0, FAILURE])
        if self.is_periodic:
            self.reader.allow(*self.author.history)
        with open(self.go, "r+b", buffering=0) as go:
            def order(words):
                go.write(f"{words}\n".encode())

            self.wait_for_script()
            self.started = time.monotonic()
            for number in range(1, len(self.author.pauses)):
                order(self.pause(number, order))
                self.wait_for_script()
            if code and self.setting.when == "success":
                tree = self.pushed
            self.reader.allow(tree)
            order(f"exit {code}")
            self.reader.watch_until(has_ended, "the job's end")
        assert finish() == code
        self.expect("the end", tree)
        assert not list(self.user.dir.rglob(".sstage-*"))
        if code and self.user.left_in_scratch():
            recover("--discard")


def run_alone(trial, user, small_disk):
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


def run_on_two_nodes(trial, user, slurm, seed):
    """The other node's inputs stay as they came."""
    job = slurm.submit("--nodes=2", f"--output={user.base}/log", *trial.rules, script=(
        f"srun --nodes=1 --ntasks=1 --relative={seed % 2} bash -c '{trial.command}'"))
    trial.follow(job.has_ended, lambda: job.wait().exit_status,
                 lambda answer: user.sstage("recover", job.id, answer))


def test_a_random_script_gives_the_same_tree_staged_as_direct(request, user, small_disk, seed):
    run_alone(Trial(request, user, seed), user, small_disk)


def test_so_does_one_that_runs_on_either_of_two_nodes(request, slurm, user, seed):
    run_on_two_nodes(Trial(request, user, seed), user, slurm, seed)


def test_so_does_one_whose_files_leave_in_the_background(request, user, small_disk, seed):
    run_alone(BackgroundTrial(request, user, seed), user, small_disk)


def test_so_does_one_whose_files_leave_two_nodes_in_the_background(request, slurm, user, seed):
    run_on_two_nodes(BackgroundTrial(request, user, seed), user, slurm, seed)
