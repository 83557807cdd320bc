"""libagentvm in a host program: a command's cost, its output's rate, and what sandboxes leave."""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench.lib.launch import unit
from bench.lib.report import figure, print_table
from tests.harness.host import BUILD
from tests.library.parts import EXACT_HEAP, install_with_driver_guest

TRUE_RUNS, TRUE_TARGET_MS = 100, 3
STREAM_BYTES, STREAM_RUNS, STREAM_TARGET = 2_000_000_000, 5, 1
SANDBOXES, WARM_UP = 1000, 100


def load(parts: Path, *arguments: str, **settings: str) -> list[list[int]]:
    command = [str(BUILD / "bench/embed-load"), *arguments, "cpus=1", "memory=256M"]
    output = subprocess.check_output(command, env=os.environ | settings | {"PATH": str(parts)})
    return [list(map(int, line.split())) for line in output.splitlines()]


def spread(samples: list[float]) -> list[str]:
    return [figure(min(samples)), figure(statistics.median(samples)), figure(max(samples))]


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def stream(parts: Path) -> None:
    runs = [load(parts, "stream", str(STREAM_BYTES), "accel=emulate") for _ in range(STREAM_RUNS)]
    rates = [STREAM_BYTES / nanoseconds for [[nanoseconds]] in runs]
    met = statistics.median(rates) >= STREAM_TARGET
    print_table(
        f"A command's output, from the test driver to the library's host: {STREAM_RUNS} runs",
        ["Unit", "Minimum", "Median", "Maximum", "Target"],
        [["GB/s", *spread(rates), verdict(f">= {STREAM_TARGET}", met)]],
    )


def cycle(parts: Path) -> None:
    usage = load(parts, "cycle", str(SANDBOXES), "accel=emulate", **EXACT_HEAP)
    titles = ["descriptors", "bytes of heap in use", "resident pages"]
    print_table(
        "One process that makes a sandbox (the test driver's), runs a command and destroys it",
        ["After", f"{WARM_UP:,}", f"{SANDBOXES:,}", "Target"],
        [
            [title, f"{early:,}", f"{late:,}", verdict("flat", late <= early)]
            for title, early, late in zip(titles, usage[WARM_UP - 1], usage[-1], strict=True)
        ],
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        parts = install_with_driver_guest(Path(directory))
        stream(parts)
        cycle(parts)


def main_on_kvm() -> None:
    times = [
        nanoseconds / 1e6 for [nanoseconds] in load(BUILD, "true", str(TRUE_RUNS), "accel=kvm")
    ]
    met = statistics.median(times) <= TRUE_TARGET_MS
    print_table(
        f"agentvm_exec of `true` in a started sandbox: {TRUE_RUNS} runs",
        ["Unit", "Minimum", "Median", "Maximum", "Target"],
        [[unit(), *spread(times), verdict(f"<= {TRUE_TARGET_MS}", met)]],
    )
