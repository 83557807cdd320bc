"""What sandboxes cost the host while they do nothing."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from bench.lib.report import figure, print_table
from tests.harness.product import PROGRAM, product_processes

SANDBOXES = 50
SETTLE_S = 10  # for the guest to report its free pages, and finish what its boot put off
WATCH_S = 30


def start(name: str) -> None:
    command = [str(PROGRAM), "--name", name, "--accel=kvm", "--workspace=.", "--", "true"]
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)


def own_mib(pid: int) -> float:
    """Its PSS, without the mappings of guest memory: the memfd and the start snapshot."""
    mappings = re.findall(
        r"^\w+-\w+ (.*)\n(?:.*\n)*?Pss: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.M
    )
    return (
        sum(int(kib) for name, kib in mappings if not re.search("memfd:guest|/starts/", name))
        / 1024
    )


def wake_ups() -> int:
    """How often the threads of the product's processes have gone to sleep."""
    threads = [path for pid in product_processes() for path in Path(f"/proc/{pid}/task").iterdir()]
    statuses = "".join((thread / "status").read_text() for thread in threads)
    return sum(map(int, re.findall(r"^voluntary_ctxt_switches:\s+(\d+)", statuses, re.M)))


def available_mib() -> float:
    return int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) / 1024


def row(name: str, value: float, target: float) -> list[str]:
    return [name, figure(value), f"<= {target}: {'met' if value <= target else 'MISSED'}"]


def main_on_kvm() -> None:
    names = [f"idle-{number}" for number in range(SANDBOXES)]
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for _ in range(2):  # makes the start snapshot, and then its working set
            start("first")
            subprocess.run([PROGRAM, "destroy", "first"], check=True)
        try:
            start(names[0])
            time.sleep(SETTLE_S)
            own, before = sum(map(own_mib, product_processes())), wake_ups()
            time.sleep(WATCH_S)
            rate, free = (wake_ups() - before) / WATCH_S, available_mib()
            for name in names[1:]:
                start(name)
            time.sleep(SETTLE_S)
            further = (free - available_mib()) / (SANDBOXES - 1)
        finally:
            for name in names:
                subprocess.run([PROGRAM, "destroy", name], check=True)
    print_table(
        "Idle sandboxes of the default size",
        ["", "agentvm-kvm", "Target"],
        [
            row("PSS of one's processes, guest RAM aside, in MiB", own, 3),
            row(f"each further one of {SANDBOXES}, in MiB of MemAvailable", further, 6),
            row("wake-ups of one, a second", rate, 5),
        ],
    )
