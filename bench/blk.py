"""Our virtio-blk beside qemu-storage-daemon's, both driven by the test driver.

Both serve one file through the host's page cache. The peer runs on its thread pool and on io_uring,
each in its main loop and in an I/O thread, which polls. The fastest of the four counts.
"""

import functools
import itertools
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench.lib.report import Comparison, interleave, print_comparisons
from tests.harness.host import BUILD

KIB, MIB = 1 << 10, 1 << 20
DISK_BYTES = 256 * MIB
ROUNDS = 5
RUN_MS = 200
PEERS = list(itertools.product(["threads", "io_uring"], ["main loop", "I/O thread"]))
# The pattern, the size of a request, and how many are in flight.
LOADS = [
    ("random", 4 * KIB, 1),
    ("random", 4 * KIB, 32),
    ("sequential", MIB, 1),
    ("sequential", MIB, 8),
]


def drive(kind: str, path: Path, load: list[str]) -> float:
    command = [str(BUILD / "bench/blk-load"), kind, str(path), *load, str(RUN_MS)]
    return float(subprocess.check_output(command))


def drive_peer(engine: str, loop: str, disk: Path, load: list[str]) -> float:
    socket = disk.with_name("socket")
    command = [
        "qemu-storage-daemon",
        "--object=iothread,id=io",
        f"--blockdev=driver=file,node-name=disk,filename={disk},aio={engine}",
        "--export=type=vhost-user-blk,id=disk,node-name=disk,writable=on,"
        f"addr.type=unix,addr.path={socket}{',iothread=io' if loop == 'I/O thread' else ''}",
    ]
    with subprocess.Popen(command) as daemon:
        try:
            return drive("socket", socket, load)
        finally:
            daemon.kill()  # with an I/O thread, it can hang on SIGTERM
            socket.unlink(missing_ok=True)


def fill(disk: Path, size: int) -> None:
    """In writes of the load's own size, which is then the size of the page cache's folios."""
    block = os.urandom(size)
    with disk.open("wb", buffering=0) as file:
        file.writelines([block] * (DISK_BYTES // size))
        os.fsync(file.fileno())


def compare(disk: Path, direction: str, pattern: str, size: int, depth: int) -> Comparison:
    fill(disk, size)
    load = [direction, pattern, str(size), str(depth)]
    peers = {", ".join(peer): functools.partial(drive_peer, *peer, disk, load) for peer in PEERS}
    rates = interleave({"ours": lambda: drive("device", disk, load), **peers}, ROUNDS)
    best = max(peers, key=lambda name: statistics.median(rates[name]))
    size_name, unit = ("1 MiB", "MiB/s") if size == MIB else ("4 KiB", "requests/s")
    name = f"{size_name} {pattern} {direction}, depth {depth} (peer: {best})"
    return Comparison(name, unit, rates["ours"], rates[best], at_least=1)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        disk = Path(directory) / "disk"
        print_comparisons(
            f"Block device, wall clock: the median of {ROUNDS} runs of {RUN_MS} ms",
            "qemu-storage-daemon",
            (compare(disk, direction, *load) for direction in ("read", "write") for load in LOADS),
        )
