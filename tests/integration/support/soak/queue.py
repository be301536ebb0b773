"""Watches Slurm's queue, once for all who wait."""

import contextlib
import threading
import time

from sandbox.process import SandboxError

# A node refuses a job in the second in which it ended the previous attempt.
REQUEUE_DELAY = 2


class Queue:
    def __init__(self, cluster):
        self.cluster = cluster
        self.requeues = 0
        self._lock = threading.Lock()
        self._asked, self._rows = 0, []
        self._delayed_since = {}

    def _shorten_delays(self):
        """Slurm would let two minutes pass after a requeue."""
        now = time.monotonic()
        self._delayed_since = {task: self._delayed_since.get(task, now)
                               for _, task, state, reason in self._rows
                               if (state, reason) == ("PENDING", "BeginTime")}
        for task, since in list(self._delayed_since.items()):
            if now > since + REQUEUE_DELAY:
                del self._delayed_since[task]
                with contextlib.suppress(SandboxError):  # It may have started since we asked.
                    self.cluster.admin("scontrol", "update", f"JobId={task}", "StartTime=now")
                    self.requeues += 1

    def holds(self, job, since):
        """Whether the job has yet to end. One that Slurm has held never would."""
        with self._lock:
            if self._asked < max(since, time.monotonic() - 0.3):
                self._asked = time.monotonic()
                lines = self.cluster.admin("squeue", "-h", "--array", "--format=%F %i %T %r")
                self._rows = [line.split(" ", 3) for line in lines.splitlines()]
                self._shorten_delays()
            reasons = [reason for array, _, _, reason in self._rows if array == job.id]
        assert not [reason for reason in reasons if "held" in reason.lower()], f"held: {reasons}"
        return bool(reasons)
