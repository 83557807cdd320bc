"""Stored sandboxes, without booting any."""

import json

import pytest

from tests.harness.kept import refusal


def listing(agentvm):
    return {entry["name"]: entry for entry in json.loads(agentvm.run("list", "--json").stdout)}


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", "-x", ".hidden", "a b", "é", "n" * 64])
def test_a_bad_name_is_refused(agentvm, name):
    assert "cannot name a sandbox" in refusal(agentvm, "create", f"--name={name}")


def test_a_name_is_taken_once(agentvm):
    agentvm.run("create", "one", "--memory", "1G")
    assert "already" in refusal(agentvm, "create", "one", "--memory", "2G")
    assert listing(agentvm)["one"]["options"]["memory"] == 1 << 30


def test_a_failed_create_leaves_nothing(agentvm):
    (agentvm.cwd / "cut.tar").write_bytes(b"not an archive")
    assert "cut.tar" in refusal(agentvm, "create", "one", "--image", "cut.tar")
    assert list((agentvm.home / "state/sandboxes").iterdir()) == []


def test_what_needs_a_running_sandbox_says_so(agentvm):
    agentvm.run("create", "one")
    for command in [["exec", "one", "--", "true"], ["attach", "one"], ["pause", "one"]]:
        assert "agentvm-kvm start one" in refusal(agentvm, *command)
    assert "no sandbox named two" in refusal(agentvm, "start", "two")


def test_an_ambiguous_directory_lists_the_choices(agentvm):
    agentvm.run("create", "one", "--workspace", ".")
    agentvm.run("create", "two", "--workspace", ".")
    assert "one two" in refusal(agentvm, "destroy")
    agentvm.run("destroy", "one")
    assert json.loads(agentvm.run("status", "--json").stdout)["name"] == "two"


@pytest.mark.parametrize(
    "content, complaint",
    [(b"", "damaged"), (b'{"format": 1, "opt', "damaged"), (b'{"format": 99}', "newer")],
)
def test_a_record_that_cannot_be_read_harms_nothing_else(agentvm, content, complaint):
    agentvm.run("create", "bad")
    agentvm.run("create", "good")
    (agentvm.home / "state/sandboxes/bad/sandbox.json").write_bytes(content)
    assert complaint in refusal(agentvm, "start", "bad")
    assert complaint in refusal(agentvm, "--name", "bad", "--", "true")
    assert listing(agentvm)["good"]["state"] == "stopped"
    agentvm.run("prune", "--stopped")
    assert (agentvm.home / "state/sandboxes/bad/disk").exists()
    agentvm.run("destroy", "bad")
    assert listing(agentvm) == {}


def test_prune_takes_debris_and_only_the_sandboxes_asked_for(agentvm):
    agentvm.run("create", "a", "--label", "ci=1")
    agentvm.run("create", "b")
    (agentvm.home / "state/sandboxes/half-made").mkdir()

    def prune(*arguments):
        return json.loads(agentvm.run("prune", "--json", *arguments).stdout)["removed"]

    assert prune() == ["half-made"]
    assert prune("--stopped", "--label", "ci=1") == ["a"]
    assert list(listing(agentvm)) == ["b"]
