"""`mount`: what a script sees, on each store, and what is refused."""

import os
import shutil

import pytest
from support.fake_hub import FakeHub
from support.files import KIB, MIB, named, noise
from support.mounts import MountJob, fetched, put_in_parts
from support.shell import STAGE_IN_FAILED, STAGE_OUT_FAILED, USAGE, says
from support.site import set_stage_yaml
from test_etags import OPAQUE, put_in_segments

TREE = {"a": b"a", "empty": b"", "d/b +é": noise(70 * KIB), "d/e/large": noise(5 * MIB + 3, 1),
        "edge": noise(MIB, 2)}


def mounts():
    with open("/proc/mounts") as table:
        return [line.split()[1] for line in table if " fuse.sstage " in line]


@pytest.mark.parametrize("option", ["mount", "mount=all,cache"])
def test_a_tree_reads_as_its_copy_would(user, writable_store, option):
    writable_store.put_all(TREE)
    for source in (writable_store.url, f"{writable_store.url}/"):
        assert user.staged(f"--stage-in={source},to=.,include=a",
                           f"--stage-in={source},to=in/data,{option}") == {
            "a": b"a", **{f"in/data/{name}": data for name, data in TREE.items()}}
    assert user.left_in_scratch() == []
    assert not [point for point in mounts() if str(user.scratch) in point]


def test_a_single_file_is_mounted_as_a_file(user, any_store):
    any_store.put_all({"model": noise(3 * MIB)})
    source = any_store.address("model")
    assert user.staged(f"--stage-in={source},mount", f"--stage-in={source},to=in/,mount=all") == {
        "model": noise(3 * MIB), "in/model": noise(3 * MIB)}
    assert user.stage(f"--stage-in={source},to=in/,mount,env=MODEL",
                      script='stat -c %s "$MODEL"').stdout == f"{3 * MIB}\n"


def test_filters_and_globs_choose_what_is_shown(user, writable_store):
    writable_store.put_all(named("a.fq", "a.txt", "d/b.fq", "tmp/c.fq"))
    url = writable_store.url
    assert user.staged(f"--stage-in={url}/,to=x,mount,include=*.fq,exclude=tmp/",
                       f"--stage-in={url}/*.txt,to=y,mount") == {
        "x/a.fq": b"a.fq", "x/d/b.fq": b"d/b.fq", "y/a.txt": b"a.txt"}


def test_an_absent_source_stops_the_job_unless_it_is_optional(user, writable_store):
    writable_store.put_all(named("a"))
    for source in ("typo", "typo/", "*.typo"):
        rule = f"--stage-in={writable_store.url}/{source},to=data,mount"
        result = user.stage(rule, script="touch ran", status=STAGE_IN_FAILED)
        assert says(result.stderr, "typo") and not user.exists("ran")
        user.stage(f"{rule},optional", "--stage-out=.,to=results", "--stage-chdir",
                   script="mkdir data; echo x >data/own")
        assert user.tree("results") == {"data/own": b"x\n"}


def test_a_store_that_refuses_stops_the_job(user, object_store):
    object_store.put_all(named("d/a"))
    for source in ("d", "d/"):
        user.stage(f"--stage-in={object_store.url}/{source},mount,optional",
                   status=STAGE_IN_FAILED, env=object_store.refusing())


def test_modes_times_and_links_are_those_of_a_copy(user):
    user.write_all(named("tree/plain", "tree/d/x", "outside", "elsewhere/y"))
    user.write("tree/run", "#!/bin/sh\necho ran\n").chmod(0o750)
    os.utime(user.dir / "tree/plain", ns=(0, 1_000_000_000_123_456_789))
    for name, text in {"near": "d/x", "out": "../outside", "far": "../elsewhere", "dead": "no",
                       "absolute": "/etc/passwd"}.items():
        (user.dir / "tree" / name).symlink_to(text)
    script = ('cd "$STAGE_DIR/tree"; ./run; cat near out far/y; stat -c "%n %a %y" plain run; '
              'find . -printf "%p %y %l\\n" | sort')
    assert (user.stage("--stage-in=tree,mount", script=script).stdout
            == user.stage("--stage-in=tree", script=script).stdout)


def test_a_mount_is_read_only(user):
    user.write("tree/a", "a")
    result = user.stage("--stage-in=tree,mount", "--stage-chdir",
                        script="! touch tree/b; ! rm tree/a; ! (echo x >>tree/a); cat tree/a")
    assert result.stdout == "a" and result.stderr.count("Read-only file system") == 3


def test_stage_out_and_push_leave_mounts_out(user):
    before = user.write_all(named("data/a", "model", "code"))
    user.stage("--stage-in=.", "--stage-in=data,mount", "--stage-in=model,mount",
               "--stage-out=.,when=always,delete", "--stage-out=.,to=../copy,when=always",
               "--stage-chdir", script="cat data/a model >result; sstage push")
    assert user.tree() == {**before, "result": b"data/amodel"}
    assert set(user.tree("../copy")) == {"code", "result"}


def test_a_link_into_a_mount_leads_to_the_original_or_is_refused(user, bucket):
    user.write("data/a", "a")
    user.cp("data", f"{bucket.url}/data")
    script = "ln -s ../data/a out/link"
    user.stage("--stage-in=data,mount", "--stage-out=out/", "--stage-chdir", script=script)
    assert os.readlink(user.dir / "out/link") == str(user.dir / "data/a")
    result = user.stage(f"--stage-in={bucket.url}/data,mount", "--stage-out=out/,to=other",
                        "--stage-chdir", script=script, status=STAGE_OUT_FAILED)
    assert says(result.stderr, "link into the mount")


@pytest.mark.parametrize("rules, status, cause", [
    ("--stage-in=tree/,to=.,mount", USAGE, "to="),
    ("--stage-in=tree/*,mount", USAGE, "to="),
    ("--stage-in=tree,to=.,mount", STAGE_IN_FAILED, "to="),
    ("--stage-in=tree,mount,extract", USAGE, "exclude each other"),
    (f"--stage-in=tree/a,mount,sha256={'0' * 64}", USAGE, "exclude each other"),
    ("--stage-in=tree,mount=some", USAGE, "mount=all"),
    ("--stage-out=tree,mount", USAGE, "not an option"),
    ("--stage-in=tree/,mount --stage-out=tree/new/", USAGE, "read-only"),
    ("--stage-in=tree,mount --stage-out=tree/new/", STAGE_IN_FAILED, "read-only"),
    ("--stage-in=tree,mount --stage-in=other/,to=.", STAGE_IN_FAILED, "another input")])
def test_what_cannot_work_is_refused_before_the_script(user, rules, status, cause):
    user.write_all(named("tree/a", "other/tree/b"))
    assert says(user.stage(*rules.split(), script="touch ran", status=status).stderr, cause)
    assert not user.exists("ran")


def test_a_repository_of_the_hub_stays_at_one_commit(user, web):
    hub = FakeHub(web)
    files = {**TREE, "weights/model.safetensors": noise(3 * MIB, 3), "small.tar": noise(KIB)}
    repository = hub.create("org/model", user.write_all(files, below="expected"))
    user.env |= hub.env
    job = MountJob(user, "hf://org/model")
    repository.commit(named("a", "d/other"))
    job.bash('diff -r expected "$DATA"')
    job.end()


@pytest.mark.parametrize("sizes", [(6 * MIB, 5 * MIB + 7, 3 * MIB), (5 * MIB, 7 * MIB, 1), (9,)])
def test_an_object_of_unequal_parts_is_fetched_once(user, fake, sizes):
    data = put_in_parts(fake, "a", sizes)
    assert user.staged("--stage-in=s3://bucket/,to=d,mount") == {"d/a": data}
    assert fetched(fake) < 1.2 * len(data)


@pytest.mark.parametrize("size", [KIB, 2 * MIB])
@pytest.mark.parametrize("kind", ["dynamic", "static"])
def test_an_object_of_swifts_segments_is_read(user, open_store, kind, size):
    store = open_store("swift")
    put_in_segments(store, "swift", kind, "d/a", data := noise(size))
    if kind == "dynamic":
        set_stage_yaml(user, OPAQUE)
    assert user.staged(f"--stage-in={store.url}/d/a,mount", f"--stage-in={store.url}/d/,mount") == {
        "a": data, "d/a": data}


def test_placeholders_for_folders_are_directories(user, fake):
    fake.put_all({"d/": b"", "d/empty/": b"", "d/full/": b"", "d/full/a": b"a", "d/old": b"",
                  "d/old/b": b"b", "d/zero": b""})
    script = 'cd "$STAGE_DIR/d"; find . -printf "%p %y\\n" | sort; cat full/a old/b'
    for fake.page_size in (1000, 1):
        assert user.stage("--stage-in=s3://bucket/d,mount", script=script).stdout == (
            ". d\n./empty d\n./full d\n./full/a f\n./old d\n./old/b f\n./zero f\nab")


def test_listings_agree_when_rewound_or_concurrent(user, fake):
    """M5"""
    fake.prefill("d/", 1500)
    fake.page_size = 70
    job = MountJob(user, "s3://bucket/d/")
    job.python("""
        names = [f"{n:07}" for n in range(1500)]
        def read_twice(number):
            assert os.stat(f"{DATA}/{names[-1 - number]}").st_size == 1
            fd = os.open(DATA, os.O_RDONLY)
            with os.scandir(fd) as abandoned:  # Closing it rewinds.
                next(abandoned)
            assert sorted(os.listdir(fd)) == sorted(os.listdir(fd)) == names
        list(ThreadPoolExecutor(8).map(read_twice, range(8)))""")
    job.end()


def test_a_long_listing_costs_no_request_for_each_name(user, fake):
    """M6"""
    fake.prefill("d/", 2500)
    result = user.stage("--stage-in=s3://bucket/d/,mount", script='ls -l "$STAGE_DIR/d" | wc -l')
    assert result.stdout == "2501\n"
    assert [request.operation for request in fake.record] == ["ListObjectsV2"] * 3


def test_a_program_runs_and_a_mapped_model_comes_in_blocks(user, fake):
    """M8"""
    with open(shutil.which("bash"), "rb") as program:
        fake.put_all(user.write_all({"bash": program.read(), "model": noise(24 * MIB)}))
    job = MountJob(user, "s3://bucket/")
    assert job.bash('"$DATA/bash" -c "echo ran"') == "ran\n"
    job.python("""
        expected = read("model")
        with open(f"{DATA}/model") as file:
            model = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        for at in range(0, 24 * MIB, KIB):
            assert model[at:at + KIB] == expected[at:at + KIB]""")
    job.end()
    assert len(fake.requests("GetObject", "model")) <= 32 and fetched(fake, "model") < 25 * MIB


def test_every_node_and_step_sees_the_mount(user, slurm, bucket):
    user.write_all(TREE, below="tree")
    user.cp("tree", f"{bucket.url}/tree")
    job = slurm.run("--nodes=2", f"--stage-in={bucket.url}/tree/,mount,env=DATA",
                    script='diff -r tree "$DATA" && srun bash -c \'diff -r tree "$DATA"\'')
    assert job.state == "COMPLETED"
    assert says(job.log, "on 2 nodes: 8 files")


@pytest.mark.parametrize("rule", ["d,include=*.fastq", "d/**/*.fastq,to=d"])
def test_a_filter_that_matches_nothing_in_any_directory_fails(user, fake, rule):
    fake.put_all({"d/x/y/a.txt": "a", "d/z/b.txt": "b"})
    assert says(user.stage(f"--stage-in=s3://bucket/{rule},mount", status=STAGE_IN_FAILED).stderr,
                "nothing in", "matches")
    fake.put("d/z/c.fastq", "c")
    assert user.staged(f"--stage-in=s3://bucket/{rule},mount") == {"d/z/c.fastq": b"c"}


def test_a_prefix_has_a_time_that_zip_accepts(user, fake):
    fake.put("d/x/a", "a")
    user.stage("--stage-in=s3://bucket/d,mount", script='python3 -m zipfile -c z "$STAGE_DIR/d"')
    assert user.exists("z")


def test_delete_all_spares_what_is_mounted(user):
    user.write_all({"project/raw/a": "a", "project/old": "old"})
    user.stage("--stage-in=project/raw,to=in,mount", "--stage-out=.,to=project,delete=all",
               script='echo new >"$STAGE_DIR/new"')
    assert sorted(user.tree("project")) == ["new", "raw/a"]


def test_what_the_original_forbids_is_forbidden_and_no_failure(user):
    user.write_all({"d/a": "a", "d/closed/b": "b"})
    (user.dir / "d/closed").chmod(0)
    result = user.stage("--stage-in=d,mount", script='cat "$STAGE_DIR"/d/{a,closed/b} || true')
    assert result.stdout == "a" and "Permission denied" in result.stderr


def test_an_absolute_link_into_the_source_stays_in_the_mount(user):
    user.write("d/x/a", "a")
    (user.dir / "d/x/link").symlink_to(user.dir / "d/x/a")
    assert user.stage("--stage-in=d,mount", script='readlink "$STAGE_DIR/d/x/link"').stdout == "a\n"
