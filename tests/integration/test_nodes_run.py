"""`sstage run` covers a whole allocation, on a cluster without the plugin."""

import pytest
from sandbox import layout
from support.fake_s3 import faults
from support.files import named
from support.nodes import THREE, everywhere, names, own, writes_own
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says

RULES = ("--stage-in=s3://bucket/in/", "--stage-in=s3://bucket/shards/,split",
         "--stage-out=out/,to=s3://bucket/out/", "--stage-done=s3://bucket/done")
SCRIPT = everywhere("[ $(ls shards | wc -l) = 1 ]; cat in/a >/dev/null; printf $NODE >out/$NODE")


@pytest.mark.parametrize("command", ["salloc", "sbatch"])
def test_run_stages_on_every_node_of_the_allocation(own_slurm, user, fake, command):
    slurm = own_slurm(nodes=3, plugin=False)
    disks = [node.disk for node in slurm.cluster.nodes] + [layout.NODE_DISK]
    scratch = layout.NODE_DISK / user.base.name
    for disk in disks:
        user.mkdir(disk / scratch.name)
    fake.put_all(named("in/a", "shards/1", "shards/2", "shards/3"))
    user.write("work", SCRIPT)
    run = ["sstage", "run", f"--scratch={scratch}", *RULES, "--", "bash", "-e", "work"]
    if command == "salloc":
        assert user.run("salloc", THREE, *run).returncode == 0
    else:
        slurm.run(THREE, script=" ".join(run))
    assert own(names(slurm), "out").items() <= fake.contents().items()
    assert fake.landed[-1] == "done"
    assert {path.name for disk in disks for path in (disk / scratch.name).iterdir()} == {
        user.cache.name}


@pytest.mark.parametrize("count", [1, 3])
def test_what_run_keeps_leaves_a_tmpdir_that_may_go_with_the_job(slurm, user, fake, count):
    nodes = slurm.cluster.nodes[:count]
    temporary = [user.mkdir(node.disk / user.base.name) for node in nodes]
    user.write("work", writes_own("out"))
    fake.on("PutObject", faults.denied)
    job = slurm.run(
        f"--nodes={count}", f"--nodelist={','.join(names(slurm)[:count])}", status=STAGE_OUT_FAILED,
        script=f"TMPDIR={layout.NODE_DISK / user.base.name} sstage run {' '.join(RULES[2:])} "
               "-- bash -e work")
    assert {path.name for directory in temporary for path in directory.iterdir()} == {
        user.cache.name}
    (kept,) = user.dir.glob("sstage.*.n1")
    assert says(job.log, f"sstage recover {kept} --to=DEST")
    outputs = own(names(slurm)[:count], "out")
    user.sstage("recover", kept, "--to=copy")
    assert set(user.tree("copy").values()) == set(outputs.values())
    fake.heal()
    user.sstage("recover", kept)
    assert outputs.items() <= fake.contents().items() and fake.landed[-1] == "done"
    assert not list(user.dir.glob("sstage.*"))


def test_run_in_a_job_that_a_staged_command_submitted_forgets_that_commands_variables(
        own_slurm, user):
    own_slurm(plugin=False)
    user.write("input", "")
    user.write("child", "#!/bin/sh\nsstage run -- sh -c 'echo \"${INPUT-unset}\" >seen'\n")
    user.stage("--stage-in=input,env=INPUT", script=(
        "sstage run -- sh -c 'test -f \"$INPUT\"'; sbatch child\n"
        "until [ -s seen ]; do sleep 0.1; done"))
    assert user.read("seen") == "unset\n"


def test_run_refuses_a_scratch_that_the_nodes_share(slurm, user):
    result = user.run("salloc", THREE, "sstage", *user.run_arguments("--stage-out=a"))
    assert result.returncode == STAGE_IN_FAILED
    assert says(result.stderr, "scratch must be local to each node")
