"""A runner from a registry that needs a password, with the real Node and npm."""

import base64
import json
import re
import secrets
import subprocess

import pytest

from tests.agents import mirrors
from tests.agents.parts import INSTALL_S, busybox_root, describe_runner, settle_in
from tests.harness.kept import destroy_all
from tests.harness.search import guest_holds
from tests.harness.world import SHARED
from tests.images.make import file, tar

PASSWORD = f"p@ss{secrets.token_hex(16)}"
BASIC = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
REGISTRY = "//private.test/npm/"
LOGINS = [
    f"registry=https:{REGISTRY}\n//private.test/:_authToken=${{NPM_TOKEN}}",
    f"registry=https://me:{PASSWORD.replace('@', '%40')}@private.test/npm",
]


class Private(mirrors.Mirror):
    version = "1.0.0"

    def do_GET(self):
        manifest = {"name": "tool", "version": self.version, "bin": {"tool": "tool"}}
        if self.path.endswith(".tgz"):
            program = file("package/tool", f"#!/bin/sh\necho {self.version}".encode(), mode=0o755)
            body = tar(file("package/package.json", json.dumps(manifest).encode()), program)
        else:
            manifest["dist"] = {"tarball": f"https:{REGISTRY}tool-{self.version}.tgz"}
            versions = {"dist-tags": {"latest": self.version}, "versions": {self.version: manifest}}
            body = json.dumps({"name": "tool", **versions}).encode()
        is_known = self.headers["Authorization"] in (f"Bearer {PASSWORD}", f"Basic {BASIC}")
        self.begin(200 if is_known else 401, len(body) * is_known)
        self.wfile.write(body * is_known)


@pytest.fixture
def user(world, agentvm):
    world.adopt(agentvm)
    agentvm.user = settle_in(agentvm, "1G")
    yield agentvm
    destroy_all(agentvm)


def root_with_node(path):
    """It takes a fraction of the time that `base` takes to export."""
    root = busybox_root(path).with_suffix(".root")
    (release,) = mirrors.PACKAGES.glob("node/*.tar.gz")
    (root / "usr/local").mkdir(parents=True)
    (root / "usr/bin").symlink_to("../bin")
    subprocess.run(
        ["tar", "-xf", release, "--strip-components=1", "-C", root / "usr/local"], check=True
    )
    needed = subprocess.check_output(["ldd", root / "usr/local/bin/node"], text=True)
    libraries = [name for name in re.findall(r"(/\S+) \(", needed) if str(root) not in name]
    subprocess.run(["cp", "--parents", *libraries, root], check=True)
    subprocess.run(["tar", "-cf", path, "-C", root, "."], check=True)
    return path


def test_a_login_works_for_an_installation_and_an_update_and_stays_out(world, user):
    tls, certificate = world.certify("private.test")
    mirrors.name_in(world, SHARED, {"private.test"})
    world.remote.serve(world.remote.listen(SHARED, 443), Private, tls)
    image = root_with_node(user.user / "node.tar")
    describe_runner(user, "tool", "package = tool@latest\ncommand = tool\n")

    for number, login in enumerate(LOGINS, 1):
        Private.version = f"{number}.0.0"
        (user.user / ".npmrc").write_text(f"cafile={certificate}\n{login}\n")
        options = {"env": {"NPM_TOKEN": PASSWORD}, "timeout": INSTALL_S}
        result = user.run("agent", "tool", "--image", image, "--update", **options)
        assert result.stdout.decode().strip() == Private.version

    assert "secret" not in json.loads(user.run("status", "--json").stdout)["options"]
    assert not guest_holds(user, PASSWORD[4:]) and not guest_holds(user, BASIC)
    images = list(user.home.glob("data/images/names/localhost+agent*/root.ext4"))
    search = ["grep", "-qF", f"-e{PASSWORD[4:]}", f"-e{BASIC}", *images]
    assert images and subprocess.run(search).returncode == 1
