"""The order of outputs, when=, and the done marker."""

import json
import os

import pytest
from support.fake_s3 import faults
from support.files import named
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says, writes

MARKER = "--stage-done=s3://bucket/done"


def out(name, when="success"):
    return f"--stage-out={name},to=s3://bucket/{name},when={when}"


@pytest.mark.parametrize("status, delivered", [(0, ["s", "a", "done"]), (3, ["f", "a"])])
def test_when_chooses_the_rules_that_are_due(user, fake, status, delivered):
    user.stage(MARKER, out("s"), out("f", "failure"), out("a", "always"), status=status,
               script=f"{writes('s', 'f', 'a')}exit {status}")
    assert fake.landed == delivered


def test_the_success_outputs_of_a_failed_script_are_kept_and_it_is_said_where(user):
    result = user.stage("--stage-out=precious", script=f"{writes('precious')}exit 1", status=1)
    assert user.tree() == {}
    assert b"precious" in user.kept()
    assert says(result.stderr, user.scratch)


def test_after_a_failure_a_missing_output_is_noted_and_passed_over(user, fake):
    result = user.stage(out("unwritten", "always"), out("log", "always"), status=3,
                        script=f"{writes('log')}exit 3")
    assert says(result.stderr, "unwritten")
    assert fake.landed == ["log"]


def test_a_failed_rule_makes_the_job_a_failure_from_there_on(user, fake):
    fake.on("PutObject", faults.denied, key="bad")
    user.stage(out("first"), out("bad"), out("s"), out("f", "failure"), out("a", "always"), MARKER,
               script=writes("first", "bad", "s", "f", "a"), status=STAGE_OUT_FAILED)
    assert fake.landed == ["first", "f", "a"]
    assert {b"bad", b"s"} <= user.kept()


def test_latest_never_outruns_its_checkpoint(user, fake):
    fake.on("PutObject", faults.denied, key="checkpoint")
    user.stage(out("checkpoint", "always"), out("latest", "always"), status=3,
               script=f"{writes('checkpoint', 'latest')}exit 3")
    assert fake.landed == []
    assert {b"checkpoint", b"latest"} <= user.kept()


def test_nothing_of_a_rule_is_visible_until_the_rule_before_it_has_landed(user, fake):
    upload = fake.hold("PutObject")
    run = user.start("sstage", *user.run_arguments(
        out("first"), "--stage-out=second", "--stage-done=done", script=writes("first", "second")))
    upload.wait()
    assert not user.exists("second") and not user.exists("done")
    upload.release()
    assert user.finish(run).returncode == 0
    assert user.exists("second") and user.exists("done")


def test_of_two_rules_that_send_one_file_only_the_later_does(user, fake):
    user.stage(out("tree"), out("tree/0-READY"), script=writes("tree/0-READY", "tree/a", "tree/b"))
    assert sorted(fake.landed[:2]) + fake.landed[2:] == ["tree/a", "tree/b", "tree/0-READY"]


def test_a_later_rule_that_is_not_due_holds_nothing_back(user, fake):
    user.stage(out("tree"), out("tree/a", "failure"), script=writes("tree/a", "tree/b"))
    assert sorted(fake.landed) == ["tree/a", "tree/b"]


def test_a_semaphore_is_withheld_from_a_tree_that_failed(user):
    user.stage("--stage-out=tree", "--stage-out=tree/READY", status=STAGE_OUT_FAILED,
               script=writes("tree/READY", "tree/bad") + 'chmod 0 "$STAGE_DIR/tree/bad"')
    assert not user.exists("tree/READY")


def test_a_prefix_of_a_million_keys_costs_one_request_per_file(user, fake):
    fake.prefill("out/old-", 1_000_000)
    user.stage(out("out"), "--stage-out=READY,to=s3://bucket/out/",
               script=writes("out/a", "out/b", "out/c", "READY"))
    assert sorted(fake.landed[:3]) + fake.landed[3:] == ["out/a", "out/b", "out/c", "out/READY"]
    write_checks = fake.requests("CreateMultipartUpload|AbortMultipartUpload")
    assert len(fake.record) - len(write_checks) == 4
    assert len(write_checks) <= 4 and not fake.uploads


def test_the_marker_is_a_small_json_receipt(user, bucket):
    user.stage("--stage-out=a", f"--stage-done={bucket.url}/done", script=writes("a"))
    receipt = bucket.get("done")
    assert isinstance(json.loads(receipt), dict) and len(receipt) < 4096


def test_an_old_marker_is_removed_before_the_first_output_is_written(user, fake):
    fake.put("done", "old")
    user.stage(out("a"), MARKER, script=writes("a"))
    (removal,) = fake.requests("DeleteObject", "done")
    assert removal.answered < fake.requests("PutObject")[0].arrived
    assert fake.landed == ["a", "done"]


def test_an_old_marker_does_not_outlive_a_failed_stage_out(user):
    user.write("done", "old")
    user.stage("--stage-out=a", "--stage-out=absent", "--stage-done=done", script=writes("a"),
               status=STAGE_OUT_FAILED)
    assert user.tree() == named("a")


def test_no_output_is_written_beside_an_old_marker_that_cannot_be_removed(user, fake):
    fake.put("done", "old")
    fake.on("DeleteObject", faults.denied)
    result = user.stage(out("a"), MARKER, script=writes("a"), status=STAGE_OUT_FAILED)
    assert says(result.stderr, "done", "AccessDenied")
    assert fake.landed == []


def test_a_marker_that_cannot_be_written_fails_the_job(user, fake):
    fake.on("PutObject", faults.denied, key="done")
    result = user.stage(out("a"), MARKER, script=writes("a"), status=STAGE_OUT_FAILED)
    assert says(result.stderr, "done", "AccessDenied")


@pytest.mark.parametrize("marker", ["done", "{}/done"])
def test_skip_done_runs_a_job_once(user, bucket, marker):
    user.write("in", "")
    rules = "--stage-in=in", f"--stage-done={marker.format(bucket.url)}", "--stage-skip-done"
    user.stage(*rules, script="echo ran >>runs; rm in")
    user.stage(*rules, script="echo ran >>runs")
    assert user.read("runs") == "ran\n"


@pytest.mark.parametrize("fault", [faults.denied, faults.internal_error, faults.reset],
                         ids=["denied", "error", "reset"])
def test_skip_done_fails_if_it_cannot_tell(user, fake, fault):
    fake.on("HeadObject|GetObject|List*", fault)
    result = user.stage("--retries=1", MARKER, "--stage-skip-done", script="touch ran",
                        status=STAGE_IN_FAILED)
    assert says(result.stderr, "s3://bucket/done")
    assert not user.exists("ran")


def test_new_files_that_no_rule_declared_are_named_before_they_are_removed(user):
    user.write("input", "")
    result = user.stage("--stage-in=input", "--stage-out=declared",
                        script=writes("declared", "forgotten.csv"))
    assert says(result.stderr, "forgotten.csv")
    assert user.kept() == set()


@pytest.mark.parametrize("rule", ["out,exclude=*.csv", "out,include=*.txt", "out/*.txt"])
def test_what_a_rule_left_out_of_its_directory_is_named_too(user, rule):
    result = user.stage(f"--stage-out={rule}", script=writes("out/a.txt", "out/deep/forgotten.csv"))
    assert says(result.stderr, "no rule declared", "out/deep/forgotten.csv")


def test_a_later_rule_for_everything_does_not_undo_the_order(user, fake):
    fake.on("PutObject", faults.denied, key="rest")
    user.stage(out("checkpoint", "always"), "--stage-out=.,to=s3://bucket/,exclude=latest",
               out("latest", "always"), script=writes("checkpoint/a", "rest", "latest"),
               status=STAGE_OUT_FAILED)
    assert fake.landed == ["checkpoint/a", "latest"]


def test_a_file_behind_a_link_that_two_rules_reach_is_sent_once(user, fake):
    user.stage(out("results"), "--stage-out=.,to=s3://bucket/,include=*.csv,exclude=work,optional",
               script=writes("work/7/a.csv") + 'ln -s work/7 "$STAGE_DIR/results"')
    assert fake.landed == ["results/a.csv"]


@pytest.mark.parametrize("rule", [out("out"), "--stage-out=out"])
def test_what_an_output_links_to_is_sent_if_no_rule_declared_it(user, fake, rule):
    user.stage(rule, script=writes("out/a", "work/x/b") + 'ln -s ../work/x "$STAGE_DIR/out"')
    assert fake.contents() | user.tree() == {"out/a": b"out/a", "out/x/b": b"work/x/b"}


def test_links_to_outputs_and_inputs_keep_nothing(user):
    user.write("in/data", "")
    user.stage("--stage-in=in", "--stage-out=out", script=writes("out/7/a", "junk") +
               'cd "$STAGE_DIR/out"; ln -s 7 latest; ln -s ../in in')
    assert user.kept() == set()


def test_no_clobber_is_not_fooled_by_an_equal_size_and_time(user):
    os.utime(user.write("out", "old"), (0, 0))
    user.stage("--stage-out=out,no-clobber", status=STAGE_OUT_FAILED,
               script='cd "$STAGE_DIR"; printf new >out; touch -d @0 out')
    assert user.tree() == {"out": b"old"}
