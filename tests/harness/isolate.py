"""tests/isolate. It runs twice: outside the new namespaces, and as their first process."""

import argparse
import os
import pwd
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness import host

CGROUPS = "/sys/fs/cgroup"


def expose_checkout() -> None:
    """Lets any user reach a checkout below a private directory, such as /root."""
    closed = [path for path in host.CHECKOUT.parents if not path.stat().st_mode & 0o001]
    if not closed:
        return
    here = Path.cwd()
    os.chdir(host.CHECKOUT)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "hidden", closed[-1]], check=True)
    host.CHECKOUT.mkdir(parents=True)
    subprocess.run(["mount", "--no-canonicalize", "--bind", ".", host.CHECKOUT], check=True)
    os.chdir(here if here.is_relative_to(host.CHECKOUT) else host.CHECKOUT)


def provide_tun() -> None:
    """Where no udev has set the usual mode on the tun node, gives these namespaces their own."""
    tun = Path("/dev/net/tun")
    if not tun.exists() or (node := tun.stat()).st_mode & 0o006:
        return
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tun", tun.parent], check=True)
    os.mknod(tun, node.st_mode, node.st_rdev)
    tun.chmod(0o666)


def provide_labs(scratch: Path) -> None:
    """Shows the labs' packages, read-only, in the temporary home's cache."""
    cache = scratch / "home/.cache" / host.LAB_CACHE
    cache.mkdir(parents=True)
    subprocess.run(["mount", "--bind", "-o", "ro", host.lab_cache(), cache], check=True)


def drop_privileges(scratch: Path) -> list[str]:
    if os.geteuid() != 0:
        return ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
    expose_checkout()
    provide_tun()
    user = pwd.getpwnam("nobody")
    for path in [scratch, *scratch.iterdir()]:
        os.chown(path, user.pw_uid, user.pw_gid)
    groups = f"--groups={os.stat('/dev/kvm').st_gid}" if host.kvm_is_usable() else "--clear-groups"
    return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", groups]


def inside(options: argparse.Namespace) -> int:
    scratch = options.inside
    os.umask(0o022)
    (scratch / "home").mkdir()
    (scratch / "tmp").mkdir()
    if os.path.isdir(CGROUPS):  # a container runtime is to leave the machine's alone
        subprocess.run(["mount", "-t", "tmpfs", "-o", "ro", "none", CGROUPS], check=True)
    if options.labs:
        provide_labs(scratch)
    if options.without_qemu and os.path.exists(host.EMULATOR):
        subprocess.run(["mount", "--bind", "/bin/false", host.EMULATOR], check=True)
    environment = {
        "PATH": host.SYSTEM_PATH,
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "LANG": "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",
        # Some kernels give each new namespace idle tunnel devices besides the loopback.
        "AGENTVM_TEST_INTERFACES": " ".join(host.interfaces()),
    }
    subprocess.run(["ip", "link", "set", "lo", "up"], env=environment, check=True)
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:  # which nohup and `&` ignore
        signal.signal(number, signal.SIG_DFL)
    child = subprocess.Popen(drop_privileges(scratch) + options.command, env=environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def outside(command: list[str], seconds: float) -> int:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    prefix = host.DIES_WITH_PARENT + host.unshare("--map-current-user", "--keep-caps")
    with tempfile.TemporaryDirectory(prefix="avm", dir=host.SCRATCH) as scratch:
        try:
            again = [sys.executable, sys.argv[0], f"--inside={scratch}", *sys.argv[1:]]
            return subprocess.run(prefix + again, timeout=seconds).returncode
        except subprocess.TimeoutExpired:
            print(f"isolate: {command[0]} ran for over {seconds:g} s", file=sys.stderr)
            return 124


def main() -> int:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--timeout", type=float, default=600, metavar="S", help="default: 600")
    parser.add_argument("--labs", action="store_true", help="let the command start a lab")
    parser.add_argument("--without-qemu", action="store_true", help="make the emulator fail")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    try:
        if options.inside:
            return inside(options)
        return outside(options.command, options.timeout)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"isolate: {error}", file=sys.stderr)
        return 125
    except KeyboardInterrupt:
        return 130
