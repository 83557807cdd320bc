"""The second `agent shell` in a project, beside a plain kept sandbox."""

import functools
import subprocess
import tempfile
from pathlib import Path

from bench.lib.launch import launch, unit
from bench.lib.report import Comparison, interleave, print_comparisons
from tests.harness.product import PROGRAM

ROUNDS = 7
TARGET = 1.2
CONTENDERS = {"agent": ["agent", "shell"], "plain": ["run", "--persist"]}
STATES = {"running": None, "stopped": "stop"}


def agentvm(*arguments: str) -> None:
    subprocess.run([PROGRAM, *arguments], stdout=subprocess.DEVNULL, check=True)


def start(name: str, project: Path, first: str | None) -> float:
    """Milliseconds to the command's output, after the command `first` on that sandbox."""
    if first:
        agentvm(first, name)
    options = ["--accel=kvm", "--cpus=1", "--memory=256M", f"--workspace={project}"]
    command = [str(PROGRAM), *CONTENDERS[name], f"--name={name}", *options, "--", "echo", "up"]
    return launch(command, b"up\n").output


def main_on_kvm() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        project = Path(directory)
        subprocess.run(["git", "init", "-q", project], check=True)
        try:
            for name in CONTENDERS:
                start(name, project, None)
            for state, first in STATES.items():
                starts = {
                    name: functools.partial(start, name, project, first) for name in CONTENDERS
                }
                times = interleave(starts, ROUNDS)
                rows.append(
                    Comparison(
                        state, unit(), times["agent"], times["plain"], at_most=TARGET, summary=min
                    )
                )
        finally:
            for name in CONTENDERS:
                agentvm("destroy", "--force", name)
    print_comparisons("`agent shell -- echo` in a sandbox that exists", "`--persist`", rows)
