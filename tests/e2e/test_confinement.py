"""The VMM and the device processes of a real sandbox, tried from inside each of their threads."""

import errno
import os
import socket
from pathlib import Path

import pytest

from tests.harness import checks, confinement
from tests.harness.confinement import AT_FDCWD
from tests.harness.tracee import TRAPPED, every_thread, rings_of

KVM_CREATE_VM, KVM_SET_USER_MEMORY_REGION = 0xAE01, 0x4020AE46
OPCODES = {"SENDMSG": 9, "CONNECT": 16, "OPENAT": 18, "SEND": 26, "SETXATTR": 42, "SOCKET": 45}
ASYNC_CANCEL = 14
AT_EMPTY_PATH = 0x1000
FILE_CALLS = """open openat2 statx readlinkat getdents64 mkdirat symlinkat linkat unlinkat renameat2
    fchmod ftruncate inotify_add_watch""".split()


@pytest.fixture(scope="module")
def box(module_agentvm):
    for name in "rw", "ro", "private":
        (module_agentvm.cwd / name).mkdir()
        (module_agentvm.cwd / name / "file").write_text(name)
    options = ["--cpus=2", "--memory=256M", "--workspace=rw", "--mount=ro:/ro:ro"]
    run = checks.start_waiting(module_agentvm, *options)
    yield module_agentvm
    run.kill()


@pytest.fixture
def vmm(box):
    with every_thread(checks.pid_of(box, "agentvm-vmm")) as threads:
        yield threads


@pytest.fixture
def devices(box):
    with every_thread(checks.pid_of(box, "agentvm-devices")) as threads:
        yield threads


@pytest.fixture
def net(box):
    with every_thread(checks.pid_of(box, "agentvm-net")) as threads:
        yield threads


def test_no_thread_can_make_a_forbidden_call(vmm, devices, net):
    assert len(vmm) >= 2 and len(devices) >= 3 and len(net) >= 2
    for thread in vmm + devices + net:
        confinement.assert_has_no_privilege(thread)
        assert not confinement.calls_not_met_by(TRAPPED, thread)
        assert thread.call("socket", socket.AF_UNIX, socket.SOCK_STREAM) == TRAPPED
        assert thread.call("connect", -1) == TRAPPED
        assert thread.call("execve", b"") == TRAPPED


def test_the_vmm_opens_no_path_and_cannot_reshape_its_vm(box, vmm):
    for thread in vmm:
        assert thread.call("openat", AT_FDCWD, box.cwd / "rw/file", os.O_RDONLY) == -errno.EACCES
        assert thread.call("ioctl", -1, KVM_CREATE_VM) == TRAPPED
        assert thread.call("ioctl", -1, KVM_SET_USER_MEMORY_REGION) == TRAPPED


def test_the_devices_reach_only_the_shares(box, devices):
    for thread in devices:
        assert thread.call("openat", AT_FDCWD, box.cwd / "rw/file", os.O_RDWR) >= 0
        assert thread.call("openat", AT_FDCWD, box.cwd / "ro/file", os.O_RDONLY) >= 0
        assert thread.call("openat", AT_FDCWD, box.cwd / "ro/file", os.O_WRONLY) == -errno.EACCES
        assert thread.call("openat", AT_FDCWD, b"/dev/kvm", os.O_RDWR) == -errno.EACCES
        assert thread.call("unlinkat", AT_FDCWD, box.cwd / "private/file") == -errno.EACCES
        confinement.assert_cannot_open(thread, box.cwd / "private/file")


def test_the_network_holds_no_file_and_can_reach_none(box, net):
    held = Path(f"/proc/{checks.pid_of(box, 'agentvm-net')}/fd").iterdir()
    assert {target for target in map(os.readlink, held) if target[0] == "/"} == {"/dev/null"}
    shared = box.cwd / "rw/file"
    for thread in net:
        confinement.assert_cannot_open(thread, shared)
        assert thread.call("newfstatat", AT_FDCWD, shared, 0, AT_EMPTY_PATH) == -errno.EACCES
        assert {thread.call(name, -1) for name in FILE_CALLS} == {TRAPPED}


def test_neither_device_process_can_signal_or_trace_the_other(devices, net):
    for threads, other in (devices, net[0].tid), (net, devices[0].tid):
        for thread in threads:
            assert thread.call("kill", other, 0) == TRAPPED
            assert thread.call("tgkill", other, other, 0) == TRAPPED
            assert thread.call("ptrace", -1, other) == TRAPPED
            for entry in "mem", "fd/3":
                path = Path(f"/proc/{other}/{entry}")
                assert thread.call("openat", AT_FDCWD, path, os.O_RDONLY) == -errno.EACCES


def test_the_devices_cannot_aim_a_socket(devices, net):
    for thread in devices + net:
        assert thread.call("sendto", -1, 0, 0, 0, 0, 0) == -errno.EBADF
        assert thread.call("sendto", -1, 0, 0, 0, b"an address", 16) == TRAPPED
        assert thread.call("sendmsg", -1) == TRAPPED


def test_every_ring_refuses_other_operations(box, devices, net):
    """Last in this file, as the device processes cannot use their rings afterwards."""
    for program, threads in ("agentvm-devices", devices), ("agentvm-net", net):
        rings = rings_of(checks.pid_of(box, program))
        assert len(rings) == len(threads)
        for ring in rings:
            assert ring.submit(threads, ASYNC_CANCEL) == -errno.ENOENT
            results = {name: ring.submit(threads, opcode) for name, opcode in OPCODES.items()}
            assert results == dict.fromkeys(OPCODES, -errno.EACCES)
