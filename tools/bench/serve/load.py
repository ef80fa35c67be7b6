"""Keeps a server busy with clients that each send a request as soon as their last is answered."""

import json
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from processes import Failure

from .servers import PATIENCE_SECONDS, Request, Server, exchange, wait_until

CLIENTS = (1, 8, 64)
# With fewer answers than this for each client, the unfinished ones would count for too much.
LEAST_TURNS = 4


@dataclass(frozen=True)
class Timing:
    rate: float  # Requests a second.
    p50_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Comparison:
    clients: int
    scull: Timing
    peer: Timing
    peer_setup: str
    tokens: int = 0  # In each answer of a chat.


def wait_for_rest(server: Server) -> None:
    """A server may go on with the requests that wrk left open, which would slow the next run."""

    def ticks() -> int:
        total = 0
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):  # The process has ended.
                fields = path.read_text().rpartition(")")[2].split()
                if int(fields[3]) == server.pid:  # It is in the server's session.
                    total += int(fields[11]) + int(fields[12])
        return total

    def is_resting() -> bool:
        before = ticks()
        time.sleep(0.1)
        return ticks() - before <= 1

    wait_until(is_resting, "the server to finish its work")


def write_requests(path: Path, requests: list[Request]) -> Path:
    whole = [request.as_bytes() for request in requests]
    path.write_bytes(b"".join(b"%d\n%s" % (len(one), one) for one in whole))
    return path


def time_with_wrk(server: Server, requests: Path, clients: int, seconds: int) -> Timing:
    """Runs for that long, or longer if too few requests were answered."""
    script = Path(__file__).with_name("replay.lua")
    flags = ["-t1", f"-c{clients}", f"-d{seconds}s", "--timeout=60s", f"--script={script}"]
    command = ["wrk", *flags, f"http://{server.address}", "--", str(requests)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    figures = json.loads(output.splitlines()[-1])
    if figures["failed"] or (not figures["count"] and seconds > PATIENCE_SECONDS):
        raise Failure(f"requests failed:\n{output}")
    wait_for_rest(server)
    if figures["count"] < LEAST_TURNS * clients:
        return time_with_wrk(server, requests, clients, 2 * seconds)
    rate = 1e6 * figures["count"] / figures["us"]
    return Timing(rate, figures["p50"] / 1000, figures["p99"] / 1000)


def time_to_the_end(
    server: Server, requests: list[Request], clients: int, check: Callable[[Any], None]
) -> Timing:
    """Times all of the requests. This suits slow ones, of which a deadline would cut off many."""

    def client(number: int) -> list[float]:
        seconds = []
        for request in requests[number::clients]:
            with server.connect() as connection:
                start = time.perf_counter()
                check(exchange(connection, request).json())
                seconds.append(time.perf_counter() - start)
        return seconds

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        latencies = [one for own in pool.map(client, range(clients)) for one in own]
    rate = len(requests) / (time.perf_counter() - start)
    p50, p99 = 1000 * np.percentile(latencies, [50, 99])
    return Timing(rate, p50, p99)
