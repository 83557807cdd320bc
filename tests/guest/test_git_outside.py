"""A workspace whose repository is outside it: a linked worktree, or a submodule."""

import pytest

from tests.fs.box import FAILS, IDENTITY, on_host
from tests.harness.kept import SMALL

GIT = "git -c protocol.file.allow=always"
COMMIT = "git commit -qm x --allow-empty"


@pytest.fixture
def top(agentvm):
    on_host(
        agentvm.cwd,
        f"""git init -q lib; (cd lib; echo 1 >file; git add file; {COMMIT})
        git init -qb main main; cd main; echo 1 >file; git add file; echo key >untracked
        {GIT} submodule -q add ../lib sub; {COMMIT}""",
    )
    return agentvm.cwd


def in_guest(agentvm, workspace, script, *options):
    command = ["sh", "-ec", IDENTITY + FAILS + script]
    return agentvm.run(*SMALL, "--workspace", workspace, *options, "--", *command)


def test_a_linked_worktree_commits_is_guarded_and_is_undone(agentvm, top):
    on_host(
        top,
        f"""cd main; git worktree add -q ../mine; git worktree add -q ../other
        {GIT} -C ../mine submodule -q update --init""",
    )
    result = in_guest(
        agentvm,
        "mine",
        """echo 2 >file; git commit -qam guest; git -C sub status -s; git status -s
        git worktree add -q inner; git worktree prune 2>/dev/null
        common=$(git rev-parse --git-common-dir); echo 'touch ran' >$common/hooks/pre-commit
        chmod +x $common/hooks/pre-commit; fails git config core.pager x; ls -A $common/..""",
    )
    assert result.stdout == b".git\n"
    assert b"hooks/pre-commit. See" in result.stderr
    script = "git log -1 --format=%s mine; git -C ../mine/inner branch --show-current"
    assert on_host(top / "main", script) == "guest\ninner\n"
    assert on_host(top / "other", "git status -s; git config core.pager || :") == ""
    assert not (top / "main/.git/hooks/pre-commit").exists()

    agentvm.run("undo", "./mine")
    assert on_host(top / "mine", "git status -s; git log --format=%s; cat file") == "x\n1\n"
    agentvm.run("undo", "./mine")
    assert on_host(top / "mine", "git status -suno; git log -1 --format=%s") == "guest\n"


def test_a_submodule_commits(agentvm, top):
    script = "echo 2 >file; git commit -qam guest; git rev-parse --show-toplevel"
    assert in_guest(agentvm, "main/sub", script).stdout == b"/workspace\n"
    assert on_host(top / "main", "git -C sub log -1 --format=%s; git status -suno") == (
        "guest\n M sub\n"
    )


def test_under_review_a_bare_repository_is_read_only_and_shows_no_other_worktree(agentvm, top):
    on_host(
        top,
        """git clone -q --bare main bare.git; cd bare.git
        git worktree add -q mine; git worktree add -q other""",
    )
    script = f"""echo 2 >file; git status -s; fails {COMMIT}
        ls $(git rev-parse --git-common-dir) | grep -e mine -e other -e HEAD"""
    result = in_guest(agentvm, "bare.git/mine", script, "--workspace-mode", "review")
    assert result.stdout == b" M file\nHEAD\n"
    assert on_host(top / "bare.git/mine", "git status -s; git rev-list --count HEAD") == "1\n"
