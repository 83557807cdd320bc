"""A run that claims a spare, beside QEMU's microvm as in bench/boot.py. It is no true start."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from bench import boot
from bench.lib.launch import Launch, launch, unit
from bench.lib.report import Comparison, print_comparisons
from tests.harness.host import BUILD
from tests.harness.product import PROGRAM

BOOT_S = 1  # for the spare that a run leaves, so that the next does not share the machine with it
SIZE = "--memory=256M"


def waiting() -> list[str]:
    rows = subprocess.check_output([PROGRAM, "list"], text=True).splitlines()[1:]
    return [row.split()[0] for row in rows if row.split()[1] == "spare"]


def repeat(command: list[str]) -> list[Launch]:
    """The first run is left out: it fills the caches, and finds no spare."""
    runs = []
    for _ in range(1 + boot.ROUNDS):
        runs.append(launch(command, boot.EXPECTED))
        time.sleep(BOOT_S)
    return runs[1:]


def by_command_line() -> list[Launch]:
    runs = repeat(boot.sandbox(SIZE, "--spare=1m"))
    left = waiting()
    for name in left:
        subprocess.run([PROGRAM, "destroy", name], check=True)
    if len(left) != 1:
        raise SystemExit("bench: a run did not claim the spare of the one before")
    return runs


def by_library() -> list[float]:
    options = ["accel=kvm", "cpus=1", SIZE[2:], "workspace=.", "spare=1m"]
    command = [str(BUILD / "bench/embed-load"), "spare", str(boot.ROUNDS), *options]
    output = subprocess.check_output(command, env=os.environ | {"PATH": str(BUILD)})
    return [int(line) / 1e6 for line in output.splitlines()]


def main_on_kvm() -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        peer = [run.output for run in repeat(boot.microvm(Path(directory)))]
        starts, runs, calls = repeat(boot.sandbox(SIZE)), by_command_line(), by_library()
    rows = [
        ("the command line, to first output", [run.output for run in runs], 0.025),
        ("the same, to exit", [run.exit for run in runs], None),
        ("the library, to first output", calls, 0.015),
        ("with no spare, to first output", [run.output for run in starts], None),
    ]
    print_comparisons(
        f"From a spare, 1 vCPU and 256 MiB: the minimum of {boot.ROUNDS} runs",
        boot.PEER,
        (
            Comparison(name, unit(), ours, peer, at_most=target, summary=min)
            for name, ours, target in rows
        ),
    )
