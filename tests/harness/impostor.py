"""Takes the place of the device processes and of init, to tell the real supervisor lies.

The supervisor and the command line are the sanitized builds. No guest runs.
"""

import json
import shutil
import socket
import struct
import subprocess
from pathlib import Path
from typing import Any

from tests.harness.host import BUILD, PYTHON
from tests.harness.wait import PATIENCE_S

# enum link_kind of proto/link.h.
CONFIGURE, START, RELEASE, DATA, ACK = 0, 3, 7, 8, 9
READY, HALTED, LOG, EXITED, FAILED, KINDS = 12, 13, 14, 16, 17, 25
HEADER = struct.Struct("<HHII")
# By enum devices_kind of proto/devices.h, the channels of the process whose last device that is.
CHANNELS = {1: ["setup", "fs"], 3: ["net setup", "net", "vsock"]}

HANDS_OVER = """#!{python}
import socket
setup, test = socket.socket(fileno=3), socket.socket(socket.AF_UNIX)
test.connect({path!r})
channels, is_last = [3], False
while not is_last:
    attach, fds, _, _ = socket.recv_fds(setup, 64, 2)
    kind, is_last = attach[0], attach[4] & 1
    channels += fds[1:] if kind else []
socket.send_fds(test, [bytes([kind])], channels)
test.recv(1)
"""


class Impostor:
    def __init__(self, directory: Path, env: dict[str, str], cwd: Path):
        self.env, self.cwd = env | {"ASAN_OPTIONS": "detect_leaks=0"}, cwd
        self.program = directory / "agentvm-kvm"
        self.clients: list[subprocess.Popen[bytes]] = []
        for name in ["agentvm-kvm", "agentvm-supervisor"]:
            shutil.copy(BUILD / "sanitized" / name, directory)
        for name in ["images", "vmlinux", "initramfs", "agentvm-image"]:
            (directory / name).symlink_to(BUILD / name)
        scripts = {
            "agentvm-devices": HANDS_OVER.format(python=PYTHON, path=str(directory / "s")),
            "agentvm-emulator": "#!/bin/sh\nexec /bin/cat <&3 >/dev/null\n",
        }
        for name, text in scripts.items():
            (directory / name).write_text(text)
            (directory / name).chmod(0o755)
        self.listener = socket.create_server(str(directory / "s"), family=socket.AF_UNIX)
        self.listener.settimeout(PATIENCE_S)

    def client(self, *arguments: str) -> subprocess.Popen[bytes]:
        pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen([self.program, *arguments], env=self.env, cwd=self.cwd, **pipes)
        self.clients.append(process)
        return process

    def boot(self, *options: str) -> None:
        """Makes the sandbox "box", and plays its part until it runs."""
        create = self.client("create", "box", "--accel", "emulate", "--net", "none", *options)
        assert create.wait() == 0
        start = self.client("start", "box")
        self.processes = [self.listener.accept()[0] for _ in CHANNELS]
        self.channels: dict[str, socket.socket] = {}
        for process in self.processes:
            kind, fds, _, _ = socket.recv_fds(process, 1, 3)
            self.channels.update(zip(CHANNELS[kind[0]], (socket.socket(fileno=fd) for fd in fds)))
        self.link = self.connect(1)
        self.expect(CONFIGURE)
        self.send(READY)
        assert start.wait() == 0

    def connect(self, port: int) -> socket.socket:
        self.channels["vsock"].send(struct.pack("<III", 0, 1, port))
        stream = socket.socket(fileno=socket.recv_fds(self.channels["vsock"], 64, 1)[1][0])
        stream.settimeout(PATIENCE_S)
        return stream

    def send(self, kind: int, handle: int = 0, detail: int = 0, payload: bytes = b"") -> None:
        self.link.sendall(HEADER.pack(kind, detail, handle, len(payload)) + payload)

    def expect(self, wanted: int) -> tuple[int, Any]:
        """The handle and the JSON of the next frame of that kind."""
        while True:
            kind, _, handle, length = HEADER.unpack(self._read(HEADER.size))
            payload = self._read(length)
            if kind == wanted:
                return handle, json.loads(payload) if kind in (CONFIGURE, START) else None

    def next_of(self, *wanted: int) -> int:
        """The kind of the next frame that has one of those."""
        while True:
            kind, _, _, length = HEADER.unpack(self._read(HEADER.size))
            self._read(length)
            if kind in wanted:
                return int(kind)

    def close(self) -> None:
        assert self.client("destroy", "box", "--force").wait() == 0
        for process in self.clients:
            with process:
                process.kill()
        for stream in [self.listener, *self.processes, self.link, *self.channels.values()]:
            stream.close()

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            piece = self.link.recv(size - len(data))
            assert piece, "the supervisor closed the link"
            data += piece
        return data
