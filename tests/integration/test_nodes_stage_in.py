"""Every node gets its inputs, from one listing, before the script starts."""

from collections import Counter

from support.fake_s3 import faults
from support.files import KIB, named, noise
from support.nodes import THREE, agents, everywhere, names
from support.shell import STAGE_IN_FAILED, says
from support.slurm import final_token, token, wait_until_clean

SHOW = everywhere('cp -r . "$SLURM_SUBMIT_DIR/seen-$NODE"')


def test_all_nodes_get_the_inputs_from_one_listing_and_one_read(slurm, user, fake):
    fake.put_all(files := named("a", "deep/b"), "data/")
    job = slurm.submit(THREE, "--stage-in=s3://bucket/data/,to=.", script=SHOW)
    assert job.wait().state == "COMPLETED"
    assert [user.tree(f"seen-{node}") for node in names(slurm)] == [files] * 3
    assert len(fake.requests("ListObjectsV2")) == 1
    assert Counter(r.key for r in fake.requests("GetObject")) == {"data/a": 1, "data/deep/b": 1}
    assert {"in": "ok", "in_files": "6"}.items() <= token(final_token(job)).items()
    for node in slurm.cluster.nodes:
        wait_until_clean(job, node)


def test_a_node_has_one_agent_and_every_task_has_the_variables(slurm, user):
    user.write("in", "input\n")
    job = slurm.start(THREE, "--ntasks-per-node=4", "--stage-in=in,env=IN",
                      script="srun --export=NONE /bin/sh -c '/bin/cat $IN $STAGE_DIR/in' >seen")
    assert user.read("seen") == "input\n" * 24
    assert [len(agents(job, node)) for node in names(slurm)] == [0, 1, 1]


def test_nodes_never_get_different_versions_of_an_input(slurm, user, fake):
    def replace_afterwards(request, proceed):
        response = proceed()
        fake.put("data/a", "new")
        return response

    fake.put("data/a", "old")
    fake.on("ListObjectsV2", replace_afterwards)
    job = slurm.run(THREE, "--stage-in=s3://bucket/data/", script="touch ran",
                    status=STAGE_IN_FAILED)
    assert says(job.log, "data/a", "changed") and not user.exists("ran")


def test_split_assigns_each_file_to_one_node_balanced_by_size(slurm, user, fake):
    files = {"large": noise(300 * KIB), **{f"d/{n}": noise(100 * KIB, n) for n in range(6)}}
    fake.put_all(files, "shards/")
    user.write_all(named("only"), "few")
    slurm.run(THREE, "--stage-in=s3://bucket/shards/,split", "--stage-in=few,split", script=SHOW)
    hands = [user.tree(f"seen-{node}/shards") for node in names(slurm)]
    assert [sum(map(len, hand.values())) for hand in hands] == [300 * KIB] * 3
    assert hands[0] | hands[1] | hands[2] == files
    assert len(fake.requests("GetObject")) == len(files)
    assert sorted(len(list((user.dir / f"seen-{node}/few").iterdir()))
                  for node in names(slurm)) == [0, 0, 1]


def test_the_node_pattern_gives_each_node_its_own_source_and_destination(slurm, user, fake):
    fake.put_all(files := named(*names(slurm)), "in/")
    slurm.run(THREE, "--stage-in=s3://bucket/in/%N,to=mine", "--stage-out=mine,to=results/%N")
    assert user.tree("results") == files


def test_modes_links_and_empty_directories_reach_every_node(slurm, user):
    user.write("tree/sub/tool", "#!/bin/sh\n", mode=0o750).parent.chmod(0o710)
    user.mkdir("tree/empty")
    (user.dir / "tree/link").symlink_to("sub/tool")
    describe = "find tree -printf '%p %y %m %l\\n' | sort"
    slurm.run(THREE, "--stage-in=tree", "--stage-in=absent,optional",
              script=everywhere(f'{describe} >"$SLURM_SUBMIT_DIR/$NODE"'))
    assert {user.read(node) for node in names(slurm)} == {user.run("sh", "-c", describe).stdout}


def test_one_node_that_cannot_stage_in_stops_the_others_and_is_named(slurm, user, fake):
    fake.put_all(named("n1", "n2", "n3"))
    fake.on("GetObject", faults.denied, key="n3")
    fake.hold("GetObject")
    job = slurm.run(THREE, "--stage-in=s3://bucket/%N", script="touch ran", status=STAGE_IN_FAILED)
    assert says(job.log, "n3: ", "AccessDenied") and not user.exists("ran")
    for node in slurm.cluster.nodes:
        wait_until_clean(job, node)
