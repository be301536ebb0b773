"""Waiting while looking at a destination, often enough to see what is there only briefly."""

import time

PAUSE = 0.005


def watch_until(look, condition, what, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        look()
        time.sleep(PAUSE)
    look()
