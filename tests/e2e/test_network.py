"""The network as its user meets it: real programs in a guest, and real servers in a small world."""

import functools
import hashlib
import json
import random
import re
import socket
import subprocess
import time
from urllib.parse import urlsplit

import pytest

from tests.harness.wait import PATIENCE_S, wait_for
from tests.harness.world import HOST, NAME_SERVER, PRIVATE, SHARED, UNNAMED, Files

PAYLOAD = random.Random(1).randbytes(1 << 20)
DIGEST = hashlib.sha256(PAYLOAD).hexdigest()
CURL = "curl -fsS --cacert /workspace/good.test.pem"

# Servers that only the guest's own loopback reaches.
GUEST_SERVERS = """
import socket, struct, threading

def echo(stream):
    with stream:
        while data := stream.recv(65536):
            stream.sendall(data)
        stream.sendall(b"bye")

def reset(stream):
    stream.sendall(stream.recv(1))
    stream.recv(1)
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    stream.close()

def serve(listener, handle):
    while True:
        threading.Thread(target=handle, args=[listener.accept()[0]]).start()

datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("127.0.0.1", 7))
for listener, handle in [
    (socket.create_server(("127.0.0.1", 7)), echo),
    (socket.create_server(("::1", 8), family=socket.AF_INET6), echo),
    (socket.create_server(("127.0.0.1", 9)), reset),
    (socket.create_server(("192.168.127.3", 11)), echo),
    (socket.create_server(("127.0.0.5", 12)), echo),
]:
    threading.Thread(target=serve, args=[listener, handle]).start()
open("/workspace/listening", "w").close()
while True:
    datagrams.sendto(*datagrams.recvfrom(65536))
"""


class Sandbox:
    def __init__(self, agentvm):
        self.agentvm = agentvm

    def sh(self, script, **options):
        return self.agentvm.run("exec", "box", "--", "sh", "-ec", script, **options)

    def start(self, script):
        return self.agentvm.popen("exec", "box", "--", "bash", "-ec", script)

    def works(self, script):
        return self.sh(script, check=False).returncode == 0

    def do(self, *args, **options):
        return self.agentvm.run(*args, "--name", "box", **options)

    def json(self, *args):
        return json.loads(self.do(*args, "--json").stdout)

    def forward(self, text):
        return self.json("forward", "add", text)["host-port"]


@pytest.fixture(scope="module")
def site(world):
    """The files that every web server serves. The guest has them as its workspace."""
    root = world.directory / "site"
    root.mkdir()
    (root / "hello").write_text("hello")
    (root / "payload").write_bytes(PAYLOAD)
    tls, certificate = world.certify("good.test", "bad.test", "lone.test")
    certificate.rename(root / certificate.name)
    files = functools.partial(Files, directory=root)
    world.remote.serve(world.remote.listen("0.0.0.0", 80), files)
    world.remote.serve(world.remote.listen("0.0.0.0", 443), files, tls)
    for port in 8000, 8001:
        world.host.serve(world.host.listen("0.0.0.0", port), files)
    return root


@pytest.fixture(scope="module")
def running(world, site, module_agentvm):
    options = (
        "--allow good.test --host-port 8000 -p 7007:7 -p 7007:7/udp --cpus 1 --memory 256M".split()
    )
    world.adopt(module_agentvm).run("create", "box", "--workspace", site, *options)
    box = Sandbox(module_agentvm)
    box.do("start")
    yield box
    box.do("destroy", "--force")


@pytest.fixture
def box(running):
    """The shared sandbox. What a test changes in it is undone."""
    yield running
    running.do("net", "on")
    running.do("net", "limit", "0")
    for rule in running.json("net", "list")["rules"]:
        if rule["from"] == "live":
            running.do("net", "remove", rule["rule"])


@pytest.fixture(scope="module")
def guest_servers(running, site):
    running.agentvm.run("exec", "box", "--detach", "--", "python3", "-c", GUEST_SERVERS)
    wait_for((site / "listening").exists, "the guest's servers")


def read_to_end(stream):
    return b"".join(iter(lambda: stream.recv(1 << 16), b""))


def test_an_allowed_name_works_and_a_neighbour_at_its_address_does_not(box, world):
    assert DIGEST.encode() in box.sh(f"{CURL} https://good.test/payload | sha256sum").stdout
    assert box.sh(f"{CURL} http://GOOD.test./hello").stdout == b"hello"
    assert not box.works(f"{CURL} --resolve bad.test:443:{SHARED} https://bad.test/hello")
    second_request = "--next -fsS -H Host:bad.test http://good.test/hello"
    result = box.sh(f"{CURL} http://good.test/hello {second_request}", check=False)
    assert result.returncode != 0 and result.stdout == b"hello"
    assert "bad.test" not in world.questions()


def test_a_denial_is_listed_and_its_hint_lets_it_through(box):
    result = box.sh(f"{CURL} https://lone.test/hello", check=False)
    assert result.returncode == 7 and not result.stdout  # refused, not timed out
    (hint,) = re.findall(r"through, run `agentvm-kvm (.*)`", result.stderr.decode())
    assert re.search(rb"lone.test +443/tcp +1 +lone.test:443", box.do("net", "denials").stdout)
    box.agentvm.run(*hint.split())
    result = box.sh(f"{CURL} https://lone.test/hello")
    assert (result.stdout, result.stderr) == (b"hello", b"")


def test_http2_without_tls_is_judged_by_its_host(box, world, site):
    world.remote.await_listener(
        world.remote.start("nghttpd", "--no-tls", "--address=0.0.0.0", f"-d{site}", "8443"), 8443
    )
    get = f"{CURL} --http2-prior-knowledge http://good.test:8443/payload"
    assert DIGEST.encode() in box.sh(f"{get} | sha256sum").stdout
    result = box.sh(f"{get} -H Host:bad.test", check=False)
    assert result.returncode != 0 and b"denied bad.test:8443" in result.stderr


def test_a_keep_alive_finds_that_the_server_has_forgotten_the_connection(box, world):
    listener = world.remote.listen(SHARED, 7100)
    client = """if True:
        import socket
        stream = socket.create_connection(("good.test", 7100))
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        stream.setsockopt(socket.SOL_TCP, socket.TCP_KEEPIDLE, 1)
        stream.recv(1)"""
    process = box.agentvm.popen("exec", "box", "--", "python3", "-c", client)
    with listener.accept()[0] as server:
        world.remote.forget(server)
    assert b"ConnectionResetError" in process.communicate(timeout=PATIENCE_S)[1]


def test_git_clones(box, site, tmp_path):
    script = f"""git init -q .; cp {site}/payload .; git add .
        git -c user.name=t -c user.email=t@t commit -qm first
        git clone -q --bare . {site}/repo.git; git -C {site}/repo.git update-server-info"""
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    clone = "git -c http.sslCAInfo=/workspace/good.test.pem clone -q https://good.test/repo.git"
    assert DIGEST.encode() in box.sh(f"cd /tmp; {clone}; sha256sum repo/payload").stdout


def test_apt_installs_from_the_images_mirror_with_no_rule(box, world, site, tmp_path):
    sources = box.sh("cat /etc/apt/sources.list").stdout.decode()
    mirror = urlsplit(re.findall(r"http://\S+", sources)[0])
    (tmp_path / "DEBIAN").mkdir()
    (tmp_path / "DEBIAN/control").write_text(
        "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: t\nDescription: t\n"
    )
    (tmp_path / "greeting").write_text("installed")
    script = f"dpkg-deb -Zgzip -b {tmp_path} greeting.deb; dpkg-scanpackages . >Packages"
    subprocess.run(["sh", "-ec", script], cwd=site, check=True, capture_output=True)
    with open(world.directory / "hosts", "a") as hosts:
        hosts.write(f"{PRIVATE} {mirror.hostname}\n")
    if mirror.port not in (None, 80):
        files = functools.partial(Files, directory=site)
        world.remote.serve(world.remote.listen(PRIVATE, mirror.port), files)

    apt = "apt-get -qq -o Dir::Etc::SourceList=/tmp/list -o Dir::State::Lists=/tmp/lists"
    result = box.sh(
        f"echo 'deb [trusted=yes] http://{mirror.netloc}/ ./' >/tmp/list; mkdir /tmp/lists;"
        f"{apt} update; {apt} install greeting; cat /greeting"
    )
    assert result.stdout.endswith(b"installed") and b"denied" not in result.stderr
    assert not box.works(f"{CURL} -k https://{mirror.hostname}/hello")


def test_udp_ping_and_iperf_follow_address_rules(box, world):
    datagrams = world.remote.listen(UNNAMED, 7, socket.SOCK_DGRAM)
    assert box.works("ping -c1 192.168.127.1") and not box.works(f"ping -c1 {UNNAMED}")
    assert not box.works(f"bash -c 'exec 3<>/dev/udp/{NAME_SERVER}/53; echo >&3; head -1 <&3'")
    box.do("net", "allow", UNNAMED)
    assert box.works(f"ping -c1 {UNNAMED}")
    client = box.start(f"exec 3<>/dev/udp/{UNNAMED}/7; echo there >&3; head -1 <&3")
    question, sender = datagrams.recvfrom(100)
    datagrams.sendto(b"back\n", sender)
    assert (question, client.communicate()[0]) == (b"there\n", b"back\n")

    # The guest borrows the host's iperf3, with its libraries.
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/usr/bin/iperf3"], text=True))
    borrowed = world.directory / "site/iperf"
    borrowed.mkdir()
    subprocess.run(["cp", "/usr/bin/iperf3", *libraries, borrowed], check=True)
    world.remote.await_listener(
        world.remote.start("iperf3", "-s", "-B", UNNAMED, stdout=subprocess.DEVNULL), 5201
    )
    iperf = f"cd iperf; ./ld-linux* --library-path . ./iperf3 -J -c {UNNAMED} -n 4M --bidir"
    totals = json.loads(box.sh(iperf).stdout)["end"]
    assert totals["sum_received"]["bytes"] and totals["sum_received_bidir_reverse"]["bytes"]


@pytest.mark.parametrize("change", [["off"], ["deny", "*.test"], ["deny", f"{SHARED}:7001"]])
def test_a_change_drops_the_open_flows_that_it_covers(box, world, change):
    with world.remote.listen(SHARED, 7001) as listener:
        client = box.start("exec 3<>/dev/tcp/good.test/7001; echo SSH-2.0-x >&3; cat <&3")
        served = listener.accept()[0]
    with served:
        assert served.recv(100) == b"SSH-2.0-x\n"
        box.do("net", "deny", "lone.test")
        served.sendall(b"still here\n")
        assert client.stdout.readline() == b"still here\n"
        box.do("net", *change)
        with pytest.raises(ConnectionResetError):
            served.recv(1)
    assert b"reset" in client.communicate()[1]
    assert box.works(f"{CURL} http://good.test/hello") == (SHARED in change[-1])


def test_watch_asks_while_the_connection_waits(box):
    watch = box.agentvm.popen("net", "watch", "--name", "box", "--json", bufsize=0)
    assert b"watching" in watch.stderr.readline()
    assert b"already" in box.do("net", "watch", check=False).stderr

    def fetch(name, answer):
        client = box.start(f"{CURL} http://{name}/hello")
        assert json.loads(watch.stdout.readline())["name"] == name and client.poll() is None
        if answer:
            watch.stdin.write(answer)
        else:
            watch.stdin.close()
        return client.communicate()[0] == b"hello"

    assert fetch("a.many.test", b"what?\nonce\n") and fetch("a.many.test", b"A\n")
    assert not fetch("b.many.test", b"n\n")
    assert box.works(f"{CURL} http://a.many.test/hello; ! {CURL} http://b.many.test/hello")
    assert not fetch("c.many.test", None)
    assert watch.wait() == 0


def test_a_host_port_is_the_only_way_to_the_host(box):
    for address in "127.0.0.1", "[::1]", "192.168.127.1":
        assert DIGEST.encode() in box.sh(f"{CURL} http://{address}:8000/payload | sha256sum").stdout
    ask_init_would = (
        "import socket, struct; s = socket.socket(socket.AF_VSOCK); s.connect((2, 2));"
        "s.send(struct.pack('IHH', 0, 8001, 0)); assert not s.recv(1)"
    )
    box.do("net", "allow", "*")
    box.sh(f"! {CURL} http://192.168.127.1:8001/hello && ! {CURL} http://{HOST}:8000/hello")
    assert b"127.0.0.1:8001" in box.sh(f'python3 -c "{ask_init_would}"').stderr


def test_a_forward_reaches_the_guests_loopback(box, world, guest_servers):
    for address, port in ("127.0.0.1", 7007), ("::1", 7007), ("127.0.0.1", box.forward("0:8")):
        stream = world.host.connect(address, port)
        echoed = b""
        for start in range(0, len(PAYLOAD), 100000):
            stream.sendall(PAYLOAD[start:][:100000])
            echoed += stream.recv(1 << 20)
        stream.shutdown(socket.SHUT_WR)
        assert echoed + read_to_end(stream) == PAYLOAD + b"bye"
    with pytest.raises(ConnectionRefusedError):
        world.remote.connect(HOST, 7007)


@pytest.mark.parametrize("forward", ["0:11", "localhost:0:127.0.0.5:12"])
def test_a_forward_reaches_the_guests_other_addresses(box, world, guest_servers, forward):
    stream = world.host.connect("127.0.0.1", box.forward(forward))
    stream.shutdown(socket.SHUT_WR)
    assert read_to_end(stream) == b"bye"


def test_a_forward_relays_refusal_and_reset(box, world, guest_servers):
    with pytest.raises(ConnectionResetError):
        world.host.connect("127.0.0.1", box.forward("0:10")).recv(1)
    stream = world.host.connect("127.0.0.1", box.forward("0:9"))
    stream.send(b"a")
    assert stream.recv(1) == b"a"
    stream.send(b"b")
    with pytest.raises(ConnectionResetError):
        stream.recv(1)


def test_a_udp_forward_keeps_clients_and_datagrams_apart(box, world, guest_servers):
    port = box.forward("0.0.0.0:0:7/udp")
    ends = [("127.0.0.1", 7007), ("::1", 7007), ("127.0.0.9", port)]
    clients = [world.host.connect(*end, socket.SOCK_DGRAM) for end in ends]
    for size in 0, 1, 60000:
        for number, client in enumerate(clients):
            client.send(PAYLOAD[number:][:size])
            assert client.recv(65536) == PAYLOAD[number:][:size]


def test_inbound_rules_and_removal_end_a_forwards_clients(box, world, guest_servers):
    def connect(side):
        stream = side.connect(HOST, 7100)
        stream.send(b"x")
        assert stream.recv(1) == b"x"
        return stream

    box.forward("0.0.0.0:7100:7")
    near, far = connect(world.host), connect(world.remote)
    box.do("net", "deny", f"in:{NAME_SERVER}:7100")
    for denied in lambda: far.recv(1), lambda: connect(world.remote):
        with pytest.raises(ConnectionError):
            denied()
    near.send(b"y")
    assert near.recv(1) == b"y"
    assert re.search(rb"0.0.0.0:7100 +localhost:7 +tcp", box.do("forward", "list").stdout)
    box.do("forward", "remove", "7100")
    for removed in lambda: near.recv(1), lambda: connect(world.host):
        with pytest.raises(ConnectionError):
            removed()


def test_the_rate_limit_covers_downloads_and_forwards(box, world, guest_servers):
    """Only lower bounds are checked, which a busy machine cannot break."""
    box.do("net", "limit", "512K/s")
    timed = box.sh(f"{CURL} -o /dev/null -w %{{time_total}} http://good.test/payload")
    assert float(timed.stdout) > 1
    stream = world.host.connect("127.0.0.1", 7007)
    start = time.monotonic()
    for _ in range(16):
        stream.sendall(bytes(1 << 16))
        stream.recv(1 << 16)
    stream.shutdown(socket.SHUT_WR)
    assert read_to_end(stream).endswith(b"bye") and time.monotonic() - start > 1


def test_the_audit_log_has_each_flow(box):
    box.sh(f"{CURL} http://good.test/payload >/dev/null")

    def logged():
        with open(box.json("status")["network"]["audit-log"]) as log:
            last = [json.loads(line) for line in log][-1]
        return last.get("name") == "good.test" and last.get("received", 0) > len(PAYLOAD) and last

    assert wait_for(logged).items() >= {"address": SHARED, "port": 80, "ending": "closed"}.items()


def test_a_kept_sandbox_keeps_live_changes_and_takes_more(agentvm, world, site):
    box = Sandbox(world.adopt(agentvm))
    box.do("run", "--cpus=1", "--memory=256M", "--deny", "a.many.test", "--allow", "*.many.test")
    box.do("net", "allow", "HTTP://Lone.Test./x")
    box.do("net", "remove", "forges")
    box.forward("7200:80")
    box.do("run", "--allow", "good.test", "-p", "7201:81")
    refused = box.do("run", "--allow", "bad.test", "-p", "7202:82", "-p", "8000:83", check=False)
    assert b"already in use" in refused.stderr
    box.do("stop")
    world.host.listen("127.0.0.1", 7200).close()
    box.do("start")
    rules = box.json("net", "list")["rules"]
    assert [(rule["action"], rule["rule"], rule["from"]) for rule in rules[:4]] == [
        ("allow", "lone.test:80", "live"),
        ("allow", "good.test", "options"),
        ("deny", "a.many.test", "options"),
        ("allow", "*.many.test", "options"),
    ]
    assert {rule["from"] for rule in rules[4:]} == {"models", "languages", "system", "containers"}
    assert not any("*" in rule["rule"] for rule in rules[4:])
    assert [forward["host-port"] for forward in box.json("forward", "list")] == [7200, 7201]
    assert box.sh("curl -fsS http://lone.test/hello").stdout == b"hello"
    box.do("destroy", "--force")


def test_a_run_goes_through_the_hosts_proxy_and_ends_with_a_hint(agentvm, world, site):
    log = world.start_proxy(3128)
    script = f"{CURL} https://lone.test/hello; env | grep -i proxy; curl -s http://good.test:81"
    options = ["--cpus=1", "--memory=256M", "--workspace", site, "--allow", "lone.test"]
    result = world.adopt(agentvm).run(
        *options, "--", "sh", "-c", script, env={"https_proxy": "127.0.0.1:3128"}, check=False
    )
    assert (result.returncode, result.stdout) == (7, b"hello")
    assert result.stderr.endswith(b"add --allow good.test:81\n")
    assert "CONNECT lone.test:443" in log.read_text() and "good.test" not in log.read_text()


def test_a_set_up_that_was_denied_says_so(agentvm, world):
    options = ["--cpus=1", "--memory=256M", "--on-create", "curl -s http://lone.test", "-p", "0:80"]
    result = world.adopt(agentvm).run(*options, "--", "true", check=False)
    assert result.returncode == 125 and b"--allow lone.test:80" in result.stderr
