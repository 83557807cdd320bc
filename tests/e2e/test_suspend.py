"""Suspending a sandbox, by command or for idleness, and giving memory back."""

import fcntl
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.harness import saved
from tests.harness.checks import pid_of
from tests.harness.host import BUILD
from tests.harness.kept import SMALL, refusal, shell, status
from tests.harness.wait import PATIENCE_S, wait_for

MSR_PERF_CAPABILITIES = 0x345
ECHO_SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 7))
open("/workspace/listening", "w").close()
while True:
    with server.accept()[0] as client:
        client.sendall(client.recv(99))
"""


def directory_of(agentvm):
    return agentvm.home / "state/sandboxes/box"


def test_processes_terminals_timers_and_open_files_go_on_after_a_resume(kept):
    kept.run("create", "box", "--workspace", ".", "--on-start", "echo >>/starts", *SMALL)
    kept.run("start", "box")
    terminal = kept.terminal("exec", "box")
    terminal.send("n=42; exec 3>>log 4>>gone; while sleep 0.2; do echo >>/ticks; done & echo n$n\n")
    terminal.expect("n42")

    kept.run("suspend", "box")
    kept.run("suspend", "box")
    assert terminal.wait() == 125 and b"suspended" in terminal.unread
    wait_for(lambda: not kept.processes())
    state = saved.read_state(directory_of(kept) / "memory")
    assert saved.msr_entry(saved.MSR_PAT) in state
    assert saved.msr_entry(MSR_PERF_CAPABILITIES) not in state  # a later KVM may refuse it
    assert status(kept, "box")["state"] == "suspended"
    assert "--cpus" in refusal(kept, "--name", "box", "--cpus", "2", "--", "true")
    (kept.cwd / "gone").unlink()

    kept.run("resume", "box")
    assert not (directory_of(kept) / "memory").exists()
    again = kept.terminal("attach", "box")
    again.send("echo $n >&3; echo $n >&4 || echo lost$n; wc -l /starts\n")
    again.expect(r"lost42\s+1 /starts")
    assert (kept.cwd / "log").read_text() == "42\n"
    before = int(time.time())
    now = shell(kept, "box", ": >/ticks; until [ -s /ticks ]; do sleep 0.1; done; date +%s")
    assert before - 1 <= int(now) <= time.time() + 1


def test_a_guest_whose_mounts_have_changed_goes_on_with_them(kept):
    for name in "first", "second", "third", "fourth":
        (kept.cwd / name / "inner").mkdir(parents=True)
    kept.run("create", "box", "--mount", "first:/first", "--mount", "second:/second", *SMALL)
    kept.run("start", "box")
    kept.run("update", "box", "--mount", "third:/third", "--remove", "mount=/first")
    script = """cd /third/inner; exec 3>log 4>/second/log
        until [ -e go ]; do sleep 0.1; done; echo third >&3; echo second >&4"""
    kept.run("exec", "box", "--detach", "--", "sh", "-c", script)
    wait_for((kept.cwd / "second/log").exists)
    kept.run("suspend", "box")
    assert "resume" in refusal(kept, "mount", "add", "--name", "box", "fourth:/fourth")

    kept.run("resume", "box")
    kept.run("mount", "add", "--name", "box", "fourth:/fourth")
    listing = "find /run/agentvm >/dev/null; test ! -e /first && ls /fourth"
    assert shell(kept, "box", listing) == b"inner\n"
    (kept.cwd / "third/inner/go").touch()
    wait_for(lambda: (kept.cwd / "second/log").read_text() == "second\n")
    assert (kept.cwd / "third/inner/log").read_text() == "third\n"


def test_a_resumed_guest_finds_its_connections_reset_and_stop_still_sends_term(kept):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_S)
        port = server.getsockname()[1]
        client = (
            "trap 'echo term >>ended; exit' TERM; "
            f"cat </dev/tcp/192.168.127.1/{port} 2>ended; sleep 999 & wait"
        )
        options = ["--workspace", ".", "--host-port", str(port), *SMALL]
        kept.run("--name", "box", *options, "--detach", "--", "bash", "-c", client)
        with server.accept()[0]:
            kept.run("suspend", "box")
    kept.run("exec", "box", "--", "true")
    wait_for(lambda: "reset" in (kept.cwd / "ended").read_text())

    kept.run("suspend", "box")
    kept.run("stop", "box")
    assert (kept.cwd / "ended").read_text().endswith("term\n")
    assert status(kept, "box")["state"] == "stopped"


def cut_short(memory):
    os.truncate(memory, memory.stat().st_size - 1)


def relabel(memory):
    with memory.open("r+b") as file:
        start = file.seek(-4096, os.SEEK_END)
        file.seek(start + file.read().rindex(b"agentvm snapshot") + 16)
        file.write(b"9.9")


@pytest.mark.parametrize(
    "spoil, reason",
    [
        (cut_short, b"truncated"),
        (relabel, b"version"),
        (saved.save_an_msr_that_kvm_refuses, b"KVM refused MSR 0x277"),
    ],
)
def test_memory_that_is_refused_leaves_a_disk_that_boots(kept, spoil, reason):
    kept.run("--name", "box", *SMALL, "--", "sh", "-c", "echo unsynced >/file; touch /run/alive")
    kept.run("suspend", "box")
    spoil(directory_of(kept) / "memory")
    result = kept.run("exec", "box", "--", "sh", "-c", "cat /file; test ! -e /run/alive")
    assert result.stdout == b"unsynced\n"
    assert b"boots from its disk" in result.stderr and reason in result.stderr
    kept.run("stop", "box")
    subprocess.run(
        ["/sbin/e2fsck", "-fn", directory_of(kept) / "disk"], check=True, capture_output=True
    )


def test_an_idle_sandbox_suspends_itself_and_wakes_for_a_command_or_a_connection(kept):
    options = ["--workspace", ".", "--idle", "1", "-p", "0:7", *SMALL]
    kept.run("--name", "box", *options, "--detach", "--", "python3", "-c", ECHO_SERVER)
    shell(kept, "box", "until [ -e listening ]; do sleep 0.1; done")
    (forward,) = status(kept, "box")["network"]["forwards"]

    def sleeps():
        return list(kept.processes().values()) == ["agentvm-supervisor"]

    wait_for(sleeps)
    assert status(kept, "box")["state"] == "suspended"
    with socket.create_connection(("127.0.0.1", forward["host-port"]), PATIENCE_S) as stream:
        stream.sendall(b"awake")
        assert stream.recv(99) == b"awake"

    wait_for(sleeps)
    kept.run("net", "deny", "--name", "box", "example.test")
    assert sleeps()
    assert shell(kept, "box", "pgrep -c python3") == b"1\n"


def test_work_or_a_client_keeps_a_sandbox_awake(kept):
    busy = "timeout 3 sh -c 'while :; do :; done'; touch worked"
    kept.run("--name", "box", "--workspace", ".", "--idle", "1", *SMALL, "--", "sleep", "2")
    kept.run("exec", "box", "--detach", "--", "sh", "-c", busy)
    wait_for(lambda: status(kept, "box")["state"] == "suspended")
    assert (kept.cwd / "worked").exists()


def test_a_job_that_sleeps_or_holds_a_lock_is_not_suspended(kept):
    """Were it suspended, nothing here would wake it."""
    job = "sleep 3; exec 3>lock; flock 3; touch locked; read -r _ <fifo; exec 3>&-"
    options = ["--workspace", ".", "--idle", "500ms", *SMALL]
    os.mkfifo(kept.cwd / "fifo")
    kept.run("--name", "box", *options, "--detach", "--", "sh", "-c", job)
    wait_for((kept.cwd / "locked").exists)

    with (kept.cwd / "lock").open() as file:
        kept.run("--name", "beside", *options, "--", "true")
        wait_for(lambda: status(kept, "beside")["state"] == "suspended")
        assert status(kept, "box")["state"] == "running"
        shell(kept, "box", "echo >fifo")
        fcntl.flock(file, fcntl.LOCK_EX)
    wait_for(lambda: status(kept, "box")["state"] == "suspended")
    assert b"cannot save" not in kept.run("logs", "box").stdout


def test_any_timer_is_a_job_and_waiting_for_input_is_none(agentvm):
    probe = f"{BUILD}/tests/jobs-probe:/probe:ro"
    options = ["--workspace", ".", "--mount", probe, *SMALL]
    output = agentvm.run(*options, "--", "/probe").stdout.decode()
    verdicts = dict(line.split() for line in output.splitlines())
    idle = {way for way, verdict in verdicts.items() if verdict == "idle"}
    assert idle == {"accept", "watching_its_own_disk", "for_ever"} and len(verdicts) > len(idle)


def test_memory_that_the_guest_frees_goes_back_to_the_host(kept):
    kept.run("--name", "box", *SMALL, "--", "dd", "if=/dev/zero", "of=/run/a", "bs=1M", "count=96")
    files = Path(f"/proc/{pid_of(kept, 'agentvm-vmm')}/fd").iterdir()
    (ram,) = [file for file in files if "memfd:guest" in str(file.readlink())]
    full = ram.stat().st_blocks * 512
    shell(kept, "box", "rm /run/a")
    wait_for(lambda: ram.stat().st_blocks * 512 < full - (64 << 20))
