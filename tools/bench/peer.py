"""Runs one peer on one workload: peer.py WORKLOAD FRAMEWORK:SETUP THREADS.

Prints a line of JSON with the first losses. Then, for each line of input that holds a number of
seconds, trains for that long and prints a line with the median step.
"""

import importlib
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from workloads import BATCHES

CHECKED_STEPS = 10


def peak_rss_mb() -> float:
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kilobytes) / 1024


def median_step_ms(step: Callable[[int], float], seconds: float) -> float:
    times = []
    end = time.perf_counter() + seconds
    for number in count():
        start = time.perf_counter()
        step(number % BATCHES)
        times.append(time.perf_counter() - start)
        if start > end:
            break
    return 1000 * statistics.median(times)


def main() -> None:
    workload, peer, threads = sys.argv[1:]
    framework, setup = peer.split(":")
    # Frameworks print as they please, so the answers get a channel of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    module = importlib.import_module(f"peer_{framework}")
    step = module.make_step(workload, setup.split("+"), int(threads))
    losses = [step(number % BATCHES) for number in range(CHECKED_STEPS)]
    print(json.dumps({"first_losses": losses, "version": module.VERSION}), file=answers, flush=True)
    for line in sys.stdin:
        result = {"step_ms": median_step_ms(step, float(line)), "peak_rss_mb": peak_rss_mb()}
        print(json.dumps(result), file=answers, flush=True)


if __name__ == "__main__":
    main()
