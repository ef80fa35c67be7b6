"""Times a training step of one LSTM or GRU layer beside PyTorch's, with memory and compile time.

The input is as wide as the layer, the loss is the mean square of the sequence, and SGD updates the
weights. PyTorch runs nn.LSTM, which uses oneDNN, and nn.GRU. Its input has the length first, and
its allocator keeps freed memory, which is its fastest set-up.

Each side is a process of its own for each case. It prints a line when it is ready, which is Scull's
compile time. It then reads a number of seconds, trains for that long, and prints its median step in
milliseconds. The sides take turns, and each ratio is of two times from one round.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from processes import BIN, KEEP_MEMORY, SPIN_SECONDS, Failure

BATCH = 16
SIZES = [(48, 20), (48, 2000), (512, 20), (512, 200)]  # Units, and length.
ROUNDS, SECONDS = 3, 0.15
HEADINGS = [
    *("layer", "units", "length", "compile, ms", "step, ms", "PyTorch's, ms", "times as fast"),
    *("peak, MB", "PyTorch's, MB", "share of PyTorch's"),
]


def train_in_torch(cell: str, units: int, length: int, batch: int, threads: int) -> None:
    """Does what programs/recurrent_step.cc does."""
    import torch
    from timing import median_ms

    torch.set_num_threads(threads)
    layer = getattr(torch.nn, cell.upper())(units, units)
    optimizer = torch.optim.SGD(layer.parameters(), 0.01)
    x = 2 * torch.rand(length, batch, units) - 1

    def step() -> None:
        optimizer.zero_grad()
        layer(x)[0].square().mean().backward()
        optimizer.step()

    step()
    print(0, flush=True)
    for seconds in sys.stdin:
        print(median_ms(step, float(seconds)), flush=True)


class Side:
    def __init__(self, words: list[object], environment: dict[str, str]) -> None:
        self.command = [str(word) for word in words]
        self.process = subprocess.Popen(
            self.command,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.compile_ms = self.answer()

    def answer(self) -> float:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise Failure(f"{' '.join(self.command)} failed")
        time.sleep(SPIN_SECONDS)
        return float(line)

    def step_ms(self) -> float:
        print(SECONDS, file=self.process.stdin, flush=True)
        return self.answer()

    def finish(self) -> float:
        """Ends the process, and returns the most megabytes that it has held."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        self.process.communicate()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def compare(cell: str, units: int, length: int, threads: int) -> list[str]:
    words = [cell, units, length, BATCH, threads]
    ours = Side([BIN / "recurrent_step", *words], {})
    theirs = Side([sys.executable, __file__, "--torch", *words], KEEP_MEMORY)
    rounds = [(ours.step_ms(), theirs.step_ms()) for _ in range(ROUNDS)]
    ratios = [their_ms / our_ms for our_ms, their_ms in rounds]
    our_peak, their_peak = ours.finish(), theirs.finish()
    return [
        *(cell, str(units), f"{length:,}", f"{ours.compile_ms:.1f}"),
        *(f"{median(times):.2f}" for times in zip(*rounds, strict=True)),
        f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        *(f"{our_peak:.0f}", f"{their_peak:.0f}", f"{our_peak / their_peak:.2f}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--torch", nargs=5, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.torch:
        train_in_torch(arguments.torch[0], *map(int, arguments.torch[1:]))
        return
    print(f"Batch {BATCH}, on {arguments.threads} threads.\n")
    print("|", " | ".join(HEADINGS), "|")
    print("|" + " --- |" * len(HEADINGS))
    for cell in ("lstm", "gru"):
        for units, length in SIZES:
            print("|", " | ".join(compare(cell, units, length, arguments.threads)), "|", flush=True)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
