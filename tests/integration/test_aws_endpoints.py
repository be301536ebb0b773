"""AWS's hosts and its directory buckets. A proxy of ours is asked for each host, and refuses."""

import contextlib
import socketserver
import threading

import pytest
from sandbox.process import reserve_ports
from support.fake_s3 import FakeS3, faults
from support.files import MULTIPART_SIZE, named, noise

KEYS = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
FIPS, DUAL = "use_fips_endpoint = true\n", "use_dualstack_endpoint = true\n"
ROLE = "role_arn = arn:role\ncredential_source = Environment\n"
DIRECTORY_BUCKET = "a--b--usw2-az1--x-s3"


@contextlib.contextmanager
def refusing_proxy(hosts):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            hosts.add(self.rfile.readline().split()[1].decode().removesuffix(":443"))
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", reserve_ports()), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("bucket, region, settings, host", [
    ("lab", "eu-west-1", "", "lab.s3.eu-west-1.amazonaws.com"),
    ("l.ab", "cn-north-1", "", "s3.cn-north-1.amazonaws.com.cn"),
    ("lab", "eusc-de-east-1", "", "lab.s3.eusc-de-east-1.amazonaws.eu"),
    ("lab", "us-east-2", FIPS + DUAL, "lab.s3-fips.dualstack.us-east-2.amazonaws.com"),
    (DIRECTORY_BUCKET, "us-west-2", "",
     f"{DIRECTORY_BUCKET}.s3express-usw2-az1.us-west-2.amazonaws.com"),
    ("lab", "us-east-2", ROLE + FIPS, "sts-fips.us-east-2.amazonaws.com"),
    ("lab", "us-gov-west-1", ROLE + FIPS, "sts.us-gov-west-1.amazonaws.com"),
    ("lab", "eu-west-1", ROLE + DUAL, "sts.eu-west-1.api.aws"),
])
def test_the_host_is_the_one_that_the_aws_cli_would_use(user, bucket, region, settings, host):
    keys = "aws_access_key_id = id\naws_secret_access_key = secret\n"
    user.write(user.home / ".aws/config", f"[profile lab]\nregion = {region}\n{keys}{settings}")
    hosts = set()
    with refusing_proxy(hosts) as proxy:
        user.cp("--retries=0", f"s3://{bucket}/a,profile=lab", "a", status=1,
                env=KEYS | {"https_proxy": proxy})
    assert hosts == {host}


@pytest.fixture
def directory_bucket(user, new_fake):
    fake = user.use(new_fake(lambda: FakeS3(DIRECTORY_BUCKET)))
    fake.on("*", faults.error(501, "NotImplemented"), where=lambda request: (
        request.headers["Content-MD5"] or "/s3express/" not in request.headers["Authorization"]
        or request.query.get("prefix", "")[-1:] not in "/"))
    return fake


def test_a_directory_bucket_is_listed_by_whole_directories(user, directory_bucket):
    directory_bucket.page_size = 1
    directory_bucket.put_all(named("d/a", "d/b1", "d/b2", "d/c"))
    user.cp(f"{directory_bucket.url}/d/b*", "d")
    assert sorted(user.tree("d")) == ["b1", "b2"]


def test_a_directory_buckets_etag_tells_neither_md5_nor_parts(user, directory_bucket):
    of_parts = {"x-amz-checksum-crc32": "AAAAAA==", "x-amz-checksum-type": "COMPOSITE"}
    directory_bucket.put("a", "a", {"ETag": f'"{"0" * 32}"', **of_parts})
    user.cp(f"{directory_bucket.url}/a", "a")
    assert user.read("a") == "a"


@pytest.mark.parametrize("size", [1, MULTIPART_SIZE], ids=["whole", "in parts"])
def test_a_directory_bucket_gets_a_crc_in_place_of_an_md5(user, directory_bucket, size):
    user.write("a", data := noise(size))
    user.cp("a", f"{directory_bucket.url}/a")
    assert directory_bucket.get("a") == data
    assert all(request.headers["x-amz-checksum-crc32c"]
               for request in directory_bucket.requests("PutObject|UploadPart"))
