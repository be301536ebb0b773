"""Buckets that demand an ACL, deny parts, or unpack what they store."""

import gzip
import urllib.request

import pytest
from support.fake_s3 import faults
from support.fake_s3.messages import Response
from support.files import KIB, MULTIPART_SIZE, noise
from support.shell import STAGE_IN_FAILED, says
from support.site import set_stage_yaml
from support.stores import at_hand
from support.web import Reply, forward

OWNER = "bucket-owner-full-control"
OUT = '--stage-out=out/,to={}/out/'
COPY_IN = 'cp -r up/. "$STAGE_DIR/out"'


@pytest.fixture
def outputs(user):
    return user.write_all({"small": b"a", "large": noise(MULTIPART_SIZE)}, below="up")


def test_a_bucket_that_demands_an_acl_is_found_before_the_script_and_then_written(
        user, fake, outputs):
    fake.on("PutObject|CreateMultipartUpload", faults.denied,
            where=lambda request: request.headers["x-amz-acl"] != OWNER)
    user.stage(OUT.format(fake.url), script=COPY_IN, status=STAGE_IN_FAILED)
    set_stage_yaml(user, f"s3://bucket:\n  acl: {OWNER}\n")
    user.stage(OUT.format(fake.url), script=COPY_IN)
    assert fake.contents("out/") == outputs
    assert not any(part.headers["x-amz-acl"] for part in fake.requests("UploadPart"))


def test_an_unknown_acl_is_refused(user, fake):
    set_stage_yaml(user, "s3://bucket:\n  acl: owner\n")
    assert says(user.run("sstage", "config").stderr, "acl", OWNER)


@pytest.mark.parametrize("server", at_hand("ceph", "minio"))
def test_a_real_server_takes_the_acl(user, open_store, outputs, server):
    """MinIO has no ACLs, so there it only shows that the signature holds."""
    store = open_store(server)
    set_stage_yaml(user, f"s3://:\n  acl: {'public-read' if server == 'ceph' else 'private'}\n")
    user.cp("up", store.url)
    assert store.contents() == outputs
    if server == "ceph":
        for name, data in outputs.items():
            with urllib.request.urlopen(f"{store.server.endpoint}/{store.name}/{name}") as reply:
                assert reply.read() == data


@pytest.fixture
def without_decrypt(fake):
    fake.kms = True
    fake.on("UploadPart", faults.denied)
    return fake


def test_without_kms_decrypt_the_log_says_so_first_and_files_go_whole(
        user, without_decrypt, outputs):
    result = user.stage(OUT.format("s3://bucket"), script=f"echo started >&2; {COPY_IN}")
    assert says(result.stderr.partition("started")[0], "kms:Decrypt", "5 GiB")
    assert without_decrypt.contents("out/") == outputs and not without_decrypt.uploads


def test_without_kms_decrypt_a_copy_starts_again_whole(user, without_decrypt, outputs):
    user.cp("up", "s3://bucket/")
    assert without_decrypt.contents() == outputs and not without_decrypt.uploads


def test_without_kms_decrypt_pack_is_refused_before_the_script(user, without_decrypt):
    result = user.stage("--stage-out=out/,to=s3://bucket/a.tar,pack", script="touch ran",
                        status=STAGE_IN_FAILED)
    assert says(result.stderr, "a.tar", "kms:Decrypt") and not user.exists("ran")


def test_with_kms_decrypt_large_files_go_in_parts(user, fake, outputs):
    fake.kms = True
    assert "kms" not in user.stage(OUT.format(fake.url), script=COPY_IN).stderr
    assert fake.contents("out/") == outputs and fake.objects["out/large"].part_sizes


@pytest.mark.parametrize("size", [KIB, MULTIPART_SIZE], ids=["whole", "in ranges"])
def test_an_object_that_r2_would_unpack_arrives_as_stored(user, fake, web, size):
    def cloudflare(request):
        assert "accept-encoding" not in request.headers["Authorization"]
        reply = forward(request)
        if "gzip" in (request.headers["Accept-Encoding"] or "") or "?" in request.target:
            return reply
        return Reply(200, {"etag": f"W/{reply.headers['etag']}"}, bytes(data), chunked=True)

    data = noise(size)
    fake.put("d/a", stored := gzip.compress(data, 1), {"Content-Encoding": "gzip"})
    user.cp("s3://bucket/d/", "d", env={"http_proxy": web(cloudflare).url})
    assert user.tree("d") == {"a": stored}


@pytest.mark.parametrize("relents", [True, False])
def test_what_google_unpacks_for_an_s3_client_is_never_kept(user, fake, relents):
    def unpack(request, proceed):
        if relents and request.headers["Accept-Encoding"] == "gzip":
            return proceed()
        return Response(200, {"ETag": '"1"', "x-goog-stored-content-encoding": "gzip"}, b"text")

    fake.put("a", stored := gzip.compress(b"text"), {"Content-Encoding": "gzip"})
    fake.on("GetObject", unpack)
    user.cp("s3://bucket/a", "a", status=0 if relents else 1)
    assert user.tree() == ({"a": stored} if relents else {})


def test_a_proxy_is_not_invited_to_compress(user, fake):
    fake.put("a", "a")
    user.cp("s3://bucket/a", "a")
    assert [request.headers["Accept-Encoding"] for request in fake.record] == [None]
