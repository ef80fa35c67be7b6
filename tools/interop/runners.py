"""Runs models in Scull and in ONNX Runtime, and compares what they give."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

Arrays = dict[str, NDArray[Any]]

BIN = Path(__file__).resolve().parents[2] / "build" / "bin"


@dataclass(frozen=True)
class Result:
    """A row of the table."""

    subject: str
    check: str
    error: float
    tolerance: float
    note: str = ""

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


def failure(subject: str, check: str, cause: Exception) -> Result:
    return Result(subject, check, np.inf, 0, " ".join(str(cause).split())[:400])


def scull(*words: object) -> str:
    done = subprocess.run([BIN / "scull", *map(str, words)], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"scull {words[0]}: {done.stderr[-400:]}")
    return done.stdout


def write_config(config: dict[str, Any], folder: Path) -> Path:
    (folder / "job.json").write_text(json.dumps(config))
    return folder / "job.json"


def encoded_rows(data: dict[str, Any], folder: Path) -> Arrays:
    """The tensors that Scull makes of that section's `eval`."""
    config, tensors = write_config({"data": data}, folder), folder / "encoded.safetensors"
    subprocess.run([BIN / "encode_rows", config, tensors], check=True)
    return dict(load_file(tensors))


def run_in_scull(model: Path, inputs: Arrays, folder: Path) -> Arrays:
    given, taken = folder / "inputs.safetensors", folder / "outputs.safetensors"
    save_file(inputs, given)
    scull("run", model, f"--inputs={given}", f"--outputs={taken}")
    return dict(load_file(taken))


class OnnxRuntime:
    """A file that has passed ONNX's full check, ready to run."""

    def __init__(self, path: Path) -> None:
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def run(self, arrays: Arrays) -> Arrays:
        feeds = {port.name: arrays[port.name] for port in self.session.get_inputs()}
        names = [port.name for port in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, feeds), strict=True))


def difference(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The largest error, over the largest finite magnitude if that is above 1.

    Types, shapes, integers, infinities and NaN must be the same.
    """
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return np.inf
    rounded = np.isfinite(expected) & (expected.dtype.kind == "f")
    if not np.array_equal(actual[~rounded], expected[~rounded], equal_nan=True):
        return np.inf
    if not rounded.any():
        return 0
    error = np.abs(actual[rounded] - expected[rounded]).max()
    return np.inf if np.isnan(error) else float(error / np.abs(expected[rounded]).max(initial=1))


def largest_difference(actual: Arrays, expected: Arrays) -> float:
    return max(difference(value, expected[name]) for name, value in actual.items())
