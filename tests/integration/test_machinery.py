"""The test machinery itself: a fake that lies, or a guard that sleeps, would pass anything."""

import io
import os
import re

import boto3
import botocore.config
import botocore.exceptions
import pytest
from boto3.s3.transfer import TransferConfig
from sandbox import layout
from support.fake_s3 import faults
from support.files import MIB, noise


@pytest.fixture
def client(fake):
    server = fake.server
    return boto3.client(
        "s3", endpoint_url=server.endpoint, region_name="us-east-1",
        aws_access_key_id=server.access_key, aws_secret_access_key=server.secret_key,
        config=botocore.config.Config(retries={"max_attempts": 0}))


def test_boto3_can_use_the_fake_s3(fake, client):
    data = noise(11 * MIB)
    in_parts = TransferConfig(multipart_threshold=5 * MIB, multipart_chunksize=5 * MIB)
    client.upload_fileobj(io.BytesIO(data), "bucket", "d/big", Config=in_parts)
    client.put_object(Bucket="bucket", Key="d/a b+é\n", Body=b"small")
    client.download_fileobj("bucket", "d/big", copy := io.BytesIO(), Config=in_parts)
    assert copy.getvalue() == data
    assert client.get_object(Bucket="bucket", Key="d/big", PartNumber=3)["ContentLength"] == MIB

    fake.page_size = 1
    fake.prefill("d/sub/", 3)
    listing = client.get_paginator("list_objects_v2").paginate(
        Bucket="bucket", Prefix="d/", Delimiter="/").build_full_result()
    assert [entry["Key"] for entry in listing["Contents"]] == ["d/a b+é\n", "d/big"]
    assert listing["CommonPrefixes"] == [{"Prefix": "d/sub/"}]

    client.delete_object(Bucket="bucket", Key="d/big")
    assert "d/big" not in fake.objects and not fake.uploads


def test_boto3_sees_the_faults_of_the_fake_s3(fake, client):
    def get(**conditions):
        return client.get_object(Bucket="bucket", Key="k", **conditions)["Body"].read()

    fake.put("k", "content")
    for fault in (faults.reset, faults.cut_body, faults.slow_down):
        fake.on("GetObject", fault, times=1)
        with pytest.raises((botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError)):
            get()
    with pytest.raises(botocore.exceptions.ClientError, match="PreconditionFailed"):
        get(IfMatch='"other"')
    fake.on("PutObject", faults.flip_upload, times=1)
    with pytest.raises(botocore.exceptions.ClientError, match="BadDigest"):
        client.put_object(Bucket="bucket", Key="k", Body=b"other")
    fake.down()
    with pytest.raises(botocore.exceptions.BotoCoreError):
        get()
    fake.up()
    assert get() == b"content"


def test_the_helper_under_test_has_the_sanitizers_asked_for(user):
    expected = {"address,undefined": {"asan", "ubsan"}, "thread": {"tsan"}, "no": set()}
    symbols = user.run("nm", layout.SSTAGE).stdout
    found = set(re.findall(r" __(asan|ubsan|tsan)_(?:report_load|handle_|read)", symbols))
    assert found == expected[os.environ["STAGE_SANITIZERS"]]


def test_a_drained_node_is_noticed(own_slurm):
    slurm = own_slurm(plugin=False)
    name = slurm.cluster.nodes[0].name
    slurm.cluster.admin("scontrol", "update", f"NodeName={name}", "State=DRAIN", "Reason=a test")
    (problem,) = slurm.close()
    assert f"{name} drained: a test" in problem


def test_each_node_has_its_own_disk(own_slurm):
    slurm = own_slurm(plugin=False, nodes=2, proctrack="linuxproc", job_container=True,
                      scratch_size="1m")
    for node in slurm.cluster.nodes:
        (node.disk / "name").write_text(f"{node.name}\n")
        (node.run / "name").write_text(f"{node.name}\n")
    job = slurm.run("--nodes=2", script=f"srun cat {layout.NODE_DISK}/name {layout.NODE_RUN}/name")
    assert sorted(job.log.split()) == sorted(2 * [node.name for node in slurm.cluster.nodes])
