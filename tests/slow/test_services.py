"""Docker, PostgreSQL and bubblewrap, from Debian's packages, in one kept sandbox."""

import functools
import json
import shutil

import pytest

from tests.agents.mirrors import serve_debian
from tests.agents.parts import INSTALL_S
from tests.harness.wait import wait_for
from tests.harness.world import SHARED, Files

DOCKERFILE = """
FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
RUN mkdir /site && wget -qO /site/index.html http://good.test/greeting
CMD ["httpd", "-f", "-h", "/site"]
"""


@pytest.fixture(scope="module")
def box(world, module_agentvm):
    agentvm = world.adopt(module_agentvm)
    serve_debian(world)
    site = functools.partial(Files, directory=agentvm.cwd)
    world.remote.serve(world.remote.listen(SHARED, 80), site)
    (agentvm.cwd / "greeting").write_text("hello\n")
    (agentvm.cwd / "Dockerfile").write_text(DOCKERFILE)
    shutil.copy("/bin/busybox", agentvm.cwd)
    options = "--name box --workspace . --cpus 1 --memory 1G --allow good.test"
    agentvm.run(*options.split(), "--", "true")

    def guest(script, **more):
        words = ["exec", "box", "--", "sh", "-ec", script]
        return agentvm.run(*words, timeout=INSTALL_S, **more).stdout.decode().strip()

    yield guest
    agentvm.run("destroy", "--force", "box")


@pytest.fixture(scope="module")
def docker(box):
    box("apt-get install -qq docker.io; service docker start")
    wait_for(lambda: box("docker info --format {{.Driver}} || :") == "overlay2", "dockerd")
    box("docker build -qt site .")
    return box


def test_a_container_runs_with_limits_and_a_directory_of_the_workspace(docker, module_agentvm):
    script = "cd /sys/fs/cgroup; cat /site/index.html memory.max cpu.max; echo made >/w/made"
    said = docker(f"docker run --rm -m 64m --cpus 0.5 -v /workspace:/w site sh -c '{script}'")
    assert said.split() == ["hello", str(64 << 20), "50000", "100000"]
    assert (module_agentvm.cwd / "made").read_text() == "made\n"


def test_containers_meet_on_a_bridge_and_a_published_port_reaches_the_host(
    docker, module_agentvm, world
):
    docker("docker network create app; docker run -d --name web --network app -p 8080:80 site")
    wait_for(lambda: docker("curl -fs localhost:8080 || :") == "hello", "the container's server")
    assert docker("docker run --rm --network app site wget -qO- http://web/") == "hello"
    module_agentvm.run("forward", "add", "--name", "box", "8080")
    stream = world.host.connect("127.0.0.1", 8080)
    stream.sendall(b"GET / HTTP/1.0\r\n\r\n")
    assert stream.makefile("rb").read().endswith(b"\r\n\r\nhello\n")


def test_the_firewall_applies_to_containers(docker, module_agentvm):
    script = f"""for host in good.test neighbour.test {SHARED}; do
        wget -qO- http://$host/greeting || echo refused; done"""
    said = docker(f"docker run --rm site sh -c '{script}'")
    assert said.split() == ["hello", "refused", "refused"]
    denials = module_agentvm.run("net", "denials", "--name", "box", "--json").stdout
    assert any("neighbour.test" in denial["allow"] for denial in json.loads(denials))


@pytest.mark.parametrize("iptables", ["iptables-nft", "iptables-legacy"])
def test_iptables_has_its_usual_matches_and_targets(docker, iptables):
    rules = [
        "-p tcp -m multiport --dports 1,2 -m recent --set -j REJECT --reject-with tcp-reset",
        "-t nat -p tcp -m statistic --mode random --probability 0.5 -j REDIRECT --to-ports 3",
        "-m owner --uid-owner 1 -m iprange --dst-range 10.0.0.1-10.0.0.9 -j LOG",
    ]
    script = "".join(f"{iptables} -A OUTPUT {rule}; " for rule in rules)
    assert docker(f"unshare --net sh -ec '{script}{iptables}-save' | grep -c ^-A") == "3"


def test_bubblewrap_confines_root_and_other_users(box):
    box("apt-get install -qq bubblewrap")
    confined = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev sh -c"
    script = "'echo $$; touch /tmp/x || echo read-only; ip -o link | wc -l'"
    for prefix in ["", "sudo -u nobody"]:
        assert box(f"{prefix} {confined} {script}").split() == ["2", "read-only", "1"]


def test_postgresql_keeps_its_rows_over_a_restart(box, module_agentvm):
    psql = "service postgresql start >&2; cd /; sudo -u postgres psql -qAtc"
    box("apt-get install -qq postgresql")
    box(f"{psql} 'create table numbers as select generate_series(1, 1000) as n'")
    module_agentvm.run("stop", "box")
    module_agentvm.run("start", "box")
    assert box(f"{psql} 'select sum(n) from numbers'") == "500500"
