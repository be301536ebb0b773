"""What docs/admin.md and docs/audit.md tell an admin to do, done on real Slurm."""

import os
import shutil

import pytest
from sandbox import layout
from sandbox.cluster_config import plugstack_conf
from sandbox.process import wait_until
from support import manual
from support.files import named
from support.shell import STAGE_OUT_FAILED, says, writes
from support.site import set_site
from support.slurm import final_token, until_exists

PYXIS = "optional /nowhere/spank_pyxis.so\n"

# What version 0.1.0 gave Slurm to store for --stage-in=a --stage-out=a,to=queued --stage-chdir.
FIRST_PLAN = ('{"format":1,"chdir":true,"rules":[{"stage-in":"a"},'
              '{"stage-out":"a","to":"queued"}]}')


def faults(user, plugstack):
    set_site(user)
    user.write(user.base / "site/plugstack.conf", plugstack)
    return user.sstage("config", status=1).stderr


def test_the_check_of_a_new_installation_passes(slurm, user):
    assert "stage{in=ok," in manual.type_in(user, "admin.md", "Verify")


@pytest.mark.parametrize("plugstack, words", [
    (plugstack_conf(()).replace("required", "optional"), ["'required'"]),
    (PYXIS + plugstack_conf(()), ["spank_pyxis.so", "after"]),
    ("required /bin/spank_stage.so\n", ["/bin/spank_stage.so", "No such file"]),
    ("required spank_stage.so\n", ["sbatch --help", "version of Slurm"]),
    (plugstack_conf((f"rescue-dir={layout.SERVERS}",)), ["rescue-dir", "1777"]),
], ids=["optional", "after pyxis", "missing", "does not load", "rescue-dir"])
def test_config_names_a_fault_of_the_installation(user, plugstack, words):
    assert says(faults(user, plugstack), *words)


def test_config_accepts_pyxis_after_the_plugin_and_a_proper_rescue_dir(user):
    set_site(user)
    user.write(user.base / "site/plugstack.conf",
               plugstack_conf((f"rescue-dir={layout.SHARED}",)) + PYXIS)
    assert "spank_pyxis.so is listed later" in user.sstage("config").stdout


def test_config_refuses_a_helper_that_a_user_could_replace(user):
    own = user.write("own", "", 0o755)
    assert says(faults(user, plugstack_conf((f"helper={own}",))), "users can write", own)
    (user.dir / "link").symlink_to(layout.SSTAGE)
    assert says(faults(user, plugstack_conf((f"helper={user.dir}/link",))), "users can write")


def test_config_shows_an_endpoint_that_outranks_the_sites(user):
    set_site(user, "endpoint=https://site.example.org")
    lines = user.sstage("config", env={"AWS_ENDPOINT_URL": "https://own.example.org"}).stdout
    assert [line.split()[-1] for line in lines.splitlines() if "endpoint=" in line] == [
        str(user.base / "site/plugstack.conf"), "profile"]
    assert "endpoint=https://own.example.org" in lines
    secret = user.sstage("config", env={"AWS_ENDPOINT_URL": "https://a:hunter2@b"}, status=1)
    assert "hunter2" not in secret.stdout + secret.stderr


def install(source, target):
    """As a package manager does: the old file is unlinked, never written to."""
    os.replace(shutil.copy(source, f"{target}.new"), target)


@pytest.mark.slow
def test_an_upgrade_spares_queued_and_running_jobs_and_kept_outputs(own_slurm, user):
    prefix = layout.server_directory("upgraded")
    helper, plugin = prefix / "sstage", prefix / "spank_stage.so"
    install(layout.PLUGIN, plugin)
    install(user.write("first-helper", f"#!/bin/sh\ncat >/dev/null; printf '{FIRST_PLAN}'", 0o755),
            helper)
    line = plugstack_conf((f"helper={helper}",)).replace(str(layout.PLUGIN), str(plugin))
    slurm = own_slurm(nodes=2, files={"plugstack.conf": line})
    user.write_all(named("a"))
    queued = slurm.submit("--hold", "--stage-chdir")

    install(layout.SSTAGE, helper)
    failed = slurm.run("--stage-out=kept", script=writes("kept") + "exit 3", status=3)
    running = slurm.start("--nodes=2", "--stage-out=early", "--stage-out=late",
                          script=writes("early", "late"),
                          then=until_exists("go") + "sstage push early")
    cancelled = slurm.start("--stage-out=log,when=always", script=writes("log"))

    install(layout.SSTAGE, helper)
    install(layout.PLUGIN, plugin)
    for node in slurm.cluster.nodes:
        slurm.cluster.daemons[node.name].stop()
        slurm.cluster.start_node(node)
    for index, node in enumerate(slurm.cluster.nodes):
        slurm.cluster.daemons[node.name].wait_for_port(
            slurm.cluster.ports.node(index), slurm.cluster.network.addresses[node.name])

    user.write("go", "")
    cancelled.cancel()
    slurm.cluster.admin("scontrol", "release", queued.id)
    assert [job.wait().state for job in (queued, running, cancelled)] == [
        "COMPLETED", "COMPLETED", "CANCELLED"]
    user.sstage("recover", failed.id, "--to=salvage")
    assert [user.read(name) for name in ("queued", "early", "late", "log", "salvage/kept")] == [
        "a", "early", "late", "log", "kept"]


def test_a_task_prolog_reaches_the_script_but_not_staging(own_slurm, user):
    prolog = user.write("prolog", "#!/bin/sh\necho export WHO=prolog\n", 0o755)
    user.env["WHO"] = "submitter"
    own_slurm(settings={"TaskProlog": str(prolog)}).run(
        "--stage-out=who,to=$WHO", script='echo "$WHO" >"$STAGE_DIR/who"')
    assert user.read("submitter") == "prolog\n"


def test_the_list_of_staged_jobs_has_both_spellings_and_no_plain_job(own_slurm, user):
    slurm = own_slurm(accounting=True)
    staged = [slurm.submit("--hold", "--stage-chdir"),
              slurm.submit("--hold", "--array=1-2", directives=["--stage-chdir"])]
    slurm.submit("--hold")
    wait_until(lambda: staged[0].accounted("SubmitLine"), "the job to reach accounting")
    assert manual.type_in(user, "admin.md", "Remove").split() == [job.id for job in staged]


def test_each_audit_query_finds_a_job_that_failed_to_deliver(slurm, user, fake):
    job = slurm.run("--stage-out=a,to=s3://bucket/a", "--stage-out=b,to=b", script=writes("b"),
                    status=STAGE_OUT_FAILED)
    assert "out=failed" in final_token(job)
    ((_, block),) = manual.blocks("audit.md", "Queries")
    by_user, *by_job = (query.replace("s3://results", "s3://bucket")
                        for query in block.splitlines() if not query.startswith("#"))
    assert by_job
    for query in by_job:  # sacct leaves out a job that was submitted in this very second.
        wait_until(lambda: f"\n{job.id}|alice|" in "\n" + user.run("bash", "-c", query).stdout,
                   f"{query} to find the job")
    assert "alice" in user.run("bash", "-c", by_user).stdout
