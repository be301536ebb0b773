"""A job that completes has left the right data, whatever else wrote to its destination."""

import json
import shlex

import pytest
from sandbox.process import wait_until
from support.files import named
from support.results import PUSH, SstageRun, round_trip
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, USAGE, says, writes
from support.slurm import kept, until_exists


def mapped(name, statements):
    """A step with the file mapped as `data`."""
    return "/usr/bin/python3 -ISc " + shlex.quote(
        f"import mmap, os\nfile = open('{name}', 'r+b')\ndata = mmap.mmap(file.fileno(), 0)\n"
        + statements)


def test_a_write_to_a_mapping_that_was_held_across_a_push_is_sent(user, place, each_scratch):
    """R1"""
    SstageRun(user).run(f"--stage-out=a,to={place.url}/a,when=always", steps=[
        "printf 000 >a",
        mapped("a", "data[:] = b'old'; assert not os.system('sstage push'); data[:] = b'new'")])
    assert place.contents() == {"a": b"new"}


@pytest.mark.parametrize("statements", ["data[:] = b'NEW'", "data[:] = data[:].upper()"],
                         ids=["written", "read and then written"])
def test_an_input_that_was_changed_through_a_mapping_is_sent_back(
        user, place, each_scratch, statements):
    """R1"""
    place.put_all({"db/a": b"new"})
    SstageRun(user).run(*round_trip(place), steps=[mapped("db/a", statements)])
    assert place.contents() == {"db/a": b"NEW"}


def test_only_the_checkpoints_that_a_job_kept_come_back_after_a_requeue(slurm, user, place):
    """R3"""
    stage_in, stage_out = round_trip(place, "when=always", "delete", tree="ckpt")
    job = slurm.start(f"{stage_in},optional", stage_out, "--stage-chdir", script="""
        if [ "$SLURM_RESTART_COUNT" ]; then ls ckpt >"$SLURM_SUBMIT_DIR/found"; exit; fi
        mkdir -p ckpt
        for n in {0..9}; do printf $n >ckpt/$n; rm -f ckpt/$((n - 2)); sstage push; done""")
    slurm.requeue(job)
    assert slurm.resume(job).wait().state == "COMPLETED"
    assert user.read("found").split() == ["8", "9"] and place.contents("ckpt") == named("8", "9")


@pytest.mark.parametrize("step", ["chmod +x s", "touch s", "ln s link; rm link"])
def test_an_edit_to_an_original_stays_if_the_script_left_its_content_alone(user, step):
    """R4"""
    user.write("s", "first")
    SstageRun(user).run("--stage-in=.", "--stage-out=.",
                        steps=[step, lambda: user.write("s", "edited")])
    assert user.tree() == {"s": b"edited"}


def test_so_does_an_edit_in_a_named_tree(runner, place):
    """R4"""
    place.put_all({"db/s": b"first"})
    runner.run(*round_trip(place),
               steps=["chmod +x db/s", lambda: place.put_all({"db/s": b"edited"})])
    assert place.contents() == {"db/s": b"edited"}


def test_a_mode_that_the_script_changed_goes_back_if_nobody_edited_the_file(user):
    """R4"""
    path = user.write("s", "first")
    SstageRun(user).run("--stage-in=.", "--stage-out=.", steps=["chmod 755 s"])
    assert path.stat().st_mode & 0o777 == 0o755


def test_a_file_that_both_the_script_and_the_user_changed_fails_the_rule_and_both_survive(
        runner, user, place):
    """R4"""
    place.put_all({"notes.txt": b"first"})
    runner.run(f"--stage-in={place.url}/,to=.", f"--stage-out=.,to={place.url}/",
               "--stage-done=done", status=STAGE_OUT_FAILED,
               steps=["printf script >notes.txt", lambda: place.put_all({"notes.txt": b"user"})])
    assert says(runner.log, "notes.txt") and not user.exists("done")
    runner.recover(status=STAGE_OUT_FAILED)
    runner.recover("--to=copy")
    assert place.contents() == {"notes.txt": b"user"} and b"script" in user.tree("copy").values()


def test_an_unchanged_input_whose_original_was_removed_is_sent(runner, place):
    """R5"""
    place.put_all(named("a", "b"), "db")
    runner.run(*round_trip(place), steps=[lambda: place.remove("db/a")])
    assert place.contents("db") == named("a", "b")


def test_a_pushed_file_that_was_removed_at_the_destination_is_sent_again(runner, place):
    """R5"""
    runner.run(f"--stage-out=db/,to={place.url}/db/,when=always",
               steps=["printf a >db/a; printf b >db/b", PUSH, lambda: place.remove("db/a")])
    assert place.contents("db") == named("a", "b")


def test_two_files_with_one_destination_are_an_error_that_names_both(user, place):
    """R6"""
    run = SstageRun(user).run(
        *(f"--stage-out={name},to={place.url}/run1" for name in ("a.bam", "a.bai")),
        "--stage-done=done", steps=[writes("a.bam", "a.bai")],
        status=(USAGE, STAGE_IN_FAILED, STAGE_OUT_FAILED))
    assert says(run.log, "a.bam", "a.bai") and not user.exists("done")


@pytest.mark.parametrize("option", ["", ",no-clobber"])
def test_two_directories_that_send_different_files_to_one_name_fail_and_lose_neither(
        runner, user, place, option):
    """R6"""
    both = named("train/metrics.json", "eval/metrics.json")
    runner.run(*(f"--stage-out={name}/,to={place.url}/{option}" for name in ("train", "eval")),
               "--stage-done=done", steps=[writes(*both)], status=STAGE_OUT_FAILED)
    assert says(runner.log, *both) and not user.exists("done")
    runner.recover(status=STAGE_OUT_FAILED)
    runner.recover("--to=copy")
    assert set(both.values()) <= {*place.contents().values(), *user.tree("copy").values()}


@pytest.mark.parametrize("option", ["", ",no-clobber"])
def test_two_directories_may_send_equal_files_to_one_name(user, place, option):
    """R6"""
    SstageRun(user).run(
        *(f"--stage-out={name}/,to={place.url}/{option}" for name in ("train", "eval")),
        steps=["printf same | tee train/same >eval/same; printf a >train/a; printf b >eval/b"])
    assert place.contents() == named("same", "a", "b")


def array(slurm, place, script, tasks=4, option=""):
    return slurm.submit(f"--array=1-{tasks}", f"--stage-out=out/,to={place.url}/{option}",
                        "--stage-chdir", script=f"TASK=$SLURM_ARRAY_TASK_ID\n{script}")


def test_of_array_tasks_that_end_together_with_different_files_of_one_name_one_completes(
        slurm, user, place):
    """R7"""
    job = array(slurm, place, 'printf $TASK >out/result.txt; touch "$SLURM_SUBMIT_DIR/$TASK.up"\n'
                + until_exists("go"))
    wait_until(lambda: len(list(user.dir.glob("*.up"))) == 4, "all tasks to start")
    user.write("go", "")
    job.wait()
    winner = int(place.contents()["result.txt"])
    assert job.task(winner).state == "COMPLETED"
    for number in {1, 2, 3, 4} - {winner}:
        task = job.task(number)
        assert task.exit_status == STAGE_OUT_FAILED and says(task.log, "result.txt")
        assert kept(task) == {"out/result.txt": str(number).encode()}


@pytest.mark.parametrize("old", [{}, {"result.txt": b"old"}], ids=["first run", "rerun"])
def test_a_task_does_not_replace_the_file_of_one_that_ended_before(slurm, user, place, old):
    """R7"""
    place.put_all(old)
    job = array(slurm, place, f"[ $TASK = 1 ] || {until_exists('go')}printf $TASK >out/result.txt",
                tasks=2)
    assert job.task(1).wait().state == "COMPLETED"
    user.write("go", "")
    assert job.task(2).wait().exit_status == STAGE_OUT_FAILED
    user.sstage("recover", job.task(2).id, status=STAGE_OUT_FAILED)
    assert place.contents() == {"result.txt": b"1"}


def test_tasks_may_send_equal_files_and_a_new_array_replaces_the_old_results(slurm, place):
    """R7"""
    for run in ("old", "new"):
        job = array(slurm, place, f"printf {run} | tee out/common >out/$TASK").wait()
        assert [job.task(number).state for number in (1, 2, 3, 4)] == ["COMPLETED"] * 4
        assert place.contents() == dict.fromkeys(["common", "1", "2", "3", "4"], run.encode())


def test_a_requeued_task_replaces_its_own_file(slurm, user, place):
    """R7"""
    job = array(slurm, place, tasks=2, option=",when=always", script="""
        printf ${SLURM_RESTART_COUNT:-0} >out/$TASK
        if [ $TASK = 1 -a -z "$SLURM_RESTART_COUNT" ]; then
            sstage push; touch "$SLURM_SUBMIT_DIR/up"; exec sleep 600
        fi""")
    user.wait_for("up")
    job.task(2).wait()
    slurm.requeue(job.task(1))
    assert slurm.resume(job.task(1)).wait().state == "COMPLETED"
    assert place.contents() == {"1": b"1", "2": b"0"}


def test_a_directory_left_empty_beside_undeclared_files_is_missing(runner, user, place):
    """R9"""
    runner.run(f"--stage-out=out/,to={place.url}/", "--stage-done=done",
               steps=[writes("output/result.csv")], status=STAGE_OUT_FAILED)
    assert says(runner.log, "output") and not user.exists("done")
    runner.recover("--to=copy")
    assert b"output/result.csv" in user.tree("copy").values()


@pytest.mark.parametrize("option, step", [("", "true"), (",optional", writes("litter"))],
                         ids=["nothing else is new", "optional"])
def test_an_empty_directory_is_otherwise_no_error(runner, user, option, step):
    """R9"""
    user.write("input", "")
    runner.run("--stage-in=input", f"--stage-out=out/{option}", "--stage-done=done", steps=[step])
    assert user.exists("done")


def test_a_directory_is_not_empty_if_any_node_wrote_to_it(slurm, user):
    """R9"""
    slurm.run("--nodes=2", "--stage-out=out/", script=f"{writes('out/a')}"
              'srun --ntasks-per-node=1 touch "$STAGE_DIR/litter"')
    assert user.read("out/a") == "out/a"


def test_a_script_that_fails_before_writing_leaves_the_good_archive(user, place):
    """R12"""
    rule = f"--stage-out=state/,pack,to={place.url}/state.tar,when=always"
    user.stage(rule, script=writes("state/a"))
    good = place.contents()
    user.stage(rule, script="exit 3", status=3)
    assert place.contents() == good
    place.remove("state.tar")
    user.stage(rule, script="exit 3", status=3)
    assert place.contents() == {}


@pytest.fixture
def marked_input(place):
    place.put_all(named("a", "_DONE"), "in")
    return (f"--stage-in={place.url}/in/,to=data", f"--stage-out=data,to={place.url}/out/",
            f"--stage-done={place.url}/out/_DONE")


def test_an_input_with_the_markers_name_does_not_stand_in_for_a_withheld_marker(
        runner, place, marked_input):
    """R19"""
    runner.run(*marked_input, "--stage-out=missing", steps=[], status=STAGE_OUT_FAILED)
    assert place.contents("out") == named("a")


def test_nor_does_a_push_send_it(runner, place, marked_input):
    """R19"""
    pushed = {}
    runner.run(*marked_input,
               steps=["sstage push data", lambda: pushed.update(place.contents("out"))])
    assert pushed == named("a") and "files" in json.loads(place.contents("out")["_DONE"])


@pytest.mark.parametrize("pushed, last_steps", [("early", []), ("early", [PUSH]), ("result", [])],
                         ids=["at the end", "by a push", "a file that it had pushed"])
def test_a_job_that_overwrites_a_finished_result_removes_its_marker(
        runner, user, place, pushed, last_steps):
    """R20"""
    rules = f"--stage-out=out/,to={place.url}/out/,when=always", f"--stage-done={place.url}/done"

    def complete_another():
        user.stage(*rules, script='printf A >"$STAGE_DIR/out/result"')
        assert "done" in place.contents()

    runner.run(*rules, status=(3, STAGE_OUT_FAILED), steps=[
        f"printf b >out/{pushed}", PUSH, complete_another, "printf B >out/result", *last_steps,
        "exit 3"])
    found = place.contents()
    # A job may also refuse to replace a file that changed since it pushed it.
    if pushed == "early" or found["out/result"] != b"A":
        assert found["out/result"] == b"B" and "done" not in found


def test_an_output_is_no_more_open_than_the_file_that_it_replaces(user):
    for name in ("private", "chosen"):
        user.write(f"out/{name}", "old", mode=0o600)
    user.stage("--stage-out=out/,when=always", "--stage-chdir", script=(
        "echo 1 >out/private; sstage push; echo 2 >out/private\n"
        "echo 1 >out/chosen; chmod 640 out/chosen"))
    assert {path.name: path.stat().st_mode & 0o777 for path in (user.dir / "out").iterdir()} == {
        "private": 0o600, "chosen": 0o640}


@pytest.mark.parametrize("edit, status", [("echo more >>d/db", STAGE_OUT_FAILED),
                                          ("sed -i s/old/new/ d/db", 0)])
def test_a_write_through_a_link_that_leaves_the_rule_does_not_fork_the_file(user, edit, status):
    user.write("real/db", "old")
    (user.mkdir("d") / "db").symlink_to("../real/db")
    result = user.stage("--stage-in=d", "--stage-out=d", "--stage-chdir", script=edit,
                        status=status)
    assert user.read("real/db") == "old" and (user.dir / "d/db").is_symlink() == bool(status)
    assert says(result.stderr, "d/db", "real/db") == bool(status)


def test_delete_all_spares_what_the_input_left_out(user):
    user.write_all({"d/a": b"a", "d/sub/old": b"old"})
    user.stage("--stage-in=d,exclude=sub", "--stage-out=d,delete=all", "--stage-chdir",
               script="mv d/a d/b")
    assert user.tree("d") == {"b": b"a", "sub/old": b"old"}


@pytest.mark.parametrize("name", [".git/index", "__pycache__/m.cpython-311.pyc"])
def test_a_file_that_any_run_rewrites_is_no_conflict(user, name):
    user.write(name, "old")
    user.stage("--stage-in=.", "--stage-out=.", script=(
        f'printf theirs >{name}; cd "$STAGE_DIR"; printf job >{name}; printf 1 >result'))
    assert user.tree() == {name: b"theirs", "result": b"1"}
