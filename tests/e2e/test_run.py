"""Whole runs, from the command line to the last process."""

import hashlib
import json
import os
import random
import signal
from pathlib import Path

import pytest

from tests.harness import checks
from tests.harness.host import BUILD
from tests.harness.kept import SMALL


def test_the_main_job(agentvm):
    assert b"agentvm-kvm" not in checks.assert_main_job_runs(agentvm).stderr
    checks.assert_nothing_is_left(agentvm)


def test_an_interactive_shell(agentvm):
    terminal = agentvm.terminal(*SMALL, "--workspace", ".")
    terminal.expect("root@.*:/workspace# ")
    terminal.send("sh -c 'echo $((6 * 7)); exec sleep 600'\r")
    terminal.expect("42")
    terminal.send("\x03")
    terminal.expect("# ")
    terminal.send("exit\r")
    assert terminal.wait() == 128 + signal.SIGINT
    assert terminal.modes() == terminal.initial_modes


def test_paths_may_hold_anything_and_the_root_is_thrown_away(agentvm):
    workspace, data = agentvm.cwd / "my work, 日本語", agentvm.cwd / "-données,ro"
    workspace.mkdir()
    data.write_text("data")
    options = [*SMALL, "--workspace", workspace, "--mount", f"{data}:/in put/файл,x:ro"]
    script = "! test -e /mark && touch /mark && cat '/in put/файл,x' >>'é f'"
    for _ in range(2):
        agentvm.run(*options, "--", "sh", "-c", script)
    assert (workspace / "é f").read_text() == "datadata"


@pytest.mark.parametrize("cpus", [3, 6])
def test_every_vcpu_runs_and_is_a_core_of_one_package(agentvm, cpus):
    script = """cd /sys/devices/system/cpu; for cpu in cpu[0-9]*; do
        taskset -c ${cpu#cpu} cat $cpu/topology/core_cpus_list $cpu/topology/package_cpus_list
    done"""
    output = agentvm.run(f"--cpus={cpus}", "--memory=256M", "--", "sh", "-c", script).stdout
    assert output.decode().split() == [x for n in range(cpus) for x in (str(n), f"0-{cpus - 1}")]


def test_ram_above_the_hole_reaches_the_devices(agentvm):
    """Linux hands out its highest memory first."""
    data = random.Random(2).randbytes(1 << 20)
    script = """grep MemTotal /proc/meminfo; cat >/copy; sync; echo 3 >/proc/sys/vm/drop_caches
        cp /copy .; md5sum <copy"""
    options = ["--cpus=1", "--memory=4.5 GB", "--workspace=."]
    words = agentvm.run(*options, "--", "sh", "-c", script, input=data).stdout.decode().split()
    assert 4.3 < int(words[1]) / (1 << 20) <= 4.5
    assert words[3] == hashlib.md5(data).hexdigest()
    assert (agentvm.cwd / "copy").read_bytes() == data


def test_a_bzimage_boots(agentvm):
    script = "cat /sys/kernel/boot_params/version"
    result = agentvm.run(*SMALL, "--kernel", BUILD / "bzImage", "--", "sh", "-c", script)
    assert int(result.stdout, 16) >= 0x20C


@pytest.mark.parametrize("kernel", ["vmlinux", "bzImage"])
def test_a_truncated_kernel_is_named(agentvm, kernel):
    with open(BUILD / kernel, "rb") as whole:
        (agentvm.cwd / "cut short").write_bytes(whole.read(1 << 20))
    result = agentvm.run(*SMALL, "--kernel=cut short", "--", "true", check=False)
    checks.assert_one_clear_line(result, "cut short")
    checks.assert_nothing_is_left(agentvm)


def test_ctrl_c_ends_a_run(agentvm):
    process = checks.start_waiting(agentvm, *SMALL)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 128 + signal.SIGINT
    checks.assert_nothing_is_left(agentvm)


def test_ctrl_c_during_the_boot_ends_a_run(agentvm):
    process = agentvm.popen(*SMALL, "--", "cat")
    checks.wait_for(lambda: "agentvm-vmm" in agentvm.processes().values())
    process.send_signal(signal.SIGINT)
    assert process.wait() in (-signal.SIGINT, 128 + signal.SIGINT)
    checks.assert_nothing_is_left(agentvm)


@pytest.mark.parametrize("program", ["kvm", "supervisor", "vmm", "devices", "net"])
def test_killing_any_one_process_ends_them_all(agentvm, program):
    terminal = agentvm.terminal(*SMALL, "--", "sh", "-c", "echo up; exec cat")
    terminal.expect("up")
    victim = (
        terminal.process.pid if program == "kvm" else checks.pid_of(agentvm, f"agentvm-{program}")
    )
    os.kill(victim, signal.SIGKILL)
    assert terminal.wait() == (-signal.SIGKILL if program == "kvm" else checks.OUR_FAILURE)
    assert program == "kvm" or program.encode() in terminal.unread
    checks.assert_nothing_is_left(agentvm)
    assert terminal.modes() == terminal.initial_modes


@pytest.mark.parametrize(
    "key, message", [("c", b"sysrq triggered crash"), ("o", b"shut"), ("b", b"reboot")]
)
def test_a_guest_that_dies_never_reads_as_success(agentvm, key, message):
    script = f"echo {key} >/proc/sysrq-trigger; sleep 600"
    terminal = agentvm.terminal(*SMALL, "--", "sh", "-c", script)
    assert terminal.wait() == checks.OUR_FAILURE
    assert message in terminal.unread
    assert terminal.modes() == terminal.initial_modes
    checks.assert_nothing_is_left(agentvm)


def test_bench_boot_accounts_for_the_whole_run(agentvm):
    report = json.loads(agentvm.run("bench", "boot", *SMALL, "--runs=1", "--json").stdout)
    assert not report["emulated"] and len(report["phases"]) == 10
    assert report["guest"] == {"image": "base", "cpus": 1, "memory": 256 << 20}
    assert report["host"]["kernel"] == os.uname().release
    assert f": {report['host']['processor']}" in Path("/proc/cpuinfo").read_text()
    total = sum(phase["median"] for phase in report["phases"].values())
    assert total == pytest.approx(report["exit"]["median"])
    assert 0 < report["first-output"]["median"] <= report["exit"]["median"]
