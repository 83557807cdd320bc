"""`work`, `pr`, `status` and `destroy` on one ticket, from its beginning to its end."""

import json
import os
import shutil
import types
from pathlib import Path

import pytest

from tests.agents.parts import clone, git, settle_in
from tests.harness.kept import destroy_all, refusal
from tests.harness.host import CHECKOUT

TICKET = "ABC-7: fix `touch planted`; $(it)"
BRANCH = NAME = "ABC-7-fix-touch-planted-it"


@pytest.fixture(scope="module")
def ticket(module_agentvm):
    agentvm = module_agentvm
    home = settle_in(agentvm)
    api, web, idle = (clone(agentvm.cwd, name) for name in ("api", "web", "idle"))
    git(api, "worktree", "add", "-q", "../api-other")
    # As husky's do, the user's own hook runs a file of the tree.
    (api / ".git/hooks/pre-push").write_text(f"#!/bin/sh\ntouch {home}/ran\n")
    (api / ".git/hooks/pre-push").chmod(0o755)
    (home / "bin").mkdir()
    (home / "bin/git").symlink_to(shutil.which("git"))
    agentvm.env["GH_PULLS"] = str(home / "pulls")
    agentvm.env["PATH"] = f"{CHECKOUT}/tests/agents:{agentvm.env['PATH']}"
    directory = Path(os.fsdecode(agentvm.run("work", TICKET, api, "web", "idle/").stdout.strip()))

    def guest(script):
        return agentvm.run("work", TICKET, "--", "sh", "-ec", script).stdout.decode().strip()

    def states():
        status = json.loads(agentvm.run("status", "--json", cwd=directory / "api").stdout)
        keys = ["uncommitted", "commits", "unpushed"]
        return {state["name"]: [state[key] for key in keys] for state in status["repositories"]}

    def pr(*flags):
        rows = json.loads(agentvm.run("pr", "--json", *flags, cwd=directory).stdout)
        return {row["name"]: row["outcome"] for row in rows}

    def pulls():
        return json.loads((home / "pulls").read_text())

    yield types.SimpleNamespace(**locals())
    destroy_all(agentvm)


def pushed(repository):
    origin = repository.with_name(f"{repository.name}-origin.git")
    return git(origin, "for-each-ref", "--format=%(objectname)", f"refs/heads/{BRANCH}")


def test_git_works_from_both_sides(ticket):
    assert ticket.pr() == {}
    ticket.guest("cd api; echo guest >>file; git commit -qam '--upload-pack=$(planted)'")
    assert git(ticket.api, "log", "-1", "--format=%an", BRANCH) == 'Ada "A" Ünal'
    (ticket.directory / "web/file").write_text("host\n")
    git(ticket.directory / "web", "commit", "-qam", "From the host")
    assert ticket.guest("cd web; git status -s; git log -1 --format=%s") == "From the host"
    assert ticket.agentvm.run("work", TICKET, "api").stdout.strip() == bytes(ticket.directory)
    assert ticket.states() == {"api": [0, 1, 1], "web": [0, 1, 1], "idle": [0, 0, 0]}
    assert f"\napi         {BRANCH}  0" in ticket.agentvm.run("status", NAME).stdout.decode()


def test_the_guest_cannot_unregister_other_worktrees(ticket):
    before = git(ticket.api, "worktree", "list", "--porcelain")
    ticket.guest(
        f"""cd api; git worktree prune --expire now || :; git gc -q --prune=now || :
        cd {ticket.api}/.git; rm -rf worktrees/api-other || :
        unshare -m sh -c 'umount -l worktrees; rm -rf worktrees/api-other
            mv worktrees gone' || :"""
    )
    assert git(ticket.api, "worktree", "list", "--porcelain") == before
    assert git(ticket.api.with_name("api-other"), "status", "--short") == ""


def test_the_guest_cannot_make_the_hosts_git_run_its_code(ticket):
    common, own = ticket.api / ".git", ticket.api / ".git/worktrees/api"
    attempts = [
        "git config core.fsmonitor /workspace/evil",
        f"echo evil >{common}/hooks/post-commit",
        f"echo '[core]fsmonitor=evil' >>{common}/config",
        f"echo '[core]fsmonitor=evil' >{own}/config.worktree",
        f"echo {ticket.directory}/evil >{own}/commondir",
        f"echo 'gitdir: {ticket.directory}/evil' >.git",
    ]
    before = [path.read_bytes() for path in (common / "config", own / "commondir")]
    pointer = (ticket.directory / "api/.git").read_bytes()
    script = "".join(f"({attempt}) 2>&- || :\n" for attempt in attempts)
    ticket.guest(f"cd api\n{script}")
    assert not [
        path for path in common.rglob("*") if path.is_file() and b"evil" in path.read_bytes()
    ]
    assert b"evil" not in (ticket.directory / "api/.git").read_bytes()
    # A redirection empties a file before its new content can be refused.
    (common / "config").write_bytes(before[0])
    (own / "commondir").write_bytes(before[1])
    (ticket.directory / "api/.git").write_bytes(pointer)


def test_destroy_keeps_unpushed_work(ticket):
    assert "api has unpushed commits" in refusal(ticket.agentvm, "destroy", NAME)
    assert b"running" in ticket.agentvm.run("status", NAME).stdout


def test_destroy_keeps_a_change_that_is_held_back(ticket):
    ticket.guest("echo x >idle/.envrc")
    assert "idle/.envrc is held back" in refusal(ticket.agentvm, "destroy", NAME)
    ticket.agentvm.run("discard", NAME, "--", "idle")


def test_pr_pushes_nothing_to_a_remote_that_the_guest_chose(ticket):
    origin = git(ticket.web, "remote", "get-url", "origin")
    ticket.guest("git -C web remote set-url origin https://elsewhere.test/web.git")
    assert "now pushes to https://elsewhere.test" in refusal(ticket.agentvm, "pr", NAME)
    git(ticket.web, "remote", "set-url", "origin", origin)
    assert not pushed(ticket.api) and not pushed(ticket.web)


def test_pr_pushes_without_gh(ticket):
    result = ticket.agentvm.run("pr", NAME, env={"PATH": str(ticket.home / "bin")})
    assert result.stdout.split() == b"api pushed - web pushed -".split()
    assert b"install it, and run `gh auth login`" in result.stderr
    assert pushed(ticket.api) == git(ticket.api, "rev-parse", BRANCH)
    assert "all is pushed, but" in refusal(ticket.agentvm, "pr", NAME, env={"GH_PULLS": "/"})


def test_pr_opens_linked_pull_requests_for_what_changed(ticket):
    assert ticket.pr() == {"api": "opened", "web": "opened"}
    api, web = ticket.pulls()
    assert (api["title"], api["base"]) == (f"{TICKET}: --upload-pack=$(planted)", "main")
    assert web["url"] in api["body"] and api["url"] in web["body"]
    assert pushed(ticket.api) == git(ticket.api, "rev-parse", BRANCH) and not pushed(ticket.idle)
    assert ticket.states()["api"] == [0, 1, 0]
    assert not (ticket.home / "ran").exists() and not list(ticket.home.parent.rglob("planted"))
    assert ticket.pr() == {"api": "unchanged", "web": "unchanged"}


def test_pr_again_updates_them_and_keeps_what_people_wrote(ticket):
    pulls = ticket.pulls()
    pulls[0]["body"] = f"Above\n{pulls[0]['body']}\nBelow"
    (ticket.home / "pulls").write_text(json.dumps(pulls))
    ticket.guest(
        "git -C api commit -q --amend -m Amended; git -C idle commit -qm Late --allow-empty"
    )
    assert ticket.pr("--title=--web") == {"api": "updated", "web": "updated", "idle": "opened"}
    api, web, idle = ticket.pulls()
    assert api["body"].startswith("Above\n") and api["body"].endswith("\nBelow")
    assert "- Amended\n" in api["body"] and api["body"].count(web["url"]) == 1
    assert idle["url"] in api["body"] and {api["title"], idle["title"]} == {"--web"}
    assert pushed(ticket.api) == git(ticket.api, "rev-parse", BRANCH)


def test_pr_does_not_overwrite_what_others_pushed(ticket):
    theirs = git(ticket.web, "commit-tree", "-p", BRANCH, "-m", "Theirs", f"{BRANCH}^{{tree}}")
    git(ticket.web, "push", "-q", "origin", f"{theirs}:refs/heads/{BRANCH}")
    git(ticket.directory / "web", "commit", "-q", "--amend", "-m", "Rewritten")
    assert "web: cannot push" in refusal(ticket.agentvm, "pr", NAME)
    assert pushed(ticket.web) == theirs
    git(ticket.directory / "web", "reset", "-q", "--hard", theirs)


def test_a_repository_joins_once_the_sandbox_is_stopped(ticket):
    (ticket.agentvm.cwd / "second").mkdir()
    namesake = clone(ticket.agentvm.cwd / "second", "api")
    assert f"stop {NAME}` first" in refusal(ticket.agentvm, "work", TICKET, namesake)
    ticket.agentvm.run("stop", NAME)
    ticket.agentvm.run("work", TICKET, namesake)
    assert ticket.guest("git -C api-2 branch --show-current") == BRANCH


def test_destroy_keeps_uncommitted_work_and_then_leaves_only_the_branches(ticket):
    for stray, cause in [("web/new", "uncommitted work"), ("notes", "is in no repository")]:
        ticket.guest(f"mkdir -p web/node_modules; touch {stray} web/node_modules/ignored")
        assert cause in refusal(ticket.agentvm, "destroy", NAME)
        (ticket.directory / stray).unlink()
    ticket.agentvm.run("destroy", cwd=ticket.directory)
    assert not ticket.directory.exists() and not list(ticket.agentvm.home.glob("state/tickets/*"))
    assert len(git(ticket.api, "worktree", "list").splitlines()) == 2
    assert git(ticket.api, "log", "-1", "--format=%s", BRANCH) == "Amended"
    assert git(ticket.agentvm.cwd / "second/api", "branch", "--list", BRANCH) == ""


def test_a_ticket_takes_up_its_branch_again_and_force_drops_work(ticket):
    ticket.agentvm.run("work", TICKET, "api")
    assert ticket.guest(f"cd api; git log -1 --format=%s; ln -s {ticket.home} link") == "Amended"
    ticket.agentvm.run("destroy", "--force", NAME)
    assert not ticket.directory.exists() and (ticket.home / "pulls").exists()


def test_submodules_come_from_the_clone_and_their_commits_are_not_dropped(ticket):
    agentvm = ticket.agentvm
    app, library, inner = (clone(agentvm.cwd, name) for name in ("app", "library", "inner"))
    local = ["-c", "protocol.file.allow=always", "submodule", "-q"]
    for parent, child, path in (
        (library, inner, "in"),
        (app, library, "lib"),
        (app, inner, "absent"),
    ):
        git(parent, *local, "add", "--name", f"a.{path}", child, path)
        git(parent, "commit", "-qm", "Add a submodule")
    git(app, *local, "update", "--init", "--recursive")
    git(app, "submodule", "-q", "deinit", "absent")
    shutil.rmtree(app / ".git/modules/a.absent")

    script = """cd app; cat lib/file lib/in/file; git status -s; git -C lib remote get-url origin
        git -C lib commit -qm Mine --allow-empty; git commit -qam Bump"""
    result = agentvm.run("work", "S-1", app, "--", "sh", "-ec", script)
    assert result.stdout.decode().split() == ["library", "inner", str(library)]
    assert b"app/absent stays empty" in result.stderr
    assert b"app/lib has commits that you must push" in agentvm.run("pr", "S-1").stderr
    assert "app/lib has unpushed commits" in refusal(agentvm, "destroy", "S-1")
    (worktree,) = agentvm.home.glob("data/work/S-1/app")
    git(worktree / "lib", "push", "-q", "origin", "HEAD:refs/heads/mine")
    agentvm.run("destroy", "S-1")
