"""The dictionaries that calls return. They are what `agentvm-kvm --json` prints, key for key.

Times are seconds since 1970, and sizes are bytes. Later releases may add keys.
"""

from typing import Any, Literal, TypedDict


class Denial(TypedDict):
    """A connection that the firewall has refused. The guest chooses the name."""

    name: str
    port: int | None
    protocol: str
    direction: str
    reason: str
    detail: str
    rule: str | None  # that denied it
    allow: str | None  # a rule that would let it through
    count: int
    serial: int


class Rule(TypedDict):
    action: str
    rule: str


Forward = TypedDict("Forward", {"bind": str, "host-port": int, "guest-port": int, "protocol": str})


class FileEntry(TypedDict):
    """As the guest describes it. A link is not followed."""

    name: str
    type: Literal["file", "directory", "link", "other"]
    size: int
    mode: int
    uid: int
    gid: int
    modified: int
    target: str | None  # of a link


class FileChange(TypedDict):
    change: Literal["created", "modified", "removed"]
    path: str  # from the directory that is watched


class JobEnd(TypedDict):
    time: int
    status: int


class Job(TypedDict):
    id: int
    command: str
    main: bool
    started: int
    state: Literal["running", "exited", "lost"]
    exit: JobEnd | None


Info = TypedDict(
    "Info",
    {
        "name": str,
        "state": str,
        "kept": bool,
        "labels": dict[str, str],
        "workspace": str | None,
        "image": str,
        "image-digest": str,
        "created": int,
        "disk-used": int,
        "options": dict[str, Any],
        "jobs": list[Job],
        "pid": int,
        "started": int,
        "accel": str,
        "commands": int,
        "network": dict[str, Any],
    },
    total=False,
)

# Its "event" is "state", "denial", "notice", "job" or "ended", and says which keys it has.
Event = dict[str, Any]


class Metrics(TypedDict):
    """All but `disk_used` are the guest's own word."""

    uptime: float
    cpu_seconds: float
    memory_used: int
    memory_total: int
    disk_used: int


class Step(TypedDict):
    step: str
    time: int
    sandbox: str
    command: str
    files: int


class Change(TypedDict):
    path: str
    status: Literal["added", "modified", "deleted"]
    insertions: int
    deletions: int
    binary: bool
    git: bool  # it is a part of git's own metadata
    conflict: bool


class Refusal(TypedDict):
    path: str
    reason: str


class Undone(TypedDict):
    directory: str
    undone: list[str]
    left: list[Refusal]


class Applied(TypedDict):
    applied: list[str]
    refused: list[Refusal]


class Snapshot(TypedDict):
    label: str
    created: int
    memory: bool
    size: int


Image = dict[str, Any]
