"""Small models for the tests."""

import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

import scull

CHECKOUT = Path(__file__).resolve().parents[2]


def temporary_folder(test: unittest.TestCase) -> Path:
    folder = tempfile.TemporaryDirectory()
    test.addCleanup(folder.cleanup)
    return Path(folder.name)


def port(name: str, dtype: DTypeLike, shape: Sequence[int | str] | None) -> Any:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def one_node(
    op: str,
    inputs: Sequence[Any],
    output: Any,
    weights: dict[str, NDArray[Any]] | None = None,
    **attributes: object,
) -> Any:
    """An ONNX model whose node reads the inputs and then the weights."""
    stored = [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()]
    operands = list(dict.fromkeys(value.name for value in [*inputs, *stored]))
    node = helper.make_node(op, operands, [output.name], **attributes)
    graph = helper.make_graph([node], op, inputs, [output], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def predictor_of(model: Any) -> scull.Predictor:
    return scull.ImportedModel(model.SerializeToString()).fit()


WEIGHT = np.arange(6, dtype=np.float32).reshape(3, 2) - 2.5


def product() -> Any:
    """The model y = x @ WEIGHT."""
    x, y = port("x", np.float32, ["rows", 3]), port("y", np.float32, ["rows", 2])
    return one_node("MatMul", [x], y, {"w": WEIGHT})
