"""libagentvm through ctypes. agentvm.h describes each call and each structure.

There is one function here for each way in which a call gives its result. Calls release the GIL.
"""

import ctypes
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._errors import BY_KIND, HostError, UsageError

SONAME = "libagentvm.so.0"
# In the library's JSON, a byte that is not UTF-8 is a private character. os.fsdecode has its own.
ESCAPED_BYTES = {0x10FF00 + byte: 0xDC00 + byte for byte in range(0x80, 0x100)}

StrPath = str | os.PathLike[str]
Handle = ctypes.c_void_p
_free = ctypes.CDLL(None).free


class ErrorRecord(ctypes.Structure):
    _fields_ = [("code", ctypes.c_int), ("message", ctypes.c_char * 1020), ("kind", ctypes.c_int)]


class TerminalRecord(ctypes.Structure):
    _fields_ = [("rows", ctypes.c_ushort), ("columns", ctypes.c_ushort)]


class OutputRecord(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_void_p), ("size", ctypes.c_size_t), ("omitted", ctypes.c_uint64)]


class ResultRecord(ctypes.Structure):
    _fields_ = [
        ("status", ctypes.c_int),
        ("timed_out", ctypes.c_int),
        ("reason", ctypes.c_char_p),
        ("denials", ctypes.c_char_p),
        ("out", OutputRecord),
        ("err", OutputRecord),
    ]


def _locate() -> str:
    """The library that belongs to the `agentvm-kvm` on PATH, or else the system's.

    A relative entry of PATH is passed over: the working directory may be one that a guest writes.
    """
    for directory in filter(os.path.isabs, os.get_exec_path()):
        if os.access(program := Path(directory, "agentvm-kvm"), os.X_OK):
            # It lies beside the program in a build, and one level up once it is installed.
            for place in list(program.resolve().parents)[:2]:
                if (place / SONAME).exists():
                    return str(place / SONAME)
    return SONAME


@functools.cache
def _load() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(_locate())
    except OSError as error:
        raise HostError(
            f"{error}: put agentvm-kvm on PATH. Install its deb, or run"
            " `make && sudo make install` in its source"
        ) from None


@functools.cache
def _function(name: str, result_type: Any) -> Any:
    try:
        function = _load()[name]
    except AttributeError as error:
        raise HostError(f"{error}: agentvm-kvm is older than this package") from None
    function.restype = result_type
    return function


def _text(value: StrPath) -> bytes:
    try:
        encoded = os.fsencode(value)
    except (TypeError, UnicodeError) as error:
        raise UsageError(f"an argument is not text: {error}") from None
    if b"\0" in encoded:
        raise UsageError("an argument holds a NUL")
    return encoded


def texts(values: Sequence[StrPath]) -> Any:
    """An array that ends with NULL."""
    if isinstance(values, str):
        raise UsageError(f"{values!r} must be a list of strings")
    return (ctypes.c_char_p * (len(values) + 1))(*map(_text, values))


def number(what: str, value: int) -> ctypes.c_int64:
    """For any integer argument: on x86-64 they are all passed alike."""
    if not isinstance(value, int) or not 0 <= value < 1 << 63:
        raise UsageError(f"{what} must be a whole number from 0 up, and is {value!r}")
    return ctypes.c_int64(value)


def _argument(value: Any) -> Any:
    """Whatever is not ctypes' own already must be text: a number would be taken for a pointer."""
    if isinstance(value, ctypes.Structure):
        return ctypes.byref(value)
    if value is None or isinstance(value, ctypes.Array | ctypes._SimpleCData):
        return value
    return _text(value)


def plain(name: str, *arguments: Any, result_type: Any = ctypes.c_int) -> Any:
    """A call that cannot fail."""
    return _function(f"agentvm_{name}", result_type)(*map(_argument, arguments))


def _checked(name: str, arguments: Sequence[Any], result_type: Any) -> int:
    error = ErrorRecord()
    value: int | None = plain(name, *arguments, error, result_type=result_type)
    if value is None or value == -1:
        error_class = BY_KIND[error.kind] if error.kind < len(BY_KIND) else HostError
        raise error_class(error.message.decode(), error.code)
    return value


def call(name: str, *arguments: Any) -> int:
    return _checked(name, arguments, ctypes.c_int)


def call_for_handle(name: str, *arguments: Any) -> Handle:
    return Handle(_checked(name, arguments, ctypes.c_void_p))


def _take(address: int, size: int = -1) -> bytes:
    try:
        return ctypes.string_at(address, size)
    finally:
        _free(ctypes.c_void_p(address))


def call_for_bytes(name: str, *arguments: Any) -> bytes:
    size = (ctypes.c_size_t * 1)()
    return _take(_checked(name, [*arguments, size], ctypes.c_void_p), size[0])


def parse(text: bytes) -> Any:
    return json.loads(text.decode().translate(ESCAPED_BYTES))


def call_for_json(name: str, *arguments: Any) -> Any:
    return parse(_take(_checked(name, arguments, ctypes.c_void_p)))
