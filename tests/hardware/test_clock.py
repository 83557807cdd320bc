"""The guest's wall clock follows the host's.

On the counted clock a message takes well under a millisecond, however busy the real machine is,
and minutes of idleness pass at once. Time is what these tests are about, so they do sleep.
"""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.harness.checks import pid_of
from tests.harness.host import BUILD
from tests.harness.kept import SMALL, shell

BOX = ["--name", "box", "--workspace", ".", *SMALL]
CLOSE_MS = 4
HOUR_S = 3600
SETTLED_S = 130  # by when checks are as rare as they get

pytestmark = pytest.mark.timeout(1000)  # counted seconds


class GuestClock:
    def __init__(self, agentvm, *words):
        self.process = agentvm.popen(*words, "--", "./cpu-probe", "time", bufsize=0)
        self.read()

    def read(self):
        """The wall clock and the monotonic one."""
        self.process.stdin.write(b"?")
        return [int(word) for word in self.process.stdout.readline().split()]

    def error_ms(self):
        """The most by which it can differ from the host's."""
        bounds = []
        for _ in range(5):
            before, guest, after = time.time_ns(), self.read()[0], time.time_ns()
            bounds.append(max(abs(guest - before), abs(guest - after)) / 1e6)
        return min(bounds)

    def worst_error_ms(self, seconds):
        errors = []
        for _ in range(seconds // 3):
            time.sleep(3)
            errors.append(self.error_ms())
        return max(errors)

    def steps_ms(self):
        """The sum of all steps, and a constant."""
        wall, monotonic = self.read()
        return (wall - monotonic) / 1e6


def step_host(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)


@pytest.fixture
def steer_host(probed):
    def steer(ppm):
        subprocess.run([probed.cwd / "cpu-probe", "steer", str(ppm)], check=True)

    yield steer
    steer(0)


@pytest.mark.parametrize("options", [["--cold"], [], ["--kernel", BUILD / "vmlinux"]])
def test_it_is_right_from_the_start_and_after_a_resume(probed, options):
    if not options:
        probed.run(*BOX, "--", "true")  # makes the start snapshot
        probed.run("stop", "box")
    assert GuestClock(probed, *BOX, *options).error_ms() < CLOSE_MS
    probed.run("suspend", "box")
    step_host(-HOUR_S)
    assert GuestClock(probed, "exec", "box").error_ms() < CLOSE_MS


def test_it_follows_steps_however_late_the_message_comes(probed):
    clock = GuestClock(probed, *BOX)
    devices = pid_of(probed, "agentvm-net")
    for seconds in HOUR_S, -HOUR_S:
        os.kill(devices, signal.SIGSTOP)
        step_host(seconds)
        time.sleep(0.5)
        os.kill(devices, signal.SIGCONT)
        time.sleep(0.1)
        assert clock.error_ms() < CLOSE_MS

    probed.run("pause", "box")
    step_host(HOUR_S)
    time.sleep(10)
    probed.run("resume", "box")
    time.sleep(0.1)
    assert clock.error_ms() < CLOSE_MS


def test_it_follows_a_host_that_ntp_begins_to_steer_and_never_goes_back(probed, steer_host):
    clock = GuestClock(probed, *BOX)
    time.sleep(SETTLED_S)
    steer_host(400)
    assert clock.worst_error_ms(30) < CLOSE_MS
    steps = clock.steps_ms()
    steer_host(-200)
    assert clock.worst_error_ms(60) < CLOSE_MS
    assert clock.steps_ms() > steps - 0.1


def test_it_is_kept_right_though_it_runs_at_another_rate(probed):
    clock = GuestClock(probed, *BOX)
    shell(probed, "box", "./cpu-probe steer -150")
    assert clock.worst_error_ms(90) < CLOSE_MS


def test_a_guest_whose_clock_is_right_is_seldom_asked(probed):
    def device_wakeups():
        threads = Path(f"/proc/{pid_of(probed, 'agentvm-net')}/task").glob("*/status")
        statuses = [thread.read_text() for thread in threads]
        # The kernel's io_uring workers wake by themselves, every 5 s.
        text = "".join(status for status in statuses if "iou-wrk" not in status)
        return sum(map(int, re.findall(r"^voluntary_ctxt_switches:\s*(\d+)", text, re.M)))

    probed.run(*BOX, "--idle", "0", "--", "true")
    time.sleep(SETTLED_S)
    before = device_wakeups()
    time.sleep(260)
    assert device_wakeups() - before < 30  # the supervisor has had 65 looks
