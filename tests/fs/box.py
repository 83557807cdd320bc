"""A running sandbox with a workspace, and a shell on either side of it."""

import contextlib
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.harness.host import BUILD
from tests.harness.product import Agentvm
from tests.harness.wait import PATIENCE_S

OWN_DISK = "/var/lib/docker"  # plain ext4, where the root is an overlay
DIFFERENTIAL = BUILD / "tests/fs-differential"
IDENTITY = """export GIT_AUTHOR_NAME=A GIT_AUTHOR_EMAIL=a@example.com \
    GIT_COMMITTER_NAME=A GIT_COMMITTER_EMAIL=a@example.com GIT_EDITOR=true
"""
# Unlike `!`, it ends a script that has -e.
FAILS = 'fails() { ! "$@" 2>/dev/null; }\n'


def on_host(directory: Path, script: str) -> str:
    command = ["sh", "-ec", IDENTITY + script]
    result = subprocess.run(command, cwd=directory, capture_output=True, errors="backslashreplace")
    assert result.returncode == 0, result
    return result.stdout


def parse_requests(text: str) -> Counter[int]:
    """The guest kernel's count of requests, by FUSE opcode."""
    return Counter({int(line.split()[0]): int(line.split()[1]) for line in text.splitlines()})


@dataclass
class Box:
    """Scripts run in `directory`, a path in the workspace, and must succeed."""

    agentvm: Agentvm
    directory: str = "."

    @property
    def path(self) -> Path:
        return self.agentvm.cwd / self.directory

    def below(self, name: str) -> "Box":
        self.guest(f"mkdir {name}")
        return Box(self.agentvm, f"{self.directory}/{name}")

    def host(self, script: str) -> str:
        return on_host(self.path, script)

    def command(self, script: str) -> list[str]:
        script = f"{IDENTITY}{FAILS}cd {self.directory}\n{script}"
        return ["exec", "box", "--", "sh", "-ec", script]

    def guest(self, script: str, timeout: float = PATIENCE_S) -> str:
        result = self.agentvm.run(*self.command(script), timeout=timeout, check=False)
        output = result.stdout.decode(errors="backslashreplace")
        assert result.returncode == 0, f"{output}\n{result.stderr!r}\n{self.log()[-1000:]}"
        return output

    def log(self) -> str:
        return self.agentvm.run("logs", "box").stdout.decode()

    def compare_with_ext4(self, seed: int, steps: int) -> None:
        """Needs the program at /differential."""
        reference = f"{OWN_DISK}/{seed}"
        expected = self.guest(
            f"""mkdir {reference} {seed}; /differential {seed} {steps} {reference} {seed}
            /differential {reference}""",
            timeout=PATIENCE_S + steps / 20,
        )
        assert self.host(f"{DIFFERENTIAL} {seed}") == expected


@contextlib.contextmanager
def running(agentvm: Agentvm, *options: str) -> Iterator[Box]:
    program = f"{DIFFERENTIAL}:/differential:ro"
    agentvm.run("create", "box", "--workspace", ".", "--mount", program, *options)
    try:
        agentvm.run("start", "box")
        yield Box(agentvm)
    finally:
        agentvm.run("destroy", "box", "--force")
