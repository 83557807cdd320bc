"""The suites of tests/node that need a guest."""

import functools

from tests.agents.parts import busybox_root
from tests.harness.world import LONE, Files
from tests.node.project import run_suite


def test_commands_and_terminals(agentvm):
    run_suite(agentvm, "commands")


def test_streams_files_and_the_workspace(kept):
    run_suite(kept, "streams")


def test_persistent_roots(agentvm, tmp_path):
    run_suite(agentvm, "root", str(busybox_root(tmp_path / "busybox.tar")))


def test_the_firewall_and_forwards(agentvm, world, tmp_path):
    (tmp_path / "hello").write_text("hello")
    files = functools.partial(Files, directory=tmp_path)
    world.remote.serve(world.remote.listen("0.0.0.0", 80), files)
    run_suite(agentvm, "network", LONE, preexec_fn=world.host.enter)


def test_the_mcp_server_with_the_official_client(agentvm):
    run_suite(agentvm, "mcp")
