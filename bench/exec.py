"""Running one more command in a sandbox that is already up."""

import subprocess

from bench.lib.launch import COSTS, costs, launch, unit
from bench.lib.report import figure, print_table
from tests.harness.product import PROGRAM

RUNS = 30
TARGET_MS = 2


def agentvm(*arguments: str) -> None:
    subprocess.run([PROGRAM, *arguments], stdout=subprocess.DEVNULL, check=True)


def main_on_kvm() -> None:
    agentvm("create", "bench", "--accel=kvm", "--cpus=1", "--memory=256M")
    try:
        agentvm("start", "bench")
        command = [str(PROGRAM), "exec", "bench", "--", "true"]
        times = sorted(launch(command, b"").exit for _ in range(RUNS))
        counted = costs(command, "--all-cpus")  # the sandbox is no descendant
    finally:
        agentvm("destroy", "--force", "bench")
    median = times[RUNS // 2]
    verdict = f"<= {TARGET_MS}: {'met' if median <= TARGET_MS else 'MISSED'}"
    print_table(
        f"`exec -- true`, from process start to exit: {RUNS} runs",
        ["Unit", "Minimum", "Median", "Maximum", "Target", *COSTS],
        [[unit(), figure(times[0]), figure(median), figure(times[-1]), verdict, *counted]],
    )
