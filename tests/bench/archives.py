"""extract and pack of many small files, against s5cmd and tar in a pipe.

Both sides read or write the same file system, and neither syncs what it unpacks: sstage does as a
job's input, through `sstage run`. sstage alone verifies checksums.
"""

import shutil
import tarfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

from clients import Contenders, Sample, Testbed
from datasets import files_in, tree
from sandbox.process import SandboxError, call
from servers import MINIO_DATA, check_same

TAR_FLAGS = {"tar": "", "tar.zst": "--zstd"}


def pipeline(testbed: Testbed, script: str) -> Sample:
    return testbed.command("bash", "-o", "pipefail", "-ec", script)


def extract(testbed: Testbed, kind: str) -> Contenders:
    root = tree(testbed.login, "members")
    url = f"{testbed.bucket.url}/members.{kind}"
    pipeline(testbed, f"tar {TAR_FLAGS[kind]} -cf - -C {root} . | s5cmd pipe {url}")

    def piped(target: Path) -> Sample:
        return pipeline(
            testbed, f"mkdir {target}; s5cmd cat {url} | tar {TAR_FLAGS[kind]} -xf - -C {target}")

    def staged(target: Path) -> Sample:
        return testbed.command("sstage", "run", f"--scratch={testbed.login.dir}",
                               f"--stage-in={url},extract,to=data", "--",
                               "sh", "-c", f'mv "$STAGE_DIR/data" {target}')

    def run(client: Callable[[Path], Sample]) -> Sample:
        target = testbed.login.dir / uuid.uuid4().hex
        sample = testbed.on_a_quiet_disk(root, partial(client, target))
        check_same(root, target)
        testbed.discard(root, target)
        return sample

    return {"sstage-run": partial(run, staged), "s5cmd-tar": partial(run, piped)}


def environment(testbed: Testbed, kind: str) -> Contenders:
    """Whole jobs that find the tree in the cache, against tar alone on a local archive."""
    login = testbed.login
    root = tree(login, "environment")
    archive = login.dir / f"environment.{kind}"
    pipeline(testbed, f"tar -cf - -C {root} . | {'gzip -1' if kind == 'tar.gz' else 'cat'}"
                      f" >{archive}")
    rule = f"--stage-in={archive},extract,cache,to="

    def run(to: str, script: str = "true") -> Sample:
        return testbed.command("sstage", "run", f"--scratch={login.dir}", rule + to, "--",
                               "sh", "-c", script)

    def untar() -> Sample:
        target = login.mkdir(uuid.uuid4().hex)
        sample = testbed.on_a_quiet_disk(
            root, partial(testbed.command, "tar", "-xf", archive, "-C", target))
        testbed.discard(root, target)
        return sample

    compare = f'diff -r {root} "$STAGE_DIR/env/"'
    run("env", compare)
    testbed.job(f"{rule}env", script=compare)
    call("sync", "--file-system", root)
    return {"sstage-run": partial(run, "env"),
            "sbatch": partial(testbed.job, f"{rule}env", script="true"),
            "sstage-run-hard-links": partial(run, "."), "tar": untar}


def archive_contents(path: Path) -> dict[str, bytes]:
    with (Popen(["zstd", "-dcf", path], stdout=PIPE) as plain,
          tarfile.open(fileobj=plain.stdout, mode="r|") as tar):
        return {member.name.removeprefix("./"): content.read()
                for member in tar if (content := tar.extractfile(member))}


def pack(testbed: Testbed, kind: str) -> Contenders:
    root = tree(testbed.login, "members")
    expected = {name: path.read_bytes() for name, path in files_in(root).items()}
    key = f"packed/members.{kind}"
    url = f"{testbed.bucket.url}/{key}"

    def run(script: str) -> Sample:
        sample = testbed.on_a_quiet_disk(root, partial(pipeline, testbed, script))
        with (copy := testbed.login.dir / "packed").open("wb") as file:
            shutil.copyfileobj(testbed.bucket.open(key), file)
        testbed.bucket.close()
        if archive_contents(copy) != expected:
            raise SandboxError(f"wrong bytes from: {script}")
        copy.unlink()
        shutil.rmtree(MINIO_DATA / testbed.bucket.name / "packed")
        return sample

    return {"sstage-cp": partial(run, f"sstage cp {root},pack {url}"),
            "tar-s5cmd": partial(run, f"tar {TAR_FLAGS[kind]} -cf - -C {root} ."
                                      f" | s5cmd pipe {url}")}


WORKLOADS = {"extract": partial(extract, kind="tar"), "pack": partial(pack, kind="tar"),
             "environment": partial(environment, kind="tar"),
             "environment-gzip": partial(environment, kind="tar.gz"),
             "extract-zstd": partial(extract, kind="tar.zst"),
             "pack-zstd": partial(pack, kind="tar.zst")}
