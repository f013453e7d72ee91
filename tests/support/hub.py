"""A stand-in for the Hub and for GitHub's raw files, on loopback. The real clients talk to it from a subprocess."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, unquote, urlsplit

import hf_xet

TOKEN = "hf_" + "standin" * 5
_COMMITS = count()


@dataclass
class Repo:
    """One repo's commits and settings."""

    commits: dict = field(default_factory=dict)  # sha -> {path: bytes}, oldest first
    tags: dict = field(default_factory=dict)
    private: bool = False
    gated: object = False
    granted: bool = False  # the token's owner has accepted the terms
    git_hash: object = hashlib.sha1  # which names its commits and its small files
    xet: bool = False  # it lists large files by their Xet hash, with no LFS record

    def commit(self, files, sha=None):
        """Adds a commit that holds exactly these files."""
        sha = sha or self.git_hash(b"%d" % next(_COMMITS)).hexdigest()
        self.commits[sha] = dict(files)
        return sha

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head]


@dataclass
class Fault:
    """The next `times` requests that match get this status, or with "drop", half of the body."""

    method: str
    pattern: str
    answer: object
    times: int = 1
    skip: int = 0


class Hub(ThreadingHTTPServer):
    """The server. A test fills `repos` and `faults`, and reads `log`."""

    daemon_threads = True

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.home, self.url = home, f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.faults = {}, {}, []
        self.log = []  # method, path, byte range, whether the token came along
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def environment(self, token, home):
        """Returns the variables that point a subprocess's clients at this server and no other."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGINGFACE"))}
        redirected = {
            "HF_ENDPOINT": self.url,
            "SAFETYNIAH_GITHUB_ENDPOINT": f"{self.url}/raw",
            "HF_HOME": str(home or self.home),
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "NO_PROXY": "127.0.0.1",
        }
        return kept | redirected | ({"HF_TOKEN": token} if token else {})

    def python(self, code, *arguments, token=TOKEN, home=None):
        """Runs Python code in a subprocess that talks to this server."""
        command = [sys.executable, "-c", code, *map(str, arguments)]
        return subprocess.run(command, env=self.environment(token, home), capture_output=True, text=True, timeout=600)

    def command(self, *arguments, fails=False, **options):
        """Runs `safetyniah`, and returns what it printed, or the one line with which it failed."""
        done = self.python("import sys; from safetyniah.cli.main import main; sys.exit(main())", *arguments, **options)
        assert done.returncode == int(fails), done.stderr
        assert TOKEN not in done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        if not fails:
            return done.stdout
        (line,) = re.findall("safetyniah: .*", done.stderr)  # among the client's progress bars
        return line

    def requests(self, method, pattern):
        """Returns the logged requests with this method whose path matches the pattern."""
        return [entry for entry in self.log if entry[0] == method and re.search(pattern, entry[1])]


class _RefusedError(Exception):
    pass


class _Handler(BaseHTTPRequestHandler):
    """Answers the part of the Hub's API that the clients use."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _serve(self):
        address = urlsplit(self.path)
        self.query, path = parse_qs(address.query), unquote(address.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.signed = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        self.span = span and (int(span[1]), int(span[2]) + 1 if span[2] else None)
        self.server.log.append((self.command, path, self.span, "Authorization" in self.headers))
        self.dropped = False
        try:
            self._apply_fault(path)
            for methods, pattern, handle in _ROUTES:
                if self.command in methods and (match := re.fullmatch(pattern, path)):
                    return handle(self, *match.groups())
            raise _RefusedError(404, "NoSuchRoute")
        except _RefusedError as refusal:
            status, code = refusal.args
            headers = {"X-Error-Code": code, "X-Error-Message": code} | ({"Retry-After": 0} if status == 429 else {})
            self._send({"error": code}, status, headers)

    do_GET = do_HEAD = do_POST = do_PUT = _serve

    def _apply_fault(self, path):
        for fault in self.server.faults:
            if fault.times and fault.method == self.command and re.search(fault.pattern, path):
                if fault.skip:
                    fault.skip -= 1
                    continue
                fault.times -= 1
                if fault.answer != "drop":
                    raise _RefusedError(fault.answer, "InjectedFault")
                self.dropped = self.close_connection = True

    def _send(self, content, status=200, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data[: len(data) // 2] if self.dropped else data)

    def _repo(self, name, write=False):
        repo = self.server.repos.get(name)
        if repo is None or ((repo.private or write) and not self.signed):
            raise _RefusedError(404 if self.signed else 401, "RepoNotFound")
        return repo

    def _at(self, name, revision):
        repo = self._repo(name)
        sha = repo.head if revision in (None, "main") else repo.tags.get(revision, revision)
        if sha not in repo.commits:
            raise _RefusedError(404, "RevisionNotFound")
        return repo, sha, repo.commits[sha]

    def _entries(self, name, revision):
        repo, _, files = self._at(name, revision)
        return _entries(repo, files)

    def resolve(self, name, revision, path):
        repo, sha, files = self._at(name, revision)
        if repo.gated and not (self.signed and repo.granted):
            raise _RefusedError(403 if self.signed else 401, "GatedRepo")
        if path not in files:
            raise _RefusedError(404, "EntryNotFound")
        data = files[path]
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Repo-Commit": sha}
        if not self.span:
            return self._send(data, 200, headers)
        part = data[slice(*self.span)]
        headers["Content-Range"] = f"bytes {self.span[0]}-{self.span[0] + len(part) - 1}/{len(data)}"
        return self._send(part, 206, headers)

    def info(self, name, revision):
        repo, sha, files = self._at(name, revision)
        siblings = [{"rfilename": path} for path in files]
        self._send({"id": name, "sha": sha, "private": repo.private, "gated": repo.gated, "siblings": siblings})

    def tree(self, name, revision, folder):
        prefix = f"{folder}/" if folder else ""
        entries = [entry for path, entry in self._entries(name, revision).items() if path.startswith(prefix)]
        if not entries:
            raise _RefusedError(404, "EntryNotFound")
        deep = self.query.get("recursive", [""])[0].lower() == "true"
        self._send([entry for entry in entries if deep or "/" not in entry["path"].removeprefix(prefix)])

    def paths_info(self, name, revision):
        entries = self._entries(name, revision)
        self._send([entries[path] for path in parse_qs(self.body.decode())["paths"] if path in entries])

    def refs(self, name):
        # The Hub gives an annotated tag's own id here, so nothing may rely on it.
        tags = [{"name": tag, "ref": f"refs/tags/{tag}", "targetCommit": "0" * 40} for tag in self._repo(name).tags]
        self._send({"branches": [], "converts": [], "tags": tags})

    def history(self, name):
        details = {"authors": [], "date": "2027-01-01T00:00:00.000Z", "title": "", "message": ""}
        self._send([{"id": sha, **details} for sha in reversed(self._repo(name).commits)])

    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        if not self.signed or name in self.server.repos:
            raise _RefusedError(409 if self.signed else 401, "CannotCreate")
        self.server.repos[name] = Repo(private=asked.get("visibility") == "private", granted=True)
        self.server.repos[name].commit({".gitattributes": b"*.parquet filter=lfs\n"})
        self._send({"url": f"{self.server.url}/datasets/{name}"})

    def settings(self, name):
        repo, asked = self._repo(name, write=True), json.loads(self.body)
        repo.gated = asked.get("gated", repo.gated)
        repo.private = asked["visibility"] == "private" if "visibility" in asked else repo.private
        self._send({})

    def preupload(self, name):
        self._repo(name, write=True)
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".parquet") else "regular" for path in paths}
        self._send({"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]})

    def lfs_batch(self, name):
        self._repo(name, write=True)
        objects = json.loads(self.body)["objects"]
        for wanted in objects:
            if wanted["oid"] not in self.server.blobs:
                wanted["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{wanted['oid']}"}}
        self._send({"objects": objects})

    def lfs_put(self, oid):
        assert hashlib.sha256(self.body).hexdigest() == oid
        self.server.blobs[oid] = self.body
        self._send({})

    def commit(self, name):
        repo = self._repo(name, write=True)
        files = dict(repo.files)
        for line in map(json.loads, self.body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "header" and value.get("parentCommit", repo.head) != repo.head:
                raise _RefusedError(412, "ParentCommitMoved")
            if kind == "deletedFile":
                del files[value["path"]]
            elif kind != "header":
                lfs = kind == "lfsFile"
                files[value["path"]] = self.server.blobs[value["oid"]] if lfs else base64.b64decode(value["content"])
        sha = repo.commit(files)
        self._send({"commitOid": sha, "commitUrl": f"{self.server.url}/datasets/{name}/commit/{sha}"})

    def tag(self, name, revision):
        repo, tag = self._repo(name, write=True), json.loads(self.body)["tag"]
        if tag in repo.tags:
            raise _RefusedError(409, "TagExists")
        repo.tags[tag] = self._at(name, revision)[1]
        self._send({})


def _entries(repo, files):
    entries = {}
    for path, data in files.items():
        for end in re.finditer("/", path):
            entries[path[: end.start()]] = {"type": "directory", "path": path[: end.start()], "oid": "0" * 40}
        oid = repo.git_hash(b"blob %d\0" % len(data) + data).hexdigest()
        entries[path] = {"type": "file", "path": path, "size": len(data), "oid": oid}
        if path.endswith(".parquet") and repo.xet:
            entries[path].update(oid="0" * len(oid), xetHash=_xet_hash(data))
        elif path.endswith(".parquet"):
            lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
            entries[path].update(oid="0" * 40, lfs=lfs)
    return entries


def _xet_hash(data):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        return hf_xet.hash_files([file.name])[0].hash


_NAME = r"([^/]+/[^/]+)"
_API = f"/api/datasets/{_NAME}"
_ROUTES = [
    ("GET HEAD", f"/raw/{_NAME}/([^/]+)/(.+)", _Handler.resolve),
    ("GET HEAD", f"(?:/datasets)?/{_NAME}/resolve/([^/]+)/(.+)", _Handler.resolve),
    ("GET", f"{_API}(?:/revision/(.+))?", _Handler.info),
    ("GET", f"{_API}/tree/([^/]+)/?(.*)", _Handler.tree),
    ("POST", f"{_API}/paths-info/(.+)", _Handler.paths_info),
    ("GET", f"{_API}/refs", _Handler.refs),
    ("GET", f"{_API}/commits/main", _Handler.history),
    ("POST", "/api/repos/create", _Handler.create),
    ("POST", "/api/validate-yaml", lambda handler: handler._send({})),
    ("PUT", f"{_API}/settings", _Handler.settings),
    ("POST", f"{_API}/preupload/main", _Handler.preupload),
    ("POST", f"/datasets/{_NAME}\\.git/info/lfs/objects/batch", _Handler.lfs_batch),
    ("PUT", "/lfs/(.+)", _Handler.lfs_put),
    ("POST", f"{_API}/commit/main", _Handler.commit),
    ("POST", f"{_API}/tag/(.+)", _Handler.tag),
]
