"""What only long listings, very large uploads and a busy store bring about."""

import itertools

import pytest
from sandbox import minio
from support.fake_s3 import faults
from support.files import MIB, named, noise
from support.web import flipped, forward

SIZE_FOR_CRC = 64 * MIB


def slow_listing(fake, names):
    fake.put_all(named(*names))
    fake.page_size = 5
    fake.on("ListObjectsV2", faults.delay(0.05))


@pytest.mark.parametrize("top", ["", "only/one/"])
def test_a_slow_listing_is_divided_and_gives_each_key_once(user, fake, top):
    names = [f"{top}d {directory}{rest}" for directory in range(20)
             for rest in (".txt", "/a", "/b", "/sub/c", "_.txt")]
    slow_listing(fake, names)
    user.cp("s3://bucket/,include=*.txt,include=c", "copy")
    wanted = [name for name in names if name.endswith((".txt", "c"))]
    assert user.tree("copy") == named(*wanted)
    assert sorted(request.key for request in fake.requests("GetObject")) == sorted(wanted)
    assert any("start-after" in request.query and "delimiter" not in request.query
               for request in fake.requests("ListObjectsV2"))


def test_a_failed_part_of_a_divided_listing_fails_the_transfer(user, fake):
    fake.on("ListObjectsV2", faults.denied,
            where=lambda request: "start-after" in request.query
            and "delimiter" not in request.query)
    slow_listing(fake, [f"d{directory}/{n}" for directory in range(20) for n in range(5)])
    user.cp("s3://bucket/,include=0", "copy", status=1)


@pytest.mark.slow
def test_a_real_store_is_listed_whole_in_ranges(user, bucket):
    names = [f"d {directory}/{n:03}" for directory in range(10) for n in range(500)]
    bucket.put_all(dict.fromkeys(names, b""))
    user.cp(f"{bucket.url}/,include=000,include=499", "copy")
    assert set(user.tree("copy")) == {name for name in names if name.endswith(("000", "499"))}


def test_a_very_large_file_comes_back_whole(user, object_store):
    user.write("large", data := noise(MIB + 1) * (SIZE_FOR_CRC // MIB))
    user.cp("large", f"{object_store.url}/large")
    user.cp(f"{object_store.url}/large", "copy")
    assert (user.dir / "copy").read_bytes() == data


@pytest.mark.parametrize("manner", ["ignore", "refuse"])
def test_parts_keep_their_md5_where_a_crc_would_not_be_checked(user, fake, manner):
    fake.checksum_headers = manner
    user.write("large", data := noise(MIB + 1) * (SIZE_FOR_CRC // MIB))
    flip = fake.on("UploadPart", faults.flip_upload, times=1,
                   where=lambda request: request.query["partNumber"] == "2")
    user.cp("large", "s3://bucket/large")
    assert flip.hits == 1 and not fake.uploads
    assert fake.get("large") == data


def test_a_transfer_outlasts_a_store_that_keeps_asking_for_less(user, fake):
    files = named(*map(str, range(60)))
    user.write_all(files, below="tree")
    turns = itertools.count()
    hook = fake.on("PutObject", faults.slow_down, where=lambda request: next(turns) % 3 == 0,
                   times=20)
    user.cp("tree,connections=2", "s3://bucket/")
    assert hook.hits == 20 and fake.contents() == files


def test_whole_objects_of_a_large_transfer_carry_a_crc_that_is_checked(user, bucket, web):
    def flip_one(request):
        if request.headers["x-amz-checksum-crc32c"] and "?" not in request.target and not flips:
            flips.append(request.target)
            request.body = flipped(request.body)
        return forward(request)

    flips = []
    data = user.write_all({str(n): noise(MIB + n) * 11 for n in range(8)}, below="up")
    user.cp("up", bucket.url, env={"http_proxy": web(flip_one).url})
    assert bucket.contents() == data and bool(flips) == minio.available()


def test_a_passing_fault_is_not_taken_for_the_refusal_of_a_wrong_crc(user, fake):
    fake.checksum_headers = "ignore"
    fake.on("UploadPart", faults.error(400, "RequestTimeout"), times=1)
    user.write("large", noise(MIB + 1) * (SIZE_FOR_CRC // MIB))
    user.cp("large", "s3://bucket/large")
    assert all(part.headers["Content-MD5"] for part in fake.requests("UploadPart")[1:])
