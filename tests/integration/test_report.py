"""sstage report. Small jobs are real; the large array and the users come from a stand-in sacct."""

import json
import subprocess

import pytest
from sandbox.process import wait_until
from support.shell import USAGE, says, writes
from support.slurm import final_token

TOKEN = ("stage{in=ok,in_files=2,in_bytes=1048576,in_secs=1.0,"
         "out=ok,out_files=1,out_bytes=1024,out_secs=1.0}")


def report(user, *words):
    return json.loads(user.sstage("report", "--json", *words).stdout)


def with_accounting(user, rows, *words):
    """The report if sacct has these rows: id, user, state, elapsed time, AdminComment, Comment,
    and perhaps name and exit code."""
    user.write("rows", "".join("\t".join(row) + "\t" * (10 - len(row)) + "\n" for row in rows))
    user.write("sacct", """#!/bin/bash
        for word; do [[ $word == --delimiter=* ]] && mark=${word#*=}; done
        echo "$@" >asked; sed "s/\\t/$mark/g" rows""", 0o755)
    # sstage prefers Slurm's own directory to PATH, so the stand-in is mounted there, for it alone.
    script = """mount --bind sacct "$(command -v sacct)"
        mount --bind /bin/false "$(command -v squeue)"
        exec setpriv --reuid="$0" --regid="$0" --clear-groups sstage report "$@" """
    return subprocess.check_output(
        ["unshare", "--mount", "sh", "-ec", script, str(user.user.uid), *words], cwd=user.dir,
        env=user.env, text=True)


def test_an_array_is_reported_with_its_failed_tasks_and_what_was_kept(slurm, user):
    user.write("a", "12345")
    job = slurm.submit("--array=1-3", "--comment=a|b", "--stage-in=a", "--stage-out=b,to=b-%a",
                       script=f"{writes('b')}[ $SLURM_ARRAY_TASK_ID = 1 ]").wait()
    for task in (1, 2, 3):
        final_token(job.task(task))
    text = user.sstage("report", job.id).stdout
    assert "3 jobs, 2 failed" in text and "--array=2-3\n" in text
    assert f"sstage recover {job.id}" in text
    found = report(user, job.id)
    assert [found["total"][key] for key in ("in_files", "in_bytes", "out_files")] == [3, 15, 1]
    assert [(task["state"], task["out"], task.get("kept")) for task in found["jobs"]] == [
        ("COMPLETED", "ok", None), *(("FAILED", "kept", job.task(n).node.name) for n in (2, 3))]
    assert [task["id"] for task in report(user, f"{job.id}_2")["jobs"]] == [f"{job.id}_2"]
    users = report(user, "--since=now-1hour", "--user=alice")["users"]
    assert list(users) == ["alice"] and users["alice"]["in_bytes"] >= 15


def test_waiting_tasks_have_not_failed_and_cancelled_ones_have(slurm, user):
    tasks = [n for n in range(1, 200) if n % 3]
    job = slurm.submit("--hold", f"--array={','.join(map(str, tasks))}", "--stage-chdir")
    found = report(user, job.id)
    assert (found["total"]["jobs"], found["failed_tasks"]) == (len(tasks), "")
    job.cancel()
    wait_until(lambda: job.accounted("State").startswith("CANCELLED"), "accounting to know")
    found = report(user, job.id)
    assert found["failed_tasks"] == ",".join(f"{n}-{n + 1}" for n in range(1, 198, 3)) + ",199"
    assert found["total"]["failed"] == len(tasks)


def test_a_job_is_reported_without_accounting(own_slurm, user):
    user.write("a", "12345")
    job = own_slurm().run("--stage-in=a")
    (found,) = report(user, job.id)["jobs"]
    assert (found["state"], found["in"], found["in_bytes"]) == ("COMPLETED", "ok", 5)
    assert says(user.sstage("report", "--since=today", status=1).stderr, "needs accounting")


def test_5000_tasks_are_summed_and_only_the_failed_ones_listed(user):
    states = {7: "FAILED", 100: "TIMEOUT", 101: "CANCELLED by 0", 102: "OUT_OF_MEMORY",
              5000: "NODE_FAIL"}
    rows = [(f"9_{n}", "alice", states.get(n, "COMPLETED"), "00:00:10", TOKEN, "stage{in_bytes=1}")
            for n in range(5000, 0, -1)]
    text = with_accounting(user, rows, "9")
    assert len(text.splitlines()) < 15 and "--array=7,100-102,5000\n" in text
    assert "5000 jobs, 5 failed" in text and "(20% staging)" in text and "MiB/s" in text
    found = json.loads(with_accounting(user, rows, "9", "--json"))
    assert len(found["jobs"]) == 5000 and found["total"]["in_bytes"] == 5000 << 20


def test_tasks_that_never_started_are_counted_one_by_one(user):
    rows = [("9_[2-3,7-11:2%4]", "alice", "CANCELLED by 0", "00:00:00", "", ""),
            ("9_1", "alice", "FAILED", "00:00:10", TOKEN, ""),
            ("9_[20-21]", "alice", "PENDING", "00:00:00", "", "")]
    text = with_accounting(user, rows, "9")
    assert "8 jobs, 6 failed" in text and "--array=1-3,7,9,11\n" in text


def test_a_time_range_is_summed_by_user_over_staged_jobs(user):
    rows = [("1", "bob", "COMPLETED", "1-00:00:02", TOKEN, ""),
            ("2", "alice", "FAILED", "00:00:10", "", f"mine|{TOKEN}"),
            ("3", "bob", "COMPLETED", "00:00:10", TOKEN, ""),
            ("4", "carol", "COMPLETED", "00:00:10", "", "")]
    users = json.loads(
        with_accounting(user, rows, "--since=2027-01-01", "--until=2027-02-01", "--json"))["users"]
    assert {name: (sums["jobs"], sums["failed"], sums["script_secs"])
            for name, sums in users.items()} == {"alice": (1, 1, 8), "bob": (2, 0, 86408)}
    assert "--starttime=2027-01-01 --endtime=2027-02-01 --allusers" in user.read("asked")
    lines = with_accounting(user, rows, "--user=alice,bob").splitlines()
    assert [line.split()[:3] for line in lines[1:3]] == [["alice", "1", "1"], ["bob", "2", "0"]]


def test_the_jobs_of_via_are_one_whichever_is_named(slurm, user):
    """Task 1 is delivered, 2 is skipped, 3 cannot be fetched and 4 cannot be delivered."""
    user.write("a", "12345")
    held = ("--array=1-4", "--hold")
    own = slurm.submit(*held, "--stage-in=a")
    fetch = slurm.submit(*held, f"-Jsstage-in.{own.id}", script="[ $SLURM_ARRAY_TASK_ID != 3 ]")
    deliver = slurm.submit(*held, f"-Jsstage-out.{own.id}",
                           script="ends=(- 0 0 74 75); exit ${ends[$SLURM_ARRAY_TASK_ID]}")
    user.write("spool/tasks/4/waiting", "")
    tidy = slurm.submit("--hold", f"-Jsstage-tidy.{own.id}", f"--chdir={user.dir}/spool")
    for task in (2, 3):
        own.task(task).cancel()
    for job, phase in ((fetch, "to fetch"), (own, "for a node"), (deliver, "to deliver")):
        assert f"{deliver.id}_1 is waiting {phase}\n" in user.sstage("report", own.id).stdout
        slurm.cluster.admin("scontrol", "release", job.id)
        job.wait()
    for task in (1, 4):
        final_token(own.task(task))
    for job in (own, fetch, deliver, tidy):
        found = report(user, job.id)
        assert [(row["id"], row["in_bytes"], row.get("failed_in")) for row in found["jobs"]] == [
            (f"{deliver.id}_1", 5, None), (f"{deliver.id}_2", 0, None),
            (f"{deliver.id}_3", 0, "fetching"), (f"{deliver.id}_4", 5, "delivering")]
        assert found["failed_tasks"] == "3-4" and found["jobs"][1]["skipped"]
    assert "recover" not in user.sstage("report", f"{fetch.id}_3").stdout
    assert f"sstage recover {deliver.id}_4\n" in user.sstage("report", f"{own.id}_4").stdout


def test_a_task_of_via_counts_once_and_needs_no_token(user):
    rows = [("1", "bob", "COMPLETED", "00:00:10", "", "", "mine"),
            ("2", "bob", "COMPLETED", "00:00:20", "", "", "sstage-in.1"),
            ("3", "bob", "TIMEOUT", "00:00:30", "", "", "sstage-out.1"),
            ("4", "bob", "COMPLETED", "00:00:01", "", "", "sstage-tidy.1"),
            ("5", "eve", "COMPLETED", "00:00:01", "", "", "sstage-out.1")]
    total = json.loads(with_accounting(user, rows, "--since=today", "--json"))["total"]
    assert [total[key] for key in ("jobs", "failed", "script_secs", "fetch_secs", "deliver_secs")
            ] == [1, 1, 10, 20, 30]
    text = with_accounting(user, rows[:4], "1")
    assert "1 job, 1 failed" in text and "sstage recover 3\n" in text and " B" not in text


def test_an_unknown_job_is_named(slurm, user):
    assert says(user.sstage("report", "999999", status=1).stderr, "no job 999999")


@pytest.mark.parametrize("words", [[], ["job.sh"], ["1", "2"], ["1", "--since=today"]], ids=str)
def test_bad_usage_shows_the_usage(user, words):
    assert says(user.sstage("report", *words, status=USAGE).stderr, "usage: sstage report")
