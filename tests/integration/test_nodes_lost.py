"""An agent that is killed is started again. A node that is lost fails the job by name."""

import os
import signal

import pytest
from support.nodes import THREE, agent, names, on, own, writes_own
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says
from support.slurm import kept, until_exists

RULES = (THREE, "--stage-out=a/,to=s3://bucket/a/,when=always",
         "--stage-out=b/,to=s3://bucket/b/", "--stage-done=s3://bucket/done")


def power_off(slurm, job, name):
    pid = agent(job, name)
    slurm.cluster.daemons[name].stop(signal.SIGKILL)
    os.kill(pid, signal.SIGKILL)
    slurm.cluster.admin("scontrol", "update", f"NodeName={name}", "State=DOWN", "Reason=test")


def test_a_killed_step_is_started_again(slurm, user, fake):
    job = slurm.start(*RULES, script=writes_own("a", "b"),
                      then=until_exists("go") + "sstage push\n" + on("n3", "sstage push"))
    first = agent(job, "n3")
    slurm.cluster.admin("scancel", "--signal=KILL", f"{job.id}.0")
    agent(job, "n3", besides=first)
    user.write("go", "")
    assert job.wait().state == "COMPLETED"
    assert own(names(slurm), "a", "b").items() <= fake.contents().items()


@pytest.mark.parametrize("operation, key", [("GetObject", "n3"), ("PutObject", "b/n3")])
def test_an_agent_that_is_killed_at_work_is_replaced(slurm, fake, operation, key):
    fake.put_all({node: node for node in names(slurm)})
    transfer = fake.hold(operation, key=key, times=1)
    job = slurm.submit(*RULES, "--stage-in=s3://bucket/%N,to=b/%N")
    transfer.wait()
    os.kill(agent(job, "n3"), signal.SIGKILL)
    assert job.wait().state == "COMPLETED"
    assert fake.contents("b/") == {node: node.encode() for node in names(slurm)}


def test_a_node_that_goes_silent_fails_the_job_by_name(own_slurm, user, fake):
    slurm = own_slurm(nodes=3, settings={"KillWait": "1"}, plugin_arguments=("stall-timeout=5s",))
    *survivors, silent = names(slurm)
    job = slurm.start(*RULES, script=writes_own("a", "b"), then=until_exists("go"))
    os.kill(agent(job, silent), signal.SIGSTOP)
    user.write("go", "")
    assert (job.wait().state, job.exit_status) == ("FAILED", STAGE_OUT_FAILED)
    assert says(job.log, silent, "silent")
    assert own(survivors, "a").items() <= fake.contents().items()
    assert fake.keys("b/") == fake.keys("done") == []
    for node in slurm.cluster.nodes:
        assert own([node.name], "b").items() <= kept(job, node).items()


def test_an_old_input_does_not_replace_what_a_lost_node_pushed(own_slurm, user, fake):
    slurm = own_slurm(nodes=3)
    down = names(slurm)[-1]
    user.write("state/shard", "old")
    script = on(down, 'printf new >"$STAGE_DIR/state/shard"') + "\nsstage push\n"
    job = slurm.start(THREE, "--no-requeue", "--no-kill", "--stage-in=state",
                      "--stage-out=state/,to=s3://bucket/,when=always", script=script,
                      then=until_exists("go"))
    power_off(slurm, job, down)
    user.write("go", "")
    assert job.wait().state == "FAILED"
    assert fake.contents() == {"shard": b"new"}


def test_a_node_whose_agent_cannot_start_fails_stage_in_by_name(own_slurm, user):
    slurm = own_slurm(nodes=3)
    broken = slurm.cluster.nodes[2]
    broken.scratch.write_text("not a directory")
    job = slurm.run(THREE, "--stage-chdir", script="touch ~/ran", status=STAGE_IN_FAILED)
    assert says(job.log, broken.name, "scratch=") and not (user.home / "ran").exists()


@pytest.mark.parametrize("options, state", [([], "NODE_FAIL"), (["--no-kill"], "FAILED")])
def test_a_node_set_down_loses_no_output_of_the_others(own_slurm, user, fake, options, state):
    slurm = own_slurm(nodes=3, settings={"KillWait": "120"})  # For the agent, not the epilog.
    *survivors, down = names(slurm)
    job = slurm.start(*RULES, "--no-requeue", *options, script=writes_own("a", "b"),
                      then=until_exists("go"))
    power_off(slurm, job, down)
    user.write("go", "")
    assert job.wait().state == state
    assert says(job.log, down, "lost")
    assert fake.contents() == own(survivors, "a")
    user.sstage("recover", job.id, "--to=copy", f"--nodes={','.join(survivors)}")
    for node in survivors:
        assert own([node], "b").items() <= user.tree(f"copy/{node}").items()
