"""On a host that fails, a command ends in one clear line, and leaves nothing half made."""

import errno
import json
import os
import resource

import pytest

from tests.harness import checks
from tests.harness.faults import failing
from tests.harness.wait import wait_for


@pytest.mark.parametrize("limit", range(12, 26, 2))
def test_a_start_without_enough_descriptors(agentvm, limit):
    def restrict():
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))

    options = ["--quiet", "--accel", "emulate", "--workspace", "."]
    result = agentvm.run(*options, "--", "true", check=False, preexec_fn=restrict)
    assert result.returncode == 125
    assert result.stderr.count(b"\n") == 1 and b"Too many open files" in result.stderr
    wait_for(lambda: not agentvm.processes())
    assert not list(agentvm.home.glob("state/sandboxes/*"))


@pytest.mark.parametrize("code", [errno.EIO, errno.ENOSPC])
@pytest.mark.parametrize("call", ["mkdir", "ftruncate", "fsync", "renameat"])
def test_a_create_on_a_failing_disk(agentvm, call, code):
    result = agentvm.run("create", "box", check=False, preexec_fn=failing(code, call, call + "at"))
    checks.assert_one_clear_line(result, os.strerror(code))
    checks.assert_nothing_is_left(agentvm)
    agentvm.run("create", "box")


@pytest.mark.parametrize("call", ["fsync", "renameat"])
def test_a_record_that_cannot_be_replaced_stays_as_it_was(agentvm, call):
    agentvm.run("create", "box", "--cpus", "1")
    files = set((agentvm.home / "state/sandboxes/box").iterdir())
    change = ["--name", "box", "--quiet", "--accel", "emulate", "--cpus", "2", "--", "true"]
    result = agentvm.run(*change, check=False, preexec_fn=failing(errno.EIO, call))
    checks.assert_one_clear_line(result, os.strerror(errno.EIO))
    assert json.loads(agentvm.run("status", "box", "--json").stdout)["options"]["cpus"] == 1
    assert set((agentvm.home / "state/sandboxes/box").iterdir()) == files
