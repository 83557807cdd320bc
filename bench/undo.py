"""What keeping a history costs, beside --no-undo in the same run, and how undoing scales."""

import functools
import os
import subprocess
import tempfile
import time
from pathlib import Path

from bench import boot
from bench.fs import make_files
from bench.lib.launch import unit
from bench.lib.report import Comparison, interleave, print_comparisons
from tests.harness.product import PROGRAM

UNPACKED_FILES, REMOVED_FILES, UNDONE_FILES = 5000, 20000, 10000
UNDO_ROUNDS = 3
# Prints the microseconds of each job.
GUEST_SCRIPT = r"""
job() { start=$EPOCHREALTIME; "$@"; end=$EPOCHREALTIME; echo $((${end/./} - ${start/./})); }
cp packed.tar /tmp; mkdir unpacked
job tar --no-same-owner -xf /tmp/packed.tar -C unpacked
job rm -r tree
"""


def run(workspace: Path, script: str, *options: str) -> str:
    command = [str(PROGRAM), "--cpus=1", "--memory=512M", f"--workspace={workspace}", *options]
    return subprocess.check_output([*command, "--", "bash", "-ec", script], text=True)


def work(workspace: Path, *options: str) -> list[float]:
    make_files(workspace / "tree", REMOVED_FILES)
    make_files(workspace / "packed", UNPACKED_FILES)
    subprocess.run(["tar", "cf", "packed.tar", "-C", "packed", "."], cwd=workspace, check=True)
    return [int(line) / 1000 for line in run(workspace, GUEST_SCRIPT, *options).split()]


def main_on_kvm() -> None:
    with tempfile.TemporaryDirectory() as name:
        ours, plain = work(Path(name) / "ours"), work(Path(name) / "plain", "--no-undo")
        os.chdir(Path(name) / "ours")
        small = "--memory=256M"
        starts, _ = boot.measure(
            {"ours": boot.sandbox(small), "plain": boot.sandbox(small, "--no-undo")}
        )
    rows = [
        ("a start, to first output", [[r.output for r in starts[key]] for key in starts], 1.03),
        ("the same, to exit", [[r.exit for r in starts[key]] for key in starts], 1.03),
        (f"unpacking {UNPACKED_FILES:,} files", [ours[:1], plain[:1]], 1.1),
        (f"removing {REMOVED_FILES:,} files", [ours[1:], plain[1:]], 1.3),
    ]
    print_comparisons(
        "With a history",
        "--no-undo",
        (
            Comparison(title, unit(), with_it, without, at_most=target, summary=min)
            for title, (with_it, without), target in rows
        ),
    )


def time_undo(workspace: Path) -> float:
    """Brings the removed files back, and then redoes their removal for the next round."""
    undo = [str(PROGRAM), "undo", "-q", str(workspace)]
    # Or this round would share the disk with the writeback of the one before.
    subprocess.run(["sync", "--file-system", workspace], check=True)
    started = time.monotonic()
    subprocess.run(undo, check=True)
    took = (time.monotonic() - started) * 1000
    subprocess.run(undo, check=True)
    return took


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        contenders = {}
        for count in UNDONE_FILES, 10 * UNDONE_FILES:
            workspace = Path(name) / str(count)
            make_files(workspace / "tree", count)
            run(workspace, "rm -r tree", "--accel=emulate")
            contenders[workspace.name] = functools.partial(time_undo, workspace)
        few, many = interleave(contenders, UNDO_ROUNDS).values()
    row = Comparison(f"{10 * UNDONE_FILES:,} files", "ms", many, few, at_most=10)
    print_comparisons("Undoing a removal, wall clock", f"{UNDONE_FILES:,} files", [row])
