"""`anywarp serve` in a process of its own, on a free port of this machine."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from .commands import ANYWARP, TIMEOUT

MODEL = "test-model"


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def with_limits(**values):
    """A Server's `command`. The values reach the server's own process, not its workers."""
    change = f"from anywarp.server import limits; vars(limits).update({values!r})"
    return [sys.executable, "-c", f"{change}; from anywarp import cli; cli.main()"]


def live_processes():
    """The parent's id, the session's id and the state of each, by its id."""
    found = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent, _, session = file.read_text().rpartition(")")[2].split()[:4]
            if state != "Z":
                found[int(file.parent.name)] = int(parent), int(session), state
    return found


class Server:
    """A context manager, which also checks that the server logged no traceback."""

    def __init__(self, model, *flags, key=None, env=None, command=ANYWARP):
        self.key = key
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        flags = ["--port", 0, "--served-model-name", MODEL, "--device", "cpu", "--threads", 1, *flags]
        flags += ["--api-key", key] if key else []
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*command, "serve", *map(str, [model, *flags])], stderr=log, env=env)
        found = wait_until(lambda: re.search(r"at (http://\S+:(\d+))/v1,", self.log) or self.process.poll() is not None)
        assert found is not True, self.log
        self.url, self.port = found[1], int(found[2])

    @property
    def log(self):
        return self._log.read_text()

    @property
    def forker(self):
        return next(child for child, (parent, *_) in live_processes().items() if parent == self.process.pid)

    def workers(self, state=""):
        """Their process ids. The state of one that computes is "R"."""
        forker = self.forker
        return [each for each, (parent, _, own) in live_processes().items() if parent == forker and state in own]

    def client(self, **options):
        import openai

        return openai.OpenAI(base_url=f"{self.url}/v1", **{"api_key": self.key or "-", "max_retries": 0, **options})

    def anthropic(self, **options):
        import anthropic

        return anthropic.Anthropic(base_url=self.url, **{"api_key": self.key or "-", "max_retries": 0, **options})

    def logged(self, pattern):
        """The log is written by a thread, so a line may come a little after its response."""
        return wait_until(lambda: re.search(pattern, self.log))

    def send(self, path, body=None, headers=(), method=None):
        """Returns the connection, with the response still to read. A body that is not bytes is sent as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        headers = ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | dict(headers)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
        return connection

    def call(self, *request, **options):
        """The response, with its `text`, and its `json` if it is that."""
        connection = self.send(*request, **options)
        response = connection.getresponse()
        response.text = response.read().decode()
        response.json = json.loads(response.text) if "json" in response.getheader("content-type", "") else None
        connection.close()
        return response

    def metric(self, name, **labels):
        samples = (s for family in text_string_to_metric_families(self.call("/metrics").text) for s in family.samples)
        return sum(
            s.value for s in samples if s.name in (name, f"anywarp_{name}") and labels.items() <= s.labels.items()
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        log = self.log
        self._folder.cleanup()
        assert "Traceback" not in log, log
