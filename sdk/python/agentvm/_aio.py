"""The same classes for asyncio.

Commands and streams wait in the event loop. The other calls are brief or rare, and each runs its
counterpart in a thread, so that there is one implementation of each.
"""

from __future__ import annotations

import asyncio
import builtins
import functools
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar

from ._command import AsyncCommand
from ._files import Files
from ._library import StrPath
from ._network import Network
from ._options import Argv, CommandOptions, SandboxOptions
from ._records import Event, FileChange, Info
from ._result import MAX_OUTPUT, Listener, Result
from ._sandbox import Sandbox
from ._snapshots import Snapshots
from ._streams import AsyncStream
from ._workspace import Workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Closable(Protocol):
    def close(self) -> None:
        ...


P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound=Closable)


def _in_thread(
    method: Callable[Concatenate[Any, P], R]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    """A method of the object that is an instance's `sync`. Cancelling does not stop it."""

    async def call(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        return await asyncio.to_thread(lambda: method(self.sync, *arguments, **keywords))

    return functools.update_wrapper(call, method)


async def _open(make: Callable[[], C]) -> C:
    """In a thread. If the caller is cancelled meanwhile, what was made is closed."""
    loop = asyncio.get_running_loop()
    making = loop.run_in_executor(None, make)

    def close_unwanted(made: asyncio.Future[C]) -> None:
        if not made.cancelled() and not made.exception():
            made.result().close()

    try:
        return await asyncio.shield(making)
    except asyncio.CancelledError:
        making.add_done_callback(close_unwanted)
        raise


class AsyncFiles:
    def __init__(self, sync: Files):
        self.sync = sync

    read_bytes = _in_thread(Files.read_bytes)
    read_text = _in_thread(Files.read_text)
    write = _in_thread(Files.write)
    list = _in_thread(Files.list)
    stat = _in_thread(Files.stat)
    exists = _in_thread(Files.exists)
    mkdir = _in_thread(Files.mkdir)
    remove = _in_thread(Files.remove)
    rename = _in_thread(Files.rename)
    upload = _in_thread(Files.upload)
    download = _in_thread(Files.download)

    async def watch(self, path: StrPath = ".") -> AsyncStream[FileChange]:
        return AsyncStream(await _open(lambda: self.sync.watch(path)))


class AsyncNetwork:
    def __init__(self, sync: Network):
        self.sync = sync

    allow = _in_thread(Network.allow)
    deny = _in_thread(Network.deny)
    remove_rule = _in_thread(Network.remove_rule)
    rules = _in_thread(Network.rules)
    denials = _in_thread(Network.denials)
    set_enabled = _in_thread(Network.set_enabled)
    forward = _in_thread(Network.forward)
    remove_forward = _in_thread(Network.remove_forward)
    forwards = _in_thread(Network.forwards)


class AsyncSnapshots:
    def __init__(self, sync: Snapshots):
        self.sync = sync

    save = _in_thread(Snapshots.save)
    restore = _in_thread(Snapshots.restore)
    list = _in_thread(Snapshots.list)
    remove = _in_thread(Snapshots.remove)


class AsyncWorkspace:
    def __init__(self, sync: Workspace):
        self.sync = sync

    history = _in_thread(Workspace.history)
    changes = _in_thread(Workspace.changes)
    diff = _in_thread(Workspace.diff)
    undo = _in_thread(Workspace.undo)
    apply = _in_thread(Workspace.apply)
    discard = _in_thread(Workspace.discard)


class AsyncSandbox:
    """Sandbox for asyncio: `async with await AsyncSandbox.create() as box`."""

    def __init__(self, sandbox: Sandbox | str):
        self.sync = Sandbox(sandbox) if isinstance(sandbox, str) else sandbox
        self.name = self.sync.name
        self.files = AsyncFiles(self.sync.files)
        self.network = AsyncNetwork(self.sync.network)
        self.snapshots = AsyncSnapshots(self.sync.snapshots)
        self.workspace = AsyncWorkspace(self.sync.workspace)

    def __repr__(self) -> str:
        return f"AsyncSandbox({self.name!r})"

    @classmethod
    async def create(
        cls, name: str | None = None, **options: Unpack[SandboxOptions]
    ) -> AsyncSandbox:
        return cls(await _open(functools.partial(Sandbox.create, name, **options)))

    @classmethod
    async def connect(cls, name: str) -> AsyncSandbox:
        return cls(await asyncio.to_thread(Sandbox.connect, name))

    @staticmethod
    async def list(labels: Mapping[str, str] | None = None) -> builtins.list[Info]:
        return await asyncio.to_thread(Sandbox.list, labels)

    @staticmethod
    async def prepare(count: int, **options: Unpack[SandboxOptions]) -> None:
        await asyncio.to_thread(functools.partial(Sandbox.prepare, count, **options))

    async def __aenter__(self) -> AsyncSandbox:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def run(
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
        """Cancelling it kills the command."""
        started = AsyncCommand(await _open(lambda: self.sync._spawn_fed(command, stdin, options)))
        async with started:
            result = await started.wait(
                on_stdout=on_stdout, on_stderr=on_stderr, max_output=max_output
            )
        return result.check() if check else result

    async def spawn(
        self,
        command: Argv,
        *,
        terminal: tuple[int, int] | None = None,
        **options: Unpack[CommandOptions],
    ) -> AsyncCommand:
        spawn = functools.partial(self.sync.spawn, command, terminal=terminal, **options)
        return AsyncCommand(await _open(spawn))

    async def attach(self, terminal: tuple[int, int] = (24, 80)) -> AsyncCommand:
        return AsyncCommand(await _open(lambda: self.sync.attach(terminal)))

    async def start_job(self, command: Argv, **options: Unpack[CommandOptions]) -> None:
        await asyncio.to_thread(functools.partial(self.sync.start_job, command, **options))

    async def update(self, *remove: str, **options: Unpack[SandboxOptions]) -> None:
        await asyncio.to_thread(functools.partial(self.sync.update, *remove, **options))

    async def events(self) -> AsyncStream[Event]:
        return AsyncStream(await _open(self.sync.events))

    async def fork(self, name: str) -> AsyncSandbox:
        return AsyncSandbox(await asyncio.to_thread(self.sync.fork, name))

    close = _in_thread(Sandbox.close)
    jobs = _in_thread(Sandbox.jobs)
    logs = _in_thread(Sandbox.logs)
    info = _in_thread(Sandbox.info)
    is_running = _in_thread(Sandbox.is_running)
    metrics = _in_thread(Sandbox.metrics)
    set_timeout = _in_thread(Sandbox.set_timeout)
    start = _in_thread(Sandbox.start)
    stop = _in_thread(Sandbox.stop)
    restart = _in_thread(Sandbox.restart)
    pause = _in_thread(Sandbox.pause)
    suspend = _in_thread(Sandbox.suspend)
    resume = _in_thread(Sandbox.resume)
    destroy = _in_thread(Sandbox.destroy)
    export = _in_thread(Sandbox.export)
