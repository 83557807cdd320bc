"""Shorthand for tests of kept sandboxes."""

import json
from typing import Any

from tests.harness.checks import assert_one_clear_line
from tests.harness.product import Agentvm, Argument

SMALL = ["--cpus", "1", "--memory", "256M"]


def status(agentvm: Agentvm, name: str) -> Any:
    return json.loads(agentvm.run("status", name, "--json").stdout)


def names(agentvm: Agentvm, *arguments: str) -> list[str]:
    return [entry["name"] for entry in json.loads(agentvm.run("list", "--json", *arguments).stdout)]


def shell(agentvm: Agentvm, name: str, script: str, **options: Any) -> bytes:
    return agentvm.run("exec", name, "--", "sh", "-c", script, **options).stdout


def destroy_all(agentvm: Agentvm) -> None:
    for name in names(agentvm):
        agentvm.run("destroy", "--force", name)


def refusal(agentvm: Agentvm, *arguments: Argument, **options: Any) -> str:
    """The one line with which a command fails."""
    result = agentvm.run(*arguments, check=False, **options)
    assert_one_clear_line(result)
    return result.stderr.decode()
