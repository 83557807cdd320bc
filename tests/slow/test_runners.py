"""The built-in runners with their real packages, and stand-ins for every server that they use."""

import base64
import json
import re
import secrets
import shutil
import urllib.parse
from pathlib import Path

import pytest

from tests.agents import mirrors, models
from tests.agents.issuer import Issuer, codex_login, oauth_entry
from tests.agents.parts import INSTALL_S, describe_runner, git, plant, settle_in
from tests.harness.kept import destroy_all
from tests.harness.search import guest_holds
from tests.harness.world import SHARED

KEYS = {
    name: f"sk-{secrets.token_hex(16)}"
    for name in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"]
}
SERVICES = {"api.anthropic.com", "platform.claude.com", "api.openai.com", "auth.openai.com"}
SERVICES |= {"chatgpt.com", "generativelanguage.googleapis.com", "gateway.test"}
ISSUER = Issuer()

# Each one's key, and the arguments with which it takes a task and ends.
RUNNERS = {
    "claude": ("ANTHROPIC_API_KEY", ["--print"]),
    "codex": ("OPENAI_API_KEY", ["exec"]),
    "gemini": ("GEMINI_API_KEY", ["--prompt"]),
    "opencode": ("ANTHROPIC_API_KEY", ["run"]),
    "pi": ("ANTHROPIC_API_KEY", ["--print"]),
}


@pytest.fixture(scope="module")
def user(world, module_agentvm):
    agentvm = world.adopt(module_agentvm)
    home = settle_in(agentvm, "2G")
    (home / ".npmrc").write_text(f"cafile={mirrors.serve_node(world)}\n")
    yield agentvm


@pytest.fixture(scope="module")
def seen(world, user):
    """The requests that reach the models."""
    requests = []
    tls, certificate = world.certify(*sorted(SERVICES))
    mirrors.name_in(world, SHARED, SERVICES)
    world.remote.serve(world.remote.listen(SHARED, 443), models.handler(requests, ISSUER), tls)
    user.env["SSL_CERT_FILE"] = str(certificate)
    # A login's connections do not pass through the helper, so its guest must trust the server.
    pem = base64.b64encode(certificate.read_bytes()).decode()
    trust = f"install = echo {pem} | base64 -d >>/etc/ssl/certs/ca-certificates.crt\n"
    for runner in "claude", "codex":
        describe_runner(user, runner, trust)
    return requests


@pytest.fixture
def project(user, seen, tmp_path):
    seen.clear()
    git(tmp_path, "init", "-q")
    yield tmp_path
    destroy_all(user)
    shutil.rmtree(user.home / "state/logins", ignore_errors=True)
    for settings in ".claude", ".codex", ".config", ".pi":
        shutil.rmtree(Path(user.env["HOME"], settings), ignore_errors=True)


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_runner_edits_a_file_as_root_unasked_and_resumes_after_destroy(
    user, seen, project, runner
):
    key, batch = RUNNERS[runner]

    def ask(task, *more):
        words = ["agent", runner, *more, "--", *batch, task]
        return user.run(*words, cwd=project, env={key: KEYS[key]}, timeout=INSTALL_S).stdout

    assert models.ANSWER.encode() in ask("The first task")
    assert (project / "edited.txt").read_text() == "root\n"
    assert {request.key for request in seen} == {KEYS[key]}
    assert any("agentvm-kvm net allow" in request.body for request in seen)

    user.run("destroy", cwd=project)
    seen.clear()
    ask("The second task", "--resume")
    assert any(re.search("The first task.*The second task", request.body) for request in seen)


GATEWAY_KEY = f"gw-{secrets.token_hex(16)}"
GATEWAY = "https://gateway.test"
GATEWAY_SETTINGS = {
    "claude": {
        ".claude/settings.json": {
            "env": {"ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_AUTH_TOKEN": GATEWAY_KEY}
        }
    },
    "codex": {
        ".codex/config.toml": f"""model_provider = "mine"
            [model_providers.mine]
            name = "Mine"
            base_url = "{GATEWAY}/v1"
            experimental_bearer_token = "{GATEWAY_KEY}"
            """
    },
    "opencode": {
        ".config/opencode/opencode.json": {
            "provider": {
                "anthropic": {"options": {"baseURL": f"{GATEWAY}/v1", "apiKey": GATEWAY_KEY}}
            }
        }
    },
    "pi": {
        ".pi/agent/models.json": {
            "providers": {"anthropic": {"baseUrl": GATEWAY, "apiKey": GATEWAY_KEY}}
        }
    },
}


def edit(user, project, runner, *more, **options):
    words = ["agent", runner, "--", *RUNNERS[runner][1], *more, "A task"]
    user.run(*words, cwd=project, timeout=INSTALL_S, **options)
    assert (project / "edited.txt").read_text() == "root\n"


@pytest.mark.parametrize("runner", GATEWAY_SETTINGS)
def test_a_gateways_key_in_the_settings_works_as_a_placeholder(user, seen, project, runner):
    plant(Path(user.env["HOME"]), GATEWAY_SETTINGS[runner])
    edit(user, project, runner)
    assert {(request.host, request.key) for request in seen} == {("gateway.test", GATEWAY_KEY)}
    assert not guest_holds(user, GATEWAY_KEY)


@pytest.mark.parametrize(
    "runner, variables",
    [
        ("claude", {"ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_AUTH_TOKEN": GATEWAY_KEY}),
        ("codex", {"OPENAI_BASE_URL": f"{GATEWAY}/v1", "OPENAI_API_KEY": GATEWAY_KEY}),
        ("opencode", {"ANTHROPIC_BASE_URL": f"{GATEWAY}/v1", "ANTHROPIC_API_KEY": GATEWAY_KEY}),
        ("gemini", {"GOOGLE_GEMINI_BASE_URL": GATEWAY, "GEMINI_API_KEY": GATEWAY_KEY}),
    ],
    ids=["claude", "codex", "opencode", "gemini"],
)
def test_an_exported_key_follows_an_exported_base_url(user, seen, project, runner, variables):
    edit(user, project, runner, env=variables)
    assert {(request.host, request.key) for request in seen} == {("gateway.test", GATEWAY_KEY)}


@pytest.mark.parametrize(
    "runner, entry, host",
    [
        ("codex", None, "chatgpt.com"),
        ("opencode", "openai", "chatgpt.com"),
        ("pi", "openai-codex", "chatgpt.com"),
        ("pi", "openai", "api.openai.com"),
        ("pi", "anthropic", "api.anthropic.com"),
    ],
)
def test_an_expired_login_is_refreshed_on_the_host(user, seen, project, runner, entry, host):
    grant = ISSUER.grant(-1, "sk-ant-oat01-" if entry == "anthropic" else "")
    more = {"accountId": "account", "clientId": "a-client", "scopes": []}
    login = {entry: oauth_entry(grant, **more)} if entry else codex_login(grant)
    plant(user.home, {f"state/logins/{runner}": login})
    ISSUER.requests.clear()
    edit(user, project, runner)
    assert {(request.host, request.key) for request in seen} == {(host, ISSUER.access_token)}
    assert len(ISSUER.requests) == 1 and not guest_holds(user, ISSUER.mark)


def begin_login(user, *runner):
    """Its terminal, and the parameters of the URL that the user is to open."""
    terminal = user.terminal("agent", "login", *runner, columns=500)
    url = terminal.expect(r"https://\S+/authorize\?([!-~]+)[^!-~]", INSTALL_S)[1]
    return terminal, dict(urllib.parse.parse_qsl(url.decode()))


def test_a_claude_subscription_stays_on_the_host(user, seen, project):
    terminal, _ = begin_login(user, "claude")
    terminal.expect("Paste.*code")
    terminal.send("the-browsers-code#and-its-state")
    terminal.expect(r"\*{8}")
    terminal.send("\r")
    assert terminal.wait(INSTALL_S) == 0

    user.run("agent", "claude", "--", "--print", "A task", cwd=project, timeout=INSTALL_S)
    assert {request.key for request in seen} == {models.SETUP_TOKEN}
    assert models.SETUP_TOKEN.encode() not in user.run("exec", "--", "env", cwd=project).stdout


def test_a_codex_subscription_is_reached_through_its_callback_port(world, user, project):
    terminal, asked = begin_login(user, "codex")
    callback = urllib.parse.urlsplit(asked["redirect_uri"])
    for path in f"{callback.path}?code=a-code&state={asked['state']}", "/success":
        browser = world.host.connect("127.0.0.1", callback.port)
        browser.sendall(f"GET {path} HTTP/1.1\r\nHost: {callback.netloc}\r\n\r\n".encode())
        assert re.match(rb"HTTP/1.1 [23]", browser.recv(1 << 16))
    assert terminal.wait(INSTALL_S) == 0

    login = json.loads((user.home / "state/logins/codex").read_text())
    assert login["tokens"]["refresh_token"] == ISSUER.refresh_token
    said = user.run("agent", "codex", "--", "login", "status", cwd=project, timeout=INSTALL_S)
    assert b"ChatGPT" in said.stderr and not guest_holds(user, ISSUER.mark)
