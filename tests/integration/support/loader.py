"""loader.py processes|torch EPOCH: a shuffled pass over $DATA, which saves checkpoints meanwhile.

Each file is named for its MD5. The kernel's cache is emptied first, so that it hides nothing.
"""

import hashlib
import multiprocessing
import os
import random
import sys
from pathlib import Path

WORKERS, BATCH, CHECKPOINTS = 4, 4, 4


class Samples:
    def __init__(self):
        self.paths = sorted(Path(os.environ["DATA"]).glob("*/*"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with open(self.paths[index], "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            data = file.read()
        assert hashlib.md5(data).hexdigest() == self.paths[index].name
        return len(data)


def with_processes(samples, epoch):
    order = random.Random(epoch).sample(range(len(samples)), len(samples))
    with multiprocessing.Pool(WORKERS) as pool:
        yield from pool.imap(samples.__getitem__, order, BATCH)


def with_torch(samples, epoch):
    import torch.utils.data
    torch.manual_seed(epoch)
    for batch in torch.utils.data.DataLoader(samples, BATCH, shuffle=True, num_workers=WORKERS,
                                             collate_fn=list):
        yield from batch


def save_checkpoint():
    new = Path(os.environ["STAGE_DIR"], "checkpoint.new")
    new.write_bytes(os.urandom(int(os.environ["CHECKPOINT_SIZE"])))
    new.rename(new.with_suffix(""))


def main(kind, epoch):
    samples, total = Samples(), 0
    load = {"processes": with_processes, "torch": with_torch}[kind]
    for number, size in enumerate(load(samples, int(epoch)), 1):
        total += size
        if number % (len(samples) // CHECKPOINTS) == 0:
            save_checkpoint()
    print(total)


if __name__ == "__main__":
    main(*sys.argv[1:])
