"""Two more Sources: a sandbox's events, and the changes in one of its directories."""

import errno
import weakref
from collections.abc import Sequence

from . import _library
from ._errors import AgentVMError, HostError, NotFoundError
from ._process import Process
from ._records import Event, FileChange

LINE_MAX = 64 << 10  # of a change: the guest chooses how long one is
TOOL_NOT_FOUND = 3  # the exit status of one of init's tools


class Subscription:
    def __init__(self, name: str):
        self.has_ended = False
        self._handle = _library.call_for_handle("events_open", name)
        self._release = weakref.finalize(self, _library.plain, "events_close", self._handle)

    def take(self) -> list[Event]:
        try:
            event = _library.call_for_json("events_next", self._handle, _library.number("time", 0))
        except AgentVMError as error:
            if error.errno == errno.EAGAIN:
                return []
            raise
        if event["event"] == "ended":
            self.close()
        return [event]

    def descriptors(self) -> tuple[Sequence[int], Sequence[int]]:
        return [_library.plain("events_fd", self._handle)], []

    def close(self) -> None:
        self.has_ended = True
        self._release()


class Watch:
    """Its first item is no change, and says that the watch is in place."""

    def __init__(self, name: str, path: _library.StrPath):
        self.has_ended = False
        self._process = Process(_library.call_for_handle("watch_files", name, path))
        self._unfinished = b""
        self._complaint = b""

    def take(self) -> list[FileChange]:
        for stream, data in self._process.take():
            if stream == "stdout":
                self._unfinished += data
            else:
                self._complaint = (self._complaint + data)[:1024]
        if self._process.has_ended:
            self.close()
            outcome = self._process.outcome()
            reason = outcome.reason or self._complaint.decode(errors="replace")
            raise (NotFoundError if outcome.exit_code == TOOL_NOT_FOUND else HostError)(
                f"the watch has ended with status {outcome.exit_code}: {reason!r}"
            )
        *lines, self._unfinished = self._unfinished.split(b"\n")
        if len(self._unfinished) > LINE_MAX:
            self.close()
            raise HostError("the guest has sent a line that is no change")
        return [_library.parse(line) for line in lines]

    def descriptors(self) -> tuple[Sequence[int], Sequence[int]]:
        return self._process.descriptors()

    def close(self) -> None:
        self.has_ended = True
        self._process.close()
