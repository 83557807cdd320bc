"""--secret and --ssh-agent, with the guest's own clients and real servers."""

import base64
import re
import secrets
import subprocess
from pathlib import Path

import pytest

from tests.harness.search import memory_of
from tests.harness.wait import wait_for
from tests.harness.world import LONE, Files

VALUE = f"sk-{secrets.token_hex(16)}"


class Recorder(Files):
    seen = []

    def do_GET(self):
        self.seen.append(self.headers["Authorization"])
        self.send_response(200 if self.headers["Authorization"] else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="t"')
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture(scope="module")
def forge(world):
    """An sshd with a bare repository, and an agent that has the key to it."""
    home = world.directory
    set_up = """mkdir .ssh; for name in host key; do ssh-keygen -qt ed25519 -N '' -f $name; done
        cp key.pub .ssh/authorized_keys; git init -q --bare repo.git
        for name in github.com private.test; do echo $name $(cat host.pub); done >.ssh/known_hosts
        ssh-keygen -qHf .ssh/known_hosts"""
    subprocess.run(["sh", "-ec", set_up], cwd=home, check=True, capture_output=True)
    with open(home / "hosts", "a") as hosts:
        hosts.write(f"{LONE} github.com\n")
    settings = [f"HostKey={home}/host", "StrictModes=no", "PidFile=none", "LogLevel=error"]
    sshd = world.remote.start("/usr/sbin/sshd", "-Def/dev/null", *(f"-o{s}" for s in settings))
    world.host.start("ssh-agent", "-Da", home / "agent", stdout=subprocess.DEVNULL)
    env = {"HOME": str(home), "SSH_AUTH_SOCK": str(home / "agent")}
    # Limited to one server, the key signs only if the guest's ssh can tell the agent which it has.
    add = ["ssh-add", "-q", "-H", home / ".ssh/known_hosts", "-h", "github.com", home / "key"]
    wait_for(lambda: subprocess.run(add, env=env).returncode == 0)
    world.remote.await_listener(sshd, 22)
    return env


@pytest.fixture(scope="module")
def box(world, forge, module_agentvm):
    tls, certificate = world.certify("good.test", "neighbour.test", "127.0.0.1")
    world.remote.serve(world.remote.listen("0.0.0.0", 443), Recorder, tls)
    world.host.serve(world.host.listen("127.0.0.1", 8443), Recorder, tls)
    agentvm = world.adopt(module_agentvm)
    agentvm.env |= {**forge, "SSL_CERT_FILE": str(certificate)}
    options = "--secret KEY@good.test,127.0.0.1:8443 --host-port 8443 --allow neighbour.test"
    options += " --ssh-agent --cpus 1 --memory 256M"
    agentvm.run("--name", "box", *options.split(), "--", "true", env={"KEY": VALUE})
    yield lambda script, **more: agentvm.run("exec", "box", "--", "sh", "-ec", script, **more)
    agentvm.run("destroy", "box", "--force")


@pytest.mark.parametrize(
    "client",
    [
        'curl -fsS -H "Authorization: $KEY" https://good.test/',
        'curl -fsS -H "Authorization: $KEY" https://localhost:8443/',
        'curl -fsS -H "Authorization: $KEY" https://192.168.127.1:8443/',
        'python3 -c \'import os, http.client as h; c = h.HTTPSConnection("good.test");'
        'c.request("GET", "/", None, {"Authorization": os.environ["KEY"]}); c.getresponse()\'',
    ],
)
def test_the_server_gets_the_value(box, client):
    Recorder.seen.clear()
    box(client)
    assert Recorder.seen == [VALUE]


def test_git_sends_it_as_a_password(box):
    box('git ls-remote "https://me:$KEY@good.test/repo.git"', check=False)
    assert Recorder.seen[-1] == "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()


def test_another_host_gets_the_placeholder(box):
    result = box('curl -kfsS -H "Authorization: $KEY" https://neighbour.test/; printf %s "$KEY"')
    assert Recorder.seen[-1] == result.stdout.decode() != VALUE


def test_the_value_is_in_no_file_no_command_line_and_not_in_the_guest(box, module_agentvm):
    result = box('curl -H "Authorization: $KEY" https://good.test/; echo $KEY | tee /k; sync')
    placeholder = result.stdout.strip()
    processes = module_agentvm.processes()
    assert "agentvm-proxy" in processes.values()
    assert not any(VALUE in Path(f"/proc/{pid}/cmdline").read_text() for pid in processes)

    (devices,) = (pid for pid, name in processes.items() if name == "agentvm-net")
    found = [(placeholder in part, VALUE.encode() in part) for part in memory_of(devices)]
    assert (True, False) in found and not any(value for _, value in found)

    files = [path for path in module_agentvm.home.rglob("*") if path.is_file()]
    archive = subprocess.check_output(["tar", "-cSP", *files])  # which leaves out the disk's holes
    assert placeholder in archive and VALUE.encode() not in archive


def test_git_pushes_over_ssh_with_no_key_in_the_guest(box, world):
    result = box(
        "git init -q /tmp/r; cd /tmp/r; git -c user.name=t -c user.email=t@t commit --allow-empty"
        " -qm pushed; git push -q tester@github.com:repo.git HEAD:refs/heads/new;"
        "cat /etc/ssh/ssh_known_hosts2"
    )
    log = ["git", "-C", world.directory / "repo.git", "log", "--format=%s", "new"]
    assert subprocess.check_output(log) == b"pushed\n"
    assert result.stdout.count(b"ssh-ed25519") == 1


def test_the_guest_cannot_change_the_agent(box, world):
    script = "ssh-keygen -qt ed25519 -N '' -f /tmp/k; ssh-add /tmp/k || echo refused;"
    result = box(script + "ssh-add -D || echo refused; ssh-add -L")
    assert result.stdout == b"refused\nrefused\n" + (world.directory / "key.pub").read_bytes()


def test_secrets_and_host_ports_come_and_go_while_it_runs(box, world, module_agentvm):
    world.host.serve(world.host.listen("127.0.0.1", 8080), Recorder)
    held = """import http.client as h, os
c = h.HTTPSConnection("good.test"); c.connect(); print(flush=True); input()
c.request("GET", "/", None, {"Authorization": os.environ["KEY"]}); c.getresponse()"""
    earlier = module_agentvm.popen("exec", "box", "--", "python3", "-c", held)
    earlier.stdout.readline()
    more = ["--secret", "LATE@neighbour.test", "--host-port", "8080"]
    assert b"has no value" in module_agentvm.run("update", "box", *more, check=False).stderr
    assert b"LATE" in module_agentvm.run("update", "box", *more, env={"LATE": "late-value"}).stderr

    Recorder.seen.clear()
    earlier.communicate(b"\n")
    fetch = "curl -fsSk -H Authorization:"
    script = (
        f"{fetch}$LATE https://neighbour.test/; {fetch}plain http://localhost:8080/; echo $LATE"
    )
    placeholder = box(script).stdout.decode().strip()
    assert Recorder.seen == [VALUE, "late-value", "plain"] and placeholder != "late-value"

    module_agentvm.run("update", "box", *more, env={"LATE": "renewed"})
    module_agentvm.run("update", "box", "--secret", "LATE@lone.test")
    box(f"{fetch}{placeholder} https://neighbour.test/")
    assert Recorder.seen.pop() == "renewed"

    module_agentvm.run("update", "box", "--remove", "secret=LATE", "--remove", "host-port=8080")
    box(
        f"""test -z "$LATE"; {fetch}{placeholder} https://neighbour.test/
        {fetch}$KEY https://good.test/; ! {fetch}plain http://localhost:8080/"""
    )
    assert Recorder.seen[3:] == [placeholder, VALUE]


def test_a_restart_keeps_the_placeholder_and_takes_the_stored_value(box, module_agentvm):
    before = box("echo $KEY; cat $NODE_EXTRA_CA_CERTS").stdout
    module_agentvm.run("stop", "box")
    refused = module_agentvm.run("start", "box", check=False)
    stored = Path(re.search(r"put it in (\S+),", refused.stderr.decode())[1])
    stored.parent.mkdir()
    stored.write_text("renewed\n")
    module_agentvm.run("start", "box")
    script = (
        'curl -fsS -H "Authorization: $KEY" https://good.test; echo $KEY; cat $NODE_EXTRA_CA_CERTS'
    )
    assert box(script).stdout == before and b"PRIVATE" not in before
    assert Recorder.seen[-1] == "renewed"
