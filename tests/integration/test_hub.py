"""hf:// sources, on a stand-in for the hub that its own client can also read."""

import itertools
import json
import re
import shutil

import pytest
from sandbox.minio import tool
from support.archives import packed
from support.cache import entries
from support.fake_hub import STRANGERS_TOKEN, TOKEN, FakeHub
from support.files import KIB, MIB, named, noise
from support.nodes import THREE, everywhere, names
from support.shell import STAGE_IN_FAILED, USAGE, says
from support.site import set_site, set_stage_yaml
from support.web import Reply, flipped

LARGE = 16 * MIB + 2
FILES = named("config.json", ".gitattributes", "model.safetensors", "onnx/a b+c%é#@.json",
              "onnx/deep/model.safetensors", "onnx-notes.md") | {"empty": b""}
SHARDS = {f"model-{n:02}.safetensors": noise(KIB, n) for n in range(20)}
SHOW = everywhere('cp -r . "$SLURM_SUBMIT_DIR/seen-$NODE"')

CLIENT = """
import json, sys
from huggingface_hub import HfFileSystem, snapshot_download
snapshot_download("org/model", local_dir="snapshot")
hub = HfFileSystem()
print(json.dumps({url: {path: hub.cat_file(path).hex() for path in hub.find(url)}
                  for url in sys.argv[1:]}))
"""


@pytest.fixture
def hub(user, web):
    hub = FakeHub(web)
    user.env |= hub.env
    return hub


def changed(files):
    return {name: data + b" changed" for name, data in files.items()}


def restless(hub, paths):
    """A repository in which every file changes each time that someone looks up its branch."""
    serial = itertools.count(1)
    repository = hub.create("org/model", dict.fromkeys(paths, b"0"))

    def alter(request, reply):
        if "/revision/" in request.target:
            repository.commit(dict.fromkeys(paths, b"%d" % next(serial)))
        return reply

    hub.alter = alter
    return repository


if tool("hf").exists():
    def test_the_hubs_own_client_gets_the_same_files(user, hub):
        whole = FILES | {"large.safetensors": noise(LARGE)}
        hub.create("org/model", whole, "gated")
        data = hub.create("datasets/org/data", FILES)
        first = data.refs["main"]
        for ref in "v1.0", "feature/x", "refs/pr/12", "refs/convert/parquet", "main":
            data.commit({"a": ref.encode(), "d/a@b.parquet": ref.encode() * 2}, ref)
        hub.page_size = 3
        user.write(user.home / ".cache/huggingface/token", f"{TOKEN}\n")
        urls = ["hf://org/model/onnx", "hf://models/org/model@main/onnx/deep",
                *(f"hf://datasets/org/data{rest}" for rest in (
                    "", "/d", "@v1.0", "@feature%2Fx/d", "@refs/pr/12", "@refs%2Fpr%2F12/d",
                    "@refs/convert/parquet/d", f"@{first}"))]
        user.env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
        client = user.run(tool("python3"), "-c", CLIENT, *urls)
        assert client.returncode == 0, client.stderr
        shutil.rmtree(user.dir / "snapshot/.cache")
        assert user.staged("--stage-in=hf://org/model,to=.") == user.tree("snapshot") == whole

        user.stage(*(f"--stage-in={url},to={n}" for n, url in enumerate(urls)),
                   script='cp -r "$STAGE_DIR" ours')
        for n, (url, theirs) in enumerate(json.loads(client.stdout).items()):
            depth = url.removeprefix("hf://").removeprefix("models/").count("/") + 1
            assert user.tree(f"ours/{n}") == {
                path.split("/", depth)[-1]: bytes.fromhex(data) for path, data in theirs.items()
            } != {}


@pytest.mark.parametrize("source, expected", [
    ("org/model", {f"model/{name}": name for name in FILES}),
    ("org/model@main/", {f"model/{name}": name for name in FILES}),
    ("org/model/config.json", {"config.json": "config.json"}),
    ("org/model/model.safetensors,to=w", {"w": "model.safetensors"}),
    ("org/model/onnx/deep", {"deep/model.safetensors": "onnx/deep/model.safetensors"}),
    ("org/model/onnx*.md", {"onnx-notes.md": "onnx-notes.md"}),
    ("org/model/onnx/*.json", {"a b+c%é#@.json": "onnx/a b+c%é#@.json"}),
    ("org/model,to=.,include=*.json,exclude=onnx/", {"config.json": "config.json"}),
    ("$REPOSITORY/empty", {"empty": "empty"}),
    ("old/name/config.json", {"config.json": "config.json"}),
    ("org/model/absent,optional", {}),
])
def test_a_path_or_glob_selects_files(user, hub, source, expected):
    hub.create("org/model", FILES)
    hub.renamed["old/name"] = "org/model"
    user.env["REPOSITORY"] = "org/model"
    assert user.staged(f"--stage-in=hf://{source}") == {
        target: FILES[name] for target, name in expected.items()}


def test_what_twenty_shards_cost(user, hub):
    shards = SHARDS | {"model-00.safetensors": noise(LARGE)}
    commit = hub.create("org/model", shards).refs["main"]
    for rule, cost in [(",cache", {"revision": 1, "tree": 1, "resolve": 20}),
                       (",cache", {"revision": 1, "tree": 1}),
                       (f"@{commit},cache", {"tree": 1}),
                       (",cache=immutable", {"revision": 1, "tree": 1}),
                       (",cache=immutable", {})]:
        assert user.staged(f"--stage-in=hf://org/model{rule},to=.") == shards
        assert hub.take_counts() == cost


def test_a_new_commit_costs_only_the_files_that_it_changes(user, hub):
    repository = hub.create("org/model", SHARDS)
    user.stage("--stage-in=hf://org/model,cache")
    repository.commit(newer := SHARDS | {"model-07.safetensors": b"tuned"})
    hub.take_counts()
    assert user.staged("--stage-in=hf://org/model,cache,to=.") == newer
    assert hub.take_counts()["resolve"] == 1


def test_a_cached_listing_keeps_its_commit(user, hub):
    repository = hub.create("org/model", FILES)
    user.stage("--stage-in=hf://org/model,cache=immutable")
    repository.commit(changed(FILES))
    entries(user.cache)["config.json"].unlink()
    assert user.staged("--stage-in=hf://org/model,cache=immutable,to=.",
                       "--stage-in=hf://org/model/config.json,to=again"
                       ) == FILES | {"again": FILES["config.json"]}


def test_cached_listings_of_two_commits_are_not_mixed(user, hub):
    repository = hub.create("org/model", files := named("a/1", "b/1"))
    rules = [f"--stage-in=hf://org/model/{name}/,cache=immutable" for name in "ab"]
    user.stage(rules[0])
    repository.commit(changed(files))
    user.stage(rules[1])
    assert user.staged(*rules) == files


def test_every_rule_node_and_command_of_a_job_reads_one_commit(slurm, user, hub):
    repository = restless(hub, ["a", "b", "c", *names(slurm)])
    job = slurm.run(THREE, "--stage-in=hf://org/model/a", "--stage-in=hf://org/model/%N",
                    "--stage-in=hf://org/model@main/[b],anonymous",
                    script=everywhere("sstage cp hf://org/model/c .") + SHOW)
    (commit,) = re.findall(r"org/model@main is commit (\w+)", job.log)
    for node in names(slurm):
        assert user.tree(f"seen-{node}") == dict.fromkeys(
            ["a", "b", "c", node], repository.commits[commit]["a"].data)


def test_nodes_that_each_ask_for_the_commit_agree(slurm, user, hub):
    restless(hub, [f"{node}/f" for node in names(slurm)])
    slurm.run(THREE, "--stage-in=hf://org/model/%N/f", script=SHOW)
    assert len({user.read(f"seen-{node}/f") for node in names(slurm)}) == 1


def test_split_lists_once_and_fetches_each_shard_once(slurm, user, hub):
    hub.create("datasets/org/data", SHARDS, "private")
    user.env["HF_TOKEN"] = TOKEN
    slurm.run(THREE, "--stage-in=hf://datasets/org/data,split,to=.", script=SHOW)
    shares = [user.tree(f"seen-{node}") for node in names(slurm)]
    assert sorted(map(len, shares)) == [6, 7, 7] and shares[0] | shares[1] | shares[2] == SHARDS
    assert hub.take_counts() == {"revision": 1, "tree": 1, "resolve": 20}


@pytest.mark.parametrize("name, size", [("config.json", KIB), ("small.safetensors", KIB),
                                        ("large.safetensors", LARGE)])
@pytest.mark.parametrize("source", ["", "/{}"], ids=["listed", "named"])
def test_wrong_bytes_never_land(user, hub, name, size, source):
    def spoil(request, reply):
        if reply.status in (200, 206) and "content-type" not in reply.headers:
            reply.body = flipped(reply.body)
        return reply

    hub.create("org/model", {name: noise(size)})
    hub.alter = spoil
    result = user.stage("--retries=1", f"--stage-in=hf://org/model{source.format(name)}",
                        status=STAGE_IN_FAILED)
    assert says(result.stderr, name, "checksum mismatch")


@pytest.mark.parametrize("name", ["config.json", "small.safetensors"])
def test_a_file_is_still_checked_after_its_reply_has_broken_off(user, hub, name):
    def spoil_once(request, reply):
        if len(reply.body) == MIB and next(turns) == 0:
            reply.body, reply.cut_at = flipped(reply.body), MIB - KIB
        return reply

    turns = itertools.count()
    hub.create("org/model", {name: noise(MIB)})
    hub.alter = spoil_once
    assert user.staged("--stage-in=hf://org/model,to=.") == {name: noise(MIB)}


@pytest.mark.parametrize("name", ["data.tar", "small.bin"])
def test_an_archive_is_extracted(user, hub, name):
    hub.create("datasets/org/data", {name: packed(named("a", "d/b"))})
    assert user.staged(f"--stage-in=hf://datasets/org/data/{name},extract") == named("a", "d/b")


def test_an_expired_redirect_is_renewed_and_the_token_stays_at_the_hub(user, hub):
    hub.create("org/model", files := {"model.safetensors": noise(2 * LARGE)}, "private")
    user.env["HF_TOKEN"] = TOKEN
    hub.uses_of_a_signature = 2
    assert user.staged("--stage-in=hf://org/model,to=.") == files
    assert hub.take_counts()["resolve"] > 1
    assert hub.server.seen("Authorization") == {f"Bearer {TOKEN}"}
    assert hub.storage.seen("Authorization") == {None}


def test_the_rate_limit_is_waited_out(user, hub):
    hub.create("org/model", SHARDS)
    hub.limit = 12, 3
    assert user.staged("--retries=1", "--stage-in=hf://org/model,to=.,connections=2") == SHARDS
    assert hub.take_counts().get("refused", 0) <= 2


def test_a_mirrors_pages_are_all_read_from_the_mirror(user, hub, web):
    hub.create("org/model", FILES)
    hub.page_size, hub.links_to = 2, (mirrored := web(lambda request: Reply(500))).url
    del user.env["HF_ENDPOINT"]
    set_stage_yaml(user, f"hf://org/model/:\n  endpoint: {hub.url}\n")
    assert user.staged("--stage-in=hf://org/model@main,to=.") == FILES
    assert not mirrored.record


def test_a_site_can_allow_one_repository_at_any_revision(user, hub):
    for name in "model", "other":
        hub.create(f"org/{name}", FILES)
    set_site(user, "allow=hf://org/model", stage_yaml=f"hf://:\n  endpoint: {hub.url}\n")
    assert user.staged("--stage-in=hf://org/model@main,to=.") == FILES
    assert says(user.stage("--stage-in=hf://org/other", status=STAGE_IN_FAILED).stderr, "allow=")


@pytest.mark.parametrize("variable, value, path", [
    ("HF_TOKEN", TOKEN, None), ("HUGGING_FACE_HUB_TOKEN", TOKEN, None),
    ("HF_TOKEN_PATH", "~/t", "t"), ("HF_HOME", "~/hf", "hf/token"),
    ("XDG_CACHE_HOME", "~/c", "c/huggingface/token")])
def test_the_token_is_found_where_the_hubs_client_looks(user, hub, variable, value, path):
    hub.create("org/model", named("a"), "private")
    user.write(user.home / ".cache/huggingface/token", STRANGERS_TOKEN)
    user.env[variable] = value
    if path:
        user.write(user.home / path, f"{TOKEN}\n")
    assert user.staged("--stage-in=hf://org/model/a") == named("a")


@pytest.mark.parametrize("source, token, words", [
    ("org/gated", None, ["is gated", "no credentials in $HF_TOKEN or", "huggingface/token"]),
    ("org/gated/*.safetensors", STRANGERS_TOKEN, ["is gated", "credentials from $HF_TOKEN"]),
    ("org/gated/config.json", STRANGERS_TOKEN, ["is gated"]),
    ("org/private", None, ["is private and needs a token"]),
    ("org/private,anonymous", TOKEN, ["is private and needs a token"]),
    ("org/private/config.json", STRANGERS_TOKEN, ["is private and the token may not read it"]),
    ("org/private", "hf_revoked", ["does not accept the token"]),
    ("org/missing", TOKEN, ["hf://org/missing", "does not exist"]),
    ("org/private@v9", TOKEN, ["@v9", "no such branch, tag or commit"]),
    (f"org/private@{'0' * 40}/a", TOKEN, ["no such branch, tag or commit"]),
])
def test_a_refusal_names_its_cause_even_for_an_optional_input(user, hub, source, token, words):
    for access in "gated", "private":
        hub.create(f"org/{access}", FILES, access)
    user.env |= {"HF_TOKEN": token} if token else {}
    result = user.stage(f"--stage-in=hf://{source},optional", status=STAGE_IN_FAILED)
    assert says(result.stderr, *words) and not (token and token in result.stderr)


def test_a_server_that_is_no_hub_is_named_as_the_cause(user, web):
    server = web(lambda request: Reply(body=b"<html>Sign in</html>"))
    for revision in "main", "0" * 40:
        result = user.stage(f"--stage-in=hf://org/model@{revision},endpoint={server.url}",
                            status=STAGE_IN_FAILED)
        assert says(result.stderr, "is the endpoint a Hugging Face hub?")


@pytest.mark.parametrize("rule, words", [
    ("--stage-out=out,to=hf://org/model", "the Hugging Face hub can only be read from"),
    ("--stage-done=hf://org/model/done", "the Hugging Face hub can only be read from"),
    ("--stage-in=hf://gpt2", "expected hf://OWNER/MODEL"),
    ("--stage-in=hf://org/*", "no glob in those names"),
    ("--stage-in=hf://datasets/squad", "hf://datasets/OWNER/DATASET"),
    ("--stage-in=hf://dataset/org/data", "write hf://datasets/"),
    ("--stage-in=hf://buckets/org/data", "only repositories"),
    ("--stage-in=hf://org/model@/a", "after '@'"),
    ("--stage-in=hf://org/model/../other/a", "cannot have '..'"),
])
def test_a_url_that_cannot_work_is_refused_at_once(user, hub, rule, words):
    assert says(user.stage(rule, status=USAGE).stderr, words)
    assert not hub.server.record


def test_ls_shows_one_level(user, hub):
    hub.create("org/model", named("a", "d/b.safetensors", "d/e/c", "d/f", "dd"))
    hub.page_size = 2
    assert user.sstage("ls", "hf://org/model").stdout == "1\ta\n-\td/\n2\tdd\n"
    assert user.sstage("ls", "hf://org/model/d").stdout == "15\tb.safetensors\n-\te/\n3\tf\n"
    assert user.sstage("ls", "hf://org/model/d/f").stdout == "3\tf\n"
