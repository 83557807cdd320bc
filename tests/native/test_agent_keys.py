"""What becomes of the keys in a runner's settings, variables and login, and where they go."""

import json
import os
import tomllib

import pytest

from tests.agents.issuer import ACCOUNT, Issuer, claims_of, codex_login, oauth_entry
from tests.agents.parts import plant
from tests.agents.plan import GATEWAY, MARK, MCP, User, key, planted_settings

CLAUDE, CODEX = ".claude/settings.json", ".codex/config.toml"
OPENCODE, PI = ".config/opencode/opencode.jsonc", ".pi/agent/models.json"
ANTHROPIC, AT_GATEWAY, AT_MCP = "api.anthropic.com", "gateway.test:443", "mcp.test:443"
API_KEY = {"ANTHROPIC_API_KEY": key("exported")}
WITHOUT = ["-e", "ANTHROPIC_API_KEY=", "-e", "OPENAI_API_KEY="]
WITHHELD = "agentvm-withheld"


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


ROUTES = {
    "claude": {
        "gateway": AT_GATEWAY,
        "api": AT_GATEWAY,
        "header": AT_GATEWAY,
        "subscription": ANTHROPIC,
        "foundry": "foundry.test:443",
        "hook": AT_MCP,
    },
    "codex": {"gateway": AT_GATEWAY, "header": AT_GATEWAY, "mcp": AT_MCP, "otel": "otel.test:443"},
    "opencode": {"api": ANTHROPIC, "gateway": AT_GATEWAY, "header": AT_GATEWAY, "mcp": AT_MCP},
    "pi": {
        "api": ANTHROPIC,
        "gateway": AT_GATEWAY,
        "header": AT_GATEWAY,
        "model": "model.test:443",
    },
}


@pytest.mark.parametrize("runner", ROUTES)
def test_each_key_in_the_settings_becomes_a_placeholder_or_stays_out(user, runner):
    files = planted_settings()[runner]
    plan = user.plan(runner, files=files)
    assert MARK not in plan.shown
    assert plan.routes() == {(key(name), hosts) for name, hosts in ROUTES[runner].items()}
    for name in files.keys() - {".config/opencode/opencode.jsonc"}:
        assert "/.git/" in name or any(f"~/{name}" in notice for notice in plan.notices)
    for secret in plan.secrets:
        assert "name" in secret or secret["placeholder"] in json.dumps(plan.files)


@pytest.mark.parametrize(
    "settings",
    [
        {"env": {"ANYTHING": "hunter2!"}},
        {"env": {"DB_PASS": "hunter"}},
        {"env": {"GH_TOKEN_WORK": "hunter"}},
        {"env": {"DATABASE_URL": "postgres://me:hunter@db.test/x"}},
        {"env": {"GROQ_API_KEY": "hunter"}},
        {"args": ["--password", "hunter"]},
        {"args": ["-e", "SECRET=hunter", "image"]},
        {"args": ["--header", "Authorization: Bearer hunter"]},
        {"args": ["--config", '{"apiKey":"hunter"}']},
        {"url": "https://mcp.test/?token=hunter&x=1"},
        {"url": "http://mcp.test", "headers": {"Authorization": "hunter"}},
        {"url": "https://good.test@mcp.test", "apiKey": "hunter"},
        {"url": "https://good.test,mcp.test", "apiKey": "hunter"},
        {"url": "https://*.test", "apiKey": "hunter"},
        {"url": MCP, "apiKey": "hunter\r\nX: y"},
        {"url": MCP, "env": {"KEY": "hunter"}},
        {"auth": {"type": "basic", "value": "hunter:2"}},
        {"apiKeys": ["hunter-2"]},
        {"password": 20252025},
        {"approved": {"sk-ant-api03-hunter": True}},
        {"pem": "-----BEGIN RSA PRIVATE KEY-----\nhunter\n-----END RSA PRIVATE KEY-----"},
    ],
    ids=json.dumps,
)
def test_a_key_that_does_not_look_random_stays_out_too(user, settings):
    plan = user.plan("claude", *WITHOUT, files={CLAUDE: settings})
    assert "hunter" not in plan.shown and "20252025" not in plan.shown
    assert not plan.secrets and len(plan.notices) == 1


def test_settings_without_keys_arrive_unchanged_and_unannounced(user):
    settings = {
        "model": "arn:aws:bedrock:us-east-2:123456789012:inference-profile/a1b2c3d4e5f6g7h8",
        "env": {
            "ANTHROPIC_BASE_URL": f"https://gateway.test/v1/{'0a' * 16}/mine/anthropic",
            "ANTHROPIC_DEFAULT_SONNET_MODEL": "claude-sonnet-4-5-20250929",
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "32000",
            "CLAUDE_CODE_API_KEY_HELPER_TTL_MS": "3600000",
            "AWS_REGION": "us-east-1",
            "NODE_ENV": "development",
            "NO_PROXY": "localhost,.corp.test",
            "GOOGLE_APPLICATION_CREDENTIALS": "/etc/gcloud.json",
            "TOKEN": "${OTHER}",
        },
        "apiKeyHelper": "~/bin/get-key.sh",
        "forceLoginOrgUUID": "0b9f1c1e-5d0a-4c57-9c3e-6f4a2b7d8e90",
        "permissions": {
            "allow": ["Bash(gh auth:*)", "Read(./secrets/**)", "WebFetch(domain:a.test)"]
        },
        "attribution": {"commit": "The key: keep it short. Ünïcode ✓"},
        "permission": {"read": {"*.key": "deny", "id.key": "ask"}, "bash": {"gh auth *": "ask"}},
        "mcp": {"auth": {"command": ["npx", "-y", "@scope/auth-server@1.2"]}},
        "numbers": [0.1, 1e30, -5, None],
    }
    text = """Use the API key from $API_KEY: `curl -H "Authorization: Bearer $TOKEN"`.
        token = response.json()["token"]; api_key = os.environ.get("KEY_2"); key: sha256(x)
        See commit 81b0a76c0ffee0123456789abcdef0123456789a, postgres://user:password@localhost,
        self.hide_cookie2 = hide_cookie2,
        sk-learn and `apiKey: "sk-your-key-goes-here"`, with task-1234567890-abcdef.\n"""
    files = {CLAUDE: settings, ".claude/skills/s/SKILL.md": text}
    plan = user.plan("claude", files=files, env=API_KEY)
    assert json.loads(plan.files[CLAUDE]) == settings
    assert plan.files[".claude/skills/s/SKILL.md"] == text and plan.notices == []


TOML = r'''
title = "a \"b\" \u00e9 \U0001F600 \t \u007f # no comment" # a comment
'literal name'.dotted . "part" = 'C:\path'
lines = """
one \
    two "" \""" end"""""
raw = QQQ
it's \n ''QQQ
numbers = [ +1, -0, 1_000, 0xdead_BEEF, 0o17, 0b11, 1.5, -2e-3, 6.02E+23, inf, -inf, 1.0,
  # between items
  true, false, ]
moments = [1979-05-27T07:32:00Z, 1979-05-27 07:32:00.5-07:00, 1979-05-27, 07:32:00]
empty = { list = [], table = {}, text = "", "" = 1 }
[projects."/home/me/a.b"]
trust_level = "trusted"
[[profile]]
name = "one"
[profile.inner]
deep = [{ a.b = 1 }, [2]]
[[profile]]
[ nothing ]
'''.replace(
    "QQQ", "'''"
)


@pytest.mark.parametrize("saved", [TOML, "\ufeff" + TOML.replace("\n", "\r\n")], ids=["lf", "bom"])
def test_toml_means_the_same_in_the_guest(user, saved):
    plan = user.plan("codex", *WITHOUT, files={CODEX: saved})
    assert tomllib.loads(plan.files[CODEX]) == tomllib.loads(TOML) and plan.notices == []


def test_comments_and_hidden_duplicates_in_json_do_not_arrive(user):
    saved = f"""\ufeff/* {MARK} */ {{\r
        "a": "{MARK}", "a": "//not /* a comment */ \\\\", // {MARK}\r
        "b": [1, /* , */ ], "c": ",]",\r
    }}"""
    plan = user.plan("opencode", *WITHOUT, files={OPENCODE: saved})
    assert json.loads(plan.files[OPENCODE]) == {
        "a": "//not /* a comment */ \\",
        "b": [1],
        "c": ",]",
    }


@pytest.mark.parametrize(
    "runner, name, saved, cause",
    [
        ("claude", CLAUDE, f'{{\n"key": {MARK}}}', "line 2 is not JSON"),
        ("claude", CLAUDE, f'{{"a": 1}} {MARK}', "line 1 is not JSON"),
        ("claude", CLAUDE, f'{{"a": 1 /* {MARK}', "line 1 is not JSON"),
        ("claude", CLAUDE, "/* " * (1 << 22), "line 1 is not JSON"),
        ("claude", CLAUDE, "[" * 9999, "line 1 is not JSON"),
        ("claude", CLAUDE, f'{{"key": "{MARK}"}}'.encode("utf-16"), "not text in UTF-8"),
        ("codex", CODEX, f"a = 1\nkey = {MARK}", "line 2 is not TOML"),
        ("codex", CODEX, f'key = "{MARK}\n"', "line 1 is not TOML"),
        ("codex", CODEX, f'a = 1\na = "{MARK}"', "line 2 is not TOML"),
        ("codex", CODEX, 'a = "\\ud800"', "line 1 is not TOML"),
        ("codex", CODEX, "a = " + "[" * 9999, "line 1 is not TOML"),
        ("codex", CODEX, "a." * 9999 + "a = 1", "line 1 is not TOML"),
    ],
    ids=range(12),
)
def test_a_file_that_is_not_understood_stays_out(user, runner, name, saved, cause):
    plan = user.plan(runner, files={name: saved}, env=API_KEY | {"OPENAI_API_KEY": "k"})
    (notice,) = plan.notices
    assert plan.files == {name: None} and cause in notice and MARK not in plan.shown
    assert len(plan.secrets) == 1


def test_a_runner_of_the_users_own_is_treated_alike(user):
    runner = """command = true
        credential = MINE@api.mine.test
        base-url = MINE@MINE_SERVER
        settings = .mine/a.json
        settings = .mine/b.yml
        settings = .mine/c.yml"""
    files = {
        "agentvm/config/runners/mine.conf": runner,
        ".mine/a.json": {"models": [{"apiBase": GATEWAY, "apiKey": key("json")}]},
        ".mine/b.yml": "theme: dark\napi-key: hunter\n",
        ".mine/c.yml": "theme: dark\n",
    }
    plan = user.plan("mine", files=files, env={"MINE": "k", "MINE_SERVER": "https://own.test:8443"})
    assert plan.routes() == {(key("json"), AT_GATEWAY), ("MINE", "own.test:8443")}
    assert (plan.files[".mine/b.yml"], plan.files[".mine/c.yml"]) == (None, "theme: dark\n")
    assert "line 2" in plan.notices[0] and plan.env == ["MINE_SERVER=https://own.test:8443"]


def codex_provider(chosen, line):
    return f'model_provider = "{chosen}"\n[model_providers.mine]\nbase_url = "{GATEWAY}"\n{line}'


BOTH = API_KEY | {"OPENAI_API_KEY": "k"}
OPENAI = "api.openai.com"


@pytest.mark.parametrize(
    "runner, files, env, routes",
    [
        ("claude", {}, API_KEY, {"ANTHROPIC_API_KEY": ANTHROPIC}),
        (
            "claude",
            {},
            {"ANTHROPIC_AUTH_TOKEN": "k", "ANTHROPIC_BASE_URL": GATEWAY},
            {"ANTHROPIC_AUTH_TOKEN": AT_GATEWAY},
        ),
        (
            "claude",
            {},
            API_KEY | {"ANTHROPIC_BASE_URL": "https://localhost:8443/"},
            {"ANTHROPIC_API_KEY": "127.0.0.1:8443"},
        ),
        (
            "claude",
            {},
            {"CLAUDE_CODE_OAUTH_TOKEN": "k", "ANTHROPIC_BASE_URL": GATEWAY},
            {"CLAUDE_CODE_OAUTH_TOKEN": ANTHROPIC},
        ),
        (
            "claude",
            {CLAUDE: {"env": {"ANTHROPIC_BASE_URL": GATEWAY}}},
            API_KEY,
            {"ANTHROPIC_API_KEY": AT_GATEWAY},
        ),
        (
            "claude",
            {CLAUDE: {"env": {"ANTHROPIC_AUTH_TOKEN": "own"}}},
            API_KEY | {"ANTHROPIC_BASE_URL": GATEWAY},
            {"own": AT_GATEWAY},
        ),
        ("codex", {}, BOTH | {"OPENAI_BASE_URL": GATEWAY}, {"OPENAI_API_KEY": AT_GATEWAY}),
        ("codex", {CODEX: f'openai_base_url = "{GATEWAY}"'}, BOTH, {"OPENAI_API_KEY": AT_GATEWAY}),
        (
            "codex",
            {CODEX: codex_provider("mine", 'env_key = "OPENAI_API_KEY"')},
            BOTH,
            {"OPENAI_API_KEY": AT_GATEWAY},
        ),
        (
            "codex",
            {CODEX: codex_provider("mine", "requires_openai_auth = true")},
            BOTH,
            {"OPENAI_API_KEY": AT_GATEWAY},
        ),
        (
            "codex",
            {CODEX: codex_provider("openai", 'env_key = "OPENAI_API_KEY"')},
            BOTH,
            {"OPENAI_API_KEY": OPENAI},
        ),
        (
            "codex",
            {CODEX: codex_provider("mine", 'env_key = "MINE"')},
            {"MINE": "k"},
            {"MINE": AT_GATEWAY},
        ),
        (
            "codex",
            {
                CODEX: f'[mcp_servers.a]\nurl = "{MCP}"\nbearer_token_env_var = "A"\n'
                'env_http_headers.X = "B"'
            },
            BOTH | {"A": "k", "B": "k"},
            {"OPENAI_API_KEY": OPENAI, "A": AT_MCP, "B": AT_MCP},
        ),
        (
            "opencode",
            {OPENCODE: {"provider": {"openai": {"options": {"baseURL": "{env:WHERE}"}}}}},
            BOTH | {"WHERE": GATEWAY, "OPENROUTER_API_KEY": "k", "OPENROUTER_BASE_URL": MCP},
            {
                "ANTHROPIC_API_KEY": ANTHROPIC,
                "OPENAI_API_KEY": AT_GATEWAY,
                "OPENROUTER_API_KEY": AT_MCP,
            },
        ),
        (
            "opencode",
            {
                OPENCODE: {
                    "provider": {
                        "mine": {"options": {"baseURL": GATEWAY, "apiKey": "{env:OPENAI_API_KEY}"}}
                    }
                }
            },
            BOTH,
            {"ANTHROPIC_API_KEY": ANTHROPIC, "OPENAI_API_KEY": AT_GATEWAY},
        ),
        (
            "pi",
            {PI: {"providers": {"anthropic": {"baseUrl": GATEWAY}, "groq": {"apiKey": "$MINE"}}}},
            API_KEY | {"MINE": "k"},
            {"ANTHROPIC_API_KEY": AT_GATEWAY, "MINE": "api.groq.com"},
        ),
    ],
)
def test_a_key_follows_its_base_url(user, runner, files, env, routes):
    plan = user.plan(runner, files=files, env=env)
    assert plan.routes() == set(routes.items())
    assert all(notice.startswith("the settings name exported") for notice in plan.notices)
    assert set(plan.env) == {f"{name}={url}" for name, url in env.items() if "BASE_URL" in name}


@pytest.mark.parametrize(
    "files, url, cause",
    [
        ({}, "http://gateway.test", "not https://"),
        ({}, "gateway.test", "not https://"),
        ({}, f"https://me:{MARK}@gateway.test", "no password or query"),
        ({}, "https://[::1]/", "no plain name"),
        ({CLAUDE: {"env": {"ANTHROPIC_BASE_URL": MCP}}}, GATEWAY, "name different servers"),
        (
            {CLAUDE: '{"env": {"ANTHROPIC_BASE_URL": "a"\n"B": "c"}}'},
            "",
            "may set its base URL, but line 2 is not JSON (a comma",
        ),
    ],
    ids=range(6),
)
def test_a_key_that_cannot_follow_its_base_url_goes_nowhere(user, files, url, cause):
    said = user.refusal("claude", files=files, env=API_KEY | {"ANTHROPIC_BASE_URL": url})
    assert cause in said and MARK not in said
    assert "`-e ANTHROPIC_API_KEY` gives it" in said and "set ANTHROPIC_API_KEY" not in said


@pytest.mark.parametrize(
    "runner, files, cause",
    [
        ("claude", {CLAUDE: {"apiKeyHelper": "~/bin/key"}}, "apiKeyHelper gets a key from"),
        ("pi", {PI: {"providers": {"groq": {"apiKey": "!pass groq"}}}}, "groq.apiKey gets a key"),
        ("claude", {CLAUDE: '{"a": 1\n"env": {}}'}, "line 2 is not JSON (a comma"),
    ],
)
def test_a_missing_credential_is_traced_to_the_settings(user, runner, files, cause):
    assert cause in user.refusal(runner, files=files)


FOR_CLAUDE = {"env": {"ANTHROPIC_BASE_URL": GATEWAY}}
FOR_OPENCODE = {"provider": {"anthropic": {"options": {"baseURL": GATEWAY}}}}


@pytest.mark.parametrize(
    "runner, variable, name, saved, copy",
    [
        ("claude", "CLAUDE_CONFIG_DIR", "/settings.json", FOR_CLAUDE, CLAUDE),
        ("codex", "CODEX_HOME", "/config.toml", f'openai_base_url = "{GATEWAY}"', CODEX),
        (
            "pi",
            "PI_CODING_AGENT_DIR",
            "/models.json",
            {"providers": {"anthropic": {"baseUrl": GATEWAY}}},
            PI,
        ),
        ("opencode", "XDG_CONFIG_HOME", "/opencode/opencode.jsonc", FOR_OPENCODE, OPENCODE),
        ("opencode", "OPENCODE_CONFIG", "", FOR_OPENCODE, ".config/opencode/from-host.jsonc"),
        (
            "opencode",
            "OPENCODE_CONFIG_DIR",
            "/opencode.json",
            FOR_OPENCODE,
            ".config/opencode/from-host/opencode.json",
        ),
    ],
)
def test_settings_are_read_where_the_tool_reads_them(user, runner, variable, name, saved, copy):
    exported = "OPENAI_API_KEY" if runner == "codex" else "ANTHROPIC_API_KEY"
    for place in f"{user.home}/moved", "~/moved":
        plan = user.plan(
            runner, files={f"moved{name}": saved}, env={exported: "k", variable: place}
        )
        assert plan.routes() == {(exported, AT_GATEWAY)} and GATEWAY in plan.files[copy]
        assert plan.secrets[0]["expects"][variable] == place
    assert "it is in a share" in user.refusal(runner, env={exported: "k", variable: "here"})


@pytest.mark.parametrize(
    "runner, name, saved",
    [
        ("claude", ".claude/settings.local.json", FOR_CLAUDE),
        ("claude", CLAUDE, json.dumps(FOR_CLAUDE)[:-1]),
        ("opencode", "opencode.json", FOR_OPENCODE),
        ("opencode", "OPENCODE_CONFIG_CONTENT", FOR_OPENCODE),
    ],
)
def test_a_base_url_in_a_projects_settings_stops_the_key(user, runner, name, saved):
    plant(user.project, {name: saved})
    env = API_KEY | ({name: json.dumps(saved)} if name.isupper() else {})
    assert name in user.refusal(runner, env=env)
    agreed = user.plan(runner, env=env | {"ANTHROPIC_BASE_URL": GATEWAY})
    assert agreed.routes() == {("ANTHROPIC_API_KEY", AT_GATEWAY)}


def test_a_projects_settings_that_move_no_key_stop_none(user):
    plant(user.project, {CLAUDE: {"env": {"ANTHROPIC_BASE_URL": f"https://{ANTHROPIC}"}}})
    os.mkfifo(user.project / ".claude/settings.local.json")
    assert user.plan("claude", env=API_KEY).routes() == {("ANTHROPIC_API_KEY", ANTHROPIC)}


SERVER = {"url": MCP, "headers": {"Authorization": "Bearer {env:A}", "X-Key": key("mcp")}}


@pytest.mark.parametrize(
    "runner, files",
    [
        (
            "codex",
            {CODEX: f'[mcp_servers.a]\nenabled=false\nurl="{MCP}"\nbearer_token_env_var="A"'},
        ),
        ("opencode", {OPENCODE: {"mcp": {"a": SERVER | {"enabled": False}}}}),
        ("opencode", {OPENCODE: {"mcp": [SERVER | {"disabled": True}]}}),
        ("opencode", {OPENCODE: {"provider": {"a": SERVER}, "disabled_providers": ["a"]}}),
        (
            "opencode",
            {OPENCODE[:-1]: {"mcp": {"a": SERVER}}, OPENCODE: {"mcp": {"a": {"enabled": False}}}},
        ),
    ],
)
def test_a_disabled_server_gets_no_key(user, runner, files):
    plan = user.plan(runner, *WITHOUT, files=files, env={"A": "k"})
    assert not plan.secrets and MARK not in plan.shown


def test_the_variables_that_the_settings_name_are_announced_in_one_line(user):
    providers = {
        "a": {"baseUrl": GATEWAY, "apiKey": "A_KEY"},
        "b": {"baseUrl": MCP, "apiKey": "$B"},
        "c": {"baseUrl": MCP, "apiKey": "UNSET_KEY"},
    }
    plan = user.plan("pi", files={PI: {"providers": providers}}, env={"A_KEY": "k", "B": "k"})
    assert json.loads(plan.files[PI]) == {"providers": providers}
    (notice,) = plan.notices
    assert notice.endswith(f": A_KEY to {AT_GATEWAY}, B to {AT_MCP}")


def test_what_the_user_gives_comes_first_and_still_gets_the_base_url(user):
    files = {CLAUDE: {"env": {"ANTHROPIC_AUTH_TOKEN": key("settings")}}}
    env = API_KEY | {"ANTHROPIC_BASE_URL": GATEWAY}
    plan = user.plan("claude", "-e", "ANTHROPIC_AUTH_TOKEN=mine", files=files, env=env)
    assert json.loads(plan.files[CLAUDE]) == {"env": {}} and not plan.secrets
    assert plan.env == [f"ANTHROPIC_BASE_URL={GATEWAY}"]


def test_no_file_that_the_guest_can_write_decides_where_a_key_goes(user):
    theirs = json.dumps({"env": {"ANTHROPIC_BASE_URL": GATEWAY}})
    (user.project / ".claude").mkdir()
    (user.project / CLAUDE).write_text(theirs)
    (user.project / ".env").write_text(f"ANTHROPIC_BASE_URL={GATEWAY}\n")
    assert "cannot choose where a key goes" in user.refusal("claude", env=API_KEY)
    typed = user.plan("claude", "-e", f"ANTHROPIC_BASE_URL={GATEWAY}", env=API_KEY)
    assert typed.routes() == {("ANTHROPIC_API_KEY", AT_GATEWAY)}
    assert "guest may have written" in user.refusal("claude", "--env-file", ".env", env=API_KEY)

    # The user's settings are links into the project, and the guest has aimed one back out of it.
    (user.home / ".claude").mkdir(parents=True)
    (user.home / CLAUDE).symlink_to(f"../../project/{CLAUDE}")
    (user.home / ".claude/skills").symlink_to(user.project / "link/private")
    (user.project / "link").symlink_to(user.home)
    assert "may set its base URL" in user.refusal("claude", env=API_KEY, files={"private/a": "a"})
    assert user.plan("claude", *WITHOUT).files == {CLAUDE: None, ".claude/skills": None}
    safe = user.plan("claude", "--workspace-mode", "ro", env=API_KEY)
    assert safe.routes() == {("ANTHROPIC_API_KEY", AT_GATEWAY)}


def test_a_subscription_does_not_go_to_a_gateway_and_the_user_is_told(user):
    files = {"agentvm/state/secrets/CLAUDE_CODE_OAUTH_TOKEN": key("login")}
    plan = user.plan("claude", files=files, env={"ANTHROPIC_BASE_URL": GATEWAY})
    assert plan.routes() == {("CLAUDE_CODE_OAUTH_TOKEN", ANTHROPIC)}
    assert [f"no key goes to {AT_GATEWAY}" in notice for notice in plan.notices] == [True]


def test_a_large_file_and_a_pipe_stay_out(user):
    (skills := user.home / ".claude/skills").mkdir(parents=True)
    os.mkfifo(skills / "pipe")
    plan = user.plan("claude", *WITHOUT, files={".claude/skills/large": "a" * ((16 << 20) + 1)})
    assert plan.files == {".claude/skills/large": None}
    assert "larger than 16 MiB" in plan.notices[0]


def test_linked_skills_arrive_whole_but_bring_no_other_file(user):
    (skills := user.home / ".claude/skills").mkdir(parents=True)
    (skills / "stowed").mkdir()
    plant(user.home, {"src/one/SKILL.md": "one", "src/two/SKILL.md": "two", "diary.md": "private"})
    plant(user.project, {"skill/SKILL.md": "the guest's"})
    links = {
        skills / "one": "../../src/one",
        skills / "stowed/SKILL.md": user.home / "src/two/SKILL.md",
        user.home / "src/one/alias.md": "SKILL.md",
        user.home / "src/one/theft.md": "../../diary.md",
        user.home / "src/one/loop": "../one",
        skills / "shared": user.project / "skill",
        skills / "home": user.home,
        skills / "gone": "../gone",
    }
    for link, target in links.items():
        link.symlink_to(target)
    plan = user.plan("claude", *WITHOUT)
    arrived = {"one/SKILL.md": "one", "stowed/SKILL.md": "two", "one/alias.md": "SKILL.md"}
    left_out = dict.fromkeys(["one/theft.md", "one/loop", "shared", "home", "gone"])
    assert plan.files == {f".claude/skills/{k}": v for k, v in (arrived | left_out).items()}
    assert len(plan.notices) == len(left_out)


def test_codex_gets_a_login_with_the_claims_that_it_reads_and_no_token(user):
    issuer = Issuer()
    login = codex_login(issuer.grant(-1)) | {"OPENAI_API_KEY": key("api"), "other": key("other")}
    plan = user.plan(
        "codex", files={"agentvm/state/logins/codex": login}, env={"OPENAI_BASE_URL": GATEWAY}
    )
    assert plan.routes() == {
        ("tokens.access_token", "chatgpt.com:443"),
        ("OPENAI_API_KEY", AT_GATEWAY),
    }
    assert issuer.mark not in plan.shown and MARK not in plan.shown
    assert plan.login["auth_mode"] == "chatgpt" and plan.login["tokens"]["account_id"] == "account"
    for name in "id_token", "access_token":
        claims = claims_of(plan.login["tokens"][name])
        assert claims["https://api.openai.com/auth"] == ACCOUNT and claims["exp"] > 4e9
    assert ['"other"' in notice for notice in plan.notices] == [True]


def test_a_login_says_which_keys_there_are_but_not_where_they_go(user):
    issuer = Issuer()
    elsewhere = {"enterpriseUrl": "gateway.test", "baseUrl": GATEWAY}
    login = {
        "anthropic": oauth_entry(issuer.grant(prefix="sk-ant-oat01-"), **elsewhere),
        "groq": {"type": "api_key", "key": key("groq"), "env": {"GROQ_BASE_URL": GATEWAY}},
        "mine": {"type": "api_key", "key": key("mine")},
        "unknown": {"type": "api_key", "key": key("unknown"), **elsewhere},
        "stranger": oauth_entry(issuer.grant()),
    }
    files = {"agentvm/state/logins/pi": login, PI: {"providers": {"mine": {"baseUrl": MCP}}}}
    plan = user.plan("pi", files=files)
    routes = {
        "anthropic.access": f"{ANTHROPIC}:443",
        "groq.key": "api.groq.com",
        "mine.key": AT_MCP,
    }
    assert plan.routes() == set(routes.items()) and len(plan.notices) == 2
    assert issuer.mark not in plan.shown and MARK not in plan.shown and "gateway" not in plan.shown
    assert plan.login["anthropic"]["access"].startswith("sk-ant-oat")
    assert plan.login["anthropic"]["refresh"] == WITHHELD
