"""The built-in runners with their real packages, and stand-ins for every server that they use."""

import json
import re
import secrets
import urllib.parse

import pytest

from tests.agents import mirrors, models
from tests.agents.parts import INSTALL_S, describe_runner, destroy_all, git, settle_in
from tests.harness.world import SHARED

KEYS = {name: f"sk-{secrets.token_hex(16)}" for name in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"]}
SERVICES = {"api.anthropic.com", "platform.claude.com", "api.openai.com", "auth.openai.com"}

# Each one's key, and the arguments with which it takes a task and ends.
RUNNERS = {
    "claude": ("ANTHROPIC_API_KEY", ["--print"]),
    "codex": ("OPENAI_API_KEY", ["exec"]),
    "opencode": ("ANTHROPIC_API_KEY", ["run"]),
    "pi": ("ANTHROPIC_API_KEY", ["--print"]),
}


@pytest.fixture(scope="module")
def user(world, module_agentvm):
    agentvm = world.adopt(module_agentvm)
    home = settle_in(agentvm, "2G")
    mirrors.serve_debian(world)
    (home / ".npmrc").write_text(f"cafile={mirrors.serve_node(world)}\n")
    yield agentvm
