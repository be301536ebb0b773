"""What stays on a node after a job, for how long, and what removes it."""

import contextlib
import os
import signal
import time

import pytest
from sandbox import layout
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import named, tree
from support.shell import STAGE_OUT_FAILED, says, writes
from support.slurm import directories, final_token, kept, wait_until_clean

NOTHING_KEPT = 66


def fail_with_output(slurm, *options):
    return slurm.run("--stage-out=result", *options, script=f"{writes('result')}exit 1", status=1)


def sweep_until(slurm, condition, what):
    """Any job's epilog starts a sweep."""
    wait_until(lambda: slurm.run() and condition(), what)


def test_only_what_a_failed_job_wrote_is_kept_and_only_for_its_owner(slurm, user, other_user):
    user.write("input", "input")
    job = slurm.run("--stage-in=input", "--stage-out=out/", status=1,
                    script=f"{writes('out/a', 'litter')}exit 1")
    wait_until(lambda: kept(job) == named("out/a", "litter"), "the input to be removed")
    assert "Permission denied" in other_user.run("ls", *directories(job)).stderr
    other_user.env |= slurm.cluster.env
    other_user.sstage("recover", job.id, "--to=copy", status=NOTHING_KEPT)
    assert other_user.tree() == {}


def test_kept_outputs_go_when_they_expire_and_not_before(own_slurm, user):
    slurm = own_slurm()
    lasting = fail_with_output(slurm)
    slurm.cluster.set_plugin_arguments("keep=1s")
    brief = fail_with_output(slurm)
    sweep_until(slurm, lambda: not directories(brief), "the outputs to expire")
    assert kept(lasting) == named("result")
    assert says(user.sstage("recover", brief.id, status=NOTHING_KEPT).stderr, "expired")


def test_rescue_dir_takes_the_outputs_so_that_recovery_needs_no_node(own_slurm, user, fake):
    shelter = user.mkdir("shelter")
    slurm = own_slurm(accounting=True, plugin_arguments=(f"rescue-dir={shelter}",))
    fake.on("PutObject", faults.denied)
    job = slurm.run("--stage-out=a,to=s3://bucket/a", "--stage-done=s3://bucket/done",
                    script=writes("a"), status=STAGE_OUT_FAILED)
    (place,) = shelter.iterdir()
    assert tree(place / "data") == named("a") and place.stat().st_mode & 0o777 == 0o700
    assert says(job.log, place, "until")
    wait_until(lambda: "kept=rescue-dir" in final_token(job), "the token to name rescue-dir")
    assert kept(job) == {}

    fake.heal()
    assert "starting a job" not in user.sstage("recover", job.id).stderr
    assert fake.landed == ["a", "done"] and list(shelter.iterdir()) == []


def test_recovery_from_rescue_dir_needs_no_node_without_accounting_either(own_slurm, user):
    job = fail_with_output(own_slurm(plugin_arguments=(f"rescue-dir={user.mkdir('shelter')}",)))
    assert "starting a job" not in user.sstage("recover", job.id, "--to=copy").stderr
    assert user.tree("copy") == named("result")


def test_outputs_in_rescue_dir_expire_too(own_slurm, user):
    shelter = user.mkdir("shelter")
    slurm = own_slurm(plugin_arguments=(f"rescue-dir={shelter}", "keep=1s"))
    job = fail_with_output(slurm)
    assert says(job.log, "moved to rescue-dir")
    sweep_until(slurm, lambda: not directories(job), "the outputs to expire")
    assert list(shelter.iterdir()) == []


def test_outputs_stay_on_the_node_if_rescue_dir_cannot_take_them(own_slurm, other_user):
    job = fail_with_output(own_slurm(plugin_arguments=(f"rescue-dir={other_user.dir}",)))
    assert says(job.log, "the outputs stay on", "Permission denied")
    assert kept(job) == named("result")


def test_the_sweep_cleans_up_jobs_whose_epilog_never_ran_and_spares_running_ones(own_slurm, user):
    slurm = own_slurm()
    running = slurm.start("--stage-out=result", script=writes("result"))
    crashed = slurm.start("--stage-out=result",
                          script=f"{writes('result', 'x')}echo $PPID $$ >pids")
    empty = slurm.start(f"--stage-in={user.write('input', 'input')}")
    plugstack = slurm.cluster.directory / "plugstack.conf"
    plugstack.write_text("")
    for pid in user.read("pids").split():
        os.kill(int(pid), signal.SIGKILL)
    empty.cancel()
    assert kept(crashed.wait()) == named("result", "x") and kept(empty.wait())
    slurm.cluster.set_plugin_arguments()

    def aged_and_swept():
        for record in (running.node.scratch / "records").iterdir():
            with contextlib.suppress(FileNotFoundError):
                os.utime(record, (0, time.time() - 3600))
        return not directories(empty) and says(crashed.log, "kept on")

    sweep_until(slurm, aged_and_swept, "the sweep")
    assert says(crashed.log, f"sstage recover {crashed.id}")
    assert kept(crashed) == named("result", "x")
    assert running.state == "RUNNING" and kept(running) == named("result")
    user.sstage("recover", crashed.id, "--to=copy")
    assert user.tree("copy") == named("result", "x")


@pytest.fixture
def secrets(other_user):
    """Directories of root's and of bob's, and a check that they are as they were."""
    places = [other_user.base / "root", other_user.mkdir("bob")]
    places[0].mkdir()
    (places[0] / "secret").touch(0o600)
    (places[0] / "secret").write_text("top secret")
    other_user.write("bob/secret", "top secret", mode=0o600)

    def describe():
        return [(path, path.lstat().st_ctime_ns) for place in places
                for path in (place, *place.iterdir())]

    before = describe()
    yield places
    assert describe() == before


def links_to(places):
    return "".join(f'ln -s {place} "$STAGE_DIR"/{where}directory{number}\n'
                   f'ln -s {place}/secret "$STAGE_DIR"/{where}file{number}\n'
                   for number, place in enumerate(places) for where in ("", "out/"))


def test_clean_up_follows_no_link(slurm, user, secrets):
    job = slurm.run("--stage-out=out/", script=links_to(secrets))
    wait_until_clean(job)
    assert [path.is_symlink() for path in (user.dir / "out").iterdir()] == [True] * 4


@pytest.mark.parametrize("name", ["data", "journal", "job.json"])
def test_a_link_in_place_of_the_jobs_own_files_is_not_followed(own_slurm, secrets, name):
    slurm = own_slurm(plugin_arguments=("keep=1s",))
    target = secrets[0] if name == "data" else secrets[0] / "secret"
    job = slurm.submit("--stage-out=out/,when=always", script=(
        f'{writes("out/a")}cd "$STAGE_DIR/.."; rm -r {name}; ln -s {target} {name}')).wait()
    sweep_until(slurm, lambda: not directories(job), "the directory to be removed")
    assert "top secret" not in job.log + layout.SYSLOG.read_text(errors="replace")


def test_rescue_and_recovery_expose_nothing_through_links(own_slurm, user, fake, secrets):
    shelter = user.mkdir("shelter")
    slurm = own_slurm(settings={"KillWait": "1"}, plugin_arguments=(f"rescue-dir={shelter}",))
    job = slurm.start("--stage-out=out/,to=s3://bucket/out/,when=always",
                      script=f"{links_to(secrets)}trap '' TERM")
    job.cancel()
    assert says(job.wait().log, "the epilog goes on") and says(job.log, "Permission denied")
    user.sstage("recover", job.id, status=STAGE_OUT_FAILED)
    user.sstage("recover", job.id, "--to=copy")
    assert (user.dir / "copy/out/file0").is_symlink()
    assert b"top secret" not in fake.contents().values()
    assert not any(b"top secret" in path.read_bytes() for path in user.dir.rglob("*")
                   if path.is_file() and not path.is_symlink())
