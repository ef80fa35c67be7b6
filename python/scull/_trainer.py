"""Trains a model one batch at a time."""

import ctypes
import json
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from scull._arrays import Arrays, Borrowed, TensorType, outputs_of, types_of, weights_of
from scull._handles import Handle, Resource
from scull._library import (
    CTrainerOptions,
    StrPath,
    c_integer,
    c_optional_text,
    c_path,
    c_text,
    c_texts,
    check,
    library,
)


def _plain(value: object) -> object:
    """What JSON should hold in place of a value that it has no form for."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a config cannot hold {type(value).__name__}")


def _assignments(values: Mapping[str, object]) -> list[str]:
    """Gives "key=value" for each, as the command takes them. None removes a key."""
    texts = []
    for key, value in values.items():
        text = "" if value is None else json.dumps(value, default=_plain, ensure_ascii=False)
        texts.append(f"{key}={text}")
    return texts


class Trainer(Resource):
    """A model with its optimizer. Calls from several threads take turns.

    A refused batch, weight or checkpoint changes nothing. The library's doubts, such as a damaged
    checkpoint that it has skipped, become Python warnings.
    """

    def __init__(
        self,
        config: Mapping[str, object] | StrPath,
        example: Mapping[str, ArrayLike],
        overrides: Mapping[str, object] | None = None,
    ) -> None:
        """Builds the model, loss and optimizer of a config, which is a dict or a file.

        `example` is some rows of each array that batches will hold. It is copied, and takes the
        place of the config's data. The keys of `overrides` are paths, such as "run.seed".
        """
        if isinstance(config, Mapping):
            path, assignments = None, _assignments(config)
        else:
            path, assignments = c_path(config), []
        texts, given = c_texts(assignments + _assignments(overrides or {})), Borrowed(example)
        configure = library.scull_trainer_configure
        self._hold(Handle("trainer", configure, path, texts, len(texts), given.views, given.count))
        self._show_new_warnings()

    @classmethod
    def from_programs(
        cls,
        folder: StrPath,
        *,
        seed: int = 0,
        loss: str | None = None,
        output: str | None = None,
        device: str = "cpu",
        threads: int = 0,
        precision: str | None = None,
    ) -> "Trainer":
        """Opens a saved pair of programs, of which the main one updates its own state.

        `loss` and `output` name variables, where the program does not record them.
        """
        options = CTrainerOptions(
            device=c_text(device),
            threads=c_integer("threads", threads),
            seed=c_integer("seed", seed),
            loss=c_optional_text(loss),
            output=c_optional_text(output),
            precision=c_optional_text(precision),
        )
        made = cls._holding(Handle("trainer", library.scull_trainer_load, c_path(folder), options))
        made._show_new_warnings()
        return made

    def _hold(self, handle: Handle) -> None:
        super()._hold(handle)
        self._lock = threading.RLock()
        self._shown_warnings = 0

    @contextmanager
    def _turn(self) -> Iterator[Handle]:
        handle = self._open_handle()
        with self._lock:
            yield handle

    def _show_new_warnings(self) -> None:
        with self._turn() as handle:
            new = handle.texts(library.scull_trainer_warning)[self._shown_warnings :]
            self._shown_warnings += len(new)
        for text in new:
            warnings.warn(text, stacklevel=3)

    def inputs(self) -> dict[str, TensorType]:
        """What a batch must hold."""
        with self._turn() as handle:
            return types_of(library.scull_trainer_inputs, handle)

    def step(self, batch: Mapping[str, ArrayLike]) -> float:
        """Makes one update, and returns the batch's loss before it."""
        given, loss = Borrowed(batch), ctypes.c_double()
        with self._turn() as handle:
            check(library.scull_trainer_step(handle, given.views, given.count, loss))
        return loss.value

    @property
    def step_count(self) -> int:
        """The updates so far, those of a restored checkpoint included."""
        with self._turn() as handle:
            return int(library.scull_trainer_step_count(handle))

    def predict(self, inputs: Mapping[str, ArrayLike], signature: str | None = None) -> Arrays:
        """What an export of the present weights would predict."""
        given, name = Borrowed(inputs), c_optional_text(signature)
        with self._turn() as handle:
            return outputs_of(library.scull_trainer_predict, handle, name, given.views, given.count)

    def weights(self, name: str | None = None) -> Arrays:
        """The trainable weights, or else any state of that name, such as a running statistic.

        The arrays are read-only, and later steps do not change them.
        """
        with self._turn() as handle:
            return weights_of(library.scull_trainer_get_weights, handle, c_optional_text(name))

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Sets all or none. Each must be finite, and have some state's name, type and shape."""
        given = Borrowed(weights)
        with self._turn() as handle:
            check(library.scull_trainer_set_weights(handle, given.views, given.count))

    def save(self, folder: StrPath, keep: int = 3) -> None:
        """Adds a checkpoint to the folder, where the newest `keep` stay; 0 keeps all."""
        with self._turn() as handle:
            check(library.scull_trainer_save(handle, c_path(folder), c_integer("keep", keep, 32)))

    def restore(self, folder: StrPath) -> None:
        """Continues from the folder's newest good checkpoint; NotFoundError if it has none."""
        with self._turn() as handle:
            check(library.scull_trainer_restore(handle, c_path(folder)))
        self._show_new_warnings()

    def export(self, folder: StrPath) -> None:
        """Writes a model for `Predictor` and the `scull` command."""
        with self._turn() as handle:
            check(library.scull_trainer_export(handle, c_path(folder)))
