"""Runs an exported or imported model on arrays, raw rows and images."""

import ctypes
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from scull._arrays import (
    Arrays,
    Borrowed,
    Inputs,
    TensorType,
    named,
    outputs_of,
    types_of,
    weights_of,
)
from scull._errors import InvalidError
from scull._handles import Handle, Resource
from scull._library import (
    CPredictorOptions,
    CWarmOptions,
    StrPath,
    c_integer,
    c_optional_text,
    c_path,
    c_text,
    c_texts,
    check,
    library,
)


def _options(device: str, threads: int, precision: str | None) -> CPredictorOptions:
    return CPredictorOptions(
        device=c_text(device),
        threads=c_integer("threads", threads),
        precision=c_optional_text(precision),
    )


def _cell(value: object) -> str:
    """The value as it would stand in a CSV file."""
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, bytes | list | tuple | set | dict | np.ndarray):
        raise TypeError(f"a cell must be one number or text, not {type(value).__name__}")
    return str(value)


def _check_spellings(columns: list[str], rows: list[Mapping[str, object]]) -> None:
    """A key finds its column in any spelling, but only one spelling would be read for all rows."""
    by_folded_name: dict[str, str] = {}
    for key in columns:
        other = by_folded_name.setdefault(re.sub(r"[\s_-]", "", str(key).lower()), key)
        if other != key and not any(key in row and other in row for row in rows):
            raise InvalidError(f"some rows have the key {other!r} and others {key!r}; use one")


class Predictor(Resource):
    """A model that is ready to run. Any number of threads may use it at once.

    Wherever `signature` is None, it is "predict", or else the model's only one.
    """

    def __init__(
        self, path: StrPath, *, device: str = "cpu", threads: int = 0, precision: str | None = None
    ) -> None:
        """Opens an export's folder, an ONNX file or a Hugging Face model.

        With `threads` 0, it uses all that the process may. `precision` is "float32" or "bfloat16".
        """
        options = _options(device, threads, precision)
        self._hold(Handle("predictor", library.scull_predictor_load, c_path(path), options))

    @property
    def signatures(self) -> list[str]:
        return self._open_handle().texts(library.scull_predictor_signature)

    @property
    def class_names(self) -> list[str]:
        """The name of each class by its number; empty if the model has none."""
        return self._open_handle().texts(library.scull_predictor_class_name)

    def inputs(self, signature: str | None = None) -> dict[str, TensorType]:
        return types_of(
            library.scull_predictor_inputs, self._open_handle(), c_optional_text(signature)
        )

    def outputs(self, signature: str | None = None) -> dict[str, TensorType]:
        return types_of(
            library.scull_predictor_outputs, self._open_handle(), c_optional_text(signature)
        )

    def predict(self, inputs: Inputs, signature: str | None = None) -> Arrays:
        """Runs the model on arrays. Those that the signature does not need are ignored."""
        given = Borrowed(named(inputs, lambda: self.inputs(signature)))
        handle, name = self._open_handle(), c_optional_text(signature)
        return outputs_of(library.scull_predictor_run, handle, name, given.views, given.count)

    def predict_rows(
        self, rows: Iterable[Mapping[str, object]], signature: str | None = None
    ) -> Arrays:
        """Runs a model that was trained on a table, with the preprocessing that it stores.

        None, NaN and a column that only other rows have are missing values.
        """
        table = list(rows)
        if not all(isinstance(row, Mapping) for row in table):
            raise TypeError("expected a list of rows, each a dict of cells by column")
        columns = list(dict.fromkeys(column for row in table for column in row))
        _check_spellings(columns, table)
        cells = [_cell(row.get(column)) for row in table for column in columns]
        return outputs_of(
            library.scull_predictor_run_rows,
            self._open_handle(),
            c_optional_text(signature),
            c_texts(columns),
            len(columns),
            c_texts(cells),
            len(table),
        )

    def predict_images(
        self, images: Iterable[bytes | StrPath], signature: str | None = None
    ) -> Arrays:
        """Runs a model that was trained on images. Each is a file's path or its bytes."""
        if isinstance(images, str | bytes):
            raise TypeError("expected a list of images, not one")
        files = [one if isinstance(one, bytes) else Path(one).read_bytes() for one in images]
        return outputs_of(
            library.scull_predictor_run_images,
            self._open_handle(),
            c_optional_text(signature),
            (ctypes.c_char_p * len(files))(*files),
            (ctypes.c_size_t * len(files))(*map(len, files)),
            len(files),
        )

    def warm(
        self,
        signature: str | None = None,
        *,
        most_rows: int = 128,
        longest: int = 512,
        most_seconds: float = 60,
    ) -> None:
        """Compiles what calls within these limits need, so that none of them waits for that.

        `longest` limits any other axis that varies. After `most_seconds` it ends early.
        """
        if min(most_rows, longest, most_seconds) <= 0:
            raise InvalidError("most_rows, longest and most_seconds must be positive")
        options = CWarmOptions(
            most_rows=c_integer("most_rows", most_rows),
            longest=c_integer("longest", longest),
            most_seconds=most_seconds,
        )
        handle = self._open_handle()
        check(library.scull_predictor_warm(handle, c_optional_text(signature), options))

    def weights(self) -> Arrays:
        """Every weight, as a read-only array over the model's own memory."""
        return weights_of(library.scull_predictor_get_weights, self._open_handle(), None)

    def with_weights(self, weights: Mapping[str, ArrayLike]) -> "Predictor":
        """Another predictor, in which these replace the weights of their names."""
        given = Borrowed(weights)
        change = library.scull_predictor_with_weights
        return self._holding(
            Handle("predictor", change, self._open_handle(), given.views, given.count)
        )


class ImportedModel(Resource):
    """An ONNX model that has been read, and can be fitted to example inputs.

    It is for a model in memory, and for one that leaves open a shape that Scull must know.
    """

    def __init__(self, source: bytes | StrPath) -> None:
        """Reads a file, or the bytes of a whole model, which then cannot have external data."""
        if isinstance(source, bytes):
            self._hold(Handle("import", library.scull_import_parse, source, len(source)))
        else:
            self._hold(Handle("import", library.scull_import_load, c_path(source)))

    def fit(
        self,
        example: Mapping[str, ArrayLike] | None = None,
        *,
        device: str = "cpu",
        threads: int = 0,
        precision: str | None = None,
    ) -> Predictor:
        """Makes as general a predictor as it can.

        What it has had to take from the example, it refuses to see changed, with InvalidError.
        """
        given, options = (
            Borrowed({} if example is None else example),
            _options(device, threads, precision),
        )
        fit, imported = library.scull_import_fit, self._open_handle()
        return Predictor._holding(
            Handle("predictor", fit, imported, given.views, given.count, options)
        )
