"""A command under way, for threads and for asyncio."""

import asyncio
import dataclasses
import inspect
import time

from . import _library, _streams
from ._options import as_bytes, terminal_record
from ._process import Output, Process
from ._result import MAX_OUTPUT, Collector, Listener, Result


class Command(_streams.Stream[Output]):
    """Iterating over it gives its output as that comes. It waits while nobody reads.

    One thread may read or wait while others write, signal or kill. Closing it kills it, but for one
    on a terminal in a named sandbox, which goes on for Sandbox.attach.
    """

    def __init__(self, process: Process):
        super().__init__(process)
        self._process = process
        self._collectors = {"stdout": Collector(), "stderr": Collector()}

    def write(self, data: str | bytes) -> None:
        """Waits while the command does not read. Raises BrokenPipeError if it never will."""
        rest = memoryview(as_bytes("data", data))
        while rest := self._process.send(rest):
            _streams.wait([], [self._process.stdin.fileno()])

    def close_stdin(self) -> None:
        self._process.close_stdin()

    def send_signal(self, number: int) -> None:
        """To its process group."""
        self._process.tell("command_signal", _library.number("a signal", number))

    def kill(self) -> None:
        """Ends it and all its descendants."""
        self._process.tell("command_kill")

    def resize(self, rows: int, columns: int) -> None:
        self._process.tell("command_resize", terminal_record(rows, columns))

    def wait(
        self,
        timeout: float | None = None,
        *,
        on_stdout: Listener | None = None,
        on_stderr: Listener | None = None,
        max_output: int = MAX_OUTPUT,
    ) -> Result:
        """Reads to the end. The result has whatever output was not iterated over.

        After `timeout` seconds it raises TimeoutError. The command goes on, and a later call loses
        nothing.
        """
        self._listen(on_stdout, on_stderr, max_output)
        deadline = None if timeout is None else time.monotonic() + timeout
        while output := self.next(None if deadline is None else deadline - time.monotonic()):
            self._collectors[output.stream].add(output.data)
            if deadline is not None and time.monotonic() > deadline and not self._process.has_ended:
                raise TimeoutError(f"the command has not ended in {timeout} seconds")
        for collector in self._collectors.values():
            collector.add(b"", is_last=True)
        return self._result()

    def _listen(self, on_stdout: Listener | None, on_stderr: Listener | None, limit: int) -> None:
        _library.number("max_output", limit)
        for collector, listener in zip(self._collectors.values(), (on_stdout, on_stderr)):
            collector.limit, collector.listener = limit, listener

    def _result(self) -> Result:
        out, err = self._collectors.values()
        return dataclasses.replace(
            self._process.outcome(),
            stdout_bytes=bytes(out.kept),
            stderr_bytes=bytes(err.kept),
            truncated=out.truncated or err.truncated,
        )


async def _settle(returned: object) -> None:
    if inspect.isawaitable(returned):
        await returned


class AsyncCommand(_streams.AsyncStream[Output]):
    """Command for asyncio. It takes no thread, and a listener may be a coroutine function."""

    def __init__(self, command: Command):
        super().__init__(command)
        self._command = command

    async def write(self, data: str | bytes) -> None:
        process = self._command._process
        rest = memoryview(as_bytes("data", data))
        while rest := process.send(rest):
            # A copy stays open, and so still wakes this task, if the command is closed meanwhile.
            with process.stdin.dup() as stdin:
                await _streams.wait_async([], [stdin.fileno()], asyncio.Event())

    def close_stdin(self) -> None:
        self._command.close_stdin()

    def send_signal(self, number: int) -> None:
        self._command.send_signal(number)

    def kill(self) -> None:
        self._command.kill()

    def resize(self, rows: int, columns: int) -> None:
        self._command.resize(rows, columns)

    async def wait(
        self,
        *,
        on_stdout: Listener | None = None,
        on_stderr: Listener | None = None,
        max_output: int = MAX_OUTPUT,
    ) -> Result:
        """If it is cancelled, the command goes on, and a later call loses nothing."""
        collectors = self._command._collectors
        self._command._listen(on_stdout, on_stderr, max_output)
        async for output in self:
            await _settle(collectors[output.stream].add(output.data))
        for collector in collectors.values():
            await _settle(collector.add(b"", is_last=True))
        return self._command._result()
