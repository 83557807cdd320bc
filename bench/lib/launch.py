"""Timing a program from its start, and counting what the counted clock leaves out."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass

from tests.harness import host


@dataclass
class Launch:
    """Milliseconds from just before the process started."""

    output: float
    exit: float


def unit() -> str:
    return "counted ms" if host.clock_is_counted() else "ms"


def launch(command: Sequence[str], expected: bytes) -> Launch:
    """Runs `command` once. It must succeed, and print `expected` and nothing else."""
    reader, writer = os.pipe()
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, writer, 1),
    ]
    environment = dict(os.environ)
    with open(reader, "rb", buffering=0) as pipe:
        started = time.monotonic_ns()
        pid = os.posix_spawnp(command[0], list(command), environment, file_actions=streams)
        os.close(writer)
        first = pipe.read(1) if expected else b""
        printed = time.monotonic_ns()
        _, status = os.waitpid(pid, 0)
        ended = time.monotonic_ns()
        output = first + pipe.readall()
    if status != 0 or output.replace(b"\r", b"") != expected:
        raise SystemExit(f"bench: {' '.join(command)} gave status {status} and {output!r}")
    return Launch((printed - started) / 1e6, (ended - started) / 1e6)


COSTS = {"VM exits": "kvm:kvm_exit", "Host page faults": "page-faults"}


def costs(command: Sequence[str], *options: str) -> list[str]:
    """The COSTS of one run of `command`, its descendants included. `options` are perf's."""
    with tempfile.NamedTemporaryFile("r") as report:
        perf = ["perf", "stat", "-x,", "-o", report.name, "-e", ",".join(COSTS.values()), *options]
        quiet = subprocess.DEVNULL
        try:
            subprocess.run(
                [*perf, "--", *command], stdin=quiet, stdout=quiet, stderr=quiet, check=True
            )
            return [f"{int(line.split(',')[0]):,}" for line in report.readlines()[-len(COSTS) :]]
        except (FileNotFoundError, subprocess.CalledProcessError, ValueError):
            return ["needs perf, and the right to use it"] * len(COSTS)
