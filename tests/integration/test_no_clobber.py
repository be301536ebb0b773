"""no-clobber when the object appears late, or cannot be looked for."""

from support.fake_gcs import FakeGcs
from support.fake_s3 import faults
from support.files import MULTIPART_SIZE, noise
from support.shell import says


def test_no_clobber_looks_again_before_it_joins_the_parts(user, fake):
    def appear(request, proceed):
        fake.put("a", "theirs")
        return proceed()

    def ignore_condition(request, proceed):
        del request.headers["If-None-Match"]
        return proceed()

    fake.on("UploadPart", appear, times=1)
    fake.on("CompleteMultipartUpload", ignore_condition)
    user.write("a", noise(MULTIPART_SIZE))
    assert says(user.cp("a,no-clobber", "s3://bucket/a", status=1).stderr, "no-clobber")
    assert fake.contents() == {"a": b"theirs"} and not fake.uploads


def test_google_gets_a_large_file_whole_since_only_then_it_takes_a_condition(user, new_fake):
    def appear(request, proceed):
        gcs.put("a", "theirs")
        return proceed()

    gcs = new_fake(FakeGcs)
    gcs.on("PutObject|CompleteMultipartUpload", appear, key="a")
    user.write("a", data := noise(MULTIPART_SIZE))
    user.env |= gcs.env
    assert says(user.cp("a,no-clobber", f"{gcs.url}/a", status=1).stderr, "no-clobber")
    user.cp("a,no-clobber", f"{gcs.url}/b")
    assert gcs.contents() == {"a": b"theirs", "b": data}


def test_keys_that_may_not_look_do_only_where_the_condition_is_sure_to_hold(user, fake, new_fake):
    gcs = new_fake(FakeGcs)
    for store in fake, gcs:
        store.on("HeadObject|GetObject", faults.denied)
    user.write("a", "a")
    assert says(user.cp("a,no-clobber", "s3://bucket/a", status=1).stderr, "right to look")
    user.cp("a,no-clobber", f"{gcs.url}/a", env=gcs.env)
    assert (fake.contents(), gcs.contents()) == ({}, {"a": b"a"})
