"""extract: each format from each kind of source, whole or not at all."""

import gzip
import hashlib
import io

import pytest
from boto3.s3.transfer import TransferConfig
from support.archives import FORMATS, hard_link, packed, tar_entry, tar_of
from support.fake_s3 import faults
from support.files import KIB, MIB, named, noise
from support.nodes import THREE, everywhere, names
from support.shell import STAGE_IN_FAILED, says
from support.slurm import final_token, token
from support.stores import at_hand
from support.web import flipped, serving

SMALL = named("a", "deep/er/b") | {"empty": b"", "noise": noise(300 * KIB)}
LARGE = named("first") | {"large": noise(9 * MIB)} | named("last")  # Three blocks.


def refusal(user, rule):
    result = user.stage(f"--stage-in={rule}", script="touch ran", status=STAGE_IN_FAILED)
    assert not user.exists("ran") and not any(user.scratch.glob("sstage.*"))
    return result.stderr


@pytest.mark.parametrize("name", at_hand("files", "minio", "nginx", "azurite"))
def test_each_format_is_extracted_from_each_store(user, open_store, name):
    store = open_store(name)
    archives = {f"a.{kind}": (SMALL, kind) for kind in [*FORMATS, "tar.bz2"]} | {
        f"large.{kind}": (LARGE, kind) for kind in ["tar.zst", "zip"]}
    store.put_all({key: packed(*recipe) for key, recipe in archives.items()})
    rules = [f"--stage-in={store.address(key)},extract,to={key}" for key in archives]
    assert user.staged(*rules) == {f"{key}/{path}": data for key, (files, _) in archives.items()
                                   for path, data in files.items()}


@pytest.mark.parametrize("kind", FORMATS)
def test_an_archive_is_extracted_from_a_server_without_ranges(user, web, kind):
    files = SMALL if kind == "tar.xz" else LARGE
    server = web(serving(packed(files, kind), ranges=False))
    user.cp(f"{server.url}/download,extract", "out")
    assert user.tree("out") == files


def test_an_archive_longer_than_the_read_ahead_is_fetched_once(user, fake):
    fake.put("a.tar", data := packed(files := {str(n): noise(MIB, n) for n in range(40)}))
    assert user.staged("--stage-in=s3://bucket/a.tar,extract") == files
    ranges = [request.headers["Range"] for request in fake.requests("GetObject")]
    assert len(ranges) == len(set(ranges)) == -(-len(data) // (4 * MIB))


def test_an_archive_that_was_uploaded_in_parts_is_extracted(user, open_store):
    store = open_store(at_hand("minio", "swift")[0])
    store.client.upload_fileobj(io.BytesIO(packed(LARGE)), store.name, "a.tar",
                                Config=TransferConfig(5 * MIB, multipart_chunksize=5 * MIB))
    assert user.staged(f"--stage-in={store.url}/a.tar,extract") == LARGE


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip"])
@pytest.mark.parametrize("fault", [faults.flip_download, faults.cut_body], ids=["flipped", "cut"])
def test_damage_on_the_way_is_mended(user, fake, kind, fault):
    fake.put("a", packed(SMALL, kind))
    hook = fake.on("GetObject", fault, times=1)
    result = user.cp("s3://bucket/a,extract", "out")
    assert hook.hits == 1 and user.tree("out") == SMALL and says(result.stderr, "4 files")


def test_a_flipped_byte_in_an_object_of_parts_is_mended(user, fake):
    user.write_all(LARGE, "in")
    user.cp("in,pack", "s3://bucket/a.tar")
    assert len(fake.objects["a.tar"].part_sizes) > 1
    hook = fake.on("GetObject", faults.flip_download, times=1)
    assert user.staged("--stage-in=s3://bucket/a.tar,extract") == LARGE and hook.hits == 1


def test_a_damaged_name_leaves_nothing_behind(user, fake):
    def misspell(request, proceed):
        response = proceed()
        response.body = response.body.replace("é/".encode(), "è/".encode())
        return response

    fake.put("a.tar", packed(named("é/deep/a")))
    fake.on("GetObject", misspell, times=1)
    user.cp("s3://bucket/a.tar,extract", "out")
    assert [path.name for path in (user.dir / "out").iterdir()] == ["é"]


def test_damage_that_lasts_keeps_the_script_from_starting(user, fake):
    fake.put("a.tar", packed(SMALL))
    fake.on("GetObject", faults.flip_download)
    assert says(refusal(user, "s3://bucket/a.tar,extract"), "s3://bucket/a.tar", "mismatch")


def test_a_cut_without_ranges_starts_the_archive_again(user, web):
    honest, cuts = serving(packed(LARGE), ranges=False), [6 * MIB]

    def answer(request):
        reply = honest(request)
        if request.method == "GET" and not request.headers["Range"] and cuts:
            reply.cut_at = cuts.pop()
        return reply

    assert user.staged(f"--stage-in={web(answer).url}/a.tar,extract") == LARGE and not cuts


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_archive_is_refused(user, kind):
    user.write("a", packed(SMALL, kind)[:200 * KIB])
    assert says(refusal(user, "a,extract"), "cannot extract", user.dir / "a")


def test_a_tar_that_stops_between_two_entries_is_refused(user):
    user.write("a.tar", packed(named("a", "b"))[:1024])
    assert says(refusal(user, "a.tar,extract"), "a.tar", "cut short")


@pytest.mark.parametrize("kind", FORMATS[1:])
def test_an_archive_that_fails_its_own_checksum_is_refused(user, kind):
    user.write("a", flipped(packed(SMALL, kind)))
    assert says(refusal(user, "a,extract"), "cannot extract")


@pytest.mark.parametrize("content", [b"", b"text\n" * 999, gzip.compress(b"text\n" * 999)],
                         ids=["empty", "text", "gzip"])
def test_what_is_no_archive_is_refused(user, content):
    user.write("a", content)
    assert says(refusal(user, "a,extract"), "cannot extract", "not a tar or zip")


def test_a_gzip_of_several_pieces_with_padding_is_read_whole(user):
    tar = packed(SMALL)
    user.write("a.tgz", gzip.compress(tar[:700]) + gzip.compress(tar[700:]) + bytes(999))
    assert user.staged("--stage-in=a.tgz,extract") == SMALL


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_sha256_is_that_of_the_archive(user, kind):
    user.write("a", data := packed(LARGE, kind))
    digest = hashlib.sha256(data).hexdigest()
    assert user.staged(f"--stage-in=a,extract,include=last,sha256={digest}") == named("last")
    assert says(refusal(user, f"a,extract,sha256={'0' * 64}"), digest)


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_filters_choose_entries(user, kind):
    user.write("a", packed(named("a.txt", "b.bin", "d/c.txt", "old/e.txt"), kind))
    assert says(user.stage("--stage-in=a,extract,include=*.typo", status=74).stderr, "include=")
    assert user.staged("--stage-in=a,extract,include=*.typo,optional") == {}
    assert user.staged("--stage-in=a,extract,include=*.txt,exclude=old") == named(
        "a.txt", "d/c.txt")


def test_a_glob_of_archives_lands_in_one_tree(user, fake):
    fake.put_all({f"{n}.tar": packed(named(f"d/{n}")) for n in range(9)} | named("notes"), "s/")
    assert user.staged("--stage-in=s3://bucket/s/*.tar,extract") == named(
        *(f"d/{n}" for n in range(9)))


def test_two_archives_with_one_file_clash(user):
    user.write_all({"1.tar": packed(named("same")), "2.tar": packed(named("same"))})
    assert says(refusal(user, "*.tar,extract"), ".tar", "same", "both land")


def test_split_assigns_whole_archives(slurm, user, fake):
    fake.put_all({f"{n}.tar": packed(named(f"{n}/a", f"{n}/b")) for n in range(3)}, "s/")
    user.write("common.zip", packed(named("c"), "zip"))
    job = slurm.run(THREE, "--stage-in=s3://bucket/s/*.tar,extract,split,to=own",
                    "--stage-in=common.zip,extract",
                    script=everywhere('cp -r . "$SLURM_SUBMIT_DIR/$NODE"'))
    assert sorted(sorted(user.tree(node)) for node in names(slurm)) == [
        ["c", f"own/{n}/a", f"own/{n}/b"] for n in range(3)]
    assert token(final_token(job))["in_files"] == "9"


def test_an_optional_archive_may_be_absent(user, fake):
    assert user.staged("--stage-in=s3://bucket/a.tar,extract,optional") == {}
    user.cp("s3://bucket/a.tar,extract,optional", "out")
    assert list(user.dir.iterdir()) == []
    assert says(refusal(user, "s3://bucket/a.tar,extract"), "a.tar", "NoSuchKey")


def test_cp_makes_the_directories_above_its_destination(user):
    user.write("a.tar", packed(SMALL))
    user.cp("a.tar,extract", "new/er/out")
    assert user.tree("new/er/out") == SMALL


def test_cp_fills_an_empty_directory_without_replacing_it(user, small_disk):
    user.write("a.tar", packed(SMALL))
    user.mkdir("here")
    assert user.run("sh", "-c", "cd here && sstage cp ../a.tar,extract . && cat a").stdout == "a"
    disk = small_disk("mount", "1m")
    user.cp("a.tar,extract", "mount")
    assert user.tree("mount") == SMALL and len(list(disk.iterdir())) == 4


def test_cp_leaves_nothing_of_a_bad_archive_and_spares_a_directory_in_use(user):
    files = user.write_all({"a.tar": packed(SMALL)[:9 * KIB], "used/a": b"mine"})
    user.cp("a.tar,extract", "out", status=1)
    assert says(user.cp("a.tar,extract", "used", status=1).stderr, "new or empty")
    assert user.tree() == files and len(list(user.dir.iterdir())) == 2


MANY = [f"{n // 700}/{n}" for n in range(3500)]  # Enough for several threads to write them.


def test_entries_keep_their_order_while_many_are_written_at_once(user):
    user.write("a.tar", tar_of(tar_entry("twice", b"old"),
                               *(tar_entry(n, n.encode()) for n in MANY),
                               hard_link("again", MANY[-1]), tar_entry("twice", b"twice")))
    user.cp("a.tar,extract", "out")
    assert user.tree("out") == named(*MANY, "twice") | {"again": MANY[-1].encode()}


def test_many_entries_are_taken_back_for_another_try(user, fake):
    fake.put("a.tar", packed(named(*MANY)))
    hook = fake.on("GetObject", faults.flip_download, times=1)
    result = user.cp("s3://bucket/a.tar,extract", "out")
    assert hook.hits == 1 and user.tree("out") == named(*MANY) and says(result.stderr, "3500 files")


def test_an_entry_that_cannot_be_written_fails_the_archive_however_early_it_came(user):
    user.write("a.tar", packed(named("long" * 64, *MANY)))
    assert says(refusal(user, "a.tar,extract"), "longlong", "File name too long")


def test_libarchive_is_loaded_only_for_an_archive(user):
    user.write("a.tar", packed(named("a")))
    user.env["LD_DEBUG"] = "files"
    assert "libarchive" not in user.cp("a.tar", "copy").stderr
    assert "libarchive" in user.cp("a.tar,extract", "out").stderr


def test_without_libarchive_only_archives_fail(user):
    user.write("lib/libarchive.so.13", b"")
    user.write("a.tar", packed(named("a")))
    user.env["LD_LIBRARY_PATH"] = str(user.dir / "lib")
    user.cp("a.tar", "copy")
    assert says(refusal(user, "a.tar,extract"), "need libarchive")
    assert says(user.cp("copy,pack", "b.tar", status=1).stderr, "need libarchive")
