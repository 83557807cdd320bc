"""A guest outlives the flaw by which QEMU's AMD-V repeats interrupts: see the kernel's patch 0003.

A repeat comes when one of the lab's timers is due, which on the counted clock can be at any
instruction of the guest's.
"""

import subprocess
import sys

from tests.harness.kept import SMALL

WRITES = 2000
TIMERS = "import time\nwhile True: time.sleep(0.0002)"
# Each write ends with an interrupt. A system call begins with no stack on which to take another.
GUEST = f"""
import os
file = os.open("file", os.O_CREAT | os.O_WRONLY)
for _ in range({WRITES}):
    os.write(file, b"x")
    for _ in range(100): os.getppid()
"""


def test_a_guest_that_makes_system_calls_amid_interrupts_stays_up(agentvm):
    with subprocess.Popen([sys.executable, "-c", TIMERS]) as timers:
        try:
            agentvm.run(*SMALL, "--workspace", ".", "--", "python3", "-Sc", GUEST)
        finally:
            timers.kill()
    assert (agentvm.cwd / "file").read_bytes() == b"x" * WRITES
