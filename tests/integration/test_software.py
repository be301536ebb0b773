"""The recipes of docs/software.md, run as printed, with real environments."""

import json
import re
from pathlib import Path

from sandbox.job import Job
from sandbox.layout import NODE_DISK
from sandbox.minio import tool
from support import manual
from support.shell import says

CONDA = (tool("").parent / "environment").resolve()
ANALYSE = """import json, os, shutil, ssl, subprocess, sys, {package}
script = shutil.which("{script}")
subprocess.run([script, "--version"], check=True)
places = [shutil.which("python"), sys.executable, sys.prefix, {package}.__file__, script, {more}]
with open(script) as text, open("seen.json", "w") as seen:
    json.dump([[os.path.realpath(os.path.dirname(place)) for place in places], text.read()], seen)
"""


def follow(slurm, heading, original, **analysis):
    """Nothing may come from `original`, on any node, and a second job finds the tree unchanged."""
    user = slurm.shell
    user.write("analyse.py", ANALYSE.format(**analysis))
    user.env.pop("PYTHONDONTWRITEBYTECODE", None)

    def check(printed):
        job = slurm.adopt(Job(slurm.cluster, re.search(r"job (\d+)", printed)[1]))
        assert job.wait().state == "COMPLETED", job.log
        places, script = json.loads(user.read("seen.json"))
        assert all(NODE_DISK in Path(place).parents for place in places), places
        assert str(original) not in script
        return job

    first = check(manual.type_in(user, "software.md", heading))
    on_each = f'import sys, {analysis["package"]}; assert sys.prefix.startswith("{NODE_DISK}")'
    user.write("job.sh", user.read("job.sh") + f"srun python -c '{on_each}'\n")
    second = check(user.run("sbatch", "-N2", f"--nodelist={first.node.name}", "job.sh").stdout)
    assert says(second.log, "from the cache") and "altered" not in second.log


def test_a_virtualenv_runs_from_scratch(slurm, user):
    assert user.run("/usr/bin/python3", "-m", "venv", "venv").returncode == 0
    follow(slurm, "A virtualenv", user.dir / "venv", package="pip", script="pip", more="")


if CONDA.exists():
    def test_a_conda_environment_runs_from_scratch(slurm, user):
        user.env |= {"CONDA_PREFIX": str(CONDA), "PATH": f"{CONDA}/bin:{user.env['PATH']}"}
        # The last path is compiled into a library, so only conda-unpack corrects it.
        follow(slurm, "A conda environment", CONDA, package="conda_pack",
               script="conda-pack",
               more="os.__file__, ssl.get_default_verify_paths().openssl_cafile")
