"""Times and checks a peer that runs in this process."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np
from processes import LEAST_STEPS, Failure
from workloads import Array

# Of the largest value: float32 sums of many thousands of products, in different orders.
TOLERANCE = 1e-4


def median_ms(call: Callable[[], object], seconds: float) -> float:
    call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < LEAST_STEPS:
        call()
        times.append(time.perf_counter() - start)
    return 1000 * median(times)


def check_agreement(subject: str, ours: Array, theirs: Array) -> None:
    if ours.shape != theirs.shape:
        raise Failure(f"{subject}: the shapes are {ours.shape} and {theirs.shape}")
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    if not error <= TOLERANCE:
        raise Failure(f"{subject}: the results differ by {error:.1e} of the largest")
