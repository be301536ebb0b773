"""What becomes of a file at the destination when the script removes its copy."""

import re

import pytest
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import named
from support.nodes import everywhere, on
from support.results import PUSH, Sbatch, SstageRun, round_trip
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, USAGE, says
from support.slurm import wait_until_clean

ORIGINAL = named("same", "deep/same", "changed", "chunk.7", "deep/chunk.8")
UPDATE = "cd db; rm chunk.7 deep/chunk.8; printf new >changed; printf added >added"
WRITTEN = {"changed": b"new", "added": b"added"}
UPDATED = named("same", "deep/same") | WRITTEN
ANSWERS = {"--delete": UPDATED, "--delete=no": ORIGINAL | WRITTEN}
FAKE_TRIP = ("--stage-in=s3://bucket/db/,to=db", "--stage-out=db,to=s3://bucket/db/")
EVERY_RUNNER = pytest.mark.parametrize("runner", ["sstage run", "one node", "two nodes"],
                                       indirect=True)


@pytest.fixture
def db(place):
    place.put_all(ORIGINAL, "db")
    return place


@pytest.fixture
def fake_db(fake):
    fake.put_all({f"db/{name}": content for name, content in ORIGINAL.items()})
    return fake


def files_in(fake):
    return {name: data for name, data in fake.contents("db/").items() if not name.endswith("/")}


def marker(place):
    return f"--stage-done={place.url}/done"


def lines_about_the_option(log):
    return re.findall(r"sstage: .*\bdelete\b.*", log)


# delete


def test_delete_removes_what_was_staged_in_or_pushed_and_nothing_else(runner, db):
    """R2"""
    runner.run(*round_trip(db, "delete"), marker(db), steps=[
        "printf pushed >db/pushed", "sstage push db", lambda: db.put_all(named("foreign"), "db"),
        f"{UPDATE}; rm pushed"])
    assert db.contents("db") == UPDATED | named("foreign") and "done" in db.contents()


def test_delete_spares_a_file_that_someone_replaced_meanwhile(runner, db):
    edit = {"chunk.7": b"CHUNK.7"}
    runner.run(*round_trip(db, "delete"), steps=[lambda: db.put_all(edit, "db"), UPDATE],
               status=(0, STAGE_OUT_FAILED))
    assert edit.items() <= db.contents("db").items() and says(runner.log, "chunk.7")


def test_delete_does_not_mind_a_file_that_is_gone_already(runner, db):
    runner.run(*round_trip(db, "delete"), steps=[lambda: db.remove("db/chunk.7"), UPDATE])
    assert db.contents("db") == UPDATED


@pytest.mark.parametrize("side", ["in", "out"])
def test_delete_spares_what_a_rule_excludes(user, db, side):
    rules = [rule + ",exclude=chunk.7" * rule.startswith(f"--stage-{side}")
             for rule in round_trip(db, "delete")]
    SstageRun(user).run(*rules, steps=["touch db/chunk.7", UPDATE])
    assert db.contents("db") == UPDATED | named("chunk.7")


@pytest.mark.parametrize("option", ["", ",delete"])
def test_a_tree_that_goes_elsewhere_removes_nothing_at_either_end(user, db, option):
    db.put_all(named("chunk.7"), "copy")
    SstageRun(user).run(f"--stage-in={db.url}/db/", f"--stage-out=db,to={db.url}/copy/{option}",
                        steps=[UPDATE])
    assert db.contents("db") == ORIGINAL and db.contents("copy") == UPDATED | named("chunk.7")


def test_delete_comes_after_the_writes_and_before_the_next_rule_with_no_listing(runner, fake_db):
    runner.run(FAKE_TRIP[0], f"{FAKE_TRIP[1]},delete", "--stage-out=next,to=s3://bucket/next",
               steps=[fake_db.record.clear, f"touch next; {UPDATE}"])
    assert files_in(fake_db) == UPDATED and not fake_db.requests("List*")
    removals = fake_db.requests("DeleteObject*")
    (following,) = fake_db.requests("PutObject", "next")
    assert (max(write.answered for write in fake_db.requests("PutObject", "db/*"))
            < min(removal.arrived for removal in removals))
    assert max(removal.answered for removal in removals) < following.arrived


@EVERY_RUNNER
@pytest.mark.parametrize("option", ["delete", "delete=all"])
@pytest.mark.parametrize("refused", ["PutObject", "DeleteObject*"])
def test_a_rule_that_failed_has_removed_nothing_and_recover_spares_unchanged_inputs(
        runner, fake_db, option, refused):
    runner.run(FAKE_TRIP[0], f"{FAKE_TRIP[1]},{option}", status=STAGE_OUT_FAILED,
               steps=[lambda: fake_db.on(refused, faults.denied), UPDATE])
    assert ORIGINAL.keys() <= files_in(fake_db).keys()
    fake_db.heal()
    runner.recover()
    assert files_in(fake_db) == UPDATED


@pytest.mark.parametrize("option", ["delete", "delete=all"])
def test_a_rule_that_is_not_due_removes_nothing(user, db, option):
    run = SstageRun(user).run(*round_trip(db, option), steps=[UPDATE, "exit 3"], status=3)
    run.recover("--to=copy")
    assert db.contents("db") == ORIGINAL


def test_the_epilog_removes_what_the_script_removed(slurm, db):
    job = slurm.start(*round_trip(db, "when=always", "delete"), "--stage-chdir",
                      script=f"{UPDATE}; trap '' TERM")
    job.cancel()
    job.wait()
    assert db.contents("db") == UPDATED


def test_a_file_that_one_node_removed_goes_though_another_has_it_unchanged(slurm, db):
    slurm.run("--nodelist=n1,n2", *round_trip(db, "delete"), script=on("n2", UPDATE))
    assert db.contents("db") == UPDATED


def test_a_file_that_one_node_removed_and_another_changed_is_not_lost(slurm, db):
    job = slurm.submit("--nodelist=n1,n2", *round_trip(db, "delete"), script=(
        on("n1", "rm db/changed") + on("n2", "printf new >db/changed"))).wait()
    assert (job.exit_status, db.contents("db")["changed"]) in [(0, b"new"),
                                                               (STAGE_OUT_FAILED, b"changed")]


@pytest.mark.parametrize("option", ["", "delete", "delete=all"])
def test_another_nodes_share_of_a_split_input_does_not_count_as_removed(slurm, db, option):
    stage_in, stage_out = round_trip(db, option)
    slurm.run("--nodes=2", f"{stage_in},split", stage_out,
              script=everywhere("[ ! -e db/changed ] || printf new >db/changed"))
    assert db.contents("db") == ORIGINAL | {"changed": b"new"}


# delete=no and delete=all


def test_delete_no_leaves_the_originals_without_a_word(runner, db):
    runner.run(*round_trip(db, "delete=no"), steps=[UPDATE])
    assert db.contents("db") == ORIGINAL | WRITTEN and not says(runner.log, "chunk.7")


def test_delete_all_removes_whatever_else_is_below_the_destination(runner, db):
    neighbours = db.put_all(named("db-old/a", "db.txt"))
    runner.run(*round_trip(db, "delete=all"),
               steps=[lambda: db.put_all(named("foreign", "other/foreign"), "db"), UPDATE])
    assert db.contents() == {f"db/{name}": data for name, data in UPDATED.items()} | neighbours


def test_delete_all_leaves_the_files_of_every_node(slurm, db):
    slurm.run("--nodelist=n1,n2", f"--stage-out=db/,to={db.url}/db/,delete=all",
              script=everywhere("printf $NODE >db/$NODE"))
    assert db.contents("db") == named("n1", "n2")


def test_delete_all_leaves_what_the_jobs_other_rules_send(runner, db):
    runner.run(f"--stage-out=first,to={db.url}/db/first",
               f"--stage-out=db/,to={db.url}/db/,delete=all",
               f"--stage-out=db/READY,to={db.url}/db/READY", f"--stage-done={db.url}/db/done",
               steps=["touch first db/a db/READY"])
    assert sorted(db.contents("db")) == ["READY", "a", "done", "first"]


@pytest.mark.parametrize("destination", ["s3://bucket", "s3://bucket/", "~", "~/", ".", "../work/"])
def test_delete_all_is_refused_for_a_bucket_a_home_and_the_working_directory(
        user, fake, destination):
    fake.put_all(named("precious"))
    for directory in (user.dir, user.home):
        user.write(directory / "precious", "precious")
    run = SstageRun(user).run(f"--stage-out=out/,to={destination},delete=all",
                              steps=[f"touch out/a {user.dir}/ran"],
                              status=(USAGE, STAGE_IN_FAILED))
    assert says(run.log, "delete=all")
    assert fake.contents() == user.tree() == user.tree(user.home) == named("precious")


def test_delete_all_is_refused_for_a_destination_that_array_tasks_share(slurm, user, db):
    def sbatch(destination):
        return user.run("sbatch", "--wait", "--array=1-2", "--stage-chdir", "--wrap=touch out/a",
                        f"--stage-out=out/,to={db.url}/{destination}/,delete=all")

    result = sbatch("db")
    messages = result.stderr + b"".join(user.tree().values()).decode()
    assert result.returncode and "delete=all" in messages and db.contents("db") == ORIGINAL
    assert sbatch("db/%a").returncode == 0
    assert db.contents("db") == ORIGINAL | {"1/a": b"", "2/a": b""}


# With no option


@pytest.mark.parametrize("removed", ["db", "lone"])
def test_the_original_of_a_whole_input_stays(runner, db, removed):
    db.put_all(named("lone"))
    before = db.contents()
    runner.run(f"--stage-in={db.url}/db/", f"--stage-in={db.url}/lone",
               f"--stage-out=.,to={db.url}/", steps=[f"rm -r {removed}; printf result >result"])
    assert db.contents() == before | named("result")


def test_the_originals_of_a_whole_top_level_directory_stay(runner, db):
    db.put_all(named("lone"))
    before = db.contents()
    runner.run(f"--stage-in={db.url}/,to=.", f"--stage-out=.,to={db.url}/",
               steps=["rm -r db; printf result >result"])
    assert db.contents() == before | named("result")


def test_the_originals_of_files_and_directories_in_the_working_directory_stay(runner, user):
    before = user.write_all(named("lone", "other", "db/a"))
    runner.run("--stage-in=.", "--stage-out=.", steps=["rm -r lone db; printf result >result"])
    assert user.tree() == before | named("result")


def test_a_tree_within_the_working_directory_raises_the_question(runner, user):
    user.write_all(ORIGINAL, "db")
    runner.run("--stage-in=.", "--stage-out=.", steps=[UPDATE], status=STAGE_OUT_FAILED)
    assert user.tree("db") == ORIGINAL and says(runner.log, "chunk.7")
    runner.recover("--delete")
    assert user.tree("db") == UPDATED


def ask(runner, db):
    """A job that ends with the question."""
    runner.run(*round_trip(db), marker(db), steps=[UPDATE], status=STAGE_OUT_FAILED)
    assert db.contents("db") == ORIGINAL and "done" not in db.contents()


@EVERY_RUNNER
@pytest.mark.parametrize("answer", ANSWERS)
def test_files_removed_from_a_tree_that_remains_fail_the_job_until_recover_is_told(
        runner, db, answer):
    """R2"""
    ask(runner, db)
    assert says(runner.log, "chunk.7") and says(runner.log, "chunk.8")
    assert re.search(r"(?<!-)\bdelete\b", runner.log)
    for command in ("--delete(?!=)", "--delete=no"):
        assert re.search(rf"sstage recover {re.escape(str(runner.name))} {command}", runner.log)

    assert says(runner.recover(status=STAGE_OUT_FAILED).stderr, "--delete")
    assert db.contents("db") == ORIGINAL and "done" not in db.contents()
    runner.recover(answer)
    assert db.contents("db") == ANSWERS[answer] and "done" in db.contents()


@pytest.mark.parametrize("nodes", [1, 2])
def test_the_question_is_settled_from_rescue_dir_too(own_slurm, user, db, nodes):
    rescue = user.mkdir("rescue")
    runner = Sbatch(own_slurm(nodes=nodes, plugin_arguments=(f"rescue-dir={rescue}",)), nodes)
    for answer in ("--delete=no", "--delete"):
        ask(runner, db)
        wait_until(lambda: len(list(rescue.glob("*/data"))) == nodes, "the outputs to move")
        runner.recover(answer)
        assert db.contents("db") == ANSWERS[answer] and "done" in db.contents()
        assert not any(rescue.iterdir())
        db.put_all(ORIGINAL, "db")
        for name in ("db/added", "done"):
            db.remove(name)


@EVERY_RUNNER
def test_an_answer_that_could_not_be_carried_out_can_be_given_again(runner, fake_db):
    """Whatever the first recovery cleared from scratch does not count as removed either."""
    runner.run(*FAKE_TRIP, steps=[UPDATE], status=STAGE_OUT_FAILED)
    fake_db.on("DeleteObject*", faults.denied)
    runner.recover("--delete", status=STAGE_OUT_FAILED)
    fake_db.heal()
    runner.recover("--delete")
    assert files_in(fake_db) == UPDATED


def test_recover_deletes_no_file_that_someone_replaced_since_the_question(slurm, user, db):
    ask(runner := Sbatch(slurm, 1), db)
    edit = db.put_all({"chunk.7": b"CHUNK.7"}, "db")
    result = user.run("sstage", "recover", runner.name, "--delete")
    assert result.returncode in (0, STAGE_OUT_FAILED)
    assert (edit | named("same", "deep/same")).items() <= db.contents("db").items()


def test_a_removal_on_one_of_two_nodes_raises_the_question(slurm, user, db):
    job = slurm.run("--nodelist=n1,n2", *round_trip(db), script=on("n2", UPDATE),
                    status=STAGE_OUT_FAILED)
    assert db.contents("db") == ORIGINAL and says(job.log, "chunk.7")
    user.sstage("recover", job.id, "--delete")
    assert db.contents("db") == UPDATED
    for node in slurm.cluster.nodes:
        wait_until_clean(job, node)


@pytest.mark.parametrize("when, steps, status", [
    ("always", [UPDATE, PUSH, PUSH], 0), ("failure", [UPDATE, "exit 3"], 3)],
    ids=["always", "failure"])
def test_an_always_or_failure_rule_is_sent_and_says_once_that_the_originals_stay(
        runner, db, when, steps, status):
    runner.run(*round_trip(db, f"when={when}"), steps=steps, status=status)
    assert db.contents("db") == ORIGINAL | WRITTEN
    assert len(lines_about_the_option(runner.log)) == 1


def test_files_that_were_only_pushed_stay_and_it_is_said_once(runner, db):
    runner.run(*round_trip(db), steps=[
        "printf pushed >db/pushed", "sstage push db", "rm db/pushed", "sstage push db",
        "printf added >db/added"])
    assert db.contents("db") == ORIGINAL | named("pushed", "added")
    assert len(lines_about_the_option(runner.log)) == 1


def test_sbatch_mentions_delete_when_a_named_tree_goes_back(slurm, db):
    def mentions(*rules):
        return "delete" in slurm.submit("--hold", *rules).sbatch_messages

    assert mentions(*round_trip(db))
    assert not mentions(*round_trip(db, "delete")) and not mentions(*round_trip(db, "delete=no"))
    assert not mentions(f"--stage-in={db.url}/db/", f"--stage-out=db,to={db.url}/copy/")
    assert not mentions("--stage-in=.", "--stage-out=.")
