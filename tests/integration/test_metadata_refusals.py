"""What a cloud's metadata service says in refusing reaches the user. Our mock plays each."""

import pytest
from support.fake_s3 import faults
from support.identity_service import INSTANCE_ROLES, serve
from support.shell import says

SEVERAL = {"error": "invalid_request", "error_description":
           "Multiple user assigned identities exist, please specify the clientId / resourceId"}
AZURE = "az://bucket@lab/a"


@pytest.fixture
def service(user, fake):
    for service in serve(user, fake):
        user.env |= service.as_metadata
        yield service


@pytest.fixture
def read(user, fake):
    """A plain download looks the same on every store, so the fake S3 stands in for all."""
    return lambda url, **options: user.cp(f"{url},endpoint={fake.server.endpoint}", "a", **options)


@pytest.mark.parametrize("url, refusal, words", [
    (AZURE, (400, SEVERAL), ["HTTP 400", "Multiple user assigned", "set AZURE_CLIENT_ID"]),
    (AZURE, (400, {"error": "invalid_request", "error_description": "Identity not found"}),
     ["Identity not found"]),
    ("gs://bucket/a", (403, "\nUnable to generate access token\nmore"),
     ["Google's metadata server answered HTTP 403: Unable to generate access token)"]),
    ("gs://bucket/a", (404, "<!DOCTYPE html>"), ["Google's metadata server answered HTTP 404)"]),
    ("s3://bucket/a", (403, "role not allowed"), ["metadata service", "403: role not allowed"]),
    ("s3://bucket/a", (400, ""), ["metadata service answered HTTP 400"]),
], ids=["several", "none", "google", "google's page", "aws", "aws's session"])
def test_a_refusal_is_quoted_if_the_store_wants_credentials(fake, service, read, url, refusal,
                                                            words):
    service.refusal = refusal
    fake.heal()
    assert "HTTP" not in read(url).stderr
    fake.on("*", faults.denied)
    assert says(read(url, status=1).stderr, "anonymously", *words)


def test_a_datastore_quotes_it_too(user, service):
    service.refusal = 400, SEVERAL
    url = "azureml://subscriptions/s/resourcegroups/g/workspaces/w/datastores/d/paths/a"
    result = user.cp(url, "a", status=1, env={"AZURE_RESOURCE_MANAGER_URL": service.url})
    assert says(result.stderr, "Multiple user assigned")


def test_so_does_a_role_whose_source_is_the_instance(user, service, read):
    user.write(user.home / ".aws/config",
               "[default]\nrole_arn = arn:role\ncredential_source = Ec2InstanceMetadata\n")
    service.refusal = 403, "turned off"
    assert says(read("s3://bucket/a", status=1).stderr, "no credentials", "403: turned off")


def test_a_role_that_the_instance_cannot_assume_is_explained(service, read):
    def refuse_the_role(call):
        if call.path == f"{INSTANCE_ROLES}node-role":
            service.refusal = 200, {"Code": "AssumeRoleUnauthorizedAccess", "Message": "no trust"}

    service.before_answer = refuse_the_role
    assert says(read("s3://bucket/a", status=1).stderr, "AssumeRoleUnauthorizedAccess",
                "node-role", "no trust")
