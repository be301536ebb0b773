"""One test's use of a cluster."""

import contextlib
import dataclasses
import re
import time

from sandbox import layout
from sandbox.cluster import Cluster
from sandbox.job import Job
from sandbox.process import SandboxError, reserve_ports, wait_until

from .files import tree
from .shell import SANITIZER_REPORT, sanitizer_environment, take_reports

# A file that was closed a moment before a signal may count as torn.
SETTLED_SECONDS = 0.2


def start_cluster(spec, name=None):
    """A cluster whose daemons pass sanitizer options on to any helper that they start."""
    environment = sanitizer_environment(reports := layout.SERVERS / f"reports-{reserve_ports()}")
    cluster = Cluster(dataclasses.replace(
        spec, daemon_environment={**environment, **spec.daemon_environment}), name)
    cluster.reports = reports
    return cluster


def token(comment):
    """The fields of the one audit token in a comment."""
    (fields,) = re.findall(r"stage\{([^}]*)\}", comment)
    return dict(field.split("=", 1) for field in fields.split(","))


def final_token(job, field="AdminComment", attempt=0):
    """Waits for accounting to hold the token of an attempt that is over, and gives the field."""
    runs = ""

    def read():
        nonlocal runs
        runs = job.cluster.admin("sacct", "-nPXD", f"--jobs={job.id}", f"--format={field}")
        text = "".join(runs.splitlines()[attempt:attempt + 1])
        return text if re.search(r"[{,]out=(?!running)", text) else None

    try:
        return wait_until(read, f"the final token of job {job.id}", timeout=60)
    finally:
        print(f"sacct {job.id}: {runs}")


def directories(job, node=None):
    """The directories of the job's attempts on its node, earliest first."""
    return sorted((node or job.node).scratch.glob(f"jobs/{job.id}.*"))


def kept(job, node=None):
    """The files in $STAGE_DIR of the job's one remaining attempt."""
    (directory,) = directories(job, node)
    return tree(directory / "data")


def wait_until_clean(job, node=None):
    wait_until(lambda: not directories(job, node), f"the scratch of job {job.id} to be removed")


def until_exists(name):
    """A script that waits for the test to make a file."""
    return f'until [ -e "$SLURM_SUBMIT_DIR/{name}" ]; do sleep 0.2; done\n'


class Slurm:
    def __init__(self, cluster, shell):
        self.cluster = cluster
        self.shell = shell
        self.jobs = []
        shell.env |= cluster.env

    def submit(self, *options, script="true", directives=()):
        """Submit a bash script, which stops at its first failing command."""
        header = "#!/bin/bash\n" + "".join(f"#SBATCH {line}\n" for line in directives)
        job = Job.submit(self.cluster, self.shell, *options, script=f"{header}set -e\n{script}\n")
        return self.adopt(job)

    def adopt(self, job):
        """Have a job checked and cleaned up with the test, such as one that a job submitted."""
        self.jobs.append(job)
        return job

    def run(self, *options, status=0, timeout=120, **script):
        job = self.submit(*options, **script).wait(timeout)
        assert (job.state, job.exit_status) == ("FAILED" if status else "COMPLETED", status)
        return job

    def start(self, *options, script="", then="exec sleep 600", timeout=120):
        """Submit a job, and return once it has run `script` and goes on with `then`."""
        announce = 'touch "$SLURM_SUBMIT_DIR/$SLURM_JOB_ID.up"'
        job = self.submit(*options, script=f"{script}\n{announce}\n{then}")
        wait_until(lambda: self.shell.exists(f"{job.id}.up"), f"job {job.id} to start", timeout)
        written = (self.shell.dir / f"{job.id}.up").stat().st_mtime
        wait_until(lambda: time.time() > written + SETTLED_SECONDS, "the last write to be old")
        return job

    def requeue(self, job):
        """End the job's attempt, epilog included, and hold back the next until `resume`."""
        self.cluster.admin("scontrol", "requeuehold", job.id)
        wait_until(lambda: job.state == "PENDING", f"job {job.id} to be pending again")

    def time_out(self, job):
        """Have the job's time end in a second."""
        def is_accepted():
            # Slurm refuses an end time that has passed by the time it looks.
            with contextlib.suppress(SandboxError):
                self.cluster.admin("scontrol", "update", f"JobId={job.id}", "EndTime=now+1")
                return True

        wait_until(is_accepted, "a new end time")

    def resume(self, job):
        """Start a requeued job without the two minutes that Slurm would let pass."""
        # A node refuses a job in the second in which it ended the previous attempt.
        second = int(time.time())
        wait_until(lambda: time.time() > second + 1, "the next second")
        self.cluster.admin("scontrol", "update", f"JobId={job.id}", "StartTime=now")
        self.cluster.admin("scontrol", "release", job.id)
        return job

    def refusal(self, *options, script="#!/bin/sh\ntrue\n"):
        """What sbatch says in refusing a job."""
        result = self.shell.run("sbatch", "--parsable", *options, input=script)
        if result.stdout.strip().isdigit():
            self.adopt(Job(self.cluster, result.stdout.strip()))
        assert result.returncode > 0 and not result.stdout, "sbatch did not refuse the job"
        return result.stderr

    def close(self):
        """End the test's jobs, and return whatever went wrong with the cluster."""
        self.cluster.network.heal()
        running = [job for job in self.jobs if not job.has_ended()]
        for job in running:
            job.cancel()
        for job in running:
            job.wait()
        for job in self.jobs:
            for log in job.logs():
                self.shell.observe(f"{log.name}:\n{log.read_text(errors='replace')}")

        problems = take_reports(self.cluster.reports)
        for log in self.cluster.logs():
            text = log.read_text(errors="replace")
            if match := SANITIZER_REPORT.search(text):
                problems.append(f"{log}: {text[match.start():][:5000]}")
                log.write_text("")  # Or every later test would fail too.
        for name, reason in self.cluster.drained_nodes().items():
            log = (self.cluster.node(name).directory / "slurmd.log").read_text(errors="replace")
            problems.append(f"{name} drained: {reason}\n{log[-3000:]}")
            self.cluster.admin("scontrol", "update", f"NodeName={name}", "State=RESUME")
        return problems


def wait_until_removed(path):
    wait_until(lambda: not path.exists(), f"{path} to be removed", timeout=30)
