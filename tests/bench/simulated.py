"""A job on more nodes than the sandbox's Slurm can have. Its agents are real, and Slurm is not.

Each node is a mount namespace with its own scratch in memory, and all share one loopback.
"""

import os
import select
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from unittest.mock import patch

from clients import Testbed
from datasets import KIB, MIB, Shape, files_in, sizes_in, write_tree
from sandbox.process import SandboxError, wait_until
from scaling import medians, print_row
from sharing import Options, process_usage, spread, spread_cells
from sources import S3, SlowFileSystem, Source

# Each input, and its numbers of nodes.
CASES: dict[str, tuple[Shape, tuple[int, ...]]] = {
    "mixed": (lambda _: iter([("file", 4 * MIB), *((f"s/{n}", 8 * KIB) for n in range(50))]),
              (10, 100, 1000)),
    "tiny": (lambda _: ((f"{n % 20}/{n:05}", 100) for n in range(2000)), (10, 100))}
# Only root can make the nodes, so srun just tells us its process and arguments.
SLURM = {"srun": 'printf "%s\\n" $$ "$@" >"$CALL.new"; mv "$CALL.new" "$CALL"; exec sleep 1h',
         "scontrol": '[ "$1 $2" = "show hostnames" ] && echo "$3" | tr , "\\n"',
         "squeue": "exit 1"}
METER = struct.Struct("QQ")  # See metered.c.
PATIENCE = 900


class Simulation:
    """One job, whose script waits to be measured."""

    def __init__(self, testbed: Testbed, root: Path) -> None:
        self.login, self.root = testbed.login, root
        self.scratch = self.login.mkdir(root / "scratch")
        self.agents: dict[str, subprocess.Popen[str]] = {}
        self.log = (root / "log").open("a")

    def start(self, node: str, argv: list[str], env: dict[str, str], mounts: dict[Path, Path],
              pipes: int = subprocess.DEVNULL) -> "subprocess.Popen[str]":
        meter = self.login.write(self.root / f"{node}.meter", bytes(METER.size))
        with patch.dict(self.login.mounts,
                        {self.scratch: self.login.mkdir(self.root / node), **mounts}):
            self.agents[node] = self.login.start(
                *argv, env={**env, "SLURMD_NODENAME": node, "METER": str(meter)},
                stdin=pipes, stdout=pipes, stderr=self.log.fileno())
        return self.agents[node]

    def start_first(self, count: int, source: Source, place: str) -> "subprocess.Popen[str]":
        commands = {Path(shutil.which(name, path=self.login.env["PATH"]) or name):
                    self.login.write(self.root / name, f"#!/bin/sh\n{script}\n", 0o755)
                    for name, script in SLURM.items()}
        env = {**source.env, "CALL": str(self.root / "call"), "SLURM_JOB_ID": "1",
               "SLURM_JOB_NODELIST": ",".join(f"n{number}" for number in range(count))}
        return self.start("n0", ["sstage-metered", "run", f"--scratch={self.scratch}",
                                 f"--stall-timeout={PATIENCE}s", f"--stage-in={place},to=.",
                                 "--", "sh", "-c", 'echo "$STAGE_DIR"; exec cat'],
                          env, commands, subprocess.PIPE)

    def start_others(self) -> int:
        """As srun would. Returns the process of its stand-in."""
        call = self.root / "call"
        wait_until(lambda: call.exists() or self.agents["n0"].poll() is not None, "srun")
        self.require(call.exists(), "srun was not called")
        pid, *words = call.read_text().splitlines()
        variables = Path(f"/proc/{pid}/environ")
        text = wait_until(variables.read_text, "its environment")
        env = dict(variable.split("=", 1) for variable in text.split("\0") if variable)
        options = dict(word.partition("=")[::2] for word in words if word.startswith("--"))
        for node in options["--nodelist"].split(","):
            self.start(node, [word for word in words if not word.startswith("--")], env, {})
        return int(pid)

    def require(self, condition: bool, otherwise: str) -> None:
        if not condition:
            raise SandboxError(f"{otherwise}:\n{(self.root / 'log').read_text()}")

    def usage(self, node: str) -> list[float]:
        """Connections, peak MiB, CPU seconds and the MiB sent."""
        connections, sent = METER.unpack((self.root / f"{node}.meter").read_bytes())
        return [connections, *process_usage(self.agents[node].pid), sent / MIB]

    def check(self, stage_dir: Path, original: Path) -> None:
        def contents(directory: Path) -> dict[str, bytes]:
            return {name: path.read_bytes() for name, path in files_in(directory).items()}

        wanted = contents(original)
        for node in self.agents:
            self.require(contents(self.root / node / stage_dir.relative_to(self.scratch)) == wanted,
                         f"{node} has the wrong bytes")

    def run(self, count: int, source: Source, place: str, original: Path) -> list[float]:
        """Seconds, the bytes read as a multiple of the input, and the spread of `usage`."""
        source.take_count()
        started = time.monotonic()
        first = self.start_first(count, source, place)
        srun = self.start_others()
        assert first.stdout
        is_ready = select.select([first.stdout], [], [], PATIENCE)[0]
        stage_dir = first.stdout.readline().strip() if is_ready else ""
        self.require(bool(stage_dir), "stage-in failed")
        figures = [time.monotonic() - started, source.take_count() / sum(sizes_in(original)),
                   *spread([self.usage(node) for node in self.agents])]
        self.check(Path(stage_dir), original)
        os.kill(srun, signal.SIGTERM)
        first.communicate(timeout=PATIENCE)
        self.require(not any([agent.wait(PATIENCE) for agent in self.agents.values()]),
                     "an agent failed")
        for line in (self.root / "log").read_text().splitlines():
            if "turned to the source" in line:
                print(line)
        return figures


@cache
def original_of(testbed: Testbed, case: str) -> Path:
    return write_tree(testbed.login, f"simulated-{case}", CASES[case][0])


def simulated(options: Options) -> None:
    def run(count: int) -> list[float]:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as root:
            testbed.login.user.own(Path(root))
            return Simulation(testbed, Path(root)).run(count, source, place, original)

    testbed = options.testbed
    sources: dict[str, Source] = {
        "s3": S3(None, testbed.login.dir), "fs": SlowFileSystem(None, testbed.login.dir)}
    print_row(["input", "nodes", "wall s", "read x",
               *(f"{name} 1st/med/max" for name in ("peers", "MiB", "CPU", "sent"))], 19)
    for case in options.rows(*CASES):
        original = original_of(testbed, case)
        for kind, source in sources.items():
            place = source.offer(original)
            for count in (max(round(count * options.scale), 2) for count in CASES[case][1]):
                figures = medians([run(count) for _ in range(options.rounds)])
                print_row([f"{case}, {kind}", count, *figures[:2],
                           *spread_cells(figures[2:], (0, 1, 3, 2))], 19)
