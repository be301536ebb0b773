"""Servers that name a time to come back, and the passing faults of proxies."""

import itertools
import signal
import threading
import time
from email.utils import formatdate

import pytest
from sandbox import nginx
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import MIB, named, noise
from support.shell import STAGE_IN_FAILED, says
from support.stores import write_tree
from support.web import Reply, redirecting, serving


def notes(log):
    return [line for line in log.splitlines() if says(line, "waiting", "as 127.0.0.1 asks")]


def refusing_once(web, refusal):
    """Returns the server, and the times of its requests."""
    times = []

    def answer(request):
        times.append(time.monotonic())
        return refusal if len(times) == 1 else Reply(body=b"a")
    return web(answer), times


@pytest.mark.parametrize("status, headers", [
    (429, {"retry-after": "1"}), (503, {"retry-after": "1"}), (502, {"retry-after": "1"}),
    (429, {"date": formatdate(10 ** 9, usegmt=True),
           "retry-after": formatdate(10 ** 9 + 1, usegmt=True)}),
    (429, {"ratelimit": '"resolvers";r=0;t=1', "ratelimit-policy": '"fixed window";q=9;w=300'}),
    (429, {"ratelimit": '"day";r=5;t=80000, "api";r=0;t=1'}),
    (429, {"ratelimit-remaining": "0", "ratelimit-reset": "1"}),
    (403, {"date": formatdate(10 ** 9, usegmt=True), "x-ratelimit-remaining": "0",
           "x-ratelimit-reset": str(10 ** 9 + 1)})])
def test_a_request_waits_as_it_is_told(user, web, status, headers):
    """S15"""
    server, times = refusing_once(web, Reply(status, headers))
    result = user.cp(f"{server.url}/a", ".")
    assert user.tree() == named("a") and len(notes(result.stderr)) == 1
    assert len(times) == 2 and times[1] - times[0] >= 1


@pytest.mark.parametrize("refusal", [
    *(Reply(status) for status in (499, 509, 520, 522, 524, 530)),
    *(Reply(429, {"retry-after": text}) for text in ("soon", "-5", "0", ""))])
def test_other_passing_faults_are_tried_again(user, web, refusal):
    """S15"""
    result = user.cp(f"{refusing_once(web, refusal)[0].url}/a", ".")
    assert user.tree() == named("a") and not notes(result.stderr)


def test_a_time_in_a_reply_that_refuses_nothing_is_ignored(user, web):
    """S15"""
    server = web(serving(noise(17 * MIB), headers={"retry-after": "9999"}))
    assert not notes(user.cp(f"{server.url}/a", ".").stderr)
    server = web(lambda request: Reply(404, {"retry-after": "9999"}))
    assert "wait" not in user.cp(f"{server.url}/a", ".", status=1).stderr


def test_the_rate_limit_of_nginx_is_waited_out(user):
    """S15"""
    server = nginx.start("""
        limit_req_zone $server_port zone=all:1m rate=1r/s;
        server {
            listen 127.0.0.1:PORT ssl;
            limit_req zone=all burst=2 nodelay;
            limit_req_status 429;
            add_header Retry-After 2 always;
        }""")
    write_tree(server.root, named(*"abcd"))
    result = user.stage("--retries=1", *(f"--stage-in={server.url}/{name}" for name in "abcd"),
                        script='cat "$STAGE_DIR"/?', env=server.env)
    assert result.stdout == "abcd" and len(notes(result.stderr)) == 1


def test_the_pause_holds_for_all_threads_and_stores(user, web):
    """S15"""
    told, count, times = threading.Event(), itertools.count(), []

    def limited(request):
        times.append(time.monotonic())
        return Reply(429, {"retry-after": "2"}) if next(count) == 0 else Reply(body=b"x")

    def late(request):
        told.wait()
        return Reply(302, {"location": server.url + request.target})

    server = web(limited)
    other = web(late)
    rules = [f"--stage-in={other.url}/{name}" for name in "bcd"]
    with open(user.base / "log", "w") as log:
        process = user.start("sstage", *user.run_arguments(f"--stage-in={server.url}/a", *rules),
                             stderr=log)
    try:
        wait_until(lambda: notes((user.base / "log").read_text()), "the pause")
    finally:
        told.set()
    assert user.finish(process).returncode == 0
    assert len(times) == 5 and min(times[1:]) - times[0] >= 2
    assert len(notes((user.base / "log").read_text())) == 1


def test_a_pause_behind_a_redirect_does_not_ask_the_redirect_meanwhile(user, web):
    """S15"""
    far, _ = refusing_once(web, Reply(429, {"retry-after": "1"}))
    home = web(redirecting(far.url))
    user.cp(f"{home.url}/a", ".")
    assert len(home.record) == len(far.record) == 2


@pytest.mark.parametrize("operation", ["GetObject", "PutObject"])
def test_an_object_store_is_waited_for_too(user, fake, operation):
    """S15"""
    user.write("a", "a")
    fake.on(operation, faults.error(503, "SlowDown", {"retry-after": "1"}), key="a", times=1)
    began = time.monotonic()
    log = user.cp("a", "s3://bucket/a").stderr + user.cp("s3://bucket/a", "b").stderr
    assert user.read("b") == "a" and len(notes(log)) == 1 and time.monotonic() - began >= 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_long_wait_can_be_cancelled(user, web, stop):
    """S15"""
    server = web(lambda request: Reply(429, {"retry-after": "240"}))
    with open(user.base / "log", "w") as log:
        process = user.start("sstage", "cp", f"{server.url}/a", ".", stderr=log)
    wait_until(lambda: says((user.base / "log").read_text(), "waiting 240 s"), "the pause")
    process.send_signal(stop)
    assert user.finish(process).returncode != 0
    assert len(server.record) == 1 and user.tree() == {}


@pytest.mark.parametrize("seconds", ["1900", "9" * 30])
def test_a_wait_beyond_the_limit_fails_at_once(user, web, seconds):
    """S15"""
    server = web(lambda request: Reply(429, {"retry-after": seconds}))
    result = user.stage(f"--stage-in={server.url}/a", status=STAGE_IN_FAILED)
    assert says(result.stderr, "HTTP 429", "at most 30 minutes") and len(server.record) == 1
