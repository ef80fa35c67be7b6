"""Swaps two exports back and forth under load. Each answer must be that of the version it names."""

import csv
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
from processes import Failure, run

from . import material
from .servers import Request, exchange, scull_serving, wait_until

SWAPS, CLIENTS, ROWS = 100, 8, 400
# The size of a batch can change the last digits. The two models are much further apart.
ROUNDING, LEAST_GAP = 1e-5, 1e-3


def predicted(model: Path, rows: Path) -> list[float]:
    lines = run("scull", "predict", model, f"--input={rows}").splitlines()
    return [float(row["probability_Yes"]) for row in csv.DictReader(lines)]


def check(folder: Path) -> None:
    # The halves give other weights and other preprocessing, so a mixture would match neither.
    customers = material.customers(folder)
    models = [material.train_churn(customers[half::2], folder / str(half)) for half in (0, 1)]
    rows = [material.features_of(row) for row in customers[:ROWS]]
    table = material.write_rows(folder / "rows.csv", rows)
    expected = np.array([predicted(model, table) for model in models])
    telling = np.flatnonzero(abs(expected[0] - expected[1]) > LEAST_GAP)
    # Some requests are small enough for the server's quick path, and others are not.
    groups = [telling[start : start + size] for start, size in enumerate([1, 2, 5, 30, 150] * 8)]
    requests = [Request.of_rows("churn", [rows[row] for row in group]) for group in groups]
    served, is_over = folder / "served", threading.Event()
    answered: list[int] = []  # The version of each answer.

    def client() -> None:
        latest = 1
        with server.connect() as connection:
            for group, request in cycle(zip(groups, requests, strict=True)):
                if is_over.is_set():
                    return
                response = exchange(connection, request)
                given = [row["probability_Yes"] for row in response.json()["predictions"]]
                if response.version < latest:
                    raise Failure(f"version {response.version} answered after version {latest}")
                latest = response.version
                if not abs(expected[latest % 2, group] - given).max() <= ROUNDING:
                    raise Failure(f"an answer of version {latest} is not that model's")
                answered.append(latest)

    def serves(version: int) -> None:
        def has_answered() -> bool:
            for one in clients:
                if one.done():
                    one.result()  # This raises what ended it.
            return answered[-4 * CLIENTS :].count(version) == 4 * CLIENTS

        wait_until(has_answered, f"version {version}", 60)

    run("scull", "convert", models[1], served)
    with (
        scull_serving(f"churn={served}", "--follow-seconds=0.02") as server,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        try:
            print("\n| swaps | requests | resident MiB |\n| --- | --- | --- |")
            for swap in range(SWAPS + 1):
                if swap:
                    run("scull", "convert", models[(swap + 1) % 2], served)
                serves(swap + 1)
                if swap % 20 == 0:
                    print(f"| {swap} | {len(answered)} | {server.resident_mb():.1f} |", flush=True)
        finally:
            is_over.set()
        for one in clients:
            one.result()
        if refused := server.metric("scull_refused_exports_total"):
            raise Failure(f"the server refused {refused:.0f} whole exports")
    versions = len(set(answered))
    print(f"\nAll {len(answered)} answers, from {versions} versions, were their own version's.")
