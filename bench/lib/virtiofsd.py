"""virtiofsd as a peer: for the test driver, and in place of our file server under a real guest."""

import contextlib
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.harness import host

FS_FD = 8  # VMM_FD_DEVICES + VMM_FS, of proto/vmm.h
HEADER = struct.Struct("III")  # vhost-user's: the request, flags, and the size of the rest
GET_CONFIG = 24
ANSWERED = {1, 11, 15, GET_CONFIG}  # and GET_FEATURES, GET_VRING_BASE, GET_PROTOCOL_FEATURES


@contextlib.contextmanager
def serving(workspace: Path) -> Iterator[Path]:
    """The socket of a virtiofsd whose root has the workspace as `0`, as our server's has."""
    assert workspace.name == "0"
    program = shutil.which("virtiofsd", path="/usr/libexec:/usr/lib/qemu")
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{directory}/socket")
        listener.listen()
        command = [*host.unshare("--map-root-user"), str(program), f"--fd={listener.fileno()}"]
        command += ["-o", f"source={workspace.parent},sandbox=chroot,cache=auto,log_level=err"]
        command += ["--rlimit-nofile=0"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as daemon:
            try:
                yield Path(directory) / "socket"
            finally:
                daemon.kill()


def product_using(peer: Path, directory: Path) -> Path:
    """A copy of agentvm-kvm whose VMM is connected to that socket. It can take no snapshot."""
    directory.mkdir()
    for part in host.BUILD.iterdir():
        if part.name.startswith("agentvm-"):
            shutil.copy(part, directory)
        else:
            (directory / part.name).symlink_to(part)
    (directory / "agentvm-vmm").write_text(
        f"#!{host.PYTHON}\nimport sys\nsys.path.insert(0, {str(host.CHECKOUT)!r})\n"
        f"from bench.lib import virtiofsd\nvirtiofsd.start_vmm({str(peer)!r})\n"
    )
    return directory / "agentvm-kvm"


def pass_message(source: socket.socket, peer: socket.socket, own: socket.socket) -> None:
    """virtiofsd has no configuration space, so our idle server answers for that."""
    header, fds, _, _ = socket.recv_fds(source, HEADER.size, 8)
    if not header:
        sys.exit()
    request, _, size = HEADER.unpack(header)
    target = own if request == GET_CONFIG else peer
    socket.send_fds(target, [header + (source.recv(size) if size else b"")], fds)
    if request in ANSWERED:
        header = target.recv(HEADER.size, socket.MSG_WAITALL)
        source.sendall(header + target.recv(HEADER.unpack(header)[2], socket.MSG_WAITALL))


def start_vmm(path: str) -> None:
    """Only the setup passes through here. Requests go by shared memory and eventfds."""
    near, far = socket.socketpair()
    if os.fork():
        os.dup2(near.fileno(), FS_FD)
        os.execv(host.BUILD / "agentvm-vmm", ["agentvm-vmm"])
    near.close()
    os.closerange(3, FS_FD)
    with socket.socket(socket.AF_UNIX) as peer, socket.socket(fileno=FS_FD) as own:
        peer.connect(path)
        while True:
            pass_message(far, peer, own)
