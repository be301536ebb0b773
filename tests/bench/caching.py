"""What the node cache saves, and what it costs to evict. Each study prints a table of its own."""

import os
import random
import shutil
import time
from collections.abc import Callable

from clients import Testbed
from sandbox.process import SandboxError, call
from scaling import medians, print_row
from servers import MINIO_DATA

MIB = 1 << 20
ENTRY_COUNTS = (10_000, 100_000, 1_000_000)
SMALL_FILES = 100_000


def starts(testbed: Testbed, rounds: int, prefix: str, options: list[str], count: int) -> None:
    """The whole of `sstage run -- true`, and the part of it before the command starts."""
    login = testbed.login
    scratch = login.mkdir("cache-scratch")

    def run(option: str) -> list[float]:
        call("sync", "--file-system", scratch)
        begun = time.time()
        sample = testbed.command(
            "sstage", "run", f"--scratch={scratch}", "--cache-size=100%",
            f"--stage-in={testbed.bucket.url}/{prefix}/,{option}", "--", "sh", "-c",
            "date +%s.%N >started")
        return [float((login.dir / "started").read_text()) - begun, sample.wall]

    def cold_then_warm(option: str) -> list[float]:
        testbed.command("sstage", "cache", "prune", f"--scratch={scratch}")
        cold = run(option)
        fetched = {path: path.stat().st_ino for path in scratch.glob("*/*/*")}
        warm = run(option)
        if len(fetched) < count or fetched != {
                path: path.stat().st_ino for path in scratch.glob("*/*/*")}:
            raise SandboxError("the warm start did not use the cache")
        return cold + warm

    print_row([prefix, "cold start s", "warm start s", "ratio", "cold whole s", "warm whole s"])
    for option in options:
        cold, cold_whole, warm, warm_whole = medians(
            [cold_then_warm(option) for _ in range(rounds)])
        print_row([option.removeprefix("cache="), cold, warm, cold / warm, cold_whole, warm_whole])
    shutil.rmtree(scratch)
    shutil.rmtree(MINIO_DATA / testbed.bucket.name / prefix)


def large(testbed: Testbed, rounds: int, scale: float) -> None:
    """4 GiB in eight files."""
    generator = random.Random(0)
    source = testbed.login.write("source", b"")
    for number in range(8):
        with source.open("wb") as file:
            file.writelines(generator.randbytes(MIB) for _ in range(round(512 * scale)))
        testbed.bucket.put(f"cache-large/{number}", source)
    source.unlink()
    testbed.bucket.close()
    starts(testbed, rounds, "cache-large", ["cache"], 8)


def small(testbed: Testbed, rounds: int, scale: float) -> None:
    """100,000 files of 4-16 KiB."""
    generator = random.Random(0)
    count = round(SMALL_FILES * scale)
    testbed.bucket.put_all(
        {f"{number % 100:02}/{number:06}": generator.randbytes(generator.randint(4 << 10, 16 << 10))
         for number in range(count)}, "cache-small/")
    starts(testbed, rounds, "cache-small", ["cache=immutable"], count)


def eviction(testbed: Testbed, rounds: int, scale: float) -> None:
    """The two commands that root has a cache's owner run, here to evict half of its entries."""
    login = testbed.login
    entries = login.mkdir("cache/entries")

    def run(count: int) -> list[float]:
        for number in range(count):
            os.close(os.open(f"{entries}/{number:032x}s3:||bench|{number}", os.O_CREAT, 0o444))
        call("sync", "--file-system", entries)
        survey = testbed.command("sstage", "survey", entries.parent)
        evict = testbed.command("sstage", "evict", entries.parent, f"0,{count // 2}")
        if len(os.listdir(entries)) != count - count // 2:
            raise SandboxError("the wrong number of entries was evicted")
        return [survey.wall, evict.wall, (survey.wall + evict.wall) / count * 1e6,
                evict.peak_mib or 0.0]

    print_row(["entries", "survey s", "evict s", "us per entry", "peak MiB"])
    for count in (round(count * scale) for count in ENTRY_COUNTS):
        print_row([count, *medians([run(count) for _ in range(rounds)])])
    shutil.rmtree(entries.parent)


CACHE_STUDIES: dict[str, Callable[[Testbed, int, float], None]] = {
    "cache-large": large, "cache-small": small, "cache-evict": eviction}
