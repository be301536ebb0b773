"""`sstage cp` goes on where it was interrupted, and takes no other file for the same one."""

import os
import signal

import pytest
from sandbox.process import wait_until
from support import stores
from support.fake_s3 import faults
from support.files import MIB, flip_a_byte, named, noise
from support.shell import says
from support.web import Reply, serving

LARGE = noise(16 * MIB + 1)  # Two whole parts, and a byte.
UP = ("large,connections=1", "s3://bucket/large")
DOWN = ("s3://bucket/large,connections=1", "large")
SMALL = named("same", "edited", "removed", "replaced", "last")


def records(user):
    return list((user.home / ".local/state/sstage").glob("*"))


def temporaries(user):
    return list(user.dir.rglob(".sstage-*"))


def is_last_part(request):
    return request.query.get("partNumber") == "3" or f"={16 * MIB}-" in request.headers.get(
        "Range", "")


def forget(fake):
    fake.heal()
    fake.record.clear()


def interrupt(user, fake, command, how=signal.SIGKILL):
    """Stops the copy when all but its last part has moved. Returns what it said."""
    held = fake.on("UploadPart|GetObject", faults.Stall() if command == DOWN else faults.Hold(),
                   where=is_last_part).fault
    copy = user.start("sstage", "cp", *command)
    held.wait()
    copy.send_signal(how)
    result = user.finish(copy)
    assert result.returncode == -how
    forget(fake)
    return result.stderr


def fail_at(user, fake, operation, *command, **conditions):
    """The store goes away at that request."""
    fake.on(operation, faults.reset, **conditions)
    stderr = user.cp("--retries=0", *command, status=1).stderr
    forget(fake)
    return stderr


def parts_sent(fake):
    return sorted(int(request.query["partNumber"]) for request in fake.requests("UploadPart"))


def fetched(fake):
    return sum(request.sent for request in fake.requests("GetObject") if request.headers["Range"])


def noted(user, text, count):
    return lambda: any(path.read_text().count(text) >= count for path in records(user))


def kill_after_a_part(user, *command):
    """The notes are those of the run, the session, and the part's checksum and receipt."""
    kill_when(user, noted(user, "\nN ", 4), "--max-bandwidth=8M", *command)


def kill_when(user, condition, *command):
    copy = user.start("sstage", "cp", *command)
    wait_until(condition, "progress to be noted")
    copy.kill()
    assert user.finish(copy).returncode == -signal.SIGKILL


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_upload_goes_on(user, fake, how):
    user.write("large", LARGE)
    stderr = interrupt(user, fake, UP, how)
    assert how == signal.SIGKILL or says(stderr, "s3://bucket/large", "charged")
    (record,) = records(user)
    assert not (record.stat().st_mode | record.parent.stat().st_mode) & 0o077
    user.cp(*UP)
    assert parts_sent(fake) == [3] and fake.contents() == {"large": LARGE}
    assert not fake.uploads and not records(user)


def test_an_upload_whose_store_went_away_at_the_end_is_only_finished(user, fake):
    user.write("large", LARGE)
    assert says(fail_at(user, fake, "CompleteMultipartUpload", *UP), "run the same command")
    user.cp(*UP)
    assert parts_sent(fake) == [] and fake.contents() == {"large": LARGE}


@pytest.mark.parametrize("change", ["edited", "shrunk", "aborted"])
def test_an_upload_starts_anew_after_a_change(user, fake, change):
    path = user.write("large", LARGE)
    fail_at(user, fake, "UploadPart", *UP, where=is_last_part)
    {"edited": lambda: flip_a_byte(path), "shrunk": lambda: os.truncate(path, 1),
     "aborted": fake.uploads.clear}[change]()
    user.cp(*UP)
    assert fake.contents() == user.tree() and not fake.uploads


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_download_goes_on(user, fake, how):
    fake.put("large", LARGE)
    interrupt(user, fake, DOWN, how)
    assert not user.exists("large")
    user.cp(*DOWN)
    assert fetched(fake) == 1 and user.tree() == {"large": LARGE} and not records(user)


@pytest.mark.parametrize("change, again", [("source", len(LARGE)), ("removed", len(LARGE)),
                                           ("damaged", 8 * MIB + 1), ("other command", 1)])
def test_a_download_takes_over_only_its_own_bytes(user, fake, change, again):
    fake.put_all({"large": LARGE, "other": noise(len(LARGE), 1)})
    fail_at(user, fake, "GetObject", *DOWN, where=is_last_part)
    (temporary,) = temporaries(user)
    {"source": lambda: fake.put("large", fake.get("other")), "removed": temporary.unlink,
     "damaged": lambda: flip_a_byte(temporary, 5),
     "other command": lambda: user.cp("s3://bucket/other", "large")}[change]()
    forget(fake)
    user.cp(*DOWN)
    assert fetched(fake) == again and user.tree() == {"large": fake.get("large")}


@pytest.mark.parametrize("etag, goes_on", [('"5f3a-1000001"', False), (f'"{"5f" * 16}"', True)])
def test_a_web_download_goes_on_only_if_its_etag_is_a_hash(user, web, etag, goes_on):
    answer = serving(LARGE, headers={"etag": etag})
    server = web(lambda request: Reply(500) if f"={16 * MIB}-" in request.headers.get("Range", "")
                 else answer(request))
    user.cp("--retries=0", f"{server.url}/large,connections=1", "large", status=1)
    server.answer = answer
    assert says(user.cp(f"{server.url}/large", "large").stderr, "had already moved") == goes_on
    assert user.tree() == {"large": LARGE}


def test_the_same_command_twice_at_once_shares_nothing(user, fake):
    fake.put("large", LARGE)
    held = fake.hold("GetObject", where=is_last_part, times=1)
    first = user.start("sstage", "cp", *DOWN)
    held.wait()
    user.cp(*DOWN)
    assert len(temporaries(user)) == 1
    held.release()
    assert user.finish(first).returncode == 0
    assert user.tree() == {"large": LARGE} and not records(user)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_copy_between_file_systems_goes_on(user, is_damaged):
    user.write("large", LARGE + LARGE)
    kill_after_a_part(user, "large,connections=1", "copy")
    if is_damaged:
        flip_a_byte(*temporaries(user), 5)
    stderr = user.cp("large", "copy").stderr
    assert is_damaged or says(stderr, "had already moved")
    assert user.tree() == dict.fromkeys(["large", "copy"], LARGE + LARGE) and not records(user)


@pytest.mark.parametrize("name", stores.at_hand("minio", "azurite"))
def test_a_real_store_takes_the_rest_of_an_upload(user, open_store, name):
    url = open_store(name).address("large")
    user.write("large", LARGE + LARGE)
    kill_after_a_part(user, "large,connections=1", url)
    assert says(user.cp("large", url).stderr, "had already moved")
    user.cp(url, "back")
    assert user.tree()["back"] == LARGE + LARGE and not records(user)


def test_a_tree_is_uploaded_as_far_as_it_is_not_there(user, fake):
    user.write_all(SMALL, "up")
    fake.on("PutObject", faults.reset, key="p/last")
    kill_when(user, noted(user, "\nD ", 4), "up", "s3://bucket/p")
    flip_a_byte(user.dir / "up/edited")
    fake.remove("p/removed")
    fake.put("p/replaced", b"REPLACED", fake.objects["p/replaced"].headers)
    forget(fake)
    user.cp("up", "s3://bucket/p")
    assert fake.contents("p/") == user.tree("up") and not records(user)
    assert [request.operation for request in fake.requests(key="p/same")] == ["HeadObject"]
    # One that the killed copy had sent may come in late.
    assert {request.operation for request in fake.requests(key="p/last")} == {"PutObject"}
    assert not fake.requests("List*")


def test_a_tree_is_downloaded_as_far_as_it_is_not_there(user, fake):
    fake.put_all({**SMALL, "z": b"z"}, "p/")
    fail_at(user, fake, "GetObject", "s3://bucket/p/,connections=1", "down", key="p/z")
    assert user.tree("down") == SMALL
    flip_a_byte(user.dir / "down/edited")
    (user.dir / "down/removed").unlink()
    fake.put("p/replaced", b"REPLACED")
    user.cp("s3://bucket/p/", "down")
    assert user.tree("down") == fake.contents("p/")
    assert {request.key for request in fake.requests("GetObject")} == {
        "p/edited", "p/removed", "p/replaced", "p/z"}


def test_a_tree_is_copied_as_far_as_it_is_not_there(user):
    user.write_all({**named("same", "edited"), "slow": noise(4 * MIB)}, "tree")
    kill_when(user, noted(user, "\nD ", 2), "--max-bandwidth=300K", "tree", "copy")
    flip_a_byte(user.dir / "tree/edited")
    inode = (user.dir / "copy/same").stat().st_ino
    user.cp("tree", "copy")
    assert user.tree("copy") == user.tree("tree")
    assert (user.dir / "copy/same").stat().st_ino == inode


def test_no_clobber_does_not_refuse_what_the_interrupted_copy_wrote(user, fake):
    files = user.write_all(named("a", "b", "c"), "up")

    def land_and_fail(request, proceed):
        proceed()
        return faults.internal_error(request, proceed)

    fake.on("PutObject", land_and_fail, where=lambda request: len(fake.objects) == 1)
    user.cp("--retries=0", "up,no-clobber,connections=1", "s3://bucket/p", status=1)
    fake.heal()
    user.cp("up,no-clobber", "s3://bucket/p")
    assert fake.contents("p/") == files
    user.cp("up,no-clobber", "s3://bucket/p", status=1)


def test_a_later_copy_removes_an_old_record_and_its_parts(user, fake):
    user.write("large", LARGE)
    fake.put("large", LARGE)
    fail_at(user, fake, "UploadPart", *UP)
    fail_at(user, fake, "GetObject", "s3://bucket/large", "down", where=is_last_part)
    assert fake.uploads and temporaries(user)
    for record in records(user):
        os.utime(record, (0, 0))
    user.cp("s3://bucket/large", "other")
    assert not fake.uploads and not temporaries(user) and not records(user)


def test_an_old_upload_to_another_store_is_named(user, fake):
    user.write("large", LARGE)
    fail_at(user, fake, "UploadPart", *UP)
    os.utime(*records(user), (0, 0))
    assert says(user.cp("large", "copy").stderr, "s3://bucket/large", *fake.uploads)


def test_nothing_stays_where_no_record_can_be_kept(user, fake):
    user.write("large", LARGE)
    user.env["XDG_STATE_HOME"] = str(user.dir / "large")
    fail_at(user, fake, "UploadPart", *UP)
    assert not fake.uploads


def test_a_small_file_makes_no_record(user):
    user.write("a", "a")
    user.cp("a", "b")
    assert not list(user.home.iterdir())


def test_a_copy_into_a_job_goes_on_and_leaves_nothing_behind(user, fake):
    fake.put("large", LARGE)
    fake.on("GetObject", faults.internal_error, where=is_last_part, times=1)
    copy = 'sstage cp --retries=0 s3://bucket/large,connections=1 "$STAGE_DIR/large"'
    user.stage("--stage-out=large,to=back", script=f"{copy} || {copy}")
    assert fetched(fake) < len(LARGE) + MIB and user.tree() == {"back": LARGE}
    assert not records(user) and not user.left_in_scratch()
