"""Carries NumPy arrays into and out of the library, with no copy where none is needed."""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scull._errors import InvalidError, UnsupportedError
from scull._handles import Handle
from scull._library import CTensor, c_text, check, library

Arrays = dict[str, NDArray[Any]]
# Arrays by name, or the one array of a model that has one input.
Inputs = Mapping[str, ArrayLike] | ArrayLike

# The element types in the order of their SCULL_DTYPE numbers. NumPy has no bfloat16, so its bits
# are read as uint16.
_BFLOAT16 = 11
_DTYPES = [
    np.dtype(name)
    for name in ("float32", "float64", "bool", "int8", "uint8", "int16", "uint16", "int32")
    + ("uint32", "int64", "uint64", "uint16", "float16")
]
_NUMBERS = {dtype: number for number, dtype in enumerate(_DTYPES) if number != _BFLOAT16}


@dataclass(frozen=True)
class TensorType:
    """The element type and shape of an input or output. A size that varies is None."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]


def named(inputs: Inputs, types: Callable[[], Mapping[str, TensorType]]) -> Mapping[str, ArrayLike]:
    """Gives a lone array the name of the model's only input."""
    if isinstance(inputs, Mapping):
        return inputs
    names = list(types())
    if len(names) != 1:
        raise InvalidError(f"the model has the inputs {names}, so give a dict of arrays by name")
    return {names[0]: inputs}


class Borrowed:
    """The caller's arrays as an array of ScullTensor, valid for as long as this object lives."""

    def __init__(self, arrays: Mapping[str, ArrayLike]) -> None:
        if not isinstance(arrays, Mapping):
            raise TypeError(f"expected a dict of arrays by name, not {type(arrays).__name__}")
        self._arrays = {name: _dense(name, value) for name, value in arrays.items()}
        self.count = len(self._arrays)
        self.views = (CTensor * self.count)(
            *(_view_of(name, array) for name, array in self._arrays.items())
        )


def _dense(name: str, value: ArrayLike) -> NDArray[Any]:
    if isinstance(value, np.ma.MaskedArray) and np.any(value.mask):
        raise InvalidError(f"'{name}' has masked elements; fill them first")
    array = np.asarray(value)
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _view_of(name: str, array: NDArray[Any]) -> CTensor:
    number = _NUMBERS.get(array.dtype)
    if number is None:
        # The ml_dtypes package adds this type to NumPy.
        if array.dtype.name != "bfloat16":
            raise UnsupportedError(f"'{name}' has the type {array.dtype}, which is not supported")
        number = _BFLOAT16
    dims = (ctypes.c_int64 * array.ndim)(*array.shape)
    return CTensor(c_text(name), number, array.ndim, dims, array.ctypes.data, array.nbytes)


class _Memory:
    """The base of an array over the library's memory. It keeps that memory's handle alive."""

    def __init__(self, owner: Handle, view: CTensor, is_writable: bool) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(view.dims[: view.rank]),
            "typestr": _DTYPES[view.dtype].str,
            "data": (view.data, not is_writable),
        }


def _views(tensors: Handle) -> Iterator[CTensor]:
    for index in range(library.scull_tensors_count(tensors)):
        yield library.scull_tensors_at(tensors, index).contents


def _array_over(tensors: Handle, view: CTensor, is_writable: bool) -> NDArray[Any]:
    if view.bytes == 0:
        array = np.empty(view.dims[: view.rank], _DTYPES[view.dtype])
    else:
        array = np.asarray(_Memory(tensors, view, is_writable))
    if view.dtype != _BFLOAT16:
        return array
    # A bfloat16 is the upper half of the float32 that has its value.
    bits = array.astype(np.uint32)
    bits <<= np.uint32(16)
    return bits.view(np.float32)


def outputs_of(function: Callable[..., int], *arguments: object) -> Arrays:
    """Calls a function that gives tensors. The arrays are the caller's, who may write to them."""
    tensors = Handle("tensors", function, *arguments)
    check(library.scull_tensors_make_writable(tensors))
    return {view.name.decode(): _array_over(tensors, view, True) for view in _views(tensors)}


def weights_of(function: Callable[..., int], *arguments: object) -> Arrays:
    """As `outputs_of`, but the arrays share the model's memory, and so are read-only."""
    tensors = Handle("tensors", function, *arguments)
    return {view.name.decode(): _array_over(tensors, view, False) for view in _views(tensors)}


def types_of(function: Callable[..., int], *arguments: object) -> dict[str, TensorType]:
    """Calls a function that gives tensors with no data."""
    tensors = Handle("tensors", function, *arguments)
    return {
        view.name.decode(): TensorType(
            np.dtype(np.float32) if view.dtype == _BFLOAT16 else _DTYPES[view.dtype],
            tuple(None if size < 0 else size for size in view.dims[: view.rank]),
        )
        for view in _views(tensors)
    }
