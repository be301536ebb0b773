"""On one core, the MD5s of files in flight are computed together. Each must still fare alone."""

import os
import signal

import pytest
from sandbox.process import wait_until
from support.fake_s3 import faults
from support.files import KIB, noise

ON_ONE_CORE = ("taskset", "--cpu-list", str(max(os.sched_getaffinity(0))))


@pytest.mark.parametrize("is_cancelled", [False, True], ids=["released", "cancelled"])
def test_damaged_cut_and_stalled_downloads_hold_up_no_others(user, fake, is_cancelled):
    sound = {str(number): noise(600 * KIB + 1001 * number) for number in range(20)}
    stalled = {f"stalled-{number}": noise(900 * KIB + number) for number in range(2)}
    fake.put_all(sound | stalled, "d/")
    stall = fake.on("GetObject", faults.Stall(), key="d/stalled-*", times=2).fault
    fake.on("GetObject", faults.flip_download, key="d/3", times=1)
    fake.on("GetObject", faults.cut_body, key="d/4", times=1)
    copy = user.start(*ON_ONE_CORE, "sstage", "cp", "s3://bucket/d/", "d")
    stall.wait(2)
    wait_until(lambda: all(user.exists(f"d/{name}") for name in sound), "the others to land")
    if is_cancelled:
        copy.send_signal(signal.SIGTERM)
    else:
        stall.release()
    assert (user.finish(copy).returncode != 0) == is_cancelled
    assert user.tree("d") == (sound if is_cancelled else sound | stalled)
    # A wrong digest would have had a file read again.
    again = [name for name in sound if len(fake.requests("GetObject", f"d/{name}")) > 1]
    assert again == ["3", "4"]
