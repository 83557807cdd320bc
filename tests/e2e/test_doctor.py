"""Hosts that lack something: `doctor` and a run each name it, and give the fix."""

import ctypes
import errno
import json
import shutil
import subprocess

import pytest

from tests.harness import checks
from tests.harness.product import PROGRAM
from tests.harness.tracee import SYSCALLS

RUN = ["--accel=kvm", "--cpus=1", "--memory=256M", "--", "true"]
SCMP_ACT_ALLOW, SCMP_ACT_ERRNO = 0x7FFF0000, 0x00050000


def runner(agentvm, *prefix, **options):
    def run(*arguments):
        command = [*prefix, *arguments]
        return subprocess.run(command, env=agentvm.env, capture_output=True, input=b"", **options)

    return run


def diagnosis(run):
    """The exit status, the kind of CPU, and each check that did not pass, but for advice."""
    result = run("doctor", "--json")
    report = json.loads(result.stdout)
    faults = {
        check["name"]: check["detail"] for check in report["checks"] if check["status"] != "ok"
    }
    for advice in "speed", "engines":
        faults.pop(advice, None)
    return result.returncode, report["accel"], faults


def without(syscall):
    """For preexec_fn: does to one call what a container's seccomp profile does."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(SCMP_ACT_ALLOW))
    assert (
        library.seccomp_rule_add(context, SCMP_ACT_ERRNO | errno.ENOSYS, SYSCALLS[syscall], 0) == 0
    )
    return lambda: library.seccomp_load(context)


def test_a_sound_host(agentvm):
    assert diagnosis(agentvm.run) == (0, "kvm", {})
    assert agentvm.run("doctor").stdout.endswith(b"Sandboxes run on KVM.\n")


@pytest.mark.parametrize(
    "mount, fix",
    [
        ("--bind /proc/sys/kernel/version /dev/kvm", "usermod"),
        ("--bind /dev/null /dev/kvm", "/dev/kvm"),
    ],
)
def test_an_unusable_dev_kvm(agentvm, mount, fix):
    run = runner(agentvm, "unshare", "-rm", "sh", "-c", f'mount {mount} && exec "$0" "$@"', PROGRAM)
    status, accel, faults = diagnosis(run)
    assert (status, accel) == (0, "emulate") and fix in faults["kvm"]
    checks.assert_one_clear_line(run(*RUN), fix)


@pytest.mark.parametrize(
    "syscall, name, fix",
    [
        ("io_uring_setup", "io_uring", "seccomp profile"),
        ("landlock_create_ruleset", "landlock", "--without-landlock"),
    ],
)
def test_a_missing_kernel_feature(agentvm, syscall, name, fix):
    run = runner(agentvm, PROGRAM, preexec_fn=without(syscall))
    status, accel, faults = diagnosis(run)
    assert (status, accel, list(faults)) == (1, None, [name]) and fix in faults[name]
    checks.assert_one_clear_line(run(*RUN), fix)


@pytest.mark.parametrize(
    "release, nx_huge_pages, at_load, advice",
    [
        ("6.8.0-31-generic", "N", "Y", "favordynmods"),
        ("6.8.0-31-generic", "never", "Y", None),
        ("6.12.48", "N", "Y", None),
        ("6.12.48", "N", "N", "enable_virt_at_load"),
    ],
)
def test_settings_that_slow_kvm_are_a_warning(agentvm, release, nx_huge_pages, at_load, advice):
    script = f"""
        set -e
        mount -t tmpfs none /proc/sys/kernel; echo {release} >/proc/sys/kernel/osrelease
        mount -t tmpfs none /sys/module; mkdir -p /sys/module/kvm/parameters
        echo {nx_huge_pages} >/sys/module/kvm/parameters/nx_huge_pages
        echo {at_load} >/sys/module/kvm/parameters/enable_virt_at_load
        mount --bind /dev/null /proc/$$/mounts
        exec "$0" "$@"
    """
    result = runner(agentvm, "unshare", "-rm", "sh", "-c", script, PROGRAM)("doctor", "--json")
    (speed,) = [check for check in json.loads(result.stdout)["checks"] if check["name"] == "speed"]
    assert (result.returncode, speed["status"]) == (0, "warning" if advice else "ok")
    assert (advice or "no setting") in speed["detail"]


def test_weaker_confinement_can_be_accepted(agentvm):
    agentvm.run("--without-landlock", *RUN, preexec_fn=without("landlock_create_ruleset"))


def test_a_program_copied_away_from_its_parts(agentvm):
    run = runner(agentvm, shutil.copy(PROGRAM, agentvm.cwd))
    status, _, faults = diagnosis(run)
    assert status == 1 and "agentvm-supervisor" in faults["parts"]
    checks.assert_one_clear_line(run(*RUN), "agentvm-supervisor")
