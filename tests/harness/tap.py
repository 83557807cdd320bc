"""A guest with no VM: a network namespace whose tap is bridged to a virtio-net back end.

Linux's own stack and tools then play the guest. The namespace that the caller is in, with its
loopback alone, plays the host: the gateway's address leads there.
"""

import contextlib
import json
import os
import re
import socket
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.harness.host import BUILD
from tests.harness.wait import PATIENCE_S

GUEST, GATEWAY, MTU = "192.168.127.3", "192.168.127.1", 65520
LOAD = str(BUILD / "tests/net-load")


@contextlib.contextmanager
def running(command: Sequence[str | Path], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_line(process: "subprocess.Popen[str]") -> str:
    assert process.stdout
    line: str = process.stdout.readline()
    assert line, f"{process.args!r} has ended"
    return line


@contextlib.contextmanager
def echo_server() -> Iterator[int]:
    with running([LOAD, "serve"]) as server:
        yield int(read_line(server))


@contextlib.contextmanager
def iperf_server() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    with running(
        ["iperf3", "-s", "-1", "-B127.0.0.1", f"-p{port}", "-i0", "--forceflush"]
    ) as server:
        while "listening" not in read_line(server):
            pass
        yield port


def private_kib(pid: int) -> int:
    """Resident memory, apart from the program's text and the guest's own RAM."""
    match = re.search(r"^RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    assert match
    return int(match[1])


@dataclass
class TapGuest:
    bridge: int
    processes: list[int]  # of the back end: ours are the device and then the broker

    def command(self, *command: str | Path | int) -> list[str]:
        enter = ["nsenter", f"--target={self.bridge}", "--user", "--net", "--preserve-credentials"]
        return [*enter, *map(str, command)]

    def run(self, *command: str | Path | int, stdin: str = "") -> str:
        return subprocess.check_output(
            self.command(*command), input=stdin, text=True, timeout=PATIENCE_S
        )

    def socket(self, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        """A socket of the guest's, for use here."""
        ours, theirs = socket.socketpair()
        script = (
            f"import socket; made = socket.socket(type={int(kind)}, proto={int(protocol)});"
            "socket.send_fds(socket.socket(fileno=0), [b'.'], [made.fileno()])"
        )
        with ours, theirs:
            subprocess.run(
                self.command("python3", "-SIc", script), stdin=theirs.fileno(), check=True
            )
            made = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
        made.settimeout(PATIENCE_S)
        return made

    def iperf(self, *options: str) -> dict[str, Any]:
        with iperf_server() as port:
            report = json.loads(self.run("iperf3", "-c", GATEWAY, "-p", port, "-J", *options))
        end: dict[str, Any] = report["end"]
        return end


@contextlib.contextmanager
def bridged(
    arguments: Sequence[str], mtu: int, fds: Sequence[int] = (), build: Path = BUILD
) -> Iterator[TapGuest]:
    command = ["unshare", "--map-root-user", "--net", str(build / "tests/net-tap"), *arguments]
    with running(command, stdin=subprocess.PIPE, pass_fds=fds) as bridge:
        device = int(read_line(bridge))
        guest = TapGuest(bridge.pid, [device] if device else [])
        setup = f"""
            link set lo up
            link set eth0 mtu {mtu} txqueuelen 16384 addrgenmode none
            link set eth0 up
            address add {GUEST}/24 dev eth0
            route add default via {GATEWAY}
        """
        guest.run("ip", "-batch", "-", stdin=setup.strip())
        yield guest
        assert bridge.poll() is None, "the bridge or the device has died"


@contextlib.contextmanager
def our_guest(
    directory: Path, *arguments: str, mtu: int = MTU, build: Path = BUILD, **spec: object
) -> Iterator[TapGuest]:
    """Behind our device and the supervisor's real firewall. `spec` holds its options."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    options = json.dumps({"rules": ["allow 127.0.0.1"], **spec})
    command = [str(BUILD / "tests/net-broker"), str(ours.fileno()), options]
    with ours, theirs, running(command, pass_fds=[ours.fileno()], cwd=directory) as broker:
        channel = [f"--channel={theirs.fileno()}", *arguments]
        with bridged(channel, mtu, [theirs.fileno()], build) as guest:
            guest.processes.append(broker.pid)
            yield guest


@contextlib.contextmanager
def passt_guest(directory: Path, passt: Path) -> Iterator[TapGuest]:
    path = directory / f"passt-{os.urandom(4).hex()}"
    command = [str(passt), "--vhost-user", "--foreground", "--quiet", "-4", f"--socket={path}"]
    command += [f"--address={GUEST}", "--netmask=24", f"--gateway={GATEWAY}", f"--mtu={MTU}"]
    command += [f"--map-host-loopback={GATEWAY}"]
    with running(command, stderr=subprocess.DEVNULL) as peer:
        with bridged([f"--connect={path}"], MTU) as guest:
            guest.processes.append(peer.pid)
            yield guest
