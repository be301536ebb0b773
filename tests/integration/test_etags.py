"""Servers whose ETags are not the MD5s that AWS gives."""

import hashlib
import json
import os
import re
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from sandbox import ceph
from support.fake_s3 import faults
from support.files import KIB, MIB, MULTIPART_SIZE, noise
from support.shell import says
from support.site import set_stage_yaml
from support.stores import at_hand
from support.web import flipped, forward

OPAQUE = "s3://:\n  etag: opaque\n"
SIZES = pytest.mark.parametrize("size", [KIB, MULTIPART_SIZE], ids=["whole", "in parts"])
OWN_FORMS = ["{random}-{parts}", "{random}", "{random}-N"]


def swift_api(store, user_name):
    """A function that PUTs into the bucket through Swift's own API."""
    def send(method, path, body, headers):
        with closing(store.server.connect()) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            assert response.status < 300, response.read()
            return response.headers

    login = send("GET", "/auth/v1.0", None,
                 {"X-Auth-User": user_name, "X-Auth-Key": store.server.secret_key})
    bucket = f"{urlsplit(login['X-Storage-Url']).path}/{store.name}"
    return lambda key, body=b"", headers={}: send(
        "PUT", f"{bucket}/{key}", body, {"X-Auth-Token": login["X-Auth-Token"], **headers})


def put_in_segments(store, server, kind, key, data):
    segments = {"segments/1": data[:-100], "segments/2": data[-100:]}
    store.put_all(segments)
    put = swift_api(store, ceph.SWIFT_USER if server == "ceph" else store.server.access_key)
    if kind == "dynamic":
        put(key, headers={"X-Object-Manifest": f"{store.name}/segments/"})
    else:
        put(f"{key}?multipart-manifest=put", json.dumps([
            {"path": f"/{store.name}/{name}", "size_bytes": len(part),
             "etag": hashlib.md5(part).hexdigest()} for name, part in segments.items()]))


def flipping_once(web, flips):
    def answer(request):
        reply = forward(request)
        if request.method == "GET" and reply.status < 300 and "?" not in request.target and (
                (request.headers["Range"] or "bytes=0-").startswith("bytes=0-")) and not flips:
            flips.append(request)
            reply.body = flipped(reply.body)
        return reply
    return {"http_proxy": web(answer).url}


def damage(fake, key):
    stored = fake.objects[key]
    fake.objects[key] = replace(stored, data=flipped(stored.data))


def reads(fake):
    return sum((request.headers["Range"] or "bytes=0-").startswith("bytes=0-")
               for request in fake.requests("GetObject"))


@pytest.mark.parametrize("size", [2 * MIB, MULTIPART_SIZE], ids=["whole", "in ranges"])
@pytest.mark.parametrize("kind", ["dynamic", "static"])
@pytest.mark.parametrize("server", at_hand("swift", "ceph"))
def test_a_large_object_of_swifts_api_is_read(user, open_store, server, kind, size):
    store = open_store(server)
    put_in_segments(store, server, kind, "d/a", data := noise(size))
    if (server, kind) == ("swift", "dynamic"):  # Nothing in the reply gives this one away.
        assert says(user.cp(f"{store.url}/d/a", "a", status=1).stderr, "d/a", "etag: opaque")
        set_stage_yaml(user, OPAQUE)
    assert user.staged(f"--stage-in={store.url}/d/a", f"--stage-in={store.url}/d/") == {
        "a": data, "d/a": data}


@pytest.mark.parametrize("server", at_hand("swift", "ceph", "rclone-no-etags"))
def test_two_nodes_read_an_object_that_is_listed_without_its_etag(user, slurm, open_store, server):
    store, data = open_store(server), noise(2 * MIB)
    if server.startswith("rclone"):
        store.put_all({"d/a": data})
    else:
        put_in_segments(store, server, "dynamic", "d/a", data)
    if server == "swift":
        set_stage_yaml(user, OPAQUE)
    user.write("a", data)
    slurm.run("--nodes=2", f"--stage-in={store.url}/d/",
              script="""srun bash -c 'cmp a "$STAGE_DIR/d/a"'""")


@pytest.mark.parametrize("server", at_hand("minio-no-compat"))
def test_random_etags_are_named_and_then_passed_over(user, open_store, server):
    store = open_store(server)
    user.write("a", data := noise(KIB))
    user.cp("a", f"{store.url}/ours")
    user.cp(f"{store.url}/ours", "down/ours")
    with closing(store.server.connect()) as connection:  # boto3 would send an MD5.
        path = f"/{store.name}/theirs"
        connection.request("PUT", path, data, store.server.signed_headers("PUT", path, ""))
        assert connection.getresponse().status == 200
    url = f"{store.url}/theirs"
    assert says(user.cp(url, "down/no", status=1).stderr, url, "etag: opaque")
    user.cp(f"{url},sha256={hashlib.sha256(data).hexdigest()}", "down/by-digest")
    user.cp(f"{url},sha256={'0' * 64}", "down/no", status=1)
    set_stage_yaml(user, OPAQUE)
    user.cp(url, "down/theirs")
    assert user.tree("down") == {"ours": data, "by-digest": data, "theirs": data}


@SIZES
def test_two_equal_reads_end_the_tries(user, fake, size):
    fake.put("a", noise(size))
    damage(fake, "a")
    assert says(user.cp("s3://bucket/a", "a", status=1).stderr, "damaged", "etag: opaque")
    # A large object is first asked for whole, and declined.
    assert reads(fake) == 2 + (size > KIB) and user.tree() == {}


def test_a_file_that_vast_took_over_nfs_is_read(user, fake):
    outdated = {"x-amz-meta-sstage-digest": "3 crc32c=AAAAAA=="}
    fake.put("a", "new", {"ETag": '"48ed760a742c2263777c00b27df3024c"', **outdated})
    user.cp("s3://bucket/a", "a")
    assert user.read("a") == "new" and reads(fake) == 1


def test_opaque_etags_do_not_excuse_another_checksum(user, fake):
    set_stage_yaml(user, OPAQUE)
    fake.put("a", "a", {"x-amz-checksum-crc32": "AAAAAA=="})
    assert says(user.cp("--retries=1", "s3://bucket/a", "a", status=1).stderr, "mismatch")


def test_an_upload_that_gets_another_etag_names_the_setting_and_stays_checkable(user, fake):
    def other_etag(request, proceed):
        response = proceed()
        response.headers["ETag"] = f'"{os.urandom(16).hex()}"'
        return response

    fake.on("*Object", other_etag)
    user.write("a", data := noise(KIB))
    assert says(user.cp("a", "s3://bucket/a", status=1).stderr, "etag: opaque")
    assert len(fake.requests("PutObject")) == 2
    set_stage_yaml(user, OPAQUE)
    user.cp("a", "s3://bucket/a")
    user.cp("s3://bucket/a", "down/a")
    damage(fake, "a")
    user.cp("--retries=1", "s3://bucket/a", "down/damaged", status=1)
    assert user.tree("down") == {"a": data}


@pytest.mark.parametrize("pack", [False, True], ids=["file", "pack"])
@pytest.mark.parametrize("form", OWN_FORMS)
def test_our_upload_is_verified_where_parts_give_another_etag(user, fake, form, pack):
    fake.joined_etag = form
    user.write("up/a", noise(MULTIPART_SIZE))
    user.cp("up,pack" if pack else "up/a", "s3://bucket/a.tar")
    assert len(fake.requests("CopyObject")) == pack
    stored = fake.get("a.tar")
    user.cp("s3://bucket/a.tar", "down/good")
    damage(fake, "a.tar")
    assert says(user.cp("s3://bucket/a.tar", "down/bad", status=1).stderr, "mismatch")
    assert user.tree("down") == {"good": stored}


def test_an_archive_is_not_copied_where_its_etag_is_a_checksum(user, fake):
    user.write("up/a", noise(MULTIPART_SIZE))
    user.cp("up,pack", "s3://bucket/a.tar")
    assert fake.landed == ["a.tar"] and not fake.requests("CopyObject")


def test_a_lost_completion_is_recognised_without_the_etag(user, fake):
    fake.joined_etag = OWN_FORMS[0]
    fake.on("CompleteMultipartUpload", faults.lose_reply, times=1)
    user.write("a", data := noise(MULTIPART_SIZE))
    user.cp("a", "s3://bucket/a")
    assert fake.landed == ["a"] and fake.get("a") == data


@SIZES
@pytest.mark.parametrize("server", at_hand("rclone-no-etags"))
def test_our_upload_is_verified_where_there_are_no_etags(user, open_store, web, server, size):
    store, flips = open_store(server), []
    user.write("a", data := noise(size))
    user.cp("a", f"{store.url}/d/a")
    user.cp(f"{store.url}/d/", "down", env=flipping_once(web, flips))
    assert flips and user.tree("down") == {"a": data}


def test_without_an_etag_the_time_tells_versions_apart(user, fake):
    def no_etag(request, proceed):
        response = proceed()
        response.headers.pop("ETag", None)
        response.headers["Server"] = "VERSITYGW"
        if request.operation == "ListObjectsV2":
            response.body = re.sub(b"<ETag>.*?</ETag>", b"", response.body)
        if changes and request.headers["Range"]:
            response.headers["Last-Modified"] = "Thu, 02 Jan 2020 00:00:00 GMT"
        return response

    changes = False
    fake.on("*", no_etag)
    fake.put("d/a", data := noise(MULTIPART_SIZE))
    for _ in range(2):
        assert user.staged("--stage-in=s3://bucket/d/,cache") == {"d/a": data}
    assert reads(fake) == 1
    changes = True
    assert says(user.cp("s3://bucket/d/", "d", status=1).stderr, "changed")


@pytest.mark.parametrize("server", at_hand("rclone"))
def test_a_digest_that_outlives_its_content_gives_way_to_the_etag(user, open_store, server):
    store = open_store(server)
    user.write("a", noise(MULTIPART_SIZE, seed=1))
    user.cp("a", f"{store.url}/a")
    metadata = store.client.head_object(Bucket=store.name, Key="a")["Metadata"]
    assert any(name.lower() == "sstage-digest" for name in metadata)
    data = noise(MULTIPART_SIZE, seed=2)
    store.client.put_object(Bucket=store.name, Key="a", Body=bytes(data), Metadata=metadata)
    user.cp(f"{store.url}/a", "down/a")
    assert user.tree("down") == {"a": data}
