"""Tight limits on memory. These run a helper built without a sanitizer, which would not fit."""

import os
import shutil
import subprocess

import pytest
from support.files import KIB, MIB, noise


@pytest.fixture
def sstage(user):
    return shutil.copy(os.path.join(os.environ["STAGE_UNSANITIZED_BUILD"], "sstage"), user.home)


@pytest.mark.parametrize("suffix", ["tar.zst", "tar.xz"])
def test_pack_fits_in_a_job_of_64_mebibytes(user, place, sstage, suffix):
    """T9"""
    content = noise(64 * KIB).hex().encode() * 400
    user.write("tree/text", content)
    result = user.run("time", "--format=%M", "--output=peak", sstage, "cp", "tree,pack",
                      f"{place.url}/a.{suffix}", env={"SLURM_MEM_PER_NODE": "64"})
    assert result.returncode == 0 and int(user.read("peak")) * KIB < 48 * MIB
    archive = user.write(f"a.{suffix}", place.contents()[f"a.{suffix}"])
    assert subprocess.check_output(["tar", "-xOf", archive, "text"]) == content


def test_cp_works_under_the_limits_of_a_login_node(user, place, sstage):
    """T9"""
    files = user.write_all({"large": noise(40 * MIB), **{f"d{i % 7}/{i}": noise(KIB, i)
                                                         for i in range(600)}}, "tree")
    url = place.url
    for source, target in (("tree", f"{url}/tree"), (f"{url}/tree/", "back"),
                           ("tree,pack", f"{url}/a.tar.zst"), (f"{url}/a.tar.zst,extract", "open")):
        assert user.run("bash", "-c", 'ulimit -v 1000000 -s 500000; exec "$@"', "-", sstage, "cp",
                        source, target).returncode == 0
    assert user.tree("back") == user.tree("open") == files
