"""Loads libscull.so, and declares the structs and functions of scull.h that the package uses."""

import ctypes
import operator
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, ClassVar

from scull._errors import ERRORS_BY_STATUS, Error, InvalidError

StrPath = str | os.PathLike[str]


class CTensor(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("dims", POINTER(c_int64)),
        ("data", c_void_p),
        ("bytes", c_size_t),
    ]


class SizedStruct(ctypes.Structure):
    """A struct that starts with its own size, so that it can grow in later releases."""

    _fields_: ClassVar[Sequence[Any]] = [("size", c_size_t)]

    def __init__(self, **members: object) -> None:
        super().__init__(size=ctypes.sizeof(type(self)), **members)


class CPredictorOptions(SizedStruct):
    _fields_ = [("device", c_char_p), ("threads", c_int64), ("precision", c_char_p)]


class CWarmOptions(SizedStruct):
    _fields_ = [("most_rows", c_int64), ("longest", c_int64), ("most_seconds", c_double)]


class CTrainerOptions(SizedStruct):
    _fields_ = [
        ("device", c_char_p),
        ("threads", c_int64),
        ("seed", c_int64),
        ("loss", c_char_p),
        ("output", c_char_p),
        ("precision", c_char_p),
    ]


class CGeneratorOptions(SizedStruct):
    _fields_ = [
        ("device", c_char_p),
        ("threads", c_int64),
        ("precision", c_char_p),
        ("weight_bits", c_int64),
        ("most_sequences", c_int64),
        ("ignored_settings", c_char_p),
    ]


class CMessage(ctypes.Structure):
    _fields_ = [("role", c_char_p), ("content", c_char_p)]


OnText = ctypes.CFUNCTYPE(c_int32, c_void_p, c_size_t, c_void_p)


class CRequest(SizedStruct):
    _fields_ = [
        ("text", c_char_p),
        ("messages", POINTER(CMessage)),
        ("message_count", c_size_t),
        ("max_tokens", c_int64),
        ("temperature", POINTER(c_double)),
        ("top_k", POINTER(c_int64)),
        ("top_p", POINTER(c_double)),
        ("repetition_penalty", c_double),
        ("seed", c_int64),
        ("stop_texts", POINTER(c_char_p)),
        ("stop_text_count", c_size_t),
        ("stop_ids", POINTER(c_int64)),
        ("stop_id_count", c_size_t),
        ("on_text", OnText),
        ("context", c_void_p),
    ]


class CAnswer(ctypes.Structure):
    _fields_ = [
        ("text", c_void_p),
        ("text_bytes", c_size_t),
        ("token_ids", POINTER(c_int64)),
        ("token_count", c_size_t),
        ("stop_reason", c_int32),
        ("prompt_tokens", c_int64),
        ("reused_tokens", c_int64),
        ("prompt_tokens_per_s", c_double),
        ("tokens_per_s", c_double),
    ]


_STATUS = c_int32
_HANDLE = c_void_p
_MADE = POINTER(c_void_p)
_TEXT = c_char_p
_TEXTS = POINTER(c_char_p)
_TENSORS = (POINTER(CTensor), c_size_t)

# Each function's result, and then its arguments.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "version": (_TEXT,),
    "error_message": (_TEXT,),
    "tensors_count": (c_size_t, _HANDLE),
    "tensors_at": (POINTER(CTensor), _HANDLE, c_size_t),
    "tensors_make_writable": (_STATUS, _HANDLE),
    "tensors_free": (None, _HANDLE),
    "predictor_load": (_STATUS, _TEXT, POINTER(CPredictorOptions), _MADE),
    "predictor_free": (None, _HANDLE),
    "predictor_signature": (_TEXT, _HANDLE, c_size_t),
    "predictor_class_name": (_TEXT, _HANDLE, c_size_t),
    "predictor_inputs": (_STATUS, _HANDLE, _TEXT, _MADE),
    "predictor_outputs": (_STATUS, _HANDLE, _TEXT, _MADE),
    "predictor_run": (_STATUS, _HANDLE, _TEXT, *_TENSORS, _MADE),
    "predictor_run_rows": (_STATUS, _HANDLE, _TEXT, _TEXTS, c_size_t, _TEXTS, c_size_t, _MADE),
    "predictor_run_images": (_STATUS, _HANDLE, _TEXT, _TEXTS, POINTER(c_size_t), c_size_t, _MADE),
    "predictor_get_weights": (_STATUS, _HANDLE, _TEXT, _MADE),
    "predictor_with_weights": (_STATUS, _HANDLE, *_TENSORS, _MADE),
    "predictor_warm": (_STATUS, _HANDLE, _TEXT, POINTER(CWarmOptions)),
    "import_load": (_STATUS, _TEXT, _MADE),
    "import_parse": (_STATUS, c_char_p, c_size_t, _MADE),
    "import_free": (None, _HANDLE),
    "import_fit": (_STATUS, _HANDLE, *_TENSORS, POINTER(CPredictorOptions), _MADE),
    "generator_load": (_STATUS, _TEXT, POINTER(CGeneratorOptions), _MADE),
    "generator_free": (None, _HANDLE),
    "generator_run": (_STATUS, _HANDLE, POINTER(CRequest), c_size_t, _MADE),
    "answers_at": (POINTER(CAnswer), _HANDLE, c_size_t),
    "answers_free": (None, _HANDLE),
    "trainer_load": (_STATUS, _TEXT, POINTER(CTrainerOptions), _MADE),
    "trainer_configure": (_STATUS, _TEXT, _TEXTS, c_size_t, *_TENSORS, _MADE),
    "trainer_free": (None, _HANDLE),
    "trainer_inputs": (_STATUS, _HANDLE, _MADE),
    "trainer_step": (_STATUS, _HANDLE, *_TENSORS, POINTER(c_double)),
    "trainer_step_count": (c_int64, _HANDLE),
    "trainer_predict": (_STATUS, _HANDLE, _TEXT, *_TENSORS, _MADE),
    "trainer_get_weights": (_STATUS, _HANDLE, _TEXT, _MADE),
    "trainer_set_weights": (_STATUS, _HANDLE, *_TENSORS),
    "trainer_save": (_STATUS, _HANDLE, _TEXT, c_int32),
    "trainer_restore": (_STATUS, _HANDLE, _TEXT),
    "trainer_export": (_STATUS, _HANDLE, _TEXT),
    "trainer_warning": (_TEXT, _HANDLE, c_size_t),
}


def _load() -> ctypes.CDLL:
    path = Path(__file__).resolve().with_name("libscull.so")
    try:
        # Other packages bring their own protobuf and Abseil, so Scull's symbols stay local.
        loaded = ctypes.CDLL(str(path), mode=ctypes.RTLD_LOCAL)
        for name, (result, *arguments) in _FUNCTIONS.items():
            function = getattr(loaded, f"scull_{name}")
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise ImportError(
            f"cannot use Scull's library: {error}; in its checkout, run: pip install ./python"
        ) from error
    return loaded


library = _load()


def check(status: int) -> None:
    """Raises the error that a call on this thread has just returned, if any."""
    if status != 0:
        # The message starts with the C function's name, which means nothing to a Python caller.
        message = library.scull_error_message().decode(errors="replace").partition(": ")[2]
        raise ERRORS_BY_STATUS.get(status, Error)(message)


def c_text(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {type(text).__name__}")
    if "\0" in text:
        raise InvalidError(f"the text {text[:40]!r} holds a NUL character")
    return text.encode()


def c_optional_text(text: str | None) -> bytes | None:
    return None if text is None else c_text(text)


def c_texts(texts: Sequence[str]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * len(texts))(*map(c_text, texts))


def c_path(path: StrPath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidError(f"the path {path!r} holds a NUL character")
    return encoded


def c_integer(name: str, value: int, bits: int = 64) -> int:
    """Refuses a number that ctypes would silently cut to its low bits."""
    number = operator.index(value)
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise InvalidError(f"{name} is {number}, which does not fit in {bits} bits")
    return number
