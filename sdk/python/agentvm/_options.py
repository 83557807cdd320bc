"""From keyword arguments to the library's `name=value` options, which it checks itself."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from . import _library
from ._errors import UsageError
from ._library import StrPath

Size = int | str  # bytes, or as "2G"
Duration = float | str  # seconds, or as "10m"
Texts = str | Sequence[str]
Argv = str | Sequence[StrPath]  # a script for a shell, or a program and its arguments


class Mount(NamedTuple):
    """A directory or a file of the host."""

    path: StrPath
    read_only: bool = False


class SandboxOptions(TypedDict, total=False):
    """Those of `agentvm-kvm create --help`, with underscores. Rules count in the order given."""

    workspace: StrPath | None
    workspace_mode: Literal["live", "ro", "review"]
    mounts: Mapping[str, StrPath | Mount]  # by the path in the guest
    hide: Texts
    hold_back: Texts
    shadow: Texts
    no_git_guard: bool
    no_hold_back: bool
    share_home: bool
    no_undo: bool
    undo_limit: Size
    image: StrPath | None
    entrypoint: bool
    systemd: bool
    spare: Duration | None
    labels: Mapping[str, str]
    on_create: Texts
    on_start: Texts
    cpus: int
    memory: Size
    disk: Size
    idle: Duration
    net: Literal["allowlist", "open", "none"]
    allow: Texts
    deny: Texts
    drop_preset: Texts
    rate_limit: Size
    publish: int | str | Sequence[int | str]
    host_port: int | Sequence[int]
    secret: Texts
    ssh_agent: bool
    env: Mapping[str, str] | None
    env_file: StrPath
    user: str | None
    workdir: StrPath | None
    accel: Literal["auto", "kvm", "emulate"]
    cold: bool
    nested: bool
    kernel: StrPath
    without_landlock: bool


class CommandOptions(TypedDict, total=False):
    cwd: StrPath | None
    env: Mapping[str, str] | None  # added to the sandbox's variables
    user: str | None
    timeout: float | None  # seconds, after which it and its descendants are killed


def _value(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:f}"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    raise UsageError(f"{name} cannot be a {type(value).__name__}")


def _items(name: str, value: object) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        raise UsageError(f"{name} must be a dict, and is a {type(value).__name__}")
    return iter(value.items())


def _pairs(name: str, value: object) -> Iterator[str]:
    for key, item in _items(name, value):
        if not isinstance(key, str) or "=" in key:
            raise UsageError(f"{key!r} cannot be a name in {name}")
        if not isinstance(item, str):
            raise UsageError(f"{key} in {name} must be a string")
        yield f"{key}={item}"


def _mounts(value: object) -> Iterator[str]:
    for guest, given in _items("mounts", value):
        mount = given if isinstance(given, Mount) else Mount(given)
        guest = _value("a mount's place", guest)
        if not guest.startswith("/") or ":/" in guest:
            raise UsageError(f"{guest!r} in mounts is not an absolute path of the guest")
        yield f"{_value('a mount', mount.path)}:{guest}:{'ro' if mount.read_only else 'rw'}"


def _sandbox_option(name: str, value: object) -> list[str]:
    if name == "mounts":
        return [f"mount={mount}" for mount in _mounts(value)]
    if name == "labels":
        return [f"label={pair}" for pair in _pairs(name, value)]
    if name == "env":
        return [f"env={pair}" for pair in _pairs(name, value)]
    values = value if isinstance(value, list | tuple) else [value]
    return [f"{name.replace('_', '-')}={_value(name, each)}" for each in values]


def sandbox_options(options: Mapping[str, object]) -> Any:
    given = [(name, value) for name, value in options.items() if value is not None]
    return _library.texts([text for name, value in given for text in _sandbox_option(name, value)])


def _command_option(name: str, value: object) -> list[str]:
    if name == "env":
        return [f"env={pair}" for pair in _pairs(name, value)]
    if name == "timeout":
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise UsageError(f"timeout must be seconds above 0, or None, and is {value!r}")
        return [f"timeout={math.ceil(value * 1000)}ms"]
    return [f"{'workdir' if name == 'cwd' else name}={_value(name, value)}"]


def command_arguments(command: Argv, options: Mapping[str, object], *more: str) -> tuple[Any, Any]:
    """The `argv` and `options` of agentvm_spawn."""
    texts = [*more, "shell"] if isinstance(command, str) else [*more]
    for name, value in options.items():
        if name not in CommandOptions.__annotations__:
            raise UsageError(f"a command has no option {name!r}")
        if value is not None:
            texts += _command_option(name, value)
    if not isinstance(command, str) and not (isinstance(command, Sequence) and command):
        raise UsageError("a command is a string, or a list with a program first")
    argv = [command] if isinstance(command, str) else command
    return _library.texts(argv), _library.texts(texts)


def terminal_record(rows: int, columns: int) -> _library.TerminalRecord:
    if not all(isinstance(length, int) and 0 < length < 1 << 16 for length in (rows, columns)):
        raise UsageError(f"a terminal cannot have {rows!r} rows and {columns!r} columns")
    return _library.TerminalRecord(rows, columns)


def as_bytes(what: str, data: str | bytes) -> bytes:
    if isinstance(data, str):
        try:
            return data.encode(errors="surrogateescape")
        except UnicodeEncodeError as error:
            raise UsageError(f"{what} is no text: {error}") from None
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise UsageError(f"{what} must be str or bytes, and is a {type(data).__name__}")
