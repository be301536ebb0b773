"""The server of an s3:// URL. A proxy of ours is asked for each of AWS's hosts, and refuses."""

import contextlib
import socketserver
import threading

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import pytest
from sandbox.process import reserve_ports
from support.fake_s3 import FakeS3, faults
from support.files import MULTIPART_SIZE, named, noise
from support.shell import USAGE, says
from support.web import Reply, serving

KEYS = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
FIPS, DUAL = "use_fips_endpoint = true\n", "use_dualstack_endpoint = true\n"
ROLE = "role_arn = arn:role\ncredential_source = Environment\n"
DIRECTORY_BUCKET = "a--b--usw2-az1--x-s3"
ACCELERATE = "s3 =\n  use_accelerate_endpoint = true\n"
ARN = "arn:aws:s3:us-west-2:123456789012:accesspoint"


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
    ("lab", "eu-west-1", ACCELERATE, "lab.s3-accelerate.amazonaws.com"),
    ("lab", "eu-west-1", DUAL + ACCELERATE, "lab.s3-accelerate.dualstack.amazonaws.com"),
    (f"{ARN}/ap", "eu-west-1", "", "ap-123456789012.s3-accesspoint.us-west-2.amazonaws.com"),
    (f"{ARN}:ap", "eu-west-1", FIPS + DUAL,
     "ap-123456789012.s3-accesspoint-fips.dualstack.us-west-2.amazonaws.com"),
    ("arn:aws-cn:s3:cn-north-1:123456789012:accesspoint/ap", "cn-north-1", "",
     "ap-123456789012.s3-accesspoint.cn-north-1.amazonaws.com.cn"),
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
def proxy(user):
    """Takes, and refuses, whatever would have gone to AWS."""
    hosts = set()
    with refusing_proxy(hosts) as user.env["https_proxy"]:
        yield
    assert not hosts


@pytest.mark.parametrize("file, text", [
    ("config", "[default]\ns3 =\n  endpoint_url = {right}  # ours\n  addressing_style = path\n"),
    ("config", "[default]\ns3api =\n  endpoint_url = {right}\n"),
    ("credentials", "[default]\ns3 =\n\tendpoint_url={right}\n"),
    ("config", "[default]\ns3api =\n  endpoint_url = {wrong}\ns3 =\n  endpoint_url = {right}\n"),
    ("config", "[default]\nendpoint_url = {right}\ns3 =\n  endpoint_url = {wrong}\n"),
    ("config", "[default]\nendpoint_url = {wrong}\nservices = lab\n"
               "[services lab]\nsts =\n  endpoint_url = {wrong}\ns3 =\n  endpoint_url = {right}\n"),
], ids=["s3", "s3api", "credentials file", "s3 first", "profile first", "services first"])
def test_an_endpoint_is_found_anywhere_in_a_profile(user, bucket, web, proxy, file, text):
    wrong = web(lambda request: Reply(403))
    user.write(user.home / ".aws" / file,
               text.format(right=user.env.pop("AWS_ENDPOINT_URL"), wrong=wrong.url))
    user.write("a", "a")
    user.cp("a", f"{bucket.url}/a")
    assert bucket.contents() == named("a") and not wrong.record


def test_a_missing_services_section_does_not_mean_aws(user, bucket, proxy):
    user.write(user.home / ".aws/config", "[default]\nservices = lba\n[services lab]\n")
    user.write("a", "a")
    user.cp("a", f"{bucket.url}/a")
    endpoint = user.env.pop("AWS_ENDPOINT_URL")
    user.cp(f"{bucket.url}/a,endpoint={endpoint}", "b")
    assert says(user.cp(f"{bucket.url}/a", "c", status=1).stderr, "[services lba]", ".aws/config")


def signed_by_botocore(request, region):
    """The signature that botocore would have given the request."""
    names = request.headers["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    copy = botocore.awsrequest.AWSRequest(
        request.method, f"http://{request.headers['Host']}{request.target}",
        {name: request.headers[name] for name in names})
    copy.context["timestamp"] = request.headers["x-amz-date"]
    signer = botocore.auth.S3SigV4Auth(botocore.credentials.Credentials(*KEYS.values()), "s3",
                                       region)
    return signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy)


# libcurl takes any name below localhost for loopback.
@pytest.mark.parametrize("bucket, host, target, region", [
    ("tenant:lab", "localhost", "/tenant%3Alab/d/a", "eu-west-1"),
    (":lab", "localhost", "/%3Alab/d/a", "eu-west-1"),
    (f"{ARN}/ap", "ap-123456789012.localhost", "/d/a", "us-west-2"),
])
def test_a_tenants_bucket_and_an_access_point_are_addressed_as_by_botocore(
        user, web, bucket, host, target, region):
    server = web(serving(b"a"))
    user.write(user.home / ".aws/config", "[default]\ns3 =\n  addressing_style = virtual\n")
    user.env |= KEYS | {"AWS_ENDPOINT_URL": server.url.replace("127.0.0.1", "localhost"),
                        "AWS_REGION": "eu-west-1"}
    assert user.staged(f"--stage-in=s3://{bucket}/d/a") == named("a")
    request = server.record[-1]
    assert (request.headers["Host"].split(":")[0], request.target) == (host, target)
    assert request.headers["Authorization"].endswith(signed_by_botocore(request, region))


def test_a_job_stages_in_from_a_tenants_bucket_and_out_to_it(slurm, user, new_fake):
    fake = user.use(new_fake(lambda: FakeS3("tenant%3Alab")))
    fake.put_all(named("d/a", "d/b"))
    slurm.run("--stage-in=s3://tenant:lab/d/a*,to=d", "--stage-out=d/,to=s3://tenant:lab/out/",
              script="true")
    assert fake.get("out/a") == b"d/a"


def test_a_tenants_bucket_is_not_looked_for_at_aws(user, proxy):
    assert says(user.cp("s3://tenant:lab/a", "a", status=1, env=KEYS).stderr, "tenant", "endpoint")


@pytest.mark.parametrize("arn, words", [
    (ARN, "accesspoint/NAME"),
    ("arn:aws:s3:::lab", "a bucket's name"),
    ("arn:aws:s3:example.org/:1:accesspoint/ap/a", "accesspoint/NAME"),
    ("arn:aws:s3::123456789012:accesspoint/mfzwi23gnjvgw.mrap/a", "multi-region"),
    ("arn:aws:s3-outposts:us-west-2:123456789012:outpost/op-1/accesspoint/ap/a", "s3-outposts"),
    ("arn:aws:s3-object-lambda:us-west-2:123456789012:accesspoint/ap/a", "s3-object-lambda"),
])
def test_other_arns_are_refused_by_name(user, proxy, arn, words):
    assert says(user.cp(f"s3://{arn}", "a", status=USAGE).stderr, words)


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
