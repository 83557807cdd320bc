"""`agent`, with runners that the tests describe. tests/slow has the real ones."""

import json
import stat

import pytest

from tests.agents.parts import busybox_root, describe_runner, settle_in
from tests.harness.kept import destroy_all, refusal

TOOL = """
install = echo installing; ls /workspace /agent 2>/dev/null >/saw || :; env >>/saw
install = cat /proc/sys/kernel/random/uuid >/version
prepare = for script; do :; done
command = sh -c "$script" tool
resume = resumed
state = .tool
settings = .tool/settings
settings = ~/.tool/skills
"""


@pytest.fixture
def user(agentvm):
    agentvm.user = settle_in(agentvm)
    yield agentvm
    destroy_all(agentvm)


@pytest.fixture
def small(user):
    """On an image that takes no time to export."""
    with (user.home / "config/agentvm.conf").open("a") as config:
        config.write(f"image = {busybox_root(user.user / 'small.tar')}\n")
    return user


def run(agentvm, runner, script, *flags, **options):
    return agentvm.run("agent", runner, *flags, "--", script, **options).stdout.decode().strip()


def test_the_shell_has_the_project_its_own_packages_the_users_name_and_a_note(user):
    (user.cwd / "node_modules").mkdir()
    (user.cwd / "node_modules/hosts").touch()
    script = """set -e; mkdir node_modules .venv; touch made node_modules/guests .venv/guests
        ls node_modules
        git config user.name; git config user.email; grep -o 'net allow.*HOST' /agent/NOTE.md"""
    said = user.run("agent", "shell", "--", "sh", "-c", script).stdout.decode().splitlines()
    name = json.loads(user.run("status", "--json").stdout)["name"]
    assert said == ["guests", 'Ada "A" Ünal', "ada@example.test", f"net allow --name {name} HOST"]
    assert sorted(path.name for path in user.cwd.rglob("*")) == ["hosts", "made", "node_modules"]
    assert user.run("agent", "shell", "--", "ls", ".venv").stdout == b"guests\n"


def test_a_runner_is_installed_once_with_no_shares_and_update_keeps_the_disk(small):
    describe_runner(small, "tool", TOOL)
    (small.cwd / "private").touch()
    first = small.run("agent", "tool", "-e", "MINE=1", "--", "touch /kept; cat /version /saw")
    version, *saw = first.stdout.decode().splitlines()
    assert first.stderr.endswith(b"installing tool as an image, for all projects\n")
    assert "private" not in saw and "MINE=1" not in saw and any("PATH=" in line for line in saw)

    (other := small.cwd.parent / "other").mkdir()
    second = small.run("agent", "tool", "--", "cat /version; ! test -e /kept", cwd=other)
    assert (second.stdout.decode().strip(), second.stderr) == (version, b"")

    assert run(small, "tool", "test -e /kept && cat /version", "--update") != version
    assert run(small, "tool", "cat /version", cwd=other) == version
    small.run("destroy", cwd=other)
    assert run(small, "tool", "cat /version", cwd=other) != version


def test_an_installation_has_one_line_of_progress_at_a_terminal(small):
    describe_runner(small, "tool", "install = seq 400; printf '\\033[2Jlast'\ncommand = true\n")
    terminal = small.terminal("agent", "tool")
    assert terminal.wait() == 0
    progress = terminal.unread.partition(b"all projects\r\n")[2]
    assert rb"\x1b[2Jlast" in progress and b"\n" not in progress


def test_a_failed_install_shows_why_and_leaves_nothing(small):
    describe_runner(small, "tool", "install = echo no such version; false\ncommand = true\n")
    result = small.run("agent", "tool", "--quiet", check=False)
    assert result.returncode == 125
    assert result.stderr.startswith(b"no such version\nagentvm-kvm: cannot install tool: ")
    assert b"agent:" not in small.run("image", "list").stdout
    assert not list(small.home.glob("state/[as]*/*"))


def test_state_survives_destroy_and_settings_are_copies(small):
    describe_runner(small, "tool", TOOL)
    (small.user / ".tool/skills").mkdir(parents=True)
    (small.user / ".tool/skills/one").write_text("skill\n")
    (small.user / "dotfile").write_text("mine\n")
    (small.user / ".tool/settings").symlink_to("../dotfile")
    (victim := small.user / "victim").mkdir()
    script = f"""cd ~/.tool; cat settings skills/one; echo theirs >settings; echo talk >history
        rm -r skills; ln -s {victim} skills; ln -sf {victim}/note /agent/NOTE.md"""
    assert run(small, "tool", script) == "mine\nskill"
    small.run("destroy")

    script = 'echo "$1"; cd ~/.tool; cat history settings skills/one; test -s /agent/NOTE.md'
    assert run(small, "tool", script, "--resume") == "resumed\ntalk\nmine\nskill"
    run(small, "tool", f"rm -r /agent/.tool; ln -s {victim} /agent/.tool")
    small.run("stop")
    assert run(small, "tool", "cat ~/.tool/settings") == "mine"
    assert not list(victim.iterdir()) and not list(small.cwd.iterdir())
    assert (small.user / "dotfile").read_text() == "mine\n"


def test_the_bare_command_starts_the_configured_runner_and_returns_to_it(small):
    describe_runner(small, "tool", "command = sh\nenv = PS1=ready>\n")
    with (small.home / "config/agentvm.conf").open("a") as config:
        config.write("agent = tool\n")
    first = small.terminal()
    first.expect("ready>")
    first.send("mark=$((6 * 7)); echo set $mark\n")
    first.expect("set 42")
    first.send("\x1dd")
    assert first.wait() == 0
    second = small.terminal()
    second.expect("set 42")
    second.send("exit $mark\n")
    assert second.wait() == 42


def test_a_key_is_a_placeholder_and_a_running_sandbox_needs_it_no_more(small):
    describe_runner(small, "tool", "command = sh -c\ncredential = TOOL_KEY@api.tool.test\n")
    placeholder = run(small, "tool", "echo $TOOL_KEY", env={"TOOL_KEY": "real-key"})
    assert placeholder and "real-key" not in placeholder
    assert run(small, "tool", "echo $TOOL_KEY") == placeholder
    name = json.loads(small.run("status", "--json").stdout)["name"]
    assert "running, but not for shell" in refusal(small, "agent", "shell", "--name", name)


def test_a_token_from_a_login_stays_on_the_host(small):
    describe_runner(
        small,
        "tool",
        "command = sh -c\ncredential = TOOL_KEY@api.tool.test\n"
        "login = ! test -e /workspace && head -n 1 >token\n"
        "login-file = token\nlogin-secret = TOOL_KEY\n",
    )
    assert "left no credential" in refusal(small, "agent", "login", "tool", "--quiet")
    assert b"stays on the host" in small.run("agent", "login", "tool", input=b"t0ken\n").stderr
    stored = small.home / "state/secrets/TOOL_KEY"
    assert (stored.read_text(), stat.S_IMODE(stored.stat().st_mode)) == ("t0ken", 0o600)
    assert run(small, "tool", "echo $TOOL_KEY") not in ("", "t0ken")


def test_the_ssh_agent_is_offered_once(small):
    (socket := small.user / "agent").touch()
    words = ["agent", "shell", "--", "echo", "started"]
    first = small.terminal(*words, env={"SSH_AUTH_SOCK": str(socket)})
    first.expect(r"ssh-agent.*\[y/N\]")
    first.send("n\n")
    assert first.wait() == 0
    small.run("stop")
    second = small.terminal(*words, env={"SSH_AUTH_SOCK": str(socket)})
    assert second.wait() == 0 and second.unread == b"started\r\n"
