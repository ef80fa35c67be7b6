"""Runs the export of every layer and op in ONNX Runtime, at the lowest, default and highest opset.

The C++ tests write the files, as KIND-NAME-CASE.OPSET.onnx, and Scull's inputs and outputs beside
them, as KIND-NAME-CASE.FEED.safetensors.
"""

import os
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from runners import BIN, Arrays, OnnxRuntime, Result, failure, largest_difference
from safetensors.numpy import load_file

# About 100 float32 roundings. Each case is one layer on a few elements.
TOLERANCE = 1e-5


def pools_nan(path: Path, feeds: list[Arrays]) -> bool:
    """ONNX does not say what MaxPool makes of NaN."""
    pools = any(node.op_type == "MaxPool" for node in onnx.load(path).graph.node)
    return pools and any(np.isnan(feed["x0"]).any() for feed in feeds)


def check_file(path: Path) -> Result | None:
    case, opset, _ = path.name.split(".")
    check = f"opset {opset} in ONNX Runtime"
    try:
        runtime = OnnxRuntime(path)
        feeds = [load_file(feed) for feed in path.parent.glob(f"{case}.*.safetensors")]
        error = max(largest_difference(runtime.run(feed), feed) for feed in feeds)
        if error > TOLERANCE and pools_nan(path, feeds):
            return None
    except Exception as cause:  # The checker and the runtime raise many kinds.
        return failure(case, check, cause)
    return Result(case, check, error, TOLERANCE)


def check_catalogue(folder: Path) -> Iterator[Result]:
    """Each failure, and the worst of the rest for each kind and opset."""
    tests = subprocess.run(
        [BIN / "export_test", "--gtest_brief=1"],
        env={**os.environ, "SCULL_KEEP_EXPORTS": str(folder)},
        capture_output=True,
        text=True,
    )
    if tests.returncode != 0:
        yield failure("export_test", "writes the files", RuntimeError(tests.stdout[-400:]))
    errors = defaultdict(list)
    for path in sorted(folder.glob("*.onnx")):
        result = check_file(path)
        if result is None:
            print(f"{path.name} differs, as it may: it has NaN in MaxPool")
        elif result.passed:
            errors[result.subject.split("-")[0], result.check].append(result.error)
        else:
            yield result
    for (kind, check), passed in sorted(errors.items()):
        yield Result(f"{len(passed)} {kind} cases", check, max(passed), TOLERANCE)
