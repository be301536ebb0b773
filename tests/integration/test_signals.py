"""Signals reach the script as they would without the plugin, and what it leaves running ends."""

import pytest
from sandbox import cgroups
from sandbox.process import wait_until
from support.shell import says

PROCTRACKS = ["linuxproc", "pgid", *(["cgroup"] if cgroups.available() else [])]

# Real-time signals queue, so one that came twice shows twice. They are taken in order of number.
RECORDER = """
import os, signal, sys
wanted = {signal.SIGUSR1, signal.SIGTERM, 40, 41, 42, 50}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
with open(sys.argv[1], "w", buffering=1) as record:
    print("up", file=record)
    while (number := signal.sigwait(wanted)) != 50:
        print(int(number), file=record)
"""


@pytest.mark.parametrize("proctrack", PROCTRACKS)
def test_the_script_gets_the_same_signals_with_and_without_staging(own_slurm, user, proctrack):
    slurm = own_slurm(proctrack=proctrack, settings={"KillWait": "120"})
    user.write("recorder.py", RECORDER)

    def record(name, *options):
        job = slurm.submit(*options, script=f"echo $PPID $$ >{name}.pids\n"
                                            f"exec python3 recorder.py {name}")

        def wait_for(word):
            wait_until(lambda: user.exists(name) and word in user.read(name).split(), word, 30)

        wait_for("up")
        slurm.cluster.admin("scancel", "--signal=42", job.id)  # For steps only.
        for scope, number in [("--batch", "10"), ("--batch", "40"), ("--full", "41")]:
            slurm.cluster.admin("scancel", scope, f"--signal={number}", job.id)
            wait_for(number)
        job.cancel()
        wait_for("15")
        # Through the agent, if there is one, so that it follows whatever that has passed on.
        parent, script = user.read(f"{name}.pids").split()
        assert user.run("kill", "-50", parent if options else script).returncode == 0
        assert job.wait().state == "CANCELLED"
        return user.read(name).split()

    assert record("staged", "--stage-out=a,optional") == record("plain")


@pytest.mark.parametrize("proctrack", PROCTRACKS)
def test_the_script_starts_with_the_same_signal_mask_and_dispositions(own_slurm, user, proctrack):
    slurm = own_slurm(proctrack=proctrack)
    for name, options in [("plain", []), ("staged", ["--stage-out=a,optional"])]:
        slurm.run(*options, script=f"exec grep -E '^Sig(Blk|Ign|Pnd)' /proc/self/status >{name}")
    assert user.read("staged") == user.read("plain") != ""


def test_a_script_that_handles_a_warning_signal_can_still_succeed(slurm, user):
    job = slurm.start("--stage-out=result", "--stage-done=done", then="wait", script=(
        """sleep 600 & trap 'kill $!; echo saved >"$STAGE_DIR/result"; exit 0' TERM"""))
    slurm.cluster.admin("scancel", "--batch", "--signal=TERM", job.id)
    assert job.wait().state == "COMPLETED"
    assert user.read("result") == "saved\n" and user.exists("done")


WRITER = """trap '' TERM; echo $$ >"$1"; while :; do echo more >>"$STAGE_DIR/out"; sleep 0.05; done
"""


@pytest.mark.parametrize("launcher", ["", "setsid", "srun", "setsid srun"])
def test_what_the_script_left_running_ends_before_stage_out(slurm, user, fake, launcher):
    user.write("writer", WRITER)
    upload = fake.hold("PutObject", key="out")
    job = slurm.submit("--stage-out=out,to=s3://bucket/out", script=(
        f'{launcher} bash writer pid &\nuntil [ -s "$STAGE_DIR/out" ]; do sleep 0.05; done'))
    upload.wait()
    assert not user.exists(f"/proc/{user.read('pid').strip()}/cwd/writer")
    upload.release()
    assert job.wait().state == "COMPLETED"
    assert says(job.log, "ending what the script left running")
    assert set(fake.get("out").split()) == {b"more"}


def test_the_end_of_a_pipe_may_finish_writing(slurm, user):
    slurm.run("--stage-out=sorted", script='exec > >(sort >"$STAGE_DIR/sorted"); echo b; echo a')
    assert user.read("sorted") == "a\nb\n"
