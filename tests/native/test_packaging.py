"""`make install`, `deb` and `dist` from a fresh clone."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.host import BUILD, CHECKOUT
from tests.images.make import busybox, tar

GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost"]
MAIN_JOB = ["--workspace", ".", "--", "sh", "-c", "git log -1 && python3 -m unittest"]
STORES = ["images", "public-images"]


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
    kept = ["-obuild/vmlinux", *(f"-obuild/{store}/names/base:latest" for store in STORES)]
    run("make", f"-j{os.cpu_count()}", "CFLAGS=-O0", *kept, *args, cwd=clone, umask=0o077)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A directory with an installation and a package of an old edition, and a package and an
    archive of a new one, whose `base` is only busybox. The clone that made them is gone.
    """
    top = tmp_path_factory.mktemp("packaging")
    shutil.copytree(CHECKOUT, top / "origin", ignore=without_outputs)
    commit_all(top / "origin")
    run(*GIT, "clone", f"file://{top}/origin", top / "clone")
    images = top / "clone/build/images"
    images.mkdir(parents=True)
    (top / "clone/build/public-images").symlink_to("images")
    for part in ["vmlinux", "images/names", "images/sha256"]:
        (top / "clone/build" / part).symlink_to(BUILD / part)
    # make still needs every source and header of these to be in the clone.
    shutil.copytree(BUILD / "obj", top / "clone/build/obj", copy_function=shutil.copy)
    make(top / "clone", "deb", f"DEB={top}/old.deb")
    make(top / "clone", "install", f"PREFIX={top}/old prefix")

    for part in ["names", "sha256"]:
        (images / part).unlink()
    (top / "small.tar").write_bytes(tar(*busybox()))
    digest = run(BUILD / "agentvm-image", "make-base", images, top / "small.tar", "{}")
    (images / "names/base:latest").symlink_to("../" + digest.strip().replace(":", "/"))
    make(top / "clone", "deb", f"DEB={top}/new.deb", "dist", f"DIST={top}/new.tar.gz")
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
    """It runs the main job, and `upgrade` takes the old `base` but not a kept sandbox's image."""

    def installed(*args):
        return as_stranger(agentvm, prefix, prefix / "bin/agentvm-kvm", *args)

    for path in [prefix, *prefix.rglob("*")]:
        owners, others = path.stat().st_mode >> 6 & 5, path.stat().st_mode & 7
        assert others == owners, f"another user needs {path} too"
    assert "version" in as_stranger(agentvm, prefix, prefix / "bin/agentvm-oci", "--version")
    assert (prefix / "share/bash-completion/completions/agentvm-kvm").exists()
    assert list(prefix.glob("share/man/man1/agentvm-kvm.1*")) and list(
        prefix.glob("share/zsh/*/_*")
    )

    (agentvm.cwd / "test_it.py").write_text(
        "import unittest\nclass It(unittest.TestCase):\n def test(self): self.assertTrue(1)\n"
    )
    commit_all(agentvm.cwd)
    agentvm.unshare_base()
    installed("create", "kept")
    assert installed("image", "list").count("kept") == 1
    upgrade()
    assert len(list(prefix.glob("lib/agentvm-kvm/images/sha256/*"))) == 1
    assert installed("-q", "--", "sh", "-c", "command -v git || echo new") == "new\n"
    try:
        output = installed("--name", "kept", *MAIN_JOB)
    finally:
        installed("destroy", "--force", "kept")
    assert "The only commit" in output and "Ran 1 test" in output
    installed("image", "prune")
    assert not list(agentvm.home.glob("data/images/sha256/*"))


def test_make_install_upgrades_and_uninstalls(agentvm, made):
    prefix = made / "old prefix"
    check_embedding(agentvm, prefix)
    check_installation(agentvm, prefix, lambda: make(made / "moved", "install", f"PREFIX={prefix}"))
    make(made / "moved", "uninstall", f"PREFIX={prefix}")
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []


def test_the_package_installs_upgrades_and_goes(agentvm, made):
    root = made / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["unshare", "--map-root-user"]  # it gives each file to root, who must be mapped
    dpkg += ["dpkg", f"--root={root}", "--log=/dev/null", "--force-script-chrootless,depends"]
    assert "libarchive" in run("dpkg-deb", "--field", made / "old.deb", "Depends")
    run(*dpkg, "--install", made / "old.deb")
    check_installation(agentvm, root / "usr", lambda: run(*dpkg, "--install", made / "new.deb"))
    run(*dpkg, "--remove", "agentvm-kvm")
    assert not (root / "usr").exists()


def unpack_release(made, directory):
    directory.mkdir()
    run("tar", "-xf", made / "new.tar.gz", "-C", directory)
    (release,) = directory.iterdir()
    return release


def test_a_kept_sandbox_outlives_the_release_that_made_it(kept, made, tmp_path):
    release = unpack_release(made, tmp_path / "any where")
    as_stranger(kept, release, release / "bin/agentvm-kvm", "create", "kept")
    shutil.rmtree(release)
    assert kept.run("--name", "kept", "--", "/bin/busybox", "ls", "/bin").stdout == b"busybox\nsh\n"


def test_the_release_loads_no_library_of_the_hosts(agentvm, made, tmp_path):
    release = unpack_release(made, tmp_path / "any where")
    for helper in ["agentvm-image", "agentvm-keys", "agentvm-proxy"]:
        command = [release / "lib/agentvm-kvm" / helper]
        log = subprocess.run(command, env={"LD_DEBUG": "libs"}, capture_output=True, text=True)
        loaded = re.findall(r"calling init: (.*)", log.stderr.partition("control: /bin/sh")[2])
        assert loaded and all(Path(path).is_relative_to(release) for path in loaded), loaded
    env = {"PKG_CONFIG_PATH": str(release / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "agentvm", env=env)
    assert Path(shlex.split(flags)[0].removeprefix("-I"), "agentvm.h").exists()


def test_what_leaves_the_machine_names_no_path_of_it(made, tmp_path):
    unpack_release(made, tmp_path / "release")
    run("dpkg-deb", "--extract", made / "new.deb", tmp_path / "deb")
    paths = [f"--regexp={path}/" for path in [CHECKOUT, made]]
    found = subprocess.run(["grep", "-rlF", *paths, tmp_path], capture_output=True, text=True)
    assert (found.returncode, found.stdout) == (1, "")


def test_the_images_of_the_first_release_are_never_removed(made, tmp_path):
    earlier = tmp_path / "lib/agentvm-kvm/images/sha256" / ("0" * 64) / "root.ext4"
    earlier.parent.mkdir(parents=True)
    earlier.touch()
    make(made / "moved", "install", f"PREFIX={tmp_path}")
    make(made / "moved", "uninstall", f"PREFIX={tmp_path}")
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == [earlier]
