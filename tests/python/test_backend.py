"""scull.backend has ONNX's interface. `./dev interop python` runs ONNX's own cases through it."""

import unittest

import numpy as np
import onnx
from models import WEIGHT, one_node, port, product, temporary_folder
from numpy.testing import assert_array_equal

import scull
from scull import backend

X = np.arange(12, dtype=np.float32).reshape(4, 3)


class BackendTest(unittest.TestCase):
    def test_takes_inputs_by_place_by_name_or_alone(self) -> None:
        prepared = backend.prepare(product())
        assert_array_equal(prepared.run([X])[0], X @ WEIGHT)
        assert_array_equal(prepared.run({"x": X[:1]})[0], X[:1] @ WEIGHT)
        assert_array_equal(backend.run_model(product(), X)[0], X @ WEIGHT)
        with self.assertRaisesRegex(scull.InvalidError, "2 arrays"):
            prepared.run([X, X])
        with self.assertRaisesRegex(scull.InvalidError, "'z'"):
            prepared.run({"z": X})

    def test_follows_an_input_that_decides_a_shape(self) -> None:
        ports = [port("x", "f4", [4, 3]), port("shape", "i8", [2])]
        model = one_node("Reshape", ports, port("y", "f4", None))
        self.assertTrue(backend.is_compatible(model))
        prepared = backend.prepare(model)
        for shape in ([2, 6], [12, 1], [2, 6], [3, -1]):
            assert_array_equal(prepared.run([X, np.array(shape)])[0], X.reshape(shape), strict=True)
        with self.assertRaises(scull.InvalidError):
            prepared.run([X, np.array([5, 5])])

    def test_runs_a_node_and_keeps_float16(self) -> None:
        halves = X.astype(np.float16)
        (total,) = backend.run_node(onnx.helper.make_node("Add", ["a", "b"], ["c"]), [halves] * 2)
        assert_array_equal(total, halves + halves, strict=True)

    def test_external_data_needs_a_path(self) -> None:
        path = temporary_folder(self) / "model.onnx"
        onnx.save(product(), path, save_as_external_data=True, location="data", size_threshold=0)
        assert_array_equal(backend.run_model(path, X)[0], X @ WEIGHT)
        with self.assertRaisesRegex(scull.NotFoundError, "not among the bytes"):
            backend.prepare(onnx.load(path, load_external_data=False))

    def test_never_ignores_a_value_for_an_initializer(self) -> None:
        model = product()
        model.graph.input.append(port("w", "f4", [3, 2]))
        assert_array_equal(backend.run_model(model, X)[0], X @ WEIGHT)
        with self.assertRaisesRegex(scull.UnsupportedError, "'w' has an initializer"):
            backend.run_model(model, {"x": X, "w": 2 * WEIGHT})

    def test_says_what_it_cannot_run(self) -> None:
        model = one_node("NonZero", [port("x", "f4", [4, 3])], port("y", "i8", None))
        self.assertFalse(backend.is_compatible(model))
        with self.assertRaisesRegex(scull.UnsupportedError, "NonZero"):
            backend.run_model(model, X)
        self.assertTrue(backend.supports_device("CPU"))
        self.assertFalse(backend.supports_device("TPU"))
