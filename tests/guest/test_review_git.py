"""Review mode in a repository that the host goes on using."""

import pytest

from tests.harness.review import GIT, apply, changes, commit, git, refused, review, sh, tree


@pytest.mark.parametrize("afterwards", ["true", "git gc -q"])
def test_commits_on_both_sides_are_all_kept(agentvm, afterwards):
    sh(agentvm.cwd, f"git init -q --template= -b main; {commit('base')}; git branch side")
    files = "mkdir {0}; for i in $(seq 40); do echo {0}$i >{0}/$i; done; git add {0}; "
    review(agentvm, f"{files.format('g')}{commit('guest')}; git branch -qD side; {afterwards}")
    sh(agentvm.cwd, files.format("h") + commit("host"))
    state = "git reflog main; git reflog; git rev-parse main side; git ls-files -s"
    before = sh(agentvm.cwd, state).stdout
    told = agentvm.run("apply", "--force").stderr.decode()
    assert sh(agentvm.cwd, f"git fsck --no-dangling; {state}").stdout == before
    (landed,) = git(agentvm, "for-each-ref --format='%(refname)' refs/agentvm").split()
    assert landed in told and git(agentvm, f"log --format=%s {landed}") == "guest\nbase"


def test_a_branch_goes_forward_past_a_hosts_git_status_and_never_back(agentvm):
    sh(agentvm.cwd, f"git init -q --template= -b main; {commit('base')}")
    review(agentvm, f"{commit('one')}; git checkout -qb topic; {commit('two')}")
    sh(agentvm.cwd, "touch -d yesterday base; git status")
    assert not any(entry["conflict"] for entry in changes(agentvm).values())
    agentvm.run("apply")
    assert git(agentvm, "status -sb") == "## topic"
    assert git(agentvm, "log --format=%s main") == "one\nbase"
    assert "commit: two" in git(agentvm, "reflog")

    review(agentvm, "git reset -q --hard HEAD~; git reflog expire --expire=all --all")
    agentvm.run("apply", "--force")
    assert git(agentvm, "log -1 --format=%s") == "two" and "commit: two" in git(agentvm, "reflog")


def test_what_the_host_has_staged_and_a_removed_repository_stay(agentvm):
    sh(agentvm.cwd, f"git init -q --template= -b main; {commit('base')}")
    review(agentvm, commit("guest"))
    sh(agentvm.cwd, "echo staged >base; git add base; echo later >base")
    assert "refs/agentvm/" in apply(agentvm)["notes"][0]
    assert git(agentvm, "show :base") == "staged"
    before = tree(agentvm.cwd)
    review(agentvm, "rm -rf .git")
    agentvm.run("apply", "--force")
    assert tree(agentvm.cwd) == before


def test_a_linked_worktree_and_a_detached_head_lose_no_commit(agentvm):
    sh(agentvm.cwd, f"git init -q --template= -b main; {commit('base')}; git worktree add -q tree")
    sh(agentvm.cwd, f"git checkout -q --detach; {commit('loose')}")
    inside = "export GIT_DIR=$PWD/.git/worktrees/tree; cd tree"
    review(agentvm, f"git checkout -q main; {inside}; {commit('linked')}")
    assert "HEAD stays" in apply(agentvm)["notes"][0]
    assert git(agentvm, "log -1 --format=%s") == "loose"
    assert git(agentvm, "log -1 --format=%s tree --") == "linked"
    assert git(agentvm, "-C tree status -s") == ""


def test_gits_lock_holds_an_apply_back_and_the_next_finishes(agentvm):
    sh(agentvm.cwd, f"git init -q --template= -b main; {commit('base')}")
    review(agentvm, commit("guest"))
    sh(agentvm.cwd, "git status; touch .git/refs/heads/main.lock")
    assert ".git/refs/heads/main" in refused(apply(agentvm, "--force"))
    (agentvm.cwd / ".git/refs/heads/main.lock").unlink()
    agentvm.run("apply")
    assert git(agentvm, "status -s") == "" and "commit: guest" in git(agentvm, "reflog main")


@pytest.mark.parametrize("before", ["true", "git pack-refs --all"])
def test_the_guests_commit_does_not_take_back_the_hosts(agentvm, before):
    sh(agentvm.cwd, f"git init -q --template= -b main; {commit('base')}; {before}")
    review(agentvm, "echo guest >>base; git add base")
    sh(agentvm.cwd, commit("host"))
    review(agentvm, f"{GIT} commit -qam guest")
    agentvm.run("apply")
    (landed,) = git(agentvm, "for-each-ref --format='%(refname)' refs/agentvm").split()
    assert git(agentvm, f"show --format= --name-status {landed}") == "M\tbase"
    assert git(agentvm, "ls-tree --name-only main") == "base\nhost"


def test_a_guest_that_has_only_looked_follows_the_hosts_commits(agentvm):
    sh(agentvm.cwd, f"git init -q --template= -b main; {commit('base')}")
    review(agentvm, "git status")
    assert changes(agentvm) == {}
    sh(agentvm.cwd, commit("host"))
    review(agentvm, "git mv base moved")
    review(agentvm, f"{GIT} commit -qm guest")
    assert ".git/refs/heads/main" in refused(apply(agentvm))
    agentvm.run("diff")
    agentvm.run("apply")
    assert git(agentvm, "log --format=%s") == "guest\nhost\nbase"
    assert git(agentvm, "status -s") == ""


def test_diff_shows_commits_and_only_counts_what_the_host_ignores(agentvm):
    sh(
        agentvm.cwd,
        "git init -q --template= -b main; printf 'out/\\n.envrc\\n*.gen\\n' >.gitignore",
    )
    sh(agentvm.cwd, f"touch kept.gen; git add -f .; {commit('base')}")
    review(
        agentvm,
        f"""{commit('second')}; mkdir out; echo built | tee out/a out/b kept.gen
        echo run >.envrc; echo sly >sly; echo sly >>.gitignore""",
    )
    result = agentvm.run("diff")
    assert result.stdout.startswith(b"commit on main: ") and b" second\ndiff" in result.stdout
    assert [b"b/" + name in result.stdout for name in (b".envrc", b"sly", b"kept.gen")] == [
        True
    ] * 3
    assert b"out/a" not in result.stdout and b"2 files that git ignores, in out/" in result.stderr
    assert b"+built" in agentvm.run("diff", "--", "out").stdout
    assert b" second\n" in agentvm.run("diff", "--stat").stdout
    agentvm.run("apply")
    assert (agentvm.cwd / "out/b").exists()


def test_what_a_commit_or_the_index_holds_beside_the_files_is_named(agentvm):
    sh(agentvm.cwd, f"git init -q --template= -b main; {commit('base')}")
    review(
        agentvm,
        f"""{commit('open')}; {commit('.envrc')}; rm .envrc
        git remote add origin https://a.example/x
        echo sly >>base; git add base; git show HEAD:base >base""",
    )
    result = agentvm.run("diff")
    assert [line for line in result.stdout.splitlines() if line.startswith(b"other")] == [
        b"other content in .git/index: base",
        b"other content in .git/refs/heads/main: .envrc",
    ]
    assert b"+.envrc" in agentvm.run("diff", "--", ".git/refs/heads/main").stdout
    assert b"diff -- .git/config" in result.stderr
    assert b"+\turl = https://a.example/x" in agentvm.run("diff", "--", ".git/config").stdout


def test_a_commit_made_over_the_files_of_another_branch_lands_aside(agentvm):
    sh(agentvm.cwd, f"git init -q --template= -b main; {commit('base')}; git branch dev")
    sh(agentvm.cwd, commit("important"))
    review(agentvm, commit("one"))
    sh(agentvm.cwd, "git checkout -q dev")
    review(agentvm, f"{GIT} commit -qam two")
    assert "refs/agentvm/heads/main" in apply(agentvm)["notes"][0]
    assert git(agentvm, "log -1 --format=%s main") == "important"


def test_a_submodule_that_the_guest_added_works_on_the_host(agentvm):
    sh(agentvm.cwd, f"git init -q -b main lib; cd lib; {commit('lib')}")
    sh(agentvm.cwd, "git init -q --template= -b main; echo /lib >.gitignore; git add .")
    sh(agentvm.cwd, commit("base"))
    add = "git -c protocol.file.allow=always submodule -q add /workspace/lib sub"
    review(agentvm, f"{add}; {GIT} commit -qm sub")
    agentvm.run("apply")
    assert (git(agentvm, "status -s"), git(agentvm, "-C sub log --format=%s")) == ("", "lib")
