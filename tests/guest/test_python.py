"""The Python package against a real guest."""

import asyncio
import os
import signal
import socket
import threading
from pathlib import Path

import pytest
from agentvm import (
    AsyncSandbox,
    CommandError,
    ExistsError,
    HostError,
    Mount,
    NotFoundError,
    RefusedError,
    Sandbox,
    WrongStateError,
)

from tests.harness.wait import PATIENCE_S, wait_for
from tests.python.parts import SMALL, state_of

BYTES = bytes(range(256)) * 4000  # more than all the buffers on the way hold


@pytest.fixture(scope="module")
def box(module_agentvm):
    with state_of(module_agentvm):
        for name in "project", "fixed":
            Path(name).mkdir()
        mounts = {"/fixed": Mount("fixed", read_only=True)}
        options = {"env": {"OF_BOX": "a=b"}, "labels": {"for": "test"}, **SMALL}
        with Sandbox.create(workspace="project", mounts=mounts, **options) as made:
            yield made
        assert made.info()["state"] == "absent"


@pytest.fixture(autouse=True)
def no_descriptor_is_left(box):
    before = os.listdir("/proc/self/fd")
    yield
    assert os.listdir("/proc/self/fd") == before


def runs(box, command):
    return box.run(["pgrep", "-xf", command]).ok


def test_a_command_has_its_options_and_its_outcome(box):
    script = 'echo "$USER $PWD $OF_BOX $OWN"; cat >&2; exit 3'
    result = box.run(script, user="nobody", cwd="/tmp", env={"OWN": "$x"}, stdin="é")
    assert (result.stdout, result.stderr, result.exit_code) == ("nobody /tmp a=b $x\n", "é", 3)
    with pytest.raises(CommandError, match="127.*absent: No such file"):
        box.run(["absent"], check=True)
    assert box.run("sleep 1000", timeout=0.1).timed_out
    assert box.run(["readlink", "/proc/self/fd/0"]).stdout == "/dev/null\n"


def test_bytes_pass_whole_and_listeners_get_whole_characters(box):
    assert box.run(["cat"], stdin=BYTES).stdout_bytes == BYTES
    assert box.run(["true"], stdin=BYTES).ok
    heard = []
    result = box.run(["cat"], stdin="€" * 100_000, on_stdout=heard.append, max_output=3)
    assert ("".join(heard), result.stdout, result.truncated) == ("€" * 100_000, "€", True)


def test_an_exception_kills_the_command(box):
    with pytest.raises(ZeroDivisionError):
        box.run("echo; exec sleep 999", on_stdout=lambda text: 1 / 0)
    wait_for(lambda: not runs(box, "sleep 999"))


def test_a_spawned_command_streams_while_another_thread_writes(box):
    with box.spawn("echo ready >&2; exec cat") as command:
        assert next(command) == ("stderr", b"ready\n")
        with pytest.raises(TimeoutError):
            command.wait(0.01)
        writer = threading.Thread(target=lambda: (command.write(BYTES), command.close_stdin()))
        writer.start()
        assert command.wait().stdout_bytes == BYTES
        writer.join()
        with pytest.raises(BrokenPipeError):
            command.write("late")


def test_a_terminal_is_resized_and_signalled(box):
    with box.spawn("read; stty size; exec sleep 1000", terminal=(10, 20)) as shell:
        shell.resize(30, 90)
        wait_for(lambda: box.run("stty size </dev/pts/0").stdout == "30 90\n")
        shell.write("\n")
        screen = b""
        while b"30 90" not in screen:
            screen += shell.next(PATIENCE_S).data
        shell.send_signal(signal.SIGTERM)
        assert shell.wait().exit_code == 143


def test_files(box, tmp_path):
    files, odd = box.files, os.fsdecode(b"\xff")
    files.write(f"/etc/a/{odd}", BYTES)
    files.mkdir("/etc/a/c/d")
    box.run("ln -s /etc /etc/a/link", check=True)
    listed = [(entry["name"], entry["type"], entry["target"]) for entry in files.list("/etc/a")]
    assert listed == [("c", "directory", None), ("link", "link", "/etc"), (odd, "file", None)]
    files.rename(f"/etc/a/{odd}", "/etc/a/b")
    assert (files.read_bytes("/etc/a/b"), files.read_bytes("/etc/a/b", 1, 2)) == (BYTES, b"\1\2")
    assert (files.stat("/etc/a/b")["size"], files.stat("/etc/a/b")["mode"]) == (len(BYTES), 0o644)
    files.download("/etc/a", tmp_path / "copy")
    for call, error in [
        (lambda: files.mkdir("/etc/a/b"), ExistsError),
        (lambda: files.remove("/etc/a/c/.."), HostError),
        (lambda: files.write("/fixed/a", ""), HostError),
        (lambda: files.list("/absent"), NotFoundError),
        (lambda: files.stat("/etc/a/b/below"), NotFoundError),
        (lambda: files.read_text("/absent"), NotFoundError),
        (lambda: files.watch("/absent"), NotFoundError),
    ]:
        with pytest.raises(error):
            call()
    files.remove("/etc/a")
    assert not files.exists("/etc/a") and files.exists("/etc/passwd")
    files.upload(tmp_path / "copy", "/tmp/back")
    assert files.exists("/tmp/back/c/d")


def test_a_watch_follows_new_and_moved_directories(box):
    def await_change(*wanted):
        while tuple(changes.next(PATIENCE_S).values()) != wanted:
            continue

    box.files.mkdir("/tmp/watched")
    with box.files.watch("/tmp/watched") as changes:
        box.files.write("/tmp/watched/a/b/c", "")
        await_change("created", "a/b/c")
        box.files.rename("/tmp/watched/a", "/tmp/watched/z")
        await_change("created", "z/b/c")
        box.files.remove("/tmp/watched/z/b/c")
        await_change("removed", "z/b/c")


def test_denials_rules_and_ports(box):
    with box.events() as events:
        assert next(events)["state"] == "running"
        assert box.run(": </dev/tcp/denied.test/80").denials[0]["name"] == "denied.test"
        assert events.next(PATIENCE_S)["name"] == "denied.test"
    assert box.network.denials()[0]["name"] == "denied.test"
    box.network.allow("allowed.test:443")
    assert box.network.rules()[0]["rule"].startswith("allowed.test:443")

    server = """import socket; s = socket.create_server(('', 80)); print('up', flush=True)
s.accept()[0].send(b'hello')"""
    box.start_job(["python3", "-S", "-c", server])
    wait_for(lambda: "up\n" in box.logs())
    port = box.network.forward(80)
    with socket.create_connection(("127.0.0.1", port)) as client:
        assert client.recv(5) == b"hello"
    wait_for(lambda: box.jobs()[0]["state"] == "exited")
    box.network.remove_forward(port)
    assert box.network.forwards() == []


def test_a_change_is_shown_and_undone(box):
    assert (box.workspace.diff(), box.workspace.changes()) == ("", [])
    Path("project/kept").write_text("mine\n")
    box.run("rm kept; touch new .envrc", check=True)
    assert {change["path"] for change in box.workspace.changes()} == {"kept", "new", ".envrc"}
    assert "-mine\n" in box.workspace.diff(["kept"])
    assert box.workspace.history()[-1]["command"] == "rm kept; touch new .envrc"
    assert box.workspace.discard([".envrc"]) == [".envrc"]
    assert sorted(box.workspace.undo()["undone"]) == ["kept", "new"]
    assert os.listdir("project") == ["kept"]


def test_it_is_found_measured_and_woken(box):
    assert [info["name"] for info in Sandbox.list({"for": "test"})] == [box.name]
    assert Sandbox.list({"for": "other"}) == []
    box.pause()
    with Sandbox.connect(box.name) as other:
        metrics = other.metrics()
    assert 0 < metrics["memory_used"] < metrics["memory_total"] < 256 << 20
    assert box.is_running()


def test_asyncio_runs_commands_side_by_side_and_cancels_them(box):
    async def main():
        sandbox = await AsyncSandbox.connect(box.name)
        await sandbox.run("mkfifo /tmp/meet")
        reader, _ = await asyncio.gather(sandbox.run("cat /tmp/meet"), sandbox.run("id >/tmp/meet"))
        assert "root" in reader.stdout

        began = asyncio.Queue()
        task = asyncio.create_task(sandbox.run("echo; exec sleep 998", on_stdout=began.put))
        await began.get()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

        async with await sandbox.spawn(["cat"]) as command:
            waiting = asyncio.create_task(command.wait())
            await command.write(BYTES)
            command.close_stdin()
            assert (await waiting).stdout_bytes == BYTES
        assert await sandbox.files.exists("/tmp/meet")

    asyncio.run(main())
    wait_for(lambda: not runs(box, "sleep 998"))


def test_a_named_sandbox_outlasts_its_object_and_keeps_changes_under_review(box):
    Path("reviewed").mkdir()
    with Sandbox.create("named", workspace="reviewed", workspace_mode="review", **SMALL) as named:
        named.run("touch /root/mark wanted", check=True)
    with pytest.raises(ExistsError):
        Sandbox.create("named")
    with named.spawn(["sleep", "1000"]) as command:
        named.set_timeout(0)
        wait_for(lambda: named.info()["state"] == "stopped")
        with pytest.raises((WrongStateError, CommandError)):
            command.wait().check()
    assert named.snapshots.save("first")["label"] == named.snapshots.list()[0]["label"] == "first"
    named.update(labels={"a": "b"})
    with pytest.raises(RefusedError):
        named.destroy()
    assert Sandbox.connect("named").files.exists("/root/mark") and os.listdir("reviewed") == []
    assert named.workspace.apply()["applied"] == ["wanted"]
    named.destroy()


def test_a_prepared_sandbox_is_the_next_to_be_created(box):
    options = {"spare": 3600, **SMALL}
    Sandbox.prepare(1, **options)
    [spare] = [info["name"] for info in Sandbox.list() if info["state"] == "spare"]
    with Sandbox.create(**options) as claimed:
        assert claimed.name == spare and claimed.run(["true"]).ok
    wait_for(lambda: any(info["state"] == "spare" for info in Sandbox.list()))  # the next one
