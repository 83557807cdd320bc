"""What the lab, the test runner and the benchmarks know of the machine that they start from."""

import os
import re
import socket
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = CHECKOUT / "build"
SCRATCH = "/var/tmp"  # a real filesystem, where /tmp may be memory
LAB_CACHE = "agentvm-kvm-build/lab"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
PYTHON = "/usr/bin/python3"
EMULATOR = "/usr/bin/qemu-system-x86_64"
SUITES = ["native", "guest", "e2e", "hardware", "slow", "engines"]
DIES_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]


def lab_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / LAB_CACHE


def unshare(*user_mapping: str) -> list[str]:
    """A prefix for new network, mount and PID namespaces. Only root needs no user namespace."""
    command = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid() != 0:
        command += user_mapping
    if subprocess.run([*command, "true"]).returncode != 0:
        raise OSError(
            "cannot make namespaces; on Ubuntu, allow them with "
            "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
        )
    return command


def kvm_is_usable() -> bool:
    """Whether an unprivileged test could run Linux on this machine's own /dev/kvm."""
    if not re.search(r"^flags.*\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text(), re.M):
        return False
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    return os.geteuid() != 0 or os.stat("/dev/kvm").st_mode & 0o060 == 0o060


def clock_is_counted() -> bool:
    return bool(os.environ.get("AGENTVM_TEST_COUNTED"))


def on_kvm(command: list[str], seconds: int, *options: str, counted: bool = False) -> list[str]:
    """`command`, wrapped to run isolated on this machine's KVM, or else in the lab."""
    if kvm_is_usable():
        return isolated(command, seconds, *options)
    return in_lab(command, seconds, *options, *(["--counted"] if counted else []))


def in_lab(command: list[str], seconds: int, *options: str) -> list[str]:
    return [str(CHECKOUT / "tests/lab/run"), *options, f"--timeout={seconds}", "--", *command]


def isolated(command: list[str], seconds: int, *options: str) -> list[str]:
    return [str(CHECKOUT / "tests/isolate"), *options, f"--timeout={seconds}", "--", *command]


def interfaces() -> set[str]:
    return {name for _, name in socket.if_nameindex()}


def require_isolation() -> None:
    """Ends the program if it sees an interface that tests/isolate or the lab did not make."""
    if foreign := interfaces() - set(os.environ.get("AGENTVM_TEST_INTERFACES", "").split()):
        raise SystemExit(
            f"refusing to run beside the network interfaces {', '.join(sorted(foreign))}: "
            "use tests/run, tests/isolate or make bench"
        )
