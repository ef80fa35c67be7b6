"""Starts servers on free ports of loopback, and talks to them."""

import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processes import BIN, Failure
from prometheus_client.parser import text_string_to_metric_families

HOST = "127.0.0.1"
PATIENCE_SECONDS = 300


def wait_until(is_done: Callable[[], object], what: str, seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            raise Failure(f"waited {seconds} s in vain for {what}")
        time.sleep(0.01)


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes | None = None  # A request with none is a GET.
    content_type: str = "application/json"

    @staticmethod
    def of_json(path: str, value: object) -> "Request":
        return Request(path, json.dumps(value).encode())

    @staticmethod
    def of_rows(model: str, rows: Sequence[object]) -> "Request":
        return Request.of_json(f"/v1/models/{model}:predict", {"instances": rows})

    def as_bytes(self) -> bytes:
        assert self.body is not None
        head = f"POST {self.path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: {self.content_type}"
        return f"{head}\r\nContent-Length: {len(self.body)}\r\n\r\n".encode() + self.body


@dataclass(frozen=True)
class Response:
    status: int
    version: int  # Of the model, or 0.
    body: bytes

    def json(self) -> Any:
        """The body of a request that must have succeeded."""
        if self.status != 200:
            raise Failure(f"the server answered {self.status}: {self.body[:300]!r}")
        return json.loads(self.body)


def exchange(connection: http.client.HTTPConnection, request: Request) -> Response:
    method = "GET" if request.body is None else "POST"
    connection.request(method, request.path, request.body, {"Content-Type": request.content_type})
    reply = connection.getresponse()
    return Response(reply.status, int(reply.getheader("Scull-Model-Version", 0)), reply.read())


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS))

    def ask(self, request: Request) -> Response:
        with self.connect() as connection:
            return exchange(connection, request)

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have that name and those labels."""
        families = text_string_to_metric_families(self.ask(Request("/metrics")).body.decode())
        samples = [one for family in families for one in family.samples if one.name == name]
        if not samples:
            raise Failure(f"/metrics has no {name}")
        return float(sum(one.value for one in samples if labels.items() <= one.labels.items()))

    def resident_mb(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


@contextmanager
def running(
    command: Sequence[object],
    ready: str,
    environment: dict[str, str] | None = None,
    must_exit_cleanly: bool = False,
) -> Iterator[Server]:
    """Runs a server. Its output matches `ready`, whose one group is the port, once it serves."""
    with tempfile.NamedTemporaryFile(prefix="scull-server-") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, **(environment or {})},
            start_new_session=True,  # So that its workers can be ended with it.
        )

        def output() -> str:
            return Path(log.name).read_text(errors="replace")

        def announcement() -> re.Match[str] | None:
            return re.search(ready, output(), re.DOTALL)

        try:
            wait_until(lambda: announcement() or process.poll() is not None, str(command[0]))
            if not (found := announcement()):
                raise Failure(f"{command[0]} did not start: {output()[-300:]}")
            yield Server(process.pid, int(found[1]))
            if must_exit_cleanly:
                process.terminate()
                if status := process.wait(PATIENCE_SECONDS):
                    raise Failure(f"{command[0]} exited with {status}: {output()[-300:]}")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def scull_serving(*words: object) -> Iterator[Server]:
    command = [BIN / "scull", "serve", "--port=0", *words]
    with running(command, r"listening at http://[\d.]+:(\d+)\n", must_exit_cleanly=True) as server:
        yield server
