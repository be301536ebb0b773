"""Two users' jobs fill, evict and abandon the cache, in an order that a seed decides."""

import random

import pytest
from sandbox.process import wait_until
from support.cache import cached, checks, idle_bytes, kill_agent, cache_dir
from support.fake_s3 import faults
from support.files import KIB, MIB, noise
from support.slurm import Slurm

BOUND = 8 * MIB
KEYS = [f"k{number}" for number in range(16)]
FATES = ("none", "none", "killed downloading", "killed running")


def submit(session, fake, chance, fate):
    """A job that reads four objects and a file, some by stage-in and some by `sstage cp`."""
    *staged, copied = keys = chance.sample(KEYS, 4)
    rules = [*cached(*staged), "--stage-in=file,cache"]
    contents = {key: fake.get(key) for key in keys}
    contents["file"] = (session.shell.dir / "file").read_bytes()
    script = f'sstage cp s3://bucket/{copied},cache "$STAGE_DIR/"\n{checks(contents)}echo right\n'
    if fate == "killed running":
        script += "kill -KILL $PPID"
    if fate != "killed downloading":
        return session.submit(*rules, script=script)
    fake.put(doomed := f"doomed{chance.getrandbits(64)}", noise(MIB))
    stall = fake.on("GetObject", faults.Stall(), key=doomed).fault
    job = session.submit(*rules, *cached(doomed))
    stall.wait()
    kill_agent(job)
    return job


@pytest.mark.slow
def test_the_bound_holds_and_every_byte_is_right(own_slurm, user, other_user, fake, pytestconfig):
    chance = random.Random(pytestconfig.getoption("--churn-seed"))
    cluster = own_slurm(disk_size="32m", plugin_arguments=(f"cache-size={BOUND // MIB}M",)).cluster
    (node,) = cluster.nodes
    other_user.use(fake)
    sessions = [Slurm(cluster, shell) for shell in (user, other_user)]

    def fresh():
        return noise(chance.randrange(2048) * KIB, chance.random())

    fake.put_all({key: fresh() for key in KEYS})
    for session in sessions:
        session.shell.write("file", fresh())
    for number in range(pytestconfig.getoption("--churn-rounds")):
        fake.put(chance.choice(KEYS), fresh())
        chance.choice(sessions).shell.write("file", fresh())
        fates = [chance.choice(FATES) for _ in sessions]
        jobs = [submit(session, fake, chance, fate) for session, fate in zip(sessions, fates)]
        for job, fate in zip(jobs, fates):
            assert (job.wait().state == "COMPLETED") == (fate == "none"), (number, fate, job.log)
            assert fate == "killed downloading" or "right\n" in job.log, (number, job.log)
        fake.heal()
        wait_until(lambda: not any((node.scratch / "jobs").iterdir())
                   and idle_bytes(cache_dir(node, user), cache_dir(node, other_user)) <= BOUND,
                   f"the bound to hold after round {number}", timeout=60)
    assert idle_bytes(cache_dir(node, user), cache_dir(node, other_user)) > 0
