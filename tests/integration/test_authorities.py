"""We trust the certificate authorities that curl, requests or boto3 would."""

import shutil
import ssl
import threading
import time
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from sandbox.process import call, reserve_ports, wait_until
from support.files import named
from support.shell import says, writes
from support.site import set_stage_yaml
from support.stores import at_hand

REQUESTS = "import requests, sys; requests.get(sys.argv[1]).raise_for_status()"
PEERS = {"curl": ["curl", "--fail", "--silent"], "requests": ["/usr/bin/python3", "-c", REQUESTS]}


def hashed(user, name, certificate):
    directory = user.mkdir(name)
    shutil.copy(certificate, directory / "one.pem")
    call("openssl", "rehash", directory)
    return directory


@pytest.fixture
def stranger(user):
    """An authority that has signed nothing."""
    certificate = user.mkdir("stranger") / "public.crt"
    call("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=stranger",
         "-keyout", certificate.with_name("private.key"), "-out", certificate)
    return certificate


@pytest.fixture
def site(user, open_store):
    """The URL of a file, and its server's authority, which nothing names yet."""
    store = open_store("nginx")
    store.put_all(named("a"))
    return f"{store.url}/a", user.env.pop("CURL_CA_BUNDLE")


@pytest.mark.parametrize("variable, is_directory, peer", [
    ("CURL_CA_BUNDLE", False, "curl"), ("SSL_CERT_FILE", False, "curl"),
    ("SSL_CERT_DIR", True, "curl"), ("REQUESTS_CA_BUNDLE", False, "requests"),
    ("REQUESTS_CA_BUNDLE", True, "requests"), ("CURL_CA_BUNDLE", True, "requests")])
def test_the_environment_names_an_authority(user, site, variable, is_directory, peer):
    url, authority = site
    user.env[variable] = str(hashed(user, "own", authority) if is_directory else authority)
    assert user.run(*PEERS[peer], url).returncode == 0
    user.cp(url, "a")


@pytest.mark.parametrize("place", ["bundle", "directory"])
def test_the_systems_bundle_and_directory_both_count(user, site, stranger, place):
    """RHEL's directory holds the bundle, and may hold a stray hashed link."""
    url, authority = site
    in_bundle, in_directory = (authority, stranger) if place == "bundle" else (stranger, authority)
    certificates = hashed(user, "certs", in_directory)
    shutil.copy(in_bundle, certificates / "ca-certificates.crt")
    user.env["REQUESTS_CA_BUNDLE"] = str(stranger)
    call("unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/ssl/certs; exec "$@"',
         certificates, "setpriv", f"--reuid={user.user.uid}", f"--regid={user.user.uid}",
         "--clear-groups", "env", *(f"{name}={value}" for name, value in user.env.items()),
         "sh", "-ec", 'curl --fail --silent "$0"; sstage cp "$0" "$1"', url, user.dir / "a")
    assert user.read("a") == "a"


def test_a_rejection_says_which_authorities_were_tried(user, site, stranger):
    env = {"REQUESTS_CA_BUNDLE": "/absent.pem", "CURL_CA_BUNDLE": str(stranger)}
    assert says(user.cp(site[0], "a", status=1, env=env).stderr, "certificate", "the system",
                "$CURL_CA_BUNDLE", "cannot read the CA bundle /absent.pem")


def test_a_bundle_in_stage_yaml_stands_alone(user, site, stranger):
    url, user.env["REQUESTS_CA_BUNDLE"] = site
    set_stage_yaml(user, f"https://:\n  ca-bundle: {stranger}\n")
    assert says(user.cp(url, "a", status=1).stderr, "certificate", stranger)


def test_a_trusted_certificate_is_good_only_for_its_own_host(user, site):
    url, user.env["REQUESTS_CA_BUNDLE"] = site
    assert says(user.cp(url.replace("127.0.0.1", "localhost"), "a", status=1).stderr, "localhost",
                "subject name")


@pytest.mark.parametrize("days, complaint", [(2, None), (0, "expired")])
def test_a_servers_own_certificate_can_be_trusted_while_it_lasts(user, stranger, days, complaint):
    key, request, own = stranger.with_name("private.key"), user.dir / "request", user.dir / "own"
    call("openssl", "req", "-new", "-key", key, "-subj", "/CN=localhost", "-out", request)
    call("openssl", "x509", "-req", "-in", request, "-CA", stranger, "-CAkey", key,
         "-days", str(days), "-out", own)
    issued = int(time.time())
    wait_until(lambda: time.time() > issued + 1, "the second of its issue to pass")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own, key)
    user.write("served/a", "a")
    user.env["CURL_CA_BUNDLE"] = str(own)
    with HTTPServer(("127.0.0.1", reserve_ports()), lambda *arguments: SimpleHTTPRequestHandler(
            *arguments, directory=user.dir / "served")) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"https://localhost:{server.server_port}/a"
        by_curl, by_us = user.run(*PEERS["curl"], url), user.run("sstage", "cp", url, "a")
        server.shutdown()
    assert bool(by_curl.returncode) == bool(by_us.returncode) == bool(complaint)
    assert says(by_us.stderr, complaint or "1 file")


@pytest.fixture(params=["minio-tls" for _ in at_hand("minio")])
def s3(request, user, open_store):
    """A bucket, and its server's authority, which nothing names yet."""
    store = open_store(request.param)
    return store.url, user.env.pop("AWS_CA_BUNDLE")


@pytest.mark.parametrize("setting", ["ca_bundle = ~/own.pem", "s3 =\n  ca_bundle = ~/own.pem"])
def test_a_profile_names_an_authority(user, s3, setting):
    url, authority = s3
    shutil.copy(authority, user.home / "own.pem")
    user.write(user.home / ".aws/config", f"[default]\n{setting}\n")
    user.cp(user.write("a", "a"), f"{url}/a")


def test_a_job_and_its_rescue_trust_what_boto3_does(slurm, user, s3):
    url, user.env["REQUESTS_CA_BUNDLE"] = s3
    job = slurm.start(f"--stage-out=log,to={url}/log,when=always", script=writes("log"),
                      then="kill -KILL $PPID")
    assert says(job.wait().log, "the epilog goes on") and says(job.log, "log: 1 file")
