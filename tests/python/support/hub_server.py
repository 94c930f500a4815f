"""A local server that answers as Hugging Face and as ModelScope, for the repository NAME."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

# It reads its variables once. That must not happen while they point at a server of these tests.
import huggingface_hub.constants  # noqa: F401

NAME = "toy-org/Toy-0.1B"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        hub.requests.append(self.path)
        if hub.hanging:
            hub.stopping.wait()
        elif hub.refusing:
            self._send(403, b"{}", {})
        elif url.path == f"/api/models/{NAME}":
            card = {"id": NAME, "private": False, "downloads": 0, "likes": 0, "tags": []}
            self._json(card | {"sha": hub.commit, "siblings": [{"rfilename": name} for name in hub.files]})
        elif url.path.startswith(f"/{NAME}/resolve/"):
            self._file(unquote(url.path.split("/", 5)[5]))
        elif url.path == f"/api/v1/models/{NAME}/repo/files":
            files = [
                {"Path": name, "Type": "blob", "Size": len(data), "Sha256": hashlib.sha256(data).hexdigest()}
                for name, data in hub.files.items()
            ]
            self._json({"Code": 200, "Success": True, "Data": {"Files": [*files, {"Path": "onnx", "Type": "tree"}]}})
        elif url.path == f"/api/v1/models/{NAME}/repo":
            self._file(parse_qs(url.query)["FilePath"][0])
        else:
            self._send(404, b"{}", {"X-Error-Code": "RepoNotFound"})

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass

    def _json(self, content):
        self._send(200, json.dumps(content).encode(), {"Content-Type": "application/json"})

    def _file(self, name):
        hub, data = self.server, self.server.files[name]
        if name in hub.withheld:
            return self._send(403, b"{}", {})
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        headers = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "X-Repo-Commit": hub.commit}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        if self.command == "GET":
            hub.downloads.append((name, start))
        return self._send(206 if start else 200, data[start:], headers, hub.faults.get(name, bytes))

    def _send(self, status, body, headers, fault=bytes):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):  # a client may want only the start
                self.wfile.write(fault(body))


class HubServer(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.faults = {}  # by file: a function that spoils its bytes
        self.hanging = False
        self.refusing = False
        self.withheld = set()  # files that are listed, but refused
        self.requests = []
        self.downloads = []  # (file, first byte)
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def commit(self):
        return hashlib.sha1(b"".join(name.encode() + data for name, data in self.files.items())).hexdigest()

    def stop(self):
        """From now on, connections are refused."""
        self.stopping.set()
        self.shutdown()
        self.server_close()


@contextlib.contextmanager
def serving(files, folder, monkeypatch):
    """Points both hubs' variables at a new server, and their caches and the working folder into `folder`."""
    hub = HubServer(files)
    for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_TOKEN", "MODELSCOPE_API_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    variables = {"HF_ENDPOINT": hub.url, "MODELSCOPE_ENDPOINT": hub.url, "no_proxy": "127.0.0.1"}
    variables |= {name: folder / name for name in ("HF_HOME", "HF_HUB_CACHE", "MODELSCOPE_CACHE")}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(folder)
    try:
        yield hub
    finally:
        hub.stop()
