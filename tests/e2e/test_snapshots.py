"""Snapshots of a kept sandbox, and forks."""

import json
import os
import signal
import subprocess
import textwrap

from tests.harness.checks import pid_of
from tests.harness.kept import SMALL, names, refusal, shell, status
from tests.harness.product import PROGRAM
from tests.harness.wait import wait_for

# One mark in memory, and one on the disk.
MARKS = "cat /run/mark /mark 2>/dev/null; true"


def mark(agentvm, name, text):
    shell(agentvm, name, f"echo {text} | tee /run/mark /mark")


def labels(agentvm):
    listing = agentvm.run("snapshot", "list", "--name", "box", "--json").stdout
    return [(entry["label"], entry["memory"]) for entry in json.loads(listing)]


def test_a_snapshot_brings_back_memory_and_disk_as_often_as_asked(kept):
    kept.run("create", "box", "--workspace", ".", *SMALL)
    kept.run("snapshot", "save", "new")
    kept.run("start")
    mark(kept, "box", "one")
    reader = kept.popen("exec", "--", "sh", "-c", "echo; cat")
    reader.stdout.readline()
    saved = kept.run("snapshot", "save")
    assert b"live shares are not included" in saved.stderr
    assert reader.communicate(b"unbroken")[0] == b"unbroken"
    label = saved.stdout.decode().strip()
    assert labels(kept) == [("new", False), (label, True)]
    assert "--force" in refusal(kept, "snapshot", "save", label)

    for chosen in [label], []:
        mark(kept, "box", "two")
        kept.run("snapshot", "restore", *chosen)
        assert shell(kept, "box", MARKS) == b"one\none\n"
    assert "no snapshot named old" in refusal(kept, "snapshot", "restore", "old")
    assert "cannot name a snapshot" in refusal(kept, "snapshot", "remove", "../../box")
    kept.run("snapshot", "remove", label)
    kept.run("snapshot", "restore")
    assert shell(kept, "box", MARKS) == b""


def test_in_review_mode_a_restore_rolls_the_workspace_back_but_only_by_force(kept):
    kept.run(
        "--name", "box", "--workspace=.", "--workspace-mode=review", *SMALL, "--", "touch", "a"
    )
    kept.run("start")
    assert kept.run("snapshot", "save").stderr == b""
    shell(kept, "box", "rm a; touch b")
    assert "--force" in refusal(kept, "snapshot", "restore")
    kept.run("snapshot", "restore", "--force")
    assert [entry["path"] for entry in json.loads(kept.run("diff", "--json").stdout)] == ["a"]


def test_in_review_mode_a_restored_shell_has_its_directory_and_its_open_file(kept):
    script = """mkdir -p made/deep; cd made/deep; exec 3>log; echo one >&3; mkfifo /go; touch /ready
        read word </go; echo $word >&3; pwd -P >here; touch /done"""
    options = ["--name", "box", "--workspace=.", "--workspace-mode=review", *SMALL]
    kept.run(*options, "--detach", "--", "sh", "-ec", script)
    shell(kept, "box", "until test -e /ready; do sleep 0.1; done")
    kept.run("snapshot", "save")
    for word in "lost", "two":
        kept.run("snapshot", "restore", "--force")
        shell(kept, "box", f"echo {word} >/go; until test -e /done; do sleep 0.1; done")
    kept.run("apply")
    assert (kept.cwd / "made/deep/log").read_text() == "one\ntwo\n"
    assert (kept.cwd / "made/deep/here").read_text() == "/workspace/made/deep\n"


def test_a_fork_has_the_same_processes_and_then_a_life_of_its_own(kept):
    options = ["--workspace", ".", "-p", "0:80", "--cpus", "2", "--memory", "256M"]
    kept.run("--name", "box", *options, "--detach", "--", "sleep", "999")
    mark(kept, "box", "both")
    warnings = kept.run("fork", "box", "twin").stderr
    assert b"live shares" in warnings and b"forwarded ports" in warnings
    assert "already" in refusal(kept, "fork", "box", "twin")

    probe = f"hostname; pgrep -c sleep; head -c 16 /dev/urandom | od -An -tx8; {MARKS}"
    twin = shell(kept, "twin", probe).splitlines()
    mark(kept, "twin", "twin")
    box = shell(kept, "box", probe).splitlines()
    assert twin.pop(2) != box.pop(2)
    assert (box, twin) == ([b"box", b"1", b"both", b"both"], [b"twin", b"1", b"both", b"both"])


def test_a_crash_during_a_save_leaves_the_earlier_snapshot(kept):
    kept.run("--name", "box", *SMALL, "--", "true")
    mark(kept, "box", "one")
    kept.run("snapshot", "save", "--name", "box", "good")
    mark(kept, "box", "two")

    vmm = pid_of(kept, "agentvm-vmm")
    os.kill(vmm, signal.SIGSTOP)
    saving = kept.popen("snapshot", "save", "--name", "box", "--force", "good")
    wait_for(lambda: status(kept, "box")["state"] == "saving")
    os.kill(vmm, signal.SIGKILL)
    assert saving.wait() == 125
    kept.run("snapshot", "restore", "--name", "box", "good")
    assert shell(kept, "box", MARKS) == b"one\none\n"


def test_a_full_disk_fails_each_kind_of_save_and_the_guest_goes_on(agentvm):
    script = """
        mkdir $AGENTVM_HOME/state; mount -t tmpfs -o size=20M small $AGENTVM_HOME/state
        "$0" --name box "$@" -- sh -c 'echo alive >/run/mark'
        for save in 'suspend box' 'snapshot save --name box' 'fork box twin'; do
            "$0" $save 2>&1 | grep -c 'No space left'
        done
        "$0" exec box -- cat /run/mark
        find $AGENTVM_HOME/state -name '*memory' -o -name twin
        "$0" destroy box
    """
    command = ["unshare", "-rm", "sh", "-ec", textwrap.dedent(script), PROGRAM, *SMALL]
    result = subprocess.run(command, env=agentvm.env, cwd=agentvm.cwd, capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"1\n1\n1\nalive\n"), result.stderr


def test_a_restore_with_the_workspace_takes_memory_disk_and_shares_to_one_instant(kept):
    kept.run("--name", "box", *SMALL, "--workspace", ".", "--", "true")
    count = "i=0; while :; do i=$((i+1)); echo $i >>/count; echo $i >>count; sleep .05; done"
    kept.run("exec", "-d", "box", "--", "sh", "-c", f"echo $$ >/pid; {count}")
    wait_for((kept.cwd / "count").exists)
    kept.run("snapshot", "save", "--name", "box")
    shell(kept, "box", "touch later")
    (kept.cwd / "mine").touch()
    kept.run("snapshot", "restore", "--name", "box", "--with-workspace")
    shell(kept, "box", "sleep .5; kill $(cat /pid)")
    numbers = [int(line) for line in (kept.cwd / "count").read_text().split()]
    assert numbers == list(range(1, len(numbers) + 1))
    assert sorted(path.name for path in kept.cwd.iterdir()) == ["count", "mine"]


def test_a_throwaway_cannot_be_saved(agentvm):
    run = agentvm.popen(*SMALL, "--", "sh", "-c", "echo; cat")
    run.stdout.readline()
    (name,) = names(agentvm)
    for command in ["suspend"], ["snapshot", "save"], ["fork", "twin"]:
        assert "--persist" in refusal(agentvm, *command, "--name", name)
    run.communicate()
