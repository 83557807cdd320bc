"""`make install` and `make deb` from a fresh clone, and `base` where there is no mmdebstrap."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.host import BUILD, CHECKOUT
from tests.images.make import Layout, file, symlink, tar
from tests.images.registries import StandIn
from tests.images.store import Image

GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost"]
MAIN_JOB = ["--workspace", ".", "--", "sh", "-c", "git log -1 && python3 -m unittest"]
BUSYBOX = [
    file("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
    symlink("bin/sh", "busybox"),
]


def run(*command, **options):
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def commit_all(directory):
    run(*GIT, "init", cwd=directory)
    run(*GIT, "add", ".", cwd=directory)
    run(*GIT, "commit", "-m", "The only commit", cwd=directory)


def without_outputs(directory, names):
    return {".git", "node_modules", "build"} if Path(directory) == CHECKOUT else {"node_modules"}


def make(clone, *args):
    """The kernel and `base` are taken as they are: making them needs minutes, and a network."""
    kept = ["-o", "build/vmlinux", "-o", "build/images/names/base:latest"]
    run("make", f"-j{os.cpu_count()}", "CFLAGS=-O0", *kept, *args, cwd=clone, umask=0o077)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A directory with an installation and a package, each in an old and a new edition.

    The new `base` is only busybox. The clone that made them is gone.
    """
    top = tmp_path_factory.mktemp("packaging")
    shutil.copytree(CHECKOUT, top / "origin", ignore=without_outputs)
    commit_all(top / "origin")
    run(*GIT, "clone", f"file://{top}/origin", top / "clone")
    images = top / "clone/build/images"
    images.mkdir(parents=True)
    for part in ["vmlinux", "images/names", "images/sha256"]:
        (top / "clone/build" / part).symlink_to(BUILD / part)
    # make still needs every source and header of these to be in the clone.
    shutil.copytree(BUILD / "obj", top / "clone/build/obj", copy_function=shutil.copy)
    make(top / "clone", "deb", f"DEB={top}/old.deb")
    make(top / "clone", "install", f"PREFIX={top}/old prefix")

    for part in ["names", "sha256"]:
        (images / part).unlink()
    (top / "small.tar").write_bytes(tar(*BUSYBOX))
    digest = run(BUILD / "agentvm-image", "make-base", images, top / "small.tar", "{}")
    (images / "names/base:latest").symlink_to("../" + digest.strip().replace(":", "/"))
    make(top / "clone", "deb", f"DEB={top}/new.deb")
    (top / "clone").rename(top / "moved")
    yield top
    shutil.rmtree(top)


def as_stranger(agentvm, prefix, *command):
    """As on another machine: there is no checkout, and the installation cannot be written."""
    script = """
        mount -t tmpfs gone "$1"; mount --bind -o ro "$2" "$2"; shift 2
        exec setpriv --inh-caps=-all --ambient-caps=-all "$@" """
    namespaces = ["unshare", "--map-current-user", "--keep-caps", "--mount"]
    words = [*namespaces, "sh", "-ec", script, "sh", CHECKOUT, prefix, *command]
    return run(*words, env=agentvm.env, cwd=agentvm.cwd)


def check_embedding(agentvm, prefix):
    """The C example finds the programs with nothing on PATH if shared, and by it if static."""
    shutil.copy(CHECKOUT / "examples/run_script.c", agentvm.cwd)
    (agentvm.cwd / "script.py").write_text("print(6 * 7)")
    script = """
        export PKG_CONFIG_PATH=$0/lib/pkgconfig
        eval "cc run_script.c -o shared $(pkg-config --cflags --libs agentvm)"
        eval "cc run_script.c -o static -static $(pkg-config --static --cflags --libs agentvm)"
        LD_LIBRARY_PATH=$0/lib ./shared script.py
        PATH=$0/bin:$PATH ./static script.py
        npm install --offline --silent --prefix . --install-links "$0/share/agentvm-kvm/node"
        node -p 'require("agentvm-kvm").AgentVM.name'"""
    assert as_stranger(agentvm, prefix, "sh", "-ec", script, prefix) == "42\n42\nAgentVM\n"


def check_installation(agentvm, prefix, upgrade):
    """It runs the main job, and after `upgrade` a kept sandbox still has its image."""

    def installed(*args):
        return as_stranger(agentvm, prefix, prefix / "bin/agentvm-kvm", *args)

    for path in [prefix, *prefix.rglob("*")]:
        owners, others = path.stat().st_mode >> 6 & 5, path.stat().st_mode & 7
        assert others == owners, f"another user needs {path} too"
    assert (prefix / "share/bash-completion/completions/agentvm-kvm").exists()
    assert list(prefix.glob("share/man/man1/agentvm-kvm.1*")) and list(
        prefix.glob("share/zsh/*/_*")
    )

    (agentvm.cwd / "test_it.py").write_text(
        "import unittest\nclass It(unittest.TestCase):\n def test(self): self.assertTrue(1)\n"
    )
    commit_all(agentvm.cwd)
    installed("create", "kept")
    upgrade()
    assert installed("-q", "--", "sh", "-c", "command -v git || echo new") == "new\n"
    try:
        output = installed("--name", "kept", *MAIN_JOB)
    finally:
        installed("destroy", "--force", "kept")
    assert "The only commit" in output and "Ran 1 test" in output


def test_make_install_upgrades_and_uninstalls(agentvm, made):
    prefix = made / "old prefix"
    check_embedding(agentvm, prefix)
    check_installation(agentvm, prefix, lambda: make(made / "moved", "install", f"PREFIX={prefix}"))
    make(made / "moved", "uninstall", f"PREFIX={prefix}")
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []


def test_the_package_installs_upgrades_and_goes(agentvm, made):
    root = made / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = [
        "dpkg",
        f"--root={root}",
        "--log=/dev/null",
        "--force-not-root,script-chrootless,depends",
    ]
    assert "libarchive" in run("dpkg-deb", "--field", made / "old.deb", "Depends")
    run(*dpkg, "--install", made / "old.deb")
    check_installation(agentvm, root / "usr", lambda: run(*dpkg, "--install", made / "new.deb"))
    run(*dpkg, "--remove", "agentvm-kvm")
    assert not (root / "usr").exists()


def test_base_is_made_from_an_oci_image(agentvm, tmp_path):
    apt = file("bin/apt-get", b'#!/bin/sh\necho "$@" >>/apt.log\n', mode=0o755)
    layout = Layout(tmp_path / "debian")
    layout.tag(layout.image([tar(*BUSYBOX, apt, file("etc/apt/apt.conf.d/docker"))]))
    for program in ["agentvm-kvm", "agentvm-image"]:
        (tmp_path / program).symlink_to(BUILD / program)
    with StandIn(layout) as registry:
        env = {"BASE_FROM": f"{registry.address}/debian", "XDG_CACHE_HOME": str(tmp_path)}
        run(CHECKOUT / "image/make-base", tmp_path, env=agentvm.env | env)
    base = Image(tmp_path / "images/names/base:latest")
    update, install = base.read("apt.log").decode().splitlines()
    assert update == "update" and {"install", "git", "python3-venv"} < set(install.split())
    assert "LANG=C.UTF-8" in base.record["config"]["Env"]
