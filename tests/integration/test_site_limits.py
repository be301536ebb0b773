"""allow=, max-connections= and max-bandwidth=."""

import signal
import time

import pytest
from sandbox.process import wait_until
from support.files import KIB, MIB, named, noise
from support.shell import USAGE, says
from support.site import set_site
from support.web import redirecting, serving


def refused(user, *arguments, **options):
    return says(user.cp(*arguments, status=1, **options).stderr, "allow=")


def test_a_stores_prefix_allows_that_much_of_the_sites_own_server(user, fake, new_fake):
    fake.put_all(named("open/a", "open-not/a", "open?/a"))
    set_site(user, "allow=s3://bucket/open/", f"endpoint={fake.server.endpoint}")
    user.cp("s3://bucket/open", "down")
    assert user.tree("down") == {"a": b"open/a"}
    other = new_fake()
    fake.record.clear()
    for source in ("open-not/a", "open\\?/a", "open/../a",
                   f"open/a,endpoint={other.server.endpoint}"):
        assert refused(user, f"s3://bucket/{source}", "a")
    assert refused(user, "s3://bucket/open/a", "a", env=other.server.env)
    assert refused(user, "down/a", "s3://bucket/a")
    assert fake.record == other.record == []


def test_a_servers_prefix_allows_its_buckets_and_files_need_no_leave(user, fake):
    set_site(user, f"allow=gs://,{fake.server.endpoint}")
    user.write("a", "a")
    user.cp("a", "s3://bucket/a")
    user.cp("a", "b")


def test_an_azure_url_cannot_name_a_server_of_its_own(user):
    set_site(user, "allow=az://")
    assert refused(user, "--retries=0", "az://c@account.blob.localhost/a,anonymous", "a")


def test_no_spelling_of_a_path_leaves_an_allowed_prefix(user, web):
    server = web(serving(b"a"))
    set_site(user, f"allow={server.url}/open")
    for path in ("other", "open/../a", "open/%2e%2E/a", "open/..%2Fa", "open/..%5Ca", "open/..;/a"):
        assert refused(user, f"{server.url}/{path}", "a")
    assert server.record == []
    user.cp(f"{server.url}/open/a%2Etxt?from=../b", "a")


def test_a_redirect_must_be_allowed_too(user, web):
    far = web(serving(b"a"))
    home = web(redirecting(f"{far.url}/a"))
    set_site(user, f"allow={home.url}")
    assert refused(user, f"{home.url}/a", "a")
    assert far.record == []
    set_site(user, f"allow={home.url},{far.url}")
    user.cp(f"{home.url}/a", "a")


@pytest.mark.parametrize("setting", ["allow=s3://", "config=/dev/null", "max-connections=9",
                                     "max-bandwidth=1G"])
def test_no_option_changes_a_guard_rail(user, setting):
    set_site(user, "allow=gs://", "max-connections=2", "max-bandwidth=1M")
    assert says(user.cp(f"--{setting}", "a", "b", status=USAGE).stderr, "the site has set")
    assert says(user.stage(f"--{setting}", status=USAGE).stderr, "the site has set")


def test_max_connections_holds_over_all_rules_whatever_they_ask(user, fake):
    fake.put_all(named(*(f"{rule}/{number}" for rule in "ab" for number in range(20))))
    set_site(user, "max-connections=3")
    downloads = fake.hold("GetObject")
    job = user.start("sstage", *user.run_arguments(
        "--stage-in=s3://bucket/a/,connections=16", "--stage-in=s3://bucket/b/,connections=32"))
    downloads.wait(3)
    downloads.release()
    assert user.finish(job).returncode == 0
    assert max(sum(other.arrived <= request.arrived < other.answered for other in fake.record)
               for request in fake.record) == 3


@pytest.mark.parametrize("direction", [1, -1], ids=["up", "down"])
def test_max_bandwidth_holds_over_all_connections(user, fake, direction):
    data = {"large": noise(MIB)} | {str(number): noise(128 * KIB) for number in range(8)}
    fake.put_all(user.write_all(data, below="p"), "p/")
    set_site(user, "max-bandwidth=2M")
    start = time.monotonic()
    user.cp(*["p", "s3://bucket/p"][::direction])
    assert time.monotonic() - start > 0.9


def test_waiting_for_bandwidth_does_not_hold_up_a_signal(user, fake):
    user.write_all({str(number): noise(256 * KIB) for number in range(64)}, below="p")
    set_site(user, "max-bandwidth=64K")
    user.write("p/!first", noise(MIB))
    copy = user.start("sstage", "cp", "p,connections=65", "s3://bucket/p")
    wait_until(lambda: fake.record, "a request")
    copy.send_signal(signal.SIGTERM)
    assert user.finish(copy, timeout=60).returncode == -signal.SIGTERM  # The queue is 270 s long.
