"""The built-in runners with their real packages, and stand-ins for every server that they use."""

import json
import re
import secrets
import urllib.parse

import pytest

from tests.agents import mirrors, models
from tests.agents.parts import INSTALL_S, describe_runner, git, settle_in
from tests.harness.kept import destroy_all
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


@pytest.fixture(scope="module")
def seen(world, user):
    """The requests that reach the models."""
    requests = []
    tls, certificate = world.certify(*sorted(SERVICES))
    mirrors.name_in(world, SHARED, SERVICES)
    world.remote.serve(world.remote.listen(SHARED, 443), models.handler(requests), tls)
    user.env["SSL_CERT_FILE"] = str(certificate)
    return requests


@pytest.fixture
def project(user, seen, tmp_path):
    seen.clear()
    git(tmp_path, "init", "-q")
    yield tmp_path
    destroy_all(user)


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_runner_edits_a_file_as_root_unasked_and_resumes_after_destroy(
    user, seen, project, runner
):
    key, batch = RUNNERS[runner]

    def ask(task, *flags):
        words = ["agent", runner, *flags, "--", *batch, task]
        return user.run(*words, cwd=project, env={key: KEYS[key]}, timeout=INSTALL_S).stdout

    assert models.ANSWER.encode() in ask("The first task")
    assert (project / "edited.txt").read_text() == "root\n"
    assert {request.key for request in seen} == {KEYS[key]}
    assert any("agentvm-kvm net allow" in request.body for request in seen)

    user.run("destroy", cwd=project)
    seen.clear()
    ask("The second task", "--resume")
    assert any(re.search("The first task.*The second task", request.body) for request in seen)
