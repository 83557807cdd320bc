"""How `base` is made, with stand-ins for mmdebstrap, apt and the registry."""

import subprocess

import pytest

from tests.harness.host import BUILD, CHECKOUT
from tests.images.make import Layout, busybox, file, tar
from tests.images.registries import StandIn
from tests.images.store import Image

# mmdebstrap's root is the list of its arguments, and this machine has a mirror of its own.
STAND_INS = {
    "mmdebstrap": 'cd "$HOME"; printf "%s\\n" "$@" >arguments; tar -c arguments',
    "apt-get": '. /etc/os-release; echo "Debian|http://mirror.test/debian/|$VERSION_CODENAME"',
}


def make_base(agentvm, directory, *args, **env):
    for program in ["agentvm-kvm", "agentvm-image"]:
        (directory / program).symlink_to(BUILD / program)
    command = [CHECKOUT / "image/make-base", directory, directory / "images", *args]
    subprocess.run(command, env=agentvm.env | {"HOME": str(directory)} | env, check=True)
    return Image(directory / "images/names/base:latest")


@pytest.mark.parametrize("audience, has_mirror", [([], True), (["--public"], False)])
def test_sources_name_their_keys_and_a_mirror_stays_here(agentvm, tmp_path, audience, has_mirror):
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    base = make_base(agentvm, tmp_path, *audience, PATH=f"{tmp_path}:{agentvm.env['PATH']}")
    arguments = base.read("arguments").decode().splitlines()
    sources = [line for line in arguments if line.startswith("deb ")]
    assert sources and all("debian-archive-keyring" in line for line in sources)
    assert "--mode=unshare" in arguments
    assert ("mirror.test" in str(arguments)) == ("mirror.test" in str(base.record)) == has_mirror


def test_base_is_made_from_an_oci_image(agentvm, tmp_path):
    apt = file("bin/apt-get", b'#!/bin/sh\necho "$@" >>/apt.log\n', mode=0o755)
    layout = Layout(tmp_path / "debian")
    git = file("bin/git", b"#!/bin/sh\n", mode=0o755)
    layout.tag(layout.image([tar(*busybox(), apt, git, file("etc/apt/apt.conf.d/docker"))]))
    with StandIn(layout) as registry:
        base = make_base(agentvm, tmp_path, BASE_FROM=f"{registry.address}/debian")
    update, install = base.read("apt.log").decode().splitlines()
    assert update == "update" and {"install", "git", "python3-venv"} < set(install.split())
    assert "LANG=C.UTF-8" in base.record["config"]["Env"]
