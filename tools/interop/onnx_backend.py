"""Drives scull.backend with ONNX's own test runner, and prints each case's outcome as JSON.

python_package.py runs this file with the installed package on its path.
"""

import json
import re
import sys
import unittest
import warnings
from typing import Any

import numpy as np
import onnx.backend.test
import onnxruntime
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import scull
import scull.backend

# These store NumPy's random values, which no other generator repeats.
RANDOM = re.compile(r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?")
# ONNX Runtime fails these too. The first stores an average over positions beyond the padding, and
# the others ask for more digits than the arithmetic keeps.
DISPUTED = re.compile(
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    r"|test_dft_inverse(_opset19)?"
    r"|test_logsoftmax_small_log_probability_.*|test_sce_small_loss_.*"
)
# This stores the result of rounding to float16 after each node, where Scull rounds only at the end.
ROUNDED = re.compile(r"test_attention_4d_causal_fp16_expanded")


class TryingBackend(scull.backend.ScullBackend):
    """Has the runner try every model, so that each refusal comes with its reason."""

    @classmethod
    def is_compatible(cls, *arguments: object, **options: object) -> bool:
        return True


def is_excused(name: str, node_cases: dict[str, Any]) -> bool:
    """Whether a case that one of those patterns names gives all that can be asked of it."""
    case = node_cases[name]

    def is_close(first: Any, second: Any) -> bool:
        return bool(np.allclose(first, second, case.rtol, case.atol))

    given, stored = case.data_sets[0]
    inputs, expected = [np.asarray(x) for x in given], [np.asarray(y) for y in stored]
    ours = scull.backend.run_model(case.model, inputs)
    if [(y.dtype, y.shape) for y in ours] != [(y.dtype, y.shape) for y in expected]:
        return False
    if RANDOM.fullmatch(name):
        return True
    feeds = dict(zip((port.name for port in case.model.graph.input), inputs, strict=True))
    if ROUNDED.fullmatch(name):
        # ONNX's reference computes the unexpanded op in the type of the inputs that it is given.
        reference = ReferenceEvaluator(node_cases[name.removesuffix("_expanded")].model)
        exact = reference.run(None, {port: x.astype(np.float64) for port, x in feeds.items()})
        return all(map(is_close, ours, exact))
    theirs = onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, feeds)
    # Scull must agree with ONNX Runtime, or be at least as near to the stored output.
    return not all(map(is_close, theirs, expected)) and all(
        is_close(our, their) or np.abs(our - wanted).max() <= np.abs(their - wanted).max()
        for our, their, wanted in zip(ours, theirs, expected, strict=True)
    )


def outcome(test: unittest.TestCase, name: str, node_cases: dict[str, Any]) -> tuple[str, str]:
    try:
        getattr(test, f"{name}_cpu")()
    except scull.UnsupportedError as refusal:
        return "refused", str(refusal)
    except Exception as error:
        for kind, pattern in (("random", RANDOM), ("disputed", DISPUTED), ("rounded", ROUNDED)):
            if pattern.fullmatch(name) and is_excused(name, node_cases):
                return kind, ""
        return "failed", f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return "passed", ""


def main() -> None:
    onnxruntime.set_default_logger_severity(4)
    # Making the cases overflows and divides by zero on purpose.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        suites = onnx.backend.test.BackendTest(TryingBackend, __name__).test_cases.values()
        node_cases = {case.name: case for case in load_model_tests(kind="node")}
    # A "real" model needs a download, unless the package holds a light copy of it.
    downloaded = {
        case.name
        for case in load_model_tests(kind="real")
        if not (case.url or "").startswith("onnx/backend/test/data/light/")
    }
    outcomes = {}
    for suite in suites:
        for method in unittest.defaultTestLoader.getTestCaseNames(suite):
            name = method.removesuffix("_cpu")
            if name != method and name not in downloaded:
                outcomes[name] = outcome(suite(method), name, node_cases)
    json.dump(outcomes, sys.stdout)


if __name__ == "__main__":
    main()
