"""Shorthand for tests of kept sandboxes."""

import json
from typing import Any

from tests.harness.product import Agentvm

SMALL = ["--cpus", "1", "--memory", "256M"]


def status(agentvm: Agentvm, name: str) -> Any:
    return json.loads(agentvm.run("status", name, "--json").stdout)


def names(agentvm: Agentvm, *arguments: str) -> list[str]:
    return [entry["name"] for entry in json.loads(agentvm.run("list", "--json", *arguments).stdout)]


def shell(agentvm: Agentvm, name: str, script: str, **options: Any) -> bytes:
    return agentvm.run("exec", name, "--", "sh", "-c", script, **options).stdout


def refusal(agentvm: Agentvm, *arguments: str, **options: Any) -> str:
    result = agentvm.run(*arguments, check=False, **options)
    assert (result.returncode, result.stdout) == (125, b"")
    assert result.stderr.count(b"\n") == 1
    return result.stderr.decode()
