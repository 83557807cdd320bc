"""Disposable Linux VMs for coding agents.

    with agentvm.Sandbox.create(workspace=".") as box:
        print(box.run("make test").stdout)

Whatever comes back from a sandbox, be it output, a file or a name, is the guest's, and may be
hostile. Every argument is taken as the user's own word.
"""

from . import images
from ._aio import AsyncFiles, AsyncNetwork, AsyncSandbox, AsyncSnapshots, AsyncWorkspace
from ._command import AsyncCommand, Command
from ._errors import (
    AgentVMError,
    ExistsError,
    HostError,
    NotFoundError,
    RefusedError,
    UsageError,
    WrongStateError,
)
from ._files import Files
from ._network import Network
from ._options import CommandOptions, Mount, SandboxOptions
from ._process import Output
from ._records import (
    Applied,
    Change,
    Denial,
    Event,
    FileChange,
    FileEntry,
    Forward,
    Image,
    Info,
    Job,
    Metrics,
    Refusal,
    Rule,
    Snapshot,
    Step,
    Undone,
)
from ._result import CommandError, Result
from ._sandbox import Sandbox
from ._snapshots import Snapshots
from ._streams import AsyncStream, Stream
from ._workspace import Workspace

__all__ = [
    "AgentVMError",
    "Applied",
    "AsyncCommand",
    "AsyncFiles",
    "AsyncNetwork",
    "AsyncSandbox",
    "AsyncSnapshots",
    "AsyncStream",
    "AsyncWorkspace",
    "Change",
    "Command",
    "CommandError",
    "CommandOptions",
    "Denial",
    "Event",
    "ExistsError",
    "FileChange",
    "FileEntry",
    "Files",
    "Forward",
    "HostError",
    "Image",
    "Info",
    "Job",
    "Metrics",
    "Mount",
    "Network",
    "NotFoundError",
    "Output",
    "Refusal",
    "RefusedError",
    "Result",
    "Rule",
    "Sandbox",
    "SandboxOptions",
    "Snapshot",
    "Snapshots",
    "Step",
    "Stream",
    "Undone",
    "UsageError",
    "Workspace",
    "WrongStateError",
    "images",
]
