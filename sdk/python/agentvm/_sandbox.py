"""A sandbox: its life, and the commands in it."""

from __future__ import annotations

import builtins
import ctypes
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from . import _library
from ._command import Command
from ._errors import AgentVMError, NotFoundError, UsageError
from ._events import Subscription
from ._files import Files
from ._library import StrPath
from ._network import Network
from ._options import (
    Argv,
    CommandOptions,
    SandboxOptions,
    as_bytes,
    command_arguments,
    sandbox_options,
    terminal_record,
)
from ._process import Process
from ._records import Event, Info, Job, Metrics
from ._result import MAX_OUTPUT, Listener, Result, take_result
from ._snapshots import Snapshots
from ._streams import Stream
from ._workspace import Workspace, describe

if TYPE_CHECKING:
    from typing_extensions import Unpack

TICKS_PER_SECOND = 100  # USER_HZ, the unit of /proc/stat


class Sandbox:
    """A Linux VM. Any thread may use it.

    Sandbox(name) stands for one that exists, running or not, and does nothing to it.
    """

    def __init__(self, name: str, *, _workspace: StrPath | None = None):
        self.name = name
        self.files = Files(name)
        self.network = Network(name)
        self.snapshots = Snapshots(name)
        self.workspace = Workspace(_workspace, _sandbox=name)
        self._lock = threading.Lock()  # of the rest
        self._owned: _library.Handle | None = None
        self._timer: threading.Timer | None = None
        self._processes: builtins.list[Process] = []  # so that one goes on if nobody holds it

    def __repr__(self) -> str:
        return f"Sandbox({self.name!r})"

    @classmethod
    def create(cls, name: str | None = None, **options: Unpack[SandboxOptions]) -> Sandbox:
        """Starts a new sandbox. The options are its whole policy: no config file is read.

        With no name it is a throwaway, which ends with close() or with this process. With one, it
        keeps its disk and its options, and runs until stop() or destroy().
        """
        if name is None:
            handle = _library.call_for_handle("launch", None, sandbox_options(options))
            given = _library.plain("name", handle, result_type=ctypes.c_char_p).decode()
            sandbox = cls(given, _workspace=options.get("workspace"))
            sandbox._owned = handle
            return sandbox
        _library.call("create", name, sandbox_options(options), None)
        sandbox = cls(name, _workspace=options.get("workspace"))
        try:
            sandbox.start()
        except AgentVMError:
            sandbox.destroy(force=True)
            raise
        return sandbox

    @classmethod
    def connect(cls, name: str) -> Sandbox:
        """A sandbox that exists. One that is stopped, paused or suspended is started."""
        info = describe(name)
        if info["state"] == "absent":
            raise NotFoundError(f"there is no sandbox named {name}")
        sandbox = cls(name, _workspace=info.get("workspace"))
        if info["state"] == "paused":
            sandbox.resume()
        elif info["state"] != "running":
            sandbox.start()
        return sandbox

    @staticmethod
    def list(labels: Mapping[str, str] | None = None) -> builtins.list[Info]:
        """This user's sandboxes, or those that have all of these labels."""
        wanted = (labels or {}).items()
        every: builtins.list[Info] = _library.call_for_json("list")
        return [info for info in every if wanted <= info.get("labels", {}).items()]

    @staticmethod
    def prepare(count: int, **options: Unpack[SandboxOptions]) -> None:
        """Has `count` throwaways wait, booted, for a create() with the same options.

        The option `spare` says for how long. They outlive this process: a count of 0 ends them.
        """
        _library.call("pool_resize", sandbox_options(options), _library.number("count", count))

    def close(self) -> None:
        """Removes a throwaway that create() gave. Any other sandbox goes on running."""
        self.set_timeout(None)
        with self._lock:
            self._processes.clear()
            if self._owned:
                _library.plain("release", self._owned)
                self._owned = None

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(
        self,
        command: Argv,
        *,
        stdin: str | bytes = b"",
        check: bool = False,
        on_stdout: Listener | None = None,
        on_stderr: Listener | None = None,
        max_output: int = MAX_OUTPUT,
        **options: Unpack[CommandOptions],
    ) -> Result:
        """Runs a shell command, or a program with its arguments, to its end.

        Any exit code is a result, unless `check` is set. The listeners get all output as it comes,
        and the result the first `max_output` bytes of each. An exception kills the command.
        """
        with self._spawn_fed(command, stdin, options) as started:
            result = started.wait(on_stdout=on_stdout, on_stderr=on_stderr, max_output=max_output)
        return result.check() if check else result

    def spawn(
        self,
        command: Argv,
        *,
        terminal: tuple[int, int] | None = None,
        **options: Unpack[CommandOptions],
    ) -> Command:
        """Starts a command. With `terminal`, as (rows, columns), all its output is "stdout"."""
        size = terminal and terminal_record(*terminal)
        arguments = command_arguments(command, options)
        return self._hold(_library.call_for_handle("spawn", self.name, *arguments, size))

    def attach(self, terminal: tuple[int, int] = (24, 80)) -> Command:
        """Returns to a command on a terminal that was closed, and replays its latest output."""
        return self._hold(_library.call_for_handle("attach", self.name, terminal_record(*terminal)))

    def start_job(self, command: Argv, **options: Unpack[CommandOptions]) -> None:
        """Starts a command that needs no reader, such as a server. See logs() and jobs()."""
        record = _library.ResultRecord()
        arguments = command_arguments(command, options, "detach")
        _library.call("exec", self.name, *arguments, None, record)
        take_result(record).check()

    def jobs(self) -> builtins.list[Job]:
        return self.info().get("jobs", [])

    def logs(self) -> str:
        """The guest kernel's log, and the output of jobs. It can drive a terminal."""
        return _library.call_for_bytes("logs", self.name).decode(errors="replace")

    def events(self) -> Stream[Event]:
        """First the present state, and then what happens, until the sandbox ends."""
        return Stream(Subscription(self.name))

    def info(self) -> Info:
        """Its "state" is "absent" once it is gone."""
        return describe(self.name)

    def is_running(self) -> bool:
        return self.info()["state"] == "running"

    def metrics(self) -> Metrics:
        def words(path: str) -> builtins.list[bytes]:
            return self.files.read_bytes(path, size=4096).split()

        memory = words("/proc/meminfo")
        total, available = (
            int(memory[memory.index(key) + 1]) << 10 for key in (b"MemTotal:", b"MemAvailable:")
        )
        user, nice, system, _idle, _iowait, irq, softirq = map(int, words("/proc/stat")[1:8])
        return Metrics(
            uptime=float(words("/proc/uptime")[0]),
            cpu_seconds=(user + nice + system + irq + softirq) / TICKS_PER_SECOND,
            memory_used=total - available,
            memory_total=total,
            disk_used=self.info()["disk-used"],
        )

    def set_timeout(self, seconds: float | None) -> None:
        """Calls stop() so long from now, in place of any earlier time. close() cancels that."""
        if seconds is not None and not (isinstance(seconds, int | float) and seconds >= 0):
            raise UsageError(f"a timeout must be seconds, or None, and is {seconds!r}")
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None if seconds is None else threading.Timer(seconds, self.stop)
            if self._timer:
                self._timer.daemon = True
                self._timer.start()

    def start(self) -> None:
        _library.call("start", self.name)

    def stop(self) -> None:
        """Ends its processes and syncs its disk. A throwaway is then gone."""
        _library.call("stop", self.name)

    def restart(self) -> None:
        """Of a named sandbox."""
        if not self.info().get("kept", True):
            raise UsageError(f"{self.name} is a throwaway, which would be gone once it is stopped")
        self.stop()
        self.start()

    def pause(self) -> None:
        """Freezes it in memory."""
        _library.call("pause", self.name)

    def suspend(self) -> None:
        """Moves a named sandbox's memory to the disk. The next command wakes it."""
        _library.call("suspend", self.name)

    def resume(self) -> None:
        _library.call("resume", self.name)

    def destroy(self, *, force: bool = False) -> None:
        """Kills it and removes its disk. Only `force` drops changes that are under review."""
        _library.call("force_destroy" if force else "destroy", self.name)
        self.close()

    def update(self, *remove: str, **options: Unpack[SandboxOptions]) -> None:
        """Changes a named sandbox's options for good. Each of `remove` is OPTION or OPTION=ITEM."""
        _library.call("update", self.name, sandbox_options({"remove": remove, **options}), None)

    def fork(self, name: str) -> Sandbox:
        """A copy of a named sandbox, with its running processes."""
        _library.call("fork", self.name, name)
        return Sandbox(name)

    def export(self, path: StrPath) -> None:
        """Writes its root as a tar that the option `image` takes. Do not unpack it on the host."""
        with open(path, "wb") as file:
            _library.call("export", self.name, _library.number("descriptor", file.fileno()))

    def _spawn_fed(self, command: Argv, stdin: str | bytes, options: CommandOptions) -> Command:
        data = as_bytes("stdin", stdin)
        arguments = command_arguments(command, options, *([] if data else ["no-input"]))
        process = Process(_library.call_for_handle("spawn", self.name, *arguments, None))
        process.feed(data)
        return Command(process)

    def _hold(self, handle: _library.Handle) -> Command:
        process = Process(handle)
        with self._lock:
            self._processes = [each for each in self._processes if not each.has_ended] + [process]
        return Command(process)
