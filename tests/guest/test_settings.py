"""Settings as a guest meets them: in a second run, from a subdirectory, and after a move."""

import json
import re
import signal

import pytest

from tests.agents.parts import clone, git, settle_in
from tests.harness.checks import start_waiting
from tests.harness.kept import SMALL, names, refusal, shell, status
from tests.harness.wait import wait_for

BOX = ["--name", "box", *SMALL]


def rules(agentvm):
    listed = json.loads(agentvm.run("net", "list", "--name", "box", "--json").stdout)["rules"]
    return [f"{rule['action']} {rule['rule']}" for rule in listed if ".test" in rule["rule"]]


def test_later_flags_add_to_the_earlier_and_those_that_weaken_end_at_the_stop(kept):
    for name in ".env", "key.pem", "plain":
        (kept.cwd / name).write_text("text")
    flags = ["--hide", ".env", "-eA=1", "--deny", "a.test", "--mount", "plain:/plain:ro"]
    kept.run("create", *BOX, "--workspace", ".", *flags)
    flags = ["--hide", "*.pem", "-eB=2", "--no-git-guard", "--net=open", "--mount=plain:/plain"]
    result = kept.run(*BOX, *flags, "--", "sh", "-c", "echo $A$B; ls -A")
    assert result.stdout == b"12\nplain\n" and b"lasts only until" in result.stderr
    assert status(kept, "box")["options"]["net"] == "open"

    kept.run(*BOX, "--deny", "a.test", "--allow", "*.test", "--", "true")
    assert rules(kept)[:2] == ["deny a.test", "allow *.test"]

    kept.run("stop", "box")
    options = status(kept, "box")["options"]
    assert options["net"] == "allowlist" and "no-git-guard" not in options
    assert options["mount"][0]["read-only"]
    kept.run("update", "box", "--net", "open")
    assert status(kept, "box")["options"]["net"] == "open"


def test_a_config_files_rule_stays_removed_and_a_new_on_create_line_runs(kept):
    config = kept.cwd / "agentvm.conf"
    config.write_text("allow = a.test\nallow = b.test\non-create = echo one >>/made\n")
    kept.run("trust")
    kept.run(*BOX, "--", "true")
    kept.run("net", "remove", "--name", "box", "a.test")
    kept.run("stop", "box")
    config.write_text(config.read_text() + "on-create = echo two >>/made\n")
    kept.run("trust")
    assert kept.run(*BOX, "--", "cat", "/made").stdout == b"one\ntwo\n"
    assert rules(kept) == ["allow b.test"]


def test_a_shell_in_a_subdirectory_gets_the_repository_and_its_protections(agentvm):
    git(agentvm.cwd, "init", "-q")
    (source := agentvm.cwd / "src").mkdir()
    for name in ".env", "a.pem", "b.key", "c.txt":
        (agentvm.cwd / name).touch()
    (agentvm.cwd / "agentvm.conf").write_text("hide = /.env, *.{pem,key}\n")
    agentvm.run("trust")
    terminal = agentvm.terminal(*SMALL, cwd=source)
    terminal.expect("# ")
    terminal.send("echo $PWD $(git rev-parse --show-toplevel) $(ls -A ..); exit\n")
    terminal.expect(r"/workspace/src /workspace .git agentvm.conf c.txt src\r")
    assert terminal.wait() == 0


def test_a_removed_value_masks_no_other_and_a_subdirectorys_file_goes_on_applying(kept):
    git(kept.cwd, "init", "-q")
    (source := kept.cwd / "src").mkdir()
    (source / ".env").touch()
    (source / "agentvm.conf").write_text("hide = .env\n")
    (config := kept.cwd / "agentvm.conf").write_text("persist = yes\nnet = open\n")
    for directory in kept.cwd, source:
        kept.run("trust", cwd=directory)
    kept.run("create", *SMALL, cwd=source)
    kept.run("update", "--remove", "net")
    config.write_text("persist = yes\nnet = none\n")
    kept.run("trust")
    assert kept.run("--", "ls", "-A", "src").stdout == b"agentvm.conf\n"
    assert status(kept, *names(kept))["options"]["net"] == "none"


def test_a_ticket_keeps_the_protections_of_its_repositories(kept):
    settle_in(kept)
    api = clone(kept.cwd, "api")
    (api / "src").mkdir()
    for name in "prod.key", "src/one", "src/two", "src/three":
        (api / name).touch()
    (api / "agentvm.conf").write_text("hide = *.key, src/one\nnet = none\nmemory = 1G\n")
    git(api, "add", ".")
    git(api, "commit", "-qm", "More")
    assert "trust" in refusal(kept, "work", "T-1", "api")
    kept.run("trust", "api")
    found = kept.run("work", "T-1", "api", "--hide", "src/two", "--", "ls", "api", "api/src").stdout
    assert found.split() == b"api: agentvm.conf file src api/src: three".split()
    options = status(kept, "T-1")["options"]
    assert (options["net"], options["memory"]) == ("none", 256 << 20)


def test_a_path_is_hidden_whatever_its_directories_are_called(agentvm):
    workspace = agentvm.cwd / "my p{a,b}"
    (workspace / "[id]").mkdir(parents=True)
    for name in "one", "two", "[id]/three", "[id]/shown":
        (workspace / name).touch()
    escaped = re.sub(r"[ {,}]", r"\\\g<0>", str(workspace))
    (workspace / "link").symlink_to("plain")
    (workspace / "plain").mkdir()
    (workspace / "plain/four").touch()
    texts = workspace / "one", f"{escaped}/two", "[id]/three", "link/four"
    hides = [f"--hide={text}" for text in texts]
    found = agentvm.run(*SMALL, "--workspace", workspace, *hides, "--", "find", "-type", "f")
    assert found.stdout == b"./[id]/shown\n"


def test_a_command_that_gets_nothing_of_its_repository_says_so_at_a_terminal(agentvm):
    git(agentvm.cwd, "init", "-q")
    terminal = agentvm.terminal(*SMALL, "--", "true")
    terminal.expect("--workspace .` shares it")
    assert terminal.wait() == 0


def test_a_throwaways_variables_are_never_on_the_disk(agentvm):
    run = start_waiting(agentvm, *SMALL, "-e", "KEY=marked-value")
    (name,) = names(agentvm)
    assert shell(agentvm, name, "echo $KEY") == b"marked-value\n"
    agentvm.run("net", "allow", "--name", name, "a.test")  # which stores the record again
    files = [path for path in (agentvm.home / "state").rglob("*") if path.is_file()]
    small = [path for path in files if path.name != "disk"]
    assert small and not [path for path in small if b"marked-value" in path.read_bytes()]
    run.communicate()


@pytest.fixture(scope="module")
def box(module_agentvm):
    (module_agentvm.cwd / "ws").mkdir()
    module_agentvm.run("create", *BOX, "--workspace", "ws", "--", "sh", "-c", "exit 3")
    module_agentvm.run("start", "box")
    yield module_agentvm
    module_agentvm.run("destroy", "box")


def test_the_ends_of_the_main_command_and_of_detached_ones_are_kept(box):
    def ends():
        return [
            (job["main"], (job["exit"] or {}).get("status")) for job in status(box, "box")["jobs"]
        ]

    box.run("exec", "-d", "box", "--", "sh", "-c", "exit 7")
    wait_for(lambda: ends() == [(True, 3), (False, 7)])
    assert b"ended with status 7" in box.run("status", "box").stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_the_client_of_a_paused_sandbox_takes_signals(box, number):
    client = start_waiting(box, "exec", "box")
    box.run("pause", "box")
    client.send_signal(number)
    assert client.wait(30) == 128 + number
    box.run("resume", "box")
    wait_for(lambda: status(box, "box")["commands"] == 0)


def test_a_guest_cannot_forge_a_notice_by_repeating_one_in_its_log(agentvm):
    options = ["--workspace", ".", *SMALL]
    script = "git init -q; git config core.pager x 2>&1 || :"
    refused = agentvm.run(*options, "--", "sh", "-c", script)
    assert b"lifts the guard" in refused.stderr
    line = refused.stderr.replace(b"agentvm-kvm", b"agentvm-devices")
    forged = agentvm.run(*options, "--", "sh", "-c", "cat >/dev/console; sync", input=line)
    assert b"guard" not in forged.stderr


def test_a_run_never_reaches_a_workspace_that_was_moved_away(box):
    workspace, moved = box.cwd / "ws", box.cwd / "ws.bak"
    (workspace / "work").touch()
    workspace.rename(moved)
    workspace.mkdir()
    for command in ["--name", "box"], ["exec", "box"]:
        assert "stop" in refusal(box, *command, "--", "rm", "work", cwd=workspace)
    assert (moved / "work").exists()
    workspace.rmdir()
    moved.rename(workspace)


def test_reading_a_stopped_sandbox_runs_nothing_and_needs_nothing(kept, tmp_path):
    (kept.cwd / "ws").mkdir()
    (kept.cwd / "gone").mkdir()
    flags = ["--mount", "gone:/gone", "--secret", "KEY@a.test", "--on-start", "echo x >>/starts"]
    review = ["--workspace", "ws", "--workspace-mode", "review"]
    kept.run(*BOX, *flags, *review, "--", "sh", "-c", "seq 9999 >new", env={"KEY": "hush"})
    kept.run("stop", "box")
    (kept.cwd / "gone").rmdir()

    kept.run("cp", "box:/starts", "starts")
    assert (kept.cwd / "starts").read_text() == "x\n"
    with open("/dev/full", "wb") as full:
        assert kept.run("diff", "box", stdout=full, check=False).returncode == 125
    kept.run("apply", "box")
    assert (kept.cwd / "ws/new").exists() and status(kept, "box")["state"] == "stopped"


def test_prune_takes_a_tickets_worktrees_with_it_unless_they_hold_work(kept):
    settle_in(kept)
    clone(kept.cwd, "api")
    worktree = kept.home / "data/work/T-1/api"
    kept.run("work", "T-1", "api", *SMALL)
    kept.run("stop", "T-1")
    (worktree / "new").touch()
    assert b"T-1 stays" in kept.run("prune", "--stopped").stderr
    (worktree / "new").unlink()
    kept.run("prune", "--stopped")
    assert not worktree.exists() and "T-1" not in git(kept.cwd / "api", "worktree", "list")
