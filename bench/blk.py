"""Our virtio-blk beside qemu-storage-daemon's, both driven by the test driver.

Both serve one file through the host's page cache. The peer runs on its thread pool and on io_uring,
and the faster of the two counts.
"""

import functools
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench.lib.report import Comparison, interleave, print_comparisons
from tests.harness.host import BUILD

KIB, MIB = 1 << 10, 1 << 20
DISK_MIB = 256
ROUNDS = 21
RUN_MS = 200
PEER_ENGINES = ["threads", "io_uring"]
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


def drive_peer(engine: str, disk: Path, load: list[str]) -> float:
    socket = disk.with_name("socket")
    command = [
        "qemu-storage-daemon",
        f"--blockdev=driver=file,node-name=disk,filename={disk},aio={engine}",
        "--export=type=vhost-user-blk,id=disk,node-name=disk,writable=on,"
        f"addr.type=unix,addr.path={socket}",
    ]
    with subprocess.Popen(command) as daemon:
        try:
            return drive("socket", socket, load)
        finally:
            daemon.terminate()


def compare(disk: Path, direction: str, pattern: str, size: int, depth: int) -> Comparison:
    load = [direction, pattern, str(size), str(depth)]
    contenders = {name: functools.partial(drive_peer, name, disk, load) for name in PEER_ENGINES}
    rates = interleave({"ours": lambda: drive("device", disk, load), **contenders}, ROUNDS)
    ours = rates.pop("ours")
    engine = max(rates, key=lambda name: statistics.median(rates[name]))
    size_name, unit = ("1 MiB", "MiB/s") if size == MIB else ("4 KiB", "requests/s")
    name = f"{size_name} {pattern} {direction}, depth {depth} (peer: {engine})"
    target = 1.1 if (direction, size, depth) == ("read", MIB, 8) else 1
    return Comparison(name, unit, ours, rates[engine], at_least=target, in_pairs=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        disk = Path(directory) / "disk"
        with disk.open("wb") as file:
            file.writelines([os.urandom(MIB)] * DISK_MIB)
            file.flush()
            os.fsync(file.fileno())
        print_comparisons(
            f"Block device, wall clock: the median of {ROUNDS} runs of {RUN_MS} ms",
            "qemu-storage-daemon",
            (compare(disk, direction, *load) for direction in ("read", "write") for load in LOADS),
        )
