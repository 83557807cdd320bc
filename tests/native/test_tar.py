"""The host's end of `cp`, under ASan and UBSan, with tests in the place of a guest that lies."""

import os
import random
import stat
import subprocess
import tarfile

import pytest

from tests.harness.host import BUILD
from tests.images.make import directory, file, hardlink, members_of, symlink, tar

TOP = directory(".")


def tool(*args, input=b"", status=0):
    done = subprocess.run(
        [BUILD / "sanitized/tests/tar-tool", *args], input=input, capture_output=True
    )
    assert done.returncode == status, done.stderr
    return done.stderr.decode() if status else done.stdout


def describe(top):
    def facts(path):
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        target = os.readlink(path) if path.is_symlink() else None
        return status.st_mode, status.st_nlink, int(status.st_mtime), content, target

    return {path.relative_to(top): facts(path) for path in top.rglob("*")}


@pytest.fixture
def tree(tmp_path):
    top = tmp_path / "tree"
    deep = top / ("d" * 200) / "名前 \udcff\n"
    deep.mkdir(parents=True)
    (deep / "big").write_bytes(random.Random(0).randbytes(700_001))
    (top / "empty").touch(0o755)
    (top / "far").symlink_to("t" * 150)
    (top / "same").hardlink_to(deep / "big")
    os.mkfifo(top / "fifo")
    os.utime(top / "empty", (0, -5))
    deep.chmod(0o555)
    return top


def test_a_tree_comes_back_the_same(tree, tmp_path):
    tool("unpack", tmp_path / "copy", "unused", input=tool("pack", tree))
    assert describe(tmp_path / "copy") == describe(tree)


def test_gnu_tar_reads_it(tree, tmp_path):
    (tmp_path / "copy").mkdir()
    subprocess.run(["tar", "-x", "-C", tmp_path / "copy"], input=tool("pack", tree), check=True)
    assert describe(tmp_path / "copy") == describe(tree)


def test_a_root_keeps_attributes(tree):
    os.setxattr(tree / "empty", "user.note", b"a\n\0b")
    members = members_of(tool("root", tree))
    assert list(members)[:2] == ["extra", "."]
    assert members["./empty"].pax_headers["SCHILY.xattr.user.note"] == "a\n\0b"


def test_the_destination_is_chosen_as_cp_does(tmp_path):
    one, many = tar(file(".", b"new")), tar(TOP, file("./inner"))
    (tmp_path / "old").write_text("old")
    tool("unpack", tmp_path / "old", "name", input=one)
    tool("unpack", tmp_path, "name", input=one)
    tool("unpack", tmp_path, "folder", input=many)
    tool("unpack", tmp_path, ".", input=many)
    assert set(map(str, describe(tmp_path))) == {"old", "name", "folder", "folder/inner", "inner"}
    assert (tmp_path / "old").read_text() == "new"
    assert "no directory" in tool("unpack", f"{tmp_path}/missing/", "name", input=one, status=2)
    assert "Not a directory" in tool("unpack", tmp_path / "old", "name", input=many, status=2)


def test_a_cut_copy_keeps_the_old_file(tmp_path):
    (tmp_path / "old").write_text("old")
    cut = tar(file(".", bytes(5000)))[:3000]
    assert "cut short" in tool("unpack", tmp_path / "old", "name", input=cut, status=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_modes_are_tamed(tmp_path):
    archive = tar(
        directory(".", mode=0o777), file("./program", mode=0o6777), directory("./d", mode=0o3777)
    )
    tool("unpack", tmp_path, ".", input=archive)
    modes = [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in [".", "program", "d"]]
    assert modes == [0o700, 0o755, 0o755]


LIES = {
    "another name": [file("victim")],
    "a second top": [file("."), file("victim")],
    "a parent": [TOP, file("./../victim")],
    "a parent as a directory": [TOP, directory("./.."), file("./../victim")],
    "an absolute path": [TOP, file("{outside}/victim")],
    "through its own link": [TOP, symlink("./l", "{outside}"), file("./l/victim")],
    "a directory over its link": [TOP, symlink("./l", ".."), directory("./l"), file("./l/victim")],
    "through a link as the top": [symlink(".", "{outside}"), file("./victim")],
    "a hard link outwards": [TOP, hardlink("./h", "./../victim")],
    "an absolute hard link": [TOP, hardlink("./h", "{outside}/victim")],
    "a hard link through a link": [TOP, symlink("./l", ".."), hardlink("./h", "./l/victim")],
    "a hard link as the top": [hardlink(".", "./victim")],
    "a hard link with no directory": [TOP, hardlink("./h", "victim")],
    "a device": [TOP, file("./null", type=tarfile.CHRTYPE)],
    "endless records": [file(".", pax_headers={"comment": "x" * 100_000})],
    "endless depth": [directory("." + "/d" * depth) for depth in range(513)],
}


@pytest.mark.parametrize("lie", LIES)
def test_a_lie_reaches_nothing_outside(tmp_path, lie):
    (tmp_path / "victim").write_text("safe")
    before = describe(tmp_path)
    for info, _ in LIES[lie]:
        info.name, info.linkname = (
            text.format(outside=tmp_path) for text in (info.name, info.linkname)
        )
    assert tool("unpack", tmp_path, "asked", input=tar(*LIES[lie]), status=2).count("\n") == 1
    assert os.path.lexists(tmp_path / "asked") == (len(LIES[lie]) > 1), "what was honest arrived"
    subprocess.run(["rm", "-rf", tmp_path / "asked"], check=True)
    assert describe(tmp_path) == before


def test_planted_links_are_not_followed(tmp_path):
    (tmp_path / "victim").write_text("safe")
    (tmp_path / "share").mkdir()
    link = tmp_path / "share/link"
    link.symlink_to(tmp_path / "victim")
    assert "symbolic link" in tool("pack", link, status=2)
    assert "symbolic link" in tool("unpack", link, "name", input=tar(file(".")), status=2)
    tool("unpack", link.parent, "link", input=tar(file(".", b"new")))
    assert (link.read_text(), (tmp_path / "victim").read_text()) == ("new", "safe")


def test_damaged_records_never_crash_the_reader(tmp_path):
    rng, whole = random.Random(3), tar(TOP, symlink("./" + "n" * 120, "t" * 120))
    for turn in range(60):
        damaged = bytearray(whole)
        damaged[rng.choice([*range(1024, 1036), *range(1150, 1170)])] = rng.choice(b"09 =\n\0-")
        command = [BUILD / "sanitized/tests/tar-tool", "unpack", tmp_path, str(turn)]
        assert subprocess.run(command, input=damaged, capture_output=True).returncode in (0, 2)
