"""What none of the confined processes can do, tried from inside each."""

import errno
import os
import re
import socket
from pathlib import Path

from tests.harness.tracee import Tracee

AT_FDCWD = -100
TIOCSTI = 0x5412
# Were one of these let through, it would fail or do nothing.
FORBIDDEN_CALLS: list[tuple[str, list[int | bytes]]] = [
    ("ptrace", [-1]),
    ("kill", [1, 0]),
    ("process_vm_readv", []),
    ("pidfd_open", [-1]),
    ("clone", [0x800]),  # CLONE_SIGHAND, but no thread
    ("unshare", [0]),
    ("mount", []),
    ("socketpair", [socket.AF_UNIX, socket.SOCK_STREAM]),
    ("bind", [-1]),
    ("io_uring_setup", []),
    ("ioctl", [-1, TIOCSTI]),
    ("chmod", [b"", 0]),
    ("fchownat", [-1, b""]),
    ("truncate", [b"", 0]),
    ("bpf", [-1]),
]


def assert_has_no_privilege(thread: Tracee) -> None:
    status = dict(re.findall(r"(\w+):\s*(.*)", Path(f"/proc/{thread.tid}/status").read_text()))
    assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapPrm"], 16)) == ("1", "2", 0)


def calls_not_met_by(refusal: int | str, thread: Tracee, *untried: str) -> dict[str, int | str]:
    assert thread.call("gettid") == thread.tid
    calls = [call for call in FORBIDDEN_CALLS if call[0] not in untried]
    results = {name: thread.call(name, *arguments) for name, arguments in calls}
    return {name: result for name, result in results.items() if result != refusal}


def assert_cannot_open(thread: Tracee, file: Path) -> None:
    """`file` is the test user's own, so only Landlock stands in the way."""
    assert os.access(file, os.R_OK | os.W_OK)
    for path, flags in (file, os.O_RDONLY), (file, os.O_WRONLY), (file.parent, os.O_RDONLY):
        assert thread.call("openat", AT_FDCWD, path, flags) == -errno.EACCES
    new = file.with_name("new")
    assert thread.call("openat", AT_FDCWD, new, os.O_CREAT | os.O_WRONLY, 0o600) == -errno.EACCES
