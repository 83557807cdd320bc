"""A guest that takes all it can, and a host that fails under it."""

import errno
import json
import os
import re
import resource
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from tests.harness import checks
from tests.harness.faults import failing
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

# All of it goes to the sandbox's own gateway and resolver.
FLOODS = r"""
import itertools, os, resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
open("file", "w").close()
held = []
try:
    while True:
        held.append(os.open("file", os.O_RDONLY))
except OSError as error:
    print(len(held), error.strerror, flush=True)
udp = socket.socket(type=socket.SOCK_DGRAM)
for n in itertools.count():
    question = b"\0\1\1\0\0\1" + bytes(6) + b"\10%08d\4test\0\0\1\0\1" % n
    udp.sendto(question, ("192.168.127.1", 53))
    udp.sendto(bytes(1000), ("192.168.127.1", 1024 + n % 60000))
"""


def process_status(pid, field):
    return int(re.search(rf"^{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


def assert_within_its_size(agentvm):
    for pid, name in agentvm.processes().items():
        guest_memory = 0 if name in ("agentvm-kvm", "agentvm-supervisor") else 128 * MIB
        assert process_status(pid, "VmRSS") * 1024 < guest_memory + 48 * MIB, name
    files = (agentvm.home / "state/sandboxes/box").iterdir()
    assert sum(path.lstat().st_blocks * 512 for path in files) < (64 + 5) * MIB


@pytest.mark.parametrize("greed", GREED)
def test_a_greedy_guest_stays_within_its_size_and_can_be_destroyed(agentvm, greed):
    run = agentvm.popen("--name", "box", *SMALL, "--", "sh", "-c", GREED[greed])
    assert run.stdout.readline() == b"\n"
    assert_within_its_size(agentvm)
    agentvm.run("destroy", "box")
    assert run.wait() == 125
    wait_for(lambda: not agentvm.processes())


def test_floods_of_open_files_packets_and_names_are_bounded_and_stop_works(agentvm):
    def restrict():
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))

    def ask(*command):
        return json.loads(agentvm.run(*command, "--name", "box", "--json").stdout)

    run = agentvm.popen("--name", "box", *SMALL, "--", "python3", "-c", FLOODS, preexec_fn=restrict)
    assert run.stdout.readline() == b"256 Too many open files in system\n"
    wait_for(lambda: ask("status")["network"]["denials"] > 2000)
    assert len(ask("net", "denials")) == 512
    assert_within_its_size(agentvm)
    agentvm.run("stop", "box")
    assert run.wait() == 143
    agentvm.run("destroy", "box")


def test_another_user_can_reach_nothing_whatever_the_umask(agentvm):
    (agentvm.home / "cache/starts").unlink()
    for directory in "state", "cache":
        (agentvm.home / directory).mkdir(exist_ok=True)
        (agentvm.home / directory).chmod(0o755)
    agentvm.run("--name", "box", *SMALL, "-e", "A=in-clear", "--", "true", umask=0)

    def is_private(path):
        return not path.lstat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)

    for path in agentvm.home.glob("*/**/*"):
        below_home = [above for above in path.parents if agentvm.home in above.parents]
        assert any(map(is_private, [path, *below_home])), path
    for pid in agentvm.processes():
        assert b"in-clear" not in Path(f"/proc/{pid}/cmdline").read_bytes()
    listening = subprocess.run(["ss", "-Hlptuxw"], capture_output=True, text=True).stdout
    (ours,) = [line for line in listening.splitlines() if '"agentvm-' in line]
    assert re.match(r"u_str .* /proc/self/fd/\d+/control ", ours)
    agentvm.run("destroy", "box")


def test_a_failing_host_disk_is_an_error_in_the_guest_and_costs_no_synced_data(agentvm):
    def shell(script, **options):
        return agentvm.run("--name", "box", *SMALL, "--", "sh", "-c", script, **options)

    shell("echo kept >/old; sync", preexec_fn=failing(errno.EIO, "pwritev2"))
    assert b"Input/output error" in shell("cat /old >shared", check=False).stderr
    devices = checks.pid_of(agentvm, "agentvm-devices")
    resource.prlimit(devices, resource.RLIMIT_FSIZE, (0, 0))  # for the writes of its rings
    assert b"Input/output error" in shell("echo lost >/new; sync /new", check=False).stderr
    assert b"blk: a request failed" in agentvm.run("logs", "box").stdout
    agentvm.run("stop", "box")
    assert shell("cat /old && echo again >/new && sync /new").stdout == b"kept\n"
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
