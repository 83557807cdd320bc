"""Boots the lab, in QEMU.

Every file of a running lab is unlinked and its processes die with this one, so there is nothing to
clean up, however it ends.
"""

import argparse
import contextlib
import functools
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.harness.host import CHECKOUT, SCRATCH, SYSTEM_PATH, unshare
from tests.lab import kernel, runner
from tests.lab.debian import STABLE, Packages
from tests.lab.runner import PORTS, File, path_of

HERE = Path(__file__).parent
TOOLS = Packages(STABLE, "qemu-system-x86 virtiofsd")
MODULES = "virtio_pci virtio_blk virtio_console virtiofs ext4 kvm_amd tun veth"
ENGINE_MODULES = """
    overlay bridge br_netfilter nf_tables nft_compat nft_chain_nat nf_conntrack_netlink xfrm_user
    xt_MASQUERADE xt_addrtype xt_comment xt_conntrack xt_mark xt_multiport xt_nat xt_tcpudp
"""
MEMORY = "6G"
DISK_BYTES = 16 << 30


def job(options: argparse.Namespace) -> str:
    """The settings that `init` reads, as shell."""
    here = Path.cwd()
    settings = {
        "checkout": str(CHECKOUT),
        "directory": str(here if here.is_relative_to(CHECKOUT) else CHECKOUT),
        "counted": "yes" if options.counted else "",
        "without_qemu": "yes" if options.without_qemu else "",
        "user": "root" if options.root else "lab",
        "system_path": SYSTEM_PATH,
    }
    lines = [f"{name}={shlex.quote(value)}" for name, value in settings.items()]
    return "\n".join([*lines, f"set -- {shlex.join(options.command)}\n"])


def write_initramfs(file: File, linux: kernel.Kernel, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        linux.copy_modules(MODULES + (ENGINE_MODULES if options.engines else ""), root / "modules")
        shutil.copy(HERE / "init", root)
        (root / "lab").mkdir()
        shutil.copy("/bin/busybox", root / "lab")
        shutil.copy(HERE / "start", root / "lab")
        (root / "lab/job").write_bytes(os.fsencode(job(options)))
        runner.pack_initramfs(root, file)


def format_disk(file: File) -> None:
    file.truncate(DISK_BYTES)
    features = "^has_journal,^resize_inode,sparse_super2"
    command = ["/sbin/mke2fs", "-qF", "-t", "ext4", "-m0", "-O", features, path_of(file)]
    subprocess.run(command, pass_fds=[file.fileno()], check=True)


@contextlib.contextmanager
def file_server(log: File) -> Iterator[socket.socket]:
    """A vhost-user connection to a virtiofsd that serves the host's files."""
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as connection:
        with tempfile.TemporaryDirectory(dir=SCRATCH) as directory:
            listener.bind(f"{directory}/socket")
            listener.listen()
            connection.connect(f"{directory}/socket")
        mount_point = TOOLS.root() / "etc"  # any directory that hides nothing of use
        serve = [str(HERE / "serve"), str(CHECKOUT), str(mount_point), str(listener.fileno())]
        serve += TOOLS.program("usr/libexec/virtiofsd")
        with runner.child(unshare("--map-root-user") + serve, [listener.fileno()], log):
            listener.close()
            yield connection


def qemu_command(
    options: argparse.Namespace, vmlinuz: Path, files: dict[str, File], server: int
) -> list[str]:
    # Without -erms and -fsrm, every byte of a `rep movsb` would count as an instruction. Without
    # -la57, every nested page walk would be half as long again.
    cpu = "max,-erms,-fsrm" + (" -icount shift=0,sleep=off" if options.counted else ",-la57")
    # One thread: with two, a CPU now and then runs code that the other has patched, and panics.
    words = f"""
        -M q35,memory-backend=memory,sata=off,smbus=off,i8042=off -m {MEMORY}
        -object memory-backend-memfd,id=memory,size={MEMORY},share=on
        -accel tcg,thread=single -smp {options.cpus} -cpu {cpu}
        -nodefaults -no-user-config -display none -no-reboot -serial stdio
        -initrd {path_of(files["initramfs"])}
        -chardev socket,id=host,fd={server} -device vhost-user-fs-pci,chardev=host,tag=host
        -drive file={path_of(files["disk"])},format=raw,if=virtio,cache=unsafe,discard=unmap
        -device virtio-serial-pci,ioeventfd=off
    """.split()
    for number, port in enumerate(PORTS, 1):
        words += ["-chardev", f"file,id={port},path={path_of(files[port])}"]
        words += ["-device", f"virtserialport,chardev={port},nr={number}"]
    arguments = f"{kernel.ARGUMENTS} tsc={options.tsc}"
    arguments += " norandmaps"  # QEMU translates code again at each new address
    for firmware in "qemu", "seabios":
        words += ["-L", str(TOOLS.root() / "usr/share" / firmware)]
    words += ["-kernel", str(vmlinuz), "-append", arguments]
    return TOOLS.program("usr/bin/qemu-system-x86_64") + words


def nudge(qemu: runner.Process) -> None:
    """Interrupts the lab, with an XON that its console drops.

    QEMU can lose a timer's interrupt that comes just as a guest is entered, until another follows.
    A guest that spins, waiting for its other processor, would then hold the lab for ever.
    """
    assert qemu.stdin
    os.set_blocking(qemu.stdin.fileno(), False)
    with contextlib.suppress(BrokenPipeError, BlockingIOError):
        os.write(qemu.stdin.fileno(), b"\x11")


def run(options: argparse.Namespace) -> int:
    linux = kernel.Kernel(options.kernel)
    with contextlib.ExitStack() as stack:
        files: dict[str, File] = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=SCRATCH))
            for name in ["initramfs", "disk", "log", *PORTS]
        }
        write_initramfs(files["initramfs"], linux, options)
        format_disk(files["disk"])
        server = stack.enter_context(file_server(files["log"])).fileno()
        command = qemu_command(options, linux.image, files, server)
        fds = [server, *(file.fileno() for file in files.values())]
        with runner.child(command, fds, files["log"]) as qemu:
            # On the counted clock, timers run on the processor's own thread, and none is lost.
            tick = None if options.counted else functools.partial(nudge, qemu)
            status = runner.relay(qemu, files, options.timeout, tick)
    return status


def main() -> int:
    parser = runner.new_parser()
    parser.add_argument("--counted", action="store_true", help="count instructions as time")
    parser.add_argument("--root", action="store_true", help="run the command as the lab's root")
    parser.add_argument("--engines", action="store_true", help="load what container engines need")
    parser.add_argument("--without-qemu", action="store_true", help="make the emulator fail")
    parser.add_argument("--cpus", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument(
        "--tsc",
        choices=["reliable", "unstable"],
        default="reliable",
        help="what the lab's kernel thinks of its TSC",
    )
    return runner.main(parser, run)
