"""What is particular to Azure and to Google."""

import gzip
import json
from urllib.request import urlopen

import pytest
from sandbox.azurite import ACCOUNT, KEY
from support.fake_gcs import FakeGcs
from support.files import MULTIPART_SIZE, named, noise
from support.shell import STAGE_IN_FAILED, USAGE, says
from support.site import set_stage_yaml
from support.web import Reply, serving

DATASTORE = "subscriptions/s/resourcegroups/g/workspaces/w/datastores/d"
RESOURCE = ("/subscriptions/s/resourceGroups/g/providers/Microsoft.MachineLearningServices"
            "/workspaces/w/datastores/d")


def round_trip(user, url):
    data = user.write_all(named("a b", "d/c"), below="up")
    user.cp("up", url)
    user.cp(url, "down")
    assert user.tree("down") == data


def as_json(**fields):
    return Reply(body=json.dumps(fields).encode())


def test_every_spelling_of_a_container_reaches_it(user, azure):
    azure.put_all(named("d/a"))
    urls = [f"az://{azure.name}@{ACCOUNT}", f"azure://{azure.name}", f"abfs://{azure.name}",
            f"abfss://{azure.name}@{ACCOUNT}.dfs.core.windows.net",
            f"wasbs://{azure.name}@{ACCOUNT}.blob.core.windows.net",
            f"https://{ACCOUNT}.blob.core.windows.net/{azure.name}"]
    seen = user.staged(*(f"--stage-in={url}/d,to={n}" for n, url in enumerate(urls)))
    assert seen == {f"{n}/a": b"d/a" for n in range(len(urls))}


@pytest.mark.parametrize("kind", ["key", "signature", "signature in a connection string"])
def test_azure_takes_a_key_or_a_signature(user, azure, kind):
    endpoint, signature = azure.server.endpoint, azure.server.signature()
    del user.env["AZURE_STORAGE_CONNECTION_STRING"]
    set_stage_yaml(user, f"az://{azure.name}:\n  account: {ACCOUNT}\n  endpoint: {endpoint}\n")
    user.env |= {
        "key": {"AZURE_STORAGE_ACCOUNT_KEY": KEY},
        "signature": {"AZURE_STORAGE_SAS_TOKEN": f"?{signature}"},
    }.get(kind, {"AZURE_STORAGE_CONNECTION_STRING":
                 f"AccountName={ACCOUNT};SharedAccessSignature={signature}"})
    round_trip(user, azure.url)


def use_signature(user, azure, permissions):
    signature = azure.server.signature(permissions)
    user.env["AZURE_STORAGE_CONNECTION_STRING"] = (
        f"AccountName={ACCOUNT};BlobEndpoint={azure.server.endpoint};"
        f"SharedAccessSignature={signature}")
    return signature


def test_a_signature_that_may_only_create_is_refused_before_the_script(user, azure):
    use_signature(user, azure, "rlac")
    for rule in (f"a,to={azure.url}/a", f"d/,to={azure.url}/d/", f"d,pack,to={azure.url}/d.tar"):
        result = user.stage(f"--stage-out={rule}", script="touch ran", status=STAGE_IN_FAILED)
        assert says(result.stderr, azure.url, "permission to write (w)") and not user.exists("ran")
    user.write_all({"small": b"small", "large": noise(MULTIPART_SIZE)})
    user.cp("small", f"{azure.url}/small")
    assert says(user.cp("large", f"{azure.url}/large", status=1).stderr, "permission to write (w)")
    assert azure.contents() == named("small")


def test_checking_a_signature_that_may_write_leaves_no_block(user, azure):
    use_signature(user, azure, "w")
    azure.put_all(named("old"))
    user.stage(*(f"--stage-out={name},optional,to={azure.url}/{name}" for name in ("old", "new")))
    query = f"restype=container&comp=list&include=uncommittedblobs&{azure.server.signature()}"
    with urlopen(f"{azure.server.endpoint}/{azure.name}?{query}") as listing:
        assert listing.read().count(b"<Blob>") == 1
    user.write("large", data := noise(MULTIPART_SIZE))
    user.stage(f"--stage-out=new,to={azure.url}/new", script='cp large "$STAGE_DIR/new"')
    assert azure.contents() == named("old") | {"new": data}


def test_a_signature_for_reading_is_refused_before_the_script_and_not_shown(user, azure):
    signature = use_signature(user, azure, "rl")
    result = user.stage(f"--stage-out=a,to={azure.url}/a", status=STAGE_IN_FAILED)
    assert says(result.stderr, "403") and signature.split("sig=")[1] not in result.stderr


def test_an_empty_directory_does_not_replace_a_blob(user, azure):
    azure.put_all(named("d"))
    user.mkdir("up/d")
    assert says(user.cp("up", azure.url, status=1).stderr, f"{azure.url}/d")
    assert azure.contents() == named("d")


def test_a_container_without_an_account_is_explained(user):
    assert says(user.cp("az://data/a", "a", status=1).stderr, "AZURE_STORAGE_ACCOUNT_NAME")


@pytest.mark.parametrize("kind, datastore", [("AccountKey", DATASTORE), ("Sas", "datastores/d")])
def test_a_datastore_is_looked_up_once_for_a_command(user, azure, web, kind, datastore):
    def answer(request):
        path = request.target.partition("?")[0]
        if path == "/tenant/oauth2/v2.0/token":
            return as_json(access_token="manager", expires_in=3600)
        assert request.headers["Authorization"] == "Bearer manager"
        if (request.method, path) == ("POST", f"{RESOURCE}/listSecrets"):
            return (as_json(secretsType=kind, key=KEY) if kind == "AccountKey"
                    else as_json(secretsType=kind, sasToken=azure.server.signature()))
        assert (request.method, path) == ("GET", RESOURCE)
        # libcurl takes any name below localhost for loopback.
        return as_json(properties={
            "datastoreType": "AzureBlob", "accountName": ACCOUNT, "containerName": azure.name,
            "protocol": "http", "endpoint": f"localhost:{azure.server.port}",
            "credentials": {"credentialsType": kind}})

    manager = web(answer)
    del user.env["AZURE_STORAGE_CONNECTION_STRING"]
    user.env |= {"AZURE_RESOURCE_MANAGER_URL": manager.url, "AZURE_AUTHORITY_HOST": manager.url,
                 "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "c", "AZURE_CLIENT_SECRET": "x",
                 "AZUREML_ARM_SUBSCRIPTION": "s", "AZUREML_ARM_RESOURCEGROUP": "g",
                 "AZUREML_ARM_WORKSPACE_NAME": "w"}
    round_trip(user, f"azureml://{datastore}/paths/p")
    assert sorted(azure.contents()) == ["p/a b", "p/d/c"]
    assert len(manager.record) == 2 * 3


def test_a_job_on_two_nodes_joins_the_web_google_and_azure(slurm, user, azure, open_store, web):
    gcs = open_store("gcs")
    gcs.put_all({"p/g": b"google"})
    user.env["URL"] = web(serving(b"web")).url + "/w?sig=hush"
    job = slurm.run("-N2", "--stage-in=$URL", f"--stage-in={gcs.url}/p",
                    f"--stage-out=out/,to={azure.url},no-clobber", f"--stage-done={gcs.url}/done",
                    script='cd "$STAGE_DIR"; srun sh -c "cat w p/g >out/\\$SLURM_NODEID"')
    assert azure.contents() == {"0": b"webgoogle", "1": b"webgoogle"}
    assert "hush" not in job.log + gcs.contents()["done"].decode()


def test_a_malformed_datastore_is_answered_with_the_form(user):
    assert says(user.cp("azureml://d/a", "a", status=USAGE).stderr, "datastores/D/paths/PATH")


def test_google_gets_a_token_and_the_settings_of_its_prefix(user, new_fake, web):
    gcs = new_fake(FakeGcs)
    gcs.token = "ya29"
    metadata = web(lambda request: as_json(access_token="ya29", expires_in=3600))
    user.env |= {"NO_GCE_CHECK": "", "GCE_METADATA_HOST": metadata.url.removeprefix("http://")}
    set_stage_yaml(user, f"gs://bucket:\n  endpoint: {gcs.server.endpoint}\n"
                         "  billing-project: lab\n  storage-class: NEARLINE\n  kms-key: k\n")
    round_trip(user, f"{gcs.url}/p")
    assert {request.headers["x-goog-user-project"] for request in gcs.record} == {"lab"}
    assert {(put.headers["x-goog-storage-class"], put.headers["x-goog-encryption-kms-key-name"])
            for put in gcs.requests("PutObject")} == {("NEARLINE", "k")}


def test_google_does_not_get_to_unpack_an_object(user, new_fake):
    gcs, stored = new_fake(FakeGcs), gzip.compress(b"text " * 1000)
    gcs.put("a", stored, {"Content-Encoding": "gzip"})
    user.cp(f"{gcs.url}/a", "a", env=gcs.env)
    assert user.tree() == {"a": stored}
