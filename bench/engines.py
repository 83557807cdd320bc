"""Rootful Podman with agentvm-oci, beside the same with crun."""

import functools
import re
import subprocess
import tempfile
import time
from pathlib import Path

from bench.lib.launch import unit
from bench.lib.report import Comparison, figure, interleave, print_comparisons, print_table
from tests.harness.podman import IMAGE, Podman

RUNTIMES = ["agentvm", "crun"]
ROUNDS = 5
IDLE_CONTAINERS = 8
TARGET_RATIO = 1.25
TARGET_MIB = 12
SETTLE_S = 30  # for the guests to give their free pages back, and the host its per-CPU ones
PROGRAMS = (
    "bin/podman bin/conmon bin/crun lib/podman/netavark sbin/iptables share/containers/seccomp.json"
)


def bring_into_memory(directory: Path) -> None:
    """The counted clock jumps whenever the lab opens a file of its host's /usr."""
    files = [f"/usr/{name}" for name in PROGRAMS.split()]
    files += re.findall(
        r"/\S+(?= \()", subprocess.run(["ldd", *files], capture_output=True, text=True).stdout
    )
    files += map(str, Path("/usr/lib").glob("*/xtables/*"))
    for part in "upper", "work":
        (directory / part).mkdir()
    layers = f"lowerdir=/usr,upperdir={directory}/upper,workdir={directory}/work"
    subprocess.run(["mount", "-t", "overlay", "-o", layers, "memory", "/usr"], check=True)
    subprocess.run(["touch", *files], check=True)


def milliseconds(podman: Podman, *words: str) -> float:
    began = time.monotonic()
    podman(*words)
    return (time.monotonic() - began) * 1000


def compare(name: str, podman: Podman, words: dict[str, list[str]]) -> Comparison:
    contenders = {key: functools.partial(milliseconds, podman, *words[key]) for key in RUNTIMES}
    times = interleave(
        contenders, 2 + ROUNDS
    )  # the first two make the snapshot and its working set
    return Comparison(name, unit(), times["agentvm"][2:], times["crun"][2:], at_most=TARGET_RATIO)


def available_mib() -> float:
    time.sleep(SETTLE_S)
    return int(re.findall(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())[0]) / 1024


def start_idle(podman: Podman, runtime: str, *options: str) -> None:
    podman("--runtime", runtime, "run", "-d", *options, IMAGE, "sleep", "infinity")


def mib_for_each(podman: Podman, runtime: str) -> float:
    before = available_mib()
    for _ in range(IDLE_CONTAINERS):
        start_idle(podman, runtime)
    return (before - available_mib()) / IDLE_CONTAINERS


def main_with_engines() -> None:
    bring_into_memory(Path(tempfile.mkdtemp()))
    podman = Podman(Path(tempfile.mkdtemp()))
    runs = {name: ["--runtime", name, "run", "--rm", IMAGE, "true"] for name in RUNTIMES}
    comparisons = [compare("podman run --rm IMAGE true", podman, runs)]
    for name in RUNTIMES:
        start_idle(podman, name, f"--name={name}")
    comparisons += [
        compare(
            "podman exec NAME true", podman, {name: ["exec", name, "true"] for name in RUNTIMES}
        )
    ]
    print_comparisons(f"Medians of {ROUNDS}", "crun", comparisons)

    ours, theirs = (mib_for_each(podman, name) for name in RUNTIMES)
    verdict = f"< {TARGET_MIB}: {'met' if ours - theirs < TARGET_MIB else 'MISSED'}"
    print_table(
        f"MiB of MemAvailable for each of {IDLE_CONTAINERS} further idle containers",
        ["agentvm-kvm", "crun", "More", "Target"],
        [[figure(ours), figure(theirs), figure(ours - theirs), verdict]],
    )
