"""dockerd with agentvm-oci for its default runtime, and the tools that speak to it."""

import json
import tempfile
from pathlib import Path

import pytest

from tests.harness.bundles import RUNTIME, SEARCH_PATH
from tests.harness.daemons import PATIENCE_S, Daemons
from tests.harness.podman import pack_image
from tests.harness.product import product_processes
from tests.harness.wait import wait_for

COMPOSE = """
services:
  web:
    image: tiny
    mem_limit: 64m
    command: sh -c 'echo served >/tmp/index.html; exec httpd -fvv -h /tmp'
    stop_signal: KILL
    healthcheck: {test: wget -qO- 127.0.0.1, interval: 5s, retries: 50, timeout: 5m}
  client:
    image: tiny
    mem_limit: 64m
    command: sh -c 'hostname -i; wget -qO- http://web/'
    depends_on: {web: {condition: service_healthy}}
"""


@pytest.fixture(scope="module")
def host():
    with tempfile.TemporaryDirectory() as name, Daemons(directory := Path(name)) as daemons:
        settings = {"runtimes": {"agentvm": {"path": str(RUNTIME)}}, "default-runtime": "agentvm"}
        (directory / "daemon.json").write_text(json.dumps(settings))
        daemons.start("containerd")
        wait_for(Path("/run/containerd/containerd.sock").exists, timeout=PATIENCE_S)
        daemons.start("dockerd --config-file daemon.json")
        wait_for(Path("/var/run/docker.sock").exists, timeout=PATIENCE_S)
        daemons(
            "docker", "import", f"--change=ENV PATH={SEARCH_PATH}", pack_image(directory), "tiny"
        )
        yield daemons
        for container in daemons("docker", "ps", "-aq").split():
            daemons("docker", "rm", "-f", container)
        wait_for(lambda: not product_processes())


def test_a_container_runs_stops_and_is_committed_as_under_runc(host):
    script = """id; hostname; grep -E '^(Cap|Seccomp:)' /proc/self/status
        cat /sys/fs/cgroup/memory.max; cat
        chown 5:6 /etc/group; chmod 4711 /etc/group; uname -r >/kernel; exit 3"""

    def outcome(runtime):
        options = [
            f"--runtime={runtime}",
            f"--name={runtime}",
            "-i",
            "-m64m",
            "--hostname=box",
            "--network=none",
        ]
        done = host.attempt("docker", "run", *options, "tiny", "sh", "-c", script, input="in\n")
        return done.returncode, done.stdout, sorted(host("docker", "diff", runtime).splitlines())

    assert outcome("agentvm") == outcome("runc")
    host("docker", "commit", "agentvm", "changed")
    shown = host(
        "docker",
        "run",
        "--runtime=runc",
        "--network=none",
        "changed",
        "sh",
        "-c",
        "stat -c %u:%g:%a /etc/group; cat /kernel",
    )
    assert shown.startswith("5:6:4711\n") and shown.endswith("-agentvm\n")
    assert (
        host.attempt("docker", "run", "-m64m", "--network=none", "tiny", "nothing").returncode
        == 127
    )
    assert (
        "cannot have the host's PID namespace"
        in host.attempt("docker", "run", "--pid=host", "--network=none", "tiny", "true").stderr
    )


def test_a_terminal_exec_top_and_running_out_of_memory(host):
    host(
        "docker",
        "run",
        "-dt",
        "--name=box",
        "-m64m",
        "tiny",
        "sh",
        "-c",
        "until [ -e /go ]; do sleep 1; done; exec tail /dev/zero",
    )
    assert host("docker", "exec", "-t", "box", "tty") == "/dev/pts/1\n"
    assert "agentvm-vmm" in host("docker", "top", "box")
    host("docker", "cp", "daemon.json", "box:/go")
    assert host("docker", "wait", "box") == "137\n"
    assert host("docker", "inspect", "--format={{.State.OOMKilled}}", "box") == "true\n"


def test_compose_services_find_each_other_by_name(host):
    (host.directory / "compose.yaml").write_text(COMPOSE)
    compose = ["docker-compose", "--project-name=two"]
    output = host(*compose, "up", "--no-log-prefix", "--exit-code-from=client")
    address = host(*compose, "logs", "--no-log-prefix", "client").split()[0]
    assert "served\n" in output and address.startswith("172.")
    assert f"{address}]" in host(*compose, "logs", "web")  # whom the server saw
    host(*compose, "down")


def test_the_devcontainer_cli_brings_a_workspace_up_and_runs_in_it(host):
    (project := host.directory / "project").mkdir()
    settings = {"image": "tiny", "runArgs": ["-m64m"], "postCreateCommand": "uname -r >kernel"}
    (project / ".devcontainer.json").write_text(json.dumps(settings))
    assert '"outcome":"success"' in host("devcontainer", "up", "--workspace-folder", project)
    assert (project / "kernel").read_text().endswith("-agentvm\n")
    assert (
        host("devcontainer", "exec", "--workspace-folder", project, "pwd")
        == "/workspaces/project\n"
    )
