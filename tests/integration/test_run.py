"""`sstage run`: the life cycle around a command, without the plugin."""

import signal
from pathlib import Path

import pytest
from sandbox import layout
from support.files import named
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, USAGE, says, writes


def test_run_makes_one_private_directory_in_scratch_and_removes_it(user):
    result = user.stage("--stage-out=out/", script='test -d "$STAGE_DIR/out"; echo "$STAGE_DIR"\n'
                        'stat -c %a "$STAGE_DIR/.."')
    stage_dir, mode = result.stdout.split()
    assert Path(stage_dir).is_relative_to(user.scratch) and mode == "700"
    assert user.left_in_scratch() == []


def test_scratch_defaults_to_tmpdir(user):
    result = user.sstage("run", "--stage-chdir", "--", "pwd", env={"TMPDIR": str(user.scratch)})
    assert Path(result.stdout.strip()).is_relative_to(user.scratch)


def test_the_command_has_its_arguments_and_streams_to_itself(user):
    user.write("a", "")
    result = user.sstage("run", "--stage-in=a", "--", "sh", "-c", 'cat; printf "[%s]" "$@"; pwd',
                         "sh", "two words", "--stage-in=b", input="typed ")
    assert result.stdout == f"typed [two words][--stage-in=b]{user.dir}\n"
    assert all(line.startswith("sstage: ") for line in result.stderr.splitlines())


@pytest.mark.parametrize("ending, status", [("exit 42", 42), ("kill -USR1 $$", -signal.SIGUSR1)])
def test_run_ends_as_its_command_did(user, ending, status):
    user.stage("--stage-out=log,when=failure", script=writes("log") + ending, status=status)
    assert user.tree() == named("log")


def test_a_command_that_does_not_exist_is_named(user):
    result = user.sstage("run", "--stage-done=done", "--", "no-such-command", status=127)
    assert says(result.stderr, "no-such-command")
    assert not user.exists("done")


def test_a_script_named_without_its_directory_gets_a_hint(user):
    user.write("job.sh", "#!/bin/sh\n", 0o755)
    assert says(user.sstage("run", "job.sh", status=127).stderr, "./job.sh")


def test_an_output_written_outside_the_stage_directory_gets_a_hint(user):
    result = user.stage("--stage-out=a,to=b", script="touch a", status=STAGE_OUT_FAILED)
    assert says(result.stderr, user.dir / "a", "--stage-chdir")


def test_a_failed_stage_in_runs_nothing_and_leaves_nothing(user):
    user.write("present", "")
    user.stage("--stage-in=present", "--stage-in=absent", script="touch ran",
               status=STAGE_IN_FAILED)
    assert not user.exists("ran")
    assert user.left_in_scratch() == []


def test_all_inputs_move_at_once(user, fake):
    fake.put_all(named("a", "b"))
    downloads = fake.hold("GetObject")
    run = user.start("sstage", *user.run_arguments("--stage-in=s3://bucket/a",
                                                   "--stage-in=s3://bucket/b"))
    downloads.wait(2)
    downloads.release()
    assert user.finish(run).returncode == 0


@pytest.mark.parametrize("arguments", [
    [], ["frobnicate"], ["run"], ["run", "--stage-in=a"], ["run", "--stage-in=a,bad", "--", "true"],
    ["run", "--stage-file=rules.yaml", "--", "true"]], ids=" ".join)
def test_bad_usage_is_64(user, arguments):
    assert user.sstage(*arguments, status=USAGE).stderr


def test_help_names_the_commands(user):
    text = user.sstage("--help").stdout
    assert all(command in text for command in ("run", "cp", "config"))


def test_a_dry_run_prints_what_would_move_and_moves_nothing(user, fake):
    fake.put("in/first", "1")
    result = user.stage("--dry-run", "--stage-in=s3://bucket/in/", "--stage-done=done",
                        "--stage-out=out/,to=s3://bucket/results/", script="touch ran")
    assert "s3://bucket/in" in result.stdout and "s3://bucket/results" in result.stdout
    assert {request.method for request in fake.record} <= {"GET", "HEAD"}
    assert user.tree() == {} and user.left_in_scratch() == []


@pytest.mark.parametrize("separator", [[], ["--"]], ids=["bare", "after --"])
def test_a_dry_run_reads_the_directives_of_a_script(user, separator):
    user.write("my input", "")
    user.write("job.sh", """#!/bin/sh
#SBATCH --time=5 --stage-in="my input"
#SBATCH --stage-out=result.csv # --stage-out=commented
touch ran
#SBATCH --stage-out=too-late
""")
    text = user.sstage("run", "--dry-run", *separator, "job.sh").stdout
    assert "my input" in text and "result.csv" in text
    assert "commented" not in text and "too-late" not in text
    assert not user.exists("ran")


def test_run_works_under_salloc_without_the_plugin(own_slurm, user):
    (node,) = own_slurm(plugin=False).cluster.nodes
    user.scratch = user.mkdir(layout.NODE_DISK / user.base.name)
    user.mkdir(node.outside(user.scratch))
    user.write("in", "in")
    result = user.run("salloc", "sstage", *user.run_arguments(
        "--stage-in=in", "--stage-out=out,to=out-%j",
        script='srun cp "$STAGE_DIR/in" "$STAGE_DIR/out"; echo $SLURM_JOB_ID'))
    assert result.returncode == 0
    assert user.read(f"out-{result.stdout.strip()}") == "in"


def test_the_kernel_would_rather_kill_the_command_than_its_agent(user):
    scores = user.stage(script="cat /proc/self/oom_score_adj /proc/$PPID/oom_score_adj").stdout
    command, agent = map(int, scores.split())
    assert command == 500 > agent
