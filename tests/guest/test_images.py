"""Images as a guest sees them, `image export` and `cp`."""

import os
import random
import struct
import subprocess
from pathlib import Path

import pytest

from tests.harness.product import PROGRAM
from tests.images.make import Layout, directory, file, members_of, symlink, tar, xattrs
from tests.images.registries import StandIn
from tests.images.store import Store

BUSYBOX = Path("/bin/busybox").read_bytes()
CAPABILITY = struct.pack("<5I", 0x2000001, 1 << 13, 0, 0, 0)
MANY = [f"{i}é".rjust(250, "n") for i in range(300)]
IMAGE_HOSTS = b"192.0.2.1 builder\n"
CONFIG = {"Env": ["PATH=/bin", "FROM=image"], "User": "app", "WorkingDir": "/srv"}
ROOT = tar(
    file("bin/busybox", BUSYBOX, mode=0o755),
    symlink("bin/sh", "busybox"),
    file("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:70000:50::/home/app:/bin/sh\n"),
    file("etc/group", b"staff:x:50:\nextra:x:60:app\n"),
    directory("srv", uid=70000),
    file("ping", b"x", uid=4_000_000_000, pax_headers=xattrs({"security.capability": CAPABILITY})),
    file("doomed"),
    file("etc/hosts", IMAGE_HOSTS),
    symlink("etc/resolv.conf", "../run/absent"),
    directory("run/app", uid=70000, mode=0o750),
    file("run/app/state", b"baked", uid=70000),
    symlink("run/link", "app/state"),
    *(file(f"many/{name}") for name in MANY),
)


@pytest.fixture(scope="module")
def box(module_agentvm, tmp_path_factory):
    """A running sandbox on an image that was pulled for it, from a registry that is gone."""
    layout = Layout(tmp_path_factory.mktemp("image") / "layout")
    layout.tag(layout.image([ROOT], config=CONFIG))
    shared = tmp_path_factory.mktemp("shared")
    (shared / "secret").touch()
    with StandIn(layout) as registry:
        image = f"{registry.address}/app"
        module_agentvm.run(
            "create", "box", "--image", image, "--mount", f"{shared}:/shared", "--cpus=1"
        )
        module_agentvm.run("start", "box")
    yield module_agentvm
    module_agentvm.run("destroy", "--force", "box")


def shell(box, script, *flags):
    return box.run("exec", "box", *flags, "--", "sh", "-ec", script).stdout.decode()


def test_the_images_config_applies(box):
    assert (
        shell(box, "echo $FROM $HOME $PWD $(id -u) $(id -G)")
        == "image /home/app /srv 70000 50 60\n"
    )


def test_what_the_image_has_in_run_is_there(box):
    said = shell(box, "cat /run/link; touch /run/app/pid; stat -c ' %u %a' /run/app")
    assert said == "baked 70000 750\n"


def test_the_kernel_finds_every_name_through_the_index(box):
    assert shell(box, "cd /many; stat -c %n *").split() == sorted(MANY)


def test_a_tree_goes_in_and_comes_back(box, tmp_path):
    tree = tmp_path / "a:tree"
    (tree / "名前 \udcff").mkdir(parents=True)
    (tree / "名前 \udcff/big").write_bytes(random.Random(0).randbytes(3 << 20))
    (tree / "link").symlink_to("nowhere")
    box.run("cp", tree, "box:/etc")
    assert shell(box, "stat -c %u:%g /etc/a:tree/*/big") == "70000:50\n"
    box.run("cp", "box:/etc/a:tree", tmp_path / "back")
    subprocess.run(["diff", "-r", "--no-dereference", tree, tmp_path / "back"], check=True)


def test_the_guests_paths_are_relative_and_may_be_links(box):
    shell(box, "echo hello >/srv/real; ln -s real /srv/link")
    box.run("cp", "--name", "box", ":link", ".")
    assert (box.cwd / "link").read_text() == "hello\n"


@pytest.mark.parametrize(
    "source, destination, cause",
    [
        ("box:/missing", ".", "box: cannot read /missing: No such file"),
        ("missing", "box:/", "cannot read missing: No such file"),
        ("/bin/busybox", "box:/missing/x", "box: cannot write /missing/x: No such file"),
        ("box:/bin", "missing/x", "cannot write missing/x: No such file"),
        ("box:/dev/null", ".", "would be a device"),
        ("a", "b", "NAME:PATH"),
        ("other:/a", "b", "other"),
    ],
)
def test_a_bad_copy_gets_one_line(box, source, destination, cause):
    done = box.run("cp", source, destination, check=False)
    assert (done.returncode, done.stderr.count(b"\n")) == (125, 1) and cause in done.stderr.decode()


def test_a_stopped_sandbox_is_exported_and_becomes_an_image(box):
    shell(box, "rm /doomed; echo baked >/tool; ln /tool /same; chmod 4750 /tool", "-u", "root")
    box.run("stop", "box")
    box.run("image", "export", "box", "-o", "baked.tar")
    assert b'"stopped"' in box.run("status", "--json", "box").stdout
    members = members_of((box.cwd / "baked.tar").read_bytes())
    in_image = {f"./{name}" for name in members_of(ROOT)} | {".", "./bin", "./etc", "./many"}
    ours = {name for name in set(members) - in_image if not name.startswith(("./etc/a:", "./srv/"))}
    assert ours == {"./tool", "./same", "./run", ".agentvm-image-config.json"}
    assert "./doomed" not in members and members["./etc/hosts"].size == len(IMAGE_HOSTS)

    image = Store(box).add(box.cwd / "baked.tar", "baked")
    top = image.list()
    assert (top["tool"].mode, top["tool"].inode) == (0o104750, top["same"].inode)
    assert (top["ping"].uid, image.xattr("ping", "security.capability")) == (
        4_000_000_000,
        CAPABILITY,
    )
    assert image.record["config"] == CONFIG and not any(name.startswith(".") for name in top)

    script = "echo $FROM; cat /tool; df -m /"
    lines = box.run(
        "--image=baked.tar", "--disk=100M", "--cpus=1", "-u0", "--", "sh", "-c", script
    ).stdout.split(b"\n")
    assert lines[:2] == [b"image", b"baked"] and 90 < int(lines[3].split()[1]) <= 100
    Store(box).ask("prune", "--all")
    assert [row["sandboxes"] for row in Store(box).ask("list")] == [[], ["box"]]


def test_a_full_disk_leaves_no_half_made_image(agentvm, tmp_path):
    (tmp_path / "root.tar").write_bytes(tar(file("noise", os.urandom(2 << 20))))
    script = """mount -t tmpfs -o size=1m small "$AGENTVM_HOME"
        "$0" image import root.tar test 2>&1; find "$AGENTVM_HOME" -mindepth 4"""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, PROGRAM]
    output = subprocess.run(command, env=agentvm.env, cwd=tmp_path, stdout=subprocess.PIPE).stdout
    assert output.endswith(b"cannot write the image: No space left on device\n")
