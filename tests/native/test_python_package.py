"""The Python package as pip delivers it, and whatever of it needs no guest."""

import subprocess

import agentvm as package
import pytest
from agentvm import NotFoundError, Sandbox, UsageError

from tests.harness.host import BUILD, PYTHON
from tests.library.parts import install_with_driver_guest
from tests.python.parts import state_of

USE = """
import agentvm, importlib.metadata
print(importlib.metadata.version("agentvm"))
with agentvm.Sandbox.create(accel="emulate") as box:
    print(box.run(["stream", "3"]).stdout)
"""


def test_the_wheel_installs_and_finds_an_installed_library(agentvm, tmp_path):
    version = agentvm.run("--version").stdout.decode().split()[-1]
    site, programs = tmp_path / "site", tmp_path / "lib/agentvm-kvm"
    pip = [
        PYTHON,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-index",
        "--no-compile",
        "--target",
        site,
    ]
    subprocess.run([*pip, BUILD / f"agentvm-{version}-py3-none-any.whl"], check=True)
    assert (site / "agentvm/py.typed").exists()
    programs.mkdir(parents=True)
    install_with_driver_guest(programs)
    (programs / "libagentvm.so.0").rename(tmp_path / "lib/libagentvm.so.0")
    (tmp_path / "agentvm-kvm").symlink_to(programs / "agentvm-kvm")

    environment = agentvm.env | {"PYTHONPATH": str(site), "PATH": str(tmp_path)}
    said = subprocess.check_output([PYTHON, "-c", USE], env=environment, cwd=agentvm.cwd, text=True)
    assert said == f"{version}\nxxx\n"


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Sandbox.create(memroy="1G"), "no option 'memroy'"),
        (lambda: Sandbox.create(memory="lots"), "memory: .*lots"),
        (lambda: Sandbox.create(allow={"a.test"}), "allow cannot be a set"),
        (lambda: Sandbox.create(env=["A=1"]), "env must be a dict"),
        (lambda: Sandbox.create(env={"A": 1}), "A in env must be a string"),
        (lambda: Sandbox.create(mounts={"data": "."}), "not an absolute path"),
        (lambda: Sandbox("a").run("true", workdir="/"), "no option 'workdir'"),
        (lambda: Sandbox("a").run("true", timeout=0), "above 0"),
        (lambda: Sandbox("a").run("true", stdin=1), "stdin must be"),
        (lambda: Sandbox("a").run([]), "a program first"),
        (lambda: Sandbox("a").run(["sleep", 1]), "not text"),
        (lambda: Sandbox("a").run("a\0b"), "NUL"),
        (lambda: Sandbox("a").spawn("sh", terminal=(0, 80)), "0 rows"),
        (lambda: Sandbox("a").files.read_bytes(7), "not text"),
        (lambda: Sandbox("a").files.read_bytes("f", offset=-1), "offset must be"),
        (lambda: Sandbox("a").workspace.undo(), "no workspace"),
        (lambda: package.Workspace(".").undo("src"), "must be a list"),
        (lambda: Sandbox.connect("../a"), "cannot name"),
    ],
)
def test_bad_input_is_named(agentvm, call, message):
    with state_of(agentvm), pytest.raises(UsageError, match=message):
        call()


def test_a_sandbox_that_is_not_there_says_so(agentvm):
    with state_of(agentvm):
        assert not Sandbox("absent").is_running()
        for call in lambda: Sandbox.connect("absent"), lambda: Sandbox("absent").files.exists("/"):
            with pytest.raises(NotFoundError, match="absent"):
                call()


@pytest.mark.parametrize(
    "name", ["Sandbox", "Command", "Files", "Network", "Snapshots", "Workspace"]
)
def test_asyncio_has_every_method(name):
    def methods(of):
        return {name for name in dir(of) if not name.startswith("_")}

    assert methods(getattr(package, name)) == methods(getattr(package, f"Async{name}"))
