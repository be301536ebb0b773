"""What sites do to Slurm: wrappers, hidden partitions, namespaces, and other ways to submit."""

import os
import shutil
from pathlib import Path

import pytest
from sandbox import layout
from sandbox.cluster_config import plugstack_conf
from sandbox.job import Job
from sandbox.process import call
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says, writes
from support.site import set_site

# The call that slurmrestd makes. Unlike slurmrestd's own interface, it is the same in each release.
SUBMIT = r"""
#include <slurm/slurm.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **words)
{
    job_desc_msg_t job;
    submit_response_msg_t *answer;
    slurm_init(NULL);
    slurm_init_job_desc_msg(&job);
    job.name = "api";
    job.script = words[1];
    job.work_dir = getcwd(NULL, 0);
    job.std_out = words[2];
    job.user_id = getuid();
    job.group_id = getgid();
    job.environment = (char *[]){"PATH=/usr/bin:/bin"};
    job.env_size = 1;
    if (slurm_submit_batch_job(&job, &answer) != SLURM_SUCCESS)
        return 1;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
    printf("%u", answer->step_id.job_id);
#else
    printf("%u", answer->job_id);
#endif
}
"""


def program(name):
    return Path(shutil.which(name))


def test_a_renamed_sbatch_stages_and_a_renamed_salloc_refuses(slurm, user):
    shutil.copy(program("sbatch"), user.mkdir("bin") / "submit.real")
    shutil.copy(program("salloc"), user.dir / "bin/allocate.real")
    user.write("bin/sbatch", f'#!/bin/sh\nexec {user.dir}/bin/submit.real "$@"\n', 0o755)
    user.env["PATH"] = f"{user.dir}/bin:{user.env['PATH']}"
    slurm.run("--stage-out=a", directives=["--stage-out=b"], script=writes("a", "b"))
    assert (user.read("a"), user.read("b")) == ("a", "b")
    refused = user.run("allocate.real", "--stage-out=a", "true")
    assert refused.returncode and says(refused.stderr, "is an option of sbatch")


@pytest.mark.parametrize("second", ["link", "copy"])
def test_a_plugin_that_is_listed_twice_is_named_and_spares_plain_jobs(own_slurm, user, second):
    slurm = own_slurm()
    queued = slurm.submit("--hold", "--stage-chdir")
    other = slurm.cluster.directory / layout.PLUGIN.name
    {"link": os.symlink, "copy": shutil.copy}[second](layout.PLUGIN, other)
    line = plugstack_conf(())
    (slurm.cluster.directory / "plugstack.conf").write_text(
        line + line.replace(str(layout.PLUGIN), str(other)))
    assert says(slurm.refusal("--stage-chdir"), "listed more than once")
    assert says(user.sstage("config", status=1).stderr, "listed more than once")
    slurm.cluster.admin("scontrol", "release", queued.id)
    assert queued.wait().exit_status == STAGE_IN_FAILED
    assert says(queued.log, "listed more than once")
    slurm.run(script="srun true")


def test_a_step_in_a_hidden_partition_is_ended_before_stage_out(own_slurm, user, fake):
    slurm = own_slurm(lines=("PartitionName=hidden Nodes=ALL Hidden=YES",))
    upload = fake.hold("PutObject")
    # Once its srun is killed, only Slurm knows of the step.
    job = slurm.submit("--partition=hidden", "--stage-out=a,to=s3://bucket/a", script=f"""
        {writes("a")}
        setsid srun sh -c 'echo $$ >pid; exec sleep 600' &
        until [ -s pid ]; do sleep 0.1; done
        kill -KILL -- -$!""")
    upload.wait()
    assert not user.exists(f"/proc/{user.read('pid').strip()}/cwd/pid")
    upload.release()
    assert job.wait().state == "COMPLETED"


def test_a_script_that_asks_for_staging_does_not_run_if_sbatch_never_saw_it(slurm, user):
    prefix = program("sbatch").parents[1]
    call("gcc", user.write("submit.c", SUBMIT), "-o", user.dir / "submit", f"-I{prefix}/include",
         f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lslurm")

    def submit(name, header):
        script = f"#!/bin/sh\n{header}\ntouch {name}\n"
        return slurm.adopt(Job(slurm.cluster, user.run(
            "./submit", script, user.dir / f"{name}.log").stdout))

    asks = submit("asks", "#SBATCH -N1\n\n#SBATCH -t5 --stage-out=a")
    plain = submit("plain", "##SBATCH --stage-in=a\n#SBATCH -t5 # --stage-in=a\n"
                            "#SBATCH --stage-other\ntrue\n#SBATCH --stage-in=a")
    assert (asks.wait().exit_status, plain.wait().exit_status) == (STAGE_IN_FAILED, 0)
    assert says(asks.log, "--stage-out", "slurmrestd", "sstage run")
    assert user.exists("plain") and not user.exists("asks")


NAMESPACES = """
defaults: {base_path: /base, dirs: "/tmp,/local"}
node_confs:
  - nodes: [a, "b[1-3]"]
    options: {dir_confs: [{path: /tmp}, {path: /scratch, tmpfs: true}]}
  - nodes: [c]
    options: {base_path: none}
"""


@pytest.mark.parametrize("node, scratch, is_hidden", [
    ("d", "/local/stage", True), ("d", "/scratch/stage", False), ("b2", "/scratch/stage", True),
    ("b2", "/local/stage", False), ("c", "/local/stage", False)])
def test_config_finds_a_scratch_that_namespace_linux_hides(user, node, scratch, is_hidden):
    set_site(user, f"scratch={scratch}")
    # An older Slurm would refuse NamespaceType, which is the newer name of this.
    with open(user.env["SLURM_CONF"], "a") as file:
        file.write("JobContainerType=namespace/linux\nPrologFlags=Contain\n")
    user.write(user.base / "site/namespace.yaml", NAMESPACES)
    result = user.sstage("config", env={"SLURMD_NODENAME": node}, status=int(is_hidden))
    assert says(result.stderr, "namespace/linux hides") == is_hidden


@pytest.mark.parametrize("command, words", [("squeue", "controller"), ("sacct", "accounting")])
def test_a_question_that_slurm_fails_to_answer_does_not_mean_nothing(slurm, user, command, words):
    user.mounts[program(command)] = program("false")
    told = user.sstage("recover", "9999999", status=STAGE_OUT_FAILED).stderr
    assert says(told, f"cannot ask Slurm's {words}") and "found no" not in told
    told = user.run("sstage", "report", "9999999").stderr
    assert says(told, "cannot ask" if command == "squeue" else "sacct did not answer")
