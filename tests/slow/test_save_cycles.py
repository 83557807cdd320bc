"""Saving and restoring a guest, over and over, while it works."""

import hashlib
import random
import subprocess
import threading

from tests.harness.kept import SMALL, shell

CYCLES = 200

# Each writer numbers its lines, on the disk and on the share.
LOAD = """
    count() { i=0; until [ -e /run/enough ]; do echo $((i += 1)); sleep 0.02; done; }
    count >/disk.log & count >/workspace/share.log &
    while [ ! -e /run/enough ]; do
        head -c 256K /dev/urandom >/block; cp /block block; sync /block
        cmp /block block || touch bad
    done
    wait; touch done
"""


def assert_counts_up(text):
    numbers = list(map(int, text.split()))
    assert len(numbers) > CYCLES and numbers == list(range(1, len(numbers) + 1))


def test_cycles_under_disk_share_and_vsock_load_lose_nothing(kept):
    kept.run("--name", "box", "--workspace", ".", *SMALL, "--detach", "--", "sh", "-c", LOAD)
    payload = random.Random(1).randbytes(1 << 18)

    for cycle in range(CYCLES):
        # A stream that is open across a save must not miss a byte.
        stream = kept.popen("exec", "box", "--", "sh", "-c", "echo; sha256sum")
        stream.stdout.readline()
        writer = threading.Thread(target=stream.stdin.write, args=[payload])
        writer.start()
        if cycle % 10 == 0:
            kept.run("snapshot", "save", "--force", "latest")
        writer.join()
        assert stream.communicate()[0].split()[0].decode() == hashlib.sha256(payload).hexdigest()
        kept.run("suspend")
        kept.run("resume")

    shell(kept, "box", "touch /run/enough; until [ -e done ]; do sleep 0.1; done")
    assert not (kept.cwd / "bad").exists()
    assert_counts_up((kept.cwd / "share.log").read_text())
    assert_counts_up(shell(kept, "box", "sync; echo 3 >/proc/sys/vm/drop_caches; cat /disk.log"))
    kept.run("stop")
    disk = kept.home / "state/sandboxes/box/disk"
    subprocess.run(["/sbin/e2fsck", "-fn", disk], check=True, capture_output=True)
