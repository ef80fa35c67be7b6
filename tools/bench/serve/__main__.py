"""Times `scull serve` beside other servers on loopback, and prints Markdown.

One server runs at a time, and shares the CPUs with the clients. Both must give the same answers,
and no request may fail. For each number of clients, the peer has its set-up of most throughput.

parts:
  table   a row a request, beside ONNX Runtime behind FastAPI
  minilm  a text of 4 to 160 words a request, likewise
  resnet  a JPEG a request, likewise
  chat    32 tokens of SmolLM2-135M-Instruct a request, beside llama-server
  soak    only if it is named: 100 swaps under load, and then memory over 160,000 mixed requests
"""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

from processes import Failure, log
from results import print_table

from . import chat, predictions, soak, swaps
from .load import Comparison

TIMED = [*predictions.CASES, "chat"]
HEADER = (
    *("model", "clients", "Scull, requests/s", "peer", "speed-up"),
    *("Scull, p50 ms", "peer", "speed-up", "Scull, p99 ms", "peer", "speed-up", "peer's set-up"),
)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "./dev bench serve",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", default=TIMED)
    parser.add_argument("--brief", action="store_true", help="short runs, whose figures are rough")
    parser.add_argument("--llama", type=Path, help="the folder with llama.cpp's llama-server")
    given = parser.parse_args()
    if unknown := [part for part in given.parts if part not in (*TIMED, "soak")]:
        parser.error(f"there is no part {unknown[0]}; there are {', '.join(TIMED)} and soak")
    return given


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def cells_of(name: str, row: Comparison) -> list[object]:
    ours, theirs = row.scull, row.peer
    rates = [
        figure(rate) + (f" ({rate * row.tokens:,.0f} tokens/s)" if row.tokens else "")
        for rate in (ours.rate, theirs.rate)
    ]
    cells: list[object] = [name, row.clients, *rates, f"{ours.rate / theirs.rate:.2f}"]
    for own, other in ((ours.p50_ms, theirs.p50_ms), (ours.p99_ms, theirs.p99_ms)):
        cells += [figure(own), figure(other), f"{other / own:.2f}"]
    return [*cells, row.peer_setup]


def run_part(part: str, given: argparse.Namespace, folder: Path) -> list[Comparison]:
    if part == "chat":
        return chat.measure(given.llama, folder, given.brief)
    if part != "soak":
        return predictions.measure(part, folder, 1 if given.brief else None)
    swaps.check(folder)
    soak.check(folder)
    return []


def main() -> None:
    given = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are ended.
    print(f"## serve, on {len(os.sched_getaffinity(0))} CPUs", flush=True)
    rows, failed = [], []
    for part in given.parts:
        try:
            with tempfile.TemporaryDirectory(prefix="scull-bench-") as folder:
                rows += [cells_of(part, row) for row in run_part(part, given, Path(folder))]
        except Failure as failure:
            log(f"{part}: {failure}")
            failed.append(part)
    if rows:
        print_table(HEADER, rows)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
