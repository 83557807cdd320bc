"""Many sandboxes of the default size at once: whether all answer, and how the last ones start."""

import contextlib
import os
import resource
import statistics
import subprocess
import tempfile
import time

from bench.idle import available_mib
from bench.lib.launch import unit
from bench.lib.report import Comparison, figure, print_table
from tests.harness.product import PROGRAM

SANDBOXES = 500
ENDS = 10  # starts that are compared, at each end
TARGET = 1.5
SCRIPT = "echo up; while read -r word; do echo $word $0; done"

Sandbox = subprocess.Popen[bytes]


def start(stack: contextlib.ExitStack, number: int) -> tuple[Sandbox, float]:
    """With the milliseconds to its first output. It lasts until the stack ends its input."""
    command = [str(PROGRAM), "--accel=kvm", "--workspace=.", "--", "sh", "-c", SCRIPT, str(number)]
    started = time.monotonic()
    sandbox = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    stack.enter_context(sandbox)
    assert sandbox.stdout
    if sandbox.stdout.read(3) != b"up\n":
        raise SystemExit(f"bench: sandbox {number} did not start")
    return sandbox, (time.monotonic() - started) * 1000


def ask(sandbox: Sandbox, number: int) -> float:
    """The milliseconds to its answer, which only that sandbox can give."""
    assert sandbox.stdin and sandbox.stdout
    started = time.monotonic()
    sandbox.stdin.write(b"here\n")
    if sandbox.stdout.readline() != b"here %d\n" % number:
        raise SystemExit(f"bench: sandbox {number} did not answer")
    return (time.monotonic() - started) * 1000


def main_on_kvm() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        os.chdir(directory)
        for _ in range(2):  # makes the start snapshot, and then its working set
            with contextlib.ExitStack() as first:
                start(first, 0)
        free = available_mib()
        sandboxes, starts = [], []
        for number in range(SANDBOXES):
            sandbox, milliseconds = start(stack, number)
            sandboxes.append(sandbox)
            starts.append(milliseconds)
            if number % 100 == 99:
                print(f"{number + 1} sandboxes run", flush=True)
        answers = [ask(sandbox, number) for number, sandbox in enumerate(sandboxes)]
        each = (free - available_mib()) / SANDBOXES
    if failed := sum(sandbox.returncode != 0 for sandbox in sandboxes):
        raise SystemExit(f"bench: {failed} sandboxes did not end well")
    last = Comparison("to first output", unit(), starts[-ENDS:], starts[:ENDS], at_most=TARGET)
    print_table(
        f"{SANDBOXES} sandboxes at once: the median start",
        ["", "Unit", f"The last {ENDS}", f"The first {ENDS}", "Ratio", "Target"],
        [last.row()],
    )
    print(
        f"\nAll answer, in {figure(statistics.median(answers))} {unit()}"
        f" and at most {figure(max(answers))}. Each takes {figure(each)} MiB, with its client."
    )
