"""Google's and Azure's tokens: each is asked for as documented, and arrives."""

import base64
import hashlib
import json
import ssl
import time

import pytest
from sandbox.process import call
from support.fake_s3 import faults
from support.identity_service import AZURE_METADATA, GOOGLE_METADATA, decode_segment, serve
from support.shell import says

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
GOOGLE, AZURE = "gs://bucket/a", "az://bucket@lab/a"
ENTRA = {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client"}


@pytest.fixture
def service(user, fake):
    yield from serve(user, fake)


@pytest.fixture
def read(user, fake):
    """A plain download looks the same on every store, so the fake S3 stands in for all."""
    return lambda url, **options: user.cp(f"{url},endpoint={fake.server.endpoint}", "a", **options)


def log_in(user, **fields):
    user.write(user.home / ".config/gcloud/application_default_credentials.json",
               json.dumps(fields))


def a_user(service):
    return {"type": "authorized_user", "client_id": "id", "client_secret": "secret",
            "refresh_token": "1//refresh", "token_uri": f"{service.url}/token"}


def verified(user, token, key):
    """The header and the claims of a JSON Web Token."""
    signed, _, signature = token.rpartition(".")
    call("openssl", "dgst", "-sha256", "-prverify", key, "-signature",
         user.write("signature", decode_segment(signature)), user.write("signed", signed))
    return (json.loads(decode_segment(part)) for part in signed.split("."))


def test_a_service_account_signs_an_assertion(user, service, read):
    key = user.dir / "key.pem"
    call("openssl", "genpkey", "-algorithm", "RSA", "-out", key)
    log_in(user, **a_user(service))
    path = user.write("account.json", json.dumps({
        "type": "service_account", "client_email": "job@lab.example", "private_key_id": "7",
        "private_key": key.read_text(), "token_uri": f"{service.url}/token"}))
    read(GOOGLE, env={"GOOGLE_APPLICATION_CREDENTIALS": str(path)})
    (asked,) = service.calls
    assert asked.fields["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    header, claims = verified(user, asked.fields["assertion"], key)
    assert header == {"alg": "RS256", "typ": "JWT", "kid": "7"}
    assert claims.pop("exp") - claims.pop("iat") == 3600
    assert claims == {"iss": "job@lab.example", "scope": SCOPE,
                      "aud": "https://oauth2.googleapis.com/token"}


def test_a_gcloud_login_is_refreshed_and_bills_its_project(user, fake, service, read):
    log_in(user, **a_user(service), quota_project_id="lab")
    read(GOOGLE)
    assert [asked.fields for asked in service.calls] == [{
        "grant_type": "refresh_token", "client_id": "id", "client_secret": "secret",
        "refresh_token": "1//refresh"}]
    read(GOOGLE, env={"GOOGLE_CLOUD_QUOTA_PROJECT": "other"})
    assert [request.headers["x-goog-user-project"] for request in fake.record] == ["lab", "other"]


@pytest.mark.parametrize("kind", ["file", "url"])
def test_an_external_account_exchanges_its_subject_token(user, service, read, kind):
    source = {"file": {"file": str(user.write("subject", "subject from a file\n"))},
              "url": {"url": f"{service.url}/subject",
                      "format": {"type": "json", "subject_token_field_name": "value"}}}[kind]
    log_in(user, type="external_account", audience="//pool", subject_token_type="urn:jwt",
           token_url=f"{service.url}/v1/token", credential_source=source)
    read(GOOGLE)
    assert [grant.call.fields for grant in service.grants] == [{
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "audience": "//pool",
        "requested_token_type": "urn:ietf:params:oauth:token-type:access_token", "scope": SCOPE,
        "subject_token": f"subject from a {kind}", "subject_token_type": "urn:jwt"}]


@pytest.mark.parametrize("client, options, authorization", [
    ({}, '{"userProject":"lab"}', None),
    ({"client_id": "id", "client_secret": "secret"}, None, "Basic aWQ6c2VjcmV0")])
def test_a_workforce_pool_names_who_pays(user, service, read, client, options, authorization):
    log_in(user, type="external_account", token_url=f"{service.url}/v1/token", **client,
           credential_source={"file": str(user.write("subject", "subject"))},
           workforce_pool_user_project="lab")
    read(GOOGLE)
    (asked,) = service.calls
    assert (asked.fields.get("options"), asked.headers["Authorization"]) == (options, authorization)


def test_a_federated_gcloud_login_is_refreshed(user, service, read):
    log_in(user, type="external_account_authorized_user", token_url=f"{service.url}/v1/token",
           client_id="id", client_secret="secret", refresh_token="refresh")
    read(GOOGLE)
    (asked,) = service.calls
    assert asked.fields == {"grant_type": "refresh_token", "refresh_token": "refresh"}
    assert asked.headers["Authorization"] == "Basic aWQ6c2VjcmV0"


@pytest.mark.parametrize("fields, name", [
    ({"credential_source": {"executable": {"command": "true"}}}, "'executable'"),
    ({"credential_source": {"environment_id": "aws1"}}, "'environment_id'"),
    ({"credential_source": {"certificate": {}}}, "'certificate'"),
    ({"universe_domain": "example.org"}, "universe_domain"),
    ({"type": "gdch_service_account"}, "gdch_service_account")])
def test_what_google_allows_and_we_do_not_is_refused_by_name(user, service, read, fields, name):
    log_in(user, **{"type": "external_account", "token_url": f"{service.url}/token", **fields})
    assert says(read(GOOGLE, status=1).stderr, name, "not supported")
    assert service.calls == []


def test_an_impersonated_account_shows_the_store_only_the_second_token(user, fake, service, read):
    log_in(user, type="impersonated_service_account", source_credentials=a_user(service),
           delegates=["between"],
           service_account_impersonation_url=f"{service.url}/v1/job:generateAccessToken")
    read(GOOGLE)
    own, borrowed = service.grants
    assert borrowed.call.headers["Authorization"] == f"Bearer {own.token}"
    assert json.loads(borrowed.call.body) == {"scope": [SCOPE], "delegates": ["between"]}
    assert {each.headers["Authorization"] for each in fake.record} == {f"Bearer {borrowed.token}"}


def test_a_revoked_login_is_explained(user, service, read):
    log_in(user, **a_user(service))
    service.refusal = 400, {"error": "invalid_grant", "error_description": "revoked"}
    assert says(read(GOOGLE, status=1).stderr, "application_default_credentials.json", "revoked")


@pytest.mark.parametrize("url, path", [(GOOGLE, GOOGLE_METADATA), (AZURE, AZURE_METADATA)])
def test_a_machines_identity_may_take_over_a_second_to_make_its_token(service, read, url, path):
    def make_token(asked):
        if asked.headers["Metadata"] or asked.headers["Metadata-Flavor"]:
            time.sleep(1.2)

    service.before_answer = make_token
    read(url, env=service.as_metadata)
    assert [grant.call.path for grant in service.grants] == [path]


@pytest.mark.parametrize("url", [GOOGLE, AZURE])
def test_a_token_that_the_store_refuses_is_replaced(fake, service, read, url):
    fake.on("*", faults.error(401, "AuthenticationRequired"),
            where=lambda request: request.headers["Authorization"].endswith("KEY1X"))
    read(url, env=service.as_metadata)
    assert len(service.grants) == 2


@pytest.mark.parametrize("kind", ["client secret", "workload identity"])
def test_an_azure_application_proves_itself_to_its_tenant(user, service, read, kind):
    env, proof = {
        "client secret": ({"AZURE_CLIENT_SECRET": "a~b&c"}, {"client_secret": "a~b&c"}),
        "workload identity": ({"AZURE_FEDERATED_TOKEN_FILE": str(user.write("jwt", "a.b.c\n"))}, {
            "client_assertion": "a.b.c",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"}),
    }[kind]
    read(AZURE, env=ENTRA | env)
    (asked,) = service.calls
    assert asked.path == "/tenant/oauth2/v2.0/token"
    assert asked.fields == {"grant_type": "client_credentials", "client_id": "client",
                            "scope": "https://storage.azure.com/.default", **proof}


def test_an_azure_application_proves_itself_with_a_certificate(user, service, read):
    key, certificate = user.dir / "key.pem", user.dir / "certificate.pem"
    call("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=job",
         "-keyout", key, "-out", certificate)
    both = user.write("both.pem", key.read_text() + certificate.read_text())
    read(AZURE, env=ENTRA | {"AZURE_CLIENT_CERTIFICATE_PATH": str(both)})
    (asked,) = service.calls
    header, claims = verified(user, asked.fields["client_assertion"], key)
    assert decode_segment(header["x5t"]) == hashlib.sha1(
        ssl.PEM_cert_to_DER_cert(certificate.read_text())).digest()
    assert claims.pop("jti") and claims.pop("nbf") <= time.time() < claims.pop("exp")
    assert claims == {"aud": service.url + asked.path, "iss": "client", "sub": "client"}


@pytest.mark.parametrize("variable, words", [("AZURE_CLIENT_CERTIFICATE_PATH", "PKCS #12"),
                                             ("AZURE_PASSWORD", "AZURE_USERNAME")])
def test_an_azure_proof_that_we_cannot_give_does_not_fall_back_on_the_machine(
        user, service, read, variable, words):
    env = ENTRA | service.as_metadata | {variable: str(user.write("a.pfx", b"\x30\x82")),
                                         "AZURE_USERNAME": "alice"}
    assert says(read(AZURE, env=env, status=1).stderr, words, "not supported")
    assert service.calls == []


def test_azures_metadata_service_is_waited_for_while_it_is_updated(service, read):
    def update(asked):
        service.refusal = (410, "") if len(service.calls) <= 2 else None

    service.before_answer = update
    read(AZURE, env=service.as_metadata)
    assert len(service.grants) == 1


@pytest.mark.parametrize("endpoint, secret, header, fields", [
    ("IDENTITY_ENDPOINT", "IDENTITY_HEADER", "X-IDENTITY-HEADER",
     {"api-version": "2019-08-01", "client_id": "client"}),
    ("MSI_ENDPOINT", "MSI_SECRET", "secret", {"api-version": "2017-09-01", "clientid": "client"}),
], ids=["App Service", "Azure ML"])
def test_a_managed_identity_is_asked_in_its_hosts_way(service, read, endpoint, secret, header,
                                                      fields):
    read(AZURE, env={endpoint: f"{service.url}/msi/token", secret: "proof",
                     "DEFAULT_IDENTITY_CLIENT_ID": "client"})
    (asked,) = service.calls
    assert asked.headers[header] == "proof"
    assert asked.fields == {"resource": "https://storage.azure.com", **fields}


KEY = base64.b64encode(b"key").decode()


@pytest.mark.parametrize("env, scheme, signature", [
    ({"AZURE_STORAGE_ACCOUNT_KEY": KEY}, "SharedKey", None),
    ({"AZURE_STORAGE_SAS_TOKEN": "?sv=1&sig=a%2Bb"}, "", "a+b"),
    ({"AZURE_STORAGE_CONNECTION_STRING": f"AccountName=lab;AccountKey={KEY}"}, "SharedKey", None),
    ({"AZURE_STORAGE_CONNECTION_STRING": "AccountName=lab;SharedAccessSignature=sig=c"}, "", "c"),
    ({"AZURE_STORAGE_ACCOUNT": "other", "AZURE_STORAGE_SAS_TOKEN": "sig=c"}, "", None),
])
def test_an_azure_key_or_signature_goes_to_its_own_account(fake, read, env, scheme, signature):
    fake.put("a", "a")
    read(AZURE, env=env)
    assert {((request.headers["Authorization"] or "").split(" ")[0], request.query.get("sig"))
            for request in fake.record} == {(scheme, signature)}


@pytest.mark.parametrize("url, place", [(GOOGLE, "GOOGLE_APPLICATION_CREDENTIALS"),
                                        (AZURE, "AZURE_STORAGE_SAS_TOKEN")])
def test_an_anonymous_refusal_says_where_we_looked(fake, read, url, place):
    fake.on("*", faults.denied)
    assert says(read(url, status=1).stderr, "anonymously", place)
