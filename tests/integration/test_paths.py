"""Where files land: the path rules, globs, filters and patterns."""

import os

import pytest
from support.files import named
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, USAGE, says, writes
from support.web import serving

DATA = named("a.txt", "b.csv", ".hidden.txt", "sub/c.txt", "sub/deep/d.csv", "logs/sub/e.txt")


@pytest.fixture(params=["directory", "s3"])
def source(request, user):
    """Where DATA is, under the name `data`."""
    if request.param == "directory":
        user.write_all(DATA, below="data")
        return "data"
    bucket = request.getfixturevalue("bucket")
    bucket.put_all(DATA, "data/")
    return f"{bucket.url}/data"


@pytest.fixture(params=["directory", "s3"])
def destination(request, user):
    """An empty place, and a function that reads it."""
    if request.param == "directory":
        return "there", lambda: user.tree("there")
    bucket = request.getfixturevalue("bucket")
    return f"{bucket.url}/there", lambda: bucket.contents("there/")


def below(prefix, contents):
    return {prefix + name: content for name, content in contents.items()}


@pytest.mark.parametrize("rest, prefix", [
    ("", "data/"), ("/", "data/"), (",to=x/y", "x/y/"), ("/,to=x/", "x/"), (",to=.", "")])
def test_the_contents_of_an_input_directory_land_at_to(user, source, rest, prefix):
    assert user.staged(f"--stage-in={source}{rest}") == below(prefix, DATA)


@pytest.mark.parametrize("rest, path", [
    ("", "c.txt"), (",to=x/y", "x/y"), (",to=x/", "x/c.txt"), (",to=.", "c.txt")])
def test_an_input_file_lands_at_to_or_inside_it(user, source, rest, path):
    assert user.staged(f"--stage-in={source}/sub/c.txt{rest}") == {path: b"sub/c.txt"}


@pytest.mark.parametrize("glob, matches", [
    ("*.txt", ["a.txt", ".hidden.txt"]),
    ("?.*", ["a.txt", "b.csv"]),
    ("[b-z].*", ["b.csv"]),
    ("{a.txt,b.*}", ["a.txt", "b.csv"]),
    ("**/*.csv", ["b.csv", "sub/deep/d.csv"]),
    ("*/c.txt", ["sub/c.txt"]),
    ("s*", ["sub/c.txt", "sub/deep/d.csv"]),
])
def test_a_glob_takes_what_it_matches(user, source, glob, matches):
    assert user.staged(f"--stage-in={source}/{glob}") == named(*matches)


def test_matches_keep_their_path_below_the_last_literal_directory(user, source):
    assert user.staged(f"--stage-in={source}/sub/*/*.csv,to=x") == {
        "x/deep/d.csv": b"sub/deep/d.csv"}


@pytest.mark.parametrize("filters, matches", [
    ("include=*.csv", ["b.csv", "sub/deep/d.csv"]),
    ("include=a.*,include=c.*", ["a.txt", "sub/c.txt"]),
    ("include=sub/*.txt", ["sub/c.txt"]),
    ("exclude=sub", ["a.txt", "b.csv", ".hidden.txt"]),
    ("exclude=d.*,include=*.csv", ["b.csv"]),
])
def test_include_and_exclude_filter_an_input(user, source, filters, matches):
    assert user.staged(f"--stage-in={source},to=.,{filters}") == named(*matches)


@pytest.mark.parametrize("absent", ["absent", "absent/", "*.absent"])
def test_an_absent_input_is_an_error_unless_optional(user, source, absent):
    rule = f"--stage-in={source}/{absent}"
    assert says(user.stage(rule, status=STAGE_IN_FAILED).stderr, "absent")
    assert user.staged(f"{rule},optional") == {}


def test_an_unreadable_input_is_an_error_even_if_optional(user):
    user.write("locked", "", mode=0)
    result = user.stage("--stage-in=locked,optional", status=STAGE_IN_FAILED)
    assert says(result.stderr, "locked", "Permission denied")


def test_two_inputs_may_share_a_directory_but_not_a_path(user, source):
    user.write_all(named("one/new", "two/a.txt"))
    assert user.staged(f"--stage-in={source},to=x", "--stage-in=one,to=x") == {
        **below("x/", DATA), "x/new": b"one/new"}
    result = user.stage(f"--stage-in={source},to=x", "--stage-in=two,to=x", status=STAGE_IN_FAILED)
    assert says(result.stderr, "a.txt")


def test_an_input_is_a_private_writable_copy(user):
    user.write("a", "original")
    result = user.stage("--stage-in=a", "--stage-chdir", script="echo ' and more' >>a; cat a")
    assert (result.stdout, user.read("a")) == ("original and more\n", "original")


def test_env_names_the_local_path_of_a_rule(user, source):
    result = user.stage(f"--stage-in={source}/a.txt,to=x/,env=FILE",
                        f"--stage-in={source}/sub,env=TREE", "--stage-out=out/,env=OUT",
                        script='cp "$FILE" "$TREE/c.txt" "$OUT"; echo "${FILE#"$STAGE_DIR"}"')
    assert result.stdout == "/x/a.txt\n"
    assert user.tree("out") == {"a.txt": b"a.txt", "c.txt": b"sub/c.txt"}


@pytest.mark.parametrize("rule, expected", [
    ("out,to={}", {"a": b"out/a", "sub/.b": b"out/sub/.b"}),
    ("out/,to={}/", {"a": b"out/a", "sub/.b": b"out/sub/.b"}),
    ("out/a,to={}/renamed", {"renamed": b"out/a"}),
    ("out/a,to={}/inside/", {"inside/a": b"out/a"}),
    ("out/*/.b,to={}", {"sub/.b": b"out/sub/.b"}),
    ("out,to={},exclude=sub", {"a": b"out/a"}),
    ("out,to={},include=.b", {"sub/.b": b"out/sub/.b"}),
])
def test_outputs_follow_the_same_rules(user, destination, rule, expected):
    place, read = destination
    user.stage(f"--stage-out={rule.format(place)}", script=writes("out/a", "out/sub/.b"))
    assert read() == expected


def test_an_output_without_to_returns_to_the_same_relative_path(user):
    user.stage("--stage-out=deep/a", "--stage-out=tree", "--stage-out=logs/*.log",
               script=writes("deep/a", "tree/b", "logs/c.log", "logs/d.tmp"))
    assert user.tree() == named("deep/a", "tree/b", "logs/c.log")


def test_an_output_file_lands_inside_an_existing_directory(user):
    user.mkdir("there")
    user.stage("--stage-out=a,to=there", script=writes("a"))
    assert user.tree() == {"there/a": b"a"}


def test_outputs_replace_their_namesakes_and_delete_nothing(user):
    user.write_all({"out/a": "old", "out/other": "old"})
    user.stage("--stage-out=out", script=writes("out/a"))
    assert user.tree("out") == {"a": b"out/a", "other": b"old"}


@pytest.mark.parametrize("absent", ["absent", "*.absent"])
def test_an_absent_output_is_an_error_unless_optional(user, absent):
    assert says(user.stage(f"--stage-out={absent}", status=STAGE_OUT_FAILED).stderr, "absent")
    user.stage(f"--stage-out={absent},optional")


def test_an_unchanged_file_is_not_sent_back_to_its_own_source(user, fake):
    fake.put_all({"same": "1\n", "edited": "1\n"}, "data/")
    user.stage("--stage-in=s3://bucket/data/", "--stage-out=data,to=s3://bucket/data/",
               "--stage-out=data/same,to=s3://bucket/elsewhere",
               script='echo 2 >"$STAGE_DIR/data/edited"')
    assert fake.landed == ["data/edited", "elsewhere"]
    assert fake.get("data/edited") == b"2\n"


def test_variables_and_the_home_directory_are_expanded(user):
    user.write(user.home / "s1/s1x", "found")
    assert user.staged("--stage-in=~/$SAMPLE/${SAMPLE}x", env={"SAMPLE": "s1"}) == {"s1x": b"found"}


def test_an_unset_variable_is_an_error(user):
    result = user.run("sstage", *user.run_arguments("--stage-in=$UNSET,optional",
                                                    script="touch ran"))
    assert result.returncode > 0 and says(result.stderr, "UNSET")
    assert not user.exists("ran")


def test_percent_comma_and_dollar_can_be_written_literally(user):
    user.write("5%,$x", "found")
    assert user.staged("--stage-in=5%%%,$$x") == {"5%,$x": b"found"}


@pytest.mark.parametrize("value", ["*", "a,optional", "{a,b}", "%j", "$HOME"])
def test_an_expanded_value_is_only_text(user, value):
    user.write_all(named("a", "b", value))
    assert user.staged("--stage-in=$NAME", env={"NAME": value}) == named(value)


def test_modes_times_links_and_holes_survive_a_round_trip_between_file_systems(user):
    tool = user.write("in/tool", "#!/bin/sh\n", mode=0o751)
    os.utime(tool, ns=(0, 1_500_000_000_123_456_789))
    (user.dir / "in/link").symlink_to("tool")
    (user.dir / "in/dangling").symlink_to("nowhere")
    user.mkdir("in/empty").chmod(0o700)
    with user.write("in/sparse", "").open("wb") as sparse:
        sparse.seek(32 << 20)
        sparse.write(b"middle")
        sparse.truncate(64 << 20)

    user.stage("--stage-in=in", "--stage-out=in,to=out")
    out = user.dir / "out"
    assert (out / "tool").stat().st_mode & 0o7777 == 0o751
    assert (out / "tool").stat().st_mtime_ns == tool.stat().st_mtime_ns
    assert (os.readlink(out / "link"), os.readlink(out / "dangling")) == ("tool", "nowhere")
    assert (out / "empty").stat().st_mode & 0o777 == 0o700
    assert (out / "sparse").read_bytes() == (user.dir / "in/sparse").read_bytes()
    assert (out / "sparse").stat().st_blocks * 512 < 8 << 20


@pytest.mark.parametrize("rest", ["/", "/a.txt"])
def test_an_input_is_absent_if_its_include_matches_nothing(user, source, rest):
    rule = f"--stage-in={source}{rest},include=*.bma"
    assert says(user.stage(rule, status=STAGE_IN_FAILED).stderr, "matches include=")
    assert user.staged(f"{rule},optional") == {}


def test_an_output_is_missing_if_its_include_matches_nothing(user, destination):
    place, contents = destination
    result = user.stage(f"--stage-out=out/,to={place},include=*.bma", "--stage-done=done",
                        script=writes("out/a.bam"), status=STAGE_OUT_FAILED)
    assert says(result.stderr, "out")
    assert contents() == {} and not user.exists("done")


@pytest.mark.parametrize("rest", ["*.fq", "a?x=1"])
def test_a_glob_after_a_variable_that_holds_a_web_address_is_refused(user, web, rest):
    server = web(serving(b"the index page"))
    result = user.cp(f"$BASE/{rest}", "a", env={"BASE": f"{server.url}/d"}, status=USAGE)
    assert says(result.stderr, "cannot be searched with a glob") and not user.exists("a")
