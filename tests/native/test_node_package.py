"""The Node package as npm delivers it."""

import json
import shutil
import subprocess

import pytest

from tests.harness.host import CHECKOUT
from tests.node.project import MODULES, run_suite

NPM = ["npm", "--offline", "--no-audit", "--no-fund", "--no-update-notifier"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """An empty project, into which it was installed under its own name and under the original's."""
    directory = tmp_path_factory.mktemp("project")
    tarball = run(*NPM, "pack", CHECKOUT / "sdk/node", cwd=directory).strip()
    (directory / "package.json").write_text("{}")
    run(*NPM, "install", f"./{tarball}", f"deepclause-agentvm@file:{tarball}", cwd=directory)
    return directory


def test_it_loads_in_both_kinds_of_module(project):
    script = "console.log(typeof new AgentVM().exec)"
    required = f"const {{ AgentVM }} = require('deepclause-agentvm'); {script}"
    imported = f"import {{ AgentVM }} from 'agentvm-kvm'; {script}"
    assert run("node", "-e", required, cwd=project) == "function\n"
    assert run("node", "--input-type=module", "-e", imported, cwd=project) == "function\n"


def test_it_has_the_products_version_and_nothing_to_build_or_fetch(project, agentvm):
    manifest = json.loads((project / "node_modules/agentvm-kvm/package.json").read_text())
    assert manifest["version"] in agentvm.run("--version").stdout.decode().split()
    assert not {"scripts", "dependencies"} & set(manifest)
    assert (project / "node_modules/agentvm-kvm/README.md").exists()


def test_its_types_accept_good_use_and_refuse_bad(project):
    shutil.copy(CHECKOUT / "tests/node/usage.ts", project)
    flags = "--noEmit --strict --module node16 --lib es2022".split()
    assert run(MODULES / ".bin/tsc", *flags, "usage.ts", cwd=project) == ""


def test_bad_input(agentvm):
    run_suite(agentvm, "input")


def test_the_lock_file_names_no_registry():
    packages = json.loads((CHECKOUT / "tests/node/package-lock.json").read_text())["packages"]
    assert [name for name, package in packages.items() if "resolved" in package] == []
