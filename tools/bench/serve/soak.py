"""Sends a long mixture of good, bad, abandoned and slow requests. Memory must stay flat."""

import random
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from processes import Failure

from . import material
from .chat import question
from .servers import HOST, Request, Server, exchange, scull_serving, wait_until

ROUNDS, CLIENTS, REQUESTS_OF_CLIENT = 20, 8, 1000
# Plans and caches fill during the first rounds. From the three after those to the last three,
# memory may grow by about 100 bytes a request, so a leak of any request or connection shows.
SETTLING_ROUNDS, MOST_GROWTH_MB = 7, 8
PATIENCE_SECONDS = 1


def bad_requests(row: material.Row) -> list[tuple[Request, int]]:
    """Each comes with the status that it must get."""
    path = "/v1/models/churn:predict"
    return [
        (Request(path, b'{"instances": [{"Months": '), 400),
        (Request(path, b"[" * 100), 400),
        (Request(path, b"no picture", "image/png"), 400),
        (Request.of_rows("churn", [row, row | {"Months": "a dozen"}]), 400),
        (Request.of_rows("churn", [{"Moths": 3}]), 400),
        (Request.of_rows("churn", [{}] * 1025), 413),
        (Request.of_rows("absent", [row]), 404),
        (Request.of_json("/v2/models/churn/infer", {"inputs": [{"name": "numbers"}]}), 400),
        (Request.of_json("/v1/embeddings", {"model": "minilm", "input": [1, 2]}), 400),
        (Request.of_json("/v1/chat/completions", {"model": "chat", "messages": 7}), 400),
    ]


class Client:
    """Its public methods each send one request, and check the outcome."""

    def __init__(self, server: Server, rows: list[material.Row], seed: int) -> None:
        self._server, self._rows, self._draws = server, rows, random.Random(seed)
        self._bad = bad_requests(rows[0])

    def _some_rows(self) -> list[material.Row]:
        return self._draws.sample(self._rows, round(100 ** self._draws.random()))

    def _socket(self) -> socket.socket:
        return socket.create_connection((HOST, self._server.port), timeout=60)

    def rows(self, connection: HTTPConnection) -> None:
        rows = self._some_rows()
        answer = exchange(connection, Request.of_rows("churn", rows)).json()
        if len(answer["predictions"]) != len(rows):
            raise Failure(f"{len(rows)} rows got {len(answer['predictions'])} predictions")

    def texts(self, connection: HTTPConnection) -> None:
        texts = [material.text_of(self._draws, 1, 200) for _ in range(self._draws.randint(1, 3))]
        request = Request.of_json("/v1/embeddings", {"model": "minilm", "input": texts})
        if len(exchange(connection, request).json()["data"]) != len(texts):
            raise Failure("a text got no embedding")

    def bad(self, connection: HTTPConnection) -> None:
        request, expected = self._draws.choice(self._bad)
        if (response := exchange(connection, request)).status != expected:
            raise Failure(f"{str(request)[:200]} got {response}, expected {expected}")

    def abandoned_rows(self, _: HTTPConnection) -> None:
        whole = Request.of_rows("churn", self._some_rows()).as_bytes()
        with self._socket() as own:
            own.sendall(whole[: self._draws.choice([20, len(whole) - 5, len(whole)])])

    def abandoned_chat(self, _: HTTPConnection) -> None:
        """Leaves after the first pieces of an answer that would take minutes."""
        text = material.text_of(self._draws, 4, 64)
        with self._socket() as own, own.makefile("rb") as stream:
            own.sendall(question(text, 4000, model="chat", stream=True).as_bytes())
            if b" 200 " not in (status := stream.readline()):
                raise Failure(f"a chat got {status!r}")
            events = (line for line in stream if line.startswith(b"data:"))
            if not (next(events, None) and next(events, None)):
                raise Failure("a chat's stream ended early")

    def slow(self) -> None:
        """Sends a request in pieces, or stops in its headers or its body and must get 408."""
        whole = Request.of_rows("churn", self._some_rows()).as_bytes()
        sent = whole[: self._draws.choice([20, len(whole) - 5, len(whole)])]
        expected = b" 200 " if sent == whole else b" 408 "
        with self._socket() as own, own.makefile("rb") as stream:
            step = len(sent) // 4 + 1
            for start in range(0, len(sent), step):
                own.sendall(sent[start : start + step])
                time.sleep(0.02)
            if expected not in (status := stream.readline()):
                raise Failure(f"a slow client got {status!r}, expected {expected!r}")

    def run(self) -> Counter[str]:
        shares: dict[Callable[[HTTPConnection], None], float] = {
            self.rows: 85,
            self.bad: 12,
            self.abandoned_rows: 2,
            self.texts: 0.9,
            self.abandoned_chat: 0.1,
        }
        kinds = self._draws.choices(list(shares), list(shares.values()), k=REQUESTS_OF_CLIENT)
        with self._server.connect() as connection:
            for send in kinds:
                send(connection)
        return Counter(send.__name__.replace("_", " ") for send in kinds)

    def run_slowly(self, is_over: threading.Event) -> Counter[str]:
        count = 0
        while not is_over.is_set():
            self.slow()
            count += 1
        return Counter(slow=count)


def run_round(make_client: Callable[[int], Client], number: int) -> Counter[str]:
    clients = [make_client(2 * CLIENTS * number + i) for i in range(2 * CLIENTS)]
    is_over = threading.Event()
    with ThreadPoolExecutor(len(clients)) as pool:
        slow = [pool.submit(client.run_slowly, is_over) for client in clients[CLIENTS:]]
        try:
            counts = list(pool.map(Client.run, clients[:CLIENTS]))
        finally:
            is_over.set()
        return sum([*counts, *(one.result() for one in slow)], Counter())


def check(folder: Path) -> None:
    customers = material.customers(folder)
    churn = material.train_churn(customers, folder / "churn")
    rows = [material.features_of(row) for row in customers if row["Monthly bill"] is not None]
    models = (f"churn={churn}", f"minilm=hf:{material.MINILM}", f"chat=hf:{material.SMOLLM}")
    sent: Counter[str] = Counter()
    resident = []
    with scull_serving(*models, f"--patience-seconds={PATIENCE_SECONDS}") as server:
        print(f"\n| requests | resident MiB |\n| --- | --- |\n| 0 | {server.resident_mb():.1f} |")
        for number in range(ROUNDS):
            sent += run_round(partial(Client, server, rows), number)
            wait_until(lambda: not server.metric("scull_open_requests"), "left chats to stop", 10)
            resident.append(server.resident_mb())
            print(f"| {sent.total()} | {resident[-1]:.1f} |", flush=True)
    growth = median(resident[-3:]) - median(resident[SETTLING_ROUNDS:][:3])
    print(f"\nRequests: {', '.join(f'{kind} {count}' for kind, count in sent.most_common())}.")
    print(f"Once settled, memory changed by {growth:+.1f} MiB.")
    if growth > MOST_GROWTH_MB:
        raise Failure(f"memory grew by over {MOST_GROWTH_MB} MiB")
