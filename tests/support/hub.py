"""A local server with the parts of Hugging Face's HTTP API that publishing uses."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

TOKEN = "hf_test"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def _send(self, status, body, headers=()):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **dict(headers),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def _commit(self, repository, body):
        header, *operations = map(json.loads, body.splitlines())
        if header["value"]["parentCommit"] != repository.sha:
            return 412, {"error": "The branch has moved."}
        for operation in operations:
            if operation["key"] == "deletedFile":
                del repository.files[operation["value"]["path"]]
            else:
                repository.files[operation["value"]["path"]] = base64.b64decode(operation["value"]["content"])
        repository.sha = hashlib.sha1(body).hexdigest()
        return 200, {
            "commitUrl": f"{self.server.url}/datasets/a/b/commit/{repository.sha}",
            "commitOid": repository.sha,
        }

    def _route(self, path, body):
        repositories = self.server.repositories
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"error": "Invalid username or password."}
        if path == "/api/validate-yaml":
            return 200, {}
        if path == "/api/repos/create":
            fields = json.loads(body)
            name = f"{fields['organization'] or 'user'}/{fields['name']}"
            status = 409 if name in repositories else 200
            repositories.setdefault(
                name, SimpleNamespace(private=fields["visibility"] == "private", files={}, sha=40 * "0")
            )
            return status, {"url": f"{self.server.url}/datasets/{name}"}
        name, action, rest = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)/?(\w*)/?\w*/?(.*)", path).groups()
        repository = repositories[name]
        if action == "commit":
            return self._commit(repository, body)
        if action == "preupload":
            rows = json.loads(body)["files"]
            return 200, {
                "files": [{"path": row["path"], "uploadMode": "regular", "shouldIgnore": False} for row in rows]
            }
        if action == "resolve":
            content = repository.files[rest]
            return 200, content, {"ETag": hashlib.sha1(content).hexdigest(), "X-Repo-Commit": repository.sha}
        siblings = [{"rfilename": file_name} for file_name in repository.files]
        return 200, {"id": name, "private": repository.private, "sha": repository.sha, "siblings": siblings}

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self._send(*self._route(unquote(urlsplit(self.path).path), body))

    do_HEAD = do_POST = do_GET


@contextmanager
def serve_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.repositories = {}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
