"""The benchmark's workloads: their data, the peers to compare with, and the targets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

Array = NDArray[Any]

LEARNING_RATE = 0.01
MOMENTUM = 0.9
BATCHES = 4  # As many as `scull bench` holds.
TOKENS = 8000

MEMORY_TARGET = 0.5  # At most, as a share of PyTorch's peak.
TWO_THREADS_TARGET = 1.7  # Times one thread, on the large workloads.
INFERENCE_TARGET = 1.0  # Times ONNX Runtime.
LAYER_TARGET = 1.0  # Times PyTorch.

# What a run's folder holds for every trainer to read.
DATA_FILE = "data.safetensors"
WEIGHTS_FILE = "weights.safetensors"
ONNX_FILE = "model.onnx"


@dataclass(frozen=True)
class Workload:
    """The model itself is in torch_models.py, and for Scull in NAME.yaml or an ONNX export."""

    batch_size: int
    row_shape: tuple[int, ...]
    classes: int
    peers: tuple[str, ...]  # Each is FRAMEWORK:WORD+WORD...
    target: float  # Times the fastest peer.
    large: bool = True
    tokens: bool = False
    compile_target_ms: float | None = None

    @property
    def checked_steps(self) -> int:
        return 3 if self.large else 10

    def data(self) -> dict[str, Array]:
        random = np.random.default_rng(2)
        shape = (BATCHES * self.batch_size, *self.row_shape)
        x: Array
        if self.tokens:
            x = random.integers(0, TOKENS, shape)
        else:
            x = 2 * random.random(shape, np.float32) - 1
        return {"x": x, "label": random.integers(0, self.classes, shape[0])}


def read_batches(folder: Path) -> list[tuple[Array, Array]]:
    data = load_file(folder / DATA_FILE)
    return list(zip(np.split(data["x"], BATCHES), np.split(data["label"], BATCHES), strict=True))


def read_weights(folder: Path) -> dict[str, Array]:
    """Parameters and running statistics, with PyTorch's names and layouts."""
    return dict(load_file(folder / WEIGHTS_FILE))


# "conda" is conda-forge's CPU-only build. Compiled convolutions go channels last in any case.
EAGER = ("torch:eager",)
EAGER_IMAGES = (*EAGER, "torch:channels_last")
TORCH = (*EAGER, "torch:compile", "torch:conda+eager")
TORCH_IMAGES = (*EAGER_IMAGES, "torch:compile+channels_last", "torch:conda+channels_last")
PADDLE = ("paddle:static+onednn",)
PHOTO = (3, 224, 224)

WORKLOADS = {
    "mlp": Workload(64, (784,), 10, (*TORCH, "jax:jit"), target=1.7, large=False),
    "lenet": Workload(
        64, (1, 28, 28), 10, (*TORCH_IMAGES, *PADDLE, "paddle:static"), target=2.5, large=False
    ),
    "mobilenet_v1": Workload(16, PHOTO, 1000, TORCH_IMAGES, target=1.5),
    "resnet18": Workload(
        16, PHOTO, 1000, (*TORCH_IMAGES, *PADDLE), target=1.5, compile_target_ms=300
    ),
    "transformer": Workload(16, (128,), 10, TORCH, target=1.7, tokens=True),
}

# Odd widths and sizes, to show whether the gains hold for shapes that nothing was tuned on.
OTHERS = {
    "inverted_net": Workload(12, (3, 97, 131), 37, EAGER_IMAGES, target=1),
    "bottleneck_net": Workload(12, (3, 75, 75), 37, EAGER_IMAGES, target=1),
    "narrow_transformer": Workload(12, (77,), 37, EAGER, target=1, tokens=True),
}
