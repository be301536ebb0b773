"""One job's accidents hold up neither root's work nor other users."""

import ctypes
import fcntl
import os
import time
from pathlib import Path

import pytest
from sandbox import layout
from sandbox.process import wait_until
from support.cache import agent_of, cached
from support.shell import STAGE_IN_FAILED, says, writes
from support.slurm import directories, until_exists, wait_until_clean

PIDFD_GETFD, AGENT_ROOT_FD = 438, 4


def helper_that(user, command, does):
    """A site's helper= that runs some shell first, in one command."""
    path = user.write("helper", f"""#!/bin/sh
if [ "$1" = {command} ]; then {does}; fi
exec {layout.SSTAGE} "$@"
""", mode=0o755)
    return f"helper={path}"


def test_the_epilog_waits_for_a_sweep_that_is_looking_at_its_record(own_slurm, user):
    job = own_slurm().start("--stage-chdir", then=until_exists("go"))
    (path,) = (job.node.scratch / "records").iterdir()
    with path.open() as record:
        user.write("go", "")
        fcntl.flock(record, fcntl.LOCK_EX)
        time.sleep(1.5)
    wait_until_clean(job)


@pytest.mark.parametrize("name", ["job.json", "journal"])
def test_a_fifo_in_place_of_the_jobs_own_files_blocks_nothing(own_slurm, name):
    slurm = own_slurm(plugin_arguments=("keep=1s",))
    job = slurm.submit("--stage-out=a", script=(
        f'{writes("a")}cd "$STAGE_DIR/.."; rm {name}; mkfifo {name}')).wait(60)
    wait_until(lambda: slurm.run() and not directories(job), "the directory to be removed")


def test_a_slow_clean_up_that_fails_is_not_repeated_by_the_next_sweep(own_slurm, user):
    slurm = own_slurm(plugin_arguments=(
        helper_that(user, "tidy", f"echo >>{user.dir}/tries; sleep 3; exit 1"),))
    (record,) = (slurm.run("--stage-chdir").node.scratch / "records").iterdir()
    wait_until(lambda: record.stat().st_mtime > time.time(), "the record to be put off")
    slurm.run()
    slurm.run()
    assert user.read("tries") == "\n"


def test_a_clean_up_that_hangs_does_not_hold_up_the_sweep(own_slurm, user):
    hang = f"touch {user.dir}/$(basename $2); until [ -e {user.dir}/go ]; do sleep 0.2; done"
    slurm = own_slurm(plugin_arguments=(
        helper_that(user, "tidy", f'if [ "$3" = expired ]; then {hang}; fi'),))
    jobs = [slurm.run("--stage-out=a", script=f"{writes('a')}exit 1", status=1) for _ in range(2)]
    records_dir = jobs[0].node.scratch / "kept"
    wait_until(lambda: len(list(records_dir.iterdir())) == 2, "both jobs' outputs to be kept")
    for record in records_dir.iterdir():
        os.utime(record, (0, 0))
    slurm.run()
    for record in records_dir.iterdir():
        user.wait_for(record.name)
    user.write("go", "")
    wait_until(lambda: not any(map(directories, jobs)), "the outputs to expire")


def test_a_plain_job_takes_no_variables_from_a_scratch_that_users_can_write(own_slurm, user):
    scratch = user.mkdir("scratch")
    slurm = own_slurm(plugin_arguments=(f"scratch={scratch}",))
    user.write("scratch/jobs/stale/launch", "VSTAGE_DIR=stale\0G\0")
    user.mkdir("scratch/running")
    slurm.run(script=f"""ln -s stale {scratch}/running/$SLURM_JOB_ID
                         srun sh -c 'test -z "$STAGE_DIR"' """)


def test_a_script_cannot_enter_stage_dir_on_a_node_without_the_plugin(own_slurm):
    slurm = own_slurm()
    job = slurm.submit("--hold", "--stage-chdir", script='cd "$STAGE_DIR"')
    (slurm.cluster.directory / "plugstack.conf").write_text("")
    slurm.cluster.admin("scontrol", "release", job.id)
    assert job.wait().state == "FAILED" and "not-on-this-node" in job.log


@pytest.mark.parametrize("options, name, complaint", [
    ((), "${SLURM_JOB_ID}0.0.abc", "does not name a directory of this job"),
    ((), "77_1.0.abc", "does not name a directory of this job"),
    ((), "77_1.0.78-abc", "does not name a directory of this job"),
    ((), "$SLURM_JOB_ID.0.a/../abc", "does not name a directory of this job"),
    (("--stage-chdir",), "$SLURM_JOB_ID.0.abc", "already has the directory"),
])
def test_a_step_gets_no_directory_under_another_name(own_slurm, options, name, complaint):
    job = own_slurm().run(*options, script=f"SSTAGE_MEMBER={name} srun true",
                          status=STAGE_IN_FAILED)
    assert says(job.log, complaint) and not list(job.node.scratch.glob("*/*abc"))


def test_an_array_task_gets_its_directory_on_every_node(slurm, user):
    slurm.submit("--array=3-4", "--nodes=2", "--stage-chdir", script=(
        'srun test -d "$STAGE_DIR"; touch "$SLURM_SUBMIT_DIR/ran$SLURM_ARRAY_TASK_ID"'))
    wait_until(lambda: user.exists("ran3") and user.exists("ran4"), "both tasks to run")


def test_the_deadline_ends_the_helpers_children_too(own_slurm, user):
    helper = helper_that(user, "epilog", f"sleep 100 & echo $! >{user.dir}/child; wait")
    own_slurm(plugin_arguments=(helper, "rescue-timeout=2s")).run("--stage-chdir")
    wait_until(lambda: user.exists("child"), "the epilog")
    child = Path("/proc", user.read("child").strip())
    wait_until(lambda: not (child / "cwd").exists(), "the child to end", timeout=20)


def test_only_so_many_of_the_helpers_lines_reach_syslog(own_slurm, user):
    helper = helper_that(user, "epilog", "yes Lchatter | head -n 1234")
    own_slurm(plugin_arguments=(helper,)).run("--stage-chdir")
    wait_until(lambda: b"epilog: 234 more lines" in layout.SYSLOG.read_bytes(), "the note")
    assert layout.SYSLOG.read_bytes().count(b"chatter") == 1000


def test_the_monitor_ends_with_the_agent_though_its_channel_is_still_open(own_slurm):
    job = own_slurm().start("--stage-chdir")
    with open(os.pidfd_open(agent_of(job)), "rb", buffering=0) as agent:
        channel = ctypes.CDLL(None).syscall(PIDFD_GETFD, agent.fileno(), AGENT_ROOT_FD, 0)
    with open(channel, "rb", buffering=0):
        job.cancel()
        wait_until_clean(job)


def test_the_epilog_keeps_to_a_timeout_in_a_file_included_by_the_clusters_name(own_slurm, user):
    helper = helper_that(user, "epilog", f"echo $3 >{user.dir}/seconds")
    own_slurm(plugin_arguments=(helper,), settings={"ClusterName": "Ours"},
              lines=("Include %c.conf",), files={"ours.conf": "PrologEpilogTimeout=40\n"},
              ).run("--stage-chdir")
    assert float(user.read("seconds").split(",")[0]) < 30


def test_the_kernel_would_pick_the_script_before_the_agent(slurm):
    job = slurm.run("--stage-chdir", script="echo scores $(cat /proc/{$$,$PPID}/oom_score_adj)")
    assert "scores 500 " in job.log and "scores 500 500" not in job.log


def test_a_job_that_fits_does_not_wait_for_a_survey(own_slurm, user, fake):
    hang = f"echo $$ >{user.dir}/survey; until [ -e {user.dir}/go ]; do sleep 0.2; done"
    slurm = own_slurm(plugin_arguments=(helper_that(user, "survey", hang),))
    fake.put("a", "a")
    caches = slurm.run(*cached("a")).node.scratch / "cache"
    user.wait_for("survey")
    slurm.start("--stage-in=s3://bucket/a")
    assert not list(caches.glob("*.stuck"))
    user.write("go", "")


def test_the_epilogs_helper_is_closed_to_its_user_from_the_start(own_slurm, user):
    source = user.write("helper.c", f"""
        #include <stdio.h>
        #include <string.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        int main(int count, char **words) {{
            if (strcmp(words[1], "tidy") == 0)
                dprintf(1, "L{user.base.name} dumpable=%d\\n", prctl(PR_GET_DUMPABLE) == 1);
            return execv("{layout.SSTAGE}", words);
        }}""")
    assert user.run("cc", "-o", "helper", source).returncode == 0
    slurm = own_slurm(settings={"KillWait": "1"}, plugin_arguments=(f"helper={user.dir}/helper",))
    job = slurm.start("--stage-out=log,when=always", script=f"{writes('log')}trap '' TERM")
    job.cancel()
    wait_until_clean(job)
    assert (user.dir / "log").stat().st_gid == user.dir.stat().st_gid
    wait_until(lambda: f"{user.base.name} dumpable=0".encode() in layout.SYSLOG.read_bytes(),
               "the helper's word in syslog", timeout=30)


def test_a_rescue_trusts_the_authorities_that_the_job_named(slurm, user, each_bucket):
    user.env["SSL_CERT_FILE"] = user.env.pop("AWS_CA_BUNDLE", "")
    job = slurm.start(f"--stage-out=log,to={each_bucket.url}/log,when=always", script=writes("log"),
                      then="kill -KILL $PPID")
    assert says(job.wait().log, "the epilog goes on") and says(job.log, "log: 1 file")


@pytest.mark.slow
def test_a_cache_whose_survey_hangs_is_passed_over(own_slurm, user, fake):
    helper = helper_that(user, "survey", f"echo >>{user.dir}/surveys; sleep 100")
    slurm = own_slurm(plugin_arguments=(helper,))
    fake.put("a", "a")
    caches = slurm.run(*cached("a")).node.scratch / "cache"
    wait_until((caches / f"{user.user.uid}.stuck").exists, "the survey to time out", timeout=60)
    wait_until_clean(slurm.run(*cached("a"), timeout=25))
    assert user.read("surveys") == "\n"
