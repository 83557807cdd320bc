"""An installation whose guest is played by the test driver: see driver_guest.c."""

import shutil
from pathlib import Path

from tests.harness.host import BUILD

# For a host whose heap is measured: blocks in a thread's cache would count as in use.
EXACT_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


def install_with_driver_guest(directory: Path) -> Path:
    """Its sandboxes need `accel=emulate`. Whatever looks beside itself is copied, not linked."""
    for name in "agentvm-kvm", "agentvm-supervisor", "libagentvm.so.0":
        shutil.copy(BUILD / name, directory)
    for name in "agentvm-devices", "agentvm-image", "images", "initramfs", "vmlinux":
        (directory / name).symlink_to(BUILD / name)
    (directory / "agentvm-emulator").symlink_to(BUILD / "tests/driver-guest")
    return directory
