"""Times ResNet-18 at batch 16 on two ranks of one thread against one, beside PyTorch's DDP."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from processes import KEEP_MEMORY
from results import print_table, ratios, spread, verdict
from safetensors.numpy import save_file

HERE = Path(__file__).resolve().parent
SCULL = HERE.parents[1] / "build" / "bin" / "scull"
ROUNDS, STEPS, TARGET = 5, 5, 1.8
TRANSPORTS = {"shared memory": "vader", "loopback TCP": "tcp"}
ALONE, APART, TORCH = "one process", "two halves that never talk", "PyTorch, one process"


def together(commands: list[list[str]], **variables: str) -> Any:
    """Runs them at once, and returns the slowest one's result."""
    running = [
        subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
            env=os.environ | variables | {"RANK": str(rank), "WORLD_SIZE": str(len(commands))},
        )
        for rank, words in enumerate(commands)
    ]  # fmt: skip
    results = []
    for process in running:
        out, err = process.communicate(timeout=600)
        if process.returncode != 0:
            sys.exit(err)
        results.append(json.loads(out))
    return max(results, key=lambda result: result["step_ms"])


def one_round(folder: Path, number: int) -> dict[str, Any]:
    bench = [
        str(SCULL),
        "bench",
        str(HERE / "resnet18.yaml"),
        f"data.train={folder}/rows.safetensors",
    ]
    bench += ["--threads=1", f"--steps={STEPS}", "--losses=2", "--json"]
    results = {ALONE: together([bench])}
    for name, transport in TRANSPORTS.items():
        settings = {
            "pml": "ob1",
            "btl": f"self,{transport}",
            "btl_tcp_if_include": "lo",
            "oob_tcp_if_include": "lo",
        }
        flags = [word for pair in settings.items() for word in ("--mca", *pair)]
        results[name] = together(
            [["mpirun", "--allow-run-as-root", "--oversubscribe", *flags, "-n", "2", *bench]]
        )
    results[APART] = together([[*bench, "data.batch_size=8"]] * 2)
    peer = [sys.executable, str(HERE / "peer_ddp.py"), "3", f"file://{folder}/meeting{number}"]
    results[TORCH] = together([peer], **KEEP_MEMORY)
    results["PyTorch, DDP on Gloo"] = together([peer] * 2, GLOO_SOCKET_IFNAME="lo", **KEEP_MEMORY)
    return results


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="scull-bench-") as folder:
        random = np.random.default_rng(0)
        images = random.standard_normal((64, 3, 224, 224), np.float32)
        save_file(
            {"x": images, "label": random.integers(0, 1000, 64)}, f"{folder}/rows.safetensors"
        )
        rounds = [one_round(Path(folder), number) for number in range(ROUNDS)]

    def column(name: str, key: str = "step_ms") -> list[float]:
        return [results[name][key] for results in rounds]

    rows = []
    for name in rounds[0]:
        gains = ratios(column(TORCH if name.startswith("PyTorch") else ALONE), column(name))
        target = verdict(TARGET, median(gains) >= TARGET) if name in TRANSPORTS else ""
        rows.append((name, spread(column(name)), spread(gains, 2), target))
    print_table(("set-up", "step, ms", "times its one process", "target"), rows)
    header = ("transport", "MB a step", "calls", "in all-reduce, ms", "step idle, ms", "hidden, %")
    keys = ("reduced_mb", "reductions", "reduce_ms", "waited_ms", "hidden_percent")
    print_table(
        header, [(name, *(spread(column(name, key)) for key in keys)) for name in TRANSPORTS]
    )


if __name__ == "__main__":
    main()
