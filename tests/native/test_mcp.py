"""The MCP server against a client that is broken. The test driver plays the VM."""

import json
import os
import signal
import subprocess

import pytest

from tests.harness.checks import assert_nothing_is_left, assert_one_clear_line, pid_of
from tests.library.parts import install_with_driver_guest

META = "io.modelcontextprotocol/"


class Server:
    def __init__(self, process):
        self.process = process

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, message):
        self.send(message)
        return self.receive()


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def stateless(method, revision="2026-07-28", **params):
    meta = {META + "protocolVersion": revision, META + "clientCapabilities": {}}
    return request(method, _meta=meta, **params)


def call(tool, id=1, **arguments):
    return request("tools/call", id, name=tool, arguments=arguments)


@pytest.fixture
def server(agentvm, tmp_path):
    command = [install_with_driver_guest(tmp_path) / "agentvm-kvm", "mcp", "--accel=emulate"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--timeout=1000"], env=agentvm.env, **pipes) as process:
        made = Server(process)
        assert made.ask(request("ping"))["result"] == {}
        yield made
    assert_nothing_is_left(agentvm)


def test_a_bad_message_gets_its_error_and_the_next_is_served(server):
    for message, code in [
        (b'{"jsonrpc": ', -32700),
        (b'"\xff"', -32700),
        (b"[" * 100_000, -32700),
        (b"[]", -32600),
        (b" " * (33 << 20), -32600),
        (request("resources/list"), -32601),
        (request("tools/call"), -32602),
        (call("allow_host"), -32602),
    ]:
        assert server.ask(message)["error"]["code"] == code
    server.send(b"\r")
    server.send({"jsonrpc": "2.0", "method": "notifications/cancelled"})
    assert server.ask(request("ping", "last"))["id"] == "last"


def test_a_request_that_cannot_be_read_is_answered_under_its_own_id(server):
    for arguments, words in [
        ({"command": "echo \ud83d", "id": 'decoy"}]'}, "invalid Unicode"),
        ({"timeout_seconds": 10**30}, "too big"),
        ({"command": "x" * (33 << 20)}, "32 MiB"),
    ]:
        message = {"method": "tools/call", "params": {"arguments": arguments}, "id": 'la"st'}
        answer = server.ask(message)
        assert answer["id"] == 'la"st' and words in answer["error"]["message"]


def test_null_stands_for_an_argument_that_is_left_out(server):
    message = call("run_command", command="true", workdir=None, stdin=None, timeout_seconds=None)
    assert server.ask(message)["result"]["isError"] is False


def test_the_stateless_revision_needs_no_opening(server):
    found = server.ask(stateless("server/discover"))["result"]
    assert found["supportedVersions"][0] == "2026-07-28" and "tools" in found["capabilities"]
    assert found["_meta"][META + "serverInfo"]["name"] == "agentvm-kvm"
    listed = server.ask(stateless("tools/list"))["result"]
    assert (listed["resultType"], listed["ttlMs"], listed["cacheScope"]) == (
        "complete",
        0,
        "private",
    )
    assert "resultType" not in server.ask(request("tools/list"))["result"]

    error = server.ask(stateless("tools/list", "2099-01-01"))["error"]
    assert error["code"] == -32022
    assert error["data"] == {"supported": found["supportedVersions"], "requested": "2099-01-01"}
    incomplete = request("tools/list", _meta={META + "protocolVersion": "2026-07-28"})
    assert server.ask(incomplete)["error"]["code"] == -32602
    assert server.ask(stateless("ping"))["error"]["code"] == -32601


def test_bad_arguments_are_explained_to_the_model(server):
    for message, words in [
        (call("run_command"), "command"),
        (call("run_command", command=["true"]), "command needs a value of the type string"),
        (call("run_command", command="a\0b"), "NUL"),
        (call("run_command", command="true", timeout_seconds=0), "above 0"),
        (call("run_command", command=None), "command"),
        (call("run_command", command="x" * (9 << 20)), "8 MiB"),
        (request("tools/call", name="wait_command", arguments={"id": 7}), "no command 7"),
        (call("read_file", path="a", offset=-1), "negative"),
        (call("write_file", path="a"), "content"),
        (request("tools/call", name="read_file", arguments=[]), "no object"),
    ]:
        result = server.ask(message)["result"]
        assert result["isError"] and words in result["content"][0]["text"]


@pytest.mark.parametrize(
    "asked, given", [("2024-11-05", "2024-11-05"), ("2026-07-28", "2025-11-25")]
)
def test_the_revision_is_the_clients_if_it_is_known(server, asked, given):
    answer = server.ask(request("initialize", protocolVersion=asked))
    assert answer["result"]["protocolVersion"] == given


def test_calls_are_answered_after_the_input_ends(server):
    for id in range(20):
        server.send(call("run_command", id, command="true"))
    server.process.stdin.close()
    assert sorted(json.loads(line)["id"] for line in server.process.stdout) == list(range(20))
    assert server.process.wait() == 0


def test_a_dead_sandbox_is_an_error_of_each_call(server, agentvm):
    os.kill(pid_of(agentvm, "agentvm-supervisor"), signal.SIGKILL)
    result = server.ask(call("run_command", command="true"))["result"]
    assert result["isError"] and "sandbox" in result["content"][0]["text"]


def test_a_bad_policy_stops_it_before_it_serves(agentvm):
    assert_one_clear_line(agentvm.run("mcp", "--workspace=absent", check=False), "absent")
