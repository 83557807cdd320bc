"""The real Podman, rootful and rootless, with agentvm-oci for its runtime."""

import contextlib
import functools
import os
import signal
import socket
import tempfile
from pathlib import Path

import pytest

from tests.harness.podman import IMAGE, Podman
from tests.harness.product import product_processes
from tests.harness.wait import wait_for

# One size, so one start snapshot. A user has no cgroup here, and so can set no limit.
SMALL = "--annotation=agentvm.options=memory=256M cpus=1"
HOST_USR = "--volume=/usr:/usr:ro"


@pytest.fixture(scope="module")
def engines():
    """Makes each of the two once, when it is first asked for."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def engine(rootless):
            return Podman(Path(stack.enter_context(tempfile.TemporaryDirectory())), rootless)

        yield engine


def use(podman):
    yield podman
    podman("pod", "rm", "--all", "--force", "--time=0")
    podman("rm", "--all", "--force", "--time=0")
    wait_for(lambda: not product_processes())
    assert not [*podman.directory.glob("home/.local/state/agentvm-kvm/sandboxes/*")]


@pytest.fixture
def rootful(engines):
    yield from use(engines(rootless=False))


@pytest.fixture
def rootless(engines):
    yield from use(engines(rootless=True))


CASES = r"""
    exec 2>&1; echo $$; id; hostname; umask; ulimit -n; env | sort; cat
    grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status
    ls /sys/class/net; ls -l /dev/null | cut -c-10
    cd /home; mkdir -m 2775 made; chown 1001:50 made
    cp /usr/bin/id /usr/bin/grep made; ln -s id made/link
    chmod 4755 made/id; chown -h 7:8 made/link; mkfifo made/fifo; chown 9 made/fifo
    python3 -Sc 'import os, sys; os.setxattr(*sys.argv[1:], b"\1\0\0\2\0\4" + bytes(14))' \
        made/grep security.capability
    touch made/open; chmod 6777 made/open
    su user -c 'made/id -u; made/grep CapEff /proc/self/status
        touch made/own /etc/x; echo >>made/open'
    stat -c '%n %u:%g %a' made made/* user /etc; echo new >/etc/linked; cat /etc/twin; rm /etc/group
    touch /volume/new; chown 1001 /volume/new; echo guest >>/one; touch /usr/x; exit 9"""


def test_the_same_cases_give_what_they_give_under_crun(rootless):
    def outcome(runtime):
        volume = rootless.new_directory(runtime)
        rootless("unshare", "touch", volume / "one")
        options = [
            "--name",
            runtime,
            "-i",
            "--hostname=box",
            "--network=none",
            "--ulimit=nofile=77:99",
            SMALL,
            HOST_USR,
        ]
        options += [f"--volume={volume}:/volume", f"--volume={volume}/one:/one"]
        ended = rootless.attempt(
            "--runtime", runtime, "run", *options, IMAGE, "sh", "-c", CASES, input="in\n"
        )
        owner = (volume / "new").stat().st_uid
        return (
            ended[:2],
            sorted(rootless("diff", runtime).splitlines()),
            owner,
            (volume / "one").read_text(),
        )

    ours, theirs = outcome("agentvm"), outcome("crun")
    assert ours[0][1].splitlines() == theirs[0][1].splitlines()
    assert ours == theirs
    assert ours[0][0] == 9 and "0\nCapEff:\t0000000000000400\n" in ours[0][1]
    assert "A /home/made/id" in ours[1] and ours[2:] == (101000, "guest\n")


def test_a_kept_id_with_an_init_a_port_exec_cp_and_a_restart(rootless):
    project = rootless.new_directory("project")
    options = [
        "--name=box",
        "-d",
        "--init",
        "--userns=keep-id:uid=1001,gid=1001",
        "-p127.0.0.1:8080:80",
        SMALL,
    ]
    script = "id -u >>/home/user/starts; ip -o link | cut -d: -f2 >/w/links; "
    script += "exec httpd -f -h /home/user -p 80"
    rootless(
        "run",
        *options,
        "--sysctl=net.ipv4.ip_unprivileged_port_start=0",
        f"-v{project}:/w",
        IMAGE,
        "sh",
        "-c",
        script,
    )
    assert wait_for(lambda: fetch("127.0.0.1", 8080, "starts")) == "1001\n"
    assert (project / "links").stat().st_uid == rootless.user and "eth0" in (
        project / "links"
    ).read_text()

    rootless("cp", project / "links", "box:/copied")
    assert not Path("/copied").exists()
    assert rootless.attempt(
        "exec", "-uroot", "box", "sh", "-c", "id -u; grep -c eth0 /copied; exit 5"
    )[:2] == (5, "0\n1\n")
    assert rootless.attempt("exec", "box", "nothing")[0] == 127
    rootless("stop", "box")
    assert rootless.inspect("box")["State"]["ExitCode"] == 143
    rootless("start", "box")
    wait_for(lambda: fetch("127.0.0.1", 8080, "starts") == "1001\n1001\n")


def fetch(address, port, path=""):
    """The body, or None."""
    try:
        with socket.create_connection((address, port), timeout=30) as server:
            server.sendall(f"GET /{path} HTTP/1.0\r\n\r\n".encode())
            return server.makefile(newline="").read().partition("\r\n\r\n")[2] or None
    except ConnectionError:
        return None


SERVERS = r"""
import socket, threading
def serve(listener):
    while True:
        stream, client = listener.accept()
        with stream: stream.recv(99), stream.sendall(f"\r\n\r\n{client[0]}".encode())
for address in ("127.0.0.1", 81), ("", 80):
    threading.Thread(target=serve, args=[socket.create_server(address)]).start()
"""


def test_a_pod_answers_at_its_address_and_keeps_its_loopback_to_itself(rootful):
    # Podman 4.3 denies every device in a pod's own cgroup.
    rootful(
        "pod",
        "create",
        "--name=pod",
        "--infra-name=infra",
        "--share-parent=false",
        "--infra-command=/catatonit -P",
    )
    rootful(
        "run", "-d", "--pod=pod", "--name=server", SMALL, HOST_USR, IMAGE, "python3", "-Sc", SERVERS
    )
    network = rootful.inspect("infra")["NetworkSettings"]
    address, gateway = network["IPAddress"], network["Gateway"]
    assert wait_for(lambda: fetch(address, 80)) == gateway
    assert fetch(address, 81) is None
    script = "hostname -i; echo | nc localhost 81 | tail -1; nc 127.0.0.1 82 2>&1"
    _, output, _ = rootful.attempt("run", "--rm", "--pod=pod", SMALL, IMAGE, "sh", "-c", script)
    assert output.startswith(f"{address}\n127.0.0.1") and "refused" in output

    rootful("pause", "server")
    assert rootful.inspect("server")["State"]["Status"] == "paused"
    rootful("unpause", "server")
    assert fetch(address, 80) == gateway
    os.kill(rootful.inspect("server")["State"]["ConmonPid"], signal.SIGKILL)
    assert fetch(address, 80) == gateway
    rootful.attempt("kill", "server")  # it complains that conmon has told no status


def test_limits_and_an_id_map_hold_and_running_out_of_memory_reads_as_under_crun(rootful):
    Path("/tmp/roots").write_text("root's\n")
    script = """nproc; cd /sys/fs/cgroup; cat memory.max pids.max /roots
        echo >/roots; chmod u+s /roots; touch /volume/mapped; exec tail /dev/zero"""
    options = ["--name=greedy", "--network=none", "--memory=32m", "--cpus=1", "--pids-limit=5"]
    options += ["--uidmap=0:200000:65536", "-v/tmp/roots:/roots", "-v/tmp:/volume"]
    ended = rootful.attempt("run", *options, IMAGE, "sh", "-c", script)
    assert ended[:2] == (137, "1\n33554432\n5\nroot's\n"), ended
    assert (
        Path("/tmp/roots").read_text() == "root's\n"
        and Path("/tmp/roots").stat().st_mode == 0o100644
    )
    assert Path("/tmp/mapped").stat().st_uid == 200000
    # That is where engines look. Podman 4.3 misses it, whatever the runtime.
    assert "oom_kill 1\n" in Path("/sys/fs/cgroup/libpod_parent/memory.events").read_text()
