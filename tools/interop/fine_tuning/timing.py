"""Times a piece of work, with the programs that it starts."""

import os
from collections.abc import Callable
from typing import NamedTuple


class Seconds(NamedTuple):
    wall: float
    cpu: float  # Of all threads. It depends less on what else the machine is doing.


def timed(work: Callable[[], object]) -> Seconds:
    before = os.times()
    work()
    after = os.times()
    return Seconds(after.elapsed - before.elapsed, sum(after[:4]) - sum(before[:4]))
