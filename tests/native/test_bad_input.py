"""Mistakes get one clear line and status 125, and leave nothing behind."""

import io
import re
import tarfile

import pytest

from tests.harness import checks
from tests.harness.host import BUILD


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["--workspace", "no such, dir"], ["no such, dir", "No such file"]),
        (["--workspace", "unreadable"], ["unreadable", "Permission denied"]),
        (["--workspace", "file"], ["file", "directory"]),
        (["--workspace", ""], ["--workspace"]),
        (["--workspace", "a\033[2J\nb"], [r"a\x1b[2J\x0ab"]),
        (["--mount", "absent:/data"], ["absent"]),
        (["--mount", "file"], ["--mount"]),
        (["--mount", "file:relative"], ["--mount"]),
        (["--memory", "lots"], ["--memory", "lots"]),
        (["--memory", "-1G"], ["--memory", "-1G"]),
        (["--memory", "512"], ["--memory"]),
        (["--memory", "99999999T"], ["--memory"]),
        (["--disk", "1k"], ["--disk"]),
        (["--cpus", "0"], ["--cpus", "0"]),
        (["--cpus", "65"], ["--cpus", "64"]),
        (["--timeout", "soon"], ["--timeout", "soon"]),
        (["--accel", "fast"], ["--accel", "emulate"]),
        (["--env-file", "absent"], ["absent"]),
        (["-e", "=value"], ["--env"]),
        (["--kernel", "absent"], ["absent"]),
        (["--kernel", "file"], ["file"]),
        (["--kernel", "."], ["kernel"]),
        (["--kernel", "half.elf"], ["half.elf"]),
        (["--image", "./half.tar"], ["half.tar"]),
        (["--image", "./absent.tar"], ["absent.tar"]),
        (["--wokspace", "."], ["--wokspace"]),
        (["-Z"], ["-Z"]),
        (["make"], ["'make'", "--"]),
        (["bench", "boot", "--runs=0"], ["--runs"]),
    ],
    ids=lambda value: ascii(" ".join(value)),
)
def test_a_mistake(agentvm, arguments, words):
    (agentvm.cwd / "unreadable").mkdir(mode=0)
    (agentvm.cwd / "file").write_text("text")
    with open(BUILD / "vmlinux", "rb") as kernel:
        (agentvm.cwd / "half.elf").write_bytes(kernel.read(1 << 16))
    with tarfile.open(agentvm.cwd / "half.tar", "w") as archive:
        member = tarfile.TarInfo("large")
        member.size = 1 << 16
        archive.addfile(member, io.BytesIO(bytes(member.size)))
        archive.fileobj.truncate(1 << 15)
        archive.closed = True

    command = [] if arguments[0] == "bench" else ["--", "echo", "ran"]
    result = agentvm.run("--quiet", *arguments, *command, check=False)
    checks.assert_one_clear_line(result, *words)
    checks.assert_nothing_is_left(agentvm)


def test_a_failure_in_bench_boot_is_told_once(agentvm):
    result = agentvm.run("bench", "boot", "--quiet", "--kernel=/dev/null", check=False)
    checks.assert_one_clear_line(result, "/dev/null")


def test_help_and_version_go_to_standard_output(agentvm):
    assert re.fullmatch(rb"agentvm-kvm \d+\.\d+\.\d+\n", agentvm.run("--version").stdout)
    for arguments in ["--help"], ["-h"], ["run", "--help"]:
        result = agentvm.run(*arguments)
        assert b"--workspace" in result.stdout and result.stderr == b""
