"""epoch.py DIRECTORY SEED SECONDS SUM: one epoch of training, in which a sleep stands for the GPU.

As with PyTorch's loader, each worker reads whole batches, and keeps two ahead of the steps. It
fails unless the files add up to SUM.
"""

import os
import random
import sys
import time
import zlib
from collections import deque
from concurrent.futures import ThreadPoolExecutor

WORKERS = 8
BATCH = 16


def sum_of(directory: str, names: list[str]) -> int:
    total = 0
    for name in names:
        with open(f"{directory}/{name}", "rb", buffering=0) as file:
            total += zlib.crc32(file.read(), zlib.crc32(name.encode()))
    return total


def train(directory: str, seed: str, seconds: float) -> int:
    names = sorted(f"{parent}/{name}"[len(directory) + 1:]
                   for parent, _, files in os.walk(directory) for name in files)
    random.Random(seed).shuffle(names)
    batches = [names[start:start + BATCH] for start in range(0, len(names), BATCH)]
    total = 0
    with ThreadPoolExecutor(WORKERS) as pool:
        loading = deque(pool.submit(sum_of, directory, batch) for batch in batches[:2 * WORKERS])
        waiting = deque(batches[2 * WORKERS:])
        while loading:
            total += loading.popleft().result()
            if waiting:
                loading.append(pool.submit(sum_of, directory, waiting.popleft()))
            time.sleep(seconds / len(batches))
    return total


if __name__ == "__main__":
    if train(sys.argv[1], sys.argv[2], float(sys.argv[3])) != int(sys.argv[4]):
        sys.exit("the wrong bytes were read")
