"""Archives that are odd but valid give what unzip and GNU tar make of them."""

import bz2
import gzip
import io
import lzma
import zipfile

import pytest
from support.archives import packed, piped, tar_entry, tar_of
from support.files import KIB, MIB, named, noise
from support.shell import says
from support.web import serving

FILES = named("d/a") | {"empty": b"", "noise": noise(200 * KIB)}
TAR, ZIP = bytes(packed(FILES)), bytes(packed(FILES, "zip"))
GZIP = gzip.compress(TAR, 1)


def zip_of(files, method=zipfile.ZIP_DEFLATED, comment=b""):
    with zipfile.ZipFile(output := io.BytesIO(), "w", method) as archive:
        archive.comment = comment
        for name, content in files.items():
            archive.writestr(name, bytes(content))
    return output.getvalue()


def in_two(compress):
    return compress(TAR[:700]) + compress(TAR[700:])


# Each is the archive's bytes, or a command that writes it to ../a from within a tree.
ZIPS = {
    "a root entry, as Dropbox writes": zip_of({"/": b""} | FILES),
    "absolute names": zip_of(named("/d/a", "//b")),
    "dots and doubled slashes": zip_of({"./": b""} | named("./a", "b//c")),
    "a directory after its files": zip_of(FILES | {"d/": b""}),
    "bzip2": zip_of({"d/": b""} | FILES, zipfile.ZIP_BZIP2),
    "the longest comment": zip_of(FILES, comment=b"c" * 65535),
    "padding": ZIP + bytes(30 * KIB),
    "a script in front": b"#!/bin/sh\nexit\n" * 50 + ZIP,
    "a stored zip inside": zip_of({"inner.zip": ZIP}, zipfile.ZIP_STORED),
    "self-extracting": "zip -qr - . | cat /bin/true - >../a.zip; cd ..; zip -qA a.zip; mv a.zip a",
    "split into one part": "zip -qr -s 1m ../a.zip .; mv ../a.zip ../a",
    "zip64": "zip -qr -fz ../a.zip .; mv ../a.zip ../a",
    "streamed": "zip -qr - . | cat >../a",
}
TARS = {
    "a root entry": packed({"/": b""} | FILES),
    "absolute names": packed(named("/d/a", "//b")),
    "text after gzip": GZIP + b"</html>\n",
    "a newline after gzip": GZIP + b"\n",
    "half a signature after gzip": GZIP + b"\x1fx",
    "an empty gzip first": gzip.compress(b"") + GZIP,
    "text after bzip2": bz2.compress(TAR) + b"text" * 9,
    "padding after xz": lzma.compress(TAR, preset=0) + bytes(512),
    "two of bzip2": in_two(bz2.compress),
    "two of xz": in_two(lambda data: lzma.compress(data, preset=0)),
    "two of zstd": in_two(lambda data: piped(data, "zstd")),
    "text after the end": TAR + b"text",
    "a name like zip's signature": packed(named("PK\3\4")),
    "a name like bzip2's signature": packed(named("BZh91AY&SY")),
    "numbers beyond octal": tar_of(tar_entry("a", b"a", uid=2**31, mtime=-5)),
    "no entries": tar_of(),
    "v7 with a zip inside": "zip -q z.zip noise; tar --format=v7 -cf ../a .",
    "a label": "tar -V label -cf ../a .",
    "incremental": "tar -g ../snapshot -cf ../a .",
    "one block a record": "tar -b1 -cf ../a .",
}


def make(user, recipe):
    if isinstance(recipe, str):
        user.write_all(FILES, "in")
        assert user.run("bash", "-ec", f"cd in; {recipe}").returncode == 0
    else:
        user.write("a", recipe)


def assert_same_as(user, *command):
    """Both tools warn of some of these with a status other than 0, and still unpack all."""
    user.mkdir("theirs")
    user.run(*command)
    user.cp("a,extract", "ours")
    assert user.tree("ours") == user.tree("theirs")
    assert user.run("diff", "-r", "ours", "theirs").returncode == 0


@pytest.mark.parametrize("name", ZIPS)
def test_a_zip_gives_what_unzip_makes_of_it(user, name):
    make(user, ZIPS[name])
    assert_same_as(user, "unzip", "-q", "a", "-d", "theirs")
    assert user.tree("ours")


@pytest.mark.parametrize("name", TARS)
def test_a_tar_gives_what_tar_makes_of_it(user, name):
    make(user, TARS[name])
    assert_same_as(user, "tar", "-xf", "a", "-C", "theirs")
    assert user.tree("ours") or name == "no entries"


@pytest.mark.parametrize("recipe", [
    zip_of({"d/": b""} | FILES, zipfile.ZIP_LZMA), lzma.compress(TAR, lzma.FORMAT_ALONE, preset=0),
    "tar -c . | lz4 >../a", "tar -c . | pzstd >../a"], ids=["zip's lzma", "lzma", "lz4", "pzstd"])
def test_other_compressors_are_read(user, recipe):
    make(user, recipe)
    user.cp("a,extract", "out")
    assert user.tree("out") == FILES


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "no-ranges"])
def test_a_zips_comment_may_span_two_blocks_of_a_download(user, web, ranges):
    files = {"noise": noise(4 * MIB - 20 * KIB)}
    server = web(serving(zip_of(files, zipfile.ZIP_STORED, b"c" * 40 * KIB), ranges=ranges))
    user.cp(f"{server.url}/a,extract", "out")
    assert user.tree("out") == files


UNREADABLE = {
    "7z archive": b"7z\xbc\xaf\x27\x1c" + ZIP,
    "web page": b"<!DOCTYPE html><title>Sign in</title>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "split zip": "zip -qr -s 64k ../a.zip .; mv ../a.z01 ../a",
    "no zip index": zip_of({"inner.zip": ZIP, "b": noise(KIB)}, zipfile.ZIP_STORED)[:-KIB],
    "start is damaged": b"?" + packed({"inner.zip": ZIP})[1:],
    "Passphrase": "zip -qr -P secret - . >../a",
    "encoding": zip_of(named("é")).replace("é".encode(), b"\xe9x"),
    "followed by other bytes": piped(TAR, "zstd") + b"text" * 9,
    "both as a directory": tar_of(tar_entry("a", b"a"), tar_entry("a", type=b"5")),
    "as a file": tar_of(tar_entry("a", type=b"5"), tar_entry("a", b"a")),
    "cut short": gzip.compress(TAR[:1024]) + b"?" + gzip.compress(TAR[1024:])[1:],
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_what_we_cannot_read_is_refused_with_its_cause(user, cause):
    make(user, UNREADABLE[cause])
    assert says(user.cp("a,extract", "out", status=1).stderr, "cannot extract", cause)
    assert not user.exists("out")
