"""The trees that are moved. Each is made once, from a fixed seed."""

import random
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from sandbox.users import Login

KIB = 1 << 10
MIB = 1 << 20

Sizes = Iterator[tuple[str, int]]
Shape = Callable[[random.Random], Sizes]


def flat(count: int) -> Shape:
    return lambda chance: ((f"{number % 100:02}/{number:05}", chance.randint(4 * KIB, 16 * KIB))
                           for number in range(count))


def mixed(chance: random.Random) -> Sizes:
    """Log-normal sizes with a median of 22 KiB, in a tree up to 6 deep and 6 wide."""
    for number in range(5000):
        parents = "".join(f"d{chance.randrange(6)}/" for _ in range(chance.randint(0, 6)))
        yield f"{parents}{number}", min(int(chance.lognormvariate(10, 2)), 256 * MIB)


def zarr(chance: random.Random) -> Sizes:
    yield from [(".zgroup", 24), (".zattrs", 2), (".zmetadata", 1500)]
    for array in "txy":
        yield from [(f"{array}/.zarray", 350), (f"{array}/.zattrs", 50)]
        yield from ((f"{array}/{chunk}", chance.randint(100, 4 * KIB)) for chunk in range(2))


def photos(chance: random.Random) -> Sizes:
    return ((f"{number // 700}/{number}.jpg", chance.randint(60 * KIB, 400 * KIB))
            for number in range(3000))


SHAPES: dict[str, Shape] = {
    "small": flat(10_000),
    "large": lambda _: iter([("file", 4096 * MIB)]),
    "model": lambda _: iter([("file", 2048 * MIB)]),
    "mixed": mixed,
    "zarr": zarr,
    "photos": photos,
    "shards": lambda chance: ((f"{n}.tar", chance.randint(20 * MIB, 70 * MIB)) for n in range(24)),
    "chunks": lambda chance: ((f"c/{n}", chance.randint(MIB, 6 * MIB)) for n in range(300)),
    "scans": lambda chance: ((f"{n}.tif", chance.randint(MIB, 9 * MIB)) for n in range(200)),
    "volumes": lambda chance: ((str(n), chance.randint(200 * MIB, 300 * MIB)) for n in range(4)),
    "frames": lambda chance: ((f"{n // 50}/{n}.exr", chance.randint(500 * KIB, 1500 * KIB))
                              for n in range(900)),
    "reads": lambda chance: ((f"{n}.fq.gz", chance.randint(90 * MIB, 170 * MIB)) for n in range(7)),
    "labels": lambda chance: ((f"{n}.json", chance.randint(0, 2 * KIB)) for n in range(15_000)),
    "members": lambda chance: ((f"{n // 1000:03}/{n:06}", chance.randint(KIB, 4 * KIB))
                               for n in range(100_000)),
    "environment": lambda chance: ((f"lib/{n // 300}/{n // 10 % 30}/{n}.py",
                                    min(int(chance.lognormvariate(8.5, 1.8)), 64 * MIB))
                                   for n in range(30_000)),
    "handful": lambda chance: ((str(n), chance.randint(4 * KIB, 16 * KIB)) for n in range(600)),
    "medium": lambda _: iter([("file", 256 * MIB)]),
    "twenty": flat(20),
    "crowd": flat(500),
    "few": flat(2000),
    "many": flat(20_000),
}


@cache
def tree(login: Login, shape: str) -> Path:
    # The members of archives should compress, to about half.
    return write_tree(login, shape, SHAPES[shape], shape in ("members", "environment"))


def write_tree(login: Login, directory: str, shape: Shape, compressible: bool = False) -> Path:
    chance = random.Random(0)
    # A prime length, so that no two parts of a file are alike.
    noise = chance.randbytes(16_777_259)
    if compressible:
        noise = noise.hex().encode()
    for name, size in shape(chance):
        with login.write(f"{directory}/{name}", b"").open("wb") as file:
            start = chance.randrange(len(noise))
            while size > 0:
                size -= file.write(memoryview(noise)[start:start + size])
                start = 0
    return login.dir / directory


def files_in(directory: Path) -> dict[str, Path]:
    return {str(path.relative_to(directory)): path
            for path in directory.rglob("*") if path.is_file()}


@cache
def sizes_in(directory: Path) -> list[int]:
    return [path.stat().st_size for path in files_in(directory).values()]
