"""The lab's kernel: the distribution's own, downloaded and unpacked but never installed."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agentvm-kvm-build/lab"
MODULES = "virtio_pci virtio_blk virtio_console virtiofs ext4 kvm-amd tun veth".split()
# A pattern for the kernel's release, and the packages that hold it.
SOURCES = [
    (r"6\.12\..*-cloud-amd64", ["linux-image-{}-unsigned"]),  # Debian
    (r"6\.[0-9.-]+-generic", ["linux-image-unsigned-{}", "linux-modules-{}"]),  # Ubuntu
]
DECOMPRESSORS = {".ko": ["cat"], ".xz": ["xz", "-dc"], ".zst": ["zstd", "-dc"]}


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def newest_release() -> tuple[str, list[str]]:
    names = output("apt-cache", "pkgnames", "linux-image-").split()
    for pattern, packages in SOURCES:
        matches = [re.fullmatch(packages[0].format(f"({pattern})"), name) for name in names]
        if releases := [match[1] for match in matches if match]:
            release = max(releases, key=lambda text: [int(n) for n in re.findall(r"\d+", text)])
            return release, [package.format(release) for package in packages]
    raise OSError("apt knows no kernel for the lab; run apt-get update")


def download(into: Path) -> None:
    release, packages = newest_release()
    print(f"lab: downloading {' '.join(packages)}", file=sys.stderr)
    root = into / "unpacked"
    root.mkdir(parents=True)
    subprocess.run(
        ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", *packages],
        cwd=root,
        check=True,
    )
    for package in root.glob("*.deb"):
        output("dpkg-deb", "-x", package, root)
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    (root / f"boot/vmlinuz-{release}").rename(into / "vmlinuz")

    output("/sbin/depmod", "-b", root, release)
    plan = output("/sbin/modprobe", "-d", root, "-S", release, "-C", "/dev/null", "-Da", *MODULES)
    (into / "modules").mkdir()
    for order, name in enumerate(dict.fromkeys(re.findall(r"^insmod (.*\S)", plan, re.M))):
        module = subprocess.check_output([*DECOMPRESSORS[Path(name).suffix], name])
        (into / f"modules/{order:02}-{Path(name).name.split('.')[0]}.ko").write_bytes(module)
    shutil.rmtree(root)


def fetch() -> Path:
    """A directory with `vmlinuz`, and `modules/` named in the order in which they load."""
    directory = CACHE / hashlib.sha256(repr((MODULES, SOURCES)).encode()).hexdigest()[:16]
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            shutil.rmtree(CACHE / "part", ignore_errors=True)
            download(CACHE / "part")
            (CACHE / "part").rename(directory)
    return directory
