"""Mounts that are added, removed or made anew on the host while the guest runs."""

import errno
import os
import re
import subprocess

import pytest

from tests.fs.box import Box, on_host
from tests.harness import checks, confinement
from tests.harness.confinement import AT_FDCWD
from tests.harness.kept import SMALL, refusal, status
from tests.harness.tracee import every_thread
from tests.harness.wait import wait_for


@pytest.fixture(scope="module")
def box(module_agentvm):
    """It starts with no share at all."""
    module_agentvm.run("create", "box", *SMALL, "--hide", ".env")
    module_agentvm.run("start", "box")
    yield Box(module_agentvm)
    module_agentvm.run("destroy", "box", "--force")


def mount(box, *arguments):
    box.agentvm.run("mount", *arguments, "--name", "box")


def test_an_added_mount_is_guarded_and_undone_as_any_share(box):
    box.host("git init -q new; cd new; echo old >file; echo key >.env; echo 1 >../single")
    mount(box, "add", "new:/new", "single:/single:ro")
    script = """cd /new; cat file /single; test ! -e .env; echo x >>file; mkdir d; ln file d/hard
        ln -s file link; mv d e; mkfifo pipe; rm link; git add file; git commit -qm x
        echo x >.envrc; fails git config core.pager x; fails touch /single"""
    assert box.guest(script) == "old\n1\n"
    assert box.host("cd new; cat e/hard; ls -A; git log --format=%s").split() == [
        *("old", "x", ".env", ".git", "e", "file", "pipe", "x")
    ]
    box.agentvm.run("undo", "./new")
    assert box.host("cd new; cat file; ls") == "old\nfile\n"


def test_neither_the_server_nor_its_deputy_reaches_more_than_is_shared(box):
    box.host("mkdir shelf private; echo x | tee shelf/file >private/file")
    mount(box, "add", "shelf:/shelf:ro")
    assert box.guest("cat /shelf/file") == "x\n"
    with every_thread(checks.pid_of(box.agentvm, "agentvm-devices")) as threads:
        for thread in threads:
            confinement.assert_cannot_open(thread, box.path / "shelf/file")
    with every_thread(checks.pid_of(box.agentvm, "agentvm-deputy")) as (deputy,):
        confinement.assert_has_no_privilege(deputy)
        confinement.assert_cannot_open(deputy, box.path / "private/file")
        assert deputy.call("openat", AT_FDCWD, box.path / "shelf/file", os.O_RDONLY) >= 0
        assert deputy.call("openat", AT_FDCWD, box.path / "shelf/file", os.O_RDWR) == -errno.EACCES


def test_a_removed_mount_is_gone_for_those_that_use_it_and_one_inside_it_stays(box):
    box.host("mkdir outer inner; echo 1 >outer/file; echo 2 >inner/file")
    mount(box, "add", "inner:/outer/inner")
    mount(box, "add", "outer:/outer")
    script = """cd /outer; exec 3>>file; flock 3; cat inner/file; read line
        fails sh -c 'echo x >&3'; fails touch new; cat /outer/inner/file; ls /outer"""
    user = box.agentvm.popen(*box.command(script), stdin=subprocess.PIPE)
    assert user.stdout.readline() == b"2\n"
    mount(box, "remove", "/outer")
    box.host("flock -n outer/file true")
    assert user.communicate(b"\n")[0] == b"2\ninner\n"
    assert box.host("cat outer/file; ls outer") == "1\nfile\ninner\n"


def test_a_removed_mount_takes_along_what_was_made_to_mount_it_on(box):
    box.host("mkdir tree; echo 1 >note")
    mount(box, "add", "note:/etc/note", "tree:/deep/down", "tree:/mnt")
    mount(box, "remove", "/etc/note", "/deep/down/", "/mnt")
    box.guest("test ! -e /etc/note -a ! -e /deep -a -d /mnt; mkdir /deep")
    mount(box, "add", "tree:/deep")
    mount(box, "remove", "/deep")
    box.guest("rmdir /deep")


def test_a_mount_that_cannot_be_made_changes_nothing(box):
    box.host("mkdir good; touch plain")
    before = status(box.agentvm, "box")["options"]
    add = ["mount", "add", "--name", "box", "good:/g"]
    assert "which is not one" in refusal(box.agentvm, *add, "plain:/etc")
    assert "missing" in refusal(box.agentvm, *add, "missing:/missing")
    assert "--share-home" in refusal(box.agentvm, *add, "/:/host")
    assert status(box.agentvm, "box")["options"] == before
    box.guest("test -e /etc/passwd; fails mountpoint -q /g")


@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_a_mount_follows_a_directory_that_the_host_removes_and_makes_again(box, mode):
    box.host(f"mkdir -p {mode}/dist/old; echo 0 >{mode}/dist/page")
    mount(box, "add", f"{mode}/dist:/site:{mode}")
    assert box.guest("ls /site") == "old\npage\n"
    for number, removed in enumerate([f"{mode}/dist", mode]):
        box.host(f"rm -r {removed}; mkdir -p {mode}/dist/new; echo {number} >{mode}/dist/new/page")
        assert box.guest("cat /site/new/page") == f"{number}\n"
        wait_for(lambda: box.guest("ls /site") == "new\n")
    box.guest("touch /site/guests || :")
    assert (box.path / mode / "dist/guests").exists() == (mode == "rw")

    box.host(
        f"mkdir {mode}/other; touch {mode}/other/x; rm -r {mode}/dist; ln -s other {mode}/dist"
    )
    wait_for(lambda: box.guest("ls /site 2>/dev/null || :") == "")
    mount(box, "remove", "/site")


def test_a_throwaways_first_mounts_follow_too_and_can_go(agentvm):
    on_host(agentvm.cwd, "mkdir dist more; echo 1 >dist/page; echo 3 >more/page")
    script = (
        "hostname; cat /site/page; read line; cat /site/page /page; read line; cat /more/* /site/*"
    )
    options = [*SMALL, "--mount", "dist:/site", "--mount", "dist/page:/page"]
    run = agentvm.popen(*options, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    name = run.stdout.readline().decode().strip()
    assert run.stdout.readline() == b"1\n"
    on_host(agentvm.cwd, "rm -r dist; mkdir dist; echo 2 >dist/page")
    os.write(run.stdin.fileno(), b"\n")
    assert [run.stdout.readline(), run.stdout.readline()] == [b"2\n", b"2\n"]
    agentvm.run("update", name, "--mount", "more:/more", "--remove", "mount=/site")
    output, errors = run.communicate(b"\n")
    assert output == b"3\n" and re.search(b"/site.*No such file", errors)
