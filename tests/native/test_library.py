"""libagentvm inside another program. The test driver plays the VM, so sandboxes are cheap."""

import collections
import contextlib
import errno
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.harness.host import BUILD, CHECKOUT, PYTHON
from tests.harness.wait import PATIENCE_S, wait_for
from tests.library.binding import Capture, Failure, Library, ResultRecord, Terminal
from tests.library.parts import EXACT_HEAP, install_with_driver_guest

OPTIONS = ["accel=emulate"]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return install_with_driver_guest(tmp_path_factory.mktemp("parts"))


@pytest.fixture
def library(parts, agentvm, monkeypatch, capfd):
    """Whatever a test does, the library prints nothing and leaves no descriptor."""
    monkeypatch.setenv("AGENTVM_HOME", str(agentvm.home))
    monkeypatch.chdir(agentvm.cwd)
    descriptors = os.listdir("/proc/self/fd")
    yield Library(parts)
    assert os.listdir("/proc/self/fd") == descriptors
    assert capfd.readouterr() == ("", "")


@contextlib.contextmanager
def launched(library, *options, name=None):
    sandbox = library("launch", name, [*OPTIONS, *options])
    try:
        yield library.name(sandbox)
    finally:
        library("release", sandbox)


@contextlib.contextmanager
def failure(code, message):
    with pytest.raises(Failure, match=message) as caught:
        yield
    assert caught.value.code == code


def children():
    return [pid for path in Path("/proc/self/task").glob("*/children") for pid in path.read_text()]


def test_only_the_header_is_exported_and_each_symbol_has_a_version():
    def defined(*arguments):
        listing = subprocess.check_output(["nm", "--defined-only", *arguments], text=True)
        return set(re.findall(r"^\w+ [B-Z] (\S+)", listing, re.M))

    code = re.sub(r"/\*.*?\*/", "", (CHECKOUT / "sdk/agentvm.h").read_text(), flags=re.S)
    declared = set(re.findall(r"(agentvm_\w+)\(", code))
    assert defined("-g", BUILD / "libagentvm.a") == declared
    versions = dict(symbol.split("@@") for symbol in defined("-D", BUILD / "libagentvm.so"))
    assert versions.keys() == declared
    assert collections.Counter(versions.values())["AGENTVM_0.1"] == 47  # which never changes


def test_it_calls_nothing_that_exits_prints_or_handles_a_signal():
    listing = subprocess.check_output(["nm", "-Du", BUILD / "libagentvm.so"], text=True)
    used = set(re.findall(r"U (?:__)?(\w+?)(?:_chk)?@", listing))
    assert "sendmsg" in used
    assert not used & {"exit", "_exit", "signal", "sigaction", "fork", "stdout", "stderr", "puts"}
    assert not used & {"printf", "perror", "setenv", "chdir", "umask", "json_set_alloc_funcs"}


def test_it_checks_every_allocation_of_jansson():
    listing = subprocess.check_output(["nm", "-Du", BUILD / "libagentvm.so"], text=True)
    checked = re.findall(r"#define (\w+)", (CHECKOUT / "sdk/library/checked_json.h").read_text())
    harmless = (
        r"_(get|size|value|length|iter|iter_\w+|del|delete|equal|true|false|null|remove|clear)$"
    )
    unchecked = {name for name in re.findall(r"U (json_\w+)", listing) if name not in checked}
    assert {name for name in unchecked if not re.search(harmless, name)} == set()


@pytest.mark.parametrize(
    "call, arguments, message",
    [
        *((call, [None], "`name` is NULL") for call in ["start", "stop", "destroy", "pause"]),
        *((call, ["../x"], "cannot name") for call in ["resume", "inspect", "logs", "events_open"]),
        ("create", [None, None, None], "`name` is NULL"),
        ("launch", ["", None], "cannot name"),
        ("launch", [None, ["--memory=1G"]], "no option '--memory'"),
        ("launch", [None, ["memory"]], "needs a value"),
        ("launch", [None, ["memory=lots"]], "memory: .*lots"),
        ("launch", [None, ["timeout=1"]], "not an option of a sandbox"),
        ("launch", [None, ["workspace=/no\033where"]], r"/no\\x1bwhere"),
        ("exec", ["a", None, None, None, ResultRecord()], "`argv` is NULL"),
        ("exec", ["a", ["true"], None, None, None], "`result` is NULL"),
        ("exec", ["a", ["true"], None, Capture(None, 1), ResultRecord()], "input` is NULL"),
        ("exec", ["a", ["true"], ["allow=*"], None, ResultRecord()], "not an option of a command"),
        ("spawn", ["a", ["true"], ["tty"], None], "`terminal`"),
        ("spawn", ["a", ["true"], None, Terminal(0, 80)], "0 by 80"),
        ("attach", ["a", None], "`terminal` is NULL"),
        ("command_signal", [None, 2], "`command` is NULL"),
        ("command_kill", [None], "`command` is NULL"),
        ("command_resize", [None, Terminal(1, 1)], "`command` is NULL"),
        ("command_wait", [None, 0, ResultRecord()], "`command` is NULL"),
        ("command_collect", [None, None, ResultRecord()], "`command` is NULL"),
        ("read_file", ["a", None, 0, 1], "`path` is NULL"),
        ("write_file", ["a", "b", None, 1], "`bytes` is NULL"),
        ("copy_in", ["a", None, "b"], "`host_path` is NULL"),
        ("copy_out", ["a", None, "b"], "`guest_path` is NULL"),
        ("export", ["a", -1], "not open"),
        *((call, ["a", None], "`rule` is NULL") for call in ["allow", "deny", "remove_rule"]),
        *((call, ["a", None], "`forward` is NULL") for call in ["add_forward", "remove_forward"]),
        ("switch_network", [None, 1], "`name` is NULL"),
        ("request", ["a", '{"request":'], "not JSON"),
        ("request", ["a", "[" * 100_000], "not JSON"),
        ("request", ["a", "[]"], "JSON object"),
        ("events_next", [None, 0], "`events` is NULL"),
    ],
)
def test_a_bad_argument_is_named(library, call, arguments, message):
    with failure(errno.EINVAL, message):
        library(call, *arguments)


def test_null_is_harmless_where_there_is_no_error_to_fill(library):
    for call in "release", "command_close", "events_close", "result_free":
        library(call, None)
    assert library("command_fd", None, 1) == library("events_fd", None) == -1
    assert library.raw.agentvm_name(None) is None
    assert library.raw.agentvm_stop(None, None) == -1


def test_a_kept_sandbox_goes_through_its_states(library):
    with failure(errno.ENOENT, "no sandbox named kept"):
        library.exec("kept", ["true"])
    library("create", "kept", [*OPTIONS, "label=a=b"], None)
    with failure(errno.ESRCH, "not running"):
        library.exec("kept", ["true"])
    for call, state in ("start", "running"), ("pause", "paused"), ("resume", "running"):
        library(call, "kept")
        assert library("inspect", "kept")["state"] == state
    library("stop", "kept")
    assert [(it["state"], it["labels"]) for it in library("list")] == [("stopped", {"a": "b"})]
    library("destroy", "kept")
    assert library("list") == library("prune") == children() == []


def test_a_named_launch_is_exclusive_and_remembers_no_policy(library, agentvm):
    with launched(library, f"mount={agentvm.cwd}:/a", "allow=a.example", name="held"):
        library("allow", "held", "b.example")
        with failure(0, "in use"):
            library("launch", "held", OPTIONS)
    assert library("inspect", "held")["state"] == "stopped"
    with launched(library, name="held"):
        assert "mount" not in library("inspect", "held")["options"]
        assert ".example" not in str(library("request", "held", '{"request": "net-list"}'))


def test_no_config_file_is_read(library, agentvm):
    (agentvm.home / "config").mkdir()
    for directory in agentvm.cwd, agentvm.home / "config":
        (directory / "agentvm.conf").write_text("label = from=file\n")
    with launched(library, "workspace=.") as name:
        assert library("inspect", name)["labels"] == {}


@pytest.mark.parametrize(
    "size, head, tail", [(0, 0, 0), (10, 5, 5), (11, 5, 5), (3_000_000, 7, 0), (3_000_000, 0, 9999)]
)
def test_output_beyond_the_capture_is_counted(library, size, head, tail):
    with launched(library) as name:
        result = library.exec(name, ["stream", str(size)], capture=Capture(None, 0, head, tail))
    assert (len(result.out), result.omitted) == (head + tail, size - head - tail)


def test_threads_share_sandboxes_and_make_their_own(library):
    def work(number):
        with launched(library) as own:
            return [len(library.exec(name, ["stream", str(number)]).out) for name in (own, shared)]

    sizes = range(100_000, 100_024)
    with launched(library) as shared, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, sizes)) == [[size, size] for size in sizes]
        assert children() == []


def host(parts, agentvm, code):
    """A Python of its own, with `library` and a `sandbox` named `name`."""
    prelude = f"""
import os, signal, sys, pathlib
from tests.library.binding import *
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
library = Library(pathlib.Path({str(parts)!r}))
sandbox = library("launch", sys.argv[1] or None, {OPTIONS})
name = library.name(sandbox)
"""
    return lambda name="": subprocess.Popen(
        [PYTHON, "-c", prelude + code, name],
        env=agentvm.env,
        cwd=CHECKOUT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def test_a_host_may_ignore_sigchld_and_need_not_ignore_sigpipe(parts, agentvm):
    (agentvm.cwd / "large").write_bytes(bytes(8 << 20))
    code = f"""
print(library.exec(name, ["true"], capture=Capture(bytes(8 << 20), 8 << 20, 1, 0)).status)
try:
    library("copy_in", name, {str(agentvm.cwd / "large")!r}, "/")
except Failure as failure:
    print(failure.code)
library("release", sandbox)
print(library("list"))
"""
    with host(parts, agentvm, code)() as process:
        status, code, listed = process.communicate(timeout=PATIENCE_S)[0].split()
    assert (status, listed, process.returncode) == (b"0", b"[]", 0)
    assert int(code) in (errno.EPIPE, errno.ECONNRESET)


@pytest.mark.parametrize("name, left", [("", []), ("held", ["stopped"])])
def test_a_sandbox_ends_with_its_owner_though_a_forked_child_lives(parts, agentvm, name, left):
    code = "os.fork() and print('forked', flush=True); sys.stdin.read()"
    with host(parts, agentvm, code)(name) as process:
        assert process.stdout.readline() == b"forked\n"
        process.kill()
        wait_for(lambda: not agentvm.processes())
    assert [it["state"] for it in json.loads(agentvm.run("list", "--json").stdout)] == left


def test_events_can_be_polled(library):
    def pending():
        return select.select([library("events_fd", events)], [], [], 0)[0]

    with launched(library) as name:
        events = library("events_open", name)
        library("pause", name)
        library("resume", name)
        library("inspect", name)
        for state in "running", "paused", "running":
            assert pending()
            assert library("events_next", events, 0) == {"event": "state", "state": state}
        assert not pending()
        with failure(errno.EAGAIN, "nothing"):
            library("events_next", events, 1)
    assert library("events_next", events, -1)["event"] == "ended"
    with failure(errno.ESRCH, "ended"):
        library("events_next", events, -1)
    library("events_close", events)


@pytest.mark.parametrize("victim", ["agentvm-supervisor", "agentvm-devices", "agentvm-emulator"])
def test_a_sandbox_that_dies_fails_its_calls(library, agentvm, victim):
    with launched(library) as name:
        command = library("spawn", name, ["hang"], None, None)
        with failure(errno.EAGAIN, "nothing"):
            library.result("command_wait", command, 1)
        [pid] = [pid for pid, program in agentvm.processes().items() if program == victim]
        os.kill(pid, signal.SIGKILL)
        with failure(errno.ESRCH, "has ended|killed"):
            library.result("command_collect", command, None)
        library("command_signal", command, signal.SIGINT)
        library("command_close", command)
        with pytest.raises(Failure, match="no sandbox|not running|has ended"):
            library.exec(name, ["true"])
    assert not list((agentvm.home / "state/sandboxes").iterdir())


@pytest.mark.parametrize(
    "line, message",
    [
        (b'{"request": "status", "version": 2}', "speaks version 1 .* not 2"),
        (b'{"request": "status"}', "speaks version 1"),
        (b'{"request": "nothing", "version": 1}', "no request 'nothing'"),
        (b'{"request": "exec", "version": 1, "argv": [1]}', '"argv": it must be a string'),
        (b'{"request": \xff', "not a JSON object"),
    ],
)
def test_the_supervisor_refuses_a_bad_message_and_goes_on(library, agentvm, line, message):
    with launched(library) as name, socket.socket(socket.AF_UNIX) as client:
        client.connect(str(agentvm.home / "state/sandboxes" / name / "control"))
        client.sendall(line + b"\n")
        assert re.search(message, json.loads(client.recv(4096))["error"])
        assert library.exec(name, ["true"]).status == 0


@pytest.mark.parametrize(
    "answer, message",
    [
        (b'{"error": "this sandbox speaks version 2"}\n', "speaks version 2"),
        (b"{oops\n", "not a JSON object"),
        (b'{"status": 0', "has ended"),
        (b" " * (9 << 20), "over the limit"),
    ],
    ids=["version", "malformed", "cut", "endless"],
)
def test_a_bad_answer_is_a_failure(library, agentvm, answer, message):
    def serve():
        with listener.accept()[0] as client, contextlib.suppress(ConnectionError):
            client.recv(4096)
            client.sendall(answer)

    directory = agentvm.home / "state/sandboxes/other"
    directory.mkdir(parents=True)
    with socket.create_server(str(directory / "control"), family=socket.AF_UNIX) as listener:
        server = threading.Thread(target=serve)
        server.start()
        with pytest.raises(Failure, match=message):
            library.exec("other", ["true"])
        server.join()


def test_errors_have_kinds_and_update_changes_what_is_stored(library):
    library("create", "box", [*OPTIONS, "label=a=1", "hide=x"], None)
    library("update", "box", ["label=b=2", "remove=hide"], None)
    stored = library("inspect", "box")
    assert stored["labels"] == {"a": "1", "b": "2"} and "hide" not in stored["options"]
    for kind, *call in [
        ("usage", "create", "new", ["memory=lots"], None),
        ("not-found", "start", "absent"),
        ("exists", "create", "box", None, None),
        ("wrong-state", "pause", "box"),
        ("refused", "update", "box", ["disk=1G"], None),
    ]:
        with pytest.raises(Failure) as caught:
            library(*call)
        assert caught.value.kind == kind


def test_images_are_imported_listed_and_removed(library, agentvm):
    subprocess.run("mkdir bin && tar -cf root.tar bin", shell=True, check=True)
    digest = library("image_import", "root.tar", "mine")["digest"]
    assert digest in [image["digest"] for image in library("image_list")]
    library("create", "box", [*OPTIONS, "image=mine"], None)
    with pytest.raises(Failure, match="box") as caught:
        library("image_remove", "mine")
    assert caught.value.kind == "refused"
    library("destroy", "box")
    library("image_remove", "mine")
    assert digest not in [image["digest"] for image in library("image_list")]


def test_the_protocol_page_has_every_request():
    table = re.findall(r'\] = {"([\w-]+)",', (CHECKOUT / "wire/requests.c").read_text())
    table = [name for name in table if name not in ("launch", "claim")]  # which are internal
    page = (CHECKOUT / "docs/protocol.md").read_text()
    assert "exec" in table and [name for name in table if f"| `{name}` |" not in page] == []


def test_a_library_far_from_the_programs_looks_on_path(library, parts, agentvm, monkeypatch):
    shutil.copy(BUILD / "libagentvm.so.0", agentvm.cwd)
    lone = Library(agentvm.cwd)
    monkeypatch.setenv("PATH", f":.:{os.path.relpath(parts)}")
    with failure(0, "make install"):
        lone("launch", None, OPTIONS)
    (agentvm.cwd / "agentvm-kvm").symlink_to(parts / "agentvm-kvm")
    monkeypatch.setenv("PATH", str(agentvm.cwd))
    with launched(lone) as name:
        assert lone.exec(name, ["true"]).status == 0


def run_host(parts, agentvm, *command):
    environment = agentvm.env | EXACT_HEAP | {"PATH": str(parts)}
    return subprocess.check_output(command, env=environment, cwd=agentvm.cwd, timeout=PATIENCE_S)


def test_running_out_of_memory_is_a_failure_like_another(parts, agentvm):
    (agentvm.cwd / "tree/inner").mkdir(parents=True)
    assert run_host(parts, agentvm, BUILD / "tests/starve").split()[-1] == b"launch"


def test_sandboxes_leave_nothing_in_their_host(parts, agentvm):
    lines = run_host(parts, agentvm, BUILD / "bench/embed-load", "cycle", "30", *OPTIONS).split(
        b"\n"
    )
    assert lines[9].split()[:2] == lines[29].split()[:2]
