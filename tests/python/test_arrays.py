"""Every kind of array reaches the library with its values, and results own their memory."""

import gc
import tracemalloc
import unittest

import numpy as np
from models import WEIGHT, one_node, port, predictor_of, product
from numpy.testing import assert_array_equal
from numpy.typing import ArrayLike

import scull

X = np.arange(12, dtype=np.float32).reshape(4, 3)


class ArraysTest(unittest.TestCase):
    def setUp(self) -> None:
        self.predictor = predictor_of(product())

    def test_any_layout_gives_the_same_result(self) -> None:
        misaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(4, 3)
        forms: dict[str, ArrayLike] = {
            "by columns": np.asfortranarray(X),
            "strided": np.repeat(X, 2, axis=1)[:, ::2],
            "reversed": X[::-1].copy()[::-1],
            "byte-swapped": X.astype(X.dtype.newbyteorder()),
            "misaligned and read-only": misaligned,
            "list": X.tolist(),
            "float16": X.astype(np.float16),
            "integers": X.astype(np.longlong),
        }
        for name, form in forms.items():
            with self.subTest(name):
                assert_array_equal(self.predictor.predict(form)["y"], X @ WEIGHT, strict=True)

    def test_each_element_type_comes_back_unchanged(self) -> None:
        for code in ("f4", "f8", "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"):
            with self.subTest(code):
                values = np.array([[0, 1, -1]]).astype(code)
                model = one_node("Transpose", [port("x", code, [1, 3])], port("y", code, [3, 1]))
                assert_array_equal(predictor_of(model).predict(values)["y"], values.T, strict=True)

    def test_scalars_and_empty_arrays(self) -> None:
        negate = predictor_of(one_node("Neg", [port("x", "f4", [])], port("y", "f4", [])))
        assert_array_equal(negate.predict(2.5)["y"], np.array(-2.5, "f4"), strict=True)
        self.assertEqual(self.predictor.predict(X[:0])["y"].shape, (0, 2))

    def test_numpy_copies_neither_input_nor_output(self) -> None:
        large = np.ones((200_000, 3), np.float32)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        result = self.predictor.predict(large)["y"]
        self.assertLess(tracemalloc.get_traced_memory()[1], result.nbytes / 10)
        self.predictor.predict(large[::-1])
        self.assertGreater(tracemalloc.get_traced_memory()[1], large.nbytes)

    def test_a_view_of_a_result_outlives_all_else(self) -> None:
        row = self.predictor.predict(X)["y"][1]
        self.predictor.close()
        gc.collect()
        other = predictor_of(product())
        for _ in range(20):
            other.predict(-X)
        assert_array_equal(row, X[1] @ WEIGHT)

    def test_writing_to_a_result_changes_nothing_else(self) -> None:
        constant = predictor_of(one_node("Identity", [], port("y", "f4", [3, 2]), {"w": WEIGHT}))
        constant.predict({})["y"][:] = 7
        assert_array_equal(constant.predict({})["y"], WEIGHT)
        same = predictor_of(one_node("Identity", [port("x", "f4", [4, 3])], port("y", "f4", None)))
        self.assertFalse(np.shares_memory(same.predict(X)["y"], X))

    def test_weights_are_shared_and_cannot_be_written(self) -> None:
        weight = self.predictor.weights()["w"]
        self.assertTrue(np.shares_memory(weight, self.predictor.weights()["w"]))
        with self.assertRaises(ValueError):
            weight.flags.writeable = True

    def test_what_is_no_tensor_is_refused(self) -> None:
        for value in (X.astype(complex), X.astype(str), X.astype(object)):
            with self.assertRaisesRegex(scull.UnsupportedError, "'x' has the type"):
                self.predictor.predict(value)
        with self.assertRaisesRegex(scull.InvalidError, "masked"):
            self.predictor.predict(np.ma.MaskedArray(X, X > 3))
        with self.assertRaisesRegex(scull.InvalidError, "NUL"):
            self.predictor.predict({"x\0y": X})
