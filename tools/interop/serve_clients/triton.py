"""Drives the routes for tensors with tritonclient.http."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tritonclient.http as triton
from onnx import helper, numpy_helper
from runners import Arrays, Result, difference, largest_difference, run_in_scull
from serve.servers import scull_serving
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from .outcomes import FIXTURES, FLOAT32, ROUNDING, refused, same

SUBJECT = "serve tritonclient"
DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
WEIGHTS = np.array([[1.5, -2, 0.25], [3, 0.5, -1]], np.float32)


def write_model(path: Path, nodes: list[Any], ports: list[list[Any]], *stored: Any) -> Path:
    graph = helper.make_graph(nodes, path.stem, *ports, stored)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def port(name: str, dtype: str, width: int) -> Any:
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, code, ["rows", width])


def write_line(folder: Path) -> Path:
    """y is x times WEIGHTS."""
    ports = [[port("x", "float32", 2)], [port("y", "float32", 3)]]
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    return write_model(folder / "line.onnx", nodes, ports, numpy_helper.from_array(WEIGHTS, "w"))


def write_twice(folder: Path) -> Path:
    """It has an input of each type, and gives each row of it twice over."""
    nodes = [helper.make_node("Concat", [name, name], [f"{name}_twice"], axis=1) for name in DTYPES]
    ports = [[port(n, n, 2) for n in DTYPES], [port(f"{n}_twice", n, 4) for n in DTYPES]]
    return write_model(folder / "twice.onnx", nodes, ports)


def extremes(dtype: str) -> Any:
    if dtype == "bool":
        return np.array([[True, False], [False, False]])
    if dtype.startswith("float"):
        real = np.finfo(dtype)
        return np.array([[real.min, real.max], [real.tiny, 1 / 3]], dtype)
    return np.array([[np.iinfo(dtype).min, np.iinfo(dtype).max], [0, 7]], dtype)


def inputs_of(arrays: Arrays, is_binary: bool = True) -> list[Any]:
    inputs = []
    for name, array in arrays.items():
        inputs.append(triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array, binary_data=is_binary)
    return inputs


def check_descriptions(client: Any) -> Iterator[Result]:
    states = [client.is_server_live(), client.is_server_ready(), client.is_model_ready("line", "1")]
    states += [client.is_model_ready("line", "2"), client.is_model_ready("absent")]
    yield same(SUBJECT, "readiness", states, [True, True, True, False, False])
    described = client.get_server_metadata()["name"], client.get_model_metadata("line")["inputs"]
    expected = "scull", [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}]
    yield same(SUBJECT, "metadata", described, expected)
    outputs = [{"name": "y", "data_type": "TYPE_FP32", "dims": [-1, 3]}]
    yield same(SUBJECT, "config", client.get_model_config("line")["output"], outputs)


def check_types(client: Any) -> Iterator[Result]:
    arrays = {name: extremes(name) for name in DTYPES}
    expected = {name: np.tile(array, 2) for name, array in arrays.items()}
    expected["float16"] = expected["float16"].astype(np.float32)  # An import widens it.
    for form, is_binary in (("JSON", False), ("binary", True)):
        wanted = [triton.InferRequestedOutput(f"{name}_twice", is_binary) for name in DTYPES]
        answer = client.infer("twice", inputs_of(arrays, is_binary), outputs=wanted)
        given = {name: answer.as_numpy(f"{name}_twice") for name in DTYPES}
        wrong = [name for name in DTYPES if difference(given[name], expected[name])]
        yield same(SUBJECT, f"{len(DTYPES)} types as {form}", wrong, [])


def check_errors(client: Any) -> Iterator[Result]:
    row = np.ones((1, 2), np.float32)
    cases = {
        "an unknown model": ("absent", {"x": row}, "[404] there is no model 'absent'"),
        "an unknown input": ("line", {"z": row}, "[400] the model has no input 'z'"),
        "a wrong shape": ("line", {"x": row.T}, "'x'"),
        "too many rows": ("line", {"x": row.repeat(1025, 0)}, "[413]"),
        "strings": ("line", {"x": np.array([[b"a", b"b"]], object)}, "BYTES"),
    }
    for check, (model, arrays, cause) in cases.items():
        call = partial(client.infer, model, inputs_of(arrays))
        yield refused(SUBJECT, check, call, InferenceServerException, cause)


def check_triton(folder: Path) -> Iterator[Result]:
    bert, draws = FIXTURES / "fixtures/bert", np.random.default_rng(0)
    models = write_line(folder), write_twice(folder), bert
    with (
        scull_serving(*models, FLOAT32) as server,
        triton.InferenceServerClient(server.address, concurrency=8) as client,
    ):
        yield from check_descriptions(client)
        yield from check_errors(client)
        yield from check_types(client)

        ids = draws.integers(5, 20, (3, 11))
        tokens = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        answer = client.infer("bert", inputs_of(tokens), model_version="1", request_id="mine")
        expected = run_in_scull(bert, tokens, folder)
        error = largest_difference({name: answer.as_numpy(name) for name in expected}, expected)
        yield Result(SUBJECT, "BERT as in scull run", error, ROUNDING)
        yield same(SUBJECT, "the request's id", answer.get_response()["id"], "mine")

        batches = [draws.normal(size=(rows, 2)).astype(np.float32) for rows in range(1, 41)]
        pending = [client.async_infer("line", inputs_of({"x": x})) for x in batches]
        results = [one.get_result().as_numpy("y") for one in pending]
        error = max(difference(y, x @ WEIGHTS) for x, y in zip(batches, results, strict=True))
        yield Result(SUBJECT, "async_infer", error, ROUNDING)
