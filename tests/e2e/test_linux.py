"""What software expects of Debian's kernel, or of Docker's containers, in one sandbox."""

import re
import shutil
import struct

import pytest

from tests.harness.host import BUILD
from tests.harness.kept import SMALL, refusal, shell
from tests.harness.wait import PATIENCE_S


def i386_program(status):
    """An ELF header, one segment, and the system call exit."""
    code = b"\xb8\1\0\0\0" + b"\xbb" + struct.pack("<I", status) + b"\xcd\x80"
    base, size = 0x8048000, 52 + 32 + len(code)
    header = struct.pack("<HHIIIIIHHH6x", 2, 3, 1, base + 84, 52, 0, 0, 52, 32, 1)
    segment = struct.pack("<8I", 1, 0, base, base, size, size, 5, 4096)
    return b"\x7fELF\1\1\1" + bytes(9) + header + segment + code


@pytest.fixture(scope="module")
def box(module_agentvm):
    shutil.copy(BUILD / "linux-probe", module_agentvm.cwd)
    (module_agentvm.cwd / "i386").write_bytes(i386_program(32))
    (module_agentvm.cwd / "i386").chmod(0o755)
    module_agentvm.run("--name=box", "--workspace=.", "--nested", *SMALL, "--", "true")
    yield module_agentvm
    module_agentvm.run("destroy", "--force", "box")


LOOP = "truncate -s 8M /tmp/disk; loop=$(losetup --find --show /tmp/disk)"
AS_ROOT = {
    "./linux-probe fanotify": "opened",
    "./i386 || echo $?": "32",
    f"{LOOP}; mkswap -q $loop; swapon $loop; grep -c loop /proc/swaps; swapoff $loop": "1",
    "grep -owE 'squashfs|vfat|iso9660' /proc/filesystems | sort": "iso9660 squashfs vfat",
    "ip link add v type vxlan id 1 dstport 4789; tc qdisc add dev v root netem loss 5%;"
    "tc qdisc show dev v | grep -o 'loss 5%'": "loss 5%",
    "mount -t cgroup -o cpu cgroup /mnt || grep -ow cpu /sys/fs/cgroup/cgroup.controllers": "cpu",
    "sed -i s/127.0.1.1/127.0.1.2/ /etc/hosts /etc/resolv.conf; getent hosts box": "127.0.1.2 box",
}
AS_ANYONE = {
    "./linux-probe landlock": "confined",
    "./linux-probe port-80": "bound",
    "./linux-probe vm": "42",
    "exec 3<>/dev/fuse 4<>/dev/net/tun; echo opened": "opened",
    "cd /proc/sys/fs/inotify; cat max_user_watches max_user_instances": "1048576 8192",
    "grep -c ^rchar /proc/self/io; zgrep -c CONFIG_MEMCG=y /proc/config.gz": "1 1",
    "getent hosts app.localhost": "127.0.0.1 app.localhost",
}


@pytest.mark.parametrize("script", AS_ROOT)
def test_root_can(box, script):
    assert shell(box, "box", f"set -e; {script}").decode().split() == AS_ROOT[script].split()


@pytest.mark.parametrize("script", AS_ANYONE)
def test_any_user_can(box, script):
    said = box.run("exec", "box", "--user=nobody", "--", "sh", "-ec", script).stdout
    assert said.decode().split() == AS_ANYONE[script].split()


def test_a_guest_is_saved_only_while_no_machine_runs_inside_it(box):
    inner = box.popen("exec", "box", "--", "./linux-probe", "vm")
    assert inner.stdout.readline() == b"42\n"
    assert "a virtual machine is running inside" in refusal(box, "suspend", "box")
    inner.communicate(timeout=PATIENCE_S)
    assert inner.returncode == 0
    shell(box, "box", "echo 127.0.0.9 kept >>/etc/hosts")
    box.run("suspend", "box")
    assert shell(box, "box", "./linux-probe vm; tail -1 /etc/hosts") == b"42\n127.0.0.9 kept\n"


def test_the_machine_id_lasts_and_a_share_is_never_written_for_it(box):
    first = shell(box, "box", "cat /etc/machine-id")
    assert re.fullmatch(rb"[0-9a-f]{32}\n", first)
    box.run("stop", "box")
    (box.cwd / "hosts").write_text("mine\n")
    script = "cat /etc/machine-id /etc/hosts; ls /dev/kvm || grep -cE 'vmx|svm' /proc/cpuinfo"
    other = box.run("--mount=hosts:/etc/hosts", *SMALL, "--", "sh", "-c", script, check=False)
    identity, hosts, processors_with_virtualization = other.stdout.splitlines(keepends=True)
    assert re.fullmatch(rb"[0-9a-f]{32}\n", identity) and identity != first
    assert (hosts, processors_with_virtualization) == (b"mine\n", b"0\n")
    assert box.run("--name=box", "--", "cat", "/etc/machine-id").stdout == first


def test_an_image_without_systemd_is_told_what_to_install(box):
    assert "install the packages systemd" in refusal(box, "-q", "--systemd", *SMALL, "--", "true")
