"""Outputs on every node survive a job's end, and `sstage recover` gathers them."""

import pytest
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.nodes import THREE, names, own, writes_own
from support.shell import STAGE_OUT_FAILED, says
from support.slurm import final_token, kept, token, wait_until_clean

RULES = (THREE, "--stage-out=a/,to=s3://bucket/a/", "--stage-out=b/,to=s3://bucket/b/",
         "--stage-done=s3://bucket/done")
LOGS = "--stage-out=log/,to=s3://bucket/log/,when=always"


def assert_delivered_in_order(slurm, fake):
    assert own(names(slurm), "a", "b").items() <= fake.contents().items()
    assert [key[0] for key in fake.landed] == list("aaabbbd")


def assert_logs_sent_and_results_kept(slurm, fake, job):
    assert fake.contents() == own(names(slurm), "log")
    assert token(final_token(job))["kept"] == "n1+n2+n3"
    for node in slurm.cluster.nodes:
        assert own([node.name], "a", "b").items() <= kept(job, node).items()


@pytest.mark.parametrize("trap", ["", "trap '' TERM"], ids=["by the agents", "by the epilogs"])
def test_a_cancelled_job_sends_what_is_due_and_keeps_the_rest(slurm, fake, trap):
    job = slurm.start(*RULES, LOGS, script=writes_own("a", "b", "log") + trap)
    job.cancel()
    assert job.wait().state == "CANCELLED"
    assert_logs_sent_and_results_kept(slurm, fake, job)


@pytest.mark.slow
def test_a_job_that_times_out_sends_what_is_due_and_keeps_the_rest(slurm, fake):
    job = slurm.start(*RULES, LOGS, "--time=10", script=writes_own("a", "b", "log"))
    slurm.cluster.admin("scontrol", "update", f"JobId={job.id}", "EndTime=now+5")
    assert job.wait().state == "TIMEOUT"
    assert_logs_sent_and_results_kept(slurm, fake, job)


def test_the_epilogs_send_only_the_first_unfinished_rule_and_recover_the_rest(slurm, user, fake):
    upload = fake.hold("PutObject", key="a/n3", times=1)
    job = slurm.submit(*RULES, script=writes_own("a", "b"))
    upload.wait()
    job.cancel()
    job.wait()
    assert fake.contents() == own(names(slurm), "a")
    user.sstage("recover", job.id)
    assert_delivered_in_order(slurm, fake)


def test_recover_finishes_a_rule_that_failed_on_one_node(slurm, user, fake):
    fake.on("PutObject", faults.denied, key="a/n2")
    job = slurm.run(*RULES, script=writes_own("a", "b"), status=STAGE_OUT_FAILED)
    assert says(job.log, "n2: ", "AccessDenied") and says(job.log, "kept on n1,n2,n3")
    assert fake.keys() == ["a/n1", "a/n3"]
    assert {"out": "failed", "kept": "n1+n2+n3"}.items() <= token(final_token(job)).items()
    fake.heal()
    user.sstage("recover", job.id)
    assert_delivered_in_order(slurm, fake)
    for node in slurm.cluster.nodes:
        wait_until_clean(job, node)


def test_recover_copies_a_failed_jobs_outputs_by_node(slurm, user, fake):
    job = slurm.run(*RULES, script=writes_own("a", "b") + "exit 1", status=1)
    assert says(user.sstage("recover", job.id, status=STAGE_OUT_FAILED).stderr, "--to=DEST")
    user.sstage("recover", job.id, "--to=copy")
    for node in names(slurm):
        assert user.tree(f"copy/{node}") == own([node], "a", "b")
    assert fake.keys() == []


def test_recover_needs_no_node_once_all_have_moved_to_rescue_dir(own_slurm, user, fake):
    rescue = user.mkdir("rescue")
    slurm = own_slurm(nodes=3, plugin_arguments=(f"rescue-dir={rescue}",))
    fake.on("PutObject", faults.denied)
    job = slurm.run(*RULES, script=writes_own("a", "b"), status=STAGE_OUT_FAILED)
    wait_until(lambda: len(list(rescue.glob("*/data"))) == 3, "three nodes' outputs to move")
    slurm.cluster.admin("scontrol", "update", "PartitionName=main", "State=INACTIVE")
    fake.heal()
    user.sstage("recover", job.id, "--to=copy")
    for node in names(slurm):
        assert user.tree(f"copy/{node}") == own([node], "a", "b")
    user.sstage("recover", job.id)
    assert_delivered_in_order(slurm, fake)
    assert not any(rescue.iterdir())
