"""setup/install where the package manager is dnf or pacman, played by scripts that take notes."""

import os
import shutil
import subprocess

import pytest

from tests.harness.host import CHECKOUT

# How each installs, and its name for libext2fs.
MANAGERS = {
    "dnf": ("dnf -y install", "e2fsprogs-devel"),
    "pacman": ("pacman -S --needed --noconfirm", "e2fsprogs"),
}


def set_up(tmp_path, manager, installed, *kinds):
    """Packages that match the shell pattern `installed` are there already."""
    for tool in ["dirname", "sed", "xargs", "echo", "sort", "awk"]:
        os.symlink(shutil.which(tool), tmp_path / tool)
    query = f'for last; do :; done; case "$last" in {installed}) ;; *) exit 1 ;; esac'
    for name, script in {manager: query, "rpm": query, "sudo": 'echo "sudo $*"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    command = [CHECKOUT / "setup/install", *kinds]
    return subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)


@pytest.mark.parametrize("manager", MANAGERS)
def test_missing_packages_are_named_and_installed(tmp_path, manager):
    install, ext2fs = MANAGERS[manager]
    done = set_up(tmp_path, manager, "gcc")
    assert done.returncode == 0, done.stderr
    notice, command = done.stderr.splitlines()
    packages = notice.removeprefix("setup: installing ")
    assert command == f"sudo {install} {packages}"
    assert ext2fs in packages.split() and not {"gcc", "-", "mmdebstrap"} & set(packages.split())


@pytest.mark.parametrize("manager", MANAGERS)
def test_nothing_is_done_when_nothing_is_missing(tmp_path, manager):
    done = set_up(tmp_path, manager, "*")
    assert (done.returncode, done.stderr) == (0, "")


def test_the_tests_need_apt(tmp_path):
    done = set_up(tmp_path, "dnf", "*", "build", "test")
    assert done.returncode == 1 and "Debian's or Ubuntu's" in done.stderr
