"""files=: only the paths that a list names, and no listing."""

import pytest
from support import via
from support.archives import unpacked
from support.files import MIB, named, noise
from support.nodes import everywhere
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, says, writes

TREE = named("a", "d/b c", "d/é,1", "d/other", "d-e/f")
CHOSEN = named("a", "d/b c", "d/é,1")
LIST = "a\nd/b c\nd/é,1\n"


def test_a_small_file_is_one_request_and_the_rule_one_line(user, fake):
    fake.put_all(TREE, "data/")
    user.write("list", LIST)
    log = user.stage("--stage-in=s3://bucket/data,files=list", script='cp -r "$STAGE_DIR"/data .')
    assert user.tree("data") == CHOSEN and len(log.stderr.splitlines()) == 1
    assert [request.operation for request in fake.record] == ["GetObject"] * 3


def test_files_of_every_size_come_and_go(user, place):
    files = place.put_all({"empty": b"", "large": noise(17 * MIB), "d/a": b"a"}, "in")
    place.put_all(named("other", "d/skipped.tmp"), "in")
    user.write("list", f"empty\n{place.url}/in/large\nd/a\nd/skipped.tmp\n")
    user.cp(f"{place.url}/in,files=list,exclude=*.tmp", "got")
    assert user.tree("got") == files
    user.cp("got,files=-", f"{place.url}/out", input="d/a\nempty\n")
    assert place.contents("out") == {"d/a": b"a", "empty": b""}


def test_each_store_gives_what_is_listed(user, object_store):
    object_store.put_all(TREE)
    user.write("list", LIST + "gone\n")
    user.cp(f"{object_store.url},files=list,optional", "got")
    assert user.tree("got") == CHOSEN


def test_lists_as_programs_write_them(user):
    root = user.dir / "tree"
    user.write_all(TREE, "tree")
    for number, text in enumerate([
            ".\n./d\n./d/é,1\n./a\n./d/b c\n", "d/\nd//b c\nd/é,1\na\na", "a\0./d/b c\0d/é,1\0",
            '\ufeff# chosen\r\n\r\n.\\a \r\n"d\\b c"\r\n"d/é,1"\r\n', "a\rd/b c\rd/é,1\r",
            f"{root}/a\nfile://{root}/d/b c\n{root}/d/é,1\n", LIST.encode("utf-16"),
            'a,\n,\nd/b c,\n"d/é,1",\n']):
        user.write("list", text if isinstance(text, bytes) else text.encode())
        user.cp("tree,files=list", f"got{number}")
        assert user.tree(f"got{number}") == CHOSEN, text


def test_a_bad_list_or_rule_is_refused_with_its_cause(user):
    user.write_all(TREE, "tree")
    for text, cause in [("a\n../list", "line 2"), ("/etc/passwd", "not a path below"),
                        ("s3://b/a", "the URL"), ("d/", "is a directory"), ("d", "is a directory"),
                        ("a\0\0b", "not text"), ("\n", "selects no file"),
                        ("a,yes", "one column"), ("tree/a", "must be relative"),
                        ("*", "'*', which is not in")]:
        user.write("list", text)
        assert says(user.cp("tree,files=list", "got", status=1).stderr, cause)
    assert says(user.cp("tree,files=none,optional", "got", status=1).stderr, "none", "No such")
    for rule, cause in [("in=tree,mount", "'mount'"), ("in=a.tar,extract", "'extract'"),
                        ("in=tree/*", "glob"), ("out=tree,delete=all", "'delete=all'"),
                        ("out=tree,delete", "'optional'")]:
        assert says(user.stage(f"--stage-{rule},files=list", status=64).stderr, cause, "files")


def test_a_missing_input_fails_the_job_unless_it_is_optional(user, place):
    place.put_all(TREE, "in")
    user.write("list", LIST + "gone\nlost/x\n")
    rule = f"--stage-in={place.url}/in,to=.,files=list"
    assert says(user.stage(rule, status=STAGE_IN_FAILED).stderr, "list names", "'optional'")
    log = user.stage(f"{rule},optional", script='cp -r "$STAGE_DIR" got').stderr
    assert user.tree("got") == CHOSEN and says(log, "passed over 2 files", "gone")


def test_links_are_followed_and_an_archive_has_only_what_is_listed(user):
    user.write_all(TREE, "tree")
    (user.dir / "tree/link").symlink_to("d/other")
    user.write("list", "link\nd-e/f\n")
    user.cp("tree,files=list", "got")
    user.cp("tree,files=list,pack", "got.tar")
    wanted = {"link": b"d/other", "d-e/f": b"d-e/f"}
    assert user.tree("got") == wanted == unpacked((user.dir / "got.tar").read_bytes())
    user.write("list", "a\ngone\n")
    user.cp("tree,files=list,pack", "partial.tar", status=1)
    assert not user.exists("partial.tar")


def test_a_directory_on_a_web_server(user, open_store):
    store = open_store("nginx")
    store.put_all(files := named("a b#1", "d/50%"))
    user.write("list", f"a b#1\n{store.address('d/50%')}\ngone\n")
    user.cp(f"{store.address('')},files=list,optional", "got")
    assert user.tree("got") == files


def test_an_immutable_cache_tells_two_lists_of_one_name_apart(user, fake):
    fake.put_all(TREE, "data/")
    for name in ("a", "d/other", "a"):
        user.write("list", name)
        assert user.staged("--stage-in=s3://bucket/data,to=.,files=list,cache=immutable") \
            == named(name)
    assert len(fake.requests("GetObject")) == 2


def test_the_script_writes_the_list_of_its_outputs(user, fake):
    script = writes("res/a", "res/b", "res/c") + (
        'cd "$STAGE_DIR"; echo a >keep; sstage push\n'
        'echo later >>keep; sstage push --no-wait\n'
        'echo -n later >res/later; echo "$PWD/res/b" >>keep')
    log = user.stage("--stage-out=res,to=s3://bucket/,files=keep,when=always", script=script).stderr
    assert fake.contents() == {"a": b"res/a", "b": b"res/b", "later": b"later"}
    assert says(log, "res/c") and not says(log, "keep")


def test_a_periodic_push_notices_that_the_list_has_grown(user):
    script = writes("res/a", "res/b") + "".join(
        f'echo {name} >>"$STAGE_DIR"/keep; until [ -e res/{name} ]; do sleep 0.05; done\n'
        for name in "ab")
    user.stage("--stage-out=res,files=keep,when=always,every=1s", script=script, timeout=30)


def test_a_later_rule_holds_back_only_what_it_lists(user, fake):
    user.stage("--stage-out=res,to=s3://bucket/", "--stage-out=res,to=s3://bucket/,files=last",
               script=writes("res/a", "res/z") + 'echo a >"$STAGE_DIR"/last')
    assert [put.key for put in fake.requests("PutObject", "?")] == ["z", "a"]


@pytest.mark.parametrize("fault, cause", [("printf 'a\\ngone' >keep", "'gone'"),
                                          ("echo ../a >keep", "line 1"), (":", "$STAGE_DIR")])
def test_outputs_are_kept_until_their_list_is_mended(user, fault, cause):
    log = user.stage("--stage-out=res,files=keep", status=STAGE_OUT_FAILED,
                     script=writes("res/a", "res/b") + f'cd "$STAGE_DIR"; {fault}').stderr
    assert says(log, cause, "keep")
    (kept,) = user.left_in_scratch()
    user.write(kept / "data/keep", "a\n")
    user.sstage("recover", kept)
    assert user.tree("res") == {"a": b"res/a"}


def test_delete_removes_only_what_both_the_job_and_the_list_had(user, place):
    place.put_all(TREE, "db")
    user.write("list", LIST)
    rule = f"--stage-out=db,to={place.url}/db"
    user.stage(f"--stage-in={place.url}/db", f"{rule},files={user.dir}/list,optional,delete",
               script='cd "$STAGE_DIR"/db; rm a d/other')
    assert sorted(place.contents("db")) == sorted(TREE.keys() - {"a"})
    user.stage(f"--stage-in={place.url}/db,files=list,optional", f"{rule},delete=all",
               script='rm "$STAGE_DIR/db/d/b c"')
    assert sorted(place.contents("db")) == ["d-e/f", "d/other", "d/é,1"]


def test_sbatch_reads_the_list_of_each_task(slurm, user):
    user.write_all({"1.txt": "a\n", "2.txt": "a\n../b\n", "job.sh": "#!/bin/sh\n"})
    rule = "--stage-in=s3://bucket/data,files=%a.txt"
    assert says(slurm.refusal("--array=1-2", rule, "job.sh"), "2.txt", "line 2")
    assert says(slurm.refusal("--array=1,3", rule, "job.sh"), "3.txt", "No such file")
    assert says(slurm.refusal("--stage-in=data,files=none", "--wrap=:"), "none", "No such file")
    first = slurm.submit("--hold", "--array=1", rule)
    slurm.submit(f"--dependency=afterok:{first.id}", "--array=3", rule)


def test_nodes_share_or_split_a_list_and_each_writes_its_own(slurm, user, fake):
    fake.put_all(TREE, "data/")
    user.write("list", "a\nd/other\n")
    slurm.run("--nodes=2", "--stage-in=s3://bucket/data,to=all,files=list",
              "--stage-in=s3://bucket/data,to=part,files=list,split",
              "--stage-out=.,to=got/%N,files=keep",
              script=everywhere("find all part -type f >keep"))
    got = sorted(name.split("/", 1)[1] for name in user.tree("got"))
    assert got == ["all/a", "all/a", "all/d/other", "all/d/other", "part/a", "part/d/other"]
    assert not fake.requests("ListObjectsV2")


def test_via_tells_the_lists_of_two_tasks_apart(own_slurm, user, fake):
    slurm = own_slurm(nodes=2, transfer_nodes=1, settings={
        "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0,sched_interval=1"})
    fake.put_all(TREE, "data/")
    user.write_all({"1.txt": "a\ngone\n", "2.txt": "d/other\n"})
    deliver = via.submit(slurm, "--array=1-2", "--stage-chdir",
                         "--stage-in=s3://bucket/data,files=%a.txt,optional",
                         "--stage-out=data,to=s3://bucket/out/%a,files=keep",
                         "--stage-out=data,to=got/%a,files=keep",
                         script="cd data; find . >../keep; touch unlisted").wait()
    assert [deliver.task(n).state for n in (1, 2)] == ["COMPLETED"] * 2
    assert fake.contents("out/") == {"1/a": b"a", "2/d/other": b"d/other"} == user.tree("got")
    assert not fake.requests("ListObjectsV2")


def test_optional_does_not_excuse_a_list_that_starts_above_its_rule(user):
    result = user.stage("--stage-chdir", "--stage-out=a/p,to=o,files=k,optional", "--stage-done=m",
                        script="mkdir -p a/p; echo x >a/p/x; find a/p -type f >k",
                        status=STAGE_OUT_FAILED)
    assert says(result.stderr, "must be relative") and not user.exists("m")
