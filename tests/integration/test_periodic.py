"""every= on when=always rules."""

import os
import signal
from pathlib import Path

import pytest
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import MIB, noise
from support.nodes import everywhere, own, writes_own
from support.running import Running, landings
from support.shell import USAGE, says, writes
from support.slurm import until_exists

ALWAYS = "when=always,every=1s"
STATE = f"--stage-out=state/,to=s3://bucket/state/,{ALWAYS}"
LATEST = f"--stage-out=latest,to=s3://bucket/latest,{ALWAYS}"
CLOCK = f"--stage-out=clock.log,to=s3://bucket/clock,{ALWAYS}"


def becomes(fake, key, content):
    wait_until(lambda: key in fake.objects and fake.get(key) == content, f"{key} to be as expected")


def pass_a_period(job, fake):
    """A line in an open log of the last rule arrives only with a later push."""
    line = f"{len(fake.record)}\n"
    job.do(f"[ -e clock.log ] || exec 9>clock.log; printf '{line}' >&9")
    wait_until(lambda: "clock" in fake.objects and fake.get("clock").endswith(line.encode()),
               "a push")


@pytest.mark.usefixtures("each_scratch")
def test_changes_and_removals_arrive_while_the_script_runs(user, fake):
    job = Running(user, STATE + ",delete", LATEST)
    job.do(f"{writes('state/1/a')}echo 1 >latest")
    becomes(fake, "latest", b"1\n")
    job.do(f"{writes('state/2/a')}echo 2 >latest; rm -r state/1")
    wait_until(lambda: fake.keys() == ["latest", "state/2/a"], "the first to be removed")
    log = job.end()
    assert landings(fake) == ["state/1/a", "latest", "state/2/a", "latest"]
    assert log.count("stage-out") == 2


@pytest.mark.parametrize("period, ends", [("1s", False), ("1h", True)])
def test_a_checkpoint_stays_until_the_later_rule_names_another(user, fake, period, ends):
    job = Running(user, STATE.replace("1s", period) + ",delete",
                  "--stage-out=latest,to=s3://bucket/latest,when=always")
    job.do(f"{writes('state/1')}echo 1 >latest; sstage push")
    named_then = []

    def note(request, proceed):
        named_then.append(fake.get("latest"))
        return proceed()

    fake.on("DeleteObject*", note)
    job.do(f"{writes('state/2')}echo 2 >latest; rm state/1")
    wait_until(lambda: ends or named_then, "the removal")
    job.end()
    assert named_then == [b"2\n"] and fake.keys() == ["latest", "state/2"]


def test_the_removal_of_a_file_that_the_script_pushed_arrives(user, fake):
    job = Running(user, STATE + ",delete")
    job.do(writes("state/a"))
    becomes(fake, "state/a", b"state/a")
    job.do(f"{writes('state/b')}sstage push; rm state/b")
    wait_until(lambda: fake.keys() == ["state/a"], "the removal")
    job.end()


def test_a_rule_that_does_not_change_costs_no_request(user, fake):
    job = Running(user, STATE, f"--stage-out=beat,{ALWAYS}")
    job.do(writes("state/a"))
    becomes(fake, "state/a", b"state/a")
    requests = len(fake.record)
    for beat in "12":
        job.do(f"printf {beat} >beat")
        wait_until(lambda: user.exists("beat") and user.read("beat") == beat, "a push")
    assert len(fake.record) == requests
    job.end()


def test_a_file_that_is_being_rewritten_waits_with_the_later_rules(user, fake):
    job = Running(user, STATE, LATEST, CLOCK)
    job.do("echo one >state/model; echo one >state/optimizer; echo 1 >latest")
    becomes(fake, "latest", b"1\n")
    job.do("exec 8>state/model; printf tw >&8; echo two >state/optimizer; echo 2 >latest")
    pass_a_period(job, fake)
    assert fake.contents("state/") == {"model": b"one\n", "optimizer": b"one\n"}
    assert fake.get("latest") == b"1\n"
    job.do("echo o >&8; exec 8>&-")
    becomes(fake, "latest", b"2\n")
    assert fake.contents("state/") == {"model": b"two\n", "optimizer": b"two\n"}
    job.end()


def test_a_database_that_stays_open_does_not_hold_up_the_checkpoints(user, fake):
    job = Running(user, STATE)
    job.do("echo one >state/model")
    becomes(fake, "state/model", b"one\n")
    job.do(r"exec 8>state/db; printf 'SQLite format 3\0' >&8; echo two >state/model")
    becomes(fake, "state/model", b"two\n")
    assert fake.keys() == ["state/model"]
    assert says(job.end(), "state/db stays open")


@pytest.mark.parametrize("delay", [0.97, 1.0, 1.03, 1.25])
def test_a_crash_during_a_push_leaves_the_whole_file(user, delay):
    """The delays put the crash close to the moment at which a push looks."""
    user.stage(f"--stage-out=.,to=out/,{ALWAYS}", "--stage-chdir", status=-signal.SIGKILL, script=(
        rf"printf '\0whole' >last; sstage push; exec 9>last; printf '\0to' >&9; echo 1 >other; "
        f"sleep {delay}; kill -9 $$"))
    assert user.read("out/last") == "\0whole"


def test_a_later_rule_for_success_holds_its_file_back(user, fake):
    job = Running(user, STATE, "--stage-out=state/done,to=s3://bucket/state/done")
    job.do(writes("state/done", "state/a"))
    becomes(fake, "state/a", b"state/a")
    assert fake.keys() == ["state/a"]
    job.end()
    assert landings(fake) == ["state/a", "state/done"]


def test_a_log_with_a_period_but_no_when_gets_a_note(user):
    result = user.stage("--stage-out=t.log,every=1m", script=writes("t.log"))
    assert says(result.stderr, "t.log", "when=always")


def test_a_new_binary_file_waits_until_it_is_closed(user, fake):
    job = Running(user, STATE, CLOCK)
    job.do("exec 8>state/model; head -c 100 /dev/zero >&8")
    pass_a_period(job, fake)
    assert fake.keys("state/") == []
    job.do("exec 8>&-")
    becomes(fake, "state/model", bytes(100))
    job.end()


def test_an_earlier_rule_goes_first_though_it_is_not_due(user, fake):
    job = Running(user, "--stage-out=state/,to=s3://bucket/state/,when=always", LATEST, CLOCK)
    job.do(writes("state/a"))
    pass_a_period(job, fake)
    assert fake.keys("state/") == []
    job.do("echo 1 >latest")
    becomes(fake, "latest", b"1\n")
    assert [key for key in fake.landed if key != "clock"] == ["state/a", "latest"]
    job.end()


def test_a_later_rule_that_picks_out_a_file_goes_too_and_last(user, fake):
    fake.on("PutObject", faults.delay(0.3), key="state/a")
    job = Running(user, STATE, "--stage-out=state/latest,to=s3://bucket/state/latest,when=always")
    job.do(writes("state/a", "state/latest"))
    becomes(fake, "state/latest", b"state/latest")
    assert fake.landed == ["state/a", "state/latest"]
    job.end()


@pytest.mark.parametrize("start", [0, 2 * MIB])
@pytest.mark.parametrize("is_input", [False, True])
def test_a_log_on_a_file_system_is_appended_to(user, start, is_input):
    first = b"line\n" * (start // 5 + 1)
    rules = ["--stage-in=log"] * is_input + [f"--stage-out=log,{ALWAYS}"]
    if is_input:
        user.write("log", first)
    job = Running(user, *rules)
    if not is_input:
        job.put("log", first)
    user.wait_for("log")
    with open(user.dir / "log", "rb") as follower:
        for line in ("a", "b"):
            job.do(f"[ -e /dev/fd/9 ] || exec 9>>log; echo {line} >&9")
            wait_until(lambda: user.read("log").endswith(f"\n{line}\n"), "the line")
        job.do("echo c >&9")
        job.end()
        assert follower.read() == first + b"a\nb\nc\n"


@pytest.mark.parametrize("append", ["echo more >>log", "exec 9>>log; echo more >&9"])
def test_a_push_reads_the_old_part_of_a_log_once(user, append):
    def bytes_read():
        return int(Path(f"/proc/{job.process.pid}/io").read_text().split()[1])

    first = b"line\n" * MIB
    job = Running(user, "--stage-out=log,when=always,every=1h")
    job.put("log", first)
    assert job.do("sstage push") == 0
    before = bytes_read()
    assert job.do(f"{append}; sstage push") == 0
    read = bytes_read() - before
    job.end()
    assert len(first) <= read < 2 * len(first)
    assert user.tree()["log"] == first + b"more\n"


def test_a_file_that_is_no_log_is_replaced_though_it_only_grew(user):
    job = Running(user, f"--stage-out=data,{ALWAYS}")
    job.put("data", noise(5000))
    user.wait_for("data")
    with open(user.dir / "data", "rb") as reader:
        job.do("echo more >>data")
        wait_until(lambda: os.path.getsize(user.dir / "data") == 5005, "the longer file")
        assert reader.read() == noise(5000)
    job.end()


def test_a_failure_is_said_once_and_the_push_is_tried_again(slurm, user, fake):
    fake.on("PutObject", faults.denied, key="state/a")
    job = slurm.start(STATE, LATEST, script=writes("state/a", "latest"), then=until_exists("go"))
    wait_until(lambda: "push=failed" in job.comment
               and len(fake.requests("PutObject")) > 1, "two tries, and the token")
    fake.heal()
    becomes(fake, "latest", b"latest")
    user.write("go", "")
    assert job.wait().log.count("a periodic push failed") == 1 and says(job.log, "has succeeded")
    assert landings(fake) == ["state/a", "latest"]


def test_all_nodes_take_part_and_a_rule_can_be_added(slurm, user, fake):
    fake.on("PutObject", faults.delay(0.3), key="state/*")
    job = slurm.start("--nodelist=n1,n2", STATE, then=until_exists("go"), script=(
        f"sstage out {LATEST.partition('=')[2]}\n" + writes_own("state")
        + everywhere("echo 1 >latest", "--nodes=1", "--ntasks=1", "--relative=1")))
    becomes(fake, "latest", b"1\n")
    assert fake.landed[-1] == "latest"
    assert fake.contents() == {**own(["n1", "n2"], "state"), "latest": b"1\n"}
    user.write("go", "")
    assert job.wait().state == "COMPLETED"


@pytest.mark.parametrize("rule, cause", [
    ("--stage-out=a,every=30", "needs a unit"), ("--stage-out=a,every=soon", "such as 30s"),
    ("--stage-out=a,every=0s", "shortest"), ("--stage-in=a,every=1m", "not an option"),
    ("--stage-out=d/,to=d.tar,pack,every=1m", "exclude each other")])
def test_a_period_that_cannot_work_is_refused(user, rule, cause):
    assert says(user.stage(rule, status=USAGE).stderr, cause)
