"""A session of someone who knows Docker."""

import subprocess

import pytest

from tests.agents.parts import busybox_root, git, settle_in
from tests.harness.checks import assert_nothing_is_left, start_waiting
from tests.harness.kept import SMALL, names, refusal, shell, status
from tests.harness.wait import wait_for
from tests.images.make import Layout, busybox, tar


@pytest.fixture
def image(kept):
    layout = Layout(kept.cwd / "layout")
    config = {"Entrypoint": ["/bin/busybox", "echo", "entered"], "Cmd": ["by", "default"]}
    layout.tag(layout.image([tar(*busybox())], config=config))
    kept.run("import", layout.path, "tiny")
    return "tiny"


def test_run_takes_an_image_and_a_command_and_rm_leaves_nothing(kept, image):
    assert kept.run("run", "-i", "--rm", *SMALL, image).stdout == b"entered by default\n"
    terminal = kept.terminal("run", "-it", "--rm", "--name", "box", *SMALL, image, "ls", "-l")
    terminal.expect("entered ls -l")
    assert terminal.wait() == 0
    assert_nothing_is_left(kept)


def test_a_detached_run_of_an_image_is_what_a_restart_runs_again(kept, image):
    kept.run("run", "-d", "--name", "box", *SMALL, image, "once more")
    wait_for(lambda: b"entered once more" in kept.run("logs", "box").stdout)
    kept.run("restart", "box")
    wait_for(lambda: kept.run("logs", "box").stdout.count(b"entered once more") == 2)


def test_a_kept_sandbox_is_listed_killed_restarted_and_removed(kept):
    kept.run("run", "--name", "box", *SMALL, "-p", "7300-7302:80-82", "--", "true")
    assert b" 127.0.0.1:7300-7302->80-82/tcp " in kept.run("ps").stdout
    assert "7300" in refusal(kept, "forward", "add", "--name", "box", "7298-7300")
    kept.run("forward", "rm", "--name", "box", "7300-7301")
    assert kept.run("port", "box").stdout.split()[3:] == [
        b"127.0.0.1:7302",
        b"localhost:82",
        b"tcp",
    ]

    kept.run("exec", "-e", "A=written", "bo", "sh", "-c", "echo $A >/file")
    kept.run("kill", "box")
    assert status(kept, "box")["state"] == "stopped"
    kept.run("restart", "box")
    assert shell(kept, "box", "touch /run/mark; cat /file") == b"written\n"
    kept.run("restart", "box")
    shell(kept, "box", "! test -e /run/mark")

    command = start_waiting(kept, "exec", "box")
    assert "a command is running in box" in refusal(kept, "rm", "box")
    command.communicate()
    kept.run("create", "other")
    kept.run("stop", "box", "other")
    kept.run("rm", "box", "other")
    assert names(kept) == []


def test_a_commit_in_the_workspace_is_the_users_and_base_has_the_everyday_tools(kept):
    home = settle_in(kept)
    git(kept.cwd, "init", "-q")
    script = """for tool in editor vi patch unzip file jq rg g++ pkg-config; do which $tool; done
        git commit -q --allow-empty -m One
        git config user.email local@example.test; git commit -q --allow-empty -m Two"""
    kept.run("--workspace", ".", "--", "sh", "-ec", script)
    assert git(kept.cwd, "log", "--format=%an %ae").splitlines() == [
        'Ada "A" Ünal local@example.test',
        'Ada "A" Ünal ada@example.test',
    ]

    (home / "work").write_text("[user]\nname = At Work\n")
    with (home / ".gitconfig").open("a") as settings:
        settings.write(f'[includeIf "gitdir:{kept.cwd}/"]\npath = work\n')
    small = ["--workspace", ".", "--image", busybox_root(home / "small.tar")]
    show = ["--", "sh", "-c", "cat $(sed -n 's/.*path = //p' /etc/gitconfig) </dev/null"]
    assert b"At Work" in kept.run(*small, *show).stdout
    assert kept.run(*small, "--no-git-identity", *show).stdout == b""
    assert b"At Work" in kept.run("--name", "box", *small, *show).stdout
    assert b"gitconfig" not in kept.run("export", "box").stdout


def test_with_no_input_ripgrep_searches_the_directory(kept):
    (kept.cwd / "file").write_text("needle\n")
    search = ["--name", "box", *SMALL, "--workspace", ".", "--", "rg", "needle"]
    assert kept.run(*search, stdin=subprocess.DEVNULL).stdout == b"file:needle\n"
    assert kept.run(*search, input=b"needles\n").stdout == b"needles\n"
    owner = ["exec", "-u", "nobody", "box", "stat", "-Lc", "%U %n", "/dev/stdin", "/dev/null"]
    assert kept.run(*owner, stdin=subprocess.DEVNULL).stdout.split()[::2] == [b"root"] * 2
