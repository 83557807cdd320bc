"""Bytes into a real guest: a command's input, which goes over vsock, and a TCP stream.

The guest's receive rings begin nearly empty, so its first megabyte is timed apart.
"""

import socket
import subprocess
import threading

from bench.lib.launch import unit
from bench.lib.report import figure, print_table
from tests.harness.product import PROGRAM

MIB = 1 << 20
FIRST_MIB, NEXT_MIB = 1, 16
# Prints the microseconds of each part, for its input and then for the server at the port $0.
GUEST_SCRIPT = rf"""
take() {{
    start=$EPOCHREALTIME
    dd of=/dev/null bs=64K count=$(($1 * 16)) iflag=fullblock 2>&1 | grep -q "^$(($1 << 20)) bytes"
    end=$EPOCHREALTIME
    echo $((${{end/./}} - ${{start/./}}))
}}
take 0 >/dev/null
echo ready
take {FIRST_MIB}; take {NEXT_MIB}
exec </dev/tcp/192.168.127.1/$0
take {FIRST_MIB}; take {NEXT_MIB}
"""


def serve(server: socket.socket, payload: bytes) -> None:
    with server.accept()[0] as stream:
        stream.sendall(payload)


def measure(*options: str) -> list[float]:
    payload = bytes((FIRST_MIB + NEXT_MIB) * MIB)
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=(server, payload), daemon=True).start()
        port = str(server.getsockname()[1])
        command = [str(PROGRAM), "--accel=kvm", "--cpus=1", "--memory=256M", "--allow=127.0.0.1"]
        command += [*options, "--", "bash", "-ec", GUEST_SCRIPT, port]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as guest:
            assert guest.stdout
            guest.stdout.readline()
            output, _ = guest.communicate(payload)
    if guest.returncode != 0:
        raise SystemExit(f"bench: the guest gave status {guest.returncode}")
    return [int(line) / 1000 for line in output.split()]


def main_on_kvm() -> None:
    times = list(map(figure, measure()))
    print_table(
        f"Into a guest with 1 vCPU, in {unit()}",
        ["", f"The first {FIRST_MIB} MiB", f"The next {NEXT_MIB}"],
        [["a command's input", *times[:2]], ["a TCP stream", *times[2:]]],
    )
