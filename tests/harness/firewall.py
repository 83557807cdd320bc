"""Plays the network device for the supervisor's firewall, run alone: see proto/net.h."""

import ipaddress
import itertools
import json
import resource
import socket
import struct
import subprocess
from pathlib import Path
from typing import Any

from tests.harness.wait import PATIENCE_S
from tests.harness.world import World

OPEN, NAME, CLOSE, QUESTION, COUNTERS, KEEP_ALIVE = range(6)
CONNECTED, PASS, DROP, ADDRESSES, RECORDS = range(5)
TLS, HTTP, OTHER, INVALID = range(4)
A = 1


class Device:
    def __init__(
        self,
        program: Path,
        world: World,
        directory: Path,
        spec: dict[str, Any],
        env: dict[str, str],
        files: int = 1024,
    ):
        def prepare() -> None:
            world.host.enter()
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))

        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.channel.settimeout(PATIENCE_S)
        self.ids = itertools.count()
        self.sockets: dict[int, socket.socket] = {}
        with theirs:
            self.process = subprocess.Popen(
                [str(program), str(theirs.fileno()), json.dumps(spec)],
                pass_fds=[theirs.fileno()],
                preexec_fn=prepare,
                cwd=directory,
                env={"HOME": str(directory), **env},
                stdout=subprocess.PIPE,
                bufsize=0,
            )
        assert self.process.stdout
        self.placeholders = dict(v.split("=") for v in json.loads(self.process.stdout.readline()))

    def report(self, kind: int, number: int, fields: bytes, name: str = "") -> None:
        self.channel.send(struct.pack("II24s256s", kind, number, fields, name.encode()))

    def order(self) -> tuple[int, int, int, bytes]:
        packet, fds, _, _ = socket.recv_fds(self.channel, 70000, 1)
        kind, number, detail = struct.unpack_from("III", packet)
        for fd in fds:
            self.sockets[number] = socket.socket(fileno=fd)
            self.sockets[number].settimeout(PATIENCE_S)
        return kind, number, detail, packet[16:]

    def ask(self, name: str, record_type: int = A) -> Any:
        """The addresses, the whole reply, or the code of a failure."""
        self.report(QUESTION, 0, struct.pack("H", record_type), name)
        kind, _, rcode, payload = self.order()
        if kind == RECORDS:
            return payload
        return rcode or [str(ipaddress.ip_address(n)) for n, in struct.iter_unpack("I", payload)]

    def begin(self, target: str, port: int, protocol: int = socket.IPPROTO_TCP) -> None:
        address = target if target[0].isdigit() else self.ask(target)[0]
        self.flow = next(self.ids)
        fields = struct.pack("IHB", int(ipaddress.ip_address(address)), port, protocol)
        self.report(OPEN, self.flow, fields)

    def open(self, target: str, port: int, protocol: int = socket.IPPROTO_TCP) -> Any:
        """The connected socket, or None."""
        self.begin(target, port, protocol)
        kind, number, self.checks_name, _ = self.order()
        assert number == self.flow and kind in (CONNECTED, DROP)
        return self.sockets.get(number)

    def claim(self, claim: int, name: str = "") -> bool:
        """Whether the latest flow may go on with that name in its traffic."""
        assert self.checks_name
        self.report(NAME, self.flow, struct.pack("I", claim), name)
        return self.order()[0] == PASS

    def close(self, ending: int = 0, sent: int = 0, received: int = 0) -> None:
        self.report(CLOSE, self.flow, struct.pack("QQI", sent, received, ending))

    def finish(self) -> Any:
        """Ends the firewall, and returns its denials."""
        if self.process.returncode is None:
            self.channel.close()
            self.denials = json.loads(self.process.communicate(timeout=PATIENCE_S)[0])
            for stream in self.sockets.values():
                stream.close()
        assert self.process.returncode == 0
        return self.denials

    def reasons(self) -> list[tuple[str, int, str, str]]:
        return [(d["name"], d["port"], d["reason"], d["allow"]) for d in self.finish()]
