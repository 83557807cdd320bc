"""--systemd, with Debian's systemd, PostgreSQL and Docker, in one kept sandbox."""

import json
import shutil

import pytest

from tests.agents.mirrors import PACKAGES, serve_debian
from tests.agents.parts import INSTALL_S
from tests.harness.kept import status
from tests.harness.wait import wait_for

PLUGINS = "/usr/local/lib/docker/cli-plugins"
# It waits, since a start does so only for a while on a slow machine.
HEALTH = "systemctl is-system-running --wait || systemctl --failed"
UNIT = """
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'echo started >>/workspace/life'
ExecStop=/bin/sh -c 'echo stopped >>/workspace/life'
[Install]
WantedBy=multi-user.target
"""
DOCKERFILE = """
FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
RUN mkdir /site && echo hello >/site/index.html
"""
COMPOSE = {
    "services": {
        "web": {"image": "site", "command": "httpd -f -h /site", "cpus": 0.5},
        "client": {"image": "site", "command": "wget -qO- web", "depends_on": ["web"]},
    }
}


@pytest.fixture(scope="module")
def box(world, module_agentvm):
    agentvm = world.adopt(module_agentvm)
    serve_debian(world)
    options = f"--name box --workspace . --mount {PACKAGES}/programs:{PLUGINS}:ro --memory 1G"
    agentvm.run(*options.split(), "--cpus=1", "--", "true")

    def guest(script, *flags):
        words = ["exec", "box", *flags, "--", "sh", "-ec", script]
        return agentvm.run(*words, timeout=INSTALL_S).stdout.decode().strip()

    guest("apt-get install -qq systemd dbus")
    agentvm.run("stop", "box")
    agentvm.run("update", "box", "--systemd")
    agentvm.run("start", "box")
    yield guest
    agentvm.run("destroy", "--force", "box")


def test_commands_run_inside_a_system_that_has_booted(box):
    assert box(f"cat /proc/1/comm; {HEALTH}") == "systemd\nrunning"
    assert box("systemctl is-active dbus; systemd-run -qP echo hi").split() == ["active", "hi"]
    assert box("systemctl is-active dbus", "--user=nobody", "--tty") == "active"
    assert box(HEALTH) == "running"


def test_a_unit_starts_with_the_sandbox_and_stops_with_it(box, module_agentvm):
    life = module_agentvm.cwd / "life"
    (module_agentvm.cwd / "life.service").write_text(UNIT)
    box("cp life.service /etc/systemd/system; systemctl enable --now life")
    module_agentvm.run("stop", "box")
    module_agentvm.run("cp", "box:/etc/hostname", ".")  # which boots no service
    assert life.read_text().split() == ["started", "stopped"]
    module_agentvm.run("start", "box")
    assert box(HEALTH) == "running"
    assert life.read_text().split() == ["started", "stopped", "started"]

    module_agentvm.run("exec", "box", "--", "systemctl", "poweroff", check=False)
    wait_for(lambda: status(module_agentvm, "box")["state"] == "stopped")
    assert life.read_text().split() == ["started", "stopped"] * 2
    module_agentvm.run("start", "box")


def test_postgresql_is_back_after_a_restart(box, module_agentvm):
    psql = "cd /; sudo -u postgres psql -qAtc"
    box("apt-get install -qq postgresql; systemctl enable --now postgresql")
    box(f"{psql} 'create table answer as select 42'")
    module_agentvm.run("stop", "box")
    module_agentvm.run("start", "box")
    assert box(HEALTH) == "running"
    assert box(f"{psql} 'select * from answer'") == "42"


def test_the_sshd_of_base_is_off_until_it_is_enabled(box):
    assert box("systemctl is-active ssh || :") == "inactive"
    assert "ssh-ed25519" in box(
        "systemctl enable --now ssh; ssh-keyscan -T 600 -t ed25519 localhost"
    )


def test_docker_builds_with_buildx_and_runs_a_compose_project_with_limits(box, module_agentvm):
    (module_agentvm.cwd / "Dockerfile").write_text(DOCKERFILE)
    (module_agentvm.cwd / "compose.yaml").write_text(json.dumps(COMPOSE))
    shutil.copy("/bin/busybox", module_agentvm.cwd)
    box("apt-get install -qq docker.io; systemctl enable --now docker")
    box("docker buildx build -qt site .")
    assert box("docker compose run --rm client") == "hello"
    assert box("docker compose exec web cat /sys/fs/cgroup/cpu.max") == "50000 100000"
    box("docker compose down -t 0")
