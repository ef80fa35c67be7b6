"""Each kind of job must answer as `scull predict` does, and Prometheus must read the counts."""

import base64
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from runners import Result, scull
from serve.material import Row
from serve.servers import Request, scull_serving

from .outcomes import FLOAT32, ROUNDING, predicted, rows_error, same
from .trained import JOBS, Job

REPEATS = 4
# These may be padded to other lengths than in `scull predict`, which changes the last digits.
PADDED = ("tickets", "pair", "tagger")
# These name a row within its file or its request.
PLACES = ("row", "path")


def without(keys: tuple[str, ...], rows: list[Row]) -> list[Row]:
    return [{key: row[key] for key in row if key not in keys} for row in rows]


def masks_error(served: list[Row], folder: Path) -> float:
    """The largest share of a mask's pixels that differ from those of its file."""
    shares = []
    for row, path in zip(served, sorted(folder.iterdir()), strict=True):
        mask = Image.open(io.BytesIO(base64.b64decode(row["mask"]["b64"])))
        shares.append(np.mean(np.asarray(mask) != np.asarray(Image.open(path))))
    return float(max(shares))


def errors_of(job: Job, answers: list[list[Row]], folder: Path) -> list[float]:
    if "mask" in answers[0][0]:
        scull("predict", job.model, f"--input={job.source}", f"--output={folder}/masks", FLOAT32)
        return [masks_error(answer, folder / "masks") for answer in answers]
    # The server runs images 16 at a time, and only batches of one size have the same last digits.
    flags = ["--batch-size=16"] if job.source.is_dir() else []
    expected = without(PLACES, predicted(job.model, job.source, *flags))
    return [rows_error(without(PLACES, answer), expected) for answer in answers]


def check_job(name: str, folder: Path) -> Iterator[Result]:
    job = JOBS[name](folder)
    with scull_serving(f"{name}={job.model}", FLOAT32) as server, ThreadPoolExecutor(16) as pool:

        def ask(rows: list[object]) -> list[Row]:
            return list(server.ask(Request.of_rows(name, rows)).json()["predictions"])

        answers = [ask([row for part in job.parts for row in part])]
        for _ in range(REPEATS):
            answers.append([row for part in pool.map(ask, job.parts) for row in part])
        server.ask(Request.of_rows(name, []))
        counts = [
            server.metric("scull_requests_total", model=name, code="200"),
            server.metric("scull_requests_total", model=name, code="400"),
            server.metric("scull_request_seconds_bucket", model=name, le="+Inf"),
            server.metric("scull_open_requests"),
            server.metric("scull_model_version"),
        ]
    lone, *concurrent = errors_of(job, answers, folder)
    good = 1 + REPEATS * len(job.parts)
    yield Result(f"serve {name}", "a lone request", lone, ROUNDING if name in PADDED else 0)
    yield Result(f"serve {name}", "concurrent requests", max(concurrent), ROUNDING)
    yield same(f"serve {name}", "counts in prometheus_client", counts, [good, 1, good + 1, 0, 1])
