"""Logins, web pages in place of files, and redirects that are asked only once."""

import base64
import itertools
import uuid

import pytest
from sandbox import nginx
from support.files import MIB, named, noise
from support.shell import STAGE_IN_FAILED, says
from support.site import set_stage_yaml
from support.stores import write_tree
from support.web import Reply, redirecting, serving

LARGE = 40 * MIB
FORM = b'<!DOCTYPE html>\n<html><form><input name=p type="password"></form></html>'
PAGE = b"<!-- a comment -->\n<html><body>Hello</body></html>"
HTML = {"content-type": "text/html; charset=utf-8"}
DATA, LOGIN, MIRROR = "127.0.0.1", "127.0.0.2", "127.0.0.3"
ENTRY = f"machine {LOGIN}\n  login me\n  password hush\n"
BASIC = "Basic " + base64.b64encode(b"me:hush").decode()

# As at NASA's Earthdata: the data server sets a cookie, sends us to log in, and wants both that
# cookie and the login's code before it opens a session. Below /form/, the login shows a form to
# those without a password. Below /far/, the files are on a third host.
SERVERS = r"""
log_format brief '$server_addr|$request_uri|$http_authorization|$http_cookie';
server {
    listen 127.0.0.1:PORT ssl;
    access_log DIRECTORY/requests brief;
    location = /callback {
        if ($cookie_state != begun) { return 400; }
        add_header Set-Cookie "session=open; Path=/; Secure; HttpOnly";
        return 302 $arg_back;
    }
    location / {
        if ($cookie_session != open) {
            add_header Set-Cookie "state=begun; Path=/";
            return 302 https://127.0.0.2:PORT/authorize?back=$uri;
        }
        rewrite /far/ https://127.0.0.3:PORT$uri redirect;
    }
}
server {
    listen 127.0.0.2:PORT ssl;
    access_log DIRECTORY/requests brief;
    location / {
        default_type text/html;
        if ($http_authorization = "BASIC") {
            return 302 https://127.0.0.1:PORT/callback?back=$arg_back;
        }
        if ($arg_back ~ /form/) { return 200 '<html><input type="password"></html>'; }
        return 401;
    }
}
server {
    listen 127.0.0.3:PORT ssl;
    access_log DIRECTORY/requests brief;
}
""".replace("BASIC", BASIC)


@pytest.fixture(scope="module")
def portal_server():
    return nginx.start(SERVERS)


class Portal:
    def __init__(self, server):
        self.name = uuid.uuid4().hex
        self.root, self.url = server.root / self.name, f"{server.url}/{self.name}"
        self._log = server.root.parent / "requests"

    def requests(self, host):
        """The authorization and the cookies of each request that this host has had."""
        lines = (line.split("|") for line in self._log.read_text().splitlines())
        return [tuple(line[2:]) for line in lines if line[0] == host and self.name in line[1]]


@pytest.fixture
def portal(user, portal_server):
    user.env |= portal_server.env
    return Portal(portal_server)


def netrc(user, text):
    user.write(user.home / ".netrc", text, 0o600)


@pytest.mark.parametrize("name", ["a.nc", "form/a.nc", "far/a.nc"])
def test_a_login_host_in_netrc_is_passed_once_and_alone_sees_the_password(user, portal, name):
    """S14, S16"""
    write_tree(portal.root, {name: noise(LARGE)})
    netrc(user, f"# machine {MIRROR}\nmachine other.example login {MIRROR} password x\n{ENTRY}"
                "default login any password other\n")
    user.cp(f"{portal.url}/{name}", ".")
    assert user.tree() == {"a.nc": noise(LARGE)}
    assert portal.requests(LOGIN) == [(BASIC, "-")]
    assert {authorization for authorization, _ in portal.requests(DATA)} == {
        "Basic " + base64.b64encode(b"any:other").decode()}
    assert set(portal.requests(MIRROR)) == ({("-", "-")} if "far" in name else set())


def test_a_session_serves_later_files(user, portal):
    """S14"""
    write_tree(portal.root, named("a", "b", "c"))
    netrc(user, ENTRY)
    rules = [f"--stage-in={portal.url}/{name}" for name in "abc"]
    assert user.staged("--connections=1", *rules) == named("a", "b", "c")
    assert len(portal.requests(LOGIN)) == 1


@pytest.mark.parametrize("name, words", [("a.nc", "HTTP 401"), ("form/a.nc", "a login page")])
@pytest.mark.parametrize("text, option", [
    ("default login me password hush\n", ""), (f"default login me password hush\n{ENTRY}", ""),
    (f"machine {DATA} login me password hush\n", ""), (ENTRY, ",anonymous"),
    (f"machine {LOGIN}\ndefault login me password hush\n", ""),
    (f"machine x # machine {LOGIN} login a password b\ndefault login me password hush\n", "")],
    ids=["default", "default first", "the data server's", "anonymous", "partial", "comment"])
def test_a_login_host_gets_no_other_password_and_is_named(user, portal, name, words, text, option):
    """S14"""
    netrc(user, text)
    result = user.cp(f"{portal.url}/{name}{option}", ".", status=1)
    assert says(result.stderr, words, LOGIN, "~/.netrc") and user.tree() == {}
    assert portal.requests(LOGIN) == [("-", "-")]


def test_a_token_and_a_login_each_go_to_their_own_host(user, portal, portal_server):
    """S14"""
    write_tree(portal.root, {"far/a": b"a"})
    netrc(user, ENTRY)
    set_stage_yaml(user, f"{portal_server.url}/:\n  token-env: TOKEN\n")
    user.cp(f"{portal.url}/far/a", ".", env={"TOKEN": "mine"})
    assert [{authorization for authorization, _ in portal.requests(host)}
            for host in (DATA, LOGIN, MIRROR)] == [{"Bearer mine"}, {BASIC}, {"-"}]


def test_a_password_follows_no_redirect_to_a_plain_server(user, web):
    """S14"""
    far = web(serving(b"a"))
    netrc(user, "machine localhost login me password hush\n")
    user.cp(web(redirecting(far.url.replace("127.0.0.1", "localhost"))).url + "/a", ".")
    assert far.seen("Authorization") == {None}


def site(web, final, reply):
    """Sends every path but `final` there, if that is set."""
    return web(lambda request: Reply(302, {"location": final})
               if final and request.target != final else reply).url


@pytest.mark.parametrize("path, final, reply", [
    ("/a.nc", None, Reply(200, HTML, PAGE)),
    ("/a.nc", None, Reply(200, {}, FORM)),
    ("/a.nc", "/terms", Reply(200, HTML, b"\xef\xbb\xbf<script>go()</script>", chunked=True)),
    ("/a.nc", None, Reply(200, HTML, PAGE + b" " * MIB)),
    ("/a.nc", "/users/sign_in", Reply(200, HTML, b"Please log in")),
    ("/download?id=1", None, Reply(200, HTML, FORM)),
    ("/download?id=1", "/notice", Reply(200, HTML, PAGE)),
    ("/report.html", "/enter", Reply(200, HTML, FORM)),
    ("/report.html", "/sso/start", Reply(200, HTML, PAGE))])
def test_a_page_in_place_of_the_file_is_an_error(user, web, path, final, reply):
    """S14"""
    result = user.cp(site(web, final, reply) + path, ".", status=1)
    assert says(result.stderr, "page in place of the file") and user.tree() == {}


@pytest.mark.parametrize("option", ["optional", "cache", "extract"])
def test_a_login_page_fails_the_job_under_any_option(user, web, option):
    """S14"""
    url = site(web, "/login", Reply(200, HTML, FORM))
    result = user.stage(f"--stage-in={url}/a.zip,{option}", status=STAGE_IN_FAILED)
    assert says(result.stderr, "a login page")


@pytest.mark.parametrize("path, final, reply, target", [
    ("/a.html", None, Reply(200, HTML, FORM), "x"),
    ("/", None, Reply(200, HTML, PAGE), "x"),
    ("/about", None, Reply(200, HTML, PAGE), "x"),
    ("/guide", "/guide/index.html", Reply(200, HTML, PAGE), "x"),
    ("/old.html", "/new.html", Reply(200, HTML, PAGE + b" " * MIB), "x"),
    ("/login", None, Reply(200, HTML, FORM), "x"),
    ("/wiki/Node.js", "/wiki/Node", Reply(200, HTML, PAGE), "x.html"),
    ("/a.csv", "/export", Reply(200, HTML, b"a,b\n<html>,2\n"), "x"),
    ("/a.xml", None, Reply(200, HTML, b"<?xml version='1.0'?><data><title/></data>"), "x"),
    ("/a.vue", None, Reply(200, {"content-type": "text/plain"}, FORM), "x"),
    ("/a.xls", None, Reply(200, HTML | {"content-disposition": "attachment"}, PAGE), "x"),
    ("/empty.txt", None, Reply(200, HTML, b""), "x")])
def test_a_page_that_is_asked_for_and_data_that_is_called_one_arrive(
        user, web, path, final, reply, target):
    """S14"""
    user.cp(site(web, final, reply) + path, target)
    assert user.tree() == {target: reply.body}


def signing(web, far):
    """Redirects to `far`, with a new number each time."""
    numbers = itertools.count()
    return web(lambda request: Reply(302, {"location": f"{far.url}/blob?n={next(numbers)}"}))


@pytest.mark.parametrize("option", ["", ",cache"])
def test_a_large_file_asks_its_redirect_once(user, web, option):
    """S16"""
    far = web(serving(noise(LARGE)))
    home = signing(web, far)
    assert user.staged(f"--stage-in={home.url}/a{option}") == {"a": noise(LARGE)}
    assert len(home.record) == 1 and len(far.seen("Range")) > 5


@pytest.mark.parametrize("expired", [
    Reply(403), Reply(400), Reply(410), Reply(502), Reply(302, {"location": "/login"}),
    Reply(200, HTML, FORM)], ids=["403", "400", "410", "502", "redirect", "login page"])
def test_a_redirect_that_has_expired_is_asked_again_by_one_thread(user, web, expired):
    """S16"""
    honest = serving(noise(LARGE))

    def answer(request):
        is_part = request.headers["Range"] not in (None, "bytes=0-0")
        return expired if is_part and request.target.endswith("n=0") else honest(request)

    home = signing(web, web(answer))
    user.cp(f"{home.url}/a.bin", ".")
    assert user.tree() == {"a.bin": noise(LARGE)} and len(home.record) == 2


def test_a_redirect_that_is_good_for_one_request_is_asked_each_time(user, web):
    """S16"""
    honest, first_users = serving(noise(LARGE)), {}
    far = web(lambda request: honest(request)
              if first_users.setdefault(request.target, request) is request else Reply(403))
    user.cp(f"{signing(web, far).url}/a", ".")
    assert user.tree() == {"a": noise(LARGE)}


def test_a_refusal_behind_a_fresh_redirect_is_final(user, web):
    """S16"""
    home = web(redirecting(web(lambda request: Reply(403)).url))
    assert says(user.cp(f"{home.url}/a", ".", status=1).stderr, "HTTP 403")
    assert len(home.record) == 1
