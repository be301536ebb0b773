"""Faults for a share of all requests. A seed, the request and its repetition decide which."""

import collections
import random
import threading

from ..fake_s3 import faults

SHARE = 0.05


class StoreFaults:
    def __init__(self, fake, seed, share=SHARE):
        self.seed, self.share = seed, share
        self.tally = collections.Counter()
        self._seen = collections.Counter()
        self._lock = threading.Lock()
        self._stall = faults.Stall()
        self._silence = threading.Event()
        self.obstacles = {}  # By prefix: a fault for each upload below it.
        self.obstacles_met = set()
        self.unchecked = set()  # Keys of large mounted objects, which are read before their check.
        fake.on("*", self._answer)

    def _choices(self, request):
        """Only what has a checksum is corrupted. Elsewhere it is TLS that would notice."""
        choices = {"failed": faults.internal_error, "throttled": faults.slow_down,
                   "reset": faults.reset, "reply lost": faults.lose_reply}
        if request.method == "GET":
            choices |= {"cut short": faults.cut_body, "stalled": self._stall}
        else:
            choices["stalled"] = self.stay_silent
        if request.operation == "GetObject" and request.key not in self.unchecked:
            choices["corrupted"] = faults.flip_download
        elif request.method == "PUT" and request.body:
            choices["corrupted"] = faults.flip_upload
        elif request.operation == "CompleteMultipartUpload":
            choices["failed"] = faults.error_inside_200
        return choices

    def stay_silent(self, request, proceed):
        self._silence.wait()
        return faults.reset(request, proceed)

    def _answer(self, request, proceed):
        for prefix, obstacle in list(self.obstacles.items()):
            if request.method == "PUT" and request.key.startswith(prefix):
                self.obstacles_met.add(prefix)
                return obstacle(request, proceed)
        subject = (request.operation, request.key, request.query.get("prefix"))
        with self._lock:
            self._seen[subject] += 1
            chance = random.Random(f"{self.seed} {subject} {self._seen[subject]}")
            name, fault = "honest", None
            if chance.random() < self.share:
                name, fault = chance.choice(list(self._choices(request).items()))
            self.tally[name] += 1
        return fault(request, proceed) if fault else proceed()

    def end(self):
        self._stall.release()
        self._silence.set()
