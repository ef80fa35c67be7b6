"""A Trainer makes the updates that NumPy works out, and resumes and exports."""

import unittest
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from models import CHECKOUT, WEIGHT, product, temporary_folder
from numpy.testing import assert_allclose, assert_array_equal

import scull

X = np.random.default_rng(0).normal(size=(16, 3)).astype(np.float32)
BATCH: scull.Arrays = {"x": X, "label": X[:, :2] * 2 + 1}
CONFIG = {
    "model": {"layers": [{"type": "linear", "name": "fc", "units": 2}]},
    "loss": "mse",
    "optimizer": {"type": "sgd", "learning_rate": np.float32(0.25)},
}


class TrainerTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = temporary_folder(self)
        self.trainer = scull.Trainer(CONFIG, BATCH)

    def test_a_step_descends_the_gradient(self) -> None:
        before = self.trainer.weights()
        loss = self.trainer.step(BATCH)
        error = X @ before["fc.weight"].T + before["fc.bias"] - BATCH["label"]
        assert_allclose(loss, np.mean(error**2), rtol=1e-5)
        expected = before["fc.weight"] - 0.25 * (2 * error.T @ X / error.size)
        assert_allclose(self.trainer.weights()["fc.weight"], expected, atol=1e-5)

    def test_fine_tunes_an_onnx_model(self) -> None:
        path = self.folder / "model.onnx"
        path.write_bytes(product().SerializeToString())
        trainer = scull.Trainer({**CONFIG, "model": {"import": path}}, BATCH)
        trainer.step(BATCH)
        error = X @ WEIGHT - BATCH["label"]
        expected = WEIGHT - 0.25 * (2 * X.T @ error / error.size)
        assert_allclose(trainer.weights()["w"], expected, atol=1e-5)
        with self.assertRaisesRegex(scull.InvalidError, "name an optimizer"):
            scull.Trainer({"model": {"import": path}}, BATCH)

    def test_takes_a_config_file_with_overrides(self) -> None:
        pixels = np.random.default_rng(1).integers(0, 256, (10, 28, 28), np.uint8)
        batch: scull.Arrays = {"image": pixels, "label": np.arange(10)}
        path = CHECKOUT / "examples" / "lenet" / "lenet.yaml"
        trainer = scull.Trainer(path, batch, {"run.max_steps": 80})
        for _ in range(80):
            trainer.step(batch)
        assert_array_equal(trainer.predict({"image": pixels})["class"], np.arange(10))

    def test_opens_a_pair_of_programs(self) -> None:
        pair = CHECKOUT / "examples" / "program_pair"
        trainer = scull.Trainer.from_programs(pair, output="prediction")
        self.assertEqual(trainer.inputs()["x"].shape, (None, 2))
        for _ in range(200):
            trainer.step({"x": X[:, :2], "y": X[:, :2] @ [[2], [-3]] + 1})
        assert_allclose(trainer.weights("w")["w"], [[2], [-3]], atol=1e-3)

    def test_resumes_and_exports(self) -> None:
        checkpoints = self.folder / "checkpoints"
        with self.assertRaises(scull.NotFoundError):
            self.trainer.restore(checkpoints)
        losses = []
        for _ in range(2):
            losses.append(self.trainer.step(BATCH))
            self.trainer.save(checkpoints)
        max(checkpoints.glob("step-*")).write_bytes(b"damaged")
        resumed = scull.Trainer(CONFIG, BATCH)
        with self.assertWarnsRegex(UserWarning, "step-00000002"):
            resumed.restore(checkpoints)
        self.assertEqual((resumed.step_count, resumed.step(BATCH)), (1, losses[1]))
        resumed.export(self.folder / "model")
        exported = scull.Predictor(self.folder / "model").predict(X)
        assert_array_equal(exported["prediction"], self.trainer.predict({"x": X})["prediction"])

    def test_set_weights_copies_and_a_refusal_changes_nothing(self) -> None:
        bias = np.array([1, 2], np.float32)
        self.trainer.set_weights({"fc.bias": bias})
        bias[0] = np.inf
        with self.assertRaisesRegex(scull.InvalidError, "fc.bias"):
            self.trainer.set_weights({"fc.bias": bias})
        with self.assertRaises(scull.Error):
            self.trainer.step({**BATCH, "x": X * np.nan})
        assert_array_equal(self.trainer.weights()["fc.bias"], [1, 2])

    def test_threads_take_turns(self) -> None:
        with ThreadPoolExecutor(4) as pool:
            losses = sorted(pool.map(self.trainer.step, [BATCH] * 200))
        alone = scull.Trainer(CONFIG, BATCH)
        self.assertEqual(losses, sorted(alone.step(BATCH) for _ in range(200)))
