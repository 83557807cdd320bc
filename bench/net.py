"""Our NAT beside `passt --vhost-user`. Linux's TCP is the guest of both (tests/harness/tap.py).

Ours is the confined device process with the supervisor's real firewall and audit log. The servers
are on the host's loopback.
"""

import functools
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from bench.lib.report import Comparison, figure, interleave, print_comparisons, print_table
from tests.harness import tap
from tests.harness.host import BUILD

PASST = BUILD / "peers/passt/bin/passt"
ROUNDS = 15
RUN_MS = 1000
IDLE_FLOWS, IDLE_TARGET_MIB = 10_000, 32
BUSY_FLOWS, BUSY_MIB = 1000, 2

Start = Callable[[], AbstractContextManager[tap.TapGuest]]
Measure = Callable[[tap.TapGuest], float]


def throughput(*options: str) -> Measure:
    def measure(guest: tap.TapGuest) -> float:
        end = guest.iperf(f"--time={RUN_MS // 1000}", *options)
        return float(end["sum_received"]["bits_per_second"]) / 1e9

    return measure


def load(name: str) -> Measure:
    def measure(guest: tap.TapGuest) -> float:
        with tap.echo_server() as port:
            return float(guest.run(tap.LOAD, name, tap.GATEWAY, port, RUN_MS))

    return measure


def measure_afresh(start: Start, measure: Measure) -> float:
    with start() as guest:
        return measure(guest)


def compare(ours: Start, peer: Start) -> list[Comparison]:
    def both(name: str, unit: str, measure: Measure, **target: Any) -> Comparison:
        starts = {"ours": ours, "peer": peer}
        runs = {side: functools.partial(measure_afresh, starts[side], measure) for side in starts}
        results = interleave(runs, ROUNDS)
        return Comparison(name, unit, results["ours"], results["peer"], in_pairs=True, **target)

    return [
        both("One stream, guest to host", "Gbit/s", throughput(), at_least=1),
        both("One stream, host to guest", "Gbit/s", throughput("-R"), at_least=1.1),
        both("Round trip of one byte", "µs", load("latency"), at_most=1),
        both("New connections, one at a time", "1/s", load("connect"), at_least=0.7),
    ]


def private_mib(guest: tap.TapGuest) -> float:
    return sum(map(tap.private_kib, guest.processes)) / 1024


def many_flows(ours: Start) -> list[list[str]]:
    with ours() as guest, tap.echo_server() as port:
        unused = private_mib(guest)
        command = guest.command(tap.LOAD, "idle", tap.GATEWAY, port, IDLE_FLOWS)
        with tap.running(command, stdin=subprocess.PIPE) as client:
            tap.read_line(client)
            idle = private_mib(guest)
            client.communicate()
            assert client.returncode == 0
    with ours() as guest, tap.echo_server() as port:
        start = time.monotonic()
        guest.run(tap.LOAD, "busy", tap.GATEWAY, port, BUSY_FLOWS, BUSY_MIB << 20)
        seconds = time.monotonic() - start
    verdict = f"<= {IDLE_TARGET_MIB} MiB: {'met' if idle <= IDLE_TARGET_MIB else 'MISSED'}"
    busy = f"{BUSY_FLOWS:,} busy flows, each echoing {BUSY_MIB} MiB"
    return [
        ["No flow", f"{figure(unused)} MiB", ""],
        [f"{IDLE_FLOWS:,} idle flows", f"{figure(idle)} MiB", verdict],
        [busy, f"{figure(seconds)} s", "every byte right: met"],
    ]


def main() -> None:
    if not PASST.exists():
        raise SystemExit(f"{PASST} is missing: run `make passt`, which needs micromamba")
    with tempfile.TemporaryDirectory() as directory:
        ours = functools.partial(tap.our_guest, Path(directory))
        peer = functools.partial(tap.passt_guest, Path(directory), PASST)
        title = f"Network, wall clock: the median of {ROUNDS} runs of {RUN_MS} ms"
        print_comparisons(title, "passt", compare(ours, peer))
        title = "Many flows: anonymous memory of the device and the firewall, and wall clock"
        print_table(title, ["", "agentvm-kvm", "Target"], many_flows(ours))
