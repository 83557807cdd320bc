"""In a live share, files that the host runs by itself wait for `apply`."""

import json
import os

from tests.harness.kept import SMALL, shell
from tests.harness.review import GIT, apply, changes, commit, git, refused, sh, tree

RUN = [".envrc", ".vscode/tasks.json", ".claude/settings.json", ".mcp.json", "app/.envrc"]
# What Husky 9's `prepare` script does.
HUSKY = """git config core.hooksPath .husky/_; rm -f .husky/_/husky.sh; mkdir -p .husky/_
    echo '*' >.husky/_/.gitignore; echo runner >.husky/_/h; echo '. h' >.husky/_/pre-commit"""


def run(agentvm, script, *options):
    return agentvm.run(*SMALL, "--workspace", ".", *options, "--", "sh", "-ec", script)


def test_the_guest_sees_its_version_and_the_host_keeps_its_own_until_apply(agentvm):
    sh(agentvm.cwd, "mkdir .vscode .claude app; echo mine | tee .envrc .mcp.json")
    result = run(
        agentvm,
        f"""echo theirs | tee {' '.join(RUN)} plain >/dev/null; sed -i s/theirs/edited/ .envrc
        rm .mcp.json; mkdir -p node_modules/x/.vscode; touch node_modules/x/.vscode/tasks.json""",
    )
    assert b"5 changes are held back" in result.stderr and b".vscode/tasks.json" in result.stderr
    assert sorted(os.listdir(agentvm.cwd)) == [
        ".claude", ".envrc", ".mcp.json", ".vscode", "app", "node_modules", "plain"
    ]  # fmt: skip
    assert sh(agentvm.cwd, "cat .envrc .mcp.json; ls -A app").stdout == b"mine\nmine\n"
    assert (agentvm.cwd / "node_modules/x/.vscode/tasks.json").exists()
    result = run(agentvm, "cat .envrc; ls -A app .vscode; test ! -e .mcp.json")
    assert result.stdout.split() == b"edited .vscode: tasks.json app: .envrc".split()
    assert b"held" not in result.stderr

    assert {path for path, entry in changes(agentvm).items() if entry.get("held")} == set(RUN)
    assert b"-mine\n+edited\n" in agentvm.run("diff").stdout
    agentvm.run("discard", "--", "app", ".mcp.json")
    assert apply(agentvm)["applied"] == [".claude/settings.json", ".envrc", ".vscode/tasks.json"]
    sh(agentvm.cwd, "echo later >>.envrc")
    assert run(agentvm, "cat .envrc .mcp.json; ls -A app").stdout == b"edited\nlater\nmine\n"
    assert b"no change is held back" in agentvm.run("apply", check=False).stderr


def test_sandboxes_on_one_workspace_see_each_others_held_changes(kept):
    sh(kept.cwd, "echo host >.mcp.json; mkdir app")
    for name in "one", "other":
        kept.run("--name", name, *SMALL, "--workspace", ".", "--", "true")
    look = "set +e; find * .[!.]* -type f; cat .envrc; stat -c %a .envrc; cat .mcp.json; :"
    assert shell(kept, "other", look).split() == [b".mcp.json", b"host"]
    for change, seen in [
        ("rm .mcp.json; echo first >.envrc", ".envrc first 644"),
        ("echo second >>.envrc", ".envrc first second 644"),
        ("chmod 600 .envrc", ".envrc first second 600"),
        ("mv .envrc .mcp.json", ".mcp.json first second"),
        ("mv .mcp.json app/.envrc", "app/.envrc"),
        ("rm app/.envrc", ""),
    ]:
        shell(kept, "one", change)
        assert shell(kept, "other", look).decode().split() == seen.split(), change


def test_no_detour_gets_such_a_file_to_the_host(agentvm):
    sh(agentvm.cwd, "mkdir conf; echo mine >conf/env; ln -s conf/env .envrc; echo mine >.mcp.json")
    run(
        agentvm,
        """mkdir x y; echo evil | tee x/tasks.json y/settings.json conf/env evil
        mv x .vscode; ln -s y .claude; ln evil .exrc || :; ln .mcp.json alias || :
        exec 3<.mcp.json; rm .mcp.json; echo evil >/proc/self/fd/3 || :
        chmod 777 /proc/self/fd/3 || :
        echo evil >.ENVRC; test -e .vscode/tasks.json -a -e .claude/settings.json""",
    )
    found = sh(agentvm.cwd, "find . ! -type d | sort; cat .envrc .mcp.json; stat -c %a .mcp.json")
    assert found.stdout.split() == (
        b"./.envrc ./.mcp.json ./conf/env ./evil ./y/settings.json mine mine 644".split()
    )


def test_a_run_does_not_wait_for_someone_who_is_being_asked(agentvm):
    run(agentvm, "echo x >.envrc")
    terminal = agentvm.terminal("apply", "--patch")
    terminal.expect(r"Add this file\? \[y,N.*\] ")
    assert b"2 changes are held back" in run(agentvm, "echo x >.mcp.json").stderr
    terminal.send("y\n")
    assert terminal.wait() == 0 and os.listdir(agentvm.cwd) == [".envrc"]


def test_held_changes_go_along_with_a_directory_that_is_renamed(agentvm):
    sh(agentvm.cwd, "mkdir app; echo mine | tee app/.envrc app/.mcp.json")
    rename = 'python3 -Sc \'import os; os.rename("app", "web")\''
    result = run(agentvm, f"echo more >>app/.envrc; rm app/.mcp.json; {rename}; ls -A; ls -A web")
    assert result.stdout == b"web\n.envrc\n"
    assert apply(agentvm)["applied"] == ["web/.envrc", "web/.mcp.json"]
    assert sh(agentvm.cwd, "cat web/.envrc; ls -A web").stdout == b"mine\nmore\n.envrc\n"


def test_a_pattern_holds_what_it_matches_wherever_its_wildcards_are(agentvm):
    held = ["a.code-workspace", "d/.ENVRC", "d/lefthook-local.yml", "opencode.jsonc"]
    held += ["r", "d/go.sh", "x1", "1.y"]
    free = ["a.code-workspaces", "d/envrc", "lefthook.yaml", "rr", "go.so", "x", "1.z"]
    options = [f"--hold-back={pattern}" for pattern in ["r", "*.s[ah]", "x?", r"?.\y"]]
    run(agentvm, f"mkdir d; touch {' '.join(held + free)}", *options)
    on_host = [path for path in held + free if (agentvm.cwd / path).exists()]
    assert on_host == free
    assert apply(agentvm)["applied"] == sorted(held)


def test_the_table_can_be_extended_and_lifted(agentvm):
    run(agentvm, "echo x | tee Makefile .envrc", "--hold-back", "Makefile", "--no-hold-back")
    assert os.listdir(agentvm.cwd) == [".envrc"]
    assert apply(agentvm)["applied"] == ["Makefile"]


def test_husky_installs_and_a_checkout_leaves_the_hosts_hook(agentvm):
    sh(agentvm.cwd, f"git init -q --template= -b main; {HUSKY}; echo lint >.husky/pre-commit")
    sh(agentvm.cwd, f"git add .; {commit('base')}; git checkout -qb other")
    sh(agentvm.cwd, f"echo test >.husky/pre-commit; {GIT} commit -qam other; git checkout -q main")
    assert b"held" not in run(agentvm, HUSKY).stderr

    result = run(agentvm, "git checkout -q other; git status -s; cat .husky/pre-commit")
    assert result.stdout == b"test\n" and b"1 change is held back" in result.stderr
    assert (agentvm.cwd / ".husky/pre-commit").read_text() == "lint\n"
    assert b"held" not in run(agentvm, "git checkout -q main").stderr
    assert git(agentvm, "status -s") == ""


def test_under_review_husky_installs_in_a_fresh_clone_once_that_has_been_read(agentvm):
    sh(agentvm.cwd, "git init -q --template=")
    run(agentvm, f"{HUSKY}; git config pull.ff only", "--workspace-mode", "review")
    assert agentvm.run("apply", "--", ".git", check=False).returncode == 125
    assert b"+\thooksPath = .husky/_" in agentvm.run("diff").stdout
    agentvm.run("apply")
    assert git(agentvm, "config core.hooksPath").strip() == ".husky/_"
    assert git(agentvm, "config pull.ff").strip() == "only"


def test_a_hook_is_applied_only_once_it_has_been_read(agentvm):
    sh(agentvm.cwd, "git init -q")
    run(agentvm, "echo 'exit 1' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
    agentvm.run("diff", "--stat")
    assert refused(apply(agentvm, "--force")) == [".git/hooks/pre-commit"]
    assert b"+exit 1" in agentvm.run("diff").stdout
    agentvm.run("apply")
    assert os.access(agentvm.cwd / ".git/hooks/pre-commit", os.X_OK)


def test_undo_brings_back_what_was_removed_around_a_held_file(agentvm):
    sh(agentvm.cwd, f"git init -q; {commit('base')}; echo mine | tee .git/hooks/pre-push .envrc")
    before = tree(agentvm.cwd)
    assert run(agentvm, "rm -rf .git .envrc base; ls -A; git init -q; ls -A").stdout == b".git\n"
    assert (agentvm.cwd / ".git/hooks/pre-push").exists()
    assert json.loads(agentvm.run("undo", "--json").stdout)["left"] == []
    assert tree(agentvm.cwd) == before
    assert run(agentvm, "cat .envrc .git/hooks/pre-push").stdout == b"mine\nmine\n"
