"""Runs one peer: peer.py WORKLOAD FRAMEWORK:SETUP THREADS FOLDER SECONDS.

Prints a line of JSON with the first losses and the median step of a short heat. Then, for each line
of input that holds a number of steps, runs them and prints a line with their median.
"""

import importlib
import json
import os
import re
import sys
import time
from itertools import cycle
from pathlib import Path
from statistics import median

from workloads import BATCHES, TRAINED


def peak_rss_mb() -> float:
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kilobytes) / 1024


def main() -> None:
    name, peer, threads, folder, seconds = sys.argv[1:]
    framework, setup = peer.split(":")
    # Frameworks print as they please, so the answers get a channel of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    module = importlib.import_module(f"peer_{framework}")
    step = module.make_step(name, setup.split("+"), int(threads), Path(folder))
    batches = cycle(range(BATCHES))

    def timed_step() -> tuple[float, float]:
        batch, start = next(batches), time.perf_counter()
        loss = step(batch)
        return loss, 1000 * (time.perf_counter() - start)

    def answer(times: list[float], **more: object) -> None:
        result = {"step_ms": median(times), "peak_rss_mb": peak_rss_mb(), **more}
        print(json.dumps(result), file=answers, flush=True)

    workload = TRAINED[name]
    first = [timed_step() for _ in range(workload.checked_steps)]
    start = [timed_step() for _ in range(2)] if workload.dropout else first
    heat = [ms for _, ms in start[1:]]  # The first step compiles.
    left_ms = 1000 * float(seconds) - sum(heat)
    while left_ms > 0:
        heat.append(timed_step()[1])
        left_ms -= heat[-1]
    # Of two steps, the slower one may still have been warming up.
    heat = heat if len(heat) > 2 else [min(heat)]
    answer(heat, first_losses=[loss for loss, _ in first], version=module.VERSION)
    for line in sys.stdin:
        answer([timed_step()[1] for _ in range(int(line))])


if __name__ == "__main__":
    main()
