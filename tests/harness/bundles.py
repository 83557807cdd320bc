"""OCI bundles, and a runtime that is driven by hand, as an engine would drive it."""

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.harness.host import BUILD
from tests.harness.wait import PATIENCE_S

RUNTIME = BUILD / "agentvm-oci"
PR_SET_CHILD_SUBREAPER = 36
SEARCH_PATH = "/busybox:/usr/sbin:/usr/bin"

Json = dict[str, Any]


def make_root(root: Path) -> None:
    """Busybox, with links through which the host's programs run once /usr is mounted."""
    for directory in "busybox", "etc", "usr", "tmp", "home/user":
        (root / directory).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    shutil.copy("/bin/busybox", root / "busybox")
    for applet in subprocess.check_output(["/bin/busybox", "--list"], text=True).split():
        if applet != "busybox":
            (root / "busybox" / applet).symlink_to("busybox")
    for name in "lib", "lib64":
        (root / name).symlink_to(f"usr/{name}")
    (root / "bin").symlink_to("busybox")
    (root / "etc/passwd").write_text(
        "root:x:0:0::/root:/bin/sh\nuser:x:1001:1001::/home/user:/bin/sh\n"
    )
    (root / "etc/group").write_text("root:x:0:\nuser:x:1001:\nstaff:x:50:user\n")


def new_config(script: str) -> Json:
    """For a user who is not root, and has no further ids."""
    granted = ["CAP_CHOWN", "CAP_KILL", "CAP_NET_BIND_SERVICE"]
    namespaces = "pid", "mount", "ipc", "uts", "network", "user"
    return {
        "ociVersion": "1.0.2",
        "hostname": "box",
        "root": {"path": "root"},
        "process": {
            "args": ["sh", "-c", script],
            "env": [f"PATH={SEARCH_PATH}"],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], granted),
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            {
                "destination": "/dev/pts",
                "type": "devpts",
                "source": "devpts",
                "options": ["newinstance", "ptmxmode=0666"],
            },
        ],
        "linux": {
            "namespaces": [{"type": kind} for kind in namespaces],
            "uidMappings": [{"containerID": 0, "hostID": os.getuid(), "size": 1}],
            "gidMappings": [{"containerID": 0, "hostID": os.getgid(), "size": 1}],
        },
    }


def bind(source: Path | str, destination: str, *options: str) -> Json:
    return {
        "destination": destination,
        "type": "bind",
        "source": str(source),
        "options": ["rbind", *options],
    }


@contextlib.contextmanager
def reaping() -> Iterator[None]:
    """Makes containers this process's children, which is how an engine gets their status."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class Runtime:
    """One bundle, and its container, whose id is `c`. Both outputs go to one file."""

    def __init__(self, directory: Path, env: dict[str, str], program: Path | str = RUNTIME):
        self.bundle, self.state = directory / "bundle", directory / "state"
        self.root, self.log = self.bundle / "root", directory / "log"
        self.env, self.pid = env, 0
        self.prefix: list[Path | str] = [program, "--root", self.state, "--cgroup-manager=disabled"]
        make_root(self.root)

    def call(
        self, *words: Path | str, check: bool = True, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "input": "", **options}
        done = subprocess.run(
            [*self.prefix, *words], env=self.env, text=True, timeout=PATIENCE_S, **options
        )
        assert not check or done.returncode == 0, f"{words}: {done.stderr or self.output()}"
        return done

    def create(
        self, config: Json | str, *words: Path | str, check: bool = True, **options: Any
    ) -> int:
        text = config if isinstance(config, str) else json.dumps(config)
        (self.bundle / "config.json").write_text(text)
        pid_file = self.bundle / "pid"
        with self.log.open("w") as log:
            words = ("create", "--bundle", self.bundle, "--pid-file", pid_file, *words, "c")
            status = self.call(*words, stdout=log, stderr=log, check=check, **options).returncode
        self.pid = 0 if status else int(pid_file.read_text())
        return status

    def start(self, config: Json) -> None:
        self.create(config)
        self.call("start", "c")

    def status(self) -> str:
        return str(json.loads(self.call("state", "c").stdout)["status"])

    def output(self) -> str:
        return self.log.read_text()

    def wait(self) -> int:
        """The exit status, as an engine reports it."""
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return code if code >= 0 else 128 - code

    def run(self, config: Json) -> tuple[int, str]:
        self.start(config)
        status = self.wait()
        self.call("delete", "c")
        return status, self.output()
