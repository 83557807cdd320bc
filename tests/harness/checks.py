"""Checks that hold on KVM and under emulation alike."""

import subprocess
from pathlib import Path

from tests.harness.product import Agentvm, Argument
from tests.harness.wait import wait_for

MAIN_JOB = "git log -1 && python3 -m unittest"
OUR_FAILURE = 125


def assert_main_job_runs(agentvm: Agentvm, *options: str) -> subprocess.CompletedProcess[bytes]:
    (agentvm.cwd / "test_guest.py").write_text(
        "import os, unittest\n"
        "class Guest(unittest.TestCase):\n"
        "    def test_kernel(self):\n"
        "        with open('release', 'w') as file: file.write(os.uname().release)\n"
    )
    commit = "git -c user.name=A -c user.email=a@example.com commit -qm 'The first commit'"
    subprocess.run(f"git init -q && git add . && {commit}", shell=True, cwd=agentvm.cwd, check=True)
    result = agentvm.run(*options, "--workspace", ".", "--", "sh", "-c", MAIN_JOB)
    assert result.stdout.startswith(b"commit ") and result.stdout.endswith(b"The first commit\n")
    assert b"Ran 1 test" in result.stderr
    assert (agentvm.cwd / "release").read_text().endswith("-agentvm")
    return result


def assert_one_clear_line(result: subprocess.CompletedProcess[bytes], *words: str) -> None:
    lines = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout, len(lines)) == (OUR_FAILURE, b"", 1), result
    assert lines[0].startswith("agentvm-kvm: ") and all(word in lines[0] for word in words), lines


def leftovers(agentvm: Agentvm) -> list[str | Path]:
    return [*agentvm.processes().values(), *agentvm.home.glob("state/sandboxes/*")]


def assert_nothing_is_left(agentvm: Agentvm) -> None:
    wait_for(lambda: not leftovers(agentvm), f"the end of {leftovers(agentvm)}", timeout=30)


def start_waiting(agentvm: Agentvm, *options: Argument) -> subprocess.Popen[bytes]:
    """A run whose command has begun, and lasts until its input ends."""
    process = agentvm.popen(*options, "--", "sh", "-c", "echo up; exec cat")
    assert process.stdout and process.stderr
    assert process.stdout.readline() == b"up\n", process.stderr.read()
    return process


def pid_of(agentvm: Agentvm, program: str) -> int:
    [pid] = [pid for pid, name in agentvm.processes().items() if name == program]
    return pid
