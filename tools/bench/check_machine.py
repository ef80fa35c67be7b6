#!/usr/bin/env python3
"""Checks Scull on this machine and times it, within ten minutes and with no network.

It prints Markdown: `scull conform` on each GPU back end, the first losses of five models beside
the CPU's, their steps beside this machine's PyTorch, and the step on more and more threads. It
needs NumPy, and leaves PyTorch out if there is none. The exit status is 1 if any check fails or
runs out of time; a timing that does is only reported.
"""

import argparse
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

try:
    import numpy as np
except ImportError:
    sys.exit(
        f"scull-check-machine: {sys.executable} has no NumPy. Install it, or run this script with"
        " a Python that has it, and PyTorch too if you can."
    )
from workloads import BFLOAT16, FLOAT32, PRECISIONS, WORKLOADS, Array

HERE = Path(__file__).resolve().parent
# Relative to the CPU's losses in float32. Training magnifies rounding, so only three are compared.
LOSS_TOLERANCES = {FLOAT32: 1e-3, BFLOAT16: 2e-2}
CHECKED_STEPS = 3
LARGE_BATCH = 256
MOST_THREADS = 256  # That Scull takes.
LARGEST_SHARE = 0.75  # Of the time that is left, for any part but the last.
SECONDS_TO_END = 2  # For stopping a program and removing the data.


class NoResult(Exception):
    """A program failed, or ran out of time."""


class OutOfTime(NoResult):
    def __init__(self) -> None:
        super().__init__("out of time")


def with_nvidia_wheels(environment: dict[str, str]) -> dict[str, str]:
    """Lets the CUDA plug-in find the libraries that pip has installed for PyTorch."""
    wheels = importlib.util.find_spec("nvidia")
    roots = (wheels and wheels.submodule_search_locations) or []
    folders = [str(folder) for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    path = ":".join(filter(None, [environment.get("LD_LIBRARY_PATH"), *folders]))
    return {**environment, "LD_LIBRARY_PATH": path, "SCULL_CUDA_VERBOSE": "1"}


def safetensors_of_ones(sizes: dict[str, int]) -> bytes:
    """A file with a float32 vector of each name. The machine need not have that package."""
    header, end = {}, 0
    for name, size in sizes.items():
        header[name] = {"dtype": "F32", "shape": [size], "data_offsets": [end, end + 4 * size]}
        end += 4 * size
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + np.ones(end // 4, "<f4").tobytes()


def print_row(*cells: object) -> None:
    texts = (" ".join(str(cell).replace("|", "/").split()) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def start_table(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def shown(milliseconds: float | str) -> str:
    return milliseconds if isinstance(milliseconds, str) else f"{milliseconds:.4g}"


def ratio(slower: float | str, faster: float | str) -> str:
    return "" if isinstance(slower, str) or isinstance(faster, str) else f"{slower / faster:.2f}"


class Machine:
    def __init__(self, command: Path, folder: Path, deadline: float) -> None:
        self.command, self.folder, self.deadline = command, folder, deadline
        self.environment = with_nvidia_wheels(dict(os.environ))
        self.cores = 1
        self.verdicts: Counter[str] = Counter()
        self.slower_ways: set[str] = set()
        self.gpus: list[str] = []

    def seconds_left(self) -> float:
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            raise OutOfTime
        return seconds

    def run(self, *words: object, statuses: tuple[int, ...] = (0,)) -> Any:
        """The JSON that a program prints."""
        seconds = self.seconds_left()
        with subprocess.Popen(
            list(map(str, words)),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            env=self.environment,
            start_new_session=True,
        ) as program:
            try:
                output, errors = program.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                raise OutOfTime from None
            finally:
                # Its compilers go too, or they would slow the next timing.
                with suppress(ProcessLookupError):
                    os.killpg(program.pid, signal.SIGKILL)
        lines = errors.strip().splitlines()
        self.slower_ways |= {line for line in lines if "a slower way" in line}
        if program.returncode in statuses:
            with suppress(json.JSONDecodeError):
                return json.loads(output)
        cause = " ".join(line for line in lines if line not in self.slower_ways)
        cause = cause.rpartition("scull: ")[2] or "no result"
        raise NoResult(f"status {program.returncode}: {cause[-300:]}")

    def scull(self, verb: str, name: str, *words: str, batch_size: int = 0) -> Any:
        """Runs `scull VERB` on a workload, whose random data it writes on first use."""
        self.seconds_left()
        workload = replace(WORKLOADS[name], batch_size=batch_size or WORKLOADS[name].batch_size)
        files = {
            field: self.folder / f"{name}-{batch_size}-{field}.npy" for field in ("x", "label")
        }
        if not files["x"].exists():
            for field, values in workload.data().items():
                np.save(files[field], values)
        sources = json.dumps({field: str(path) for field, path in files.items()})
        data = (f"data.train={sources}", f"data.batch_size={workload.batch_size}")
        return self.run(self.command, verb, HERE / f"{name}.yaml", *data, *words, "--json")

    def steady_start(self, name: str) -> list[str]:
        """The flag that starts each batch norm's bias at 1, as the benchmark does.

        With half of its ReLUs off, a deep random network is chaotic: by MobileNet's third step,
        PyTorch's own float32 and float64 losses differ by 7e-4.
        """
        biases = {
            layer["name"].removesuffix("batch_norm") + "bias": layer["parameters"] // 2
            for layer in self.scull("inspect", name)["layers"]
            if layer["name"].endswith(".batch_norm")
        }
        path = self.folder / f"{name}.safetensors"
        path.write_bytes(safetensors_of_ones(biases))
        return [f"--weights={path}"] if biases else []

    def scull_ms(
        self, name: str, device: str, precision: str, threads: int, batch_size: int = 0
    ) -> float | str:
        """The median step, or why there is none."""
        words = (f"--device={device}", f"--precision={precision}", f"--threads={threads}")
        try:
            timed = self.scull(
                "bench", name, *words, "--seconds=1", "--losses=3", batch_size=batch_size
            )
        except NoResult as cause:
            return str(cause)
        return float(timed["step_ms"])

    def torch_ms(
        self, name: str, device: str, precision: str, batch_size: int = 0, form: str = "eager"
    ) -> float | str:
        if importlib.util.find_spec("torch") is None:
            return "not installed"
        words = (
            name,
            device,
            precision,
            self.cores,
            batch_size or WORKLOADS[name].batch_size,
            form,
        )
        try:
            return float(self.run(sys.executable, HERE / "machine_torch.py", *words))
        except NoResult as cause:
            return str(cause)

    def verdict(self, outcome: bool | NoResult) -> str:
        word = "pass" if outcome is True else "FAIL"
        if isinstance(outcome, OutOfTime):
            word = "UNFINISHED"
        self.verdicts[word] += 1
        return word


def list_devices(machine: Machine) -> None:
    devices = machine.run(machine.command, "devices", "--json")["devices"]
    start_table("Devices", "name", "description", "problem")
    for device in devices:
        print_row(device["name"], device["description"], device["problem"])
        if device["name"] == "cpu":  # "N threads", which heeds a container's quota.
            machine.cores = min(int(device["description"].split()[0]), MOST_THREADS)
        if device["name"] in ("cuda", "opencl") and not device["problem"]:
            machine.gpus.append(device["name"])
    if "cuda" not in machine.gpus and shutil.which("nvidia-smi"):
        print(f"\n{machine.verdict(False)}: this machine has nvidia-smi, but cuda cannot be used.")


def check_ops(machine: Machine, gpu: str) -> None:
    start_table(f"scull conform on {gpu}", "result", "details")
    try:
        found = machine.run(
            machine.command, "conform", f"--device={gpu}", "--json", statuses=(0, 1)
        )
    except NoResult as cause:
        print_row(machine.verdict(cause), cause)
        return
    counts = ", ".join(f"{found[result]} {result}" for result in ("pass", "fail", "fallback"))
    print_row(machine.verdict(found["fail"] == 0 and found["pass"] > 0), counts)
    for failure in found["failures"]:
        print_row("FAIL", json.dumps(failure))


def check_losses(machine: Machine, gpu: str) -> None:
    columns = (
        "workload",
        "precision",
        "result",
        "largest relative difference",
        "kernels on the CPU",
    )
    start_table(f"First losses on {gpu}, against the CPU's", *columns)

    @cache
    def losses(name: str, *setup: str) -> Array:
        """One that is not finite comes as null, and becomes NaN, which passes no comparison."""
        steps = ("--steps=1", f"--losses={CHECKED_STEPS}")
        found = machine.scull("bench", name, *steps, *machine.steady_start(name), *setup)
        return np.array(found["first_losses"], float)

    for name, precision in product(WORKLOADS, PRECISIONS):
        setup = (f"run.device={gpu}", f"run.precision={precision}")
        try:
            error = float(np.max(np.abs(losses(name, *setup) / losses(name) - 1)))
            on_cpu = machine.scull("inspect", name, *setup)["cpu_kernels"]
        except NoResult as cause:
            print_row(name, precision, machine.verdict(cause), cause, "")
            continue
        result = machine.verdict(error <= LOSS_TOLERANCES[precision] and on_cpu == 0)
        print_row(name, precision, result, f"{error:.1e}", on_cpu)


def time_steps(machine: Machine, device: str) -> None:
    """PyTorch has no OpenCL, so that is compared with its CUDA."""
    columns = ("workload", "precision", "PyTorch's form", "Scull, ms", "PyTorch, ms", "speed-up")
    start_table(f"A step on {device}, one run each", *columns)
    cases = [(name, precision, 0, "eager") for precision in PRECISIONS[::-1] for name in WORKLOADS]
    if device == "cuda":
        cases.append(("resnet18", BFLOAT16, LARGE_BATCH, "compile"))
    for name, precision, batch_size, form in cases:
        ours = machine.scull_ms(name, device, precision, machine.cores, batch_size)
        theirs = machine.torch_ms(
            name, "cpu" if device == "cpu" else "cuda", precision, batch_size, form
        )
        label = f"{name} at batch {batch_size}" if batch_size else name
        print_row(label, precision, form, shown(ours), shown(theirs), ratio(theirs, ours))


def time_threads(machine: Machine) -> None:
    start_table("Threads, in float32", "workload", "threads", "step, ms", "times one thread")
    counts = sorted({2**power for power in range(machine.cores.bit_length())} | {machine.cores})
    for name in ("resnet18", "transformer"):
        times = {threads: machine.scull_ms(name, "cpu", FLOAT32, threads) for threads in counts}
        for threads, step in times.items():
            print_row(name, threads, shown(step), ratio(times[1], step))


def parts_for(machine: Machine) -> list[tuple[int, Callable[[], None]]]:
    """What is to be done, most important first, each with its weight in sharing the time."""
    parts: list[tuple[int, Callable[[], None]]] = []
    for gpu in machine.gpus:
        parts += [(4, partial(check_ops, machine, gpu)), (2, partial(check_losses, machine, gpu))]
    parts.append((1, partial(time_threads, machine)))
    parts += [(4, partial(time_steps, machine, gpu)) for gpu in machine.gpus[:1]]
    return [*parts, (2, partial(time_steps, machine, "cpu"))]


def main() -> int:
    parser = argparse.ArgumentParser("scull-check-machine", description=__doc__)
    parser.add_argument(
        "--scull",
        type=Path,
        default=HERE.parents[2] / "bin" / "scull",
        help="the command; by default the archive's",
    )
    parser.add_argument("--seconds", type=float, default=570, help="the time for all of it")
    given = parser.parse_args()
    if not os.access(given.scull, os.X_OK) or not given.scull.is_file():
        parser.error(f"{given.scull} is not a program; name the command with --scull")
    end = time.monotonic() + given.seconds - SECONDS_TO_END
    with tempfile.TemporaryDirectory(prefix="scull-check-") as folder:
        machine = Machine(given.scull.resolve(), Path(folder), end)
        try:
            list_devices(machine)
        except NoResult as cause:
            sys.exit(f"scull-check-machine: `scull devices` failed: {cause}")
        parts = parts_for(machine)
        for number, (weight, part) in enumerate(parts):
            # A part may overrun its share of what is left, since most finish well within theirs.
            later = sum(other for other, _ in parts[number + 1 :])
            share = min(LARGEST_SHARE, 2 * weight / (weight + later)) if later else 1
            machine.deadline = time.monotonic() + share * (end - time.monotonic())
            part()
    if machine.slower_ways:
        print("\n## Where the CUDA plug-in could not use its fastest way\n")
        print("\n".join(f"- {line}" for line in sorted(machine.slower_ways)))
    counts = ", ".join(f"{count} {word}" for word, count in machine.verdicts.items())
    checked = " and ".join(machine.gpus)
    print("\n## Result\n")
    print(f"Checks on {checked}: {counts}." if checked else "No GPU could be used or checked.")
    return int(any(word != "pass" for word in machine.verdicts))


if __name__ == "__main__":
    sys.exit(main())
