"""Scull as an ONNX back end, with the interface of `onnx.backend.base.Backend`.

    outputs = scull.backend.prepare(onnx.load("model.onnx")).run([x])

What Scull cannot run raises `scull.UnsupportedError`, which names the op or the type.
"""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx.backend.base import Backend, BackendRep, namedtupledict

from scull._arrays import Arrays
from scull._errors import Error, InvalidError, UnsupportedError
from scull._library import StrPath
from scull._predictor import ImportedModel, Predictor

__all__ = [
    "PreparedModel",
    "ScullBackend",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

# How many fittings of one model are kept, for a model whose shapes follow from its inputs.
_MOST_FITTINGS = 8
# Scull computes these in float32, and gives them so.
_HALF_TYPES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)

# Arrays in the order of the model's inputs or by name, or the one array of a model with one input.
OnnxInputs = Sequence[ArrayLike] | Mapping[str, ArrayLike] | NDArray[Any]


def _scull_device(device: str) -> str:
    if not re.fullmatch(r"CPU(:0)?|CUDA(:\d+)?", device):
        raise InvalidError(f"the device is '{device}', expected CPU, CUDA or one like CUDA:1")
    return "cpu" if device.startswith("CPU") else device.lower()


def _by_name(inputs: OnnxInputs, names: Sequence[str]) -> Mapping[str, ArrayLike]:
    if isinstance(inputs, Mapping):
        return inputs
    values: list[Any] = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InvalidError(f"got {len(values)} arrays for the inputs {list(names)}")
    return dict(zip(names, values, strict=True))


class PreparedModel(BackendRep):
    """A model that has been read. Any number of threads may run it at once.

    The first run fits it to its inputs, which for most models gives a predictor that takes all that
    the model does. If a shape had to be fixed, inputs that differ in it get another fitting.
    """

    def __init__(
        self, model: onnx.ModelProto | StrPath, device: str, threads: int, precision: str | None
    ) -> None:
        self._device, self._threads, self._precision = _scull_device(device), threads, precision
        if isinstance(model, str | os.PathLike):
            self._imported = ImportedModel(model)
            graph = onnx.load(model, load_external_data=False).graph
        else:
            self._imported = ImportedModel(model.SerializeToString())
            graph = model.graph
        stored = {tensor.name for tensor in graph.initializer}
        stored |= {tensor.values.name for tensor in graph.sparse_initializer}
        self._inputs = [port.name for port in graph.input if port.name not in stored]
        self._defaults = {port.name for port in graph.input if port.name in stored}
        self._outputs = [(port.name, port.type.tensor_type.elem_type) for port in graph.output]
        self._result = namedtupledict("Outputs", [name for name, _ in self._outputs])
        self._fittings: list[Predictor] = []
        self._lock = threading.Lock()

    def run(self, inputs: OnnxInputs, **kwargs: Any) -> tuple[Any, ...]:
        """Gives the outputs in the model's order, as a tuple that also takes their names."""
        given = _by_name(inputs, self._inputs)
        if stored := sorted(self._defaults & set(given)):
            raise UnsupportedError(
                f"the input '{stored[0]}' has an initializer, which Scull takes as a weight; "
                "remove that from the model to give the input another value"
            )
        if set(given) != set(self._inputs):
            raise InvalidError(f"got the arrays {list(given)} for the inputs {self._inputs}")
        outputs = self._predict({name: np.asanyarray(value) for name, value in given.items()})
        return self._result(  # type: ignore[no-any-return, unused-ignore]
            *(
                outputs[name].astype(onnx.helper.tensor_dtype_to_np_dtype(element), copy=False)
                if element in _HALF_TYPES
                else outputs[name]
                for name, element in self._outputs
            )
        )

    def _predict(self, inputs: Arrays) -> Arrays:
        for predictor in self._fittings:
            try:
                return predictor.predict(inputs)
            except InvalidError:
                # If the inputs are at fault, the new fitting below says so.
                continue
        predictor = self._imported.fit(
            inputs, device=self._device, threads=self._threads, precision=self._precision
        )
        outputs = predictor.predict(inputs)
        with self._lock:
            self._fittings = [predictor, *self._fittings[: _MOST_FITTINGS - 1]]
        return outputs


def _model_of(node: onnx.NodeProto, inputs: Arrays, opset: int) -> onnx.ModelProto:
    helper = onnx.helper
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opsets = {node.domain: 1, "": opset}
    model = helper.make_model(
        helper.make_graph([node], node.op_type, ports, outputs),
        opset_imports=[helper.make_opsetid(domain, number) for domain, number in opsets.items()],
    )
    # The outputs' element types show which of them to round to 16 bits.
    return onnx.shape_inference.infer_shapes(model)


class ScullBackend(Backend):
    """The module's functions as a class, for callers that want one."""

    @classmethod
    def prepare(
        cls,
        model: onnx.ModelProto | StrPath,
        device: str = "CPU",
        *,
        threads: int = 0,
        precision: str | None = None,
        **kwargs: Any,
    ) -> PreparedModel:
        """Reads the model. Give its path if it has external data, as one over 2 GiB does."""
        return PreparedModel(model, device, threads, precision)

    @classmethod
    def run_model(
        cls,
        model: onnx.ModelProto | StrPath,
        inputs: OnnxInputs,
        device: str = "CPU",
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: OnnxInputs,
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in the newest operator set unless `opset_version` names another."""
        given = _by_name(inputs, [name for name in node.input if name])
        arrays = {name: np.asarray(value) for name, value in given.items()}
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        return cls.run_model(_model_of(node, arrays, opset), arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether a model runs on "CPU", "CUDA" or "CUDA:1" here."""
        try:
            node = onnx.helper.make_node("Relu", ["x"], ["y"])
            cls.run_node(node, [np.zeros(1, np.float32)], device, opset_version=14)
        except Error:
            return False
        return True

    @classmethod
    def is_compatible(
        cls, model: onnx.ModelProto | StrPath, device: str = "CPU", **kwargs: Any
    ) -> bool:
        """False if Scull refuses the model whatever its inputs are.

        A model that cannot be built without example inputs may still be refused when it first runs.
        """
        try:
            imported = cls.prepare(model, device, **kwargs)._imported
        except Error:
            return False
        try:
            imported.fit()
        except UnsupportedError as refusal:
            # An example may give the values that decide such a shape.
            if "a shape that depends on data" not in str(refusal):
                return False
        except InvalidError:
            pass  # It needs an example.
        return cls.supports_device(device)


prepare = ScullBackend.prepare
run_model = ScullBackend.run_model
run_node = ScullBackend.run_node
supports_device = ScullBackend.supports_device
is_compatible = ScullBackend.is_compatible
