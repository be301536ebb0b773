"""What every store must do alike, checked by another client."""

import hashlib
import json
import time

import pytest
from support.files import KIB, MIB, named, noise
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says, writes
from support.stores import OBJECT_STORES, at_hand
from support.web import flipped, forward

ODD_NAMES = ["a+b", "a:b", "a b", "a%2Bb", "é", "a#b", "a?b", "a&b", "a\nb", "<a>'\"", "a=b;~",
             "d +é/x"]
IN_PARTS = 16 * MIB + 1


def below(prefix, contents):
    return {prefix + name: data for name, data in contents.items()}


def test_what_another_client_stored_is_read_by_name(user, any_store):
    data = named(*any_store.names_among(ODD_NAMES)) | {
        "empty": b"", "small": noise(300 * KIB), "ranged": noise(IN_PARTS)}
    any_store.put_all(data)
    rules = [f"--stage-in={any_store.address(name)},to={number}"
             for number, name in enumerate(data)]
    assert user.staged(*rules) == {str(number): data[name] for number, name in enumerate(data)}


def test_a_tree_makes_a_round_trip(user, writable_store):
    data = named(*writable_store.names_among(ODD_NAMES)) | {
        "empty": b"", "small": noise(300 * KIB), "parts": noise(IN_PARTS)}
    user.write_all(data, below="up")
    user.mkdir("up/nested/directory")
    log = user.cp("up", f"{writable_store.url}/p +é").stderr
    assert writable_store.contents() == below("p +é/", data)
    user.cp(f"{writable_store.url}/p +é", "down")
    assert user.tree("down") == data
    assert (user.dir / "down/nested/directory").is_dir() == writable_store.holds_empty_directories
    assert ("nested/directory" in log) != writable_store.holds_empty_directories


def test_an_empty_directory_can_be_stored_twice_and_then_named(user, writable_store):
    user.mkdir("up/d")
    for _ in range(2):
        user.cp("up", f"{writable_store.url}/p")
    user.cp(f"{writable_store.url}/p/d", "down",
            status=0 if writable_store.holds_empty_directories else 1)
    assert user.tree("down") == {} and not (user.dir / "down").is_file()
    user.write("up/d/a", "a")
    user.cp("up", f"{writable_store.url}/p")
    assert writable_store.contents() == {"p/d/a": b"a"}


def test_prefixes_and_globs_take_only_what_they_name(user, writable_store):
    writable_store.put_all(named("m/a.fq", "m/b.txt", "m/sub/c.fq", "m-old/d.fq", "m e/f.fq"))
    url = writable_store.url
    assert sorted(user.staged(f"--stage-in={url}/m", f"--stage-in={url}/m/**/*.fq,to=deep",
                              f"--stage-in={url}/m/{{a,b}}.t?t,to=flat")) == [
        "deep/a.fq", "deep/sub/c.fq", "flat/b.txt", "m/a.fq", "m/b.txt", "m/sub/c.fq"]


def test_a_listing_is_followed_through_its_pages(user, object_store, web):
    data = named(*(f"{number} +&é" for number in range(10)))
    object_store.put_all(below("p/", data))
    pages = []

    def shorten(request):
        if "prefix=" in request.target:
            pages.append(request)
            object_store.shorten_page(request)
        return forward(request)

    user.cp(f"{object_store.url}/p/", "down", env={"http_proxy": web(shorten).url})
    assert user.tree("down") == data
    assert len(pages) == 4


def test_absent_is_told_from_denied(user, any_store):
    any_store.put_all(named("there"))
    assert user.staged(f"--stage-in={any_store.url}/absent,optional") == {}
    result = user.stage(f"--stage-in={any_store.url}/absent", status=STAGE_IN_FAILED)
    assert says(result.stderr, f"{any_store.url}/absent")
    refusing = any_store.refusing()
    user.stage(f"--stage-in={any_store.url}/there,optional", env=refusing, status=STAGE_IN_FAILED)


def test_a_refused_destination_is_found_before_the_script(user, writable_store):
    user.stage(f"--stage-out=a,to={writable_store.url}/a", script="touch ran",
               env=writable_store.refusing(), status=STAGE_IN_FAILED)
    assert not user.exists("ran")


# SeaweedFS makes the bucket instead.
@pytest.mark.parametrize("object_store", [name for name in OBJECT_STORES if name != "seaweedfs"],
                         indirect=True)
def test_a_missing_bucket_is_found_before_the_script(user, object_store):
    user.stage(f"--stage-out=a,to={object_store.url}x/a", status=STAGE_IN_FAILED)


def test_the_marker_is_written_on_success_and_then_skips_the_job(user, writable_store):
    writable_store.put_all({"a": b"old"})
    rules = [f"--stage-out=a,to={writable_store.url}/a", f"--stage-done={writable_store.url}/done"]
    user.stage(*rules, "--stage-skip-done", script="exit 3", status=3)
    assert writable_store.contents() == {"a": b"old"}
    user.stage(*rules, "--stage-skip-done", script=writes("a"))
    user.stage(*rules, "--stage-skip-done", script="exit 3")
    user.stage(*rules, script=writes("a"))
    stored = writable_store.contents()
    assert json.loads(stored.pop("done")) and stored == named("a")


def test_no_clobber_writes_only_what_is_new(user, writable_store):
    writable_store.put_all({"old": b"old"})
    url = writable_store.url
    user.stage(f"--stage-out=new,to={url}/new,no-clobber", script=writes("new"))
    result = user.stage(f"--stage-out=a,to={url}/old,no-clobber", script=writes("a"),
                        status=STAGE_OUT_FAILED)
    assert says(result.stderr, "/old", "no-clobber")
    user.write("large", noise(IN_PARTS))
    assert says(user.cp("large,no-clobber", f"{url}/old", status=1).stderr, "no-clobber")
    assert writable_store.contents() == named("old", "new")


def test_no_clobber_knows_its_own_object_after_a_lost_reply(user, object_store, web):
    def lose_first(request):
        reply = forward(request)
        if request.method == "PUT" and reply.status < 300 and not lost:
            lost.append(request)
            reply.status = 500
        return reply

    lost = []
    user.write("a", "a")
    user.cp("a,no-clobber", f"{object_store.url}/a", env={"http_proxy": web(lose_first).url})
    assert lost and object_store.contents() == named("a")


def test_sha256_accepts_only_that_digest(user, any_store):
    any_store.put_all({"good": b"data", "bad": b"dat4"})
    digest = hashlib.sha256(b"data").hexdigest()
    user.cp(f"{any_store.url}/good,sha256={digest.upper()}", "good")
    assert says(user.cp(f"{any_store.url}/bad,sha256={digest}", "bad", status=1).stderr, digest)
    assert user.tree() == {"good": b"data"}


@pytest.mark.parametrize("size", [KIB, IN_PARTS], ids=["whole", "in parts"])
def test_a_flipped_byte_is_caught_in_either_direction(user, object_store, web, size):
    data, url = noise(size), f"{object_store.url}/a"
    user.write("a", data)
    flips = []

    def flip_uploads(request):
        if request.method == "PUT" and len(request.body) >= KIB:
            request.body = flipped(request.body)
        return forward(request)

    def flip_one_download(request):
        reply = forward(request)
        wanted = request.method == "GET" and (size == KIB or "bytes=0-" in str(request.headers))
        if wanted and not flips:
            flips.append(request)
            reply.body = flipped(reply.body)
        return reply

    user.cp("--retries=0", "a", url, env={"http_proxy": web(flip_uploads).url}, status=1)
    assert object_store.contents() == {}
    user.cp("a", url)
    user.cp(url, "down/a", env={"http_proxy": web(flip_one_download).url})
    assert flips and user.tree("down") == {"a": data}


@pytest.mark.parametrize("object_store", at_hand("rclone", "seaweedfs"), indirect=True)
def test_a_listing_in_the_order_of_directories_is_not_divided(user, object_store, web):
    def shorten_slowly(request):
        if "prefix=" in request.target:
            object_store.shorten_page(request)
            time.sleep(0.02)  # So that the listing is what holds the transfer up.
        return forward(request)

    data = named(*(f"a{number:02}" for number in range(24)),
                 *(f"d{number}{rest}" for number in range(6) for rest in ("/x", "-y", ".z")))
    object_store.put_all(below("p/", data))
    proxy = web(shorten_slowly)
    user.cp(f"{object_store.url}/p/", "down", env={"http_proxy": proxy.url})
    assert user.tree("down") == data
    assert not any("start-after" in request.target for request in proxy.record)
