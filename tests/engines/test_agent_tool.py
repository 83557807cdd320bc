"""What a tool such as yoloai has rootless Podman do, with a Debian image: see docs/engines.md."""

import functools
import http.server
import tempfile
import threading
from pathlib import Path

import pytest

from tests.harness.daemons import ENGINES, PATIENCE_S
from tests.harness.podman import Podman
from tests.harness.product import product_processes
from tests.harness.terminal import Terminal
from tests.harness.wait import wait_for

DOCKERFILE = """
FROM plain
RUN uname -r | grep agentvm && useradd -m agent && \
    echo 'agent ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/agent
"""
# It starts as root, gives its user the host's id, closes all ports but one, and waits for a file.
ENTRYPOINT = """set -e
    sed -i /:1001:1001:/d /etc/passwd; usermod --uid 1001 agent
    iptables -A OUTPUT -o lo -j ACCEPT
    iptables -A OUTPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
    iptables -A OUTPUT -d 10.0.2.2 -p tcp --dport 8001 -j ACCEPT
    iptables -A OUTPUT -j REJECT --reject-with icmp-port-unreachable
    echo ready >/status; until grep -q go /status; do sleep 1; done
    cat /file[1-5] /dir[1-5]/note >/work/seen; echo done >/status; exec sleep infinity"""
GET = "exec 3<>/dev/tcp/10.0.2.2/$0 && printf 'GET /note HTTP/1.0\\r\\n\\r\\n' >&3 && tail -1 <&3"


@pytest.fixture
def podman():
    with tempfile.TemporaryDirectory() as directory:
        engine = Podman(Path(directory), rootless=True, patience=PATIENCE_S)
        engine("import", ENGINES / "debian.tar", "plain")
        (engine.new_directory("context") / "Dockerfile").write_text(DOCKERFILE)
        engine("build", "--pull-never", "--tag=debian", "context")
        yield engine
        engine("rm", "--all", "--force", "--time=0")
        wait_for(lambda: not product_processes())


def test_create_start_exec_inspect_logs_rename_stop_and_remove(podman):
    work = podman.new_directory("work")
    podman("unshare", "sh", "-c", "cd work; echo >../home/status; echo host >note")
    status = podman.directory / "home/status"
    binds = [f"-v{work}:/work", f"-v{status}:/status"]
    binds += [
        f"-v{work}{source}:/{name}{n}:ro"
        for n in range(1, 6)
        for source, name in [("", "dir"), ("/note", "file")]
    ]
    for port in 8001, 8002:
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=work)
        threading.Thread(
            target=http.server.HTTPServer(("127.0.0.1", port), handler).serve_forever, daemon=True
        ).start()
    options = "--name=new --init --userns=keep-id:uid=1001,gid=1001 --user=root"
    options += " --hostname=task --cap-add=NET_ADMIN"
    network = "--network=slirp4netns:allow_host_loopback=true"
    podman("create", *options.split(), network, *binds, "debian", "sh", "-c", ENTRYPOINT)
    podman("start", "new")
    wait_for(
        lambda: status.read_text() == "ready\n" or podman("ps", "-q") == "", timeout=PATIENCE_S
    )
    assert podman.attempt("logs", "new") == (0, "", "")
    status.write_text("go\n")
    wait_for(lambda: status.read_text() == "done\n")
    assert (work / "seen").read_text() == "host\n" * 10

    podman("rename", "new", "task")
    as_agent = ["exec", "-i", "-uagent", "task"]
    assert (
        podman(*as_agent, "sh", input="touch /work/own; sudo id -u; sudo hostname") == "0\ntask\n"
    )
    assert (work / "own").stat().st_uid == podman.user
    assert podman(*as_agent, "bash", "-c", GET, "8001") == "host\n"
    assert "Connection refused" in podman.attempt(*as_agent, "bash", "-c", GET, "8002")[2]
    podman("exec", "-d", "task", "touch", "/work/detached")
    wait_for((work / "detached").exists)

    resized = 'size() { until stty size | grep "$1"; do sleep 1; done; }; '
    resized += "size '24 80'; size '31 99'; exit 4"
    terminal = Terminal(
        functools.partial(podman.popen, "exec", "-it", "task", "bash", "-c", resized), 24, 80
    )
    terminal.expect("24 80")
    terminal.resize(31, 99)
    terminal.expect("31 99")
    assert terminal.wait() == 4
    terminal.close()
    podman("stop", "task")
    assert podman.inspect("task")["State"]["ExitCode"] == 143
