"""Real programs at work in the workspace. Node, npm and fio are the host's, from a mount."""

import json
import resource
import sqlite3

import pytest

from tests.fs.box import running
from tests.harness.checks import pid_of
from tests.harness.kept import SMALL

LONG_S = 1500
HOSTED = r"""
cd /host; ln -s usr/bin usr/lib usr/lib64 .
for name in dev proc sys tmp workspace; do mkdir $name; mount --rbind /$name $name; done
echo 'exec chroot /host env -C "$PWD" "$@"' >/usr/bin/hosted; chmod +x /usr/bin/hosted
"""
WATCHER = """
const fs = require("fs");
const look = (name) => (fs.existsSync(name) ? fs.readFileSync(name, "utf8") : "gone");
fs.watch("src", (kind, name) => console.log(kind, name, look("src/" + name)));
console.log("ready");
"""
WRITER = """
import sqlite3
db = sqlite3.connect("db", timeout=600, isolation_level=None)
for _ in range(50):
    db.execute("begin immediate")
    db.execute("insert into counts select count(*), randomblob(3000) from counts")
    db.execute("commit")
"""


@pytest.fixture(scope="module")
def root(module_agentvm):
    options = ["--cpus", "2", "--memory", "1G", "--mount", "/usr:/host/usr:ro"]
    with running(module_agentvm, *options) as box:
        box.guest(HOSTED)
        yield box


@pytest.fixture
def box(root, request):
    return root.below(request.node.originalname)


@pytest.mark.parametrize("seed", range(10, 14))
def test_many_random_calls_give_what_ext4_gives(root, seed):
    root.compare_with_ext4(seed, steps=10000)


def test_nodes_watcher_sees_what_the_host_saves(box):
    box.host("mkdir src; printf old >src/app.js")
    (box.path / "watch.js").write_text(WATCHER)
    watcher = box.agentvm.popen(*box.command("hosted node watch.js"))
    lines = (line.decode().strip() for line in watcher.stdout)
    assert next(lines) == "ready"
    for change, event in [
        ("printf edited >src/app.js", "change app.js edited"),
        ("printf saved >draft; mv draft src/app.js", "rename app.js saved"),
        ("printf made >src/new.js", "change new.js made"),
        ("mv src/new.js src/moved.js", "rename moved.js made"),
        ("rm src/app.js", "rename app.js gone"),
    ]:
        box.host(change)
        assert event in lines
    watcher.terminate()


def test_a_parallel_build_and_a_rebuild_after_the_hosts_edit(box):
    parts = range(16)
    for i in parts:
        (box.path / f"f{i}.c").write_text(f"int f{i}(void) {{ return {i}; }}\n")
    (box.path / "main.c").write_text(
        "".join(f"int f{i}(void);" for i in parts)
        + f'int main(void) {{ __builtin_printf("%d", {"+".join(f"f{i}()" for i in parts)}); }}'
    )
    (box.path / "Makefile").write_text(
        f"main: main.o parts.a\nparts.a: {' '.join(f'f{i}.o' for i in parts)}\n\tar rcs $@ $^\n"
    )
    assert box.guest("TMPDIR=. make -sj4; make -q; ./main", LONG_S) == "120"
    box.host("echo 'int f0(void) { return 1000; }' >f0.c")
    output = box.guest("make -j4; ./main", LONG_S)
    assert output.count(" -c ") == 1 and output.endswith("\n1120")


def test_npm_installs_local_packages(box):
    for name in "packed", "linked":
        box.host(f"mkdir -p {name}/package/lib; cd {name}/package/lib; seq 200 | split -l1")
        manifest = {"name": name, "version": "1.0.0", "bin": "index.js"}
        (box.path / name / "package/package.json").write_text(json.dumps(manifest))
        (box.path / name / "package/index.js").write_text(f"console.log('{name}')")
    box.host("mkdir app; echo {} >app/package.json; tar czf packed.tgz -C packed package")
    npm = "hosted npm --offline --no-audit --cache ../cache"
    output = box.guest(
        f"""cd app; {npm} install ../packed.tgz ../linked/package >&2; {npm} ci >&2
        hosted node node_modules/.bin/packed; hosted node node_modules/.bin/linked""",
        LONG_S,
    )
    assert output == "packed\nlinked\n"
    box.host("diff -r packed/package app/node_modules/packed")


def test_sqlite_in_wal_mode_with_four_writers(box):
    with sqlite3.connect(box.path / "db") as db:
        db.executescript("pragma journal_mode = wal; create table counts (n unique, filler)")
    db.close()
    (box.path / "writer.py").write_text(WRITER)
    box.guest("seq 4 | xargs -P4 -n1 python3 writer.py", LONG_S)
    db = sqlite3.connect(box.path / "db")
    assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
    assert db.execute("select count(*), max(n) from counts").fetchall() == [(200, 199)]


@pytest.mark.parametrize(
    "engine", ["psync", "mmap", "libaio --direct=1 --iodepth=16", "io_uring --iodepth=16"]
)
def test_fio_verifies_what_it_wrote_and_so_does_the_host(root, engine):
    job = f"--name={engine.split()[0]} --size=24M --numjobs=2 --rw=randwrite --bsrange=4k-512k"
    job += " --verify=crc32c --verify_fatal=1 --verify_state_save=0"
    root.guest(f"hosted fio {job} --end_fsync=1 --ioengine={engine}", LONG_S)
    root.host(f"fio {job} --verify_only")


def test_a_walk_of_500000_files_under_1024_descriptors(agentvm):
    for outer in range(50):
        for inner in range(50):
            directory = agentvm.cwd / f"{outer}/{inner}"
            directory.mkdir(parents=True)
            for name in range(200):
                open(f"{directory}/{name}", "x").close()

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    script = "find . -type f -size 0 | wc -l; cat 0/0/0; exec cat"
    walker = agentvm.popen(*SMALL, "--workspace", ".", "--", "sh", "-ec", script, preexec_fn=limit)
    assert walker.stdout.readline() == b"500000\n"
    devices = pid_of(agentvm, "agentvm-devices")
    assert resource.prlimit(devices, resource.RLIMIT_NOFILE) == (1024, 1024)
    assert walker.communicate() == (b"", b"") and walker.returncode == 0
