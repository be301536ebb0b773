"""Uploads to a store that misbehaves."""

import signal

import pytest
from support.fake_s3 import faults
from support.files import MIB, MULTIPART_SIZE, noise
from support.shell import says

COMPLETE = "CompleteMultipartUpload"
PASSING_FAULTS = {"500": faults.internal_error, "SlowDown": faults.slow_down,
                  "reset": faults.reset, "flipped byte": faults.flip_upload,
                  "RequestTimeout": faults.error(400, "RequestTimeout")}
FALSE_COMPLETIONS = {"error inside 200": faults.error_inside_200,
                     "unfinished 200": faults.unfinished_200}


@pytest.fixture
def large(user):
    """The content of the file `large`, which goes in parts."""
    user.write("large", data := noise(MULTIPART_SIZE))
    return data


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_an_upload_is_retried(user, fake, fault):
    user.write("a", "content")
    hook = fake.on("PutObject", PASSING_FAULTS[fault], times=2)
    user.cp("a", "s3://bucket/a")
    assert hook.hits == 2
    assert fake.contents() == {"a": b"content"}


def test_a_stalled_upload_is_given_up_and_retried(user, fake):
    user.write("a", "content")
    fake.hold("PutObject", times=1)
    user.cp("--stall-timeout=1", "a", "s3://bucket/a")
    assert fake.contents() == {"a": b"content"}


def test_an_upload_outlasts_a_store_that_goes_down_and_comes_back(user, fake):
    user.write("a", "content")
    first_try = fake.hold("PutObject", times=1)
    copy = user.start("sstage", "cp", "a", "s3://bucket/a")
    first_try.wait()
    fake.down()
    fake.up()
    assert user.finish(copy).returncode == 0
    assert fake.contents() == {"a": b"content"}


@pytest.mark.parametrize("operation", ["CreateMultipartUpload", "UploadPart", COMPLETE])
def test_each_step_of_a_multipart_upload_is_retried_alone(user, fake, large, operation):
    fake.on(operation, faults.internal_error, times=1)
    user.cp("large", "s3://bucket/large")
    assert fake.contents() == {"large": large}
    parts = [part.query["partNumber"] for part in fake.requests("UploadPart") if part.status == 200]
    assert len(parts) == len(set(parts)) > 1
    assert not fake.uploads


def test_parts_go_in_parallel(user, fake, large):
    parts = fake.hold("UploadPart")
    copy = user.start("sstage", "cp", "large", "s3://bucket/large")
    parts.wait(2)
    parts.release()
    assert user.finish(copy).returncode == 0
    assert fake.contents() == {"large": large}


def test_more_parts_than_files_start_at_once(user, fake):
    with user.write("huge", b"").open("wb") as file:
        file.truncate(20 * 8 * MIB)
    parts = fake.hold("UploadPart", where=lambda request: len(request.body) > MIB)
    copy = user.start("sstage", "cp", "--retries=0", "huge", "s3://bucket/huge")
    parts.wait(20)
    copy.terminate()
    assert user.finish(copy).returncode == -signal.SIGTERM and not fake.objects


def test_a_failed_multipart_upload_is_aborted(user, fake, large):
    fake.on("UploadPart", faults.denied, where=lambda request: request.query["partNumber"] == "2")
    assert says(user.cp("large", "s3://bucket/large", status=1).stderr, "large", "AccessDenied")
    assert fake.requests("AbortMultipartUpload")
    assert not fake.uploads and not fake.objects


@pytest.mark.parametrize("fault", FALSE_COMPLETIONS)
def test_a_false_completion_is_retried(user, fake, large, fault):
    fake.on(COMPLETE, FALSE_COMPLETIONS[fault], times=1)
    user.cp("large", "s3://bucket/large")
    assert fake.contents() == {"large": large}


@pytest.mark.parametrize("fault", FALSE_COMPLETIONS)
def test_a_false_completion_is_never_a_success(user, fake, large, fault):
    fake.on(COMPLETE, FALSE_COMPLETIONS[fault])
    assert says(user.cp("--retries=1", "large", "s3://bucket/large", status=1).stderr, "large")
    assert not fake.objects


@pytest.mark.parametrize("fault", [faults.lose_reply, faults.cut_body], ids=["lost", "cut"])
def test_a_completion_whose_reply_went_missing_is_found_to_have_worked(user, fake, large, fault):
    fake.on(COMPLETE, fault, times=1)
    user.cp("large", "s3://bucket/large")
    assert fake.contents() == {"large": large}


def test_an_older_object_of_the_same_size_is_not_taken_for_a_vanished_upload(user, fake, large):
    fake.put("large", old := bytes(len(large)))
    fake.on(COMPLETE, faults.reset, times=1)
    fake.on(COMPLETE, faults.error(404, "NoSuchUpload"))
    user.cp("--retries=2", "large", "s3://bucket/large", status=1)
    assert fake.contents() == {"large": old}


@pytest.mark.parametrize("checksum_headers", ["refuse", "ignore"])
def test_an_upload_is_verified_by_a_server_without_the_newer_checksums(
        user, fake, checksum_headers):
    fake.checksum_headers = checksum_headers
    user.write("a", data := noise(70 * MIB))
    hook = fake.on("UploadPart", faults.flip_upload, times=1,
                   where=lambda request: len(request.body) > MIB)
    user.cp("a", "s3://bucket/a")
    assert hook.hits == 1
    assert fake.contents() == {"a": data}


def test_encrypted_uploads_raise_no_false_mismatch(user, fake, large):
    fake.kms = True
    user.write("small", "small")
    user.cp("--retries=0", ".", "s3://bucket/")
    assert fake.contents() == {"large": large, "small": b"small"}


def test_a_file_that_changes_while_it_is_read_is_sent_again(user, fake, large):
    parts = fake.hold("UploadPart")
    copy = user.start("sstage", "cp", "--retries=0", "large", "s3://bucket/large")
    parts.wait()
    with (user.dir / "large").open("r+b") as file:
        file.write(b"changed")
    parts.release()
    assert user.finish(copy).returncode == 0
    assert fake.landed == ["large"] and not fake.uploads
    assert fake.contents() == {"large": (user.dir / "large").read_bytes()}


def test_a_completion_that_is_never_answered_is_tried_again(user, fake):
    user.write("large", content := noise(MULTIPART_SIZE))
    fake.hold(COMPLETE, times=1)
    user.cp("--stall-timeout=2s", "large", "s3://bucket/large")
    assert fake.get("large") == content and len(fake.requests(COMPLETE)) == 2
