"""Importing an image, beside `umoci unpack` and `mke2fs -d`. Wall clock, on the host."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench.lib.report import Comparison, figure, interleave, print_comparisons, print_table
from tests.harness.host import BUILD
from tests.images import make

ROUNDS = 3
CREATIONS = 41  # the first imports the image, and is left out
MEMORY_TARGET_MIB = 64
Command = Sequence[str | Path]


def quietly(command: Command) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


class Contest:
    def __init__(self, layout: Path):
        self.layout = layout
        self.output = layout.with_name("output")
        self.peak_mib = 0.0

    def timed(self, *commands: Command) -> float:
        """Each starts with nothing left to write back, and ends with its image on the disk."""
        self.output.mkdir()
        quietly(["sync", "-f", self.output])
        start = time.perf_counter()
        for command in commands:
            quietly(command)
        return time.perf_counter() - start

    def ours(self) -> float:
        meter: Command = [
            "time",
            "-f%M",
            "-o",
            self.output / "peak",
            "env",
            f"AGENTVM_HOME={self.output}",
        ]
        seconds = self.timed([*meter, BUILD / "agentvm-kvm", "image", "import", self.layout, "x"])
        self.peak_mib = max(self.peak_mib, int((self.output / "peak").read_text()) / 1024)
        shutil.rmtree(self.output)
        return seconds

    def peer(self) -> float:
        bundle, disk = self.output / "bundle", self.output / "root.ext4"
        seconds = self.timed(
            ["umoci", "--log=error", "unpack", "--rootless", "--image", self.layout, bundle],
            [
                "mke2fs",
                "-q",
                "-t",
                "ext4",
                "-O",
                "^has_journal",
                "-d",
                bundle / "rootfs",
                disk,
                "1G",
            ],
        )
        shutil.rmtree(self.output)
        return seconds


def layout_of_base(scratch: Path) -> Path:
    """The files of `base`, as one gzip layer."""
    root, layout = scratch / "root", scratch / "base"
    root.mkdir()
    dump: Command = [
        "debugfs",
        "-R",
        f"rdump / {root}",
        BUILD / "images/names/base:latest/root.ext4",
    ]
    subprocess.run(dump, check=True, capture_output=True)
    quietly(["tar", "-C", root, "-cf", scratch / "layer.tar", "."])
    quietly(["umoci", "init", "--layout", layout])
    quietly(["umoci", "new", "--image", layout])
    quietly(["umoci", "raw", "add-layer", "--image", layout, scratch / "layer.tar"])
    shutil.rmtree(root)
    os.remove(scratch / "layer.tar")
    return layout


def layout_of_files(scratch: Path, count: int, per_directory: int) -> Path:
    layout = make.Layout(scratch / f"{count}-{per_directory}")
    files = (make.file(f"d{i // per_directory}/file-{i}", b"%d\n" % i) for i in range(count))
    return layout.tag(layout.image([make.tar(*files)]))


def growth_row(scratch: Path, name: str, per_directory: int) -> list[str]:
    small, large = (Contest(layout_of_files(scratch, n, per_directory)) for n in (10_000, 100_000))
    results = interleave({"small": small.ours, "large": large.ours}, ROUNDS)
    few, many = (statistics.median(times) for times in results.values())
    return [name, figure(few), figure(many), f"{many / few:.1f}x", figure(large.peak_mib)]


def creation_row(scratch: Path, name: str, image: str) -> list[str]:
    home = scratch / "home"
    env = os.environ | {"AGENTVM_HOME": str(home)}
    times = []
    for turn in range(CREATIONS):
        start = time.perf_counter()
        subprocess.run(
            [BUILD / "agentvm-kvm", "create", f"s{turn}", "--image", image], env=env, check=True
        )
        times.append(1000 * (time.perf_counter() - start))
    used = sum(path.stat().st_blocks * 512 for path in (home / "state/sandboxes/s0").iterdir())
    shutil.rmtree(home)
    return [name, figure(statistics.median(times[1:])), figure(used / 1024)]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        contest = Contest(layout_of_base(scratch))
        results = interleave({"ours": contest.ours, "peer": contest.peer}, ROUNDS)
        print_comparisons(
            "Importing the files of `base` from an OCI layout (wall clock)",
            "umoci + mke2fs",
            [Comparison("one gzip layer", "s", results["ours"], results["peer"], at_most=0.5)],
        )
        print(f"\nPeak memory: {figure(contest.peak_mib)} MiB (target: under {MEMORY_TARGET_MIB})")
        print_table(
            f"Ten times the files (wall clock; targets: about 10x, under {MEMORY_TARGET_MIB} MiB)",
            ["Files of one block", "10,000, s", "100,000, s", "Growth", "Peak MiB"],
            [
                growth_row(scratch, "100 to a directory", 100),
                growth_row(scratch, "in one directory", 100_000),
            ],
        )
        (scratch / "tiny.tar").write_bytes(make.tar(make.file("one")))
        print_table(
            "Creating a sandbox (wall clock; targets: the same time, under 1,024 KiB)",
            ["Image", "Median ms", "Disk, KiB"],
            [
                creation_row(scratch, "one file", f"{scratch}/tiny.tar"),
                creation_row(scratch, "base", "base"),
            ],
        )
