"""A smoke set on kvm-intel. Its lab is slow to boot, so one script does all, and is judged here."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.harness.host import CHECKOUT

LAB_S = 1500  # for a lab that hangs, on a busy machine

pytestmark = pytest.mark.timeout(LAB_S + 60)


@pytest.fixture(scope="module")
def results():
    script = Path(__file__).with_name("intel-smoke.sh").read_text()
    lab = [CHECKOUT / "tests/lab/intel", f"--timeout={LAB_S}", "--", "sh", "-c", script]
    done = subprocess.run(lab, capture_output=True, text=True)
    _, *words = re.split(r"^== (.*)\n", done.stdout, flags=re.M)
    found = dict(zip(words[::2], words[1::2]))
    assert "host's log" in found, done.stdout + done.stderr
    return found


def test_a_sandbox_boots_on_kvm_intel_and_stops(results):
    assert results["module"] == "/sys/module/kvm_intel\n"
    assert (results["boot"], results["stop"]) == ("hello\n2\n", "")


def test_it_starts_again_from_its_start_snapshot(results):
    assert results["start snapshot"] == "hello\n2\n"
    assert '"restored": true' in results["bench"]


def test_a_process_goes_on_after_a_suspend_with_its_avx_state_and_pkru(results):
    assert (results["suspend"], results["resume"]) == ("", "AVX kept, PKRU kept\n")


def test_the_guest_keeps_time_by_kvm_clock_though_the_tsc_is_invariant(results):
    assert results["clock"] == "kvm-clock\ndirectly\ntime went back 0 times\n"


def test_a_guest_with_nested_runs_a_vm_of_its_own(results):
    assert results["nested"] == "42\n"


def test_neither_kernel_warns(results):
    (line,) = results["guest's log"].splitlines()
    assert "Enabled xstate features" in line
    assert results["host's log"] == ""
