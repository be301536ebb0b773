"""sstage exec: a command in a running job's $STAGE_DIR."""

import contextlib
import os
import pty
import signal

import pytest
from sandbox.process import wait_until
from support.files import named
from support.shell import USAGE, says, writes
from support.slurm import directories, token, until_exists

CANNOT_ENTER = 69


def inside(user, job, *command, options=(), **more):
    return user.sstage("exec", job.id, *options, "--", *command, **more).stdout


def refusal(user, job_id, *options):
    result = user.sstage("exec", job_id, *options, "--", "echo", "ran", status=CANNOT_ENTER)
    assert result.stdout == ""
    return result.stderr


def start(user, job, *command, **options):
    return user.start("sstage", "exec", job.id, "--", *command, **options)


def test_a_command_runs_where_the_log_says_with_the_jobs_variables_and_mounts(slurm, user):
    user.write_all(named("a", "tree/b"))
    job = slurm.start("--stage-in=a,env=INPUT", "--stage-in=tree,to=view,mount")
    place = directories(job)[0].name + "/data"
    here, variable, own = inside(user, job, "sh", "-c", 'pwd -P; echo $STAGE_DIR; echo $INPUT',
                                 env={"INPUT": "mine"}).split()
    assert here == variable and here.endswith(place) and own == f"{here}/a"
    assert says(job.log, f"$STAGE_DIR is {job.node.name}:{here};", f"sstage exec {job.id}")
    assert inside(user, job, "cat", "a", "view/b", "-", input="typed") == "atree/btyped"
    words = ["$(id)", ":", "", "+two words", "--help", "*"]
    assert inside(user, job, "printf", "[%s]", *words) == "".join(f"[{word}]" for word in words)
    inside(user, job, "sh", "-c", "exit 7", status=7)
    assert says(user.sstage("exec", job.id, "--", "typo", status=127).stderr, "cannot run typo")
    assert user.sstage("exec", job.id, input="cat a").stdout == "a"


def test_output_streams_until_ctrl_c(slurm, user):
    job = slurm.start("--stage-chdir", script="echo one >log",
                      then=f"{until_exists('go')}echo two >>log; exec sleep 600")
    tail = start(user, job, "tail", "-f", "log")
    assert tail.stdout.readline() == "one\n"
    user.write("go", "")
    assert tail.stdout.readline() == "two\n"
    os.killpg(tail.pid, signal.SIGINT)
    assert user.finish(tail, timeout=30).returncode == 128 + signal.SIGINT
    assert job.state == "RUNNING"


def test_the_shell_gets_a_terminal_and_a_redirected_command_does_not(slurm, user):
    job = slurm.start("--stage-chdir")
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as keyboard, open(theirs) as terminal:
        shell = user.start("sstage", "exec", job.id, stdin=theirs, stdout=theirs, stderr=theirs)
        wait_until(lambda: b"$ " in keyboard.read(4096), "the prompt")
        keyboard.write(b"test -t 0 && test $PWD = $STAGE_DIR && exit 5; exit 1\n")
        assert user.finish(shell, timeout=30).returncode == 5
        assert user.finish(start(user, job, "test", "-t", "1", stdin=terminal)).returncode == 1


def test_each_task_of_an_array_is_entered_by_its_own_id(slurm, user):
    array = slurm.submit("--array=1-2", "--stage-chdir", script="""
        echo $SLURM_ARRAY_TASK_ID >task; touch "$SLURM_SUBMIT_DIR/$SLURM_ARRAY_TASK_ID"
        exec sleep 600""")
    for task in (1, 2):
        user.wait_for(str(task))
        assert inside(user, array.task(task), "cat", "task") == f"{task}\n"
    assert says(refusal(user, array.id), "is an array", f"such as {array.id}_")


def test_any_node_is_entered_also_from_another_job(slurm, user):
    job = slurm.start("--nodes=2", "--stage-chdir",
                      script="srun sh -c 'echo $SLURMD_NODENAME >$STAGE_DIR/node'")
    first, second = slurm.cluster.admin("scontrol", "show", "hostnames",
                                        job.field("NodeList")).split()
    assert inside(user, job, "cat", "node") == f"{first}\n"
    assert says(refusal(user, job.id, "--node=elsewhere"), "no node 'elsewhere'")
    user.write("a", "")
    slurm.run("--stage-in=a,env=OUTER", "--ntasks=2", script=f"""
        SLURM_LABELIO=1 sstage exec {job.id} --node={second} -- \\
            sh -c 'cat node; echo $SLURM_JOB_ID ${{OUTER-unset}}' >seen""")
    assert user.read("seen").split() == [second, job.id, "unset"]


def test_only_a_running_staged_job_of_ones_own_is_entered(slurm, user, other_user):
    plain = slurm.start()
    assert says(refusal(user, plain.id), "has no $STAGE_DIR")
    outer = {"STAGE_DIR": str(user.dir)}
    user.sstage("exec", plain.id, "--", "true", env=outer, status=CANNOT_ENTER)
    other_user.env |= slurm.cluster.env
    assert says(refusal(other_user, plain.id), "another user's")
    held = slurm.submit("--hold", "--stage-chdir")
    assert says(refusal(user, held.id), "not running", "PENDING")
    held.cancel()
    assert says(refusal(user, held.id), "not running", "CANCELLED")
    assert says(refusal(user, "999999"), "not in Slurm's queue")


def test_a_job_is_not_entered_while_it_stages(slurm, user, fake):
    fake.put("a", "a")
    download, upload = fake.hold("GetObject"), fake.hold("PutObject", key="b")
    job = slurm.submit("--stage-in=s3://bucket/a", "--stage-out=a,to=s3://bucket/b")
    for transfer in (download, upload):
        transfer.wait()
        assert says(refusal(user, job.id), "staging in or out")
        transfer.release()
    assert job.wait().state == "COMPLETED"


def test_the_scripts_steps_get_all_that_the_job_has(slurm, user):
    job = slurm.start("--stage-chdir", "--cpus-per-task=2", "--mem=400M", then=(
        f"{until_exists('go')}srun --immediate=5 --exclusive --cpus-per-task=2 --mem=400M true"))
    command = start(user, job, "sh", "-c", "echo in; exec sleep 600")
    assert command.stdout.readline() == "in\n"
    user.write("go", "")
    assert job.wait().state == "COMPLETED"
    assert user.finish(command, timeout=30).returncode == 128 + signal.SIGKILL


def test_a_command_that_writes_is_killed_before_stage_out(slurm, user, fake):
    upload = fake.hold("PutObject", key="out/*")
    job = slurm.start("--stage-out=out/,to=s3://bucket/out/", then=until_exists("go"))
    command = start(user, job, "sh", "-c", """
        trap '' TERM HUP; echo >out/a; echo in; while sleep .01; do echo >>out/a; done""")
    assert command.stdout.readline() == "in\n"
    user.write("go", "")
    upload.wait()
    assert user.finish(command, timeout=30).returncode == 128 + signal.SIGKILL
    upload.release()
    assert job.wait().state == "COMPLETED" and fake.landed == ["out/a"]


def test_commands_whose_output_is_not_read_hold_up_neither_stage_out_nor_the_node(slurm, user):
    job = slurm.start("--stage-out=a", script=writes("a"), then=until_exists("go"))
    paged, stopped = (start(user, job, "yes") for _ in range(2))
    assert paged.stdout.readline() == stopped.stdout.readline() == "y\n"
    os.killpg(stopped.pid, signal.SIGSTOP)
    user.write("go", "")
    assert job.wait().state == "COMPLETED" and user.read("a") == "a"
    for command in (paged, stopped):
        assert command.wait(30) == -signal.SIGKILL
        with contextlib.suppress(ProcessLookupError):
            os.killpg(command.pid, signal.SIGCONT)  # srun has a child, which was stopped too.
        assert says(user.finish(command, timeout=30).stderr, "is over", "dropped")


def test_its_end_does_not_make_a_failed_script_look_killed(slurm, user):
    """A file that was closed just before a kill would not replace the copy that was pushed."""
    job = slurm.start("--stage-out=out/,to=results,when=always", "--stage-chdir",
                      script=f"{writes('out/a')}sstage push",
                      then=f"{until_exists('go')}printf new >out/a; exit 3")
    command = start(user, job, "sh", "-c", "echo in; exec sleep 600")
    assert command.stdout.readline() == "in\n"
    user.write("go", "")
    assert job.wait().exit_status == 3 and token(job.comment)["out"] == "ok"
    assert user.tree("results") == {"a": b"new"}
    user.finish(command)


@pytest.mark.parametrize("words", [[], ["job.sh"], ["1", "ls"], ["1_"], ["0"], ["1", "--node"]],
                         ids=str)
def test_bad_usage_shows_the_usage(user, words):
    assert says(user.sstage("exec", *words, status=USAGE).stderr, "usage: sstage exec")
