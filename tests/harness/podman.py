"""Podman with both runtimes, for root or for a user. It sets up the machine, so only in the lab."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from tests.harness.bundles import RUNTIME, SEARCH_PATH, make_root
from tests.harness.host import SYSTEM_PATH
from tests.harness.wait import PATIENCE_S

IMAGE = "localhost/tiny"
USER = 1000  # the lab's
SETTINGS = f"""
[engine]
runtime = "agentvm"
cgroup_manager = "cgroupfs"
events_logger = "none"
infra_image = "{IMAGE}"
[engine.runtimes]
agentvm = ["{RUNTIME}"]
[network]
network_backend = "netavark"
"""


def require_lab() -> None:
    assert Path("/lab/job").exists() and os.geteuid() == 0, "engines run only as the lab's root"


def pack_image(directory: Path) -> Path:
    """A root tarball, with a second name for a file, as real images have."""
    make_root(root := directory / "image")
    (root / "etc/linked").write_text("old\n")
    os.link(root / "etc/linked", root / "etc/twin")
    os.chown(root / "home/user", 1001, 1001)
    subprocess.run(["tar", "-cf", directory / "image.tar", "-C", root, "."], check=True)
    return directory / "image.tar"


def allow_user(directory: Path) -> None:
    """Further ids, and the programs that map them: the lab's /usr honours no set-id bit."""
    for name in "subuid", "subgid":
        Path("/etc", name).write_text("lab:100000:65536\n")
    for name in "newuidmap", "newgidmap":
        Path(shutil.copy(f"/usr/bin/{name}", directory)).chmod(0o4755)


class Podman:
    def __init__(self, directory: Path, rootless: bool = False, patience: float = 3 * PATIENCE_S):
        require_lab()
        # As under systemd. With an id map, Podman unmounts from a mount namespace of its own.
        subprocess.run(["mount", "--make-rshared", "/"], check=True)
        self.patience = patience
        self.directory, self.user = directory, USER if rootless else 0
        self.env = {"PATH": f"{directory}:{SYSTEM_PATH}", "HOME": str(directory / "home")}
        self.env["CONTAINERS_CONF"] = str(directory / "containers.conf")
        (directory / "containers.conf").write_text(SETTINGS)
        Path("/etc/containers").mkdir(exist_ok=True)
        Path("/etc/containers/policy.json").write_text(
            '{"default": [{"type": "insecureAcceptAnything"}]}'
        )
        for place in directory, directory / "home", directory / "run":
            place.mkdir(0o700, exist_ok=True)
            os.chown(place, self.user, self.user)
        if rootless:
            allow_user(directory)
            self.env["XDG_RUNTIME_DIR"] = str(directory / "run")
        self.prefix = ["podman", "--storage-driver=overlay"]
        self(
            "import",
            f"--change=ENV=PATH={SEARCH_PATH}",
            "--change=CMD=sh",
            pack_image(directory),
            IMAGE,
        )

    def popen(self, *words: Path | str, **options: Any) -> subprocess.Popen[Any]:
        options |= {"user": self.user, "group": self.user, "extra_groups": []}
        return subprocess.Popen([*self.prefix, *words], env=self.env, cwd=self.directory, **options)

    def attempt(self, *words: Path | str, input: str = "") -> tuple[int, str, str]:
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = self.popen(*words, text=True, **pipes)
        output, complaints = process.communicate(input, self.patience)
        return process.returncode, output, complaints

    def __call__(self, *words: Path | str, input: str = "") -> str:
        status, output, complaints = self.attempt(*words, input=input)
        assert status == 0, f"{words} gave {status}: {output} {complaints}"
        return output

    def inspect(self, name: str) -> Any:
        return json.loads(self("inspect", name))[0]

    def new_directory(self, name: str) -> Path:
        (made := self.directory / name).mkdir()
        os.chown(made, self.user, self.user)
        return made
