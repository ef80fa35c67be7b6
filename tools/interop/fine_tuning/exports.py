"""Checks what `scull convert` writes."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from runners import OnnxRuntime

from .job import Failure

CHECKED_ROWS = 48  # Of the test data, for comparing with transformers.
TOLERANCE = 1e-3
ONNX_TYPES = {
    "tensor(float)": np.float32,
    "tensor(uint8)": np.uint8,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}


def ones_for(port: Any) -> NDArray[Any]:
    """Ones are valid as pixels, token ids, masks and the second text's token types."""
    free_sizes = [2, 3, 224, 224] if len(port.shape) == 4 else [2, 16]
    shape = [size if isinstance(size, int) else free_sizes[i] for i, size in enumerate(port.shape)]
    return np.ones(shape, ONNX_TYPES[port.type])


def check_onnx(path: Path) -> None:
    """Raises an error unless ONNX Runtime runs the file and gives finite values."""
    model = OnnxRuntime(path)
    outputs = model.run({port.name: ones_for(port) for port in model.session.get_inputs()})
    for name, values in outputs.items():
        if not np.isfinite(values).all():
            raise Failure(f"ONNX Runtime's {name} from {path} is not finite")


def require_close(what: str, ours: ArrayLike, theirs: ArrayLike) -> None:
    if np.shape(ours) != np.shape(theirs):
        raise Failure(f"{what} have the shape {np.shape(ours)}, not {np.shape(theirs)}")
    error = np.abs(np.asarray(ours, float) - np.asarray(theirs, float)).max()
    if not error <= TOLERANCE:  # NaN fails too.
        raise Failure(f"{what} differ by {error:.1e} from those of the folder in transformers")
