"""--spare, and the library's pool: sandboxes that are started before they are wanted."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.harness import checks
from tests.harness.host import BUILD
from tests.harness.kept import SMALL, destroy_all, refusal, status
from tests.harness.product import PROGRAM
from tests.harness.wait import wait_for
from tests.images.make import file, symlink, tar
from tests.library.binding import Library

SPARE = ["--quiet", *SMALL, "--workspace", ".", "--spare", "1h"]


@pytest.fixture(autouse=True)
def end_spares(agentvm):
    yield
    destroy_all(agentvm)


def offered(agentvm):
    return {path.name.split("-", 2)[2] for path in agentvm.home.glob("state/spares/*")}


def run(agentvm, script, *options, **more):
    """The name of the sandbox that ran it, and its output, once it has left its own spare."""
    before = offered(agentvm)
    result = agentvm.run(*SPARE, *options, "--", "sh", "-ec", f"hostname; {script}", **more)
    wait_for(lambda: offered(agentvm) - before)
    name, _, output = result.stdout.decode().partition("\n")
    return name, output


def leave_spare(agentvm, *options, **more):
    before = offered(agentvm)
    run(agentvm, "true", *options, **more)
    [name] = offered(agentvm) - before
    return name


def test_a_spare_serves_one_run_with_the_files_variables_and_hooks_of_that_moment(agentvm):
    options = ["--on-start", "cat file >>/seen"]
    (agentvm.cwd / "file").write_text("old\n")
    spare = leave_spare(agentvm, *options, "-e", "A=old", "-e", "B=old")
    assert status(agentvm, spare)["state"] == "spare"
    assert "is a spare" in refusal(agentvm, "exec", spare, "--", "true")
    assert "no sandbox" in refusal(agentvm, "status")

    (agentvm.cwd / "file").write_text("new\n")
    script = "cat /seen; echo $A ${B-unset}; touch /mark; rm file"
    assert run(agentvm, script, *options, "-e", "A=new") == (spare, "new\nnew unset\n")
    assert not (agentvm.home / "state/sandboxes" / spare).exists()

    agentvm.run("undo")
    [second] = offered(agentvm)
    assert run(agentvm, "test ! -e /mark; cat /seen", *options) == (second, "new\n")


def test_rules_ports_and_secrets_are_the_claimers(agentvm):
    secret = ["--secret", "KEY@good.test"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    spare = leave_spare(agentvm, *secret, "--allow=old.test", f"-p{port}:80", env={"KEY": "old"})
    socket.create_server(("127.0.0.1", port)).close()  # the spare does not hold it

    script = 'hostname; test -n "$KEY" -a -s "$NODE_EXTRA_CA_CERTS"; echo up; exec cat'
    claim = [*SPARE, *secret, "--allow=new.test", f"-p{port}:81", "--", "sh", "-ec", script]
    claimer = agentvm.popen(*claim, env={"KEY": "new"})
    assert [claimer.stdout.readline() for _ in range(2)] == [f"{spare}\n".encode(), b"up\n"]
    rules = agentvm.run("net", "list", "--name", spare).stdout
    assert b"new.test" in rules and b"old.test" not in rules
    [forward] = status(agentvm, spare)["network"]["forwards"]
    assert (forward["host-port"], forward["guest-port"]) == (port, 81)
    claimer.communicate()

    wait_for(lambda: offered(agentvm))
    assert "KEY" in refusal(agentvm, *SPARE, *secret, "--", "true")  # though its maker had one


def test_a_spare_with_other_options_is_never_used(agentvm):
    spare = leave_spare(agentvm)
    for other in ["--hide", "key"], ["--net", "none"], ["--user", "nobody"]:
        assert run(agentvm, "true", *other)[0] != spare
    without = agentvm.run(*SPARE, "--spare", "0", "--", "hostname")
    assert without.stdout.decode().strip() != spare and spare in offered(agentvm)


def test_a_spare_that_is_out_of_date_makes_way_for_a_true_start(agentvm):
    def replace_workspace():
        (agentvm.cwd / "ws").rename(agentvm.cwd / "old")
        subprocess.run(["git", "init", "-q", agentvm.cwd / "ws"], check=True)

    def move_hooks():
        git = ["git", "-C", agentvm.cwd / "ws", "config", "core.hooksPath", "hooks"]
        subprocess.run(git, check=True)

    def delete_history():
        shutil.rmtree(agentvm.home / "state/history")

    (agentvm.cwd / "ws").mkdir()
    leave_spare(agentvm, "--workspace=ws")
    for change in replace_workspace, move_hooks, delete_history:
        [spare] = offered(agentvm)
        change()
        assert run(agentvm, "test -d .git", "--workspace=ws")[0] != spare
        assert not (agentvm.home / "state/sandboxes" / spare).exists()


def test_an_image_that_was_replaced_is_not_the_spares(agentvm):
    def store(version):
        busybox = file("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755)
        links = [symlink(f"bin/{name}", "busybox") for name in ("sh", "cat", "hostname")]
        agentvm.run("image", "import", "-", "app", input=tar(busybox, *links, file("v", version)))

    store(b"1")
    spare = leave_spare(agentvm, "--image=app")
    assert run(agentvm, "cat /v", "--image=app") == (spare, "1")
    store(b"2")
    assert run(agentvm, "cat /v", "--image=app")[1] == "2"


def test_a_run_in_another_network_namespace_gets_none(agentvm):
    spare = leave_spare(agentvm)
    apart = ["unshare", "--user", "--map-current-user", "--net", PROGRAM, *SPARE, "--", "hostname"]
    name = subprocess.check_output(apart, env=agentvm.env, cwd=agentvm.cwd, text=True).strip()
    assert name != spare and spare in offered(agentvm)
    wait_for(lambda: len(offered(agentvm)) == 2)


def test_a_spare_sees_what_was_held_back_and_applied_while_it_waited(agentvm):
    first = leave_spare(agentvm)
    agentvm.run(*SPARE, "--spare", "0", "--", "sh", "-c", "echo guest >.envrc")
    assert run(agentvm, "cat .envrc") == (first, "guest\n")
    [second] = offered(agentvm)
    agentvm.run("diff")
    agentvm.run("apply")
    (agentvm.cwd / ".envrc").write_text("host\n")
    assert run(agentvm, "cat .envrc") == (second, "host\n")


def test_two_claimers_never_get_the_same_one(agentvm):
    spare = leave_spare(agentvm)
    [offer] = agentvm.home.glob("state/spares/*")
    for twin in "1", "2":  # so that each also gets as far as asking it
        offer.with_name(offer.name[:17] + twin * 16 + offer.name[33:]).touch()
    runs = [agentvm.popen(*SPARE, "--", "sh", "-c", "hostname; exec cat") for _ in range(3)]
    names = [process.stdout.readline().decode().strip() for process in runs]
    assert len(set(names)) == 3 and spare in names
    for process in runs:
        process.communicate()
    wait_for(lambda: len(offered(agentvm)) == 3)


def test_it_goes_by_itself_and_with_its_claimer(agentvm):
    agentvm.run(*SPARE, "--spare", "3s", "--", "true")
    wait_for(lambda: offered(agentvm))
    checks.assert_nothing_is_left(agentvm)
    assert not offered(agentvm)

    spare = leave_spare(agentvm)
    claimer = checks.start_waiting(agentvm, *SPARE)
    assert status(agentvm, spare)["state"] == "running"
    claimer.kill()
    checks.assert_nothing_is_left(agentvm)


def test_a_killed_spare_and_a_failing_hook_each_cost_one_start(agentvm):
    options = ["--on-start", "echo ran >>log; test ! -e fail"]
    killed = leave_spare(agentvm, *options)
    os.kill(status(agentvm, killed)["pid"], signal.SIGKILL)
    wait_for(lambda: not agentvm.processes())
    assert run(agentvm, "rm log; touch fail", *options)[0] != killed
    assert killed not in offered(agentvm)
    assert not (agentvm.home / "state/sandboxes" / killed).exists()
    assert "on-start" in refusal(agentvm, *SPARE, *options, "--", "true")
    assert (agentvm.cwd / "log").read_text() == "ran\n" and not offered(agentvm)


def test_prune_removes_what_a_killed_spare_left_and_keeps_the_others(agentvm):
    killed, living = leave_spare(agentvm), leave_spare(agentvm, "--net=none")
    os.kill(status(agentvm, killed)["pid"], signal.SIGKILL)
    wait_for(lambda: killed.encode() in agentvm.run("prune").stdout)
    assert offered(agentvm) == {living}


def test_hold_and_mcp_claim_one_and_leave_the_next(agentvm):
    spare = leave_spare(agentvm)
    ready = json.loads(agentvm.run("hold", *SPARE).stdout.splitlines()[0])
    assert ready["name"] == spare

    [spare] = wait_for(lambda: offered(agentvm))
    call = {"name": "run_command", "arguments": {"command": "hostname"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    answer = agentvm.run("mcp", *SPARE, input=json.dumps(request).encode() + b"\n").stdout
    assert spare in json.loads(answer)["result"]["content"][0]["text"]
    wait_for(lambda: offered(agentvm) - {spare})


def test_a_kept_sandbox_takes_none(agentvm):
    assert "throwaways" in refusal(agentvm, "hold", *SPARE, "--name", "box")
    assert "throwaways" in refusal(agentvm, *SPARE, "--name", "box", "--", "true")
    assert "--spare" in refusal(agentvm, "create", "box", "--spare", "1m")


def test_the_librarys_pool(agentvm, monkeypatch):
    monkeypatch.setenv("AGENTVM_HOME", str(agentvm.home))
    library, options = Library(BUILD), ["cpus=1", "memory=256M", "spare=1h"]
    library("pool_resize", options, 2)
    pool = offered(agentvm)
    listed = json.loads(agentvm.run("list", "--json").stdout)
    assert len(pool) == 2 and {entry["name"] for entry in listed} == pool

    boxes = [library("launch", None, [*options, f"env=N={number}"]) for number in range(3)]
    names = [library.name(box) for box in boxes]
    assert set(names[:2]) == pool and names[2] not in pool
    assert [library.exec(name, ["printenv", "N"]).out for name in names] == [b"0\n", b"1\n", b"2\n"]
    for box in boxes:
        library("release", box)
    assert len(offered(agentvm)) == 3
    library("pool_resize", options, 1)
    assert len(offered(agentvm)) == 1
    library("pool_resize", options, 0)
    checks.assert_nothing_is_left(agentvm)


def test_a_pools_spare_with_an_older_git_identity_is_not_used(agentvm, monkeypatch, tmp_path):
    monkeypatch.setenv("AGENTVM_HOME", str(agentvm.home))
    monkeypatch.setenv("HOME", str(tmp_path))
    library = Library(BUILD)
    options = ["cpus=1", "memory=256M", f"workspace={agentvm.cwd}", "spare=1h"]
    (tmp_path / ".gitconfig").write_text("[user]\nname = Before\n")
    library("pool_resize", options, 1)  # which waits until it has booted
    (tmp_path / ".gitconfig").write_text("[user]\nname = After\n")
    box = library("launch", None, options)
    assert library.exec(library.name(box), ["git", "config", "user.name"]).out == b"After\n"
    library("release", box)
    library("pool_resize", options, 0)
    checks.assert_nothing_is_left(agentvm)
