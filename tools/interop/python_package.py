"""Installs the Python package as a user does, and runs ONNX's cases and PyTorch's export on it."""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from runners import Result, failure

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]

# This many of the cases of onnx 1.24 pass. Raise it when more do.
LEAST_PASSES = 1803
PEERS = ["google.protobuf.message", "onnx", "onnxruntime", "torch"]

# It prints how far the fitted line is from the true one.
FIRST_PROGRAM = """
import numpy as np, scull
x = np.linspace(-1, 1, 32, dtype=np.float32)[:, None]
batch = {"x": x, "label": 3 * x + 1}
config = {"model": {"layers": [{"type": "linear", "units": 1}]},
          "optimizer": {"type": "sgd", "learning_rate": 0.5}}
trainer = scull.Trainer(config, batch)
for _ in range(100):
    trainer.step(batch)
trainer.export("line")
print(np.abs(scull.Predictor("line").predict(x)["prediction"] - batch["label"]).max())
"""


def output_of(*words: object, folder: Path, environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        list(map(str, words)), cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise RuntimeError(f"status {done.returncode}: {done.stderr[-380:]}")
    return done.stdout


def judge_cases(outcomes: dict[str, list[str]]) -> Iterator[Result]:
    counts = Counter(kind for kind, _ in outcomes.values())
    summary = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    shortfall = max(0, LEAST_PASSES - counts["passed"])
    yield Result("onnx.backend.test", f"at least {LEAST_PASSES} pass", shortfall, 0, summary)
    for name, (kind, message) in outcomes.items():
        if kind == "failed" or (kind == "refused" and "not supported" not in message):
            yield Result(name, "passes or is refused by name", 1, 0, message)


def check_installed(folder: Path) -> Iterator[Result]:
    python = folder / "venv" / "bin" / "python"
    output_of(sys.executable, "-m", "venv", "venv", folder=folder)
    output_of(python, "-m", "pip", "install", "--quiet", CHECKOUT / "python", folder=folder)
    error = float(output_of(python, "-c", FIRST_PROGRAM, folder=folder, environment={}))
    yield Result("pip install ./python", "trains with NumPy alone", error, 1e-5)

    # The peers are too large to install again, so their Python is given the installed package.
    (installed,) = folder.glob("venv/lib/python*/site-packages/scull")
    (folder / "path").mkdir()
    (folder / "path" / "scull").symlink_to(installed)
    environment = {**os.environ, "PYTHONPATH": str(folder / "path"), "ONNX_HOME": str(folder)}

    def run(script: str, *arguments: str) -> str:
        words = sys.executable, HERE / script, *arguments
        return output_of(*words, folder=folder, environment=environment)

    for order, modules in (("first", ["scull", *PEERS]), ("last", [*PEERS, "scull"])):
        for peer, error in json.loads(run("torch_backend.py", *modules)).items():
            yield Result(f"torch.onnx, scull imported {order}", f"against {peer}", error, 1e-5)
    yield from judge_cases(json.loads(run("onnx_backend.py")))


def check_python(folder: Path) -> Iterator[Result]:
    try:
        yield from check_installed(folder)
    except RuntimeError as cause:
        yield failure("the Python package", "installs and runs", cause)
