"""Starting a sandbox, beside QEMU's microvm reaching a trivial init on the same kernel.

QEMU has no disk, share or network. Ours has all three, is confined, and runs a real command.
"""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from bench.lib.launch import COSTS, Launch, costs, launch, unit
from bench.lib.report import Comparison, comparison_header, interleave, print_table
from tests.harness.host import BUILD
from tests.harness.product import PROGRAM, product_processes
from tests.harness.wait import wait_for

ROUNDS = 20  # an exit takes 2 ms more whenever the VM's teardown gets the one processor first
EXPECTED = b"x\n"
PEER = "QEMU microvm"
KEPT = "bench"


def local_qemu(directory: Path) -> list[str]:
    """A copy, as ours is: the counted clock would jump at each open in the lab's /usr."""
    program = str(shutil.which("qemu-system-x86_64"))
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True))
    for path in program, "/usr/share/qemu/qboot.rom", *libraries:
        shutil.copy(path, directory)
    loader = [f"{directory}/ld-linux-x86-64.so.2", "--library-path", str(directory)]
    return [*loader, f"{directory}/qemu-system-x86_64", "-bios", f"{directory}/qboot.rom"]


def microvm(directory: Path) -> list[str]:
    """With every legacy device off that it can boot without."""
    shutil.copy(BUILD / "bench/trivial-init", directory / "init")
    pack = ["cpio", "--quiet", "-o", "-H", "newc", "-O", "initramfs"]
    subprocess.run(pack, input=b"init", cwd=directory, check=True)
    return [
        *local_qemu(directory),
        *"-M microvm,acpi=off,x-option-roms=off,pit=off,pic=off,rtc=off".split(),
        *"-accel kvm -cpu host -smp 1 -m 256 -nodefaults -no-user-config -no-reboot".split(),
        *("-display", "none", "-serial", "stdio", "-kernel", str(BUILD / "vmlinux")),
        *("-initrd", str(directory / "initramfs")),
        *("-append", "console=ttyS0 loglevel=0 reboot=t panic=-1"),
    ]


def sandbox(*options: str) -> list[str]:
    return [str(PROGRAM), "--accel=kvm", "--cpus=1", "--workspace=.", *options, "--", "echo", "x"]


def settle() -> None:
    """So that a run does not share the machine with the one before it, or with its teardown."""
    subprocess.run([PROGRAM, "stop", KEPT], capture_output=True)
    wait_for(lambda: not product_processes())


def alone(command: list[str]) -> Launch:
    settle()
    return launch(command, EXPECTED)


def measure(commands: dict[str, list[str]]) -> tuple[dict[str, list[Launch]], dict[str, list[str]]]:
    """Each one's runs, and the costs of one more."""
    contenders = {name: functools.partial(alone, command) for name, command in commands.items()}
    interleave(contenders, 2)  # makes the start snapshots, and then their working sets
    runs, counted = interleave(contenders, ROUNDS), {}
    for name, command in commands.items():
        settle()
        counted[name] = costs(command)
    return runs, counted


def main_on_kvm() -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        commands = {
            PEER: microvm(Path(directory)),
            "cold": sandbox("--memory=256M", "--cold"),
            "snapshot": sandbox("--memory=256M"),
            "large": sandbox(),
            "kept": sandbox("--memory=256M", f"--name={KEPT}"),
        }
        try:
            runs, counted = measure(commands)
        finally:
            subprocess.run([PROGRAM, "destroy", "--force", KEPT], capture_output=True)

    def row(title: str, name: str, peer: str, target: float, until: str = "output") -> list[str]:
        ours, theirs = [getattr(run, until) for run in runs[name]], [
            run.output for run in runs[peer]
        ]
        comparison = Comparison(title, unit(), ours, theirs, at_most=target, summary=min)
        return comparison.row() + counted[name]

    print_table(
        f"Start, 1 vCPU and 256 MiB: the minimum of {ROUNDS} runs, and the costs of one whole run",
        [*comparison_header(PEER), *COSTS],
        [
            row("cold, to first output", "cold", PEER, 0.4),
            row("from a start snapshot, to first output", "snapshot", PEER, 0.1),
            row("the same, to exit", "snapshot", PEER, 0.12, until="exit"),
        ],
    )
    print_table(
        "Others from a start snapshot, to first output",
        [*comparison_header("That one"), *COSTS],
        [
            row("the default 4 GiB", "large", "snapshot", 1.2),
            row("a kept sandbox that was stopped", "kept", "snapshot", 1.3),
        ],
    )
    print_table(f"One whole run of {PEER}", list(COSTS), [counted[PEER]])
