"""The benchmark's workloads: shapes, first weights, data, and the peers to compare with."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[np.generic]]

LEARNING_RATE = 0.01
MOMENTUM = 0.9
CLASSES = 10
BATCHES = 8


@dataclass(frozen=True)
class Workload:
    """The model itself is NAME.yaml for Scull, and is written again in each peer."""

    batch_size: int
    row_shape: tuple[int, ...]
    weight_shapes: dict[str, tuple[int, ...]]
    peers: tuple[str, ...]

    def weights(self) -> Arrays:
        random = np.random.default_rng(1)
        weights: Arrays = {}
        for layer, shape in self.weight_shapes.items():
            bound = math.sqrt(6 / math.prod(shape[1:]))
            weights[f"{layer}.weight"] = random.uniform(-bound, bound, shape).astype(np.float32)
            weights[f"{layer}.bias"] = random.uniform(-0.1, 0.1, shape[0]).astype(np.float32)
        return weights

    def data(self) -> Arrays:
        random = np.random.default_rng(2)
        rows = BATCHES * self.batch_size
        return {
            "image": random.uniform(-1, 1, (rows, *self.row_shape)).astype(np.float32),
            "label": random.integers(0, CLASSES, rows, dtype=np.int64),
        }

    def batches(self) -> list[tuple[NDArray[np.generic], NDArray[np.generic]]]:
        data = self.data()
        images, labels = np.split(data["image"], BATCHES), np.split(data["label"], BATCHES)
        return list(zip(images, labels, strict=True))


WORKLOADS = {
    "mlp": Workload(
        batch_size=64,
        row_shape=(784,),
        weight_shapes={"fc1": (256, 784), "fc2": (128, 256), "head": (CLASSES, 128)},
        peers=("torch:eager", "torch:compile", "jax:jit"),
    ),
    "lenet": Workload(
        batch_size=64,
        row_shape=(1, 28, 28),
        weight_shapes={
            "conv1": (6, 1, 5, 5),
            "conv2": (16, 6, 5, 5),
            "fc1": (120, 400),
            "fc2": (84, 120),
            "head": (CLASSES, 84),
        },
        peers=(
            "torch:eager",
            "torch:channels_last",
            "torch:compile",
            "torch:compile+channels_last",
            "paddle:static",
        ),
    ),
}
