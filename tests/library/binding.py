"""agentvm.h through ctypes, so that Python is the library's threaded host."""

import ctypes as c
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

STDIN, STDOUT, STDERR, OUTCOME = range(4)
HANDLES = {"launch", "spawn", "attach", "events_open"}
TEXTS = {"inspect", "list", "prune", "request", "events_next", "snapshot_save", "snapshot_list"}
TEXTS |= {"history", "undo"}
TEXTS |= {"changes", "apply", "discard", "image_pull", "image_import", "image_list", "image_prune"}
BYTES = {"logs", "read_file", "diff", "history_diff"}
KINDS = ["host-failure", "usage", "not-found", "exists", "wrong-state", "refused"]
INFALLIBLE = {"release", "command_fd", "command_close", "events_fd", "events_close", "result_free"}


class ErrorRecord(c.Structure):
    _fields_ = [("code", c.c_int), ("message", c.c_char * 1020), ("kind", c.c_int)]


class Capture(c.Structure):
    _fields_ = [("input", c.c_char_p), *((name, c.c_size_t) for name in ("size", "head", "tail"))]


class Terminal(c.Structure):
    _fields_ = [("rows", c.c_ushort), ("columns", c.c_ushort)]


class Output(c.Structure):
    _fields_ = [("bytes", c.c_void_p), ("size", c.c_size_t), ("omitted", c.c_uint64)]


class ResultRecord(c.Structure):
    _fields_ = [
        *((name, c.c_int) for name in ("status", "timed_out")),
        *((name, c.c_char_p) for name in ("reason", "denials")),
        *((name, Output) for name in ("out", "err")),
    ]


@dataclass
class Result:
    status: int
    timed_out: bool
    reason: bytes | None
    denials: Any
    out: bytes
    err: bytes
    omitted: int


class Failure(Exception):
    def __init__(self, error: ErrorRecord):
        super().__init__(error.message.decode())
        self.code = error.code
        self.kind = KINDS[error.kind]


def to_c(value: Any) -> Any:
    if isinstance(value, str | Path):
        return os.fsencode(value)
    if isinstance(value, list):
        return (c.c_char_p * (len(value) + 1))(*map(to_c, value))
    if isinstance(value, int):
        return c.c_long(value)
    return c.byref(value) if isinstance(value, c.Structure) else value


class Library:
    """`library("stop", name)` is agentvm_stop(name, &error), which raises Failure."""

    def __init__(self, directory: Path):
        self.raw = c.CDLL(str(directory / "libagentvm.so.0"))
        self.raw.agentvm_name.restype = c.c_char_p
        for name in HANDLES | TEXTS | BYTES:
            getattr(self.raw, f"agentvm_{name}").restype = c.c_void_p

    def __call__(self, name: str, *arguments: Any) -> Any:
        error, size = ErrorRecord(), c.c_size_t()
        last = [] if name in INFALLIBLE else [c.byref(size), error] if name in BYTES else [error]
        value = getattr(self.raw, f"agentvm_{name}")(*map(to_c, [*arguments, *last]))
        if name not in INFALLIBLE and value in (None, -1):
            raise Failure(error)
        if name in TEXTS | BYTES:
            content = c.string_at(value, size.value if name in BYTES else -1)
            c.CDLL(None).free(c.c_void_p(value))
            return content if name in BYTES else json.loads(content)
        return c.c_void_p(value) if name in HANDLES else value

    def name(self, sandbox: c.c_void_p) -> str:
        return os.fsdecode(self.raw.agentvm_name(sandbox))

    def result(self, name: str, *arguments: Any) -> Result:
        """A call whose last argument is a result."""
        record = ResultRecord()
        self(name, *arguments, record)
        out, err = (c.string_at(output.bytes, output.size) for output in (record.out, record.err))
        denials = json.loads(record.denials or "[]")
        result = Result(
            record.status, record.timed_out, record.reason, denials, out, err, record.out.omitted
        )
        self("result_free", record)
        return result

    def exec(self, name: str, argv: Any, *options: str, capture: Capture | None = None) -> Result:
        return self.result("exec", name, argv, list(options), capture)
