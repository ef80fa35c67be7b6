"""Times Scull's training step beside its peers. Run it with `./dev bench`.

Machine speed drifts, so Scull and the peers take turns, and each ratio is of times from one round.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
BIN = HERE.parents[1] / "build" / "bin"
LOSS_TOLERANCE = 1e-3
# Tells glibc to keep freed memory, which is the peers' best set-up.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}


class Peer:
    """A peer's process, which stays alive between rounds so that it compiles once."""

    def __init__(self, workload: str, name: str, threads: int, log: Path) -> None:
        self.name = name
        self.log = log
        self.rounds: list[dict[str, float]] = []
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [sys.executable, str(HERE / "peer.py"), workload, name, str(threads)],
                env={**os.environ, **KEEP_MEMORY, "OMP_NUM_THREADS": str(threads)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.start = self.answer()

    def answer(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.name} failed:\n{self.log.read_text()}")
        return json.loads(line)

    def train(self, seconds: float) -> None:
        print(seconds, file=self.process.stdin, flush=True)
        self.rounds.append(self.answer())


def run_json(*command: object) -> Any:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stderr}")
    return json.loads(result.stdout)


def spread(values: list[float], digits: int) -> str:
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def column(rounds: list[dict[str, float]], key: str) -> list[float]:
    return [result[key] for result in rounds]


def report(name: str, ours: list[dict[str, float]], peers: list[Peer], peaks: list[float]) -> None:
    times = column(ours, "step_ms")
    shares = [100 * r["flops"] / r["step_ms"] / 1e6 / p for r, p in zip(ours, peaks, strict=True)]
    print(f"\n## {name}\n")
    print(
        "| trainer | step, ms | times Scull's step | peak memory, MB |\n| --- | --- | --- | --- |"
    )
    print(f"| Scull | {spread(times, 3)} | | {max(column(ours, 'peak_rss_mb')):.0f} |")
    for peer in sorted(peers, key=lambda peer: median(column(peer.rounds, "step_ms"))):
        theirs = column(peer.rounds, "step_ms")
        ratios = [a / b for a, b in zip(theirs, times, strict=True)]
        label = peer.name.replace(":", f" {peer.start['version']}, ")
        memory = max(column(peer.rounds, "peak_rss_mb"))
        print(f"| {label} | {spread(theirs, 3)} | {spread(ratios, 2)} | {memory:.0f} |")
    print(f"\nFMA peak {spread(peaks, 0)} GFLOP/s, of which Scull reaches {spread(shares, 0)}%.")
    print(f"Compiling the step takes {spread(column(ours, 'compile_ms'), 1)} ms.", flush=True)


def compare(name: str, options: argparse.Namespace, folder: Path) -> None:
    workload = WORKLOADS[name]
    data, weights = folder / "data.safetensors", folder / "weights.safetensors"
    save_file(workload.data(), data)
    save_file(workload.weights(), weights)

    def scull(seconds: float) -> Any:
        return run_json(
            *(BIN / "scull", "bench", HERE / f"{name}.yaml", f"data.train={data}", "--json"),
            *(f"--weights={weights}", f"--threads={options.threads}", f"--seconds={seconds}"),
        )

    losses = scull(0.1)["first_losses"]
    peers = []
    for number, peer_name in enumerate(workload.peers):
        print(f"{name}: starting {peer_name}", file=sys.stderr)
        peer = Peer(name, peer_name, options.threads, folder / f"{number}.log")
        if not np.allclose(losses, peer.start["first_losses"], rtol=LOSS_TOLERANCE, atol=0):
            sys.exit(
                f"the losses differ\nScull: {losses}\n{peer_name}: {peer.start['first_losses']}"
            )
        peers.append(peer)

    ours, peaks = [], []
    for number in range(options.rounds):
        print(f"{name}: round {number + 1} of {options.rounds}", file=sys.stderr)
        peaks.append(run_json(BIN / "fma_peak", options.threads)["gflops"])
        ours.append(scull(options.seconds))
        for peer in peers:
            peer.train(options.seconds)
    for peer in peers:
        peer.process.communicate()
    report(name, ours, peers, peaks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.7, help="for each trainer in a round")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()}")
    cpus = sorted(os.sched_getaffinity(0))
    if not 0 < options.threads <= len(cpus) or options.rounds < 1:
        parser.error(f"--threads must be 1 to {len(cpus)}, and --rounds 1 or more")
    os.sched_setaffinity(0, cpus[: options.threads])  # Every trainer inherits the same CPUs.

    for name in options.workloads or WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, options, Path(folder))


if __name__ == "__main__":
    main()
