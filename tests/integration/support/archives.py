"""Archives made and read by tools that are not ours."""

import io
import stat
import subprocess
import tarfile
import zipfile

from .files import Content

FORMATS = ["tar", "tar.gz", "tar.zst", "tar.xz", "zip"]
COMPRESSORS = {"tar.gz": "gzip", "tar.zst": "zstd", "tar.xz": "xz", "tar.bz2": "bzip2"}


def piped(data, *argv):
    return subprocess.run(argv, input=data, stdout=subprocess.PIPE, check=True).stdout


def tar_entry(name, content=b"", **fields):
    header = tarfile.TarInfo(name)
    for field, value in {"size": len(content), **fields}.items():
        setattr(header, field, value)
    return header, io.BytesIO(content)


def link(name, target):
    return tar_entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return tar_entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def tar_of(*entries):
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w") as tar:
        for header, content in entries:
            tar.addfile(header, content)
    return Content(output.getvalue())


def packed(files, kind="tar"):
    if kind == "zip":
        with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content, zipfile.ZIP_DEFLATED, 1)
        return Content(output.getvalue())
    tar = tar_of(*(tar_entry(name, content) for name, content in files.items()))
    return tar if kind == "tar" else Content(piped(tar, COMPRESSORS[kind], "-1"))


def unpacked(data, kind="tar"):
    """The content of each regular file in an archive, which must be of that kind."""
    if kind == "zip":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {entry.filename: Content(archive.read(entry)) for entry in archive.infolist()
                    if stat.S_ISREG(entry.external_attr >> 16)}
    if kind != "tar":
        data = piped(data, COMPRESSORS[kind], "-d")
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
        return {entry.name: Content(tar.extractfile(entry).read())
                for entry in tar if entry.isfile()}
