"""How a command ended, and what it printed."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field

from . import _library
from ._errors import AgentVMError
from ._records import Denial

MAX_OUTPUT = 64 << 20

Listener = Callable[[str], object]


@dataclass(frozen=True)
class Result:
    exit_code: int  # 128+N after signal N, 124 after a timeout, 126 or 127 if it could not start
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    timed_out: bool = False
    truncated: bool = False  # an output was longer than max_output
    reason: str | None = None  # why it could not start
    denials: list[Denial] = field(default_factory=list)  # what the firewall refused meanwhile

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def check(self) -> "Result":
        """Raises CommandError unless the exit code is 0."""
        if not self.ok:
            raise CommandError(self)
        return self


class CommandError(AgentVMError):
    """A command that had to succeed has not."""

    kind = "command"

    def __init__(self, result: Result):
        self.result = result
        said = result.reason or result.stderr.strip()[-500:]
        how = "ran out of time" if result.timed_out else f"ended with status {result.exit_code}"
        super().__init__(f"the command {how}" + (f": {said!r}" if said else ""))

    def __reduce__(self) -> tuple[type["CommandError"], tuple[Result]]:
        return CommandError, (self.result,)


def take_result(record: _library.ResultRecord) -> Result:
    """The outcome in `record`, whose content this frees."""
    try:
        return Result(
            record.status,
            timed_out=bool(record.timed_out),
            reason=record.reason and record.reason.decode(errors="replace"),
            denials=_library.parse(record.denials or b"[]"),
        )
    finally:
        _library.plain("result_free", record)


class Collector:
    """Keeps the start of one output, and gives all of it to a listener, in whole characters."""

    def __init__(self) -> None:
        self.kept = bytearray()
        self.truncated = False
        self.limit = MAX_OUTPUT
        self.listener: Listener | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def add(self, data: bytes, is_last: bool = False) -> object:
        """Returns what the listener does, which may be something to await."""
        room = max(self.limit - len(self.kept), 0)
        self.kept += data[:room]
        self.truncated |= len(data) > room
        if self.listener and (text := self._decoder.decode(data, is_last)):
            return self.listener(text)
        return None
