"""Configless Slurm, where only the controller has slurm.conf and plugstack.conf."""

import pytest
from sandbox import layout
from support.configless import log_in
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, USAGE, says, writes
from support.slurm import final_token

NOTHING_KEPT = 66


def forget_endpoint(user):
    for name in [name for name in user.env if name.startswith("AWS_ENDPOINT")]:
        del user.env[name]


@pytest.mark.parametrize("login", ["cache", "variable", "dns"])
def test_a_login_node_has_the_sites_settings_and_finds_kept_outputs(own_slurm, user, fake, login):
    slurm = own_slurm(configless=True, plugin_arguments=(f"endpoint={fake.server.endpoint}",
                                                         "allow=s3://bucket/open/"))
    forget_endpoint(user)
    log_in(user, slurm.cluster, login)
    fake.put("open/a", "a")
    fake.put("closed/b", "b")
    user.cp("s3://bucket/open/a", "a")
    assert user.read("a") == "a"
    refused = user.run("sstage", "cp", "s3://bucket/closed/b", "b")
    assert refused.returncode and says(refused.stderr, "allow") and not user.exists("b")
    assert f"endpoint={fake.server.endpoint}" in user.sstage("config").stdout

    job = slurm.run("--stage-in=s3://bucket/open/a", "--stage-out=kept",
                    script=writes("kept") + "exit 3", status=3)
    assert job.id in user.sstage("report", job.id).stdout
    user.sstage("recover", job.id, "--to=salvage")
    assert user.read("salvage/kept") == "kept"
    user.sstage("recover", "999", status=NOTHING_KEPT)


def test_the_sites_stage_yaml_is_found_by_nodes_epilog_and_login_node(own_slurm, user, fake):
    slurm = own_slurm(configless=True, nodes=2, accounting=True, settings={"KillWait": "1"})
    for node in slurm.cluster.nodes:
        (node.etc / "stage.yaml").write_text(f"s3://:\n  endpoint: {fake.server.endpoint}\n")
    forget_endpoint(user)
    log_in(user, slurm.cluster, "cache")
    fake.put("in", "in")
    slurm.run("--nodes=2", "--stage-in=s3://bucket/in", "--stage-out=out/,to=s3://bucket/out/",
              script="srun sh -c 'cp $STAGE_DIR/in $STAGE_DIR/out/$SLURM_NODEID'")
    upload = fake.hold("PutObject", key="out/late", times=1)
    job = slurm.submit("--stage-out=late,to=s3://bucket/out/", script=writes("late"))
    upload.wait()
    job.cancel()
    assert "out=rescued" in final_token(job.wait())
    user.cp("s3://bucket/out/", "copy")
    assert user.tree("copy") == {"0": b"in", "1": b"in", "late": b"late"}


def test_a_node_that_lacks_the_named_stage_yaml_sends_no_request(own_slurm, user, fake):
    slurm = own_slurm(configless=True, plugin_arguments=(f"config={layout.SLURM_ETC}/stage.yaml",))
    log_in(user, slurm.cluster, "variable")
    job = slurm.run("--stage-in=s3://bucket/a", status=STAGE_IN_FAILED)
    assert says(job.log, "stage.yaml") and not fake.record


def test_a_login_node_that_cannot_get_the_settings_does_not_go_on_without(own_slurm, user, fake):
    slurm = own_slurm()  # This controller refuses to send its files.
    log_in(user, slurm.cluster, "variable")
    for words, status in [(["cp", "s3://bucket/a", "a"], USAGE), (["config"], 1),
                          (["recover", "1"], STAGE_OUT_FAILED), (["cache", "list"], USAGE)]:
        assert says(user.sstage(*words, status=status).stderr, "cannot get the site's settings")
    assert not fake.record
