"""Long jobs in a clone of a start snapshot, beside a guest that booted, and is all huge pages."""

import os
import tempfile

from bench.lib.launch import COSTS, costs, launch, unit
from bench.lib.report import Comparison, comparison_header, print_table
from tests.harness.product import PROGRAM, product_processes
from tests.harness.wait import wait_for

JOBS = {
    "touching 1 GiB": "python3 -c 'bytearray(1 << 30)[::4096] = bytes(1 << 18)'",
    "compiling Python's asyncio, a process for each file": (
        "for file in /usr/lib/python3*/asyncio/*.py; do python3 -m py_compile $file; done"
    ),
}


def sandbox(script: str, *options: str) -> list[str]:
    size = ["--accel=kvm", "--cpus=1", "--memory=2G"]
    return [str(PROGRAM), *size, *options, "--", "sh", "-ec", f"echo; {script}"]


def measure(command: list[str]) -> tuple[float, list[str]]:
    """The time from the job's start to its end, and the costs of another whole run."""
    wait_for(lambda: not product_processes())
    run = launch(command, b"\n")
    return run.exit - run.output, costs(command)


def main_on_kvm() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        measure(sandbox("true"))  # makes the start snapshot, and then its working set
        for name, script in JOBS.items():
            clone, clone_costs = measure(sandbox(script))
            booted, booted_costs = measure(sandbox(script, "--cold"))
            both = [
                f"{ours} / {theirs}" for ours, theirs in zip(clone_costs, booted_costs, strict=True)
            ]
            rows.append(Comparison(name, unit(), [clone], [booted]).row() + both)
    print_table("One run of each job", [*comparison_header("--cold"), *COSTS], rows)
