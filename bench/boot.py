"""Starting a sandbox, beside QEMU's microvm reaching a trivial init on the same kernel.

QEMU has no disk, share or network. Ours has all three, is confined, and runs a real command.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.lib.launch import Launch, count, launch, unit
from bench.lib.report import Comparison, interleave, print_comparisons, print_table
from tests.harness.host import BUILD
from tests.harness.product import PROGRAM, product_processes
from tests.harness.wait import wait_for

ROUNDS = 6
EXPECTED = b"x\n"
PEER = "QEMU microvm"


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


def alone(command: list[str]) -> Callable[[], Launch]:
    """A run that does not share the machine with the teardown of the one before it."""

    def run() -> Launch:
        wait_for(lambda: not product_processes())
        return launch(command, EXPECTED)

    return run


def measure(commands: dict[str, list[str]]) -> dict[str, list[Launch]]:
    contenders = {name: alone(command) for name, command in commands.items()}
    interleave(contenders, 1)  # fills the page cache, and the product's own caches
    return interleave(contenders, ROUNDS)


def main_on_kvm() -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        commands = {
            PEER: microvm(Path(directory)),
            "cold": sandbox("--memory=256M", "--cold"),
            "snapshot": sandbox("--memory=256M"),
            "snapshot, 4 GiB": sandbox(),
        }
        runs = measure(commands)
        output = {name: [run.output for run in runs[name]] for name in runs}
        rows = [
            ("cold, to first output", output["cold"], 0.5),
            ("from a start snapshot, to first output", output["snapshot"], 0.15),
            ("the same, to exit", [run.exit for run in runs["snapshot"]], 0.2),
        ]
        print_comparisons(
            f"Start, 1 vCPU and 256 MiB: the minimum of {ROUNDS} runs",
            PEER,
            (
                Comparison(name, unit(), ours, output[PEER], at_most=target, summary=min)
                for name, ours, target in rows
            ),
        )
        large = Comparison(
            "4 GiB", unit(), output["snapshot, 4 GiB"], output["snapshot"], at_most=1.5, summary=min
        )
        print_comparisons("From a start snapshot to first output, by size", "256 MiB", [large])
        print_table(
            "One whole run",
            ["", "VM exits", "Host page faults"],
            (
                [name, count(command, "kvm:kvm_exit"), count(command, "page-faults")]
                for name, command in commands.items()
            ),
        )
