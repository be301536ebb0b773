"""SIGKILL at seeded random points of a stage-out or a push. See --crash-points and --crash-seed."""

import ctypes
import json
import os
import random
import select
import signal
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import polling
from support.fake_s3 import faults
from support.files import MIB, noise, tree

RULES = ("first", "second", "third")
IN_CLOSE_WRITE, IN_MOVED_TO, IN_CREATE = 0x8, 0x80, 0x100
NOTHING_KEPT = 66
# A rule's options, and what the script does between writing its files and rewriting them.
WAYS = {"periodic": ("when=always,every=1s", "sleep {pause}"),
        "no-wait": ("when=always", "sstage push --no-wait"),
        "ahead": ("every=1s", "sleep {pause}")}


def pytest_generate_tests(metafunc):
    first, points = map(metafunc.config.getoption, ("crash_seed", "crash_points"))
    if "background" in metafunc.function.__name__:
        points = -(-points * len(WAYS) // 8)
    metafunc.parametrize("seed", range(first, first + points))


class Bucket:
    """A step is the arrival of a request, or its having been carried out."""

    url = "s3://bucket"
    steps_per_file = 2

    def __init__(self, user, fake):
        self.user, self.fake = user, fake

    def contents(self):
        return self.fake.contents()

    def get(self, name):
        return self.fake.get(name) if name in self.fake.objects else None

    def litter(self):
        return []  # An upload that began but was never answered is the lifecycle rule's to end.

    def kill_after(self, steps, start):
        lock = threading.Lock()
        # A request that the server has begun may still land, so all are carried out under a lock.
        state = {"left": steps}

        def step():
            state["left"] -= 1
            if state["left"] == 0:
                os.kill(process.pid, signal.SIGKILL)
            return state["left"] > 0

        def count(request, proceed):
            with lock:
                if not self.user.exists("ran"):
                    return proceed()
                response = proceed() if step() else None
                return response if response and step() else faults.reset(request, proceed)

        with lock:
            self.fake.on("*", count)
            process = start()
        status = self.user.finish(process).returncode
        with lock:
            self.fake.down()
            self.fake.heal()
        self.fake.up()
        return status


class Directory:
    """A step is a file being created, closed or renamed."""

    steps_per_file = 3

    def __init__(self, user, fake):
        self.user = user
        self.url = user.mkdir("destination")
        self.watched = [user.dir, self.url, *(user.mkdir(self.url / rule) for rule in RULES)]

    def contents(self):
        return {name: data for name, data in tree(self.url).items() if ".sstage-" not in name}

    def get(self, name):
        return (self.url / name).read_bytes() if (self.url / name).exists() else None

    def litter(self):
        return list(self.url.rglob(".sstage-*"))

    def kill_after(self, steps, start):
        libc = ctypes.CDLL(None)
        with open(libc.inotify_init(), "rb", buffering=0) as events:
            for path in self.watched:
                libc.inotify_add_watch(events.fileno(), bytes(path),
                                       IN_CREATE | IN_CLOSE_WRITE | IN_MOVED_TO)
            counting = self.user.exists("ran")
            process = start()
            ended = os.pidfd_open(process.pid)
            while steps > 0 and events in select.select([events, ended], [], [])[0]:
                block = events.read(4096)
                while block:
                    end = 16 + struct.unpack_from("I", block, 12)[0]
                    is_signal = block[16:end].rstrip(b"\0") == b"ran"
                    steps -= counting and not is_signal
                    counting |= is_signal
                    block = block[end:]
            os.close(ended)
        os.kill(process.pid, signal.SIGKILL)
        return self.user.finish(process).returncode


def check_promises(found, outputs):
    marked = found.pop("done", None)
    assert found == {name: outputs[name] for name in found}, "a file is torn"
    for number, rule in enumerate(RULES):
        if any(name.startswith(rule) for name in found):
            assert all(name in found for name in outputs if name.startswith(RULES[:number]))
    if marked is not None:
        assert found == outputs and len(json.loads(marked)["outputs"]) == len(RULES)


@pytest.mark.parametrize("kind", [Bucket, Directory])
def test_a_killed_stage_out_breaks_no_promise_and_can_be_finished(user, fake, kind, seed):
    # The leak check complains if the kill comes while it runs.
    user.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    chance = random.Random(seed)
    outputs = {f"{rule}/{number}": noise(chance.choice([0, 100, 200000]), chance.random())
               for rule in RULES for number in range(chance.randint(1, 6))}
    if seed % 4 == 0:
        outputs[f"{chance.choice(RULES)}/large"] = noise(17 * MIB, seed)
    user.write_all(outputs, "made")
    destination = kind(user, fake)
    steps = destination.steps_per_file * (len(outputs) + 1)

    arguments = user.run_arguments(
        *(f"--stage-out={rule}/,to={destination.url}/{rule}/" for rule in RULES),
        f"--stage-done={destination.url}/done", script='cp -r made/. "$STAGE_DIR"; : >ran')
    # At a low priority, it gets less far between a step and the kill.
    status = destination.kill_after(chance.randint(1, steps),
                                    lambda: user.start("nice", "-19", "sstage", *arguments))
    assert status in (0, -signal.SIGKILL)
    print("killed:", status != 0, "marked:", "done" in destination.contents())
    check_promises(destination.contents(), outputs)

    for directory in user.left_in_scratch():
        if seed % 2:
            destination.kill_after(chance.randint(1, steps),
                                   lambda: user.start("sstage", "recover", directory))
            check_promises(destination.contents(), outputs)
        marked = "done" in destination.contents()
        status = user.run("sstage", "recover", directory).returncode
        assert status == 0 or (marked and status == NOTHING_KEPT)
    assert destination.contents().keys() == {*outputs, "done"}
    check_promises(destination.contents(), outputs)
    assert destination.litter() == []


def check_versions(destination, versions, may_be_seen):
    """The last rule is read first, so that what lands meanwhile cannot look out of order."""
    needed = len(versions) if destination.get("done") else 0
    for rule in reversed(RULES):
        found = {name: destination.get(name) for name in versions[0] if name.startswith(rule)}
        numbers = []
        for name, content in found.items():
            wholes = [None, *(version[name] for version in versions)]
            is_whole = content in wholes
            assert is_whole, f"{name} is torn"
            numbers.append(wholes.index(content))
            assert may_be_seen(numbers[-1]), f"{name} was not to be seen"
        assert min(numbers) >= needed, f"something later has landed before {rule}"
        needed = max(numbers)


@pytest.mark.parametrize("kind", [Bucket, Directory])
def test_nor_does_a_kill_while_files_leave_in_the_background(user, fake, kind, seed):
    """The script rewrites its files in place, in the order of the rules, as they leave."""
    user.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    chance = random.Random(seed)
    way = list(WAYS)[seed % len(WAYS)]
    options, between = WAYS[way]
    sizes = {f"{rule}/{number}": chance.choice([5000, MIB + 1, 2 * MIB])
             for rule in RULES for number in range(chance.randint(1, 3))}
    if seed % 5 == 4:
        sizes[f"{chance.choice(RULES)}/large"] = 17 * MIB
    versions = [user.write_all({name: noise(size, chance.random()) for name, size in sizes.items()},
                               directory) for directory in ("old", "new")]
    copy = "".join(f'cp -r {{0}}/{rule} "$STAGE_DIR"; ' for rule in RULES)
    code = chance.choice([0, 0, 3])
    destination = kind(user, fake)
    arguments = user.run_arguments(
        *(f"--stage-out={rule}/,to={destination.url}/{rule}/,{options}" for rule in RULES),
        f"--stage-done={destination.url}/done",
        script=(f"{copy.format('old')}: >ran; {between.format(pause=chance.uniform(1, 1.3))} || :; "
                f"{copy.format('new')}: >{user.base}/ended; exit {code}"))

    def check():
        check_versions(destination, versions, lambda number: way != "ahead" or number == 0 or (
            number == len(versions) and code == 0 and user.exists(user.base / "ended")))

    steps = chance.randint(1, destination.steps_per_file * len(sizes) * 2)
    with ThreadPoolExecutor() as pool:
        status = pool.submit(destination.kill_after, steps,
                             lambda: user.start("nice", "-19", "sstage", *arguments))
        polling.watch_until(check, status.done, "the kill")
    assert status.result() in (code, -signal.SIGKILL)
    print(way, "status:", status.result(), "marked:", "done" in destination.contents())

    for directory in user.left_in_scratch():
        user.run("sstage", "recover", directory)
        check()
    if way != "ahead":
        assert destination.contents().items() >= versions[-1].items()
    assert not (code and destination.get("done"))
    for directory in user.left_in_scratch():
        user.run("sstage", "recover", directory, "--discard")
    assert destination.litter() == []
