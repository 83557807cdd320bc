"""An init and a device process that lie: the host neither crashes, hangs, grows nor is fooled."""

import contextlib
import json
import os
import random
import resource
import socket
import stat
import struct
import tempfile
from pathlib import Path

import pytest

from tests.harness.host import BUILD
from tests.harness.impostor import ACK, DATA, EXITED, FAILED, HALTED, HEADER, KINDS, LOG, RELEASE
from tests.harness.impostor import START, Impostor
from tests.images.make import directory, file, hardlink, symlink, tar

CHUNK = bytes(64 << 10)


@pytest.fixture
def guest(agentvm):
    with tempfile.TemporaryDirectory() as scratch:
        impostor = Impostor(Path(scratch), agentvm.env, agentvm.cwd)
        impostor.boot("--workspace=.", "--workspace-mode=review", "--disk=64M", "--memory=64M")
        impostor.state = agentvm.home / "state/sandboxes/box"
        yield impostor
        log = b"".join(path.read_bytes() for path in impostor.state.glob("log*"))
        impostor.close()
    assert b"Sanitizer" not in log and b"runtime error" not in log


def command(guest, *options):
    client = guest.client("exec", "box", *options, "--", "true")
    return client, guest.expect(START)[0]


def state(guest):
    return json.loads(guest.client("status", "box", "--json").communicate()[0])["state"]


def test_output_beyond_the_window_ends_the_command(guest):
    client, handle = command(guest)
    for _ in range(64):
        guest.send(DATA, handle, 1, CHUNK)
    guest.expect(RELEASE)
    output, complaint = client.communicate()
    assert client.returncode == 125 and b"broke its protocol" in complaint
    assert len(output) < 2 << 20


def test_a_huge_frame_ends_the_sandbox_and_never_reads_as_success(guest):
    client, handle = command(guest)
    guest.link.sendall(HEADER.pack(DATA, 1, handle, 0xFFFFFFFF))
    assert b"broke its link" in client.communicate()[1]
    assert client.returncode == 125


def test_a_reason_stays_text_and_a_status_stays_a_status(guest):
    client, handle = command(guest)
    guest.send(FAILED, handle, 0, b"\x1b]0;x\x07\xff\nsecond line")
    complaint = client.communicate()[1]
    assert client.returncode == 125
    assert b"\x1b" not in complaint and complaint.count(b"\n") == 1
    client, handle = command(guest)
    guest.send(EXITED, handle, 512)
    assert client.wait() == 255


def test_a_timeout_holds_against_a_silent_init(guest):
    client, _ = command(guest, "--timeout", "0.1")
    assert client.wait() == 124


def test_a_stop_that_had_to_kill_the_guest_says_so(guest):
    client = guest.client("stop", "box")
    assert b"may be lost" in client.communicate()[1] and client.returncode == 125
    assert state(guest) == "stopped"


def test_a_flood_stays_within_the_log(guest):
    for _ in range(400):
        guest.send(LOG, payload=CHUNK)
    client, handle = command(guest)
    guest.send(EXITED, handle)
    assert client.wait() == 0
    assert sum(path.stat().st_size for path in guest.state.glob("log*")) < 5 << 20


def test_a_second_link_and_an_unasked_halt_change_nothing(guest):
    guest.send(HALTED)
    with guest.connect(1) as second:
        assert second.recv(1) == b""
    assert state(guest) == "running"


def test_random_frames_are_survived(guest):
    dice = random.Random(1)
    for _ in range(20):
        client, handle = command(guest)
        for _ in range(20):
            kind = dice.choice([DATA, ACK, dice.randrange(KINDS + 2)])
            payload = dice.randbytes(dice.choice([0, 4, 9, 5000]))
            guest.send(kind, dice.choice([handle, handle ^ 256, 1]), dice.randrange(4), payload)
        guest.send(EXITED, handle, 1)
        assert b"Sanitizer" not in client.communicate()[1]
    assert state(guest) == "running"


@pytest.mark.parametrize("channel", ["setup", "fs", "net", "vsock"])
def test_random_packets_from_the_device_process_are_survived(guest, channel):
    dice = random.Random(2)
    null = os.open("/dev/null", os.O_RDONLY)
    sizes = {"setup": [4], "vsock": [12], "fs": [4, 8, 16, 24], "net": [288, 576]}[channel]
    with contextlib.suppress(ConnectionError):
        for _ in range(200):
            words = [dice.choice([0, 1, 2, 3, 4, dice.getrandbits(32)]) for _ in range(150)]
            packet = struct.pack("<150I", *words)[: dice.choice([*sizes, dice.randrange(1, 600)])]
            socket.send_fds(guest.channels[channel], [packet], [null] * dice.randrange(2))
    os.close(null)
    assert state(guest) in ("running", "paused", "stopping", "stopped")


def plant_base(guest, path):
    """As a file server that has fallen to the guest could: the removal of an empty file."""
    name = 0xCBF29CE484222325
    for byte in path:
        name = (name ^ byte) * 0x100000001B3 % (1 << 64)
    base = struct.pack("<QqqIIQII", 0, 0, 0, stat.S_IFREG | 0o644, 1, 0, 1, len(path))
    (guest.state / f"held/base/{name:016x}").write_bytes(path + base + b"avmheld1")


def test_apply_reaches_nothing_outside_the_workspace(guest):
    outside = guest.cwd.parent / "outside"
    outside.touch()
    (guest.cwd / "inside").touch()
    (guest.cwd / "up").symlink_to("..")
    for path in b"../outside", bytes(outside), b"up/outside", b"up/../../outside", b"inside":
        plant_base(guest, path)
    (guest.state / "held/base/short").write_text("x")
    (guest.state / "held/base/link").symlink_to(outside)
    os.mkfifo(guest.state / "held/base/fifo")
    os.mkfifo(guest.state / "held/new/fifo")
    report = json.loads(guest.client("apply", "box", "--force", "--json").communicate()[0])
    assert report == {"applied": ["inside"], "refused": []}
    assert outside.exists() and os.listdir(guest.cwd) == ["up"]


def test_apply_sets_no_setuid_bit(guest):
    (guest.state / "held/new/file").touch()
    (guest.state / "held/new/file").chmod(0o6755)
    assert guest.client("apply", "box").wait() == 0
    assert stat.S_IMODE((guest.cwd / "file").stat().st_mode) == 0o755


@pytest.mark.parametrize(
    "members",
    [
        [file("./../escaped")],
        [symlink("./up", ".."), file("./up/escaped")],
        [hardlink("./link", "./../kept")],
        [file("./\x1b]0;title\x07/a")],
    ],
    ids=range(4),
)
def test_cp_writes_nothing_outside_its_destination(guest, members):
    (guest.cwd / "kept").touch()
    client = guest.client("cp", "box:/tree", "copy")
    handle, _ = guest.expect(START)
    guest.send(DATA, handle, 1, tar(directory("."), *members))
    guest.send(EXITED, handle)
    complaint = client.communicate()[1]
    assert client.returncode == 125 and b"\x1b" not in complaint
    assert set(os.listdir(guest.cwd)) == {"copy", "kept"}
    assert (guest.cwd / "kept").stat().st_nlink == 1


def test_an_export_without_end_is_cut_off(guest):
    client = guest.client("image", "export", "box", "--output", "/dev/null")
    handle, _ = guest.expect(START)
    image = max(path.stat().st_size for path in BUILD.glob("images/sha256/*/root.ext4"))
    most = image + (128 << 20)  # with the disk and the memory
    for _ in range(most // (2 * len(CHUNK)) + 1):
        for _ in range(2):  # a quarter of the window, which is acknowledged once it is all taken
            guest.send(DATA, handle, 1, CHUNK)
        if guest.next_of(ACK, RELEASE) == RELEASE:
            break
    assert b"more than its disk, memory and image" in client.communicate()[1]
    assert client.returncode == 125


def test_a_failed_export_keeps_the_old_file_and_its_reason_stays_text(guest):
    (guest.cwd / "root.tar").write_text("old")
    client = guest.client("image", "export", "box", "--output", "root.tar")
    handle, _ = guest.expect(START)
    guest.send(DATA, handle, 1, b"half")
    guest.send(DATA, handle, 2, b"\x1b[2J")
    guest.send(EXITED, handle, 1)
    assert client.communicate()[1].endswith(b"\\x1b[2J\n")
    assert [path.read_text() for path in guest.cwd.iterdir()] == ["old"]


def test_destroy_ends_a_copy_that_a_silent_init_holds_up(guest):
    client = guest.client("cp", "box:/tree", "copy")
    guest.expect(START)
    assert guest.client("destroy", "box", "--force").wait() == 0
    assert b"destroyed" in client.communicate()[1]


def test_a_supervisor_out_of_descriptors_refuses_commands_and_recovers(guest):
    pid = json.loads(guest.client("status", "box", "--json").communicate()[0])["pid"]
    running, handle = command(guest)
    taken = set(map(int, os.listdir(f"/proc/{pid}/fd")))
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    second_free = [fd for fd in range(1024) if fd not in taken][1]
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (second_free + 1, limits[1]))
    refused = guest.client("exec", "box", "--", "true")
    assert b"Too many open files" in refused.communicate()[1]
    guest.send(EXITED, handle, 3)
    assert (refused.returncode, running.wait()) == (125, 3)

    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    client, handle = command(guest)
    guest.send(EXITED, handle)
    assert client.wait() == 0
