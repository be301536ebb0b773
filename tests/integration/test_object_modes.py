"""An executable keeps its mode through a store."""

import time

from sandbox.process import wait_until
from support.files import MIB

MODES = {"tool": 0o755, "own": 0o700, "fixed": 0o550, "shared": 0o775}


def modes(directory):
    return {path.name: path.stat().st_mode & 0o7777 for path in directory.iterdir()}


def test_executables_make_a_round_trip(user, object_store):
    for name, mode in {**MODES, "set-id": 0o6755, "plain": 0o644}.items():
        user.write(f"up/{name}", name).chmod(mode)
    user.cp("up", object_store.address("p"))
    user.cp(object_store.address("p"), "down")
    assert modes(user.dir / "down") == {**MODES, "set-id": 0o755, "plain": 0o644}


def test_a_program_that_was_staged_out_runs_from_the_cache(user, fake):
    user.stage("--stage-out=bin,to=s3://bucket/bin", script=f"""cd "$STAGE_DIR"; mkdir bin
        echo 'exit 0' | tee bin/small >bin/large; truncate -s {17 * MIB} bin/large
        chmod +x bin/*""")
    assert len(fake.requests(key="bin/small")) == 1
    for _ in range(2):
        user.stage("--stage-in=s3://bucket/bin/,to=bin,cache",
                   script='"$STAGE_DIR/bin/small"; test -x "$STAGE_DIR/bin/large"')
    assert len(fake.requests(key="bin/small")) == 2


def test_the_cache_notices_a_new_mode_of_the_same_bytes(user, bucket):
    for name in ("listed", "named"):
        user.write(f"up/{name}/tool", "exit 0")
    rules = (f"--stage-in={bucket.url}/listed/,to=listed,cache",
             f"--stage-in={bucket.url}/named/tool,cache", "--stage-chdir")
    script = "stat -c %a listed/tool tool"
    user.cp("up", f"{bucket.url}/")
    second = int(time.time())
    assert user.stage(*rules, script=script).stdout.split() == ["444", "444"]

    wait_until(lambda: time.time() > second + 1.1, "the store's next second")
    user.run("chmod", "-R", "755", "up")
    user.cp("up", f"{bucket.url}/")
    for hits in (0, 2):
        result = user.stage(*rules, script=script)
        assert result.stdout.split() == ["555", "555"]
        assert result.stderr.count("from the cache") == hits


def test_a_listed_program_is_found_in_the_cache(user, object_store):
    """Also where a listing spells an ETag or a time otherwise than a reply does."""
    user.write("up/tool", "exit 0", 0o755)
    user.cp("up", object_store.address("p"))
    for source, is_cached in ("p/", False), ("p/", True), ("p/tool", True):
        log = user.stage(f"--stage-in={object_store.address(source)},to=bin/,cache",
                         script='"$STAGE_DIR"/bin/tool').stderr
        assert ("from the cache" in log) == is_cached


def test_an_object_cannot_ask_for_a_dangerous_mode(user, fake):
    for mode in ("6777", "111", "-1", "rwx"):
        fake.put(f"p/{mode}", b"", {"x-amz-meta-sstage-mode": mode})
    user.cp("s3://bucket/p/", "down")
    assert modes(user.dir / "down") == {"6777": 0o775, "111": 0o511, "-1": 0o644, "rwx": 0o644}
