"""Bad input to `agent`, `work` and `pr`: one line with the next step, and nothing half-made."""

import pytest

from tests.agents.parts import clone, describe_runner, git, settle_in
from tests.harness.kept import refusal


def stored(agentvm):
    paths = [path for kind in ("state", "data") for path in (agentvm.home / kind).glob("*/*")]
    return {path for path in paths if path.suffix != ".lock"}


@pytest.fixture
def user(agentvm):
    settle_in(agentvm)
    before = stored(agentvm)
    yield agentvm
    assert stored(agentvm) == before


def is_untouched(repository):
    return (
        git(repository, "branch", "--format=%(refname:short)") == "main"
        and not (repository / ".git/worktrees").exists()
    )


@pytest.mark.parametrize("name", ["clod", "../agentvm", "x" * 17, ""])
def test_an_unknown_runner_gets_the_choices(user, name):
    describe_runner(user, "mine", "command = true\n")
    choices = "claude, codex, gemini, opencode, pi, shell, mine, or describe"
    assert choices in refusal(user, "agent", name)


def test_agent_needs_a_runner(user):
    assert "needs a runner" in refusal(user, "agent")


@pytest.mark.parametrize("runner", ["claude", "codex", "opencode", "pi"])
def test_a_missing_credential_is_noticed_before_anything_is_installed(user, runner):
    said = refusal(user, "agent", runner, env={"ANTHROPIC_API_KEY": ""})
    assert f"`agentvm-kvm agent login {runner}` or set " in said


@pytest.mark.parametrize(
    "text, cause",
    [
        ("command = a\ncomand = b", "line 2: unknown key 'comand'"),
        ("state = ../.ssh", "is not a plain path within the home"),
        ("settings = /etc/shadow", "is not a plain path within the home"),
        ("package = a'; reboot '", "is not the name of an npm package"),
        ("credential = KEY", "is not NAME@HOST"),
        ("base-url = KEY@https://a.test", "is not NAME@VARIABLE"),
        ("login-token = a@a.test http://a.test/token", "is not ENTRY@HOST"),
        ("allow = a b", "line 1: allow"),
        ("login = true", "needs a login-file"),
        ("just words", "expected `key = value`"),
    ],
)
def test_a_mistake_in_a_runner_is_named(user, text, cause):
    describe_runner(user, "mine", text)
    assert cause in refusal(user, "agent", "mine")


@pytest.mark.parametrize(
    "words, cause",
    [
        (["shell", "--resume"], "nothing to resume"),
        (["shell", "--update"], "nothing to update"),
        (["login", "shell"], "has no login"),
        (["login", "claude", "--workspace", "."], "does not take --workspace"),
        (["shell", "--ssh-agent"], "SSH_AUTH_SOCK"),
    ],
)
def test_what_a_runner_cannot_do_is_refused(user, words, cause):
    assert cause in refusal(user, "agent", *words)


def test_a_project_cannot_choose_the_runner_without_approval(user):
    (user.cwd / "agentvm.conf").write_text("agent = claude\n")
    assert "sets agent, and is not approved" in refusal(user)


def test_a_missing_repository_undoes_the_others(user):
    good = clone(user.cwd, "good")
    assert "absent is not a git repository" in refusal(user, "work", "T-1", "good", "absent")
    assert is_untouched(good)


def test_a_branch_that_is_checked_out_elsewhere_is_located(user):
    free, busy = clone(user.cwd, "free"), clone(user.cwd, "busy")
    git(busy, "switch", "-qc", "T-1")
    assert f"T-1 is checked out in {busy}: switch" in refusal(user, "work", "T-1", "free", "busy")
    assert is_untouched(free)
    assert git(busy, "branch", "--show-current") == "T-1"


@pytest.mark.parametrize(
    "words, cause",
    [
        (["T-1", "app", "--base", "nowhere"], "has no commit 'nowhere'"),
        (["T-1", "app", "--base=--output=planted"], "has no commit '--output=planted'"),
        (["T-1", "app", "--agent", "clod"], "no runner 'clod'"),
        (["T-1", "app", "--agent", "claude"], "has no credential"),
        (["T-1", "app", "--image", "sha256:" + "0" * 64], "not in the store"),
        (["T-1", "app", "--workspace", "."], "its own directory"),
        (["T-1", "app", "--workspace-mode", "review"], "--workspace-mode live"),
        (["T-1"], "name its repositories"),
        (["$(); *", "app"], "no branch can be named"),
        (["HEAD", "app"], "no branch can be named"),
        (["x" * 201, "app"], "at most 200 bytes"),
        (["main/below", "app"], "refs/heads/main"),
    ],
)
def test_a_ticket_that_cannot_begin_leaves_no_trace(user, words, cause):
    app = clone(user.cwd, "app")
    assert cause in refusal(user, "work", *words)
    assert is_untouched(app)


def test_a_repository_needs_a_commit(user):
    git(user.cwd, "init", "-q", "empty")
    assert "no commit to start from" in refusal(user, "work", "T-1", "empty")


def test_a_ticket_has_at_most_16_repositories(user):
    apps = [clone(user.cwd, f"app{number}") for number in range(17)]
    assert "at most 16 repositories" in refusal(user, "work", "T-1", *apps)
    assert all(map(is_untouched, apps))


def test_pr_needs_a_ticket(user):
    assert "other is not a ticket" in refusal(user, "pr", "other")
