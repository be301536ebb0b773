"""Downloads from a store that misbehaves, or holds keys that no file system can."""

import base64
import zlib

import crc32c
import pytest
from support.fake_s3 import faults
from support.files import KIB, MIB, named, noise
from support.shell import STAGE_IN_FAILED, says

LARGE = 70 * MIB
PASSING_FAULTS = {
    "500": faults.internal_error, "SlowDown": faults.slow_down, "reset": faults.reset,
    "429": faults.error(429, "TooManyRequests"), "cut": faults.cut_body,
    "flipped byte": faults.flip_download}


def is_a_later_range(request):
    return not (request.headers["Range"] or "bytes=0-").startswith("bytes=0-")


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_download_is_retried(user, fake, fault):
    fake.put("a", data := noise(100 * KIB))
    hook = fake.on("GetObject", PASSING_FAULTS[fault], times=2)
    user.cp("s3://bucket/a", "a")
    assert hook.hits == 2
    assert user.tree() == {"a": data}


@pytest.mark.parametrize("fault", ["500", "reset", "flipped byte"])
def test_a_download_that_keeps_failing_leaves_the_old_file_alone(user, fake, fault):
    fake.put("key", noise(100 * KIB))
    fake.on("GetObject", PASSING_FAULTS[fault])
    user.write("a", "old")
    assert says(user.cp("--retries=1", "s3://bucket/key", "a", status=1).stderr, "s3://bucket/key")
    assert user.tree() == {"a": b"old"}


def test_retries_counts_the_attempts_after_the_first(user, fake):
    fake.put("d/a", "a")
    hook = fake.on("GetObject", faults.internal_error)
    assert says(user.cp("--retries=2", "s3://bucket/d/", "d", status=1).stderr, "InternalError")
    assert hook.hits == 3


def test_a_refusal_is_not_retried(user, fake):
    fake.put("d/a", "a")
    hook = fake.on("GetObject", faults.denied)
    assert says(user.cp("s3://bucket/d/", "d", status=1).stderr, "d/a", "AccessDenied")
    assert hook.hits == 1


@pytest.mark.parametrize("silence", [faults.Hold, faults.Stall], ids=["no reply", "half a reply"])
def test_a_stalled_download_is_given_up_and_retried(user, fake, silence):
    fake.put("a", data := noise(100 * KIB))
    fake.on("GetObject", silence(), times=1)
    user.cp("--stall-timeout=1", "s3://bucket/a", "a")
    assert user.tree() == {"a": data}


def test_a_file_has_its_name_only_when_it_is_whole(user, fake):
    fake.put("a", data := noise(4 * MIB))
    stall = fake.on("GetObject", faults.Stall(), times=1).fault
    copy = user.start("sstage", "cp", "s3://bucket/a", "a")
    stall.wait()
    assert not user.exists("a")
    stall.release()
    assert user.finish(copy).returncode == 0
    assert user.tree() == {"a": data}


def test_a_large_object_comes_in_parallel_ranges_of_one_version(user, fake):
    fake.put("a", data := noise(LARGE))
    ranges = fake.hold("GetObject", where=is_a_later_range)
    copy = user.start("sstage", "cp", "s3://bucket/a", "a")
    ranges.wait(2)
    ranges.release()
    assert user.finish(copy).returncode == 0
    assert user.tree() == {"a": data}
    etag = fake.objects["a"].etag.strip('"')
    assert {request.headers["If-Match"].strip('"') for request in ranges.held} == {etag}


def test_a_flipped_byte_in_one_range_of_a_large_object_is_detected(user, fake):
    fake.put("a", data := noise(LARGE))
    hook = fake.on("GetObject", faults.flip_download, where=is_a_later_range, times=1)
    user.cp("s3://bucket/a", "a")
    assert hook.hits == 1
    assert user.tree() == {"a": data}


@pytest.mark.parametrize("fault", ["cut", "flipped byte"])
@pytest.mark.parametrize("name, crc", [("crc32", zlib.crc32), ("crc32c", crc32c.crc32c)])
def test_the_crcs_of_ranges_add_up_to_that_of_the_object(user, fake, name, crc, fault):
    def tell_crc(request, proceed):
        response = proceed()
        response.headers[f"x-amz-checksum-{name}"] = base64.b64encode(
            crc(data).to_bytes(4, "big")).decode()
        return response

    fake.kms = True  # So that the ETag is no checksum.
    fake.put("d/a", data := noise(20 * MIB + 1))
    looks = fake.on("HeadObject", tell_crc)
    fake.on("GetObject", PASSING_FAULTS[fault], where=is_a_later_range, times=1)
    user.cp("s3://bucket/d/", "d")
    assert user.tree("d") == {"a": data}
    assert looks.hits == (1 if fault == "cut" else 2)


def test_an_object_replaced_during_its_download_is_never_a_mixture(user, fake):
    new = noise(LARGE, seed=2)

    def replace(request, proceed):
        fake.put("key", new)
        return proceed()

    fake.kms = True  # So that no checksum can stand in for the version.
    fake.put("key", noise(LARGE, seed=1))
    hook = fake.on("GetObject", replace, where=is_a_later_range, times=1)
    result = user.run("sstage", "cp", "s3://bucket/key", "a")
    assert hook.hits == 1
    assert (result.returncode, user.tree()) in [(1, {}), (0, {"a": new})]


@pytest.mark.parametrize("size", [100, LARGE])
def test_the_etag_of_an_encrypted_object_is_not_taken_for_an_md5(user, fake, size):
    fake.kms = True
    fake.put("d/a", data := noise(size))
    user.cp("--retries=0", "s3://bucket/d/", "d")
    assert user.tree("d") == {"a": data}


@pytest.mark.parametrize("fault", ["500", "cut"])
def test_a_listing_is_retried_and_followed_to_its_last_page(user, fake, fault):
    fake.page_size = 3
    fake.put_all(data := named(*(f"{n} +é" for n in range(10))), "d/")
    hook = fake.on("List*", PASSING_FAULTS[fault], times=1,
                   where=lambda request: "continuation-token" in request.query)
    user.cp("s3://bucket/d/", "d")
    assert hook.hits == 1
    assert user.tree("d") == data


def test_downloads_begin_before_the_listing_ends(user, fake):
    fake.page_size = 2
    fake.put_all(data := named("a", "b", "c"), "d/")
    last_page = fake.hold("List*", where=lambda request: "continuation-token" in request.query)
    downloads = fake.hold("GetObject")
    copy = user.start("sstage", "cp", "s3://bucket/d/", "d")
    downloads.wait()
    downloads.release()
    last_page.release()
    assert user.finish(copy).returncode == 0
    assert user.tree("d") == data


def test_a_small_file_is_one_request_on_a_reused_connection(user, fake):
    fake.prefill("d/", 200)
    user.cp("s3://bucket/d/,connections=2", "d")
    assert len(user.tree("d")) == len(fake.requests("*Object")) == 200
    assert len({request.client_port for request in fake.requests("GetObject")}) <= 3


def test_a_name_is_the_object_if_there_is_one(user, fake):
    fake.put_all(named("d", "d/x"))
    assert user.staged("--stage-in=s3://bucket/d") == named("d")


def test_a_directory_marker_is_a_directory(user, fake):
    fake.put_all({"p/": "", "p/d/": "", "p/d/x": "x"})
    assert user.staged("--stage-in=s3://bucket/p/") == {"p/d/x": b"x"}


def test_an_object_that_is_also_a_directory_is_an_error_naming_both(user, fake):
    fake.put_all(named("p/d", "p/d-between", "p/d/x"))
    result = user.stage("--stage-in=s3://bucket/p/", status=STAGE_IN_FAILED)
    assert says(result.stderr.replace("d/x", "the child"), "the child", "p/d")


def test_a_key_that_climbs_out_of_its_target_fails_the_rule(user, fake):
    fake.put_all(named("p/fine", "p/../../x"))
    assert says(user.cp("s3://bucket/p/", "one/two", status=1).stderr, "../../x")
    assert set(user.tree()) <= {"one/two/fine"}


def test_nothing_is_written_through_a_link_that_leaves_the_target(user, fake):
    fake.put("p/link/x", "x")
    user.mkdir("outside")
    (user.mkdir("target") / "link").symlink_to("../outside")
    assert says(user.cp("s3://bucket/p/", "target", status=1).stderr, "link")
    assert user.tree("outside") == {}


def test_one_input_cannot_land_through_a_link_that_another_brings(user):
    user.write_all(named("second/link/x"))
    (user.mkdir("first") / "link").symlink_to(user.mkdir("outside"))
    result = user.stage("--stage-in=first,to=d", "--stage-in=second,to=d", status=STAGE_IN_FAILED)
    assert says(result.stderr, "link")
    assert user.tree("outside") == {}


def test_optional_does_not_excuse_a_store_that_refuses_or_is_down(user, fake):
    rule = "--stage-in=s3://bucket/d/,optional"
    fake.on("*", faults.denied)
    assert says(user.stage(rule, status=STAGE_IN_FAILED).stderr, "AccessDenied")
    fake.down()
    assert says(user.stage("--retries=1", rule, status=STAGE_IN_FAILED).stderr, "s3://bucket/d")
