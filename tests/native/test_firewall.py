"""The supervisor's firewall, resolver and dialler. The test plays the device: see proto/net.h."""

import contextlib
import ipaddress
import json
import random
import re
import socket
import struct

import pytest

from tests.harness.firewall import A, ADDRESSES, HTTP, INVALID, KEEP_ALIVE, OTHER, QUESTION, TLS
from tests.harness.wait import PATIENCE_S
from tests.harness.world import HOST, LONE, NAME_SERVER, PRIVATE, SHARED, SILENT, UNNAMED

MX, TXT, AAAA, SRV, HTTPS = 15, 16, 28, 33, 65
NXDOMAIN, REFUSED = 3, 5
GATEWAY = "192.168.127.1"
STAND_INS = ipaddress.ip_network("198.19.0.0/16")


@pytest.fixture(scope="module", autouse=True)
def servers(world):
    """The kernel completes the handshakes; nobody needs to accept."""
    for port in 22, 80, 443, 4873:
        world.remote.listen("0.0.0.0", port)
        world.host.listen("0.0.0.0", port)


def test_a_denied_name_is_never_asked_upstream(device, world):
    guest = device("deny secret2.many.test", "allow *.many.test")
    for name in "secret1.lone.test", "secret2.many.test":
        assert ipaddress.ip_address(guest.ask(name)[0]) in STAND_INS
        assert guest.ask(name, TXT) == NXDOMAIN
        assert not guest.open(name, 443)
    assert guest.ask("control.many.test") == [LONE]
    assert "control.many.test" in world.questions() and "secret" not in world.questions()
    first, second = guest.finish()
    assert (first["port"], first["count"], first["allow"]) == (443, 1, "secret1.lone.test:443")
    assert (second["rule"], second["allow"]) == ("deny secret2.many.test", None)


def test_an_address_opens_only_once_learned_and_only_for_its_name(device):
    guest = device("allow good.test", "allow lone.test")
    assert not guest.open(SHARED, 443)
    assert guest.open("good.test", 443).getpeername() == (SHARED, 443)
    assert guest.claim(TLS, "good.test")
    for claim in (
        (TLS, "bad.test"),
        (TLS, "lone.test"),
        (TLS,),
        (HTTP, SHARED),
        (OTHER,),
        (INVALID,),
    ):
        stream = guest.open(SHARED, 443)
        assert not guest.claim(*claim)
        with pytest.raises(OSError):
            stream.recv(1)  # severed for the device too, whatever it makes of the order
    assert guest.reasons() == [
        (SHARED, 443, "unlisted", f"{SHARED}:443"),
        ("bad.test", 443, "unlisted", f"{SHARED}:443"),
        ("lone.test", 443, "misplaced", f"{SHARED}:443"),
        ("good.test", 443, "unnamed", f"{SHARED}:443"),
        ("good.test", 443, "malformed", f"{SHARED}:443"),
    ]


def reaches(guest, target, port, protocol=socket.IPPROTO_TCP, claim=(TLS,)):
    connected = guest.open(target, port, protocol)
    return bool(connected) and (not guest.checks_name or guest.claim(*claim))


@pytest.mark.parametrize("net", ["allowlist", "open"])
@pytest.mark.parametrize(
    "attempt",
    [
        dict(target="lone.test", port=443, claim=(TLS, "lone.test")),
        dict(target="lone.test", port=53, protocol=socket.IPPROTO_UDP),
        dict(target=UNNAMED, port=22, claim=(OTHER,)),
        dict(target=UNNAMED, port=0, protocol=socket.IPPROTO_ICMP),
        dict(target=PRIVATE, port=80),
        dict(target=GATEWAY, port=80),
        dict(target="inner.test", port=80, claim=(HTTP, "inner.test")),
        dict(target="good.test", port=443, claim=(TLS, "neighbour.test")),
        dict(target="good.test", port=443, claim=(TLS, "inner.test")),
        dict(target="good.test", port=443, claim=(OTHER,)),
        dict(target="good.test", port=80, claim=(INVALID,)),
    ],
)
def test_the_rule_that_a_denial_offers_lets_that_connection_through(device, attempt, net):
    rules = ["deny bad.test", "allow good.test", "allow inner.test"]
    guest = device(*rules, net=net)
    if reaches(guest, **attempt):
        assert net == "open"
        return
    (denial,) = guest.finish()
    rules.insert(0 if denial["reason"] == "malformed" else len(rules), f"allow {denial['allow']}")
    assert reaches(device(*rules, net=net), **attempt)


def test_no_rule_is_offered_for_what_the_hosts_proxy_cannot_carry(device):
    guest = device(env={"ALL_PROXY": "127.0.0.1:9"})
    assert not guest.open(UNNAMED, 53, socket.IPPROTO_UDP)
    assert guest.reasons() == [(UNNAMED, 53, "proxy", None)]


@pytest.mark.parametrize("net", ["none", "allowlist"])
def test_names_under_localhost_are_the_guests_own_loopback(device, world, net):
    guest = device(net=net)
    assert guest.ask("localhost") == guest.ask("api.app.localhost") == ["127.0.0.1"]
    assert guest.ask("app.localhost", AAAA) == guest.ask("app.localhost", TXT) == []
    assert guest.finish() == [] and "localhost" not in world.questions()


@pytest.mark.parametrize("idle, expected", [(15, [15, 15]), (0, [1, 1]), (10**9, [32767, 75])])
def test_the_socket_probes_its_peer_once_the_guest_does(device, idle, expected):
    guest = device(net="open")
    stream = guest.open(UNNAMED, 80)
    assert not stream.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    guest.report(KEEP_ALIVE, guest.flow, struct.pack("I", idle))
    guest.ask("localhost")
    assert stream.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    options = [socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL]
    assert [stream.getsockopt(socket.SOL_TCP, option) for option in options] == expected


def test_each_request_on_a_connection_is_judged(device):
    guest = device("allow good.test", "allow neighbour.test:80")
    guest.ask("neighbour.test")
    assert guest.open("good.test", 80)
    assert guest.claim(HTTP, "good.test") and guest.claim(HTTP, "neighbour.test")
    assert not guest.claim(HTTP, "bad.test")
    assert guest.open("neighbour.test", 443)  # as good.test, whose address it shares
    assert not guest.claim(TLS, "neighbour.test")


def test_a_name_allows_tcp_on_its_ports(device):
    guest = device("allow lone.test:22", "allow good.test", "allow neighbour.test:53/udp")
    assert guest.open("lone.test", 22) and guest.claim(OTHER)
    assert not guest.open("lone.test", 443)
    assert not guest.open("good.test", 443, socket.IPPROTO_UDP)
    assert not guest.open("good.test", 0, socket.IPPROTO_ICMP)
    assert guest.open("neighbour.test", 53, socket.IPPROTO_UDP).type == socket.SOCK_DGRAM


def test_an_address_rule_needs_no_name(device):
    guest = device(f"deny {UNNAMED}:22", "allow 203.0.113.0/24")
    assert guest.open(UNNAMED, 443) and not guest.checks_name
    assert not guest.open(UNNAMED, 22)
    ping = guest.open(UNNAMED, 0, socket.IPPROTO_ICMP)
    ping.send(b"\x08\0\0\0\0\0\0\x01echo")
    assert ping.recv(100).endswith(b"echo")


def test_open_still_denies_a_name_however_its_address_was_found(device):
    guest = device("deny bad.test", net="open")
    assert guest.open(SHARED, 443) and not guest.claim(TLS, "bad.test")
    assert guest.open(SHARED, 443) and guest.claim(TLS, "good.test")
    assert guest.open(SHARED, 443) and guest.claim(TLS)


@pytest.mark.parametrize("rules", [[], ["allow *"], ["allow 0.0.0.0/1", "allow 128.0.0.0/1"]])
def test_open_keeps_the_host_and_private_ranges_closed(device, rules):
    guest = device(*rules, net="open")
    assert guest.open(UNNAMED, 80) and not guest.checks_name
    closed = [PRIVATE, HOST, GATEWAY, "inner.test", "self.test", "looped.test"]
    assert not any(guest.open(target, 80) for target in closed)
    assert [allow for _, _, reason, allow in guest.reasons() if reason == "private"] == [
        f"{address}:80" for address in [PRIVATE, HOST, "127.0.0.1"] * 2
    ]


def test_a_rule_that_names_the_address_opens_a_private_name(device):
    guest = device("allow *.test", "allow 10.0.0.0/8:80", "allow 127.0.0.1:443")
    assert guest.open("inner.test", 80).getpeername() == (PRIVATE, 80)
    assert guest.open("looped.test", 443).getpeername() == ("127.0.0.1", 443)
    assert not guest.open("inner.test", 443) and not guest.open("looped.test", 80)


def test_a_host_port_is_reached_at_the_gateway_even_with_no_network(device, world):
    world.host.listen("::1", 3000)
    guest = device(**{"net": "none", "host-port": ["80", "3000"]})
    assert guest.open(GATEWAY, 80).getpeername() == ("127.0.0.1", 80)
    assert guest.open(GATEWAY, 3000).getpeername()[:2] == ("::1", 3000)
    assert not guest.open(GATEWAY, 22) and not guest.open(UNNAMED, 80)
    assert guest.ask("github.com") == REFUSED


def test_the_hosts_resolver_answers_every_kind_of_question(device):
    guest = device("allow lone.test", "allow alias.test", "allow wiki", "allow absent.test")
    assert guest.ask("alias.test") == guest.ask("wiki") == [LONE]
    assert guest.open("alias.test", 443) and guest.claim(TLS, "alias.test")
    assert b"\x04mail" in guest.ask("lone.test", MX)
    long_reply = guest.ask("lone.test", TXT)  # too long for UDP
    assert all(b"%d" % digit * 250 in long_reply for digit in range(10))
    assert guest.ask("lone.test", AAAA) == guest.ask("lone.test", HTTPS) == []
    assert guest.ask("absent.test") == guest.ask("_http._tcp.lone.test", SRV) == NXDOMAIN
    assert guest.finish() == []


def test_a_search_domain_does_not_lead_to_a_denied_name(device, world):
    guest = device("deny *.corp.test", net="open")
    assert guest.ask("hidden") == NXDOMAIN
    assert "hidden.corp.test" not in world.questions()


@pytest.mark.parametrize(
    "settings, env, name, spellings",
    [
        ("search a b c d e f G.\tx # y", {}, "n", "n.a n.b n.c n.d n.e n.f n.g n.x n"),
        ("search a\ndomain b\n;search c\n", {}, "n.m", "n.m n.m.b"),
        ("search a\noptions edns0 ndots:2\n", {}, "n.m", "n.m.a n.m"),
        ("search .\n", {}, "n", "n"),
        ("search a\n", {"LOCALDOMAIN": "b c", "RES_OPTIONS": "ndots:0"}, "n", "n n.b n.c"),
    ],
)
def test_search_domains_are_tried_in_the_hosts_order(device, world, settings, env, name, spellings):
    earlier = len(world.questions())
    with world.resolving_at(NAME_SERVER, settings):
        assert device(net="open", env=env).ask(name) == NXDOMAIN
    assert re.findall(r"query\[A\] (\S+)", world.questions()[earlier:]) == spellings.split()


def test_a_new_name_server_is_used_at_once(device, world):
    guest = device("allow lone.test")
    assert guest.ask("lone.test") == [LONE]
    world.start_name_server(PRIVATE, [f"host-record=lone.test,{UNNAMED}"])
    with world.resolving_at(PRIVATE):
        assert guest.ask("lone.test") == [UNNAMED]


def test_a_name_with_only_ipv6_is_denied_in_those_words(device):
    guest = device("allow six.test")
    assert guest.ask("six.test") == []
    assert "only IPv6" in guest.finish()[0]["detail"]


def test_a_dead_address_holds_up_nobody_and_a_closed_port_is_refused(device):
    guest = device(net="open")
    guest.begin(SILENT, 80)
    assert guest.open(UNNAMED, 80)
    assert not guest.open(UNNAMED, 81)
    assert guest.finish() == []


def test_mirrors_in_the_users_settings_open_that_host_and_port_alone(device, tmp_path):
    (tmp_path / ".npmrc").write_text(
        "@corp:registry=http://inner.test:4873/npm/\n"
        "; registry=http://good.test/\n"
        "init-author-url=http://bad.test/\n"
    )
    (tmp_path / ".pip").mkdir()
    (tmp_path / ".pip/pip.conf").write_text(
        f"[global]\nextra-index-url =\n  https://me:pw@lone.test/simple\n  http://{HOST}/\n"
    )
    guest = device("allow *:4873", env={"npm_config_registry": "http://neighbour.test/"})
    assert guest.open("inner.test", 4873) and guest.claim(HTTP, "inner.test")
    assert guest.open("inner.test", 4873) and not guest.claim(HTTP, "other.test")
    assert guest.open("lone.test", 443) and guest.open(HOST, 80)
    assert not any(guest.open(f"{name}.test", 80) for name in ["inner", "good", "bad", "neighbour"])
    assert not device(**{"drop-preset": ["languages"]}).open("lone.test", 443)


def test_presets_can_be_dropped(device):
    assert device().ask("github.com") == NXDOMAIN  # asked, and unknown in this world
    assert device(**{"drop-preset": ["forges"]}).ask("github.com") != NXDOMAIN


class Greeter:
    def __init__(self, stream, *_):
        stream.sendall(b"the server speaks first")


def test_behind_a_proxy_everything_is_tunnelled_or_refused(device, world):
    world.remote.serve(world.remote.listen(LONE, 2222), Greeter)
    log = world.start_proxy(3128, "BasicAuth me pass-word", "ConnectPort 2222")
    env = {"HTTPS_PROXY": "http://me:pass%2Dword@localhost:3128/", "no_proxy": "::1, .good.test"}
    guest = device(env=env, net="open")
    assert ipaddress.ip_address(guest.ask("lone.test")[0]) in STAND_INS
    for target in "lone.test", LONE:
        assert guest.open(target, 2222).recv(100) == b"the server speaks first"
        assert f"CONNECT {target}:2222" in log.read_text()
    assert guest.open("good.test", 443).getpeername() == (SHARED, 443)
    assert guest.ask("2130706433") == NXDOMAIN
    assert not guest.open(PRIVATE, 2222)
    assert not guest.open("lone.test", 80)
    assert not guest.open(LONE, 53, socket.IPPROTO_UDP)
    private, refused, udp = (denial["detail"] for denial in guest.finish())
    assert "private" in private and "status 403" in refused and "only TCP" in udp


@pytest.mark.parametrize(
    "proxy, words",
    [
        ("socks5://me:hush@127.0.0.1:80", "ALL_PROXY is not an http:// proxy"),
        ("127.0.0.1:9", "Connection refused"),
        ("absent.test:3128", "through the host's proxy"),
    ],
)
def test_a_proxy_that_cannot_be_used_is_not_bypassed(device, proxy, words):
    guest = device("allow lone.test", env={"ALL_PROXY": proxy})
    assert not guest.open("lone.test", 443)
    (denial,) = guest.finish()
    assert words in denial["detail"] and "hush" not in denial["detail"]


def test_the_guests_reset_is_relayed_and_flows_are_audited(device, world, tmp_path):
    listener = world.remote.listen(LONE, 7000)
    guest = device("allow lone.test")
    guest.open("lone.test", 7000).close()
    guest.close(ending=1, sent=12, received=34)
    with listener.accept()[0] as served, pytest.raises(ConnectionResetError):
        served.recv(1)
    assert not guest.open(UNNAMED, 80)
    guest.finish()
    flow, denial = map(json.loads, (tmp_path / "audit.jsonl").read_text().splitlines())
    expected = {"name": "lone.test", "address": LONE, "port": 7000, "sent": 12, "received": 34}
    assert flow.items() >= {**expected, "ending": "guest-reset"}.items()
    assert denial.items() >= {"event": "denial", "address": UNNAMED, "reason": "unlisted"}.items()


def test_a_flood_of_names_leaves_the_records_bounded(device, tmp_path):
    guest = device()
    stem = ".".join(["x" * 60] * 3)
    first = guest.ask(f"first.{stem}")[0]
    for number in range(14000):
        guest.report(QUESTION, 0, struct.pack("H", A), f"n{number}.{stem}")
        guest.order()
    assert not guest.open(first, 80)
    denials = guest.finish()
    assert len(denials) == 512 and not any(d["name"].startswith("first") for d in denials)
    logs = sorted(tmp_path.glob("audit*"))
    assert [log.name for log in logs] == ["audit.1.jsonl", "audit.jsonl"]
    assert all(log.stat().st_size <= 4 << 20 for log in logs)


def test_short_of_descriptors_new_flows_are_refused_and_old_ones_stay(device):
    guest = device(net="open", files=256 + 20)
    streams = [guest.open(UNNAMED, 80) for _ in range(21)]
    assert streams.pop() is None and all(stream.getpeername() for stream in streams)
    guest.close()
    guest.flow = 0
    guest.close()
    assert guest.open(UNNAMED, 80)


def test_orders_wait_for_a_device_that_is_slow_to_read(device):
    guest = device()
    guest.channel.settimeout(0.5)
    sent = 0
    with contextlib.suppress(TimeoutError):
        while sent < 100000:
            guest.report(QUESTION, 0, struct.pack("H", AAAA), "good.test")
            sent += 1
    assert sent < 100000
    guest.channel.settimeout(PATIENCE_S)
    assert all(guest.order()[0] == ADDRESSES for _ in range(sent))


def test_nonsense_from_the_device_opens_nothing(device):
    guest = device(net="none")
    draw = random.Random(1)
    for _ in range(3000):
        fields = struct.pack(
            "IHB", draw.randrange(5), draw.randrange(3), draw.choice([0, 1, 6, 17])
        )
        name = draw.choice(["", "a.test", "x" * 256, 'a"b', "A.test", "a..b"])
        guest.report(draw.randrange(7), draw.choice([0, 1, 2, 300, 65535, 65536]), fields, name)
        guest.channel.send(draw.randbytes(draw.randrange(1, 200)))
        guest.report(QUESTION, 7, struct.pack("H", AAAA), "sync.test")
        while guest.order()[1] != 7:
            pass
    assert not guest.sockets


def test_each_address_behind_a_stand_in_is_judged_and_tried(device, world):
    world.host.listen("127.0.0.3", 7002)
    world.start_name_server(UNNAMED, [f"host-record=two.test,127.0.0.{n}" for n in (2, 3)])
    with world.resolving_at(UNNAMED):
        guest = device("allow two.test", "allow 127.0.0.2", "allow 127.0.0.3")
        assert all(guest.open("two.test", 7002) for _ in range(4))  # the order rotates
        assert not device("allow two.test", "allow 127.0.0.2").open("two.test", 7002)
