"""A job whose space others hold waits, or goes back to the queue. What can never fit fails."""

import signal

import pytest
from sandbox import layout
from sandbox.process import wait_until
from support.files import MIB
from support.shell import STAGE_IN_FAILED, says
from support.slurm import Slurm, directories, final_token, token, until_exists

INPUT = "--stage-in=a"


@pytest.fixture
def crowded(own_slurm, user, other_user):
    """Starts a cluster. On one node, another user's job holds the space that INPUT needs."""
    def start(full=0, stall="1s", **fields):
        slurm = own_slurm(disk_size="32m", **fields)
        user.write("a", bytes(10 * MIB))
        other_user.write("held", bytes(20 * MIB))
        slurm.full = slurm.cluster.nodes[full].name
        Slurm(slurm.cluster, other_user).start(f"--nodelist={slurm.full}", "--stage-in=held",
                                               then=until_exists("end"))
        slurm.cluster.set_plugin_arguments(f"stall-timeout={stall}")
        return slurm

    return start


def logged(job, *words):
    lines = layout.SYSLOG.read_text(errors="replace").splitlines()
    return any(all(word in line for word in (f"job={job.id} ", *words)) for line in lines)


def wait_until_requeued(job, times=1):
    wait_until(lambda: job.field("Restarts") == str(times) and job.state == "PENDING",
               f"job {job.id} to go back to the queue")


def excluded(job):
    nodes = job.field("ExcNodeList").replace("(null)", "")
    return set(job.cluster.admin("scontrol", "show", "hostnames", nodes).split() if nodes else ())


@pytest.mark.slow
def test_tasks_that_find_a_node_full_run_on_the_idle_one(crowded, user):
    """T2."""
    slurm = crowded(nodes=2)
    array = slurm.submit("--array=1-10", f"{INPUT},cache", script='cmp a "$STAGE_DIR/a"')
    tasks = [array.task(index) for index in range(1, 11)]
    wait_until(lambda: all(task.has_ended() or task.field("Reason") == "BeginTime"
                           for task in tasks), "each task to end or to go back")
    wait_until(lambda: "COMPLETING" not in {task.state for task in tasks}, "the epilogs")
    requeued = [task for task in tasks if not task.has_ended()]
    assert requeued and all(excluded(task) == {slurm.full} for task in requeued)
    slurm.resume(requeued[0])
    for task in requeued[1:]:
        slurm.cluster.admin("scontrol", "update", f"JobId={task.id}", "StartTime=now")
    array.wait()
    assert {(task.state, task.field("Restarts")) for task in requeued} == {("COMPLETED", "1")}
    assert {task.state for task in tasks} == {"COMPLETED"}


def test_a_job_that_goes_back_keeps_nothing_and_says_so(crowded):
    """T2. Its own --exclude stays."""
    slurm = crowded(nodes=3, accounting=True)
    full, shunned, idle = slurm.cluster.nodes
    job = slurm.submit(f"--exclude={shunned.name}", INPUT, "--stage-out=out/")
    wait_until_requeued(job)
    assert excluded(job) == {full.name, shunned.name}
    assert says(job.log, "others hold", full.name, "back to the queue, to run elsewhere")
    assert token(final_token(job))["in"] == "requeued"
    wait_until(lambda: logged(job, "state=waiting") and logged(job, "state=requeued", full.name),
               "the lines in syslog")
    wait_until(lambda: not directories(job, full), "the attempt's directory to be removed")
    assert (slurm.resume(job).wait().state, job.node) == ("COMPLETED", idle)


@pytest.mark.slow
def test_only_the_full_node_of_several_is_excluded(crowded):
    """T2."""
    slurm = crowded(nodes=3, full=1, stall="5s")
    job = slurm.submit("--nodes=2", INPUT)
    wait_until_requeued(job)
    assert excluded(job) == {slurm.full}
    assert slurm.resume(job).wait().state == "COMPLETED"


@pytest.mark.parametrize("reason", ["nodelist", "exclude", "feature", "partition"])
def test_a_node_is_not_excluded_if_no_other_could_run_the_job(crowded, other_user, reason):
    """T2."""
    slurm = crowded(nodes=2)
    other = slurm.cluster.nodes[1].name
    if reason == "partition":
        slurm.cluster.admin("scontrol", "create", "PartitionName=one", f"Nodes={slurm.full}")
    if reason == "feature":
        slurm.cluster.admin("scontrol", "update", f"NodeName={slurm.full}",
                            "AvailableFeatures=fast", "ActiveFeatures=fast")
    job = slurm.submit(INPUT, {"nodelist": f"--nodelist={slurm.full}",
                               "exclude": f"--exclude={other}", "feature": "--constraint=fast",
                               "partition": "--partition=one"}[reason])
    wait_until_requeued(job)
    assert slurm.full not in excluded(job)
    other_user.write("end", "")
    slurm.cluster.set_plugin_arguments()
    assert slurm.resume(job).wait().state == "COMPLETED"


@pytest.mark.slow
def test_a_job_goes_back_five_times_and_then_fails(crowded):
    """T2."""
    slurm = crowded()
    job = slurm.submit(INPUT)
    for times in range(1, 6):
        wait_until_requeued(job, times)
        slurm.resume(job)
    assert (job.wait().state, job.exit_status) == ("FAILED", STAGE_IN_FAILED)
    assert says(job.log, "others hold the rest; waited") and says(job.log, "requeued 5 times")
    assert logged(job, "state=failed", "requeued 5 times")


@pytest.mark.parametrize("options, settings", [(["--no-requeue"], {}), ([], {"JobRequeue": "0"})])
@pytest.mark.slow
def test_a_job_that_may_not_be_requeued_waits_and_then_fails(crowded, options, settings):
    """T2."""
    job = crowded(settings=settings).run(*options, INPUT, status=STAGE_IN_FAILED)
    assert says(job.log, "waited") and says(job.log, "submit with --requeue")


@pytest.mark.parametrize("rule, script", [
    (INPUT, "true"), ("--stage-chdir", 'sstage cp "$SLURM_SUBMIT_DIR/a" a')])
def test_a_job_goes_on_when_the_space_comes_free(crowded, other_user, rule, script):
    """T2."""
    job = crowded(stall="10m").submit(rule, "--stage-out=none,optional", script=script)
    wait_until(lambda: says(job.log, "waiting up to") and logged(job, "state=waiting"), "the wait")
    other_user.write("end", "")
    assert (job.wait().state, job.field("Restarts")) == ("COMPLETED", "0")


def test_a_cancel_ends_the_wait_and_the_job(crowded):
    job = crowded(stall="10m").submit(INPUT)
    wait_until(lambda: says(job.log, "waiting up to"), "the wait")
    job.cancel()
    assert job.wait().state == "CANCELLED" and says(job.log, "the script was not started")


def test_what_could_never_fit_fails_at_once_on_a_full_node(crowded, user):
    slurm = crowded(stall="10m")
    user.write_all({"large": bytes(33 * MIB), **{f"d/{n}": bytes(11 * MIB) for n in range(3)}})
    for name in ("large", "d"):
        job = slurm.run(f"--stage-in={name}", status=STAGE_IN_FAILED)
        assert says(job.log, "stage less") and job.field("Restarts") == "0"


def test_cp_does_not_wait_for_space_that_its_own_script_holds(user, small_scratch):
    small_scratch("32m")
    user.write("a", bytes(10 * MIB))
    result = user.stage("--stall-timeout=10m", status=1, script="""
        fallocate -l 20M "$STAGE_DIR/own"; sstage cp a "$STAGE_DIR/a" """)
    assert says(result.stderr, "No space left in scratch", "stage less")


@pytest.mark.slow
def test_sstage_run_never_requeues_the_job_that_it_is_in(own_slurm, user, small_scratch):
    small_scratch("32m")
    user.write_all({"a": bytes(10 * MIB), user.scratch / "held": bytes(20 * MIB)})
    job = own_slurm().run("--requeue", status=STAGE_IN_FAILED, script=f"""
        sstage run --scratch={user.scratch} --stall-timeout=1s {INPUT} -- true""")
    assert says(job.log, "others hold the rest; waited") and job.field("Restarts") == "0"


def test_ctrl_c_ends_the_wait_of_sstage_run(user, small_scratch):
    small_scratch("32m")
    user.write_all({"a": bytes(10 * MIB), user.scratch / "held": bytes(20 * MIB)})
    run = user.start("sstage", *user.run_arguments("--stall-timeout=10m", INPUT))
    assert any("waiting up to" in line for line in run.stderr)
    run.send_signal(signal.SIGINT)
    assert user.finish(run).returncode == -signal.SIGINT
