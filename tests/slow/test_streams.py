"""Transfers too long for the main suite."""

import random
import threading

MIB = 1 << 20


def test_a_gibibyte_comes_back_through_cat(agentvm):
    process = agentvm.popen("--cpus=1", "--memory=256M", "--", "cat")
    noise = random.Random(4).randbytes(MIB + 1024)

    def block(number):
        return noise[number : number + MIB]

    def feed():
        with process.stdin:
            process.stdin.writelines(map(block, range(1024)))

    feeder = threading.Thread(target=feed)
    feeder.start()
    for number in range(1024):
        assert process.stdout.read(MIB) == block(number), f"MiB {number} differs"
    feeder.join()
    assert (process.stdout.read(), process.wait()) == (b"", 0)
