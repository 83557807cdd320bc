"""A small Internet for the network's tests, with no way out of it.

It is two network namespaces and a cable. The product runs in "host", whose resolver is a dnsmasq
in "remote". The test stays outside both, and gets sockets that belong to either.
"""

import contextlib
import ctypes
import http.server
import os
import socket
import socketserver
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tests.harness.product import Agentvm
from tests.harness.wait import PATIENCE_S, wait_for

HOST = "198.51.100.2"  # a public address of the host's own
NAME_SERVER = "198.51.100.1"
SHARED = "203.0.113.10"  # of several sites, as at a CDN
LONE = "203.0.113.20"
UNNAMED = "203.0.113.30"
PRIVATE = "10.99.0.1"
SILENT = "192.0.2.1"  # its packets vanish
RESOLV_CONF = f"nameserver {NAME_SERVER}\nsearch corp.test\n"

RECORDS = [
    *(f"host-record={name}.test,{SHARED}" for name in ("good", "bad", "neighbour")),
    f"host-record=lone.test,{LONE},2001:db8::20",
    f"host-record=wiki.corp.test,{LONE}",
    f"host-record=inner.test,{PRIVATE}",
    f"host-record=self.test,{HOST}",
    "host-record=six.test,2001:db8::6",
    "cname=alias.test,lone.test",
    f"address=/many.test/{LONE}",
    "mx-host=lone.test,mail.lone.test,10",
    *(f"txt-record=lone.test,{str(digit) * 250}" for digit in range(10)),
]

SET_UP = f"""
touch remote; unshare --net=remote true
for file in resolv.conf hosts passwd; do mount --bind $file /etc/$file; done
open_ports='echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start'
eval "$open_ports"; echo "$(id -g) $(id -g)" >/proc/sys/net/ipv4/ping_group_range
ip -batch - <<END
link set lo up
link add name cable type veth peer name cable netns ./remote
address add {HOST}/24 dev cable
link set cable up
route add default via {NAME_SERVER} onlink dev cable
END
nsenter --net=remote sh -ec "$open_ports; ip -batch -" <<END
link set lo up
address add {NAME_SERVER}/24 dev cable
link set cable up
address add {SHARED} dev lo
address add {LONE} dev lo
address add {UNNAMED} dev lo
address add {PRIVATE} dev lo
route add blackhole {SILENT}
END
echo ready; exec cat
"""

TCP_REPAIR = 19

setns = ctypes.CDLL(None).setns


class Side:
    """One of the two namespaces."""

    def __init__(self, holder: int, network: str, cleanup: contextlib.ExitStack):
        self._namespaces = [f"/proc/{holder}/ns/user", network, f"/proc/{holder}/ns/mnt"]
        self._cleanup = cleanup

    def enter(self) -> None:
        """For a child that has just been forked. Its next exec leaves it without privilege."""
        here = os.getcwd()
        for fd in [os.open(path, os.O_RDONLY) for path in self._namespaces]:
            if setns(fd, 0) != 0:
                raise OSError("cannot enter the test's namespaces")
        os.chdir(here)

    def _socket(self, address: str, kind: int) -> socket.socket:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        ours, theirs = socket.socketpair()
        with ours, theirs:
            if not (child := os.fork()):
                try:
                    self.enter()
                    made = socket.socket(family, kind)
                    socket.send_fds(theirs, [b"."], [made.fileno()])
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
            ours.setblocking(False)
            made = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
        made.set_inheritable(False)
        made.settimeout(PATIENCE_S)
        return self._cleanup.enter_context(made)

    def connect(self, address: str, port: int, kind: int = socket.SOCK_STREAM) -> Any:
        made = self._socket(address, kind)
        made.connect((address, port))
        return made

    def listen(self, address: str, port: int = 0, kind: int = socket.SOCK_STREAM) -> Any:
        made = self._socket(address, kind)
        made.bind((address, port))
        if kind == socket.SOCK_STREAM:
            made.listen(socket.SOMAXCONN)
        return made

    def forget(self, stream: socket.socket) -> None:
        """Makes the socket close without a word to its peer, as when a machine loses power."""
        if not (child := os.fork()):
            try:
                self.enter()
                stream.setsockopt(socket.SOL_TCP, TCP_REPAIR, 1)
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0

    def start(self, *command: Any, **options: Any) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(command, preexec_fn=self.enter, **options)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def await_listener(self, process: subprocess.Popen[bytes], port: int) -> None:
        def listens() -> bool:
            assert process.poll() is None, f"{process.args!r} has ended"
            table = Path(f"/proc/{process.pid}/net/tcp").read_text()
            return f":{port:04X} 00000000:0000 0A" in table

        wait_for(listens, f"{process.args!r} to listen")

    def serve(self, listener: Any, handler: Callable[..., Any], tls: Any = None) -> None:
        """Runs a socketserver handler for each connection, in a thread."""

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads = True

            def finish_request(self, request: Any, client_address: Any) -> None:
                with contextlib.suppress(OSError):
                    with tls.wrap_socket(request, server_side=True) if tls else request as stream:
                        handler(stream, client_address, self)

        server = Server(("", 0), handler, bind_and_activate=False)
        server.socket.close()
        server.socket = listener
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        self._cleanup.callback(server.shutdown)


class Files(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_: Any) -> None:
        pass


class World:
    def __init__(self, directory: Path, cleanup: contextlib.ExitStack):
        self.directory = directory
        (directory / "resolv.conf").write_text(RESOLV_CONF)
        (directory / "hosts").write_text("127.0.0.1 localhost looped.test\n")
        account = f"tester:x:{os.getuid()}:{os.getgid()}::{directory}:/bin/sh\n"
        (directory / "passwd").write_text(f"{account}nobody:x:65534:65534::/:/bin/false\n")
        namespaces = ["unshare", "--map-current-user", "--keep-caps", "--net", "--mount"]
        holder = subprocess.Popen(
            [*namespaces, "sh", "-ec", SET_UP],
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        cleanup.enter_context(holder)
        assert holder.stdout and holder.stdout.readline() == b"ready\n"
        self.host = Side(holder.pid, f"/proc/{holder.pid}/ns/net", cleanup)
        self.remote = Side(holder.pid, f"/proc/{holder.pid}/root{directory}/remote", cleanup)
        self.start_name_server(NAME_SERVER, RECORDS)

    def start_name_server(self, address: str, records: list[str]) -> None:
        settings = [
            *"no-daemon no-resolv no-hosts conf-file=/dev/null local=/#/ local-ttl=60".split(),
            *f"bind-interfaces listen-address={address} log-queries".split(),
        ]
        with open(self.directory / "questions", "ab") as log:
            flags = [f"--{setting}" for setting in settings + records]
            dnsmasq = self.remote.start("dnsmasq", *flags, stderr=log)
        listening = f"{socket.inet_aton(address)[::-1].hex().upper()}:0035"
        wait_for(lambda: listening in Path(f"/proc/{dnsmasq.pid}/net/tcp").read_text(), "dnsmasq")

    @contextlib.contextmanager
    def resolving_at(self, address: str, settings: str = "") -> Iterator[None]:
        (self.directory / "resolv.conf").write_text(f"nameserver {address}\n{settings}")
        try:
            yield
        finally:
            (self.directory / "resolv.conf").write_text(RESOLV_CONF)

    def questions(self) -> str:
        """The name servers' log. They write a question down before they answer it."""
        return (self.directory / "questions").read_text()

    def adopt(self, agentvm: Agentvm) -> Agentvm:
        """Makes the product run in the host's namespace."""
        popen = agentvm.popen

        def popen_inside(*args: Any, preexec_fn: Any = lambda: None, **options: Any) -> Any:
            def prepare() -> None:
                self.host.enter()
                preexec_fn()

            return popen(*args, preexec_fn=prepare, **options)

        setattr(agentvm, "popen", popen_inside)
        return agentvm

    def certify(self, *names: str) -> tuple[ssl.SSLContext, Path]:
        """A server's TLS settings for those names, and the certificate that its clients trust."""
        key, certificate = (self.directory / f"{names[0]}.{kind}" for kind in ("key", "pem"))
        kinds = [f"IP:{name}" if name[0].isdigit() else f"DNS:{name}" for name in names]
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /O=t"
        subprocess.run(
            [*command.split(), "-addext", f"subjectAltName={','.join(kinds)}"]
            + ["-keyout", str(key), "-out", str(certificate)],
            check=True,
            capture_output=True,
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        return context, certificate

    def start_proxy(self, port: int, *settings: str) -> Path:
        """tinyproxy, on the host's loopback. Returns its log."""
        conf, log = (self.directory / f"proxy{port}.{kind}" for kind in ("conf", "log"))
        lines = [f"Port {port}", "Listen 127.0.0.1", f'LogFile "{log}"', "Timeout 600", *settings]
        conf.write_text("\n".join(lines) + "\n")
        self.host.await_listener(self.host.start("tinyproxy", "-d", "-c", conf), port)
        return log


@contextlib.contextmanager
def new_world(directory: Path) -> Iterator[World]:
    with contextlib.ExitStack() as cleanup:
        yield World(directory, cleanup)
