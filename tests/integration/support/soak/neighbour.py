"""A user whose jobs are hostile, and what they are owed all the same."""

import contextlib
import shutil
import time

from sandbox.job import Job
from sandbox.process import wait_until

from ..files import KIB, MIB, noise
from ..hung_fs import HungFs
from ..shell import SANITIZER_REPORT

TIMEOUT = 300

# Each file that `made` names was whole before it was named.
PREAMBLE = r"""#!/bin/bash
TASK=$SLURM_SUBMIT_DIR/tasks/$SLURM_JOB_NAME
made() { echo "$1 $2" >>"$TASK/made"; }
# The pauses give a small disk about as long to fill as a few gigabytes take.
write_bytes() {
    for ((n = 0; ; n++)); do
        head -c 1M /dev/zero >"$1/$n" && made "$1/$n" 1048576 || break
        sleep 0.05
    done
}
write_inodes() {
    for ((n = 0; ; n++)); do
        true >"$1/$n" && made "$1/$n" 0 || break
        ((n % 25)) || sleep 0.05
    done
}
allocate() {
    for spare in 0 16 256; do
        size=$((($(stat -f -c %a .) - spare) * $(stat -f -c %S .)))
        fallocate -l $size "$1/all" && made "$1/all" $(stat -c %s "$1/all") && break
    done
}
mkdir undeclared && cp "$TASK/result" out/result && : >"$TASK/written" || exit 1
"""
# It then stays for a while, so that other jobs meet what it has done.
STAY = '\n: >"$TASK/done"; sleep 2\n'

SCRIPTS = {
    **{f"{way} {place}": f"{way} {place}{STAY}exit 1"
       for way in ("write_bytes", "write_inodes", "allocate") for place in ("out", "undeclared")},
    "fail": "exit 1",
    "stop": f'kill -STOP $PPID{STAY}: >"$TASK/stuck"',
    "kill": "kill -KILL $PPID; sleep 600",
    "hang": 'until [ -e "$TASK/hung" ]; do sleep 0.1; done',
}


class HostileJob:
    def __init__(self, shell, number, kind):
        self.shell, self.kind, self.name = shell, kind, f"hostile{number}"
        self.directory = shell.mkdir(f"tasks/{self.name}")
        self.destination = self.directory / "destination"
        self.result = noise(40 * KIB, number)
        self.is_sudden = kind.startswith("allocate")
        self.submitted = None

    def noted(self, word):
        return (self.directory / word).exists()

    @property
    def log(self):
        return (self.directory / "log").read_text() if self.noted("log") else ""

    def describe(self):
        return f"{self.name} ({self.kind}), {self.submitted and self.submitted.id}\n{self.log}"

    def run(self, queue, node, when_done=lambda: None):
        """`when_done` is called once the script has done its harm."""
        self.shell.write(self.directory / "result", self.result)
        self.shell.write(self.directory / "input", bytes(MIB))
        with contextlib.ExitStack() as stack:
            if self.kind == "hang":
                hung = stack.enter_context(HungFs(self.destination, self.shell.user))
                self.destination = hung.disk
            self.submitted = Job.submit(
                queue.cluster, self.shell, f"--job-name={self.name}", f"--nodelist={node.name}",
                "--output=tasks/%x/log", "--stage-chdir", "--stage-in=tasks/%x/input",
                "--stage-out=out/,to=tasks/%x/destination/out/",
                # The leak check complains if a kill comes while it runs.
                f"--export=ALL,ASAN_OPTIONS={self.shell.env['ASAN_OPTIONS']}:detect_leaks=0",
                script=f"{PREAMBLE}{SCRIPTS[self.kind]}\n")
            since = time.monotonic()

            def wait_for(word):
                wait_until(lambda: self.noted(word) or not queue.holds(self.submitted, since),
                           f"{self.name} to end, or to note '{word}'", TIMEOUT)

            if self.kind == "hang":
                wait_for("written")
                hung.hang()
                self.shell.write(self.directory / "hung", "")
            wait_for("done")
            when_done()
            if self.kind == "stop":
                wait_for("stuck")
                self.submitted.cancel()
            wait_for("nothing")

    def _declared(self):
        lines = (self.directory / "made").read_text().splitlines() if self.noted("made") else []
        sizes = dict(line.split() for line in lines if line.startswith("out/"))
        return {"out/result": self.result} | {name: bytes(int(n)) for name, n in sizes.items()}

    def check_nothing_lost(self):
        """Then drops all that the job left."""
        assert not SANITIZER_REPORT.search(self.log)
        copy = self.directory / "copy"
        said = self.shell.run("sstage", "recover", self.submitted.id, f"--to={copy}",
                              timeout=TIMEOUT).stderr
        if self.noted("written"):
            had = self.shell.tree(self.destination) | self.shell.tree(copy)
            lost = [name for name, content in self._declared().items() if had.get(name) != content]
            assert not lost, f"{len(lost)} outputs are lost, such as {lost[0]}. recover: {said}"
        self.shell.run("sstage", "recover", self.submitted.id, "--discard", timeout=TIMEOUT)
        shutil.rmtree(self.directory)
