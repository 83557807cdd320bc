"""Running JavaScript that has our package, as npm packs it, and the tests' own packages."""

import re
import subprocess
from pathlib import Path
from typing import Any

from tests.harness.host import BUILD, CHECKOUT
from tests.harness.product import Agentvm

MODULES = BUILD / "tests/node/node_modules"
SUITE_SECONDS = 900


def run_node(agentvm: Agentvm, script: Path, *arguments: str, **options: Any) -> str:
    environment = agentvm.env | {
        "PATH": f"{BUILD}:{agentvm.env['PATH']}",
        "NODE_PATH": f"{MODULES.parent / 'packed'}:{MODULES}",
    }
    done = subprocess.run(
        ["node", script, *arguments],
        env=environment,
        cwd=agentvm.cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=SUITE_SECONDS,
        **options,
    )
    assert done.returncode == 0, done.stdout
    return str(done.stdout)


def run_suite(agentvm: Agentvm, name: str, *arguments: str, **options: Any) -> None:
    """tests/node/NAME.test.js, all of whose tests must run and pass."""
    report = run_node(agentvm, CHECKOUT / f"tests/node/{name}.test.js", *arguments, **options)
    counts = dict(re.findall(r"^\S (tests|pass) (\d+)$", report, re.M))
    assert counts["tests"] == counts["pass"] != "0", report
    print(report)
