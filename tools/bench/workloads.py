"""The benchmark's workloads: their data, the peers to compare with, and the targets."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

LEARNING_RATE = 0.01
MOMENTUM = 0.9
ADAMW_LEARNING_RATE = 5e-5
ADAMW_WEIGHT_DECAY = 0.01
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
CHECKED_ONNX_FILE = "without_dropout.onnx"
# These stand in for those three where Scull reads a folder.
FOLDER_DATA_FILE, FOLDER, CHECKED_FOLDER = "inputs.safetensors", "model", "without_dropout"

FLOAT32, BFLOAT16 = PRECISIONS = ("float32", "bfloat16")


@dataclass(frozen=True)
class Workload:
    """The model itself is in torch_models.py, and for Scull in NAME.yaml or an ONNX export."""

    batch_size: int
    row_shape: tuple[int, ...]
    classes: int
    # Each is FRAMEWORK:WORD+WORD... in float32. See `setups`.
    peers: tuple[str, ...]
    target: float = 1  # In float32, times the fastest peer in float32.
    mixed_target: float = 1  # In Scull's faster precision, times the fastest peer in any.
    large: bool = True
    tokens: int = 0  # The size of the vocabulary, if the rows hold tokens.
    compile_target_ms: float | None = None
    label_shape: tuple[int, ...] = ()  # Of one row's labels.
    adamw: bool = False  # In place of momentum.
    # No two trainers draw the same masks, so the checked steps run with dropout switched off.
    dropout: bool = False
    from_folder: bool = False  # Scull reads a Hugging Face folder, and not an ONNX export.

    @property
    def checked_steps(self) -> int:
        return 3 if self.large else 10

    def setups(self, precision: str) -> list[str]:
        """The peers' set-ups. PaddlePaddle's mixed precision does not run on a CPU."""
        if precision == FLOAT32:
            return list(self.peers)
        return [f"{peer}+{precision}" for peer in self.peers if not peer.startswith("paddle")]

    def data(self) -> dict[str, Array]:
        random = np.random.default_rng(2)
        shape = (BATCHES * self.batch_size, *self.row_shape)
        x: Array
        if self.tokens:
            x = random.integers(0, self.tokens, shape)
        else:
            x = 2 * random.random(shape, np.float32) - 1
        return {"x": x, "label": random.integers(0, self.classes, (shape[0], *self.label_shape))}


def precision_of(label: str) -> str:
    """The precision of a set-up of Scull or of a peer, by its label."""
    return BFLOAT16 if BFLOAT16 in label else FLOAT32


def load_file(path: Path) -> dict[str, Array]:
    from safetensors import numpy  # A machine that runs check_machine.py need not have it.

    return dict(numpy.load_file(path))


def read_batches(folder: Path) -> list[tuple[Array, Array]]:
    data = load_file(folder / DATA_FILE)
    return list(zip(np.split(data["x"], BATCHES), np.split(data["label"], BATCHES), strict=True))


def read_weights(folder: Path) -> dict[str, Array]:
    """Parameters and running statistics, with PyTorch's names and layouts."""
    return load_file(folder / WEIGHTS_FILE)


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
    "mobilenet_v1": Workload(16, PHOTO, 1000, TORCH_IMAGES, target=1.6, mixed_target=1.8),
    "resnet18": Workload(
        16, PHOTO, 1000, (*TORCH_IMAGES, *PADDLE), 2.1, mixed_target=1.5, compile_target_ms=300
    ),
    "transformer": Workload(16, (128,), 10, TORCH, target=2.1, mixed_target=1.6, tokens=TOKENS),
}

# Odd widths and sizes, to show whether the gains hold for shapes that nothing was tuned on.
ODD_SIZES = {
    "inverted_net": Workload(12, (3, 97, 131), 37, EAGER_IMAGES),
    "bottleneck_net": Workload(12, (3, 75, 75), 37, EAGER_IMAGES),
    "narrow_transformer": Workload(12, (77,), 37, EAGER, tokens=TOKENS),
}
MOBILE = Workload(16, (3, 160, 160), 100, EAGER_IMAGES, target=1.7, mixed_target=1.8)
OTHERS = ODD_SIZES | dict.fromkeys(("hard_swish_net", "silu_net", "squeeze_excite_net"), MOBILE)

BERT_TOKENS, GPT2_TOKENS, T5_TOKENS = 30522, 50257, 32128
T5_ANSWER_LENGTH = 32


def fine_tuning(rows: int, length: int, tokens: int, labels: tuple[int, ...]) -> Workload:
    """The labels are tokens, or with no shape one of two classes."""
    classes, peers = tokens if labels else 2, (*EAGER, "torch:compile")
    return Workload(
        rows, (length,), classes, peers, tokens=tokens, label_shape=labels, adamw=True, dropout=True
    )


TEXT = {
    "distilbert": fine_tuning(8, 128, BERT_TOKENS, labels=()),
    "distilgpt2": fine_tuning(4, 128, GPT2_TOKENS, labels=(128,)),
    "t5_small": fine_tuning(4, 64, T5_TOKENS, labels=(T5_ANSWER_LENGTH,)),
    "tied_output": replace(fine_tuning(4, 16, GPT2_TOKENS, labels=(16,)), dropout=False),
}

FOLDER_TARGET = 1.5
FOLDERS = {
    name: replace(workload, target=FOLDER_TARGET, mixed_target=FOLDER_TARGET, from_folder=True)
    for name, workload in {
        "bert_base": fine_tuning(16, 128, BERT_TOKENS, labels=()),
        "vit_base": Workload(8, PHOTO, 10, (*EAGER, "torch:compile"), adamw=True),
    }.items()
}

TRAINED = WORKLOADS | OTHERS | TEXT | FOLDERS
