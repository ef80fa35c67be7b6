"""A Predictor describes and runs a model, and is safe to share, close and fork."""

import copy
import csv
import io
import os
import struct
import subprocess
import unittest
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from models import CHECKOUT, WEIGHT, predictor_of, product, temporary_folder
from numpy.testing import assert_allclose, assert_array_equal

import scull

X = np.arange(12, dtype=np.float32).reshape(4, 3)


class PredictorTest(unittest.TestCase):
    def setUp(self) -> None:
        self.predictor = predictor_of(product())

    def test_describes_the_model(self) -> None:
        self.assertEqual(self.predictor.signatures, ["predict"])
        self.assertEqual(self.predictor.inputs(), {"x": scull.TensorType(X.dtype, (None, 3))})
        self.assertEqual(self.predictor.outputs()["y"].shape, (None, 2))

    def test_other_weights_make_another_predictor(self) -> None:
        weight = 2 * WEIGHT
        doubled = self.predictor.with_weights({"w": weight})
        weight[:] = 0
        assert_array_equal(doubled.predict(X)["y"], 2 * X @ WEIGHT)
        assert_array_equal(self.predictor.predict(X)["y"], X @ WEIGHT)

    def test_warms_up(self) -> None:
        self.predictor.warm(most_rows=4)
        assert_array_equal(self.predictor.predict(X)["y"], X @ WEIGHT)
        with self.assertRaisesRegex(scull.Error, "other"):
            self.predictor.warm("other")

    def test_errors_have_a_class_and_the_librarys_message(self) -> None:
        path = temporary_folder(self) / "model.onnx"
        with self.assertRaisesRegex(scull.NotFoundError, "model.onnx"):
            scull.Predictor(path)
        path.write_bytes(product().SerializeToString()[:40])
        with self.assertRaises(scull.DamagedError):
            scull.Predictor(path)
        with self.assertRaisesRegex(ValueError, "'x'"):
            self.predictor.predict(X.T)
        with self.assertRaisesRegex(scull.InvalidError, "64 bits"):
            scull.Predictor(path, threads=1 << 64)
        with self.assertRaises(TypeError):
            copy.copy(self.predictor)

    def test_threads_share_it_until_it_is_closed(self) -> None:
        def serve(scale: int) -> None:
            for call in range(100_000):
                assert_array_equal(self.predictor.predict(scale * X)["y"], scale * X @ WEIGHT)
                if call == 200:
                    self.predictor.close()

        with ThreadPoolExecutor(4) as pool:
            for served in [pool.submit(serve, scale) for scale in range(4)]:
                self.assertRegex(str(served.exception()), "this Predictor is closed")

    def test_a_forked_process_is_refused(self) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # Newer Pythons warn of threads.
            child = os.fork()
        if child == 0:
            message = ""
            try:
                self.predictor.predict(X)
            except scull.Error as error:
                message = str(error)
            finally:
                os._exit(0 if "forked" in message else 1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)


def command(*words: object) -> str:
    program = CHECKOUT / "build" / "bin" / "scull"
    done = subprocess.run([program, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def grey_png(shade: int) -> bytes:
    """An image of 8 by 8 pixels."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 8, 8, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes([0, *[shade] * 8]) * 8)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


class RawDataTest(unittest.TestCase):
    """Raw rows and images get the answers of `scull predict`."""

    def setUp(self) -> None:
        self.folder = temporary_folder(self)

    def train(self, data: Path) -> Path:
        (self.folder / "job.yaml").write_text(
            f"data: {{train: {data.name}}}\n"
            "model: {layers: [flatten, {type: linear, units: 2}]}\n"
            "optimizer: sgd\nrun: {max_steps: 3, model_dir: run}"
        )
        command("train", self.folder / "job.yaml")
        return self.folder / "run" / "export" / "final"

    def assert_as_the_command(self, model: Path, data: Path, outputs: scull.Arrays) -> None:
        rows = list(csv.DictReader(io.StringIO(command("predict", model, f"--input={data}"))))
        names = scull.Predictor(model).class_names
        expected = [[float(row[f"probability_{name}"]) for name in names] for row in rows]
        assert_allclose(outputs["probabilities"], expected, rtol=1e-5)

    def test_rows(self) -> None:
        data, asked = self.folder / "rows.csv", self.folder / "asked.csv"
        lines = [f"{i * 7 % 11}.5,{'Köln' if i % 3 else 'Rom'},{'ab'[i % 2]}" for i in range(40)]
        data.write_text("\n".join(["size,town,label", *lines]), encoding="utf-8")
        asked.write_text("size,town\n2.5,Köln\n,Rom\n4,\n", encoding="utf-8")
        model = self.train(data)
        rows: list[dict[str, object]] = [
            {"size": np.float32(2.5), "town": "Köln"},
            {"town": "Rom", "size": np.nan},
            {"size": 4},
        ]
        self.assert_as_the_command(model, asked, scull.Predictor(model).predict_rows(rows))
        with self.assertRaisesRegex(scull.InvalidError, "'size' and others 'Size '"):
            scull.Predictor(model).predict_rows([{"size": 4}, {"Size ": 5}])

    def test_images(self) -> None:
        data = self.folder / "images"
        for shade in range(8):
            path = data / ("dark" if shade < 4 else "light") / f"{shade}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(grey_png(30 * shade))
        model = self.train(data)
        first, *others = sorted(data.glob("*/*.png"))
        outputs = scull.Predictor(model).predict_images([first.read_bytes(), *others])
        self.assert_as_the_command(model, data, outputs)
