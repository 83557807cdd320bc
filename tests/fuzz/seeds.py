"""The first inputs of each target: scripts that reach deep, and those that once found a fault.

The steps are described in the target's own file, in tests/fuzz/targets.
"""

import io
import json
import struct
import tarfile
from collections.abc import Callable
from struct import pack
from typing import Any

GUEST, GATEWAY, SERVER = 0xC0A87F03, 0xC0A87F01, 0xC6336407
VERSION_1 = 1 << 32
NEXT_FLOW = 1 << 16


def script(*steps: bytes) -> bytes:
    return b"|~|".join(steps)


def line(**fields: Any) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode()


def ring(at: int, flags: int) -> list[bytes]:
    """Descriptors at `at`: a chain of two, and an indirect one. The offers follow at +256."""
    table = pack("<QIHH", 2048, 64, flags | 1, 1) + pack("<QIHH", 4000, 96, 2, 0)
    return [table + pack("<QIHH", at, 32, 4, 0), pack("<6H", 0, 4, 0, 2, 1, 1)]


def virtq() -> list[bytes]:
    start = b"s" + pack("<QQQQBH", 8, 0, 256, 512, 1, 0)
    return [
        script(b"w\0\0" + table, b"w\0\1" + offers, start, *steps)
        for flags, steps in [(0, [b"p\x08"] * 5), (2, [b"d\0\x80" + bytes(100), b"d\0\0frame"])]
        for table, offers in [ring(0, flags)]
    ]


def vhost(request: int, payload: bytes = b"", flags: int = 1) -> bytes:
    return pack("<III", request, flags, len(payload)) + payload


def vhost_user() -> list[bytes]:
    table, offers = ring(0, 0)
    plain = [vhost(1), vhost(15), vhost(2, pack("<Q", 1 << 29)), vhost(24, pack("<3I8x", 0, 8, 0))]
    plain += [vhost(8, pack("<II", 0, 8)), vhost(10, bytes(8))]
    plain += [vhost(9, pack("<IIQQQQ", 0, 0, 0x7000, 0x7200, 0x7100, 0))]
    after = [vhost(120), vhost(11, bytes(8)), vhost(121), vhost(122, pack("<Q", 2)) + b"ab"]
    return [
        script(
            b"w\0" + table,
            b"w\4" + offers,
            *(b"m\0" + message for message in plain),
            b"m\1" + vhost(5, pack("<QQQQQ", 1, 0, size, 0x7000, 0)),
            *(b"e\1" + vhost(request, bytes(8)) for request in (13, 12)),
            *(b"m\0" + message for message in after),
        )
        for size in (8192, 8191)
    ]


def vmm() -> list[bytes]:
    def registers(slot: int, queue: int) -> bytes:
        writes = [(0x24, 1), (0x20, 1), (0x70, 11), (0x30, queue), (0x38, 8), (0x80, 0)]
        writes += [(0x90, 256), (0xA0, 512), (0x44, 1), (0x70, 15), (0x50, queue)]
        accesses = [(at, 2, 0) for at in (0, 0x10, 0x100)] + [(at, 0x82, n) for at, n in writes]
        return b"m" + b"".join(pack("<HBI", slot << 12 | at, how, n) for at, how, n in accesses)

    def ports(*writes: tuple[int, int, int]) -> bytes:
        return b"p" + b"".join(pack("<HBI", *write) for write in writes)

    hello = vhost(1, pack("<Q", VERSION_1), 5) + vhost(24, bytes(76), 5)
    states = (vhost(121, pack("<Q", 3), 5) + b"own") * 5
    table, offers = ring(0, 2)
    memory = [b"w\0\0" + table, b"w\0\1" + offers]
    elf = b"\x7fELF\2" + pack("<11xHHIQQQI6H", 2, 62, 1, 1 << 20, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    elf += pack("<IIQQQQQQ", 1, 0, 0, 0xFFFFFFFF81000000, 1 << 20, 100, 4096, 0)
    bzimage = bytearray(0x268)
    struct.pack_into("<B2xI", bzimage, 0x1F1, 1, 16)
    struct.pack_into("<4sH", bzimage, 0x202, b"HdrS", 0x20F)
    struct.pack_into("<H32xQI", bzimage, 0x236, 1, 1 << 20, 4096)
    ranges = [(0x520, 0x82, 512), (0x524, 0x82, 512), (0x520, 0x82, 1100), (0x528, 0x82, 5)]
    return [
        script(b"a" + hello + vhost(11, bytes(8), 5) + states, *memory, registers(0, 0), b"s"),
        script(b"a" + states, *memory, registers(5, 2), b"s" + pack("<HB", 150, 1)),
        script(b"a" + states, *memory, ports(*ranges, (0x534, 0x82, 1), (0x52C, 0x82, 1)), b"s"),
        script(
            b"a", ports((0x3F9, 0x80, 2), (0x3F8, 0x8C, 0x0A6968), (0x3FE, 0, 0), (0x530, 6, 0))
        ),
        script(b"a", b"k" + elf),
        script(b"a", b"k" + bzimage),
    ]


def blk() -> list[bytes]:
    def request(kind: int, room: int, data: bytes = b"") -> bytes:
        return b"r" + pack("<HBIIQ", room + 1, 7, kind, 0, 3) + data

    discard = request(11, 0, pack("<QII", 0, 8, 0))
    return [script(request(1, 0, b"x" * 512), request(0, 1024), request(4, 0), discard)]


def vsock() -> list[bytes]:
    def packet(op: int, data: bytes = b"", flags: int = 0, ports: Any = (9, 1)) -> bytes:
        return b"g\5" + pack("<QQIIIHHIII", 3, 2, *ports, len(data), 1, op, flags, 64, 0) + data

    buffers = [b"b\x09" + pack("<H", 70)] * 8
    accept = [*buffers, packet(1), b"o\0"]
    dial = [*buffers, b"o\1", packet(2, ports=(7, 0xD1A1))]
    return [
        script(
            *accept, packet(5, b"hi"), b"w\0" + b"x" * 99, packet(7), b"s\0\1", packet(4, b"", 3)
        ),
        script(*accept, *[packet(5, bytes(400))] * 7, packet(4, b"", 2), b"r\0", b"c\0"),
        script(*dial, b"w\1hello", b"c\1", packet(1), b"O\0", b"l\0", b"e\0\4", packet(3)),
    ]


def fuse() -> list[bytes]:
    def known(index: int) -> bytes:
        return b"ID_____" + bytes([index])

    def call(opcode: int, node: bytes, *arguments: bytes) -> bytes:
        header = pack("<IIQ8s16x", 0, opcode, 1, node)
        return b"r" + pack("<HB", 4200, 21) + header + b"".join(arguments)

    def create(directory: int, name: bytes) -> bytes:
        return call(35, known(directory), pack("<II8x", 2, 0o644), name + b"\0")

    def write(handle: int, data: bytes) -> bytes:
        return call(16, known(0), known(handle), pack("<QI20x", 0, len(data)), data)

    def lookup(directory: int, name: bytes) -> bytes:
        return call(1, known(directory), name + b"\0")

    def setattr(node: int, valid: int) -> bytes:
        return call(4, known(node), pack("<I4x8xQ44xI16x", valid, 2, 0o4400))

    def lock(kind: int, start: int, end: int, flags: int = 0, opcode: int = 60) -> bytes:
        return call(opcode, known(1), known(2), pack("<8xQQI4xI4x", start, end, kind, flags))

    def share(name: bytes) -> list[bytes]:
        init = call(26, bytes(8), pack("<5I", 7, 38, 0, 0xFFFFFFFF, 1 << 30))
        return [init, call(1, pack("<Q", 1), name + b"\0")]

    top, one, two = known(0), known(1), known(2)
    listing, notices = call(44, top, pack("<16xI20x", 4096)), call(63, top)
    data = [
        write(2, b"data"),
        call(15, one, two, pack("<QI20x", 0, 9)),
        call(20, one, two, bytes(8)),
    ]
    data += [call(43, one, two, pack("<QQQ", 0, 99, 0)), call(46, one, two, pack("<QQ", 0, 3))]
    data += [call(47, one, two, bytes(16), two, pack("<QQQ", 50, 4, 0)), setattr(1, 0x39)]
    attributes = [call(21, one, pack("<II", 1, 0), b"user.a\0v"), call(23, one, pack("<Q", 99))]
    attributes += [call(22, one, pack("<Q", 9), b"user.a\0"), call(24, one, b"user.a\0")]
    opened = [call(14, one, pack("<Q", 0o1002)), *data, *attributes]
    names = [call(9, top, pack("<Q", 0o500), b"d\0"), call(8, one, pack("<Q8x", 0o10644), b"p\0")]
    names += [call(6, top, b"s\0..\0"), call(13, top, two, b"l\0"), call(5, known(3))]
    names += [call(45, top, one, pack("<Q", 0), b"file\0f\0"), call(10, one, b"f\0")]
    names += [call(11, top, b"d\0"), call(2, two, pack("<Q", 1)), call(17, top)]
    config = [lookup(0, b".git"), create(1, b"config.lock"), write(3, b"[user]\nname = a\n")]
    config += [call(12, one, one, b"config.lock\0config\0"), create(1, b"index"), create(0, b"i")]
    escapes = [lookup(0, b"out"), lookup(1, b"file"), lookup(0, b"dir"), lookup(2, b"hidden")]
    escapes += [call(12, top, top, b"dir\0other\0"), setattr(1, 0x30), lookup(0, b"shadow")]
    questions = [b"q" + pack("<III4x32x", kind, kind % 4, 2) + b"file" for kind in (7, 8, 9, 11)]
    last = (1 << 63) - 1
    locks = [lock(0, 0, 9), lock(1, 3, 4), lock(2, 6, 6), lock(0, 1 << 30, 1 << 30)]
    locks += [lock(1, 0, last, 1), lock(1, 0, 9, opcode=31), lock(0, 0, 0, 2), lock(2, 0, last)]
    held = [lookup(0, b"dir"), lookup(1, b"held"), call(14, two, pack("<Q", 2)), write(3, b"x")]
    held += [
        call(12, top, one, b"file\0held\0"),
        call(12, top, top, b"dir\0other\0"),
        listing,
        b"s",
    ]
    return [
        *(script(mode, *share(b"0"), *held) for mode in (b"v", b"p")),
        *(script(b"v", b"g", *share(b"0"), *steps) for steps in (names, config, escapes)),
        script(b"v", *share(b"0"), lookup(0, b"file"), *opened),
        script(*share(b"0"), create(0, b"a-shm"), *locks, call(61, top), notices, call(50, top)),
        script(*share(b"0"), create(0, b"new"), *data, *attributes, call(18, one, two, bytes(16))),
        script(
            *share(b"0"), *names, call(51, top, pack("<II8x", 2, 0o600)), call(30, top, bytes(16))
        ),
        script(b"g", *share(b"0"), *config),
        script(*share(b"0"), *escapes, *questions, b"q" + pack("<III4x32x", 8, 0, 0) + b"link"),
        script(*share(b"0"), listing, notices, b"h", notices, b"h1", call(3, top, bytes(16))),
        script(*share(b"0"), create(0, b"new"), lookup(0, b"dir"), b"s", *data[:2], listing),
        script(*share(b"0"), create(0, b"new"), lookup(0, b"dir"), b"s" + pack("<HB", 290, 1)),
        script(*share(b"0"), create(0, b"new"), setattr(1, 1), call(2, one, pack("<Q", 9)), b"s"),
        script(*share(b"1"), lookup(0, b"file"), *opened),
        *(script(*share(b"0"), call(1, pack("<Q", 1), n), *opened) for n in (b"2\0", b"3\0")),
    ]


def dns_query(edns: bool = False) -> bytes:
    extra = b"\0" + pack(">HHIH", 41, 1232, 0, 0) if edns else b""
    return pack(">6H", 1, 0x100, 1, 0, 0, edns) + b"\4good\4test\0\0\x0f\0\1" + extra


def dns_reply() -> bytes:
    records = b"\xc0\x0c" + pack(">HHIH", 15, 1, 60, 7) + b"\0\1\2mx\xc0\x0c"
    records += b"\xc0\x11" + pack(">HHIH", 6, 1, 60, 24) + b"\xc0\x0c\xc0\x11" + bytes(20)
    return pack(">6H", 1, 0x8180, 1, 1, 1, 0) + dns_query()[12:] + records


def client_hello() -> bytes:
    def vector(size: int, content: bytes) -> bytes:
        return len(content).to_bytes(size, "big") + content

    name = b"\0\0" + vector(2, vector(2, b"\0" + vector(2, b"good.test")))
    hello = b"\1" + vector(3, b"\3\3" + bytes(32) + b"\0\0\2\x13\1\1\0" + vector(2, name))
    return b"".join(b"\x16\3\1" + vector(2, part) for part in (hello[:20], hello[20:]))


REQUESTS = [
    b"POST / HTTP/1.1\r\nHost: good.test:443\r\nAuthorization: Bearer PLACEHOLDER\r\n"
    b"Content-Length: 2\r\n\r\nhiGET http://good.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n",
    b"PUT /a HTTP/1.1\r\nHost: good.test\r\nTransfer-Encoding: chunked\r\nX-Api-Key: PLACEHOLDER"
    b"\r\nAuthorization: Basic OlBMQUNFSE9MREVS\r\n\r\n2\r\nhi\r\n0\r\nTrailer: a\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: good.test\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n\x81\0",
    b"PUT / HTTP/1.1\r\nHost: good.test\r\nTransfer-EncodingX: chunked\r\n\r\n",
    b"\r\nPUT * HTTP/1.1\r\nHost: good.test\r\nTransfer-Encoding: chunked\r\n\r\n0A ;a=b\r\n"
    b"0123456789\r\n0\r\n\r\nGET / HTTP/1.0\r\nHost: good.test\r\nJob-Token: PLACEHOLDER\r\n\r\n",
    b"CONNECT good.test:1 HTTP/1.1\r\nHost: good.test\r\nConnection: a, content_length\r\n\r\n",
]


def packets() -> list[bytes]:
    syn, fin, rst, ack = 2, 1, 4, 16

    def segment(
        flags: int, data: bytes = b"", peer: int = 0, seq: int = 0, zeros: int = 0
    ) -> bytes:
        options = b"\2" + b"\2\4\5\xb4\1\3\3\7" if flags == syn else b"\0"
        return b"t" + pack("<BBiiHH", peer, flags, seq, 0, 900, zeros) + options + data

    def order(kind: int, value: int = 0, payload: bytes = b"") -> bytes:
        return b"o" + pack("<IIQ", kind, 0, value) + payload

    def serve(bits: int, room: int, zeros: int) -> bytes:
        return b"s\0" + pack("<BHH", bits, room, zeros)

    def frame(payload: bytes, to: int, fragment: int = 0, source: int = GUEST) -> bytes:
        ip = pack(">BBHHHBBHII", 0x45, 0, 20 + len(payload), 1, fragment, 64, 17, 0, source, to)
        return b"f" + b"\xff" * 6 + b"RT\0\x124V\x08\0" + ip + payload

    def udp(port: int, data: bytes, own: int = 68) -> bytes:
        return pack(">HHHH", own, port, 8 + len(data), 0) + data

    def connection(flags: int = 0) -> list[bytes]:
        return [segment(syn), order(0, flags), segment(ack)]

    arp = b"f" + b"\xff" * 6 + b"RT\0\x124V\x08\x06\0\1\x08\0\6\4\0\1RT\0\x124V"
    long, query = udp(9, bytes(24)), frame(udp(53, dns_query(True)), GATEWAY)
    scripts = [
        [*connection(), segment(ack, b"hi"), serve(1, 9, 5000), segment(ack | fin), segment(ack)],
        [*connection(), serve(0xC0, 0, 50000), b"w\x0b", *[segment(ack)] * 4, segment(rst)],
        [*connection(), serve(0, 0, 0), segment(ack, b"late", seq=9), segment(ack, zeros=50000)],
        [*connection(), order(5, 1000), b"r\1", segment(ack, zeros=9000), b"w\x0a", b"r", order(2)],
        [*connection(1), segment(ack, client_hello()), order(1), serve(4, 99, 9), b"w\x11"],
        [*connection(1), segment(ack, REQUESTS[0]), order(1), order(2)],
        [segment(syn, peer=3), segment(ack, b"\0\x1b" + dns_query(), 3), order(4, 0, dns_reply())],
        [query, order(3, 0, bytes(8)), query, order(4, 0, dns_reply())],
        [
            frame(long[:16], SERVER, 0x2000),
            frame(long[16:], SERVER, 2),
            order(0),
            serve(0, 99, 3000),
        ],
        [b"p" + pack("<I", to) + b"\x08\0\0\0\0\1\0\1ping" for to in (GATEWAY, SERVER)]
        + [order(0), serve(0, 99, 12)],
        [b"o" + pack("<IIQ", 0, NEXT_FLOW, 0), frame(long, SERVER), serve(0, 99, 12)],
        [arp + pack(">I6xI", GUEST, GATEWAY), frame(long, 0xFFFFFFFF, source=0)],
    ]
    return [bytes([index]) + script(*steps) for index, steps in enumerate(scripts)]


def names() -> list[bytes]:
    queries = [script(b"q" + dns_query(edns), b"r" + dns_reply()) for edns in (False, True)]
    streams = [letter + request for letter in (b"s\2", b"p\2") for request in REQUESTS]
    blocks = [b"\x82\x84\x41\x83\x1c\xba\x7f\x40\4host\3a.b", b"\x3f\x01\xbe\x04\2/a\0\1k\1v"]
    frames = [pack(">xHBBI", len(b), 1, 4, 2 * n + 1) + b for n, b in enumerate(blocks)]
    streams.append(b"s\2PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"".join(frames))
    return [*queries, *streams, b"s\2" + client_hello(), b"s\0SSH-2.0-a\r\n"]


def report(kind: int, fields: bytes, name: bytes = b"", flow: int = 1) -> bytes:
    return b"n" + pack("<II24s", kind, flow, fields) + name


def opens(address: int, port: int, flow: int = 1) -> bytes:
    return report(0, pack("<IHB", address, port, 6), flow=flow)


def broker() -> list[bytes]:
    def asks(name: bytes) -> bytes:
        return report(3, b"\1", name)

    closes = report(2, pack("<QQI", 5, 5, 1))
    return [
        script(
            asks(b"good.test"), b"a\0\1", opens(0, 443), b"d", report(1, b"", b"good.test"), b"j"
        ),
        script(asks(b"a.wild.test"), b"a\2", opens(0, 443), b"a\0\1\4", b"D", b"d", closes),
        script(
            asks(b"a.wild.test"), b"a\0", opens(0, 443), b"d", report(1, b"\1", b"bad.wild.test")
        ),
        script(asks(b"other.test"), opens(0, 80), opens(GATEWAY, 8080, 2), b"d", closes),
        script(opens(0xCB007105, 80), b"d", report(1, b"\2"), report(4, b"\1"), closes),
    ]


def supervisor() -> list[bytes]:
    def request(name: str, slot: bytes = b"c\0", **fields: Any) -> bytes:
        return slot + line(version=1, request=name, **fields)

    def frame(kind: int, detail: int = 0, payload: bytes = b"", handle: int = 0) -> bytes:
        return b"i" + pack("<BBH", handle, kind, detail) + payload

    def relayed(data: bytes) -> bytes:
        return pack("<I", len(data)) + data

    terminal = {"rows": 24, "columns": 80}
    run = request("exec", b"C\0", argv=["a"], env=["A=b"], workdir="w", timeout=9000, user="u")
    streams = [frame(8, 1, b"out"), frame(9, 0, pack("<I", 9)), b"c\0" + line(signal=2)]
    rules = [request("net-add", rules=["allow a.test", "deny 10.0.0.0/8"]), request("net-list")]
    rules += [request("net-remove", rule="a.test"), request("net-switch", on=False)]
    rules += [request("net-limit", b"c\1", **{"rate-limit": 9}), request("net-denials", since=0)]
    forwards = [request("forward-add", forward="8000:80"), request("forward-list")]
    forwards += [request("extend", options={"publish": ["0:53/udp"], "rules": ["allow b.test"]})]
    forwards += [request("forward-remove", forward="8000")]
    watch = [request("events", b"c\1"), request("net-watch"), opens(SERVER, 80)]
    watch += [
        b"c\0" + line(allow="198.51.100.7:80/tcp", answer="always"),
        b"d",
        opens(SERVER, 81, 2),
    ]
    agent = [b"v\3" + relayed(b"\0\0\0\1\x0b\0\0\0\1\x13"), b"V\0", b"A\0\0\0\0\1\x0c"]
    return [
        script(frame(12, handle=128), run, *streams, frame(16, 3)),
        script(request("attach", b"C\0", terminal=terminal), b"X\0", frame(8, 2, b"x"), frame(18)),
        script(
            request("exec", detach=True), frame(15), run, frame(17, 127, b"\x1b"), request("wait")
        ),
        script(
            request("exec", detach=True),
            frame(15),
            frame(20, 3, pack("<Q", 1), 128),
            request("status", b"c\1"),
        ),
        script(frame(14, 0, b"log", 128), b"I\0" + bytes(12), frame(17, 0, b"no", 128)),
        script(b"v\2" + pack("<IHH", 0, 8080, 0) + relayed(b"hi") + b"\xff" * 4, b"dreply"),
        *(script(*steps) for steps in (rules, forwards, watch, agent)),
    ]


def git() -> list[bytes]:
    config = b'[core]\n\tbare = false # pager\n[remote "a\\"b"]\n\turl = "ssh://a" \\\n b\n'
    entry = bytes(60) + b"\0\3"
    return [
        b"\1" + config,
        b"\1[user]\r\nname = a \\\n[core] pager = a\n[color.b]c\n; [core]pager\n",
        script(b"\1[core]\n\tworktree = a\n\teditor = b\n", b"b[core]\neditor = b\n"),
        b"\2gitdir: ../../.git/modules/b\n",
        b"\3../..\n",
        b"\4DIRC" + pack(">II", 2, 1) + entry + b"a/b" + bytes(7) + b"TREE\0\0\0\0" + bytes(20),
        b"\4DIRC" + pack(">II", 4, 2) + entry + b"\0a/b\0" + entry + b"\1c\0" + bytes(20),
        b"\5pick 1\n# a\nexec a\n",
        b"\6ort\n",
        b"\7'-p1' '--whitespace=fix'\n",
        b"\x08[core]\nhooksPath = ~/a/../b\nfsmonitor = ./m\n[include]\npath = ../c\n",
    ]


def tar(*members: dict[str, Any]) -> bytes:
    """Each member is a TarInfo's fields, and perhaps `data`."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for fields in members:
            data = fields.get("data", b"")
            info = tarfile.TarInfo()
            for key, value in {"size": len(data), **fields}.items():
                if key != "data":
                    setattr(info, key, value)
            archive.addfile(info, io.BytesIO(data))
        return out.getvalue()


def image() -> list[bytes]:
    def blob(digit: str, **more: Any) -> dict[str, Any]:
        return {"digest": "sha256:" + digit * 64, "size": 1, **more}

    def config(layers: int) -> bytes:
        return b"2" + line(
            rootfs={"diff_ids": ["a"] * layers}, config={"Env": ["A=b"], "User": "u"}
        )

    lower = tar(
        {"name": "d/f", "data": b"text", "pax_headers": {"SCHILY.xattr.user.a": "b"}},
        {"name": "s", "type": tarfile.SYMTYPE, "linkname": "/d/../d"},
    )
    upper = tar({"name": "h", "type": tarfile.LNKTYPE, "linkname": "s/f"}, {"name": "s/.wh.f"})
    odd = tar({"name": "d/.wh..wh..opq"}, {"name": "c", "type": tarfile.CHRTYPE, "devmajor": 1})
    names = {"org.opencontainers.image.ref.name": "a:latest"}
    platform = {"os": "linux", "architecture": "amd64"}
    index = b"i" + line(manifests=[blob("1", platform=platform, annotations=names)])
    members = [f"blobs/sha256/{digit * 64}" for digit in "234"]
    docker = b"m[" + line(Config=members[0], Layers=members[1:], RepoTags=["a:b"]) + b"]"
    manifest = b"1" + line(schemaVersion=2, config=blob("2"), layers=[blob("3"), blob("4")])
    return [
        b"r" + lower + odd,
        script(index, manifest, config(2), b"3" + lower, b"4" + upper),
        script(docker, config(2), b"3" + upper[512:], b"4" + odd),
    ]


def copy() -> list[bytes]:
    top = {"name": ".", "type": tarfile.DIRTYPE, "mode": 0o755}
    trees: list[list[dict[str, Any]]] = [
        [{"name": "./d", "type": tarfile.DIRTYPE, "mode": 0o500}, {"name": "./d/é", "data": b"a"}],
        [{"name": "./f"}, {"name": "./h", "type": tarfile.LNKTYPE, "linkname": "./f"}],
        [{"name": "./s", "type": tarfile.SYMTYPE, "linkname": "../outside"}, {"name": "./s/file"}],
        [{"name": "./h", "type": tarfile.LNKTYPE, "linkname": "./out/file"}],
        [{"name": "./p", "type": tarfile.FIFOTYPE}, {"name": "./out", "type": tarfile.DIRTYPE}],
    ]
    return [tar(top, *tree) + bytes(1024) for tree in trees]


def rules() -> list[bytes]:
    texts = [
        b"a*.a.test:80-90/udp",
        b"dhttps://B.test./x",
        b"ain:10.0.0.0/8:22",
        b"d*",
        b"a1.2.3.4",
    ]
    options = [b"memory=1.5GiB", b"timeout=2m", b"publish=0.0.0.0:80:1.2.3.4:8/udp", b"env=A=b"]
    options += [b"mount=.:/a:ro", b"secret=A@a.test,b.test:8", b"allow=a.test", b"hide=**/a"]
    return [
        script(*texts, b"q" + pack("<IHBB", 0x01020304, 80, 1, 0) + b"x.a.test"),
        script(*(b"o" + option for option in options)),
        script(
            b'eexport A="a\\"\n\\n" # b\nB= # c\r\nC\nD: `d`\n', b"eA='hunter22", b"ehunter22/="
        ),
        script(b"h.env, *.{pem,{a,b}} x\\ y; ~/p/.env", b"h['a', \"/b\"]", b"h{,}", b"h,"),
        script("té\x1b\x9b".encode() + b"\xff", b"ia.test:5000/a/b:c@sha256:" + b"0" * 64),
    ]


def deed(kind: int, path: str, second: str = "", mode: int = 0o100644, **fields: int) -> bytes:
    """A record of history/format.h that is done, and has the stamp of its file afterwards."""
    head = pack("<4xBBBxQQ", kind, 1, fields.get("keeping", 0), 0, fields.get("file", 0))
    before = pack("<QqqII", fields.get("size", 4), 1, 0, mode, fields.get("links", 1))
    return b"s" + head + before + bytes(40) + f"{path}\0{second}".encode()


def journal() -> list[bytes]:
    step, header_size = deed(0, ""), 232
    old_bytes = b"r" + pack("<4xB3xQQQQ", 7, 0, header_size + 104, 0, 4).ljust(96, b"\0") + b"\0"
    removals = [deed(3, "d/new", keeping=1, links=2), deed(3, "link", "../outside", 0o120777)]
    return [
        script(step, b"kold!", deed(6, "f"), old_bytes, deed(6, "d", mode=0o40700)),
        script(step, b"kold!", *removals, b"l", deed(3, "stolen", keeping=2), deed(1, "d/f")),
        script(step, deed(4, "was", "d", 0o40755), deed(5, "f", "out"), step, deed(2, "out/file")),
        script(step, deed(1, ".git/HEAD"), deed(3, ".git/index"), step, b"b\7"),
        script(step, deed(1, "f"), b"h" + pack("<8sQ", b"avmundo1", 4096)),
    ]


TARGETS: list[Callable[[], list[bytes]]] = [virtq, vhost_user, vmm, blk, vsock, fuse, packets]
TARGETS += [names, broker, supervisor, git, image, copy, rules, journal]
SEEDS = {target.__name__: target for target in TARGETS}
