"""A start on a host that is short of descriptors ends in one clear line, and leaves nothing."""

import resource

import pytest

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
