"""An executable keeps its mode through a store."""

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


def test_an_object_cannot_ask_for_a_dangerous_mode(user, fake):
    for mode in ("6777", "111", "-1", "rwx"):
        fake.put(f"p/{mode}", b"", {"x-amz-meta-sstage-mode": mode})
    user.cp("s3://bucket/p/", "down")
    assert modes(user.dir / "down") == {"6777": 0o775, "111": 0o511, "-1": 0o644, "rwx": 0o644}
