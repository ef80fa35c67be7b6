"""Scull from Python: predict, train and generate text on NumPy arrays.

`scull.backend` runs ONNX models through the standard `onnx.backend` interface, and needs the
onnx package. docs/reference/python.md is the guide.
"""

from scull._arrays import Arrays, Inputs, TensorType
from scull._errors import (
    DamagedError,
    Error,
    ExhaustedError,
    InvalidError,
    NotFoundError,
    UnsupportedError,
)
from scull._generator import Answer, GenerationOptions, Generator, Prompt
from scull._library import library as _library
from scull._predictor import ImportedModel, Predictor
from scull._trainer import Trainer

__version__: str = _library.scull_version().decode()

__all__ = [
    "Answer",
    "Arrays",
    "DamagedError",
    "Error",
    "ExhaustedError",
    "GenerationOptions",
    "Generator",
    "ImportedModel",
    "Inputs",
    "InvalidError",
    "NotFoundError",
    "Predictor",
    "Prompt",
    "TensorType",
    "Trainer",
    "UnsupportedError",
]
