"""Boots one lab and relays its command's output and status.

Every file of a running lab is unlinked and its processes die with this one, so there is nothing to
clean up, however it ends.
"""

import argparse
import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tests.harness.host import CHECKOUT, DIES_WITH_PARENT, SCRATCH, SYSTEM_PATH, unshare
from tests.lab import kernel

HERE = Path(__file__).parent
MEMORY = "6G"
DISK_BYTES = 16 << 30
PORTS = ["stdout", "stderr", "status"]
TIMED_OUT, FAILED = 124, 125

File = IO[bytes]


def path_of(file: File) -> str:
    return f"/proc/self/fd/{file.fileno()}"


def job(options: argparse.Namespace) -> str:
    """The settings that `init` reads, as shell."""
    here = Path.cwd()
    settings = {
        "checkout": str(CHECKOUT),
        "directory": str(here if here.is_relative_to(CHECKOUT) else CHECKOUT),
        "counted": "yes" if options.counted else "",
        "user": "root" if options.root else "lab",
        "system_path": SYSTEM_PATH,
    }
    lines = [f"{name}={shlex.quote(value)}" for name, value in settings.items()]
    return "\n".join([*lines, f"set -- {shlex.join(options.command)}\n"])


def write_initramfs(file: File, modules: Path, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        shutil.copytree(modules, root / "modules")
        shutil.copy(HERE / "init", root)
        (root / "lab").mkdir()
        shutil.copy("/bin/busybox", root / "lab")
        shutil.copy(HERE / "start", root / "lab")
        (root / "lab/job").write_bytes(os.fsencode(job(options)))
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        command = ["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0"]
        subprocess.run(command, input=names.encode(), stdout=file, cwd=root, check=True)


def format_disk(file: File) -> None:
    file.truncate(DISK_BYTES)
    features = "^has_journal,^resize_inode,sparse_super2"
    command = ["/sbin/mke2fs", "-qF", "-t", "ext4", "-m0", "-O", features, path_of(file)]
    subprocess.run(command, pass_fds=[file.fileno()], check=True)


@contextlib.contextmanager
def child(command: list[str], fds: list[int], log: File) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        DIES_WITH_PARENT + command, pass_fds=fds, stdin=subprocess.PIPE, stdout=log, stderr=log
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def file_server(log: File) -> Iterator[socket.socket]:
    """A vhost-user connection to a virtiofsd that serves the host's files."""
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as connection:
        with tempfile.TemporaryDirectory(dir=SCRATCH) as directory:
            listener.bind(f"{directory}/socket")
            listener.listen()
            connection.connect(f"{directory}/socket")
        serve = [str(HERE / "serve"), str(CHECKOUT), str(kernel.CACHE), str(listener.fileno())]
        with child(unshare("--map-root-user") + serve, [listener.fileno()], log):
            listener.close()
            yield connection


def qemu_command(counted: bool, vmlinuz: Path, files: dict[str, File], server: int) -> list[str]:
    # One CPU: with two, QEMU now and then runs code that the other has patched, and Linux panics.
    # Without -erms, every byte of a `rep movsb` would count as an instruction. Without -la57, every
    # nested page walk would be half as long again.
    words = f"""
        qemu-system-x86_64 -M q35,memory-backend=memory,sata=off,smbus=off,i8042=off -m {MEMORY}
        -object memory-backend-memfd,id=memory,size={MEMORY},share=on -accel tcg -smp 1
        {"-cpu max,-erms -icount shift=0,sleep=off" if counted else "-cpu max,-erms,-la57"}
        -nodefaults -display none -no-reboot -serial stdio -initrd {path_of(files["initramfs"])}
        -chardev socket,id=host,fd={server} -device vhost-user-fs-pci,chardev=host,tag=host
        -drive file={path_of(files["disk"])},format=raw,if=virtio,cache=unsafe,discard=unmap
        -device virtio-serial-pci,ioeventfd=off
    """.split()
    for number, port in enumerate(PORTS, 1):
        words += ["-chardev", f"file,id={port},path={path_of(files[port])}"]
        words += ["-device", f"virtserialport,chardev={port},nr={number}"]
    arguments = "console=ttyS0 quiet reboot=t panic=-1 mitigations=off no_timer_check tsc=reliable"
    arguments += " cryptomgr.notests norandmaps"  # QEMU translates code again at each new address
    return words + ["-kernel", str(vmlinuz), "-append", arguments]


def nudge(qemu: subprocess.Popen[bytes]) -> None:
    """Interrupts the lab, with an XON that its console drops.

    QEMU can lose a timer's interrupt that comes just as a guest is entered, until another follows.
    A guest that spins, waiting for its other processor, would then hold the lab for ever.
    """
    assert qemu.stdin
    os.set_blocking(qemu.stdin.fileno(), False)
    with contextlib.suppress(BrokenPipeError, BlockingIOError):
        os.write(qemu.stdin.fileno(), b"\x11")


def relay(
    qemu: subprocess.Popen[bytes], files: dict[str, File], options: argparse.Namespace
) -> bool:
    """Copies output until the lab ends, or returns False when the time is up.

    Output goes through plain files because QEMU drops what a full pipe will not take.
    """
    deadline = time.monotonic() + options.timeout
    while time.monotonic() < deadline:
        ended = qemu.poll() is not None
        for port, stream in ("stdout", sys.stdout), ("stderr", sys.stderr):
            shutil.copyfileobj(files[port], stream.buffer)
            stream.flush()
        if ended:
            return True
        if not options.counted:  # there, timers run on the processor's own thread
            nudge(qemu)
        time.sleep(0.1)
    return False


def run(options: argparse.Namespace) -> int:
    boot = kernel.fetch()
    with contextlib.ExitStack() as stack:
        files: dict[str, File] = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=SCRATCH))
            for name in ["initramfs", "disk", "log", *PORTS]
        }
        write_initramfs(files["initramfs"], boot / "modules", options)
        format_disk(files["disk"])
        server = stack.enter_context(file_server(files["log"])).fileno()
        command = qemu_command(options.counted, boot / "vmlinuz", files, server)
        fds = [server, *(file.fileno() for file in files.values())]
        with child(command, fds, files["log"]) as qemu:
            ended = relay(qemu, files, options)
        if status := files["status"].read():
            return int(status)
        files["log"].seek(0)
        sys.stderr.buffer.writelines(files["log"].readlines()[-40:])
    reason = "ended before its command" if ended else f"ran for over {options.timeout:g} s"
    print(f"lab: the lab {reason}; the end of its log is above", file=sys.stderr)
    return FAILED if ended else TIMED_OUT


def main() -> int:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--counted", action="store_true", help="count instructions as time")
    parser.add_argument("--root", action="store_true", help="run the command as the lab's root")
    parser.add_argument("--timeout", type=float, default=600, metavar="S", help="default: 600")
    parser.add_argument("command", nargs="+")
    try:
        return run(parser.parse_args())
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"lab: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return 130
