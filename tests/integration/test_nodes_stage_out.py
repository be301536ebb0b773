"""A rule's outputs are the union of the nodes', and land before any of the next rule's."""

import json

from sandbox.process import wait_until
from support.files import named
from support.nodes import THREE, everywhere, names, on, own, writes_own
from support.shell import STAGE_OUT_FAILED, says
from support.slurm import final_token, kept, token

RULES = (THREE, "--stage-out=a/,to=s3://bucket/a/", "--stage-out=b/,to=s3://bucket/b/",
         "--stage-done=s3://bucket/done")


def test_a_slow_node_holds_back_the_next_rule_on_all(slurm, fake):
    slow = fake.hold("PutObject", key="a/n3")
    job = slurm.submit(*RULES, script=writes_own("a", "b"))
    slow.wait()
    wait_until(lambda: fake.keys("a/") == ["a/n1", "a/n2"], "the other nodes to finish the rule")
    slow.release()
    assert job.wait().state == "COMPLETED"
    assert min(request.arrived for request in fake.requests("PutObject", "b/n*")) > \
        slow.held[0].answered
    assert fake.landed[2] == "a/n3" and fake.landed[-1] == "done"
    assert own(names(slurm), "a", "b").items() <= fake.contents().items()
    assert json.loads(fake.get("done"))["files"] == 6
    assert {"out": "ok", "out_files": "6"}.items() <= token(final_token(job)).items()


def test_an_output_is_missing_only_if_no_node_has_it(slurm, user):
    job = slurm.run(THREE, "--stage-out=last", "--stage-out=spare,optional", "--stage-out=nowhere",
                    script=on("n3", "printf last >last"), status=STAGE_OUT_FAILED)
    assert user.read("last") == "last"
    assert says(job.log, "nowhere", "on every node")


def test_identical_copies_are_sent_once(slurm, fake):
    slurm.run(*RULES, script=everywhere("printf same >a/same; touch b/empty"))
    assert fake.landed == ["a/same", "b/empty", "done"] and fake.get("a/same") == b"same"


def test_of_a_file_that_any_run_rewrites_one_copy_is_sent(slurm, fake):
    slurm.run(*RULES, script=everywhere("mkdir a/.git; printf $NODE >a/.git/index; touch b/empty"))
    assert fake.landed == ["a/.git/index", "b/empty", "done"]


def test_differing_copies_fail_the_rule_and_are_all_kept(slurm, user, fake):
    job = slurm.run(*RULES, status=STAGE_OUT_FAILED,
                    script=on("n2", "printf two >a/x") + on("n3", "printf 333 >a/x"))
    assert says(job.log, "a/x differs", "n2", "n3") and fake.keys() == []
    assert [kept(job, node) for node in slurm.cluster.nodes] == [
        {}, {"a/x": b"two"}, {"a/x": b"333"}]
    user.sstage("recover", job.id, "--to=copy")
    assert user.tree("copy") == {"n2/a/x": b"two", "n3/a/x": b"333"}


def test_unchanged_inputs_yield_to_the_node_that_changed_them(slurm, user, fake):
    user.write_all(named("changed", "same"), "data")
    before = (user.dir / "data/same").stat().st_ino
    slurm.run(THREE, "--stage-in=data", "--stage-out=data", "--stage-out=data,to=s3://bucket/",
              script=on("n2", "printf new >data/changed"))
    assert user.tree("data") == fake.contents() == {"changed": b"new", "same": b"same"}
    assert sorted(fake.landed) == ["changed", "same"]
    assert (user.dir / "data/same").stat().st_ino == before


def test_push_sends_what_changed_on_all_nodes_whichever_asks(slurm, user):
    slurm.run(THREE, "--stage-out=a/,when=always", script=(
        writes_own("a") + "sstage push; cp -r a first; stat -c %i a/n1 >inode\n"
        + on("n2", "printf again >a/n2") + on("n3", "sstage push a") + "cp -r a second\n"
        + everywhere("sstage push")))
    assert user.tree("first") == named(*names(slurm))
    assert user.tree("second") == user.tree("a") == named("n1", "n3") | {"n2": b"again"}
    assert (user.dir / "a/n1").stat().st_ino == int(user.read("inode"))


def test_a_rule_added_on_any_node_covers_them_all(slurm, user, fake):
    slurm.run(THREE, "--stage-chdir", script=(
        writes_own("a", "b") + "sstage out a,to=s3://bucket/a\n"
        + on("n2", "sstage out b,to=s3://bucket/%N; sstage push typo || [ $? = 64 ]")))
    nodes = names(slurm)
    assert fake.contents() == own(nodes, "a") | {f"{n}/{n}": n.encode() for n in nodes}


def test_a_rule_with_its_own_endpoint_has_credentials_on_every_node(slurm, fake, new_fake):
    other = new_fake()
    slurm.run(THREE, "--stage-chdir", script=(
        writes_own("a") + f"sstage out a,to=s3://bucket/a,endpoint={other.server.endpoint}"))
    assert other.contents() == own(names(slurm), "a") and fake.keys() == []
