"""A job that is cut short delivers what is whole, and nothing else."""

import os
import re
import signal

import pytest
from support.fake_s3 import faults
from support.files import named
from support.nodes import everywhere
from support.results import PUSH, Sbatch, SstageRun, round_trip
from support.shell import STAGE_OUT_FAILED, says, writes
from support.slurm import kept

DEAF = "trap '' TERM"
GATE = "--stage-out=gate,to=s3://bucket/gate"


def cancel(job):
    job.cancel()
    return job.wait()


@pytest.fixture(params=["staged in", "pushed"])
def start_with(request, slurm, place):
    """Starts a job whose destination has a good copy of a file. The script runs beside that."""
    def start(name, script, **then):
        rules = round_trip(place, "when=always", tree="run")
        if request.param == "staged in":
            place.put_all({name: b"good"}, "run")
            prepare = "cd run"
        else:
            rules, prepare = rules[1:], f"mkdir run; cd run; printf good >{name}; sstage push"
        return slurm.start(*rules, "--stage-chdir", script=f"{prepare}\n{script}", **then)

    return start


@pytest.mark.parametrize("script, torn", [
    ("exec 3>last.pt; printf ha >&3", b"ha"), ("exec 3<>last.pt; printf ha >&3", b"haod"),
    (f"{DEAF}; exec 3>last.pt; printf 'half of more' >&3", b"half of more")],
    ids=["truncated", "overwritten", "until SIGKILL"])
def test_a_checkpoint_that_was_being_rewritten_does_not_replace_the_good_one(
        user, place, start_with, script, torn):
    """R11"""
    job = cancel(start_with("last.pt", script))
    assert place.contents("run") == {"last.pt": b"good"}
    assert says(job.log, "last.pt") and kept(job)["run/last.pt"] == torn
    user.run("sstage", "recover", job.id)
    assert place.contents("run") == {"last.pt": b"good"}


def test_nor_does_one_that_a_step_on_another_node_was_rewriting(slurm, user, place):
    """R11"""
    place.put_all({"run/last.pt": b"good"})
    rewrite = 'exec 3>run/last.pt; printf ha >&3; touch "$SLURM_SUBMIT_DIR/torn"; exec sleep 600'
    job = slurm.submit("--nodes=2", *round_trip(place, "when=always", tree="run"),
                       script=everywhere(rewrite, "--nodes=1", "--ntasks=1", "--relative=1"))
    user.wait_for("torn")
    job.cancel()
    assert says(job.wait().log, "last.pt") and place.contents("run") == {"last.pt": b"good"}


def test_a_log_that_only_grew_is_delivered_though_it_was_open(user, place, start_with):
    """R11"""
    cancel(start_with("train.log", "exec 3>>train.log; printf ' more' >&3"))
    assert place.contents("run") == {"train.log": b"good more"}


def test_a_checkpoint_that_a_sigterm_handler_finished_is_delivered(user, place, start_with):
    """R11"""
    cancel(start_with(
        "last.pt", "exec 3>last.pt; printf ha >&3\n"
        # A write within 0.25 s of the signal does not show that the writer survived it.
        "trap 'sleep 0.3; printf lves >&3; exec 3>&-; exit 0' TERM",
        then="while :; do sleep 0.2 3>&- || true; done"))
    assert place.contents("run") == {"last.pt": b"halves"}


def test_a_checkpoint_that_was_closed_before_the_signal_is_delivered(user, place, start_with):
    """R11"""
    cancel(start_with("last.pt", "printf better >last.pt; exec 3<last.pt"))
    assert place.contents("run") == {"last.pt": b"better"}


@pytest.fixture(params=["files", "s3"])
def beside_fake(request, user, fake):
    """A destination for a job that also needs the scriptable S3: its URL, and how to read it."""
    if request.param == "files":
        return str(user.dir / "place"), lambda: user.tree("place")
    return "s3://bucket/place", lambda: fake.contents("place/")


def killed_in_stage_out(user, fake, url):
    """The directory of a job whose script succeeded, and whose `result` was still to be sent."""
    upload = fake.hold("PutObject", key="gate", times=1)
    run = user.start("sstage", *user.run_arguments(
        GATE, f"--stage-out=result,to={url}/result", f"--stage-done={url}/done",
        script=writes("gate", "result")))
    upload.wait()
    os.kill(run.pid, signal.SIGKILL)
    user.finish(run)
    (directory,) = user.left_in_scratch()
    return directory


@pytest.mark.parametrize("remains", [b"", bytes(len("result"))], ids=["empty", "zeros"])
def test_an_output_that_a_power_failure_damaged_is_not_delivered(user, fake, beside_fake, remains):
    """R21"""
    url, contents = beside_fake
    directory = killed_in_stage_out(user, fake, url)
    result, journal = directory / "data/result", directory / "journal"
    before = result.stat()
    result.write_bytes(remains)
    os.utime(result, ns=(before.st_atime_ns, before.st_mtime_ns))
    rebooted, count = re.subn(rb"(?m)^(J \S+ )([0-9a-f]+)",
                              lambda line: b"%s%x" % (line[1], int(line[2], 16) ^ 1),
                              journal.read_bytes())
    assert count
    journal.write_bytes(rebooted)

    assert says(user.sstage("recover", directory, status=STAGE_OUT_FAILED).stderr, "--to")
    assert contents() == {}
    user.sstage("recover", directory, "--to=copy")
    assert user.tree("copy")["result"] == remains


def test_without_a_reboot_the_outputs_of_a_killed_agent_are_whole(user, fake, beside_fake):
    """R21"""
    url, contents = beside_fake
    user.sstage("recover", killed_in_stage_out(user, fake, url))
    assert contents()["result"] == b"result" and "done" in contents()


NAMES_ON_TWO_NODES = pytest.mark.parametrize(
    "name, found", [("$NODE", ["n1", "n2"]), ("same", ["same"])], ids=["a file each", "one file"])


@NAMES_ON_TWO_NODES
def test_the_epilogs_of_two_nodes_replace_what_the_job_pushed(slurm, user, name, found):
    """R22"""
    job = slurm.start("--nodelist=n1,n2", "--stage-out=out/,when=always", script=(
        everywhere(f"printf pushed >out/{name}") + "sstage push\n"
        + everywhere(f"printf later >out/{name}") + DEAF))
    cancel(job)
    assert user.tree("out") == dict.fromkeys(found, b"later")


@NAMES_ON_TWO_NODES
def test_so_does_their_recovery(slurm, user, fake, name, found):
    """R22"""
    fake.on("PutObject", faults.denied)
    run = Sbatch(slurm, 2).run(
        "--nodelist=n1,n2", GATE, "--stage-out=out/", status=STAGE_OUT_FAILED,
        steps=[f"touch gate; printf pushed >out/{name}", f"{PUSH} out",
               f"printf later >out/{name}"])
    fake.heal()
    run.recover()
    assert user.tree("out") == dict.fromkeys(found, b"later")


TOUCHES = {
    "sstage cp": ['sstage cp "$STAGE_DIR/out" {}'],
    "chmod after a push": [f"{PUSH} out", "chmod -R g+w {}"],
    "chmod of an old result": ["chmod -R g+w {}"]}
EACH_TOUCH = pytest.mark.parametrize("touch, url", [
    *((touch, "{}/place") for touch in TOUCHES), ("sstage cp", "s3://bucket/place")])


def touching(user, touch, url):
    """The URL, and the steps of a script that touches it and then changes out/a."""
    if touch == "chmod of an old result":
        user.write("place/a", "old")
    url = url.format(user.dir)
    return url, ["printf early >out/a; printf b >out/b",
                 *(step.format(url) for step in TOUCHES[touch]), "printf a >out/a"]


@EACH_TOUCH
def test_the_epilog_delivers_to_a_destination_that_the_job_itself_touched(
        slurm, user, fake, touch, url):
    """R22"""
    url, steps = touching(user, touch, url)
    cancel(slurm.start(f"--stage-out=out/,to={url}/,when=always",
                       "--stage-chdir", script="\n".join([*steps, DEAF])))
    assert user.tree("place") | fake.contents("place/") == named("a", "b")


@EACH_TOUCH
def test_so_does_recover(user, fake, touch, url):
    """R22"""
    url, steps = touching(user, touch, url)
    fake.on("PutObject", faults.denied, key="gate")
    run = SstageRun(user).run(GATE, f"--stage-out=out/,to={url}/", steps=["touch gate", *steps],
                              status=STAGE_OUT_FAILED)
    fake.heal()
    run.recover()
    assert user.tree("place") | fake.contents("place/") == named("a", "b")


@pytest.mark.parametrize("starter", ["srun", "srun --nodes=1 --ntasks=1 --relative=1", "command"])
def test_a_checkpoint_that_another_process_was_writing_does_not_replace_the_good_one(
        slurm, user, starter):
    """R11. Slurm signals a step itself. A child of the script is ended by the agent."""
    user.write("ckpt/last.pt", "good")
    job = slurm.submit(
        "--nodes=2", "--stage-in=ckpt", "--stage-out=ckpt/,when=always,delete", "--stage-chdir",
        script=f"""{starter} bash -c 'exec >ckpt/last.pt; printf half
            : >"$SLURM_SUBMIT_DIR/$SLURM_PROCID.up"; exec sleep 600'; true""")
    user.wait_for("1.up" if starter == "srun" else "0.up")
    user.wait_for("0.up")
    job.cancel()
    assert says(job.wait().log, "ckpt/last.pt", "open") and user.read("ckpt/last.pt") == "good"
