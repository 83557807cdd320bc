"""A command of the library's, as a Source of its output."""

import errno
import os
import socket
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from . import _library
from ._errors import AgentVMError, WrongStateError
from ._result import Result, take_result

READ_SIZE = 256 << 10
STDIN, STDOUT, STDERR, OUTCOME = range(4)  # enum agentvm_stream


class Output(NamedTuple):
    stream: Literal["stdout", "stderr"]
    data: bytes


def _close(handle: _library.Handle, stdin: socket.socket) -> None:
    stdin.close()
    _library.plain("command_close", handle)


class Process:
    """One thread reads and closes it. Any other may write to it or signal it meanwhile."""

    def __init__(self, handle: _library.Handle):
        fds = [_library.plain("command_fd", handle, _library.number("stream", n)) for n in range(4)]
        try:
            # A copy, so that a writer gets an error, and never another file, after the close.
            self.stdin = socket.socket(fileno=os.dup(fds[STDIN]))
        except OSError:
            _library.plain("command_close", handle)
            raise
        self.stdin.setblocking(False)
        self.has_ended = False
        self._handle = handle
        self._lock = threading.Lock()  # against closing the handle while it is used
        self._release = weakref.finalize(self, _close, handle, self.stdin)
        self._release.atexit = False  # a forked child must not end its parent's commands
        self._outcome_fd = fds[OUTCOME]
        self._outputs: dict[int, Literal["stdout", "stderr"]] = {
            fds[STDOUT]: "stdout",
            fds[STDERR]: "stderr",
        }
        self._input: memoryview | None = None
        self._end: Result | AgentVMError = WrongStateError("the command was closed before its end")
        for fd in self._outputs:
            os.set_blocking(fd, False)

    def feed(self, data: bytes) -> None:
        """Has the reader send this, and then the end of the input."""
        self._input = memoryview(data)

    def send(self, data: memoryview) -> memoryview:
        """Returns what there is no room for yet. Raises BrokenPipeError if nothing reads it."""
        try:
            return data[self.stdin.send(data, socket.MSG_NOSIGNAL) :]
        except BlockingIOError:
            return data
        except OSError as error:
            raise BrokenPipeError(errno.EPIPE, "the command's input is closed") from error

    def close_stdin(self) -> None:
        with self._lock:
            if not self.has_ended:
                self.stdin.shutdown(socket.SHUT_WR)

    def tell(self, call: str, *arguments: Any) -> None:
        """A signal, a kill or a new size, which does nothing after the end."""
        with self._lock:
            if not self.has_ended:
                _library.call(call, self._handle, *arguments)

    def outcome(self) -> Result:
        if isinstance(self._end, AgentVMError):
            raise self._end
        return self._end

    def take(self) -> list[Output]:
        self._send_input()
        if output := self._read():
            return output
        record = _library.ResultRecord()
        try:
            _library.call("command_wait", self._handle, _library.number("timeout", 0), record)
        except AgentVMError as error:
            if error.errno == errno.EAGAIN:
                return []
            self._end = error
            self.close()
            raise
        self._end = take_result(record)
        while more := self._read():  # the outcome follows the last byte, so the rest is here
            output += more
        self.close()
        return output

    def descriptors(self) -> tuple[Sequence[int], Sequence[int]]:
        writable = [] if self._input is None else [self.stdin.fileno()]
        return [*self._outputs, self._outcome_fd], writable

    def close(self) -> None:
        with self._lock:
            self.has_ended = True
            self._release()

    def _send_input(self) -> None:
        if self._input is None:
            return
        try:
            self._input = self.send(self._input) or None
        except BrokenPipeError:  # a command need not read its input
            self._input = None
        if self._input is None:
            self.close_stdin()

    def _read(self) -> list[Output]:
        output = []
        for fd, stream in list(self._outputs.items()):
            try:
                data = os.read(fd, READ_SIZE)
            except BlockingIOError:
                continue
            if data:
                output.append(Output(stream, data))
            else:
                del self._outputs[fd]
        return output
