"""The file server beside virtiofsd (cache=auto): under the test driver, and under a guest.

The guest, its kernel and the VMM are the same for both servers. Ours watches for the host's changes
and has the git guard on, as it has by default.
"""

import os
import resource
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.lib import virtiofsd
from bench.lib.launch import unit
from bench.lib.report import Comparison, figure, interleave, print_comparisons, print_table
from tests.fs.box import OWN_DISK, on_host, parse_requests
from tests.harness.host import BUILD
from tests.harness.product import PROGRAM

ROUNDS = 21
FLAT_FILES, LARGE_MIB = 5000, 128  # as in fs_load.c
WALKED_FILES, TREE_FILES, PACKED_FILES, PER_DIRECTORY = 10000, 20000, 5000, 50
DRIVER_LOADS = {
    "lookup": ("lookup", "files/s", 1.5),
    "create": ("create and close", "files/s", 1.3),
    "unlink": ("unlink and forget", "files/s", 1.3),
    "walk": ("tree walk", "files/s", 1.5),
    "read": ("1 MiB reads", "MiB/s", 1),
    "write": ("1 MiB writes", "MiB/s", 1.1),
}
GUEST_JOBS = {
    "status": (f"git status, {TREE_FILES:,} files, at once", None),
    "idle": ("the same after 2 s of idleness", 0.67),
    "unpack": (f"unpacking {PACKED_FILES:,} small files", 0.67),
}
# Prints a line for each job: its name, its microseconds, and the counts before and after it.
GUEST_SCRIPT = r"""
counts() { cat /sys/fs/virtiofs/*/requests | tr '\n' ,; }
job() {
    before=$(counts) start=$EPOCHREALTIME
    "${@:2}"
    end=$EPOCHREALTIME
    echo "$1;$((${end/./} - ${start/./}));$before;$(counts)"
}
status() { git --no-optional-locks -c safe.directory='*' -C tree status --porcelain; }
cp /workspace/packed.tar /tmp
cd "$1"
test -d tree || tar xf /workspace/tree.tar
status
job status status
sleep 2
job idle status
mkdir unpacked-$2
job unpack tar --no-same-owner -xf /tmp/packed.tar -C unpacked-$2
"""
WATCHER = """
import ctypes, os
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
libc.inotify_add_watch(fd, b"/workspace", 0x100)
while os.write(1, b".") and b"last" not in os.read(fd, 4096):
    pass
"""


def make_files(directory: Path, count: int, per_directory: int = PER_DIRECTORY) -> None:
    """They are older than any index, which git would otherwise not trust."""
    for number in range(count):
        parent = directory if count == per_directory else directory / str(number // per_directory)
        if number % per_directory == 0:
            parent.mkdir(parents=True)
        fd = os.open(f"{parent}/{number}", os.O_CREAT | os.O_WRONLY, 0o644)
        os.write(fd, b"a line of a small file\n" * 40)
        os.utime(fd, (1e9, 1e9))
        os.close(fd)


def allow_all_descriptors() -> None:
    """virtiofsd holds one for each file that the guest knows."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def drive(kind: str, path: Path) -> dict[str, float]:
    output = subprocess.check_output([str(BUILD / "bench/fs-load"), kind, str(path)], text=True)
    return {name: float(value) for name, value in map(str.split, output.splitlines())}


def drive_peer(workspace: Path) -> dict[str, float]:
    with virtiofsd.serving(workspace) as socket:
        return drive("socket", socket)


def main() -> None:
    allow_all_descriptors()
    with tempfile.TemporaryDirectory() as directory:
        workspace = Path(directory) / "0"
        make_files(workspace / "flat", FLAT_FILES, FLAT_FILES)
        make_files(workspace / "tree", WALKED_FILES)
        on_host(
            workspace, f"git init -q; mkdir empty; head -c {LARGE_MIB}M /dev/zero >large; sync -f ."
        )
        contenders = {
            "ours": lambda: drive("device", workspace),
            "peer": lambda: drive_peer(workspace),
            "undo": lambda: drive("undo", workspace),
        }
        runs = interleave(contenders, ROUNDS)

    def compare(load: str, ours: str, peer: str, target: float | None) -> Comparison:
        title, rate, _ = DRIVER_LOADS[load]
        rates = [[run[load] for run in runs[side]] for side in (ours, peer)]
        return Comparison(title, rate, rates[0], rates[1], at_least=target, in_pairs=True)

    print_comparisons(
        f"File server, one request at a time, wall clock: the median of {ROUNDS} runs",
        "virtiofsd",
        (compare(load, "ours", "peer", target) for load, (_, _, target) in DRIVER_LOADS.items()),
    )
    print_comparisons(
        "The same with a history",
        "--no-undo",
        (compare(load, "undo", "ours", None) for load in ("create", "unlink")),
    )
    memory = statistics.median(run["memory"] for run in runs["ours"])
    print(f"\nThe file server's memory for each file that the guest knows: {memory:.0f} bytes")


@dataclass
class Job:
    milliseconds: float
    requests: int


def sandbox(program: Path, workspace: Path) -> list[str]:
    return [
        str(program),
        "--accel=kvm",
        "--cpus=1",
        "--memory=512M",
        f"--workspace={workspace}",
        "--",
    ]


def work(program: Path, workspace: Path, place: str, name: str) -> dict[str, Job]:
    command = [*sandbox(program, workspace), "bash", "-ec", GUEST_SCRIPT, "bash", place, name]
    jobs = {}
    for line in subprocess.check_output(command, text=True).replace(",", "\v").split("\n")[:-1]:
        job, microseconds, before, after = line.split(";")
        jobs[job] = Job(
            int(microseconds) / 1000, (parse_requests(after) - parse_requests(before)).total()
        )
    return jobs


def notice_delays(workspace: Path) -> list[float]:
    """From the host's create, through the guest's inotify, to the watcher's output on the host."""
    command = [*sandbox(PROGRAM, workspace), "python3", "-Sc", WATCHER]
    delays = []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout and watcher.stdout.read(1)
        for number in range(20):
            started = time.monotonic()
            (workspace / f"saved-{number}").touch()
            assert watcher.stdout.read(1)
            delays.append((time.monotonic() - started) * 1000)
        (workspace / "last").touch()
    return delays


def main_on_kvm() -> None:
    allow_all_descriptors()
    with tempfile.TemporaryDirectory() as name:
        directory, workspace = Path(name), Path(name) / "served/0"
        # With no place for start snapshots, every guest boots, as the one on virtiofsd must.
        (directory / "home/cache").mkdir(parents=True)
        (directory / "home/cache/starts").touch()
        os.environ["AGENTVM_HOME"] = str(directory / "home")
        make_files(workspace / "tree", TREE_FILES)
        # One index then serves all three places, whose owners and inode numbers differ.
        on_host(
            workspace,
            f"""tar cf packed.tar -C tree $(seq 0 {PACKED_FILES // PER_DIRECTORY - 1}); cd tree
            git init -q; git config core.checkStat minimal; git config core.trustctime false
            git add .; git -c gc.auto=0 commit -qm files; tar cf ../tree.tar -C .. tree""",
        )
        ours = work(PROGRAM, workspace, "/workspace", "ours")
        disk = work(PROGRAM, workspace, OWN_DISK, "disk")
        with virtiofsd.serving(workspace) as socket:
            program = virtiofsd.product_using(socket, directory / "product")
            peer = work(program, workspace, "/workspace", "peer")
        delays = notice_delays(workspace)
    print_comparisons(
        "The workspace, in a guest with 1 vCPU",
        "virtiofsd",
        (
            Comparison(
                title, unit(), [ours[job].milliseconds], [peer[job].milliseconds], at_most=target
            )
            for job, (title, target) in GUEST_JOBS.items()
        ),
    )
    print_comparisons(
        "Beside its own disk",
        "ext4",
        [
            Comparison(
                GUEST_JOBS["unpack"][0],
                unit(),
                [ours["unpack"].milliseconds],
                [disk["unpack"].milliseconds],
                at_most=2,
            )
        ],
    )
    print_table(
        "The same runs",
        ["", "Our requests", "virtiofsd's", f"The guest's own disk, {unit()}"],
        (
            [
                title,
                f"{ours[job].requests:,}",
                f"{peer[job].requests:,}",
                figure(disk[job].milliseconds),
            ]
            for job, (title, _) in GUEST_JOBS.items()
        ),
    )
    print(f"\nA host's change reaches a guest's watcher in at most {figure(max(delays))} {unit()}")
