#!/usr/bin/env python3
"""A sandbox backend as tools such as yoloai have, made of agentvm-kvm's commands and their JSON.

    backend.py PROJECT [OPTION...] -- COMMAND...

runs COMMAND on a copy of PROJECT, and prints what it changed as a patch for `git apply`. The
options are those of `agentvm-kvm create`, such as any number of --mount=HOST:GUEST[:ro].

    backend.py --prune

removes the stopped sandboxes that interrupted runs have left.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

LABEL = "owner=example-backend"
# The copy's own .git is the command's to use, so the baseline is kept elsewhere in the guest.
GIT = ["git", "--git-dir=/var/lib/baseline", "--work-tree=/workspace"]


def ask(verb: str, *arguments: str) -> Any:
    return json.loads(subprocess.check_output(["agentvm-kvm", verb, "--json", *arguments]))


class Sandbox:
    def __init__(self, name: str):
        self.name = name

    def create(self, *options: str) -> None:
        ask("create", self.name, "--no-config", f"--label={LABEL}", *options)

    def start(self) -> None:
        ask("start", self.name)

    def stop(self) -> None:
        ask("stop", self.name)

    def remove(self) -> None:
        ask("destroy", self.name, "--force")

    def inspect(self) -> Any:
        return ask("status", self.name)

    def logs(self) -> bytes:
        return subprocess.check_output(["agentvm-kvm", "logs", self.name])

    def exec(self, *command: str) -> bytes:
        """The output, byte for byte. A status other than 0 raises."""
        words = ["agentvm-kvm", "exec", self.name, "--", *command]
        return subprocess.check_output(words, stdin=subprocess.DEVNULL)

    def interact(self, *command: str) -> int:
        """On the user's terminal, if there is one. Standard output is kept for the patch."""
        return subprocess.call(
            ["agentvm-kvm", "exec", self.name, "--", *command], stdout=sys.stderr
        )


def prune() -> int:
    """The label keeps it from anybody else's."""
    for name in ask("prune", "--stopped", f"--label={LABEL}")["removed"]:
        print(name)
    return 0


def record_tree(sandbox: Sandbox) -> str:
    """git runs in the guest: on the host it would obey whatever the command left in the copy."""
    sandbox.exec(*GIT, "add", "--all")
    return sandbox.exec(*GIT, "write-tree").decode().strip()


def work_on_copy(project: str, options: list[str], command: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="backend-") as scratch:
        copy = shutil.copytree(project, Path(scratch, "copy"), symlinks=True)
        sandbox = Sandbox(Path(scratch).name)
        sandbox.create(f"--workspace={copy}", *options)
        try:
            sandbox.start()
            sandbox.exec(*GIT, "init", "--quiet")
            before = record_tree(sandbox)
            status = sandbox.interact(*command)
            if sandbox.inspect()["state"] != "running":
                sys.exit(f"the sandbox has died:\n{sandbox.logs().decode()}")
            patch = sandbox.exec(*GIT, "diff", "--binary", before, record_tree(sandbox))
            sys.stdout.buffer.write(patch)
            sandbox.stop()
        finally:
            sandbox.remove()
    return status


def main(project: str = "", *words: str) -> int:
    if project == "--prune":
        return prune()
    if "--" not in words:
        sys.exit(__doc__)
    end = words.index("--")
    try:
        return work_on_copy(project, list(words[:end]), list(words[end + 1 :]))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"backend: {error}")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
