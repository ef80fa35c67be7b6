"""Ties the life of each of the library's handles to a Python object.

A call holds a reference to every `Handle` that it uses. Closing an object only drops that object's
reference, so a handle is never freed while another thread or an array still needs it.
"""

import ctypes
import itertools
import os
from collections.abc import Callable
from typing import TypeVar

from scull._errors import Error, InvalidError
from scull._library import check, library

# The process that first made a handle. The library's threads and locks do not survive a fork.
_first_process: int | None = None


def _check_process() -> None:
    global _first_process
    if _first_process is None:
        _first_process = os.getpid()
    elif _first_process != os.getpid():
        raise Error(
            "this process was forked after Scull had been used; start it with 'spawn' or "
            "'forkserver', or load models only after the fork"
        )


class Handle:
    """What a C function has made. ctypes passes it as the pointer."""

    def __init__(self, kind: str, make: Callable[..., int], *arguments: object) -> None:
        """Calls `make`, whose last argument gets the handle that scull_KIND_free will free."""
        self._as_parameter_ = ctypes.c_void_p()
        self._free = getattr(library, f"scull_{kind}_free")
        self._process = os.getpid()
        _check_process()
        check(make(*arguments, ctypes.byref(self._as_parameter_)))

    # The default argument still works while the interpreter is clearing its modules.
    def __del__(self, getpid: Callable[[], int] = os.getpid) -> None:
        if self._process == getpid():
            self._free(self._as_parameter_)

    def texts(self, text_at: Callable[["Handle", int], bytes | None]) -> list[str]:
        """All that a function gives by index, until it gives NULL."""
        found = itertools.takewhile(
            lambda text: text is not None, (text_at(self, index) for index in itertools.count())
        )
        return [(text or b"").decode(errors="replace") for text in found]


Self = TypeVar("Self", bound="Resource")


class Resource:
    """An object that holds a handle until it is closed, leaves a `with` block or is collected."""

    _handle: Handle | None = None

    @classmethod
    def _holding(cls: type[Self], handle: Handle) -> Self:
        made = cls.__new__(cls)
        made._hold(handle)
        return made

    def _hold(self, handle: Handle) -> None:
        self._handle = handle

    def _open_handle(self) -> Handle:
        _check_process()
        if (handle := self._handle) is None:
            raise InvalidError(f"this {type(self).__name__} is closed")
        return handle

    def close(self) -> None:
        """Frees the model once the calls that are under way have ended. Results stay valid."""
        self._handle = None

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} cannot be pickled or copied; load it again")
