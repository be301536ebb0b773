"""What the clouds answer and no server here does, as their documents and SDKs have it."""

import base64
import json
import os
import time
from email.utils import formatdate, parsedate_to_datetime

import pytest
from support.fake_gcs import FakeGcs
from support.fake_s3 import faults
from support.fake_s3.messages import Response, document, elements
from support.fake_s3.store import Object
from support.files import named
from support.shell import STAGE_IN_FAILED, says
from support.web import Reply, serving

AZURE_KEY = {"AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(b"key").decode()}


def on_azure(fake, key):
    """A plain request looks the same on every store, so the fake S3 stands in."""
    return f"az://bucket@lab/{key},endpoint={fake.server.endpoint}"


def stating(status, **details):
    return lambda request, proceed: document("Error", elements(**details), status)


@pytest.mark.parametrize("code", ["ThrottlingException", "KMS.ThrottlingException"])
def test_throttling_by_kms_is_waited_out_although_it_is_a_400(user, fake, code):
    fake.put("a", "a")
    hook = fake.on("*", faults.error(400, code), times=2)
    user.cp("s3://bucket/a", "a")
    assert hook.hits == 2 and user.read("a") == "a"


def test_an_archived_object_is_not_blamed_on_the_credentials(user, fake):
    fake.on("GetObject", faults.error(403, "InvalidObjectState"))
    said = user.cp("s3://bucket/a", "a", status=1).stderr
    assert says(said, "restored") and "credentials" not in said


@pytest.mark.parametrize("status, code", [(400, "IllegalLocationConstraintException"),
                                          (301, "PermanentRedirect")])
def test_a_region_that_the_refusal_does_not_name_is_asked_for(user, fake, status, code):
    fake.region = "ap-east-1"
    fake.put("a", "a")
    fake.on("*Object", faults.error(status, code),
            where=lambda request: request.region != fake.region)
    user.cp("s3://bucket/a", "a")
    assert user.read("a") == "a" and len(fake.requests("HeadBucket")) == 1


def test_a_refusal_that_repeats_the_request_is_cut_before_its_secrets(user, fake):
    fake.on("*", stating(403, Code="SignatureDoesNotMatch",
                         Message="It differs.\nx-amz-security-token:hush"))
    said = user.cp("s3://bucket/a", "a", status=1).stderr
    assert says(said, "It differs.") and "hush" not in said


def test_a_file_gets_its_objects_time_in_any_month_and_form(user, fake):
    times = [951_782_400 + step * 29_000_003 for step in range(150)]  # From a 29 February.
    for number, seconds in enumerate(times):
        date = formatdate(seconds, usegmt=number % 10 != 9)
        fake.put(f"d/{seconds}", "a", {"Last-Modified": date, "Date": ""})
    user.cp("s3://bucket/d/", "d")
    assert [(user.dir / f"d/{seconds}").stat().st_mtime for seconds in times] == times


def test_google_reached_as_s3_is_checked_by_its_own_hash(user, new_fake):
    gcs = user.use(new_fake(FakeGcs))
    gcs.put("a", "composed")
    crc = {"x-goog-hash": gcs.objects["a"].headers["x-goog-hash"]}
    gcs.objects["a"] = Object(b"composed", f'"{os.urandom(16).hex()}"', crc)
    hook = gcs.on("GetObject", faults.flip_download, times=1)
    user.cp("s3://bucket/a", "a")
    assert hook.hits and user.read("a") == "composed"


def test_google_is_not_invited_to_compress_a_listing(user, new_fake):
    gcs = new_fake(FakeGcs)
    gcs.put("d/a", "a")
    user.cp(f"{gcs.url}/d/", "d", env=gcs.env)
    assert {(request.operation, request.headers["Accept-Encoding"]) for request in gcs.record} == {
        ("ListObjectsV2", None), ("GetObject", "gzip")}


def test_a_web_server_is_asked_for_the_file_as_it_is(user, web):
    server = web(serving(b"a"))
    user.cp(f"{server.url}/a", "a")
    assert server.seen("Accept-Encoding") == {"identity"}


def test_azure_corrects_a_skewed_clock(user, fake):
    def is_stale(request):
        sent = parsedate_to_datetime(request.headers["x-ms-date"]).timestamp()
        return abs(sent - time.time() - 3600) > 900

    fake.put("a", "a")
    hook = fake.on("*", faults.error(403, "AuthenticationFailed",
                                     {"Date": formatdate(time.time() + 3600, usegmt=True)}),
                   where=is_stale)
    user.cp(on_azure(fake, "a"), "a", env=AZURE_KEY)
    assert hook.hits == 1 and user.read("a") == "a"


def test_azure_says_why_it_refuses_a_signature(user, fake):
    fake.on("*", stating(403, Code="AuthenticationFailed", Message="Server failed to authenticate",
                         AuthenticationErrorDetail="Not valid in the time frame 'hush'"))
    said = user.cp(on_azure(fake, "a"), "a", env=AZURE_KEY, status=1).stderr
    assert says(said, "time frame") and "hush" not in said


def test_a_leased_blob_is_not_said_to_have_changed(user, fake):
    fake.on("*", faults.error(412, "LeaseIdMissing"))
    user.write("a", "a")
    said = user.cp(f"a,endpoint={fake.server.endpoint}", "az://bucket@lab/a", status=1).stderr
    assert says(said, "LeaseIdMissing") and "changed" not in said and len(fake.record) == 1


def test_not_every_400_passes_azures_check_before_the_script(user, fake):
    fake.on("*", faults.error(400, "AccountRequiresHttps"))
    result = user.stage(f"--stage-out=a,to={on_azure(fake, 'a')}", status=STAGE_IN_FAILED)
    assert says(result.stderr, "AccountRequiresHttps")


def test_a_directory_of_a_hierarchical_namespace_passes_that_check(user, fake):
    fake.on("PutObject", faults.error(409, "PathConflict"))
    fake.on("HeadObject", lambda *_: Response(200, {"x-ms-meta-hdi_isfolder": "true"}))
    user.stage(f"--stage-out=d,optional,to={on_azure(fake, 'd')}", script="touch ran")
    assert user.exists("ran")


@pytest.mark.parametrize("name", ["a\\b", "a.", "d./a"])
def test_a_name_that_azure_would_change_is_refused(user, azure, name):
    user.write_all(named(name), below="up")
    assert says(user.cp("up", azure.url, status=1).stderr, "another name")
    assert azure.contents() == {}


def test_a_datastore_without_its_secret_is_not_tried_anonymously(user, web):
    answer = {"access_token": "manager", "properties": {
        "accountName": "lab", "containerName": "c", "protocol": "http",
        "credentials": {"credentialsType": "AccountKey"}}}
    manager = web(lambda request: Reply(body=json.dumps(answer).encode()))
    answer["properties"]["endpoint"] = f"localhost:{manager.server_port}"
    env = {"AZURE_RESOURCE_MANAGER_URL": manager.url, "AZURE_AUTHORITY_HOST": manager.url,
           "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "c", "AZURE_CLIENT_SECRET": "x"}
    url = "azureml://subscriptions/s/resourcegroups/g/workspaces/w/datastores/d/paths/a"
    assert says(user.cp(url, "a", env=env, status=1).stderr, "neither a key nor a signature")
