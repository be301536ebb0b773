"""Beside the agents' step, a user's steps, signals and suspension work as without staging."""

import time

import pytest
from sandbox.process import wait_until
from support.nodes import THREE, names, own, writes_own

STEPS = ["", "--exclusive -n3", "--exact -n3 -c1", "--mem=100", "--mem=0", "--export=NONE",
         "--gres=gpu:1", "--gres=gpu:2 --exclusive", "--gpus-per-task=1 -n3", "-N1 -n1 -r2"]
SHOW = ("echo $SLURMD_NODENAME $SLURM_PROCID $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE "
        "$CUDA_VISIBLE_DEVICES")

RECORDER = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {40, 50})
with open(f"{sys.argv[1]}/{os.environ['SLURMD_NODENAME']}", "w", buffering=1) as record:
    print("up", file=record)
    while signal.sigwait({40, 50}) != 50:
        print("warned", file=record)
"""


def test_steps_get_the_same_resources_with_and_without_staging(own_slurm, user):
    slurm = own_slurm(nodes=3, node_settings="Gres=gpu:2",
                      settings={"GresTypes": "gpu", "SrunPortRange": "30000-30200"},
                      files={"gres.conf": "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n"})
    # Slurm 26.05 refuses a step that asks for GPUs one way and inherits another.
    script = "".join(f"echo 'srun {step}'; {'env -u SLURM_GPUS_PER_NODE' * ('gpu' in step)} "
                     f"srun {step} /bin/sh -c '{SHOW}' | sort\n" for step in STEPS)
    for name, options in [("plain", []), ("staged", ["--stage-chdir"])]:
        slurm.run(THREE, "--ntasks-per-node=2", "--gpus-per-node=2", "--mem=1G", *options,
                  script=f'set -o pipefail; exec >"$SLURM_SUBMIT_DIR/{name}"\n{script}')
    assert user.read("staged") == user.read("plain")
    assert "0,1" in user.read("plain")


@pytest.mark.slow
def test_the_warning_signal_reaches_the_same_processes_once(slurm, user):
    """All four jobs run together, since Slurm looks at time limits only twice a minute."""
    user.write("recorder.py", RECORDER)
    jobs = {}
    for scope in ("", "B:"):
        for kind, options in [("plain", []), ("staged", [f"--stage-out=a/,to=out{scope[:1]}/a"])]:
            name = f"{kind}{scope[:1]}"
            user.mkdir(f"{name}/batch")
            jobs[name] = slurm.submit(
                THREE, "--time=60", f"--signal={scope}40@1200", *options,
                script=(writes_own("a") if options else "")
                + f"srun python3 recorder.py {name} &\nexec python3 recorder.py {name}/batch")

    def count(name, word):
        return sum(record.count(word) for record in user.tree(name).values())

    for name, job in jobs.items():
        wait_until(lambda: count(name, b"up") == 4, f"{name} to start")
        slurm.cluster.admin("scontrol", "update", f"JobId={job.id}", "TimeLimit=10")
    for name, job in jobs.items():
        wait_until(lambda: count(name, b"warned") >= (1 if "B" in name else 3), f"{name}'s signal")
        slurm.cluster.admin("scancel", "--signal=50", job.id)
        slurm.cluster.admin("scancel", "--batch", "--signal=50", job.id)
    assert [job.wait().state for job in jobs.values()] == ["COMPLETED"] * 4
    for scope in ("", "B"):
        assert user.tree(f"staged{scope}") == user.tree(f"plain{scope}")
        assert user.tree(f"out{scope}") == own(names(slurm), "a")


def test_a_suspension_longer_than_the_stall_timeout_loses_no_node(own_slurm, fake):
    slurm = own_slurm(nodes=3, plugin_arguments=("stall-timeout=5s",))
    last = names(slurm)[-1]
    upload = fake.hold("PutObject", key=f"a/{last}")
    job = slurm.submit(THREE, "--stage-out=a/,to=s3://bucket/a/", script=writes_own("a"))
    upload.wait()
    slurm.cluster.admin("scontrol", "suspend", job.id)
    until = time.monotonic() + 8  # Slurm takes two seconds to stop a job.
    wait_until(lambda: time.monotonic() > until, "the stall timeout to pass")
    slurm.cluster.admin("scontrol", "resume", job.id)
    upload.release()
    assert job.wait().state == "COMPLETED"
    assert fake.contents() == own(names(slurm), "a")


def test_a_step_that_leaves_its_number_of_tasks_to_slurm_starts(slurm, user):
    slurm.run("--nodes=2", "--cpus-per-task=2", "--stage-chdir",
              script='srun --immediate=10 --cpus-per-task=2 echo ran >"$SLURM_SUBMIT_DIR/seen"')
    assert user.read("seen") == "ran\nran\n"
