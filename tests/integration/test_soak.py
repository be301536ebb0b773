"""Mixed jobs with a store that misbehaves and random cancels, or beside a hostile neighbour."""

import collections
import contextlib
import os
import random
import shutil
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sandbox import job as sandbox_job
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.mount_table import mounted_on
from support.shell import SANITIZER_REPORT, STAGE_OUT_FAILED, says
from support.soak import checks, jobs, neighbour, places
from support.soak.gate import Gate
from support.soak.queue import Queue
from support.soak.store_faults import StoreFaults

AT_ONCE = 8
TIMEOUT = 600
SETTINGS = ("stall-timeout=8s", "cache-size=1M")
SMALL_DISK, SMALL_DISK_INODES = "48m", 1500


class Soak:
    def __init__(self, cluster, users, store_faults):
        self.cluster, self.users, self.store_faults = cluster, users, store_faults
        self.queue = Queue(cluster)
        self.endings = []
        self.kept = set()

    def run(self, job):
        for task in job.tasks:
            task.lay_out()
            if job.mount and not job.splits:
                self.store_faults.unchecked.add(f"{task.name}/tree/first/large")
        options = job.options()
        if job.is_refused:
            self.store_faults.obstacles[job.second_rule] = faults.denied
        elif job.cancel_when == "delivering":
            self.store_faults.obstacles[job.second_rule] = self.store_faults.stay_silent
        if job.cancel_when:
            # The leak check complains if a kill comes while it runs.
            options.append(f"--export=ALL,ASAN_OPTIONS={job.shell.env['ASAN_OPTIONS']}"
                           ":detect_leaks=0")
        submitted = sandbox_job.Job.submit(self.cluster, job.shell, *options, script=jobs.SCRIPT)
        since = time.monotonic()

        def has_ended():
            return not self.queue.holds(submitted, since)

        if job.cancel_when:
            while not job.is_ripe_for_cancel(self.store_faults) and not has_ended():
                time.sleep(0.01)
            job.shell.run("scancel", *job.cancel_options, submitted.id)
        if not job.is_refused:
            self.store_faults.obstacles.pop(job.second_rule, None)
        wait_until(has_ended, f"job {submitted.id} to end", TIMEOUT)
        self.store_faults.obstacles.pop(job.second_rule, None)
        return [submitted.task(index) for index in job.array] or [submitted]

    def copy_kept(self, task, ended):
        copy = task.directory / "copy"
        task.job.shell.sstage("recover", ended.id, f"--to={copy}", timeout=TIMEOUT)
        roots = [copy] if task.job.nodes == 1 else copy.glob("*")
        return [task.job.shell.tree(root) for root in roots]

    def examine(self, task, ended):
        job = task.job
        log = (task.directory / "log").read_text() if task.noted("log") else ""
        state = ended.state if log else "CANCELLED"
        assert not SANITIZER_REPORT.search(log)
        checks.check_inputs(task)
        checks.check_destination(task)
        refused = job.is_refused and task is job.tasks[0] and task.status == 0
        if not job.cancel_when:
            status = STAGE_OUT_FAILED if refused else task.status
            assert (state, ended.exit_status) == ("FAILED" if status else "COMPLETED", status)
        if state == "COMPLETED" or not (job.cancel_when or refused):
            checks.check_finished(task)

        keeps = says(log, "to copy what is kept")
        checks.check_nothing_lost(task, self.copy_kept(task, ended) if keeps else [])
        if says(log, "to finish the stage-out"):
            result = job.shell.run("sstage", "recover", ended.id, timeout=TIMEOUT)
            # An agent that is killed may not have seen the last rename. That file is then kept.
            is_held = says(log, "the epilog goes on") and says(result.stderr, "open for writing")
            assert result.returncode == (STAGE_OUT_FAILED if is_held else 0), result.stderr
            state += ", held" if is_held else ", recovered"
            if checks.below(checks.check_destination(task), *checks.ON_SUCCESS):
                checks.check_finished(task, was_recovered=True)
                keeps = False
        elif says(log, "the epilog goes on"):
            state += ", by the epilog"
        if keeps:
            self.kept.add(ended.id)
        self.endings.append(state)

    def try_job(self, number, is_careful=False):
        """Returns what went wrong, if anything."""
        job = jobs.Job(self.store_faults.seed, number, self.users, is_careful)
        try:
            for task, ended in zip(job.tasks, self.run(job)):
                self.examine(task, ended)
        except Exception:
            logs = [(task.directory / "log").read_text() for task in job.tasks if task.noted("log")]
            return "\n".join([f"{job.name}, cancelled: {job.cancel_when} {job.cancel_options}",
                              " ".join(job.options()), traceback.format_exc(), *logs])
        for task in job.tasks:
            shutil.rmtree(task.directory)
            for place in (job.source, job.destination):
                place.remove(f"{task.name}/")
        return None

    def left_on_disk(self):
        return [path for node in self.cluster.nodes for path in (
            *node.run.iterdir(), *(path for folder in ("jobs", "records", "running", "kept")
                                   for path in node.scratch.glob(f"{folder}/[!.]*")))]

    def left_running(self):
        """Each node has a mount namespace of its own, in which only slurmd should remain."""
        daemons = [self.cluster.daemons[node.name].pid for node in self.cluster.nodes]
        namespaces = {os.readlink(f"/proc/{pid}/ns/mnt") for pid in daemons}
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (os.readlink(process / "ns/mnt") in namespaces
                        and int(process.name) not in daemons):
                    found.append([(process / name).read_text()
                                  for name in ("cmdline", "stat", "wchan")])
        return found

    def sweep(self):
        """Any job's epilog sweeps its nodes."""
        self.users[0][0].run("srun", f"--nodes={len(self.cluster.nodes)}", "true")


class HostileSoak(Soak):
    """The first user's jobs do no wrong. Those of `hostile_user` do."""

    def __init__(self, cluster, users, store_faults, hostile_user, any_time):
        super().__init__(cluster, users, store_faults)
        self.hostile_user, self.any_time = hostile_user, any_time
        self.gate = Gate()
        self.unchecked = collections.deque()

    def try_plain_job(self):
        job = sandbox_job.Job.submit(self.cluster, self.users[0][0], "--output=/dev/null",
                                     script="#!/bin/sh\ntrue\n")
        since = time.monotonic()
        wait_until(lambda: not self.queue.holds(job, since), f"job {job.id} to end", TIMEOUT)
        assert job.state == "COMPLETED", "a job without stage options failed"

    def try_careful_job(self, number):
        with self.gate.shared():
            if number % 5:
                return self.try_job(number, is_careful=True)
            return problem_in(self.try_plain_job, lambda: f"plain job {number}")

    def try_hostile_job(self, number, kind):
        job = neighbour.HostileJob(self.hostile_user, number, kind)
        node = random.Random(f"{self.store_faults.seed} {number}").choice(self.cluster.nodes)
        with contextlib.ExitStack() as gate:
            # Without quotas, nothing can save a script that writes just after such a call.
            if job.is_sudden and not self.any_time:
                gate.enter_context(self.gate.alone())
            problem = problem_in(lambda: job.run(self.queue, node, gate.close), job.describe)
        if not problem:
            self.unchecked.append(job)
        # What a job left stays in the way of the next few.
        return problem or (self.check_oldest() if len(self.unchecked) > AT_ONCE else None)

    def check_oldest(self):
        job = self.unchecked.popleft()
        return problem_in(job.check_nothing_lost, job.describe)


def problem_in(action, describe):
    try:
        return action()
    except Exception:
        return f"{describe()}\n{traceback.format_exc()}"


def reachable_places(shell, fake):
    reachable = [places.Bucket(fake), places.Directory(shell)]
    for place in reachable:
        for number in range(jobs.SHARED_SETS):
            place.put(jobs.shared_set(number), f"shared{number}/")
    return reachable


def fail_on(problems):
    if problems := [problem for problem in problems if problem]:
        pytest.fail("\n\n".join([f"{len(problems)} jobs broke a promise", *problems[:10]]), False)


def what_remains(find, between=lambda: None):
    try:
        wait_until(lambda: not find() or between(), "the nodes to be clean", timeout=60)
        return []
    except TimeoutError:
        return find()


@pytest.mark.slow
def test_no_promise_breaks_under_faults_and_cancels(own_slurm, user, other_user, fake,
                                                    pytestconfig):
    seed, count = pytestconfig.getoption("--soak-seed"), pytestconfig.getoption("--soak-jobs")
    cluster = own_slurm(nodes=3, plugin_arguments=SETTINGS).cluster
    other_user.use(fake)
    other_user.env |= cluster.env
    users = [(shell, reachable_places(shell, fake)) for shell in (user, other_user)]

    soak = Soak(cluster, users, store_faults := StoreFaults(fake, seed))
    with ThreadPoolExecutor(AT_ONCE) as pool:
        problems = list(pool.map(soak.try_job, range(count)))
    store_faults.end()
    print("endings:", dict(collections.Counter(soak.endings)),
          "requests:", dict(store_faults.tally))
    fail_on(problems)

    assert not what_remains(
        lambda: [path for path in soak.left_on_disk() if path.name.split(".")[0] not in soak.kept],
        soak.sweep), "more is left than the logs said was kept"
    for node in cluster.nodes:
        for record in node.scratch.glob("kept/[!.]*"):
            os.utime(record, (0, 0))
    assert not what_remains(soak.left_on_disk, soak.sweep), "something outlived keep="
    wait_until(lambda: not cluster.admin("squeue", "--noheader"), "the last epilogs")
    assert not what_remains(soak.left_running)
    assert not [point for node in cluster.nodes for point in mounted_on(cluster, node)]


def leave_few_inodes(disk):
    """So that they are soon used up."""
    (ballast := disk / "ballast").mkdir()
    for number in range(os.statvfs(disk).f_favail - SMALL_DISK_INODES):
        (ballast / str(number)).touch()


@pytest.mark.slow
@pytest.mark.parametrize("spool_on_scratch", [False, True], ids=["own disk", "beside the spool"])
def test_a_hostile_neighbour_harms_nobody(own_slurm, user, other_user, fake, pytestconfig,
                                          spool_on_scratch):
    """T1, T2 and T7, at random. A node that drains fails any test."""
    seed, count = pytestconfig.getoption("--soak-seed"), pytestconfig.getoption("--neighbour-jobs")
    cluster = own_slurm(nodes=2, disk_size=SMALL_DISK, spool_on_scratch=spool_on_scratch,
                        plugin_arguments=(*SETTINGS, "min-free=20%")).cluster
    for node in cluster.nodes:
        leave_few_inodes(node.disk)
    other_user.env |= cluster.env
    soak = HostileSoak(cluster, [(user, reachable_places(user, fake))],
                       StoreFaults(fake, seed, share=0), other_user,
                       pytestconfig.getoption("--neighbour-any-time"))
    kinds = random.Random(seed).sample(list(neighbour.SCRIPTS), len(neighbour.SCRIPTS))
    hostile = max(count // 5, len(kinds))
    careful = max(count - hostile, 0)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        runs = []
        for number in range(hostile):
            runs.append(pool.submit(soak.try_hostile_job, number, kinds[number % len(kinds)]))
            runs += [pool.submit(soak.try_careful_job, other) for other in
                     range(number * careful // hostile, (number + 1) * careful // hostile)]
        problems = [run.result() for run in runs]
        problems += pool.map(lambda _: soak.check_oldest(), range(len(soak.unchecked)))
    print("endings:", dict(collections.Counter(soak.endings)), "requeues:", soak.queue.requeues)
    fail_on(problems)
