"""OpenSSH's own ssh and sftp, through the entry that `ssh-config` prints."""

import os
import subprocess

from tests.agents.parts import settle_in
from tests.harness.kept import status
from tests.harness.wait import PATIENCE_S


def test_ssh_and_sftp_start_the_sandbox_and_work_in_it(kept, world, tmp_path):
    # ssh runs only for a user who has an account, which the world gives.
    settle_in(world.adopt(kept))
    (odd := tmp_path / "it's 100% odd").symlink_to(kept.home)
    kept.env["AGENTVM_HOME"] = str(odd)
    kept.run("create", "box", "--net=none", "--workspace", ".", "-e", "MINE=a 'b'")
    (tmp_path / "config").write_bytes(kept.run("ssh-config", "box").stdout)

    def client(program, *arguments, input=b""):
        command = [program, "-F", tmp_path / "config", *arguments]
        options = {"cwd": tmp_path, "timeout": PATIENCE_S, "preexec_fn": world.host.enter}
        return subprocess.run(command, input=input, capture_output=True, **options)

    noise = os.urandom(100_000)
    script = 'echo "$MINE $PWD $USER $(ss -Hltn)"; cat; exit 7'
    result = client("ssh", "box.agentvm", script, input=noise)
    assert (result.returncode, result.stderr) == (7, b"")
    assert result.stdout == b"a 'b' /workspace root \n" + noise

    (tmp_path / "sent").write_bytes(noise)
    result = client("sftp", "-b-", "box.agentvm", input=b"put sent\nget sent back\n")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "back").read_bytes() == (kept.cwd / "sent").read_bytes() == noise

    # An editor wants a terminal, and a tunnel to the server that it has started.
    server = "import os, socket; s = socket.create_server(('127.0.0.1', 4000))"
    server += "; os.fork() and exit(); os.closerange(0, 3); s.accept()[0].send(b'tunnelled')"
    script = f"tty; trap '' HUP; python3 -c \"{server}\"; exit\n".encode()
    assert b"/dev/pts/" in client("ssh", "-tt", "box.agentvm", input=script).stdout
    assert client("ssh", "-W", "127.0.0.1:4000", "box.agentvm").stdout == b"tunnelled"
    assert status(kept, "box")["network"]["forwards"] == []
