"""The jobs of one `sstage submit --via`."""

from dataclasses import dataclass

from sandbox.job import Job


@dataclass
class Jobs:
    fetch: Job
    compute: Job
    deliver: Job
    tidy: Job

    def wait(self):
        """Until all have ended. Gives the one whose id was printed."""
        for job in (self.tidy, self.deliver, self.compute, self.fetch):
            job.wait()
        return self.deliver


def submit(slurm, *words, script=None, via="--via=transfer"):
    text = script and f"#!/bin/bash\nset -e\n{script}\n"
    result = slurm.shell.sstage("submit", "--parsable", *filter(None, [via]), *words, input=text)
    deliver = Job(slurm.cluster, result.stdout.strip(), result.stderr)
    compute = deliver.field("JobName").removeprefix("sstage-out.")
    queue = slurm.cluster.admin("squeue", "--noheader", "--states=all", "--format=%j %F")
    ids = dict(line.split() for line in queue.splitlines())
    return Jobs(*(slurm.adopt(Job(slurm.cluster, number)) for number in (
        ids[f"sstage-in.{compute}"], compute, deliver.id, ids[f"sstage-tidy.{compute}"])))


def spools(user, base="."):
    return list((user.dir / base).glob("sstage-spool.*"))
