"""Kept sandboxes: their life, their options, and what survives what."""

import json
import os
import re
import signal
import subprocess
import textwrap

import pytest

from tests.harness.kept import SMALL, names, refusal, shell, status
from tests.harness.product import PROGRAM
from tests.harness.wait import wait_for


@pytest.fixture(scope="module")
def box(module_agentvm):
    module_agentvm.run("create", "box", *SMALL, "-e", "STORED=1", "--label", "team=a")
    module_agentvm.run("start", "box")
    yield module_agentvm
    module_agentvm.run("destroy", "box")


def test_persist_keeps_the_root_until_destroy(kept):
    run = ["--persist", *SMALL, "--", "sh", "-c"]
    kept.run(*run, "echo root >/opt/mark; echo shared >mark")
    (kept.cwd / "below").mkdir()
    kept.run("stop", cwd=kept.cwd / "below")
    kept.run("stop")
    wait_for(lambda: not kept.processes())
    (name,) = names(kept)
    disk = kept.home / "state/sandboxes" / name / "disk"
    subprocess.run(["/sbin/e2fsck", "-fn", disk], check=True, capture_output=True)

    assert kept.run(*run, "cat /opt/mark").stdout == b"root\n"
    kept.run("destroy")
    kept.run("destroy")
    assert names(kept) == []
    assert kept.run(*run, "ls /opt; cat mark").stdout == b"shared\n"


def test_two_runs_at_once_share_one_sandbox(kept):
    script = "cat /proc/sys/kernel/random/boot_id"
    runs = [kept.popen("--persist", *SMALL, "--", "sh", "-c", script) for _ in range(3)]
    boots = {run.communicate()[0] for run in runs}
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert len(boots) == 1
    assert list(kept.processes().values()).count("agentvm-supervisor") == 1


def test_each_start_runs_the_command_and_the_first_runs_on_create(kept):
    hooks = ["--on-create", "echo create >>/steps", "--on-start", "echo start >>/steps; echo hi"]
    command = ["sh", "-c", "trap 'echo term >>/steps; exit' TERM; echo up; sleep 999 & wait"]
    kept.run("create", "app", *SMALL, *hooks, "--", *command)
    assert status(kept, "app")["state"] == "stopped"
    assert status(kept, "app")["disk-used"] < 1 << 20
    assert kept.run("start", "app").stderr.endswith(b"hi\n")
    wait_for(lambda: b"up\n" in kept.run("logs", "app").stdout)
    kept.run("stop", "app")
    kept.run("start", "app")
    assert shell(kept, "app", "cat /steps").split() == [b"create", b"start", b"term", b"start"]


def test_a_failed_on_create_is_reported_and_tried_again(kept):
    run = ["--name", "app", *SMALL, "--on-create", "test -e /tried || { touch /tried; exit 3; }"]
    assert "failed with status 3" in refusal(kept, *run, "--quiet", "--", "true")
    kept.run(*run, "--", "true")


def test_changed_options_apply_when_stopped_and_are_refused_when_running(kept):
    kept.run("--name", "app", *SMALL, "--", "true")
    assert "--cpus" in refusal(kept, "--name", "app", "--cpus", "2", "--", "true")
    assert kept.run("--name", "app", "-e", "A=1", "--", "printenv", "A").stdout == b"1\n"
    kept.run("stop", "app")
    assert "--disk" in refusal(kept, "--name", "app", "--disk", "1G", "--", "true")
    assert kept.run("--name", "app", "--cpus", "2", "--", "nproc").stdout == b"2\n"
    assert status(kept, "app")["options"]["memory"] == 256 << 20


def test_synced_data_survives_the_death_of_any_process(kept):
    kept.run("create", "app", *SMALL)
    writer = (
        "i=$(cat /last 2>/dev/null || echo 0); while i=$((i + 1)); do"
        " yes $i | head -c 65536 >/data.$i; echo $i >/next; sync /data.$i /next; mv /next /last;"
        " sync /; echo $i; done"
    )
    synced = []
    for victim in ["agentvm-vmm", "agentvm-devices", "agentvm-supervisor"]:
        kept.run("start", "app")
        client = kept.popen("exec", "app", "--", "sh", "-c", writer)
        synced += [int(client.stdout.readline()) for _ in range(3)]
        (pid,) = [pid for pid, name in kept.processes().items() if name == victim]
        os.kill(pid, signal.SIGKILL)
        synced += map(int, client.stdout.read().split())
        assert client.wait() == 125
        wait_for(lambda: not kept.processes())
        assert status(kept, "app")["state"] == "stopped"

    kept.run("start", "app")
    check = "for i; do yes $i | head -c 65536 | cmp - /data.$i || exit; done"
    kept.run("exec", "app", "--", "sh", "-c", check, "sh", *map(str, synced))
    kept.run("stop", "app")
    disk = kept.home / "state/sandboxes/app/disk"
    subprocess.run(["/sbin/e2fsck", "-fn", disk], check=True, capture_output=True)


def test_a_full_host_disk_pauses_the_guest_until_resume(agentvm):
    script = """
        mkdir $AGENTVM_HOME/state; mount -t tmpfs -o size=12M small $AGENTVM_HOME/state
        "$0" --name app "$@" -- sh -c 'yes | head -c 16M >/big && sync /big && echo written' &
        until "$0" status app --json 2>&1 | grep -q paused; do kill -0 $!; sleep 0.2; done
        mount -o remount,size=99M small $AGENTVM_HOME/state
        "$0" resume app
        wait $!
        "$0" exec app -- sh -c 'echo 3 >/proc/sys/vm/drop_caches; yes | head -c 16M | cmp - /big'
        "$0" destroy app
    """
    command = ["unshare", "-rm", "sh", "-ec", textwrap.dedent(script), PROGRAM, *SMALL]
    result = subprocess.run(command, env=agentvm.env, cwd=agentvm.cwd, capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"written\n"), result.stderr
    assert b"the host's disk is full" in result.stderr


def test_a_throwaway_can_be_reached_while_it_runs(agentvm):
    run = agentvm.popen("--workspace", ".", *SMALL, "--", "sh", "-c", "echo a >/a; echo; cat")
    run.stdout.readline()
    assert agentvm.run("exec", "--", "cat", "/a").stdout == b"a\n"
    agentvm.run("stop")
    assert run.wait() == 128 + signal.SIGTERM
    assert os.listdir(agentvm.home / "state/sandboxes") == []


def test_a_long_state_directory_works(agentvm):
    home = agentvm.home / ("long, with spaces " * 10) / ("é" * 100)
    result = agentvm.run(*SMALL, "--", "echo", "x", env={"AGENTVM_HOME": str(home)})
    assert result.stdout == b"x\n"


def test_pause_holds_commands_until_resume(box):
    client = box.popen("exec", "box", "--", "sh", "-c", "echo; read line; echo $line")
    client.stdout.readline()
    assert json.loads(box.run("pause", "box", "--json").stdout)["state"] == "paused"
    assert "resume" in refusal(box, "exec", "box", "--", "true")
    client.stdin.write(b"later\n")
    client.stdin.flush()
    box.run("resume", "box")
    assert client.communicate()[0] == b"later\n"


def test_stored_variables_apply_to_exec_and_stay_out_of_reports(box):
    assert shell(box, "box", "echo $STORED") == b"1\n"
    assert b"STORED" not in box.run("list", "--json").stdout
    assert names(box, "--label", "team=a") == ["box"]
    assert names(box, "--label", "team=b") == []


def test_a_piped_command_ends_with_its_client_unless_detached(box):
    client = box.popen("exec", "box", "--", "sh", "-c", "setsid sleep 1001 & echo; wait")
    client.stdout.readline()
    box.run("exec", "box", "--detach", "--", "sleep", "1002")
    client.kill()
    wait_for(lambda: shell(box, "box", "pgrep -a sleep").split()[1:] == [b"sleep", b"1002"])
    missing = box.run("exec", "box", "--detach", "--", "no-such-program", check=False)
    assert missing.returncode == 127


def test_a_terminal_command_survives_detaching_hanging_up_and_kill(box):
    first = box.terminal("exec", "box")
    first.send("count=$((6 * 7)); echo set-$count\n")
    first.expect("set-42")
    first.send("\x1dd")
    assert first.wait() == 0
    assert first.modes() == first.initial_modes

    for signal_number in [signal.SIGHUP, signal.SIGKILL]:
        again = box.terminal("attach", "box", rows=30, columns=signal_number + 100)
        again.expect("set-42")
        again.send("echo still-$count; stty size\n")
        again.expect(f"still-42\r\n30 {signal_number + 100}")
        again.process.send_signal(signal_number)
        again.wait()
        wait_for(lambda: again.modes() == again.initial_modes)

    last = box.terminal("attach", "box")
    last.expect("30 109")
    last.send("exit 7\n")
    assert last.wait() == 7
    assert "no command with a terminal" in refusal(box, "attach", "box")


def test_logs_cannot_drive_the_terminal(box):
    box.run("exec", "box", "--detach", "--", "printf", r"\033]0;title\007\n")
    wait_for(lambda: re.search(rb"\\x1b]0;title\\x07", box.run("logs", "box").stdout))
    entries = map(json.loads, box.run("logs", "box", "--json").stdout.splitlines())
    assert {"line": "\033]0;title\007"} in entries
