"""What agentvm-proxy adds to an HTTPS request, to a server on the same machine."""

import functools
import http.client
import socket
import ssl
import statistics
import tempfile
import time
from pathlib import Path

from bench.lib.report import figure, interleave, print_table
from tests.harness.firewall import Device
from tests.harness.host import BUILD
from tests.harness.world import Files, new_world

ROUNDS = 200
TARGET_MS = 5


class Server(Files):
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        assert self.headers["Authorization"] == "value"
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


def time_requests(device: Device, tls: ssl.SSLContext, host: str, key: str) -> list[float]:
    """Milliseconds for a lookup, a connection and a request; then for a second request."""
    times = [time.perf_counter()]
    client = http.client.HTTPConnection(host)
    client.sock = tls.wrap_socket(device.open(host, 443), server_hostname=host)
    for _ in range(2):
        client.request("GET", "/", headers={"Authorization": key})
        client.getresponse().read()
        times.append(time.perf_counter())
    client.close()
    device.close()
    return [1000 * (after - before) for before, after in zip(times, times[1:])]


def main() -> None:
    with tempfile.TemporaryDirectory() as name, new_world(Path(name)) as world:
        server_tls, certificate = world.certify("good.test", "neighbour.test")
        listener = world.remote.listen("0.0.0.0", 443)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        world.remote.serve(listener, Server, server_tls)
        # With the system's certificates, whose loading is most of the helper's start.
        trusted = world.directory / "trusted.pem"
        system = Path("/etc/ssl/certs/ca-certificates.crt")
        trusted.write_bytes(certificate.read_bytes() + system.read_bytes())

        spec = {"net": "open", "secret": ["KEY@good.test"]}
        env = {"KEY": "value", "SSL_CERT_FILE": str(trusted)}
        device = Device(BUILD / "tests/net-broker", world, world.directory, spec, env)
        tls = ssl.create_default_context(cafile=certificate)
        tls.load_verify_locations(world.directory / "authority.pem")
        request = functools.partial(time_requests, device, tls)
        helped = functools.partial(request, "good.test", device.placeholders["KEY"])
        first_ms = helped()[0]
        direct = functools.partial(request, "neighbour.test", "value")
        results = interleave({"helped": helped, "direct": direct}, ROUNDS)
        device.finish()

    rows = []
    for column, title in enumerate(["a new connection", "an open connection"]):
        slow, fast = (
            statistics.median(r[column] for r in results[k]) for k in ("helped", "direct")
        )
        verdict = "met" if slow - fast < TARGET_MS else "MISSED"
        rows.append([title, *map(figure, (slow, fast, slow - fast)), f"< {TARGET_MS}: {verdict}"])
    rows.append(["the first, which starts the helper", figure(first_ms), "", "", ""])
    header = ["A request on", "With a secret", "Without", "Added", "Target"]
    print_table("The secret helper (wall-clock ms, median)", header, rows)
