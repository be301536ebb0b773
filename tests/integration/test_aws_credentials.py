"""Each link of the AWS credential chain, and renewal in the middle of a transfer."""

import hashlib
import json
import threading
import time

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from sandbox import minio
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import MULTIPART_SIZE, noise
from support.identity_service import HOUR, MARK, process_profile, role_profile, serve
from support.shell import says

ROLE = "role_arn = arn:aws:iam::123456789012:role/lab\n"


@pytest.fixture
def service(user, fake):
    yield from serve(user, fake)


def configure(user, text):
    user.write(user.home / ".aws/config", text)


def read(user, **options):
    return user.cp("s3://bucket/a", "a", **options)


def is_signed_by(call, url, credentials):
    """Whether botocore comes to the same signature."""
    names = call.headers["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest("POST", url, {name: call.headers[name] for name in names}, call.body)
    request.context["timestamp"] = call.headers["x-amz-date"]
    signer = SigV4Auth(credentials, "sts", "us-east-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return call.headers["Authorization"].endswith(signer.signature(text, request))


def test_a_chain_of_roles_signs_each_call_with_the_one_before(user, service):
    configure(user, f"[profile keys]\naws_access_key_id = base\naws_secret_access_key = {MARK}-base"
              f"\n[profile first]\n{ROLE}source_profile = keys\n"
              f"[default]\n{ROLE}source_profile = first\nexternal_id = a b\n"
              "role_session_name = mine\nduration_seconds = 900\n")
    read(user)
    first, second = service.grants
    assert is_signed_by(first.call, service.url, Credentials("base", f"{MARK}-base"))
    assert is_signed_by(second.call, service.url, Credentials(first.key, first.secret))
    assert second.call.headers["x-amz-security-token"] == first.token
    assert second.call.fields == {
        "Action": "AssumeRole", "Version": "2011-06-15", "RoleSessionName": "mine",
        "RoleArn": "arn:aws:iam::123456789012:role/lab", "ExternalId": "a b",
        "DurationSeconds": "900"}


def test_a_role_is_assumed_and_used_at_the_first_real_server(user, bucket):
    server = bucket.server
    keys = f"aws_access_key_id = {server.access_key}\naws_secret_access_key = {server.secret_key}\n"
    # Swift, which stands in where there is no MinIO, has no STS.
    role = f"{ROLE}source_profile = lab\n" if minio.available() else ""
    configure(user, f"[profile lab]\n{role}{keys}")
    result = user.stage(f"--stage-out=a,to={bucket.url}/a,profile=lab",
                        script='printf a >"$STAGE_DIR/a"; sstage credentials')
    assert bucket.contents() == {"a": b"a"}
    assert ("SessionToken" in json.loads(result.stdout)) == minio.available()


@pytest.mark.parametrize("source", ["Environment", "EcsContainer", "Ec2InstanceMetadata"])
def test_a_role_takes_its_credential_source(user, service, source):
    configure(user, f"[profile lab]\n{ROLE}credential_source = {source}\n")
    user.cp("s3://bucket/a,profile=lab", "a", env={
        **service.as_metadata, "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{service.url}/container",
        "AWS_ACCESS_KEY_ID": "env", "AWS_SECRET_ACCESS_KEY": "secret"})
    *sources, role = service.grants
    assert [grant.call.path.split("/")[1] for grant in sources] == {
        "Environment": [], "EcsContainer": ["container"], "Ec2InstanceMetadata": ["latest"]}[source]
    assert f"={sources[0].key if sources else 'env'}/" in role.call.headers["Authorization"]


@pytest.mark.parametrize("place", ["environment", "profile"])
def test_a_web_identity_is_exchanged_unsigned(user, service, place):
    path = user.write("token", "a.b+c\n")
    if place == "profile":
        configure(user, f"[default]\n{ROLE}web_identity_token_file = {path}\n")
    else:
        user.env |= {"AWS_WEB_IDENTITY_TOKEN_FILE": str(path), "AWS_ROLE_ARN": "arn:role"}
    read(user)
    (call,) = service.calls
    assert call.fields["Action"] == "AssumeRoleWithWebIdentity"
    assert (call.fields["WebIdentityToken"], call.headers["Authorization"]) == ("a.b+c", None)


@pytest.mark.parametrize("cache_key, session", [
    ("org", "sso_session = org\n[sso-session org]\n"),
    ("https://org.example/start", "sso_start_url = https://org.example/start\n")])
def test_the_sso_cache_is_used_until_it_expires(user, service, cache_key, session):
    configure(user, f"[default]\nsso_account_id = 12\nsso_role_name = Lab\n{session}"
                    "sso_region = eu-west-1\n")
    cache = user.home / f".aws/sso/cache/{hashlib.sha1(cache_key.encode()).hexdigest()}.json"
    user.write(cache, json.dumps({"accessToken": "sso", "expiresAt": "2999-01-01T00:00:00UTC"}))
    read(user)
    user.write(cache, json.dumps({"accessToken": "sso", "expiresAt": "2001-01-01T00:00:00Z"}))
    assert says(read(user, status=1).stderr, "aws sso login")
    (call,) = service.calls
    assert call.fields == {"role_name": "Lab", "account_id": "12"}
    assert call.headers["x-amz-sso_bearer_token"] == "sso"


RENEWABLE = {"accessToken": "old", "expiresAt": "2001-01-01T00:00:00Z", "startUrl": "kept",
             "clientId": "id", "clientSecret": f"{MARK}-client", "refreshToken": f"{MARK}-first"}


@pytest.fixture
def sso_cache(user):
    configure(user, "[default]\nsso_account_id = 12\nsso_role_name = Lab\nsso_session = org\n"
                    "[sso-session org]\nsso_region = eu-west-1\n")
    return user.write(user.home / f".aws/sso/cache/{hashlib.sha1(b'org').hexdigest()}.json",
                      json.dumps(RENEWABLE))


def test_an_expired_sso_token_is_renewed_once_and_saved_for_the_cli(user, service, sso_cache):
    read(user)
    read(user)
    renewal, *uses = service.calls
    assert json.loads(renewal.body) == {"grantType": "refresh_token", "clientId": "id",
                                        "clientSecret": f"{MARK}-client",
                                        "refreshToken": f"{MARK}-first"}
    assert [use.headers["x-amz-sso_bearer_token"] for use in uses] == [f"{MARK}-renewed"] * 2
    saved = json.loads(sso_cache.read_text())
    assert (saved["refreshToken"], saved["startUrl"]) == (f"{MARK}-next", "kept")
    assert sso_cache.stat().st_mode & 0o077 == 0


def test_an_sso_token_that_another_job_has_just_renewed_is_used(user, service, sso_cache):
    def lose_the_race(call):
        is_renewal = call.path == "/oidc/token"
        service.refusal = (400, {"error": "invalid_grant"}) if is_renewal else None
        sso_cache.write_text(json.dumps({"accessToken": "new", "expiresAt": "2999-01-01T00:00:00"}))

    service.before_answer = lose_the_race
    read(user)
    assert service.calls[-1].headers["x-amz-sso_bearer_token"] == "new"


def test_an_sso_session_that_has_ended_asks_for_a_login(user, service, sso_cache):
    service.refusal = 400, {"error": "invalid_grant"}
    said = read(user, status=1).stderr
    assert says(said, "invalid_grant", "aws sso login") and MARK not in said
    assert json.loads(sso_cache.read_text()) == RENEWABLE


def test_a_credential_process_runs_once_for_many_files(user, fake, service):
    configure(user, process_profile(user, service))
    fake.prefill("d/", 50)
    user.cp("s3://bucket/d/", "d")
    assert len(service.calls) == 1


def test_the_container_service_gets_the_token_in_the_file_before_the_variable(user, service):
    read(user, env={"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{service.url}/container",
                    "AWS_CONTAINER_AUTHORIZATION_TOKEN": "variable",
                    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(user.write("token", "file\n"))})
    assert [call.headers["Authorization"] for call in service.calls] == ["file"]


@pytest.mark.parametrize("has_sessions", [True, False], ids=["IMDSv2", "IMDSv1"])
def test_an_instance_role_is_found(user, service, has_sessions):
    service.has_sessions = has_sessions
    read(user, env=service.as_metadata)
    assert [call.method for call in service.calls] == ["PUT", "GET", "GET"]
    assert bool(service.calls[-1].headers["x-aws-ec2-metadata-token"]) == has_sessions


@pytest.mark.parametrize("config, words", [
    (f"[default]\n{ROLE}source_profile = b\n[profile b]\n{ROLE}source_profile = default", "circle"),
    (f"[default]\n{ROLE}source_profile = absent", "'absent'"),
    (f"[default]\n{ROLE}", "source_profile or credential_source"),
    (f"{role_profile()}mfa_serial = 1", "mfa_serial"),
    (f"[default]\n{ROLE}web_identity_token_file = no-token", "no-token"),
    ("[default]\ncredential_process = false", "exited with status 1"),
    (f"[default]\ncredential_process = echo {MARK}", "credential_process"),
    (f"[default]\n{MARK}", "line 2"),
])
def test_a_broken_profile_is_explained_and_never_passes_for_an_absent_input(
        user, fake, service, config, words):
    configure(user, config)
    said = user.cp("s3://bucket/a,optional", "a", status=1).stderr
    assert says(said, words) and MARK not in said
    assert fake.record == service.calls == []


def test_a_refusal_by_sts_names_the_role_and_the_reason(user, service):
    configure(user, role_profile())
    service.refusal = 403, ("<ErrorResponse><Error><Code>AccessDenied</Code>"
                            "<Message>not trusted</Message></Error></ErrorResponse>")
    assert says(read(user, status=1).stderr, "role/default", "AccessDenied", "not trusted")


def test_a_refusal_by_sts_is_cut_before_it_repeats_the_request(user, service):
    configure(user, role_profile())
    service.refusal = 403, ("<ErrorResponse><Error><Message>It differs.\n"
                            f"x-amz-security-token:{MARK}</Message></Error></ErrorResponse>")
    said = read(user, status=1).stderr
    assert says(said, "It differs.") and MARK not in said


@pytest.mark.parametrize("code", ["IDPCommunicationError", "ThrottlingException"])
def test_a_passing_fault_of_sts_is_tried_again_although_it_is_a_400(user, service, code):
    def fail_first(call):
        body = f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"
        service.refusal = (400, body) if len(service.calls) == 1 else None

    configure(user, role_profile())
    service.before_answer = fail_first
    read(user)
    assert len(service.calls) == 2


def test_an_answer_far_larger_than_any_credentials_is_refused(user, service):
    configure(user, role_profile())
    service.refusal = 200, " " * (2 << 20)
    assert says(read(user, status=1).stderr, "STS sent more than 1")


def test_a_profile_can_forbid_the_first_version_of_the_metadata_service(user, service):
    configure(user, "[default]\nec2_metadata_v1_disabled = true\n")
    service.has_sessions = False
    read(user, env=service.as_metadata, status=1)
    assert [call.method for call in service.calls] == ["PUT"]


def test_without_credentials_a_read_is_anonymous_and_a_refusal_says_where_we_looked(
        user, fake, service):
    fake.heal()
    read(user)
    fake.on("*", faults.denied)
    assert says(read(user, status=1).stderr, "anonymously", "AWS_ACCESS_KEY_ID",
                ".aws/credentials", "instance metadata")
    assert {request.access_key for request in fake.record} == {None}


def test_a_silent_metadata_service_is_asked_once_in_a_job(user, fake, service):
    fake.heal()
    over = threading.Event()
    service.before_answer = lambda call: over.wait()
    configure(user, "[profile empty]\n")
    at = f"endpoint={fake.server.endpoint}"
    try:
        user.stage("--stage-in=s3://bucket/a", "--stage-in=s3://bucket/a,to=b,profile=empty",
                   f"--stage-in=gs://bucket/a,to=c,{at}", env=service.as_metadata,
                   script=f"sstage cp s3://bucket/a a; sstage cp az://bucket@lab/a,{at} b")
        wait_until(lambda: service.calls, "the request to be read")
    finally:
        over.set()
    assert len(service.calls) == 1


def test_a_rewritten_credentials_file_lets_the_same_upload_go_on(user, fake, service):
    def write_keys(key):
        user.write(user.home / ".aws/credentials",
                   f"[default]\naws_access_key_id = {key}\naws_secret_access_key = secret\n")

    def expire(request, proceed):
        with once:
            if not rewritten:
                rewritten.append(write_keys("new"))
        return faults.error(400, "ExpiredToken")(request, proceed)

    once, rewritten = threading.Lock(), []
    fake.heal()
    write_keys("old")
    fake.on("UploadPart", expire, where=lambda request: (
        request.access_key == "old" and request.query["partNumber"] != "1"))
    user.write("big", data := noise(MULTIPART_SIZE))
    user.cp("big", "s3://bucket/big")
    assert fake.get("big") == data and len(fake.requests("CreateMultipartUpload")) == 1


def test_parts_that_outlive_their_credentials_cause_one_renewal(user, fake, service):
    def outlive(request, proceed):
        wait_until(lambda: time.time() > service.grants[0].expires, "the first keys to expire")
        return faults.error(400, "ExpiredToken")(request, proceed)

    configure(user, role_profile())
    user.write("big", data := noise(MULTIPART_SIZE))
    service.lifetimes = [2, HOUR]
    fake.on("UploadPart", outlive, where=lambda request: request.access_key == "KEY1X")
    user.cp("big", "s3://bucket/big")
    assert fake.get("big") == data and len(service.grants) == 2
    assert [request.status for request in fake.requests("CreateMultipartUpload")].count(200) == 1
