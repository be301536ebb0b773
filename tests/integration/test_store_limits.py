"""A reply or an object past a limit is refused by name, and at once."""

import os

from support.fake_gcs import FakeGcs
from support.fake_s3.messages import Response
from support.shell import says

MIB = 1 << 20


def test_a_listing_without_end_is_refused(user, fake):
    fake.on("*", lambda request, proceed: Response(200, body=b" " * (32 * MIB + 1)))
    assert says(user.cp("s3://bucket/d/", "d", status=1).stderr, "larger than 32")
    assert len(fake.record) == 1


def test_a_reply_that_declares_entities_is_refused(user, fake):
    body = (b'<!DOCTYPE a [<!ENTITY key "d/a">]>'
            b"<ListBucketResult><Contents><Key>&key;</Key></Contents></ListBucketResult>")
    fake.on("*", lambda request, proceed: Response(200, body=body))
    assert says(user.cp("--retries=0", "s3://bucket/d/", "d", status=1).stderr, "XML")
    assert len(fake.record) == 1


def test_headers_without_end_are_refused(user, fake):
    headers = {f"x-{number}": "x" * 1000 for number in range(270)}
    fake.on("*", lambda request, proceed: Response(200, headers))
    assert says(user.cp("s3://bucket/a", "a", status=1).stderr, "headers are too large")


def test_a_file_too_large_for_google_is_refused_before_its_first_part(user, new_fake):
    gcs = new_fake(FakeGcs)
    os.truncate(user.write("a", ""), (5 << 40) + 1)
    assert says(user.cp("a", f"{gcs.url}/a", env=gcs.env, status=1).stderr, "larger than 5")
    assert gcs.record == []
