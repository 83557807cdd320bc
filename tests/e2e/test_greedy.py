"""A guest that takes all it can, and a host that fails under it."""

import json
import os
import re
import shutil
import stat
from pathlib import Path

import pytest

from tests.harness.wait import wait_for

SMALL = ["--cpus", "1", "--memory", "128M", "--disk", "64M", "--workspace", "."]
MIB = 1 << 20

# Each prints a line once it has hit its limit, or is in full flow, and keeps at it.
GREED = {
    "processes": "bash -c 'f() { f | f & }; f' 2>/dev/null; echo; while :; do :; done",
    "memory": "tail /dev/zero; echo; while :; do tail /dev/zero; done",
    "disk": "cat /dev/zero >/full; sync; echo; sleep 999",
    "serial": "yes >/dev/ttyS0 & sleep 1; echo; wait",
}


def process_status(pid, field):
    return int(re.search(rf"^{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


@pytest.mark.parametrize("greed", GREED)
def test_a_greedy_guest_stays_within_its_size_and_can_be_destroyed(agentvm, greed):
    run = agentvm.popen("--name", "box", *SMALL, "--", "sh", "-c", GREED[greed])
    assert run.stdout.readline() == b"\n"
    for pid, name in agentvm.processes().items():
        guest_memory = 128 * MIB if name in ("agentvm-vmm", "agentvm-devices") else 0
        assert process_status(pid, "VmRSS") * 1024 < guest_memory + 48 * MIB, name
    files = (agentvm.home / "state/sandboxes/box").iterdir()
    assert sum(path.lstat().st_blocks * 512 for path in files) < (64 + 5) * MIB
    agentvm.run("destroy", "box")
    assert run.wait() == 125
    wait_for(lambda: not agentvm.processes())


def test_state_is_private_whatever_the_umask(agentvm):
    agentvm.run("--name", "box", *SMALL, "--", "true", umask=0)
    for directory in ["state", "state/sandboxes", "state/sandboxes/box"]:
        assert stat.S_IMODE((agentvm.home / directory).stat().st_mode) == 0o700
    agentvm.run("destroy", "box")


def test_a_deleted_workspace_fails_alone(agentvm, tmp_path):
    workspace = tmp_path / "project"
    workspace.mkdir()
    agentvm.run("--name", "box", *SMALL, "--workspace", workspace, "--", "touch", "file")
    shutil.rmtree(workspace)
    result = agentvm.run("exec", "box", "-w", "/", "--", "touch", "/workspace/new", check=False)
    assert result.returncode == 1 and not workspace.exists()
    agentvm.run("stop", "box")
    assert os.fsencode(workspace) in agentvm.run("start", "box", check=False).stderr
    assert json.loads(agentvm.run("status", "box", "--json").stdout)["state"] == "stopped"
