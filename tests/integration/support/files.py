"""Making and comparing test data."""

import contextlib
import hashlib
import os
import zlib
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MULTIPART_SIZE = 20 * MIB  # Above the 16 MiB from which uploads go in parts.


class Content(bytes):
    """Bytes that print briefly: pytest would spend minutes on a diff of megabytes."""

    def __repr__(self):
        if len(self) <= 200:
            return super().__repr__()
        return f"<{len(self)} bytes, CRC {zlib.crc32(self):08x}>"


def noise(size, seed=0):
    """From a cipher, which is several times as fast as `random`."""
    key = hashlib.sha256(repr(seed).encode()).digest()
    cipher = Cipher(algorithms.AES(key), modes.CTR(bytes(16)))
    return Content(cipher.encryptor().update(bytes(size)))


def named(*names):
    """A tree in which each file holds its own name."""
    return {name: name.encode() for name in names}


def tree(root):
    """The content of each file below root, by relative path. Empty if there is no root."""
    paths = (Path(directory, name) for directory, _, names in os.walk(root) for name in names)
    found = {}
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # Root's clean-up may be at work there.
            found[str(path.relative_to(root))] = Content(path.read_bytes())
    return found


def flip_a_byte(path, offset=None):
    """As a failing disk would: the size and the time stay."""
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(status.st_size // 2 if offset is None else offset)
        byte = file.read(1)
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte[0] ^ 1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def sha256(stream):
    with stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
