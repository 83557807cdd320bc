"""Boots the Intel lab. Bochs has no virtio, so all that the lab holds is in its initramfs."""

import argparse
import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.harness.host import BUILD, SCRATCH, unshare
from tests.lab import kernel, runner
from tests.lab.debian import LIBRARIES, STABLE, Packages
from tests.lab.runner import PORTS, File, path_of

# bochs-term stands in for the windowed display that apt would choose.
TOOLS = Packages(STABLE, "bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso")
PROGRAMS = ["agentvm-kvm", "agentvm-supervisor", "agentvm-vmm", "agentvm-devices"]
GUEST_PROGRAMS = ["sh", "cat", "dmesg", "echo", "grep", "nproc", "sleep"]
INSTRUCTIONS_A_SECOND = 200_000_000  # and ticks of the TSC

# The display is a VNC server that waits for no client, in a network namespace with no interface.
SETTINGS = """
memory: guest=1024, host=1024
cpu: model={model}, ips={rate}, reset_on_triple_fault=0, ignore_bad_msrs=1
clock: sync=none, time0=utc
romimage: file="{tools}/usr/share/bochs/BIOS-bochs-latest", options=fastboot
vgaromimage: file="{tools}/usr/share/vgabios/vgabios.bin"
ata0-master: type=cdrom, path={disc}, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev={log}
com2: enabled=1, mode=file, dev={stdout}
com3: enabled=1, mode=file, dev={stderr}
com4: enabled=1, mode=file, dev={status}
display_library: rfb, options="timeout=0"
speaker: enabled=0
sound: driver=dummy
log: /dev/null
panic: action=fatal
"""


def import_tiny(home: Path) -> None:
    """Done here, as the lab has no agentvm-image."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name) / "root"
        for directory in "bin", "etc", "root", "tmp":
            (root / directory).mkdir(parents=True)
        shutil.copy("/bin/busybox", root / "bin")
        for probe in "cpu-probe", "linux-probe":
            shutil.copy(BUILD / probe, root / "bin")
        for program in GUEST_PROGRAMS:
            (root / "bin" / program).symlink_to("busybox")
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        archive = shutil.make_archive(f"{name}/tiny", "tar", root)
        command = [str(BUILD / "agentvm-kvm"), "image", "import", archive, "tiny"]
        environment = {"AGENTVM_HOME": str(home), "HOME": name}
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)


def cut_off_hole(image: Path, root: Path) -> str:
    """An initramfs would hold its zeros. Returns the command that puts them back."""
    content = image.read_bytes()
    image.chmod(0o600)
    os.truncate(image, len(content.rstrip(b"\0")))
    return f"truncate -s {len(content)} /{image.relative_to(root)}"


def copy_program(name: str, root: Path) -> None:
    """With its libraries, where it could not be linked statically."""
    subprocess.run(["strip", "-o", root / "product" / name, BUILD / name], check=True)
    listing = subprocess.run(["ldd", BUILD / name], capture_output=True, text=True).stdout
    for library in re.findall(r"/(\S+) \(0x", listing):
        (root / library).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"/{library}", root / library)


def write_initramfs(file: File, linux: kernel.Kernel, command: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for directory in "bin", "product", "home/lab/state":
            (root / directory).mkdir(parents=True)
        linux.copy_modules("kvm_intel", root / "modules")
        shutil.copy(Path(__file__).parent / "intel-init", root / "init")
        shutil.copy("/bin/busybox", root / "bin")
        for program in PROGRAMS:
            copy_program(program, root)
        for part in "vmlinux", "initramfs":
            shutil.copy(BUILD / part, root / "product")
        shutil.copytree(BUILD / "images/disks", root / "product/images/disks")
        import_tiny(root / "home/lab/state")
        job = [cut_off_hole(image, root) for image in root.rglob("*.ext4")]
        (root / "job").write_bytes(os.fsencode("\n".join([*job, f"set -- {shlex.join(command)}"])))
        runner.pack_initramfs(root, file)


def write_boot_disc(file: File, linux: kernel.Kernel, command: list[str]) -> None:
    arguments = f"{kernel.ARGUMENTS} initrd=initrd tsc=reliable"
    arguments += f" tsc_early_khz={INSTRUCTIONS_A_SECOND // 1000}"  # CPUID gives the real model's
    with tempfile.TemporaryDirectory() as name:
        with open(f"{name}/initrd", "wb") as initramfs:
            write_initramfs(initramfs, linux, command)
        shutil.copy(linux.image, f"{name}/vmlinuz")
        for part in "ISOLINUX/isolinux.bin", "syslinux/modules/bios/ldlinux.c32":
            shutil.copy(TOOLS.root() / "usr/lib" / part, name)
        Path(name, "isolinux.cfg").write_text(f"default vmlinuz {arguments}\n")
        words = "-as mkisofs -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table"
        xorriso = [*TOOLS.program("usr/bin/xorriso"), *words.split(), name]
        subprocess.run(xorriso, stdout=file, stderr=subprocess.DEVNULL, check=True)


def run(options: argparse.Namespace) -> int:
    linux = kernel.Kernel(options.kernel)
    with contextlib.ExitStack() as stack:
        files: dict[str, File] = {
            name: stack.enter_context(tempfile.TemporaryFile("a+b", dir=SCRATCH))
            for name in ["settings", "disc", "log", *PORTS]
        }
        write_boot_disc(files["disc"], linux, options.command)
        paths = {name: path_of(file) for name, file in files.items()}
        settings = SETTINGS.format(
            model=options.model, tools=TOOLS.root(), rate=INSTRUCTIONS_A_SECOND, **paths
        )
        Path(paths["settings"]).write_text(settings)
        command = [
            *unshare("--map-root-user"),
            *("env", "-i", f"LTDL_LIBRARY_PATH={TOOLS.root() / LIBRARIES}/bochs/plugins"),
            *TOOLS.program("usr/bin/bochs-bin"),
            *("-q", "-f", paths["settings"]),
        ]
        fds = [file.fileno() for file in files.values()]
        with runner.child(command, fds, files["log"]) as bochs:
            status = runner.relay(bochs, files, options.timeout)
    return status


def main() -> int:
    parser = runner.new_parser()
    parser.add_argument("--model", default="tigerlake", help="Bochs's name for the CPU")
    return runner.main(parser, run)
