"""http:// and https:// sources, and proxies."""

import base64
import hashlib
import io
import itertools
import zipfile

import pytest
from support.files import KIB, MIB, named, noise
from support.shell import STAGE_IN_FAILED, USAGE, says
from support.site import set_stage_yaml
from support.web import Reply, flipped, forward, redirecting, serving

LARGE = 16 * MIB + 2


def ranges(server):
    return server.seen("Range") - {None, "bytes=0-0"}


def test_a_large_file_comes_in_ranges_of_one_version(user, web):
    server = web(serving(noise(LARGE)))
    user.cp(f"{server.url}/a", ".")
    assert user.tree() == {"a": noise(LARGE)}
    assert len(ranges(server)) == 3
    assert {r.headers["If-Match"] for r in server.record if r.headers["Range"]} == {'"1"'}


@pytest.mark.parametrize("headers", [{}, {"accept-ranges": "bytes"}], ids=["honest", "boastful"])
def test_a_server_without_ranges_is_read_whole(user, web, headers):
    server = web(serving(noise(LARGE), ranges=False, headers=headers))
    user.cp(f"{server.url}/a", ".")
    assert user.tree() == {"a": noise(LARGE)}


@pytest.mark.parametrize("chunked", [True, False], ids=["chunked", "of known length"])
def test_a_reply_that_is_cut_short_is_fetched_again(user, web, chunked):
    cuts = iter([300 * KIB])
    server = web(lambda request: Reply(body=noise(MIB), chunked=chunked, cut_at=next(cuts, None)))
    assert user.staged(f"--stage-in={server.url}/a") == {"a": noise(MIB)}
    assert len(server.record) == 2


def test_a_range_that_is_cut_short_goes_on_where_it_stopped(user, web):
    honest = serving(noise(LARGE))

    def cut(request):
        reply = honest(request)
        if request.headers["Range"] == f"bytes=0-{8 * MIB - 1}":
            reply.cut_at = 3 * MIB
        return reply

    server = web(cut)
    user.cp(f"{server.url}/a", ".")
    assert user.tree() == {"a": noise(LARGE)}
    assert f"bytes={3 * MIB}-{8 * MIB - 1}" in ranges(server)


def dropping(data, after, headers, chunked=False):
    """Sends ranges without offering them, and hangs up in any long reply."""
    honest = serving(data)

    def answer(request):
        reply = honest(request)
        del reply.headers["accept-ranges"], reply.headers["etag"]
        reply.headers |= headers
        reply.chunked = chunked and reply.status == 200
        reply.cut_at = after if len(reply.body) > after else None
        return reply
    return answer


ETAG = {"etag": '"1"'}


@pytest.mark.parametrize("size, after, headers, chunked", [
    (LARGE, 3 * MIB, ETAG, False), (MIB, 100 * KIB, ETAG, False), (MIB, 300 * KIB, ETAG, True),
    (MIB, 300 * KIB, {"last-modified": "Mon, 01 Jan 2024 00:00:00 GMT"}, False),
    (LARGE, 200 * KIB, ETAG | {"accept-ranges": "bytes"}, False)],
    ids=["large", "small", "of unknown length", "dated", "in parts"])
def test_a_server_that_drops_long_replies_is_resumed_however_often(
        user, web, size, after, headers, chunked):
    """S17"""
    server = web(dropping(noise(size), after, headers, chunked))
    user.cp("--retries=1", f"{server.url}/a", ".")
    assert user.tree() == {"a": noise(size)}
    assert len(server.record) <= size // after + 6


def test_an_archive_is_resumed_too(user, web):
    """S17"""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("a", noise(5 * MIB))
    server = web(dropping(archive.getvalue(), MIB, ETAG))
    assert user.staged(f"--stage-in={server.url}/a.zip,extract") == {"a": noise(5 * MIB)}


def test_a_file_with_no_version_is_resumed_only_under_a_digest(user, web):
    """S17"""
    server = web(dropping(noise(MIB), 300 * KIB, {}))
    user.cp("--retries=1", f"{server.url}/a", ".", status=1)
    assert user.tree() == {} and not ranges(server)
    user.cp(f"{server.url}/a,sha256={hashlib.sha256(noise(MIB)).hexdigest()}", ".")
    assert user.tree() == {"a": noise(MIB)}


@pytest.mark.parametrize("later", [
    serving(noise(MIB, 1), headers={"etag": '"2"'}), serving(noise(MIB, 1), ranges=False),
    lambda request: Reply(403) if request.headers["Range"] else Reply(body=noise(MIB, 1)),
    lambda request: Reply(500) if request.headers["Range"] else Reply(body=noise(MIB, 1))],
    ids=["replaced", "ranges ignored", "ranges refused", "ranges fail"])
def test_a_file_that_cannot_be_resumed_starts_again(user, web, later):
    """S17"""
    first = iter([dropping(noise(MIB), 300 * KIB, ETAG)])
    user.cp(web(lambda request: next(first, later)(request)).url + "/a", ".")
    assert user.tree() == {"a": noise(MIB, 1)}


def test_a_resumed_file_that_is_always_damaged_fails(user, web):
    """S17"""
    digest = {"content-md5": base64.b64encode(hashlib.md5(noise(MIB)).digest()).decode()}
    server = web(dropping(flipped(noise(MIB)), 300 * KIB, ETAG | digest))
    user.cp("--retries=2", f"{server.url}/a", ".", status=1)
    assert user.tree() == {} and ranges(server)


def test_a_file_that_is_replaced_between_ranges_is_not_mixed(user, web):
    old, new = serving(noise(LARGE)), serving(noise(LARGE, 1), headers={"etag": '"2"'})
    count = itertools.count()
    user.cp(web(lambda request: (old if next(count) < 4 else new)(request)).url + "/a", ".")
    assert user.tree() == {"a": noise(LARGE, 1)}


@pytest.mark.parametrize("header, form, algorithm", [
    ("repr-digest", "sha-256=:{}:", "sha256"), ("digest", "SHA-256={}", "sha256"),
    ("content-md5", "{}", "md5")])
def test_a_digest_that_the_server_gives_is_checked(user, web, header, form, algorithm):
    digest = base64.b64encode(hashlib.new(algorithm, b"data").digest()).decode()
    bodies = iter([flipped(b"data"), b"data"])
    user.cp(web(lambda _: Reply(200, {header: form.format(digest)}, next(bodies))).url + "/a", ".")
    assert user.tree() == {"a": b"data"}


def test_a_url_is_sent_as_typed_but_for_braced_patterns(user, web):
    server = web(serving(b"x"))
    seen = user.staged(f"--stage-in={server.url}/%{{3a}}/a%20b%2A[1].txt?x=%a&y=*#part",
                       env={"SLURM_ARRAY_TASK_ID": "7"})
    assert seen == {"a b*[1].txt": b"x"}
    assert [request.target for request in server.record] == ["/007/a%20b%2A[1].txt?x=%a&y=*"]


def test_a_signed_url_comes_from_a_variable_and_is_never_shown(user, web):
    query = "?X-Amz-Signature=hush%2F,1"
    server = web(lambda request: Reply(200 if request.target == f"/a{query}" else 403, body=b"a"))
    good, bad = ({"URL": f"{server.url}/{name}{query}"} for name in "ab")
    assert user.staged("--stage-in=$URL", env=good) == named("a")
    for result in (user.stage("--stage-in=$URL", env=good),
                   user.stage("--dry-run", "--stage-in=$URL", env=good),
                   user.stage("--stage-in=$URL", env=bad, status=STAGE_IN_FAILED),
                   user.stage(f"--stage-in=$URL,sha256={64 * '0'}", env=good,
                              status=STAGE_IN_FAILED),
                   user.run("sstage", *user.run_arguments("--stage-in=$URL,profile=p"), env=good),
                   user.run("sstage", *user.run_arguments("--stage-out=a,to=$URL"), env=good),
                   user.cp("$URL", "b", env=bad, status=1)):
        assert "hush" not in result.stdout + result.stderr


def test_redirects_are_followed_with_their_escapes_intact(user, web):
    far = web(lambda request: Reply(302, {"location": "../b%20c?sig=x%2By+z%3D"})
              if request.target == "/d/e" else Reply(body=b"a"))
    user.cp(f"{web(redirecting(f'{far.url}/d/e')).url}/a", ".")
    assert user.tree() == named("a")
    assert far.record[-1].target == "/b%20c?sig=x%2By+z%3D"


@pytest.mark.parametrize("location", ["/a", "file:///etc/hostname"])
def test_a_redirect_in_a_circle_or_out_of_the_web_fails(user, web, location):
    user.cp(f"{web(redirecting(location)).url}/a", ".", status=1)
    assert user.tree() == {}


@pytest.mark.parametrize("source", ["token-file", "token-env", "netrc", "url"])
def test_credentials_stay_with_their_server_on_every_range(user, web, source):
    far = web(serving(noise(LARGE)))
    home = web(redirecting(f"{far.url}/blob"))
    user.env |= {"URL": f"{home.url}/a", "TOKEN": "hush"}
    expected = "Basic " + base64.b64encode(b"me:hush").decode()
    if source == "netrc":
        user.write(user.home / ".netrc", "machine 127.0.0.1 login me password hush\n", 0o600)
    elif source == "url":
        user.env["URL"] = user.env["URL"].replace("//", "//me:hush@")
    else:
        user.write(user.home / "token", "hush\n")
        value = "~/token" if source == "token-file" else "TOKEN"
        set_stage_yaml(user, f"{home.url}/:\n  {source}: {value}\n")
        expected = "Bearer hush"
    assert "hush" not in user.cp("$URL", ".").stderr
    assert user.tree() == {"a": noise(LARGE)}
    assert home.seen("Authorization") == {expected}
    assert ranges(far) and far.seen("Authorization") == {None}


def test_anonymous_sends_neither_token_nor_netrc(user, web):
    server = web(serving(b"a"))
    user.write(user.home / ".netrc", "default login me password hush\n", 0o600)
    set_stage_yaml(user, f"{server.url}:\n  token-env: USER\n")
    user.cp(f"{server.url}/a,anonymous", ".")
    assert server.seen("Authorization") == {None}


def test_a_web_server_is_no_destination(user, web):
    user.write("a", "a")
    assert says(user.cp("a", f"{web(serving(b'')).url}/a", status=USAGE).stderr, "only be read")


def test_a_certificate_needs_an_authority(user, open_store):
    store = open_store("nginx")
    store.put_all(named("a"))
    bundle = user.env.pop("CURL_CA_BUNDLE")
    assert says(user.cp(f"{store.url}/a", ".", status=1).stderr, "certificate")
    set_stage_yaml(user, f"https://:\n  ca-bundle: {bundle}\n")
    user.cp(f"{store.url}/a", ".")


def test_https_goes_through_the_proxy_unless_no_proxy_names_the_host(user, open_store, web):
    store, proxy = open_store("nginx"), web(forward)
    store.put_all(named("a"))
    user.cp(f"{store.url}/a", "1", env={"HTTPS_PROXY": proxy.url, "no_proxy": "127.0.0.1"})
    assert proxy.record == []
    user.cp(f"{store.url}/a", "2", env={"HTTPS_PROXY": proxy.url})
    assert [request.method for request in proxy.record] == ["CONNECT"]
    assert user.tree() == {"1": b"a", "2": b"a"}
