"""For the tests of `diff`, `apply` and `discard`."""

import json
import subprocess
from pathlib import Path
from typing import Any

from tests.harness.product import Agentvm

REVIEW = ["--workspace-mode", "review", "--cpus", "1", "--memory", "256M"]
GIT = "git -c user.name=a -c user.email=a@example.com"


def sh(directory: Path, script: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["sh", "-ec", script], cwd=directory, check=True, capture_output=True)


def tree(directory: Path) -> list[bytes]:
    listing = "find . ! -type d -printf '%p %y %m %l\\0'; find . -type f -exec md5sum -z {} +"
    return sorted(sh(directory, listing).stdout.split(b"\0"))


def changes(agentvm: Agentvm) -> dict[str, Any]:
    return {entry["path"]: entry for entry in json.loads(agentvm.run("diff", "--json").stdout)}


def review(agentvm: Agentvm, script: str, *options: str) -> None:
    agentvm.run(*REVIEW, *options, "--", "sh", "-ec", script)


def apply(agentvm: Agentvm, *options: str) -> Any:
    return json.loads(agentvm.run("apply", "--json", *options, check=False).stdout)


def refused(report: Any) -> list[str]:
    return sorted(entry["path"] for entry in report["refused"])


def git(agentvm: Agentvm, words: str) -> str:
    return sh(agentvm.cwd, f"{GIT} {words}").stdout.decode().strip()


def commit(name: str) -> str:
    return f"echo {name} >{name}; git add {name}; {GIT} commit -qm {name}"
