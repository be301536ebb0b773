"""`sstage ls`, `sstage cp SOURCE -`, and empty objects that stand for directories."""

import hashlib

import pytest
from support import stores
from support.files import MIB, named, noise
from support.shell import USAGE, says
from support.web import flipped, serving

TREE = {"a.txt": b"12345", "d/b.txt": b"1", "d/e/c.bin": b"123", "d.x": b""}


def ls(user, source, **options):
    return user.sstage("ls", source, **options).stdout.splitlines()


def test_ls_shows_one_directory_a_file_or_what_a_rule_would_move(user, writable_store):
    writable_store.put_all(TREE)
    url = writable_store.url
    assert ls(user, url) == ["5\ta.txt", "-\td/", "0\td.x"]
    assert ls(user, f"{url}/d") == ls(user, f"{url}/d/") == ["1\tb.txt", "-\te/"]
    assert ls(user, f"{url}/d/b.txt") == ["1\tb.txt"]
    assert ls(user, f"{url}/d.x") == ["0\td.x"]
    assert ls(user, f"{url}/d/**") == ["1\tb.txt", "3\te/c.bin"]
    assert ls(user, f"{url},include=*.txt") == ["5\ta.txt", "1\td/b.txt"]
    assert says(user.sstage("ls", f"{url}/typo", status=1).stderr, "typo")
    assert ls(user, f"{url}/typo,optional") == []
    assert user.tree() == {}


def test_ls_of_a_store_that_refuses_says_so(user, object_store):
    object_store.put_all(TREE)
    result = user.sstage("ls", f"{object_store.url}/d", status=1, env=object_store.refusing())
    assert result.stdout == "" and says(result.stderr, "cannot")


def test_ls_reads_nothing_below_the_directory(user, fake):
    stores.S3Store.put_all(stores.Boto3Store(fake.server, "bucket"), named("a/1", "a/2", "b/c/3"))
    before = len(fake.record)
    assert ls(user, "s3://bucket") == ["-\ta/", "-\tb/"]
    assert len(fake.record) == before + 1


def test_a_name_cannot_drive_the_terminal(user):
    user.write("d/\x1b[2J\n", "")
    assert ls(user, "d") == ["0\t\\x1b[2J\\n"]


@pytest.mark.parametrize("size", [0, 5, 17 * MIB])
def test_a_file_goes_to_standard_output(user, any_store, size):
    any_store.put_all({"a": noise(size)})
    result = user.run("bash", "-c", 'set -o pipefail; sstage cp "$0" - | md5sum',
                      any_store.address("a"))
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.split()[0] == hashlib.md5(noise(size)).hexdigest()
    assert user.tree() == {}


def test_a_reader_that_stops_early_ends_it_quietly(user, bucket):
    user.write("a", noise(17 * MIB))
    user.cp("a", f"{bucket.url}/a")
    result = user.run("bash", "-c", 'sstage cp "$0" - | head -c 1 | wc -c', f"{bucket.url}/a")
    assert (result.stdout, result.stderr) == ("1\n", "")


@pytest.mark.parametrize("size, written", [(100, 0), (9 * MIB, 8 * MIB)])
def test_the_end_of_a_damaged_file_is_never_written(user, web, size, written):
    server = web(serving(flipped(noise(size))))
    digest = hashlib.sha256(noise(size)).hexdigest()
    result = user.run("bash", "-c", 'set -o pipefail; sstage cp "$0" - | wc -c',
                      f"{server.url}/a,sha256={digest}")
    assert (result.returncode, int(result.stdout)) == (1, written)
    assert says(result.stderr, "SHA-256")


def test_only_one_file_goes_to_standard_output(user, writable_store):
    writable_store.put_all(TREE)
    result = user.cp(f"{writable_store.url}/d", "-", status=1)
    assert result.stdout == "" and says(result.stderr, "only one file")
    assert says(user.cp(f"{writable_store.url}/a.txt,extract", "-", status=USAGE).stderr, "extract")


@pytest.mark.parametrize("name", stores.at_hand("garage", "swift", "gcs"))
def test_an_empty_object_beside_keys_below_it_is_their_directory(user, open_store, name):
    store = open_store(name)
    files = {"logs-1": b"", "logs.txt": b"x", "logs/day1/a": b"a", "logs/empty": b""}
    store.put_all({"logs": b"", "logs/day1": b"", **files})
    below = {"day1/a": b"a", "empty": b""}
    assert user.staged(f"--stage-in={store.url}/logs,to=.") == below
    assert user.staged(f"--stage-in={store.url},to=.") == files
    assert user.staged(f"--stage-in={store.url}/logs/empty") == {"empty": b""}
    assert ls(user, f"{store.url}/logs") == ["-\tday1/", "0\tempty"]


def test_an_empty_folder_of_a_store_becomes_an_empty_directory(user, fake):
    stores.Boto3Store(fake.server, "bucket").put_all({"e/": b""})
    user.stage("--stage-in=s3://bucket/e/,env=E", script='test -d "$E"')


@pytest.mark.parametrize("line, cure", [
    ("cp a b,no-clobber", "SOURCE,no-clobber"), ("cp a b,sha256=1", "SOURCE,sha256=1"),
    ("cp a /dev/stdout", "give -"), ("cp --profile=lab s3://b/a .", "SOURCE,profile=lab"),
    ("cp a,include=*.a,*.b c", "repeat include="), ("ls ftp://ftp://host/a", "two schemes"),
    ("ls ftp://ann:secret@ftp://host/a", "two schemes: ftp://ftp://"),
    ("cp hf://org/model,revision=v1 .", "@REVISION"),
    ("cp https://huggingface.co/org/model/tree/main .", "hf://"),
    ("cp https://hf.co/datasets/org/set .", "hf://")])
def test_the_habits_of_other_tools_are_refused_with_the_cure(user, line, cure):
    assert says(user.sstage(*line.split(), status=USAGE).stderr, cure)
