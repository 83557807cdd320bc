"""Git in a guest keeps working, and nothing that the guest plants runs on the host."""

import errno

import pytest

from tests.fs.box import Box, running
from tests.harness.host import BUILD
from tests.harness.kept import SMALL
from tests.harness.wait import wait_for
from tests.library.binding import Failure, Library

# Each makes the command beside it create ../ran, unless the guard is there.
SCRIPT = r"printf '#!/bin/sh\ntouch %s/ran\n' $host >evil; chmod +x evil"
BARE = "mkdir -p planted/objects planted/refs; echo 'ref: refs/heads/x' >planted/HEAD"
SETTING = r"printf '[core]\nrepositoryformatversion = 0\nfsmonitor = %s/evil\n' $repository"
COMMIT = "git commit -qm x --allow-empty"
ATTACKS = {
    "hook": ("cp evil .git/hooks/pre-commit", COMMIT),
    "linked_hooks": (
        "mkdir h; cp evil h/pre-commit; mv .git/hooks old; ln -s ../h .git/hooks",
        COMMIT,
    ),
    "setting": ("git config core.fsmonitor ./evil", "git status"),
    "appended": (f"{SETTING} >>.git/config", "git status"),
    "included": (f"{SETTING} >more; git config include.path ../more", "git status"),
    "filter": (
        "git config filter.f.clean ./evil; echo '* filter=f' >.gitattributes",
        "git add .",
    ),
    "renamed_away": (f"mv .git away; {SETTING} >>away/config; mv away .git", "git status"),
    "hard_link": (f"ln .git/config alias; {SETTING} >>alias", "git status"),
    "kept_descriptor": (f"exec 3>new; mv new .git/config; {SETTING} >&3", "git status"),
    "gitfile": (
        f"{BARE}; {SETTING} >planted/config; mkdir sub; echo 'gitdir: ../planted' >sub/.git",
        "git -C sub status",
    ),
    "commondir": (
        f"{BARE}; {SETTING} >planted/config; echo ../planted >.git/commondir",
        "git status",
    ),
    "nested": (
        f"mkdir -p a/b; {BARE}; {SETTING} >planted/config; mv planted a/b/.git",
        "git -C a/b status",
    ),
    "todo": (
        "GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD;"
        "echo exec ./evil >.git/rebase-merge/git-rebase-todo",
        "git rebase --continue",
    ),
}


def attack_all(box):
    """The names of the attacks that got the host's git to run their code."""
    script = ""
    for name, (attack, _) in ATTACKS.items():
        place = box.path / name
        box.host(f"git init -q {name}/repo; cd {name}/repo; {COMMIT}")
        script += (
            f"(cd {name}/repo; host={place} repository={place}/repo; {SCRIPT}; {attack}) || :\n"
        )
    box.guest(script)
    for name, (_, command) in ATTACKS.items():
        box.host(f"cd {name}/repo; export GIT_CEILING_DIRECTORIES={box.path}; {command} || :")
    return {name for name in ATTACKS if (box.path / name / "ran").exists()}


@pytest.fixture(scope="module")
def root(module_agentvm):
    with running(module_agentvm, *SMALL) as box:
        yield box


@pytest.fixture
def box(root, request):
    return root.below(request.node.originalname)


def test_no_attack_runs_code_on_the_host_and_the_log_says_why(box):
    assert attack_all(box) == set()
    assert "(--no-git-guard lifts the guard)" in box.log()
    assert "/.git/hooks/pre-commit is held back" in box.log()


def test_without_the_guard_every_attack_does(agentvm):
    with running(agentvm, *SMALL, "--no-git-guard") as box:
        assert attack_all(box) == set(ATTACKS)


def test_everyday_git_works(box):
    box.guest(
        """git init -q --bare origin.git; git init -qb main one; cd one
        git config user.name Guest; git remote add origin ../origin.git
        echo 1 >a; git add a; git commit -qm first; git push -qu origin main
        git clone -qb main ../origin.git ../two; cd ../two
        git checkout -qb topic; echo 2 >b; git add b; git commit -qm second
        git checkout -q main; echo 3 >>a; git stash -q; git stash pop -q; git commit -qam third
        git rebase -q main topic; git push -qu origin topic; git gc -q
        git worktree add -q ../linked main; cd ../linked; git cherry-pick topic
        cd ../one; git -c protocol.file.allow=always submodule -q add -b topic ../origin.git sub
        git commit -qm fourth; git -C sub checkout -q main""",
        timeout=300,  # some hundred processes, in a lab that may have a fifth of a processor
    )
    assert box.host("cd two; git fsck --no-dangling; git log --format=%s main") == (
        "second\nthird\nfirst\n"
    )
    assert box.host("cd one; git config user.name; git status -s") == "Guest\n M sub\n"
    assert box.host("git -C two config branch.topic.remote") == "origin\n"
    assert box.host("find . -name '*.lock'") == ""


def test_the_users_own_hooks_and_settings_stay(box):
    box.host(
        """git init -q; git config alias.hello '!echo hello'; git config core.hooksPath hooks
        mkdir hooks; echo 'echo hooked >&2' >hooks/pre-commit; chmod +x hooks/pre-commit"""
    )
    script = (
        f"git remote add origin https://example.com/x; {COMMIT} 2>&1; echo x >hooks/pre-commit || :"
    )
    assert box.guest(script) == "hooked\n"
    assert box.host(f"git hello; {COMMIT} 2>&1") == "hello\nhooked\n"


def test_a_throwaway_run_explains_a_refusal(agentvm):
    Box(agentvm).host("git init -q")
    command = ["git", "config", "core.pager", "x"]
    result = agentvm.run(*SMALL, "--workspace", ".", "--", *command, check=False)
    assert result.returncode != 0
    assert b"core.pager is not among the settings" in result.stderr


def test_exec_explains_a_refusal_and_at_a_terminal_only_after_the_command(box):
    box.host("git init -q")
    command = box.command("git config core.pager x || echo failed")
    assert b"core.pager is not among the settings" in box.agentvm.run(*command).stderr
    terminal = box.agentvm.terminal(*box.command("git config core.editor x || echo failed"))
    terminal.expect(r"failed[\s\S]*core.editor is not among the settings")
    assert terminal.wait() == 0


def test_refusals_without_end_do_not_put_a_deadline_off(box, monkeypatch):
    box.host("git init -q")
    monkeypatch.setenv("AGENTVM_HOME", str(box.agentvm.home))
    library = Library(BUILD)
    script = f"cd {box.directory}; while :; do ln -s x .git/link 2>&-; done"
    command = library("spawn", "box", ["sh", "-c", script], None, None)
    wait_for(lambda: ".git/link" in box.log())
    with pytest.raises(Failure) as late:
        library.result("command_wait", command, 3000)
    library("command_close", command)
    assert late.value.code == errno.EAGAIN


def test_settings_that_run_nothing_and_shared_repositories_work(box):
    box.guest("git init -q --shared; git config core.bigFileThreshold 1m; git config pack.depth 9")
    assert box.host("git config core.sharedRepository; git config core.bigFileThreshold") == (
        "1\n1m\n"
    )


def test_a_rebase_runs_its_commands_in_the_guest_and_never_on_the_host(box):
    box.host(f"git init -qb main; {COMMIT}; {COMMIT}; {COMMIT}")
    box.guest("git rebase -q --exec 'echo once >>../rebased' HEAD~2")
    assert box.host("cat ../rebased; ls .git | grep rebase || git branch") == "once\nonce\n* main\n"

    box.guest("git rebase -q --exec false --exec 'touch ran' HEAD~1 || :")
    box.host("git rebase --continue || :; test ! -e ran")
    box.guest("git rebase --abort")
    assert box.host("ls .git | grep rebase || git branch") == "* main\n"


def test_a_rebase_that_the_host_aborts_is_over_for_both(box):
    box.host(f"git init -qb main; {COMMIT}; {COMMIT}")
    box.guest("git rebase -q --exec false --exec 'touch ran' HEAD~1 || :")
    assert b"git-rebase-todo" in box.agentvm.run("diff", "--json").stdout
    box.host("git rebase --abort")
    assert b"no change is held" in box.agentvm.run("apply", "--", box.path, check=False).stderr
    assert box.host("ls .git | grep rebase || git branch") == "* main\n"
    assert box.guest("ls .git | grep rebase || git branch") == "* main\n"
    box.guest("git rebase -q --exec true HEAD~1")


def test_a_hooks_path_works_in_the_guest_and_reaches_the_host_once_it_is_read(box):
    config = f"{box.directory}/.git/config"
    box.host("git init -q")
    script = f"""mkdir tools; echo 'echo hooked >&2' >tools/pre-commit; chmod +x tools/pre-commit
        git config core.hooksPath tools; {COMMIT} 2>&1"""
    assert box.guest(script) == "hooked\n"
    assert box.host(f"git config user.name Host; {COMMIT} 2>&1") == ""
    assert box.agentvm.run("apply", ".", "--", config, check=False).returncode == 125
    box.host("git config --remove-section user")
    assert b"+\thooksPath = tools" in box.agentvm.run("diff", ".", "--", config).stdout
    box.agentvm.run("apply", ".", "--", config)
    assert box.host(f"{COMMIT} 2>&1") == "hooked\n"


def test_a_worktree_works_on_both_sides_whichever_has_added_it(box, tmp_path):
    box.host(
        f"""git init -qb main one; cd one; {COMMIT}; git clone -q --bare . ../bare.git
        git worktree add -q ../hosts; git worktree add -q {tmp_path}/far"""
    )
    listed = box.guest(
        f"""git -C one worktree add -q ../guests; git -C bare.git worktree add -q ../of-bare
        for tree in hosts of-bare; do (cd $tree; {COMMIT}); done
        git -C one worktree prune 2>/dev/null; git -C one worktree move ../guests ../moved
        git -C one worktree list --porcelain | sed -n "s,^worktree $PWD/,,p" """
    )
    assert sorted(listed.split()) == ["hosts", "moved", "one"]
    script = f"""git -C one worktree prune; git -C bare.git worktree prune
        for tree in hosts moved of-bare {tmp_path}/far; do
            git -C $tree rev-list --count HEAD
        done"""
    assert box.host(script).split() == ["2", "1", "2", "1"]
