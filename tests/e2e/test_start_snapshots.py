"""Starts from a snapshot: when they happen, and what clones do not share."""

import hashlib
import json
import os
import struct
import subprocess
import time
from pathlib import Path

from tests.harness import saved
from tests.harness.kept import SMALL

FIFREEZE = 0xC0045877

PROBE = """
    head -c 16 /dev/urandom | od -An -tx8; date +%s
    echo $(grep -m1 libc /proc/self/maps | cut -d- -f1) $(grep stack /proc/self/maps | cut -d- -f1)
    echo "[$MINE]" $(cat /mark /run/mark /workspace/mark 2>/dev/null)
    echo $MINE | tee /mark /run/mark >/dev/null; sleep 0.01
"""

# Hands devices the cached pages of a preloaded file, which no clone shares with them.
FROM_PRIVATE_PAGES = """
import mmap, os
source = os.open("/bin/bash", os.O_RDONLY)
size = os.fstat(source).st_size // 4096 * 4096
pages = mmap.mmap(source, size, prot=mmap.PROT_READ)
assert os.write(os.open("/own", os.O_WRONLY | os.O_CREAT | os.O_DIRECT), pages) == size
assert os.write(os.open("/workspace/direct", os.O_WRONLY | os.O_CREAT | os.O_DIRECT), pages) == size
os.system("sync; echo 3 >/proc/sys/vm/drop_caches; cp /own /workspace/from-disk")
del pages
os.system(f"echo 3 >/proc/sys/vm/drop_caches; head -c {size} /bin/bash | sha256sum")
"""


def is_restored(agentvm, *options):
    report = agentvm.run("bench", "boot", "--runs=1", "--json", *SMALL, *options).stdout
    return json.loads(report)["restored"]


def own_cache(agentvm):
    cache = agentvm.home / "cache/starts"
    cache.unlink()
    return cache


def snapshots_in(cache):
    """The other files are working sets."""
    return [path for path in cache.iterdir() if path.stat().st_size > saved.MEMORY_SIZE]


def test_clones_share_no_randomness_layout_file_or_variable(agentvm):
    assert is_restored(agentvm)
    (agentvm.cwd / "mark").write_text("shared\n")
    seen = []
    for options in ["-e", "MINE=first", "--workspace", "."], []:
        before = int(time.time())
        output = agentvm.run(*SMALL, *options, "--", "sh", "-c", PROBE).stdout.decode()
        random, now, layout, marks = output.splitlines()
        assert before - 1 <= int(now) <= time.time() + 1
        seen.append((random, *layout.split(), marks))
    assert all(first != second for first, second in zip(*seen, strict=True))
    assert [marks for *_, marks in seen] == ["[first] shared", "[]"]


def test_cold_neither_uses_nor_makes_a_snapshot(agentvm):
    cache = own_cache(agentvm)
    agentvm.run("--cold", *SMALL, "--", "true")
    assert not cache.exists()


def test_first_runs_at_once_leave_one_snapshot_which_is_made_again_when_damaged(agentvm):
    cache = own_cache(agentvm)
    runs = [agentvm.popen(*SMALL, "--", "echo", "x") for _ in range(2)]
    assert [run.communicate() for run in runs] == [(b"x\n", b"")] * 2
    (snapshot,) = snapshots_in(cache)

    whole = snapshot.stat()
    os.truncate(snapshot, whole.st_size - 1)
    os.utime(snapshot, ns=(whole.st_atime_ns, whole.st_mtime_ns))
    with snapshot.open() as damaged:
        assert is_restored(agentvm)
        assert snapshots_in(cache) == [snapshot] and os.fstat(damaged.fileno()).st_nlink == 0


def test_one_that_kvm_refuses_is_made_again_and_the_run_goes_on(agentvm):
    cache = own_cache(agentvm)
    agentvm.run(*SMALL, "--", "true")
    (snapshot,) = snapshots_in(cache)
    saved.save_an_msr_that_kvm_refuses(snapshot)
    with snapshot.open() as refused:
        result = agentvm.run(*SMALL, "--", "echo", "x")
        assert (result.stdout, result.stderr) == (b"x\n", b"")
        assert snapshots_in(cache) == [snapshot] and os.fstat(refused.fileno()).st_nlink == 0


def test_devices_get_the_right_bytes_from_pages_of_the_snapshot(agentvm):
    assert is_restored(agentvm)
    output = agentvm.run(*SMALL, "--workspace=.", "--", "python3", "-c", FROM_PRIVATE_PAGES).stdout
    for name in "direct", "from-disk":
        copy = (agentvm.cwd / name).read_bytes()
        assert hashlib.sha256(copy).hexdigest().encode() == output.split()[0]


def test_the_disk_that_a_clone_found_mounted_is_whole(agentvm):
    assert is_restored(agentvm)
    script = f"""
        mkdir /made && echo kept >/made/file
        python3 -c "import fcntl, os; fcntl.ioctl(os.open('/var/lib/docker', 0), {FIFREEZE})"
        echo frozen; read end
    """
    run = agentvm.popen(*SMALL, "--", "sh", "-c", script)
    assert run.stdout.readline() == b"frozen\n"
    (devices,) = [pid for pid, name in agentvm.processes().items() if name == "agentvm-devices"]
    (disk,) = [fd for fd in Path(f"/proc/{devices}/fd").iterdir() if ".disk" in os.readlink(fd)]
    subprocess.run(["e2fsck", "-fn", disk], check=True)
    read = subprocess.check_output(["debugfs", "-R", "cat /upper/made/file", disk])
    assert read == b"kept\n"
    run.communicate(b"\n")


def test_the_first_clone_records_what_it_wrote_and_a_wrong_record_does_no_harm(agentvm):
    cache = own_cache(agentvm)
    for _ in range(2):
        agentvm.run(*SMALL, "--", "true")
    (record,) = set(cache.iterdir()) - set(snapshots_in(cache))
    written = sum(size for _, size in struct.iter_unpack("<QQ", record.read_bytes()))
    assert 256 << 10 < written < 4 << 20

    sealed = record.stat()
    record.write_bytes(struct.pack("<6Q", 0, 8 << 20, 64 << 20, 4096, 1 << 60, 1 << 63) + b"cut")
    os.utime(record, ns=(sealed.st_atime_ns, sealed.st_mtime_ns))
    assert agentvm.run(*SMALL, "--", "echo", "x").stdout == b"x\n"
