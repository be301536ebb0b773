"""Every way for a job to end, in every phase. The cells run side by side on one cluster."""

import os
import signal
from dataclasses import dataclass

import pytest
from sandbox import cgroups
from sandbox.process import wait_until
from support.files import MIB, named, noise
from support.mount_table import mounted_on
from support.shell import STAGE_OUT_FAILED, says, writes
from support.slurm import final_token, kept, token, until_exists, wait_until_clean

COMMENT = "Mixed Case, é"
PREEMPTION = {
    "settings": {"PreemptType": "preempt/partition_prio", "PreemptMode": "CANCEL",
                 "KillWait": "60"},
    "lines": ("PartitionName=preempt Nodes=ALL", "PartitionName=grace Nodes=ALL GraceTime=600",
              "PartitionName=grace-over Nodes=ALL GraceTime=1",
              "PartitionName=urgent Nodes=ALL PriorityTier=2")}
HOG = "head -c 1G /dev/zero | tail"
WAIT = "exec sleep 600"
# Waits for a store that never answers: for a file's bytes, and for a directory's names.
READ = 'cat "$DATA/held" & ls "$DATA/unlisted"'

# What is at the destination, what stays in scratch, and the token's in= and out=.
DELIVERED = ({"result", "log", "done"}, {}, "ok", "ok")
KEPT = ({"log"}, named("result"), "ok", "kept")
NOT_STARTED = (set(), {}, "failed", "skipped")


@dataclass
class Cell:
    ending: str
    phase: str
    state: str
    outcome: tuple
    script: str = ""
    status: int | None = None

    @property
    def name(self):
        return f"{self.ending}.{self.phase}"


def cells():
    yield Cell("success", "script", "COMPLETED", DELIVERED, status=0)
    yield Cell("exit-1", "script", "FAILED", KEPT, "exit 1", 1)
    yield Cell("segv", "script", "FAILED", KEPT, "ulimit -c 0; kill -SEGV $$", -signal.SIGSEGV)
    if cgroups.available():
        yield Cell("oom", "script", "OUT_OF_MEMORY", KEPT, HOG)
        yield Cell("oom", "script-exits-0", "OUT_OF_MEMORY", KEPT, f"{HOG} || true")
    for ending, state in [("timeout", "TIMEOUT"), ("cancel", "CANCELLED"), ("preempt", "PREEMPTED"),
                          ("grace-over", "PREEMPTED"), ("requeue", "PENDING")]:
        yield Cell(ending, "in", state, NOT_STARTED)
        yield Cell(ending, "script", state, KEPT, WAIT)
        yield Cell(ending, "script-exits-0", state, KEPT, "wait")
        yield Cell(ending, "reading", state, KEPT, READ)
        yield Cell(ending, "out", state, DELIVERED)
    # These go on to their end within the grace time.
    yield Cell("grace", "in", "FAILED", KEPT, status=STAGE_OUT_FAILED)
    yield Cell("grace", "script", "FAILED", KEPT, until_exists("go"), STAGE_OUT_FAILED)
    yield Cell("grace", "out", "COMPLETED", DELIVERED, status=0)


def submit(slurm, fake, cell):
    url = f"{fake.url}/{cell.name}"
    fake.put(f"inputs/{cell.name}", "input")
    cell.hold = None
    if cell.phase == "in":
        cell.hold = fake.hold("GetObject", key=f"inputs/{cell.name}")
    elif cell.phase == "out":
        cell.hold = fake.hold("PutObject", key=f"{cell.name}/result")
    elif cell.phase == "reading":
        cell.hold = fake.hold("ListObjects*", where=lambda request: request.query.get(
            "prefix") == f"mounted/{cell.name}/unlisted/")
        fake.hold("GetObject", key=f"mounted/{cell.name}/held")
    fake.put_all(named(f"mounted/{cell.name}/held", f"mounted/{cell.name}/unlisted/a"))
    # Jobs without a mount take other paths, so some have none.
    mounts = [f"--stage-in={fake.url}/mounted/{cell.name}/,to=m,mount,env=DATA"] * (
        cell.phase in ("reading", "script-exits-0") or cell.ending in ("success", "cancel"))
    preempted = cell.ending in ("preempt", "grace", "grace-over")
    trap = "sleep 600 & trap 'kill $! || true; exit 0' TERM\n" if cell.script == "wait" else ""
    cell.job = slurm.submit(
        f"--comment={COMMENT}", "--mem=300M", "--time=60",
        f"--partition={cell.ending if preempted else 'main'}",
        f"--nodelist={slurm.cluster.nodes[preempted].name}", *mounts,
        f"--stage-in={fake.url}/inputs/{cell.name}", f"--stage-out=result,to={url}/result",
        f"--stage-out=log,to={url}/log,when=always", f"--stage-done={url}/done",
        script=f"{writes('result', 'log')}{trap}touch {cell.name}\n{cell.script}")
    cell.node = slurm.cluster.nodes[preempted]


def strike(slurm, cell):
    if cell.ending == "timeout":
        slurm.time_out(cell.job)
    elif cell.ending == "cancel":
        cell.job.cancel()
    elif cell.ending == "requeue":
        slurm.cluster.admin("scontrol", "requeuehold", cell.job.id)


def let_go(cell):
    """Once Slurm has acted, let the transfer go on that the job was caught in."""
    if cell.ending == "grace":
        wait_until(lambda: cell.job.field("PreemptTime")[:1].isdigit(), "the preemption")
    elif cell.phase == "out":
        wait_until(lambda: cell.job.state != "RUNNING", f"Slurm to end {cell.name}")
    else:
        return
    if cell.hold:
        cell.hold.release()


def check(user, fake, cell):
    job = cell.job
    delivered, stays, state_in, state_out = cell.outcome
    wait_until(lambda: job.state not in ("RUNNING", "COMPLETING"), "the job to end")
    # Later Slurm records the preemption and no status, however the job ends within its grace time.
    if (cell.ending, job.state) != ("grace", "PREEMPTED"):
        assert job.state == cell.state
        assert cell.status in (None, job.exit_status)
    assert user.exists(cell.name) == (cell.outcome != NOT_STARTED)
    found = fake.contents(f"{cell.name}/")
    assert found.keys() == delivered
    assert named(*delivered - {"done"}).items() <= found.items()

    comment = final_token(job, "Comment")
    assert comment == f"{COMMENT} {final_token(job)}"
    fields = token(comment)
    assert (fields["in"], fields["out"]) == (state_in, state_out)
    assert fields.get("kept") == (cell.node.name if stays else None)
    if stays:
        wait_until(lambda: kept(job, cell.node) == stays, "only the outputs to stay", timeout=30)
        assert says(job.log, "kept on", cell.node.name, "until")
        assert says(job.log, f"sstage recover {job.id}")
    else:
        wait_until_clean(job, cell.node)
    assert not list(cell.node.run.glob(f"{job.id}.*")), "credentials are left on the node"


@pytest.mark.slow
@pytest.mark.parametrize("job_container", [False, True], ids=["plain", "job_container"])
def test_no_ending_loses_an_output_or_marks_a_failure_done(own_slurm, user, fake, job_container):
    slurm = own_slurm(nodes=2, accounting=True, job_container=job_container, **PREEMPTION)
    matrix = list(cells())
    for cell in matrix:
        submit(slurm, fake, cell)
    for cell in matrix:
        cell.hold.wait() if cell.hold else user.wait_for(cell.name)
    for cell in matrix:
        strike(slurm, cell)
    slurm.submit("--partition=urgent", "--exclusive", f"--nodelist={slurm.cluster.nodes[1].name}")
    for cell in sorted(matrix, key=lambda cell: cell.ending in ("timeout", "grace-over")):
        let_go(cell)
    user.write("go", "")

    failures = []
    for cell in matrix:
        try:
            check(user, fake, cell)
        except (AssertionError, TimeoutError) as failure:
            failures.append(f"{cell.name} (job {cell.job.id}): {failure}\n{cell.job.log}")
    failures += [f"{point} is still mounted" for node in slurm.cluster.nodes
                 for point in mounted_on(slurm.cluster, node)]
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)


def test_a_job_whose_agent_is_killed_under_its_script_is_a_failure(slurm, user):
    job = slurm.start("--stage-out=result", "--stage-out=log,when=always", "--stage-done=done",
                      script=f"{writes('result', 'log')}echo $PPID $$ >pids")
    for pid in user.read("pids").split():
        os.kill(int(pid), signal.SIGKILL)
    assert (job.wait().state, job.exit_status) == ("FAILED", -signal.SIGKILL)
    assert user.read("log") == "log" and not user.exists("result") and not user.exists("done")
    assert token(final_token(job))["out"] == "kept"
    assert kept(job) == named("result")


def test_each_task_of_a_cancelled_array_gets_its_own_final_token(slurm, user):
    job = slurm.submit("--array=1-3", "--stage-out=out/,to=out%a,when=always", script=(
        'for n in $(seq $SLURM_ARRAY_TASK_ID); do touch "$STAGE_DIR/out/$n"; done\n'
        f"touch up$SLURM_ARRAY_TASK_ID; {WAIT}"))
    for index in (1, 2, 3):
        user.wait_for(f"up{index}")
    job.cancel()
    job.wait()
    assert [token(final_token(job.task(n)))["out_files"] for n in (1, 2, 3)] == ["1", "2", "3"]


# Files on a tmpfs count against --mem, so the agent itself runs out. Only cgroups enforce that.
if cgroups.available():
    def test_a_child_that_runs_out_of_memory_withholds_the_marker(own_slurm, user):
        """The matrix has this too, but is more than tests/systems/cgroup-v2 can run."""
        job = own_slurm().submit("--mem=300M", "--stage-out=result", "--stage-done=done",
                                 script=f"{writes('result')}{HOG} || true").wait()
        assert job.state == "OUT_OF_MEMORY" and kept(job) == named("result")
        assert not user.exists("result") and not user.exists("done")

    def test_running_out_of_memory_in_stage_in_starts_nothing(own_slurm, user):
        slurm = own_slurm(scratch_size="400m")
        user.write("large", noise(MIB) * 150)
        job = slurm.submit("--mem=100M", "--stage-in=large", "--stage-done=done",
                           script="touch ran").wait()
        assert job.state in ("OUT_OF_MEMORY", "FAILED")
        assert not user.exists("ran") and not user.exists("done")
        wait_until_clean(job)
        assert says(job.log, "the script was not started")

    def test_running_out_of_memory_in_stage_out_is_rescued(user, small_disk, own_slurm):
        small_disk("memory", "400m")
        user.write("large", data := noise(MIB) * 150)
        job = own_slurm().submit("--mem=100M", "--stage-out=link,to=memory/large",
                                 "--stage-done=done", script='ln -s "$PWD/large" "$STAGE_DIR/link"')
        assert job.wait().state == "OUT_OF_MEMORY"
        assert user.tree("memory") == {"large": data} and user.exists("done")
        wait_until_clean(job)
