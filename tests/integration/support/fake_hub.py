"""A stand-in for the Hugging Face hub, of which no server can be installed.

It has what huggingface_hub needs to download, and test_hub.py runs that client against it.
"""

import hashlib
import json
import math
import re
import secrets
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from .web import Reply, serving

TOKEN = "hf_member"
STRANGERS_TOKEN = "hf_stranger"
LARGE_ENDINGS = (".safetensors", ".parquet", ".tar")

API = re.compile(r"/api/(?P<type>\w+)s/(?P<name>[^/]+/[^/]+)"
                 r"(/(?P<action>revision|tree)/(?P<revision>[^/]+)(/(?P<path>.+))?)?")
FILE = re.compile(r"/((?P<type>dataset|space)s/)?(?P<name>[^/]+/[^/]+)"
                  r"/(?P<action>resolve)/(?P<revision>[^/]+)/(?P<path>.+)")
CACHED_FILE = re.compile(r"/api/(?P<action>resolve-cache)/(?P<type>\w+)s/(?P<name>[^/]+/[^/]+)"
                         r"/(?P<revision>[^/]+)/(?P<path>.+)")


def git_id(data):
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


def refusal(status, code, message):
    return Reply(status, {"x-error-message": message, **({"x-error-code": code} if code else {})},
                 json.dumps({"error": message}).encode())


def as_json(value, headers=None):
    return Reply(200, {"content-type": "application/json", **(headers or {})},
                 json.dumps(value).encode())


class File:
    def __init__(self, path, data):
        self.data = data
        self.is_large = path.endswith(LARGE_ENDINGS)
        self.digest = hashlib.sha256(data).hexdigest() if self.is_large else git_id(data)

    def entry(self, path, hides_digest):
        entry = {"type": "file", "path": path, "size": len(self.data), "oid": self.digest}
        if self.is_large:
            entry["oid"] = git_id(f"a pointer to {self.digest}".encode())
            entry["lfs"] = {"oid": "*" * 64 if hides_digest else self.digest,
                            "size": len(self.data), "pointerSize": 134}
        return entry


@dataclass
class Repository:
    access: str = "public"  # or "private" or "gated", which only TOKEN may read
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)

    def commit(self, files, ref="main"):
        """Makes these the files of `ref`, and returns the commit's id."""
        commit = secrets.token_hex(20)
        self.commits[commit] = {path: File(path, data) for path, data in files.items()}
        self.refs[ref] = commit
        return commit


class FakeHub:
    def __init__(self, web):
        """`web` is the fixture. Large files come from `storage`, which is another origin."""
        self.repositories = {}
        self.renamed = {}
        self.page_size = 1000
        self.links_to = None  # As a mirror, whose links lead to the hub that it mirrors.
        self.uses_of_a_signature = math.inf
        self.limit = None  # So many requests in so many seconds.
        self.alter = lambda request, reply: reply
        self.counts = Counter()
        self._lock = threading.Lock()
        self._signatures = []
        self._window_ends = self._used = 0
        self.server = web(lambda request: self.alter(request, self._answer(request)))
        self.storage = web(lambda request: self.alter(request, self._answer_storage(request)))
        self.url = self.server.url
        self.env = {"HF_ENDPOINT": self.url}

    def create(self, name, files, access="public"):
        """`name` is as in a URL: "owner/model" or "datasets/owner/name"."""
        self.repositories[name] = Repository(access)
        self.repositories[name].commit(files)
        return self.repositories[name]

    def take_counts(self):
        """The hub's requests by their kind, since the last call."""
        counts, self.counts = self.counts, Counter()
        return dict(counts)

    def _count(self, action):
        """Returns the headers about the limit, and whether the request is beyond it."""
        with self._lock:
            if not self.limit:
                self.counts[action] += 1
                return {}, False
            quota, seconds = self.limit
            if (now := time.monotonic()) >= self._window_ends:
                self._window_ends, self._used = now + seconds, 0
            self._used += 1
            self.counts["refused" if self._used > quota else action] += 1
            left, wait = max(quota - self._used, 0), math.ceil(self._window_ends - now)
            return {"ratelimit": f'"api";r={left};t={wait}',
                    "ratelimit-policy": f'"fixed window";"api";q={quota};w={seconds}'
                    }, self._used > quota

    def _answer(self, request):
        path = urlsplit(request.target).path
        match = CACHED_FILE.fullmatch(path) or API.fullmatch(path) or FILE.fullmatch(path)
        if not match:
            return Reply(404)
        headers, is_refused = self._count(match["action"] or "revision")
        reply = refusal(429, None, "Too many requests") if is_refused else self._route(
            request, match)
        reply.headers |= headers
        return reply

    def _route(self, request, match):
        kind = match["type"] or "model"
        name = match["name"] if kind == "model" else f"{kind}s/{match['name']}"
        token = (request.headers["Authorization"] or "").removeprefix("Bearer ")
        if name in self.renamed:
            return Reply(307, {"location": request.target.replace(name, self.renamed[name], 1)})
        if token not in ("", TOKEN, STRANGERS_TOKEN):
            return refusal(401, None, "Invalid credentials in Authorization header")
        repository = self.repositories.get(name)
        is_allowed = repository and (repository.access == "public" or token == TOKEN)
        if not is_allowed and not (repository and repository.access == "gated"):
            return (refusal(404, "RepoNotFound", "Repository not found") if token
                    else refusal(401, None, "Invalid username or password."))
        revision = unquote(match["revision"] or "main")
        commit = repository.refs.get(revision, revision)
        if commit not in repository.commits:
            return refusal(404, "RevisionNotFound", f"Invalid rev id: {revision}")
        files, path = repository.commits[commit], unquote(match["path"] or "")
        if match["action"] in (None, "revision"):
            return as_json({"id": match["name"], "sha": commit})
        if match["action"] == "tree":
            return self._list(request, files, path, hides_digests=not is_allowed)
        if not is_allowed:
            return refusal(403 if token else 401, "GatedRepo", f"Access to {name} is restricted.")
        if path not in files:
            return refusal(404, "EntryNotFound", "Entry not found")
        file = files[path]
        headers = {"x-repo-commit": commit, "x-linked-etag": f'"{file.digest}"'}
        if file.is_large:
            return Reply(302, headers | {"x-linked-size": str(len(file.data)),
                                         "location": self._sign(file)})
        if match["action"] == "resolve" and repository.access == "public":
            cached = f"/api/resolve-cache/{kind}s/{match['name']}/{commit}/{quote(path, safe='')}"
            return Reply(307, headers | {"location": cached}, b"Temporary Redirect")
        return serving(file.data, headers={"x-repo-commit": commit,
                                           "etag": f'W/"{file.digest}"'})(request)

    def _list(self, request, files, directory, hides_digests):
        url = urlsplit(request.target)
        query = dict(parse_qsl(url.query))
        prefix = f"{directory}/" if directory else ""
        paths = sorted(path for path in files if path.startswith(prefix))
        if directory and not paths:
            return refusal(404, "EntryNotFound", f"{directory} does not exist")
        directories = {path[:slash.start()] for path in paths
                       for slash in re.finditer("/", path) if slash.start() >= len(prefix)}
        entries = [{"type": "directory", "path": path, "size": 0, "oid": git_id(path.encode())}
                   for path in sorted(directories)]
        entries += [files[path].entry(path, hides_digests) for path in paths]
        if query.get("recursive", "").lower() != "true":
            entries = [entry for entry in entries if "/" not in entry["path"][len(prefix):]]
        start = int(query.get("cursor", "0=").rstrip("="))
        end = start + self.page_size
        following = urlencode(query | {"cursor": f"{end}="})
        link = {"link": f'<{self.links_to or self.url}{url.path}?{following}>; rel="next"'}
        return as_json(entries[start:end], link if end < len(entries) else None)

    def _sign(self, file):
        with self._lock:
            self._signatures.append({"file": file, "uses": 0})
            # By another name, or huggingface_hub would take it for the hub.
            return (f"http://localhost:{self.storage.server_port}/{file.digest}"
                    f"?Signature={len(self._signatures) - 1}")

    def _answer_storage(self, request):
        with self._lock:
            signature = self._signatures[int(request.target.rpartition("=")[2])]
            signature["uses"] += 1
            if signature["uses"] > self.uses_of_a_signature:
                return Reply(403, body=b"Request has expired")
        return serving(signature["file"].data)(request)
