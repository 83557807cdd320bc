"""The live workspace from a guest: exact, fresh, and with what is hidden left out."""

import contextlib
import os
import socket

import pytest

from tests.fs.box import OWN_DISK, Box, on_host, parse_requests, running
from tests.harness.checks import pid_of
from tests.harness.kept import SMALL
from tests.harness.tracee import Tracee
from tests.harness.wait import wait_for

REQUESTS = "cat /sys/fs/virtiofs/*/requests"
WATCHER = """
import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
names = {2: "modify", 4: "attrib", 0x40: "from", 0x80: "to", 0x100: "create", 0x200: "delete",
         0x400: "gone"}
watches = {libc.inotify_add_watch(fd, os.fsencode(path), sum(names)): path for path in sys.argv[1:]}
print("ready", flush=True)
while events := os.read(fd, 65536):
    while events:
        watch, mask, _, size = struct.unpack_from("iIII", events)
        name, events = events[16 : 16 + size].rstrip(b"\\0").decode(), events[16 + size :]
        if mask & 0xFFF:
            print(names[mask & 0xFFF], os.path.join(watches[watch], name), flush=True)
"""


@pytest.fixture(scope="module")
def root(module_agentvm, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    on_host(outside, "mkdir shelf; echo book >shelf/book; echo 1 >single; echo key >private")
    on_host(
        module_agentvm.cwd,
        f"""mkdir -p app secrets/inner
        for file in .env app/.env app/tls.pem secrets/inner/key; do echo key >$file; done
        ln -s {outside} outside""",
    )
    options = [
        *("--hide", ".env", "--hide", "*.pem", "--hide", "secrets/inner"),
        *("--mount", f"{outside}/shelf:/shelf:ro", "--mount", f"{outside}/single:/single"),
    ]
    with running(module_agentvm, *SMALL, *options) as box:
        yield box


@pytest.fixture
def box(root, request):
    return root.below(request.node.originalname)


def refuses(box, *scripts):
    attempts = "\n".join(
        f"if ({script}) 2>/dev/null; then echo {i}; fi" for i, script in enumerate(scripts)
    )
    assert [scripts[int(i)] for i in box.guest(attempts).split()] == []


def test_random_calls_give_what_ext4_gives(box):
    box.compare_with_ext4(seed=1, steps=2000)


def test_a_user_owns_the_workspace_and_meets_its_modes(agentvm):
    with running(agentvm, *SMALL, "--user", "1234:1234") as box:
        agentvm.run("exec", "box", "-u", "0", "--", "chmod", "777", OWN_DISK)
        assert box.guest("touch made; stat -c %u:%g . made") == "1234:1234\n" * 2
        assert (box.path / "made").stat().st_uid == os.getuid()
        box.compare_with_ext4(seed=2, steps=1000)


def test_holes_and_fifos_work_and_chown_is_harmless(box):
    output = box.guest(
        """truncate -s 1G sparse; echo x | dd of=sparse bs=1M seek=512 conv=notrunc status=none
        cp sparse copy; mkfifo pipe; echo through >pipe & cat pipe
        chown 7:7 copy; chmod 6755 copy; stat -c '%u %a' copy"""
    )
    assert output == "through\n7 755\n"
    copy = (box.path / "copy").stat()
    assert copy.st_size == 1 << 30 and 0 < copy.st_blocks < 4096
    assert (box.path / "pipe").is_fifo() and copy.st_uid == os.getuid()


def test_a_second_user_has_what_it_is_given_and_what_it_makes(box):
    def as_user(user, script):
        return box.agentvm.run("exec", "box", "-u", user, *box.command(script)[2:]).stdout.decode()

    box.guest("mkdir pg; chown nobody pg")
    script = """chmod 700 pg; cd pg; umask 077; mkdir base; echo 1 >draft; mv draft base/file
        ln -s base link; touch -d 2001-01-01 base/file; cat link/file; fails touch ../other"""
    assert as_user("nobody", script) == "1\n"
    as_user("1234", "fails cat pg/base/file")
    script = """echo 3 >/proc/sys/vm/drop_caches; rm pg/link; touch pg/roots
        stat -c %U pg pg/base pg/base/file pg/roots"""
    assert box.guest(script).split() == ["nobody", "nobody", "nobody", "root"]
    assert {path.lstat().st_uid for path in box.path.rglob("*")} == {os.getuid()}


def test_each_open_sees_the_hosts_last_edit(box):
    """The reader is asked at once, so that it races the notice."""
    script = 'while read -r _; do read -r line 2>/dev/null <d/file || line=; echo "$line"; done'
    reader = box.agentvm.popen(*box.command(script), bufsize=0)
    file = box.path / "d/file"

    def replace(text):
        file.with_name("new").write_text(text)
        file.with_name("new").rename(file)

    def replace_directory(text):
        file.parent.rename(box.path / text.strip())
        file.parent.mkdir()
        file.write_text(text)

    def guest_reads():
        reader.stdin.write(b"\n")
        return reader.stdout.readline().decode()

    file.parent.mkdir()
    for round in range(20):
        assert guest_reads() == "\n"
        edits = [file.write_text] * 4 + [replace, replace, replace_directory]
        for step, (edit, size) in enumerate(zip(edits, [1, 1, 5000, 2, 2, 9, 9])):
            edit(text := f"{round}-{step}-{'x' * size}\n")
            assert guest_reads() == text
        file.unlink()


def test_stat_and_listings_follow_the_host(box):
    look = "find . -mindepth 1 -printf '%p %y %m %n %s %T@ %l\\n' | LC_ALL=C sort"
    for change in [
        "mkdir -p d/e; echo 1 >d/a; echo 2 >d/e/b; ln -s a d/link",
        "echo more >>d/a; chmod 600 d/e/b; ln -sfn e d/link",
        "mv d/e f; mv d/a f/b; touch -d @5 f",
        "ln f/b d/twin; echo longer >>d/twin",
        "rm -r d; echo file >d; chmod 700 f",
    ]:
        expected = box.host(f"{change}; {look}")
        wait_for(lambda: box.guest(look) == expected, f"the effect of {change}", timeout=30)


def test_inotify_hears_of_each_change_once(box):
    box.guest(f"mkdir d; touch d/old single; cat >/tmp/watch.py <<'END'\n{WATCHER}\nEND")
    watcher = box.agentvm.popen(*box.command("exec python3 -S /tmp/watch.py d single"))

    def hears(*events):
        assert [watcher.stdout.readline().decode().strip() for _ in events] == list(events)

    hears("ready")
    box.host("echo 1 >d/new")
    hears("create d/new", "modify d/new")
    box.host("mv d/new d/old")
    hears("from d/new", "to d/old")
    box.guest("mkdir d/own")
    hears("create d/own")
    box.host("chmod 600 d/old")
    hears("attrib d/old")
    box.host("rm d/old; echo 1 >>single")
    hears("delete d/old", "modify single/")
    box.host("rm single")
    hears("attrib single/", "gone single/")
    watcher.terminate()


def test_known_files_cost_no_request_and_new_ones_few(box):
    def requests(script):
        before, _, after = box.guest(f"{REQUESTS}; echo; {script}; {REQUESTS}").partition("\n\n")
        return (parse_requests(after) - parse_requests(before)).total()

    box.guest("mkdir /tmp/tree; (cd /tmp/tree; seq 100 | split -l1); tar cf /tmp/tar -C /tmp tree")
    assert requests("tar xf /tmp/tar") <= 100 * 5 + 20
    box.guest("du tree")
    assert requests("du tree >/dev/null") <= 2


def test_a_stuck_file_server_holds_up_nothing_else(box):
    devices = pid_of(box.agentvm, "agentvm-devices")
    # One thread for each device: the two disks come first.
    thread = sorted(map(int, os.listdir(f"/proc/{devices}/task")))[2]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    box.agentvm.run("forward", "add", "--name", "box", f"{port}:7000")
    serve = "import socket; server = socket.create_server(('', 7000)); print(flush=True)"
    serve += "; server.accept()[0].send(b'!')"
    elsewhere = ["exec", "box", "-w", "/", "--"]
    with contextlib.closing(Tracee(thread)):
        stuck = box.agentvm.popen(*elsewhere, "sh", "-c", f"echo; >/workspace/{box.directory}/late")
        stuck.stdout.readline()
        server = box.agentvm.popen(*elsewhere, "python3", "-Sc", serve)
        server.stdout.readline()
        with socket.create_connection(("127.0.0.1", port)) as connection:
            assert connection.recv(1) == b"!"
        assert stuck.poll() is None
    assert stuck.wait() == 0 and (box.path / "late").exists()


def test_hidden_files_are_out_of_reach(root):
    root.guest("echo guest >mine")
    refuses(
        root,
        *("cat .env", "cat app/.env", "cat app/tls.pem", "cat secrets/inner/key", "stat .env"),
        *("echo x >.env", "mv mine .env", "ln mine new.pem", "mkdir .env", "rm .env"),
        *("ln .env copy", "ln -s .env link && cat link", "mv secrets open", "rm -r secrets"),
        "ls -A . app secrets | grep -e '^.env' -e pem -e inner",
        "mkdir carrier && mv app carrier && cat carrier/app/.env",
    )
    found = root.host("find . -name .env -o -name '*.pem' -o -name key | xargs cat")
    assert found == "key\n" * 4


def test_a_link_leads_to_the_guests_own_files(root):
    refuses(
        root, "cat outside/private", "cat /shelf/../private", "cat /run/agentvm/shares/../private"
    )


def test_root_cannot_remount_its_way_into_a_read_only_share(root):
    root.guest("mount -o remount,bind,rw /shelf")
    refuses(
        root, "echo x >/shelf/book", "touch /shelf/new", "chmod 0 /shelf/book", "rm /shelf/book"
    )
    assert root.host("cat outside/shelf/*") == "book\n"


def test_a_single_file_follows_an_editors_rename(root):
    assert root.guest("cat /single") == "1\n"
    root.host("echo longer >outside/new; mv outside/new outside/single")
    assert root.guest("cat /single; echo guest >>/single") == "longer\n"
    assert root.host("cat outside/single") == "longer\nguest\n"


def test_hiding_a_tracked_file_gives_a_warning(agentvm):
    Box(agentvm).host("git init -q; touch .env; git add .env")
    result = agentvm.run(*SMALL, "--workspace", ".", "--hide", ".env", "--", "ls", "-A")
    assert result.stdout == b".git\n"
    assert b"git tracks the hidden file .env" in result.stderr
