"""A table model, MiniLM and ResNet-18, beside ONNX Runtime behind FastAPI, in float32."""

import json
import os
import random
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from processes import Failure, log, run

from . import material
from .load import CLIENTS, Comparison, Timing, time_with_wrk, write_requests
from .servers import HOST, Request, Server, running, scull_serving

CHECKED_REQUESTS = 16


@dataclass(frozen=True)
class Case:
    model: str  # As `scull serve` takes it.
    requests: list[Request]
    seconds: int  # For each run.
    tolerance: float
    peer_settings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class PeerSetup:
    workers: int  # Processes of uvicorn.
    threads: int  # Of ONNX Runtime, for one request.
    pool: int = 0  # Threads that take requests. With none, the event loop runs the model.

    def __str__(self) -> str:
        pool = f", pool of {self.pool}" if self.pool else ""
        return f"workers {self.workers}, threads {self.threads}{pool}"


def as_onnx(model: str, folder: Path) -> str:
    run("scull", "convert", model, folder / "model.onnx")
    return str(folder / "model.onnx")


def table(folder: Path) -> Case:
    rows = material.customers(folder)
    model = str(material.train_churn(rows, folder / "churn"))
    requests = [Request.of_rows("table", [material.features_of(row)]) for row in rows[:1000]]
    return Case(model, requests, 3, 1e-5, {"file": as_onnx(model, folder)})


def encoder_seconds(file: str) -> float:
    """ONNX Runtime's least time for a text of middling length."""
    session = onnxruntime.InferenceSession(file)
    inputs = {port.name: np.ones((1, 32), np.int64) for port in session.get_inputs()}
    times = []
    for _ in range(30):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return min(times)


def minilm(folder: Path) -> Case:
    draws, model = random.Random(0), f"hf:{material.MINILM}"
    bodies = [{"model": "minilm", "input": material.text_of(draws, 4, 160)} for _ in range(100)]
    # The peer gets whichever it runs faster of the published ONNX file and Scull's.
    files = [hf_hub_download(material.MINILM_ONNX, "onnx/model.onnx"), as_onnx(model, folder)]
    tokenizer = hf_hub_download(material.MINILM, "tokenizer.json")
    settings = {"file": min(files, key=encoder_seconds), "tokenizer": tokenizer}
    return Case(model, [Request.of_json("/v1/embeddings", b) for b in bodies], 4, 1e-5, settings)


def resnet(folder: Path) -> Case:
    model = f"hf:{material.RESNET}"
    path = "/v1/models/resnet:predict"
    requests = [Request(path, material.jpeg(seed), "image/jpeg") for seed in range(16)]
    # Scull and Pillow round differently when they scale an image.
    return Case(model, requests, 5, 0.03, {"file": as_onnx(model, folder)})


CASES: dict[str, Callable[[Path], Case]] = {"table": table, "minilm": minilm, "resnet": resnet}


def peer_setups(name: str) -> list[PeerSetup]:
    cpus = len(os.sched_getaffinity(0))
    # A table's row is too little work to share among threads or to hand to another.
    others = [PeerSetup(1, 1)] if name == "table" else [PeerSetup(1, cpus), PeerSetup(1, 1, cpus)]
    return list(dict.fromkeys([PeerSetup(cpus, 1), *others]))


def peer_serving(name: str, case: Case, setup: PeerSetup) -> AbstractContextManager[Server]:
    settings = {"model": name, "path": case.requests[0].path, **case.peer_settings, **asdict(setup)}
    command = [
        *(sys.executable, "-m", "uvicorn", "--factory", "serve.fastapi_peer:application"),
        *(f"--host={HOST}", "--port=0", f"--workers={setup.workers}", "--timeout-keep-alive=60"),
        *("--loop=uvloop", "--http=httptools", "--no-access-log", "--no-proxy-headers"),
        *("--no-server-header", "--no-date-header"),
    ]
    started = ".*startup complete" * setup.workers
    ready = rf"\A(?={started}).*running on http://[\d.]+:(\d+) "
    return running(command, ready, {"PEER": json.dumps(settings), "OPENBLAS_NUM_THREADS": "1"})


def numbers_in(answer: Any) -> dict[Any, float]:
    if "data" in answer:
        return dict(enumerate(answer["data"][0]["embedding"]))
    return {k: v for k, v in answer["predictions"][0].items() if k.startswith("probability_")}


def answers_of(server: Server, case: Case) -> list[dict[Any, float]]:
    return [numbers_in(server.ask(request).json()) for request in case.requests[:CHECKED_REQUESTS]]


def measure(name: str, folder: Path, seconds: int | None) -> list[Comparison]:
    case = CASES[name](folder)
    requests = write_requests(folder / "requests", case.requests)

    def timings(server: Server) -> dict[int, Timing]:
        time_with_wrk(server, requests, 4, 1)  # This warms each of the workers.
        return {n: time_with_wrk(server, requests, n, seconds or case.seconds) for n in CLIENTS}

    log(f"{name}: Scull")
    with scull_serving(f"{name}={case.model}", "--precision=float32") as server:
        expected = answers_of(server, case)
        ours = timings(server)
    theirs = {}
    for setup in peer_setups(name):
        log(f"{name}: FastAPI with {setup}")
        with peer_serving(name, case, setup) as server:
            for own, other in zip(expected, answers_of(server, case), strict=True):
                if own.keys() != other.keys():
                    raise Failure(f"only one server answers with {own.keys() ^ other.keys()}")
                if not (error := max(abs(own[key] - other[key]) for key in own)) <= case.tolerance:
                    raise Failure(f"the two servers' answers differ by {error:.1e}")
            theirs[str(setup)] = timings(server)
    best = {n: max((runs[n].rate, setup) for setup, runs in theirs.items())[1] for n in CLIENTS}
    return [Comparison(n, ours[n], theirs[best[n]][n], best[n]) for n in CLIENTS]
