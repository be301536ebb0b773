"""Links still lead to their data, in both directions and to every store."""

import os

import pytest
from support.files import named
from support.nodes import THREE, everywhere, names
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says, writes

HERE = 'cd "$STAGE_DIR"\n'
OUTPUTS = writes("out/9.pt", "work/best.pt", "work/x/b", "work/x/deep/c") + HERE + """
    ln -s "$PWD/out/9.pt" out/last.pt; ln -s ../out/9.pt out/around; ln -s 9.pt out/plain
    ln -s ../work/best.pt out/best.pt; ln -s best.pt work/hop; ln -s "$PWD/work/hop" out/chain
    ln -s ../work/x out/x; ln -s "$PWD/work/x/b" work/x/deep/b; ln -s ../best.pt work/x/up
    ln -s ../../out/9.pt work/x/back; ln -s ../in/data out/input
"""
CONTENTS = {
    **dict.fromkeys(["9.pt", "last.pt", "around", "plain", "x/back"], b"out/9.pt"),
    **dict.fromkeys(["best.pt", "chain", "x/up"], b"work/best.pt"),
    **dict.fromkeys(["x/b", "x/deep/b"], b"work/x/b"),
    "x/deep/c": b"work/x/deep/c", "input": b"in/data"}
LINKS = {"last.pt": "9.pt", "around": "9.pt", "plain": "9.pt", "x/deep/b": "../b",
         "x/back": "../9.pt", "x/up": "../best.pt"}


def shell(user, script):
    assert user.run("bash", "-ec", script).returncode == 0


def links(root):
    return {str(path.relative_to(root)): os.readlink(path)
            for path in root.rglob("*") if path.is_symlink()}


def seen(user, *rules):
    """Where the script's copy of $STAGE_DIR is."""
    shell(user, "rm -rf seen")
    user.stage(*rules, script='cp -a "$STAGE_DIR" seen')
    return user.dir / "seen"


def make_input(user):
    user.write_all(named("run/INCAR", "run/sub/a", "pot/POTCAR", "pot/more/b"))
    shell(user, """cd run; ln -s ../pot/POTCAR POTCAR; ln -s POTCAR again; ln -s ../pot/more more
        ln -s POTCAR ../pot/hop; ln -s ../pot/hop chain; ln -s more/b through; ln -s sub latest
        ln -s ../run/INCAR around; ln -s "$PWD/INCAR" sub/absolute; ln -s ../nowhere dangling
        ln -s "${PWD%/*}/pot/POTCAR" outside; ln -s circle circle""")
    return {"again": "POTCAR", "more": f"{user.dir}/pot/more", "through": "more/b", "latest": "sub",
            "around": "INCAR", "sub/absolute": "../INCAR", "dangling": "../nowhere",
            "outside": f"{user.dir}/pot/POTCAR", "circle": "circle"}


def check_input(copy, expected):
    assert links(copy) == expected
    assert {(copy / name).read_text() for name in ("POTCAR", "again", "chain")} == {"pot/POTCAR"}
    assert (copy / "through").read_text() == "pot/more/b"


@pytest.mark.parametrize("option", ["", ",cache", ",cache=immutable"])
def test_the_links_of_an_input_lead_to_their_data(user, option):
    """R13"""
    expected = make_input(user)
    for _ in range(2):
        check_input(seen(user, f"--stage-in=run{option}") / "run", expected)


def test_the_links_of_a_copy_lead_to_their_data(user):
    """R13"""
    expected = make_input(user)
    user.cp("run", "far/away")
    check_input(user.dir / "far/away", expected)


def test_the_links_of_an_input_lead_to_their_data_on_every_node(slurm, user):
    """R13"""
    expected = make_input(user)
    slurm.run(THREE, "--stage-in=run", script=everywhere('cp -a run "$SLURM_SUBMIT_DIR/$NODE"'))
    for node in names(slurm):
        check_input(user.dir / node, expected)


def test_a_link_that_split_assigns_is_a_file(slurm, user):
    """R13"""
    user.write("d/a", "a")
    shell(user, 'ln -s a d/b; ln -s "$PWD/d/a" d/c')
    slurm.run(THREE, "--stage-in=d,split", script=everywhere('cp -a d "$SLURM_SUBMIT_DIR/$NODE"'))
    assert [list(user.tree(node).values()) for node in names(slurm)] == [[b"a"]] * 3
    assert not any(links(user.dir / node) for node in names(slurm))


@pytest.mark.parametrize("rule", ["d/*.fq", "d,to=.,include=*.fq", "d,to=.,exclude=raw,exclude=l"])
def test_a_link_to_what_a_filter_leaves_out_is_a_file(user, rule):
    """R13"""
    user.write("d/raw/1", "reads")
    shell(user, "cd d; ln -s raw/1 a.fq; ln -s a.fq b.fq; ln -s raw l; ln -s l/1 c.fq")
    assert links(seen(user, f"--stage-in={rule}")) == {"b.fq": "a.fq"}
    assert user.tree("seen") == dict.fromkeys(["a.fq", "b.fq", "c.fq"], b"reads")


def test_an_input_that_goes_back_unchanged_keeps_its_links(user):
    """R13"""
    make_input(user)
    before = links(user.dir)
    user.stage("--stage-in=run", "--stage-out=run")
    assert links(user.dir) == before


def test_the_links_of_an_output_lead_to_their_data(user):
    """R14"""
    user.write_all(named("in/data"))
    user.stage("--stage-in=in", "--stage-out=out,to=far/away", script=OUTPUTS)
    assert (user.tree("far/away"), links(user.dir / "far/away")) == (CONTENTS, LINKS)


def test_the_links_in_an_archive_lead_to_their_data(user):
    """R14"""
    user.write_all(named("in/data"))
    user.stage("--stage-in=in", "--stage-out=out,pack,to=a.tar", script=OUTPUTS)
    shell(user, "mkdir copy; tar -xf a.tar -C copy")
    assert (user.tree("copy"), links(user.dir / "copy")) == (CONTENTS, LINKS)


def test_a_copy_out_of_scratch_leaves_no_link_into_it(user):
    """R14"""
    user.write_all(named("in/data"))
    user.stage("--stage-in=in", script=f"{OUTPUTS}sstage cp out {user.dir}/copy")
    assert (user.tree("copy"), links(user.dir / "copy")) == (CONTENTS, LINKS)


def test_a_store_gets_the_content_of_every_link(user, bucket):
    """R14"""
    user.write_all(named("in/data", "ref/r"))
    result = user.stage("--stage-in=in", f"--stage-out=out,to={bucket.url}/", script=(
        f"{OUTPUTS}ln -s {user.dir}/ref out/ref; ln -s nowhere out/dangling; ln -s . out/self"))
    assert bucket.contents() == CONTENTS | {"ref/r": b"ref/r"}
    assert says(result.stderr, "out/dangling", "nothing")
    assert says(result.stderr, "out/self", "holds it")


def test_links_that_lead_out_of_scratch_stay_links(user):
    """R14"""
    ref = user.write("ref", "ref")
    user.stage("--stage-out=out/", script=f"""{HERE}ln -s {ref} out/absolute; ln -s {ref} hop
        ln -sr {ref} out/relative; ln -s ../hop out/chain; ln -s ../../ref out/typed
        ln -s {user.dir} home; ln -s "$PWD/home/ref" out/through; ln -s "$PWD/out/b" out/early""")
    assert links(user.dir / "out") == {
        **dict.fromkeys(["absolute", "relative", "chain", "through"], str(ref)),
        "typed": "../../ref", "early": "b"}


def test_links_that_form_loops_end(user, fake):
    """R14"""
    result = user.stage("--stage-out=out/", "--stage-out=out/,to=s3://bucket/", script=(
        f'{writes("work/a/1", "work/b/2")}{HERE}ln -s ../b work/a/b; ln -s ../a work/b/a\n'
        'ln -s ../work/a out/a; ln -s "$PWD" out/top'))
    assert user.tree("out") == fake.contents() == {"a/1": b"work/a/1", "a/b/2": b"work/b/2"}
    assert links(user.dir / "out") == {"a/b/a": "..", "top": ".."}
    assert says(result.stderr, "out/top", "stays a link")


@pytest.mark.parametrize("rule", ["out/*/*.csv", "out,include=*.csv"])
def test_filters_choose_among_the_files_behind_a_link(user, rule):
    """R14"""
    user.stage(f"--stage-out={rule}", script=(
        f'{writes("work/a.csv", "work/b")}{HERE}mkdir out; ln -s ../work out/x'))
    assert user.tree("out") == {"x/a.csv": b"work/a.csv"}


def test_a_tree_replaces_the_link_that_stood_for_it(user):
    """R14"""
    user.write("old/a", "old")
    shell(user, "mkdir out; ln -s ../old out/x")
    script = f'{writes("work/a")}{HERE}ln -s ../work out/x'
    user.stage("--stage-out=out/,no-clobber", script=script, status=STAGE_OUT_FAILED)
    assert links(user.dir / "out") == {"x": "../old"}
    user.stage("--stage-out=out/", script=script)
    assert user.tree() == {"old/a": b"old", "out/x/a": b"work/a"}


def test_a_link_that_came_from_the_destination_stays_while_its_data_is_unchanged(user):
    """R14"""
    user.write_all(named("data/a"))
    shell(user, 'mkdir out; ln -s ../data out/data; ln -s "$PWD/data/a" out/a')
    before = links(user.dir)
    user.stage("--stage-in=.", "--stage-out=out")
    assert links(user.dir) == before
    user.stage("--stage-in=.", "--stage-out=out", script=f"{HERE}printf new >out/data/b")
    assert user.tree("out") == {"a": b"data/a", "data/a": b"data/a", "data/b": b"new"}


@pytest.mark.parametrize("dangles", [False, True])
def test_a_destination_that_is_a_link_is_followed(user, dangles):
    """R15"""
    files = ("a", "done", "copy", "a.tar")
    user.write_all({} if dangles else named(*files), user.mkdir("real"))
    shell(user, f"ln -s real via; for f in {' '.join(files)}; do ln -s via/$f $f.1; "
                "ln -s $f.1 $f; done")
    before = links(user.dir)
    user.stage("--stage-out=a", "--stage-out=a,pack,to=a.tar", "--stage-done=done",
               script='printf new >"$STAGE_DIR/a"')
    user.cp("a", "copy")
    assert links(user.dir) == before
    assert user.read("real/a") == user.read("real/copy") == "new"
    assert "finished" in user.read("real/done") and "ustar" in user.read("real/a.tar")


def test_a_marker_that_is_a_link_counts_and_is_removed_at_its_end(user):
    """R15"""
    shell(user, "ln -s real done")
    user.stage("--stage-done=done", "--stage-skip-done", script="touch ran")
    user.stage("--stage-done=done", "--stage-skip-done", script="touch again")
    assert user.exists("ran") and not user.exists("again")
    user.stage("--stage-done=done", "--stage-out=a,when=always", script=f'{writes("a")}exit 3',
               status=3)
    assert user.exists("done") and not user.exists("real")


def test_a_destination_whose_link_cannot_be_followed_is_left_alone(user):
    """R15"""
    user.write("a", "a")
    user.mkdir("closed").chmod(0o555)
    shell(user, "ln -s circle circle; ln -s closed/a shut")
    assert says(user.cp("a", "circle", status=1).stderr, "circle", "cannot be followed")
    user.stage("--stage-out=a,to=shut", status=STAGE_IN_FAILED)
    assert user.run("sh", "-c", "echo old >log; sstage cp a /dev/stdout >>log").returncode == 64
    assert user.read("log") == "old\n"
