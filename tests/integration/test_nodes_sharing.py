"""The source serves each byte once to a job. A peer that fails costs time, and never the job."""

import hashlib
import os
import signal
from pathlib import Path

import pytest
from sandbox.network import SRUN_PORTS
from sandbox.process import call, wait_until
from support.archives import packed
from support.cache import cache_dir, entries
from support.fake_s3 import faults
from support.files import KIB, MIB, flip_a_byte, noise
from support.nodes import THREE, agent, everywhere, names
from support.shell import STAGE_IN_FAILED, says
from support.slurm import directories
from support.web import Reply

LARGE = noise(17 * MIB + 1)
# So many long names that the first node does not send their list to each node itself.
SMALL = {f"d{n % 7}/{n:0200}": noise(n, n) for n in range(160)}
MEDIUM = {f"m{n:02}": noise(MIB, n) for n in range(24)}
DATA = "--stage-in=s3://bucket/data/,to=."
GAVE_UP = "turned to the source"


def checks(user, files):
    """A script that fails unless each node has exactly these files."""
    user.write("sums", "".join(f"{hashlib.sha1(content).hexdigest()}  {name}\n"
                               for name, content in files.items()))
    return everywhere(f'sha1sum --quiet -c "$SLURM_SUBMIT_DIR/sums"\n'
                      f'[ "$(find -type f | wc -l)" = {len(files)} ]')


def size(files):
    return sum(map(len, files.values()))


def served(fake):
    return sum(request.sent for request in fake.requests("GetObject"))


def staged(job, node):
    return [path for directory in directories(job, node) for path in directory.glob("data/*")]


def test_five_nodes_read_a_real_store_once_through_the_ports_of_srun(own_slurm, user, bucket):
    slurm = own_slurm(nodes=5, settings={"SrunPortRange": SRUN_PORTS})
    network = slurm.cluster.network
    network.firewall(open_ports=SRUN_PORTS)
    bucket.put_all(files := {**SMALL, "large": LARGE}, "data/")
    job = slurm.run("--nodes=5", f"--stage-in={bucket.url}/data/,to=.", script=checks(user, files))
    assert network.sent_by_stores() < 1.1 * size(files)
    assert says(job.log, "passed between nodes") and GAVE_UP not in job.log


def test_a_file_system_is_read_once_and_modes_times_and_holes_stay(slurm, user):
    user.write_all(SMALL | {"large": LARGE, "tool": b"#!/bin/sh\n"}, "tree")
    (user.dir / "tree/tool").chmod(0o750)
    for name, length in {"holes": 3 * MIB, "large": 24 * MIB, "mostly-holes": 1 << 40}.items():
        user.run("truncate", f"--size={length}", f"tree/{name}")
    with (user.dir / "tree/holes").open("r+b") as file:
        file.write(noise(MIB))
    describe = ("find tree -type f -printf '%p %m %s %T@\\n' | sort; "
                "du -m tree/*holes tree/large | awk '{print int($1 / 3)}'; sha1sum tree/[hl]*")
    job = slurm.run(THREE, "--stage-in=tree",
                    script=everywhere(f'({describe}) >"$SLURM_SUBMIT_DIR/$NODE"'))
    assert {user.read(node) for node in names(slurm)} == {user.run("sh", "-c", describe).stdout}
    assert says(job.log, "54.0 MiB passed between nodes")


def test_archives_travel_packed(slurm, user, fake):
    trees = {kind: {f"{kind}/zeros": bytes(6 * MIB), f"{kind}/noise": noise(5 * MIB)}
             for kind in ("tar.zst", "zip")}
    fake.put_all(archives := {f"a.{kind}": packed(tree, kind) for kind, tree in trees.items()})
    job = slurm.run(THREE, "--stage-in=s3://bucket/a.*,extract,to=.",
                    script=checks(user, trees["tar.zst"] | trees["zip"]))
    assert served(fake) == size(archives)
    assert says(job.log, f"{2 * size(archives) / MIB:.1f} MiB passed between nodes")


def test_a_packed_archive_gives_way_to_its_contents(own_slurm, user, fake):
    slurm = own_slurm(nodes=2, scratch_size="32m")
    fake.put("a.tar", packed(MEDIUM))
    slurm.run("--nodes=2", "--stage-in=s3://bucket/a.tar,extract,to=.", script=checks(user, MEDIUM))


def test_one_worker_is_enough_for_an_archive_and_a_large_file(own_slurm, user, fake):
    fake.put_all({"a.tar": packed(MEDIUM), "data/large": LARGE})
    own_slurm(nodes=4).run(
        "--nodes=4", "--stage-in=s3://bucket/a.tar,extract,to=.,connections=1",
        f"{DATA},connections=1", script=checks(user, MEDIUM | {"large": LARGE}))


def test_a_server_without_ranges_is_read_by_one_node(slurm, user, web):
    contents = {"/large": LARGE, "/a.tar": packed({"member": noise(5 * MIB)})}
    server = web(lambda request: Reply(body=contents[request.target]))
    job = slurm.run(THREE, f"--stage-in={server.url}/large",
                    f"--stage-in={server.url}/a.tar,extract,to=.",
                    script=checks(user, {"large": LARGE, "member": noise(5 * MIB)}))
    assert says(job.log, "/large", "34.0 MiB passed between nodes")
    assert says(job.log, "/a.tar", "10.0 MiB passed between nodes")


def test_a_node_serves_its_cache_unless_that_is_damaged(own_slurm, user, fake):
    slurm = own_slurm(nodes=3)
    first, holder, last = slurm.cluster.nodes
    files = {"small": noise(KIB), "large": LARGE}
    for name, content in files.items():
        fake.put(f"data/{name}", content, {"x-amz-meta-sstage-mode": "750"})
    slurm.run(f"--nodelist={holder.name}", f"{DATA},cache")
    modes = everywhere('[ "$(stat -c %a small large | uniq)" = 550 ]')
    slurm.run(THREE, f"{DATA},cache", script=f"set -e\n{modes}\n{checks(user, files)}")
    assert served(fake) == size(files)

    for name in files:
        for node in (first, last):
            for path in entries(cache_dir(node, user)).values():
                path.unlink()
        flip_a_byte(entries(cache_dir(holder, user))[name])
        job = slurm.run(THREE, f"{DATA},cache", status=STAGE_IN_FAILED)
        assert says(job.log, f"data/{name} on {holder.name} is damaged")
        slurm.run(THREE, f"{DATA},cache", script=checks(user, files))


def test_a_copy_that_is_damaged_after_it_has_landed_fails_the_job_by_name(own_slurm, user, fake):
    slurm = own_slurm(nodes=2, plugin_arguments=("stall-timeout=1h",))
    first, second = slurm.cluster.nodes
    fake.put_all(MEDIUM, "data/")
    reads = fake.hold("GetObject")
    job = slurm.submit("--nodes=2", DATA, script="touch ran")
    reads.wait(len(MEDIUM))
    os.kill(pid := agent(job, second.name), signal.SIGSTOP)
    reads.release()
    wait_until(lambda: sum(path.stat().st_mtime_ns % 10**9 == 0 for path in staged(job, first))
               == len(MEDIUM) // 2, "the first node's share to land")
    for path in staged(job, first):
        flip_a_byte(path)
    os.kill(pid, signal.SIGCONT)
    assert job.wait().exit_status == STAGE_IN_FAILED and not user.exists("ran")
    assert says(job.log, f"on {first.name} is damaged")


def test_bytes_that_the_source_garbles_for_one_node_reach_no_script(slurm, user, fake):
    fake.put_all(files := {"small": noise(KIB), "large": LARGE}, "data/")
    for name in files:
        fake.on("GetObject", faults.flip_download, key=f"data/{name}", times=1)
    slurm.run(THREE, DATA, script=checks(user, files))


def test_a_part_that_each_node_is_denied_fails_the_job(slurm, fake):
    fake.put("data/large", LARGE)
    fake.on("GetObject", faults.denied)
    assert says(slurm.run(THREE, DATA, status=STAGE_IN_FAILED).log, "data/large", "AccessDenied")


@pytest.mark.parametrize("refuse, reason", [(False, "timed out"), (True, "refused")])
def test_behind_a_firewall_nodes_read_the_source(own_slurm, user, fake, refuse, reason):
    slurm = own_slurm(nodes=4)
    slurm.cluster.network.firewall(open_node=names(slurm)[0], refuse=refuse)
    fake.put_all(files := {**SMALL, "large": LARGE}, "data/")
    fake.put("a.tar", packed(member := {"member": noise(2 * MIB)}))
    job = slurm.run("--nodes=4", DATA, "--stage-in=s3://bucket/a.tar,extract,to=.",
                    script=checks(user, files | member))
    assert says(job.log, GAVE_UP, reason) and job.log.count(GAVE_UP) == 1


@pytest.mark.parametrize("fault", ["cut", "stopped", "killed", "slow"])
def test_what_a_failing_peer_was_to_send_comes_from_the_source(own_slurm, user, fake, fault):
    slurm = own_slurm(nodes=3)
    network, (first, second, third) = slurm.cluster.network, slurm.cluster.nodes
    fake.put_all(files := {**MEDIUM, "large": LARGE}, "data/")
    reads = fake.hold("GetObject", where=lambda request: request.key[-1] != "0")
    job = slurm.submit(THREE, DATA, script=checks(user, files))
    wait_until(lambda: network.traffic(second.name).from_nodes > MIB, "pieces to flow")
    pid = agent(job, third.name)
    if fault == "cut":
        network.firewall(open_node=first.name)
    elif fault == "slow":
        call(*network.inside(third.name), "tc", "qdisc", "add", "dev", "eth0", "root", "tbf",
             "rate", "2mbit", "burst", "128k", "latency", "1s")
    else:
        os.kill(pid, signal.SIGSTOP if fault == "stopped" else signal.SIGKILL)
    reads.release()
    if fault == "stopped":
        wait_until(lambda: len(staged(job, first)) == len(staged(job, second)) == len(files),
                   "the others to do without it")
        os.kill(pid, signal.SIGCONT)
    assert job.wait().state == "COMPLETED"
    assert says(job.log, GAVE_UP, {"killed": "", "slow": "slow"}.get(fault, "silent"))


@pytest.mark.parametrize("change, arrives", [(">>", True), (">", False)])
def test_a_file_that_is_longer_than_listed_arrives_only_if_it_was_appended_to(
        slurm, user, fake, change, arrives):
    user.write("config", "lr: 0.1\n")
    fake.put("data/a", "a")
    listing = fake.hold("ListObjectsV2")
    job = slurm.submit(THREE, DATA, "--stage-in=config", script=everywhere("cat config"))
    listing.wait()
    wait_until(lambda: (status := (user.dir / "config").stat()).st_atime > status.st_mtime,
               "the file to be listed")
    user.run("sh", "-c", f"echo 'lr: 0.0002 epochs: 100' {change}config")
    listing.release()
    assert job.wait().log.count("\nlr: 0.1") == 3 * arrives
    assert arrives or says(job.log, "config changed after it was listed")


def test_a_site_can_have_each_node_read_the_source(own_slurm, user, fake):
    slurm = own_slurm(nodes=2, plugin_arguments=("share=no",))
    fake.put_all(SMALL, "data/")
    slurm.run("--nodes=2", DATA, script=checks(user, SMALL))
    assert served(fake) == 2 * size(SMALL)


def listening_sockets(pid):
    own = {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for line in Path(f"/proc/{pid}/net/tcp6").read_text().splitlines()[1:]]
    return [row for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def test_a_node_serves_only_until_stage_in_ends(slurm, user, fake):
    fake.put("data/a", "a")
    read = fake.hold("GetObject")
    job = slurm.submit(THREE, DATA, script="touch ran; sleep 600")
    read.wait()
    assert len(listening_sockets(agent(job, "n3"))) == 1
    read.release()
    wait_until(lambda: user.exists("ran"), "the script")
    assert listening_sockets(agent(job, "n3")) == []
