"""The user's store as tests see it: changed through `agentvm-kvm image`, read with e2fsprogs."""

import json
import os
import re
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.harness.product import Agentvm, Argument


@dataclass
class Node:
    inode: int
    mode: int
    uid: int
    gid: int


class Image:
    """A stored image, which e2fsck has found clean."""

    def __init__(self, directory: Path):
        self.root = directory / "root.ext4"
        self.record = json.loads((directory / "image.json").read_text())
        self.digest: str = self.record["digest"]
        check = subprocess.run(["e2fsck", "-fn", self.root], capture_output=True, text=True)
        assert check.returncode == 0 and "? no" not in check.stdout, check.stdout

    def ask(self, request: str) -> bytes:
        return subprocess.run(
            ["debugfs", "-R", request, self.root], capture_output=True, check=True
        ).stdout

    def read(self, path: str) -> bytes:
        return self.ask(f'cat "{path}"')

    def stat(self, path: str) -> str:
        return os.fsdecode(self.ask(f'stat "{path}"'))

    def xattr(self, path: str, name: str) -> bytes:
        return self.ask(f'ea_get -f /dev/stdout "{path}" {name}')

    def list(self, path: str = "") -> dict[str, Node]:
        rows = re.findall(
            r"^/(\d+)/(\d+)/(-?\d+)/(-?\d+)/([^/]+)/",
            os.fsdecode(self.ask(f'ls -p "{path}/"')),
            re.M,
        )
        return {
            name: Node(int(inode), int(mode, 8), int(uid) % 2**32, int(gid) % 2**32)
            for inode, mode, uid, gid, name in rows
            if name not in (".", "..", "lost+found")
        }

    def tree(self, path: str = "") -> dict[str, Node]:
        found = {}
        for name, node in self.list(path).items():
            found[f"{path}/{name}".lstrip("/")] = node
            if stat.S_ISDIR(node.mode):
                found |= self.tree(f"{path}/{name}")
        return found


class Store:
    def __init__(self, agentvm: Agentvm):
        agentvm.unshare_base()
        self.agentvm = agentvm
        self.path = agentvm.home / "data/images"

    def ask(self, command: str, *args: Argument, **options: Any) -> Any:
        answer = json.loads(self.agentvm.run("image", command, "--json", *args, **options).stdout)
        if command == "list":  # without the earlier builds of `base` that this checkout has kept
            return [row for row in answer if row["names"] or not row["built-in"]]
        return answer

    def image(self, digest: str) -> Image:
        return Image(self.path / digest.replace(":", "/"))

    def pull(self, reference: str, **options: Any) -> Image:
        return self.image(self.ask("pull", reference, **options)["digest"])

    def add(self, source: Path | bytes, name: str = "test") -> Image:
        return self.image(self.ask("import", self.as_path(source), name)["digest"])

    def as_path(self, source: Path | bytes) -> Path:
        if isinstance(source, Path):
            return source
        (self.agentvm.cwd / "root.tar").write_bytes(source)
        return self.agentvm.cwd / "root.tar"

    def names(self) -> dict[str, str]:
        """The digests of the user's own images, by name."""
        rows = [row for row in self.ask("list") if not row["built-in"]]
        return {name: row["digest"] for row in rows for name in row["names"]}

    def contents(self) -> set[Path]:
        return set(self.path.glob("*/*"))

    def refuses(self, *args: Argument, **options: Any) -> str:
        """The one line of an `image` command that fails and changes nothing."""
        before = self.contents()
        done = self.agentvm.run("image", args[0], "--quiet", *args[1:], check=False, **options)
        assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (125, b"", 1), done
        assert self.contents() == before
        return done.stderr.decode()

    def refuses_import(self, source: Path | bytes, **options: Any) -> str:
        return self.refuses("import", self.as_path(source), "test", **options)
