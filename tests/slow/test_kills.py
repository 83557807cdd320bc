"""kill -9 of each process, at moments spread over a sandbox's start, work and stop."""

import contextlib
import os
import random
import signal
import subprocess
import time

import pytest

from tests.harness import checks
from tests.harness.wait import PATIENCE_S, wait_for

SMALL = ["--quiet", "--cpus", "1", "--memory", "128M", "--workspace", "."]
VICTIMS = ["agentvm-kvm", "agentvm-supervisor", "agentvm-vmm", "agentvm-devices", "agentvm-net"]
ROUNDS = 8


def moments(agentvm, *arguments):
    """One in each of ROUNDS equal parts of the time that the command takes."""
    began = time.monotonic()
    agentvm.run(*arguments)
    part, dice = (time.monotonic() - began) / ROUNDS, random.Random(arguments[-1])
    return [part * (index + dice.random()) for index in range(ROUNDS)]


def kill_during(agentvm, victim, moment, *arguments):
    """Returns what the command printed. Any moment must do, so nothing depends on the clock."""
    client = agentvm.popen(*arguments)
    time.sleep(moment)
    for pid, name in agentvm.processes().items():
        if name == victim:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    output, complaint = client.communicate(timeout=PATIENCE_S)
    assert client.returncode in (0, checks.OUR_FAILURE, -signal.SIGKILL), complaint
    assert complaint.count(b"\n") == (client.returncode == checks.OUR_FAILURE), complaint
    assert client.returncode != 0 or "--" not in arguments or output.endswith(b"done\n")
    return output


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_throwaway_that_is_killed_leaves_nothing(agentvm, victim):
    run = [*SMALL, "--", "sh", "-c", f"echo {victim} >/file; echo done"]
    agentvm.run(*run)
    for moment in moments(agentvm, *run):
        kill_during(agentvm, victim, moment, *run)
        wait_for(lambda: not agentvm.processes())
    agentvm.run(*run)
    checks.assert_nothing_is_left(agentvm)


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_kept_sandbox_that_is_killed_loses_nothing_synced(agentvm, victim):
    def writes(name):
        script = "for i in 1 2 3; do yes $0 | head -c 99999 >/$0.$i; sync; echo $0.$i; done"
        return ["--name", "box", *SMALL, "--", "sh", "-ec", f"{script}; echo done", name]

    agentvm.run("create", "box", *SMALL[1:])
    starts = moments(agentvm, *writes(victim))
    synced = set()
    for index, (start, stop) in enumerate(zip(starts, moments(agentvm, "stop", "box"))):
        synced |= set(kill_during(agentvm, victim, start, *writes(str(index))).split())
        kill_during(agentvm, victim, stop, "stop", "box")
        agentvm.run("stop", "box")
        wait_for(lambda: not agentvm.processes())

    check = "for name; do yes ${name%.*} | head -c 99999 | cmp - /$name; done"
    agentvm.run("--name", "box", "--", "sh", "-ec", check, "sh", *synced - {b"done"})
    agentvm.run("stop", "box")
    disk = agentvm.home / "state/sandboxes/box/disk"
    subprocess.run(["/sbin/e2fsck", "-fn", disk], check=True, capture_output=True)
    agentvm.run("destroy", "box")
    checks.assert_nothing_is_left(agentvm)
