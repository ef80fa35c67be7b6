"""Starts the programs that are timed: Scull's, and the peers."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BIN = ROOT / "build" / "bin"

# Tells glibc to keep freed memory, which is the peers' fastest set-up.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
# A peer's threads spin for up to this long after their work, which would slow the next in turn.
SPIN_SECONDS = 0.2
LEAST_STEPS = 2


class Failure(Exception):
    """A comparison that cannot be made. The others still run."""


@dataclass(frozen=True)
class Options:
    threads: int
    rounds: int
    seconds: float  # For each side in a round.
    isa: str
    conda: Path | None  # The Python of conda-forge's PyTorch.
    skip: tuple[str, ...] = ()  # Set-ups that have one of these words are left out.
    # If an earlier run has saved its results under this section, its slow set-ups are left out.
    finalists_of: str | None = None

    def steps(self, step_ms: float, least: int = LEAST_STEPS) -> int:
        return max(least, round(1000 * self.seconds / step_ms))


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(program: str, *words: object, environment: dict[str, str] | None = None) -> str:
    """The output of one of Scull's programs."""
    command = [str(BIN / program), *map(str, words)]
    env = {**os.environ, **(environment or {})}
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    if result.returncode != 0:
        raise Failure(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def scull_bench(options: Options, *words: object) -> Any:
    return json.loads(run("scull", "bench", *words, f"--isa={options.isa}", "--json"))


def fma_peak(options: Options) -> Any:
    return json.loads(run("fma_peak", options.threads, options.isa))


class Peer:
    """A peer's process, which stays alive between rounds so that it compiles once."""

    def __init__(self, workload: str, name: str, options: Options, folder: Path) -> None:
        log(f"{workload}: starting {name}")
        self.name = name
        self.framework, setup = name.split(":")
        self.errors = folder / f"{name}.log"
        python = options.conda if "conda" in setup else sys.executable
        words = (python, HERE / "peer.py", workload, name, options.threads, folder, options.seconds)
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                [str(word) for word in words],
                env={**os.environ, **({} if "default_malloc" in setup else KEEP_MEMORY)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.heat = self.answer()
        self.label = f"{self.framework} {self.heat['version']}, {setup}"

    def answer(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise Failure(f"{self.name} failed:\n{self.errors.read_text()}")
        time.sleep(SPIN_SECONDS)
        return json.loads(line)

    def train(self, steps: int) -> float:
        """Returns the median step in milliseconds."""
        print(steps, file=self.process.stdin, flush=True)
        return float(self.answer()["step_ms"])

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
