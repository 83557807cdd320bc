"""The manual page and the shells' completion, against `--help` and in the real shells."""

import functools
import re
import subprocess

import pytest

from tests.harness.host import BUILD
from tests.harness.terminal import Terminal
from tests.images.make import file, tar
from tests.images.store import Store

MADE = BUILD / "packaging"
# Each gets a prompt, loads the completion, and makes Enter print the line and not run it.
SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        f""". {MADE}/completion.bash; bind -x '"\\r": echo "<$READLINE_LINE>"; READLINE_LINE='""",
    ),
    "zsh": (
        ["zsh", "-fi"],
        f"ln -s {MADE}/completion.zsh _agentvm-kvm; fpath+=$PWD; autoload compinit; compinit -uD; "
        'show() { print "<$BUFFER>"; BUFFER= }; zle -N show; bindkey "^M" show',
    ),
}
COMPLETIONS = {
    "dest": "destroy ",
    "ima": "image ",
    "image imp": "image import ",
    "image import arch": "image import archive.tar ",
    "image remove mine:v": "image remove mine:v1 ",
    "image prune --al": "image prune --all ",
    "list --mem": "list --mem",
    "--cpus 2 --without-l": "--cpus 2 --without-landlock ",
    "--accel em": "--accel emulate ",
    "--accel=em": "--accel=emulate ",
    "--workspace a": "--workspace album/",
    "--image mi": "--image mine:v1 ",
    "-u stop exec ke": "-u stop exec kept ",
    "-- dest": "-- dest",
}


def test_the_manual_has_every_command_and_option(agentvm):
    groff = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=1000n", MADE / "agentvm-kvm.1"]
    page = subprocess.run(groff, capture_output=True, text=True, check=True)
    entries = re.findall(r"^  (\S+).*?\s{2,}(\S.*)$", agentvm.run("--help").stdout.decode(), re.M)
    assert page.stderr == "" and len(entries) > 40
    assert [entry for entry in entries if not all(part in page.stdout for part in entry)] == []


@pytest.mark.parametrize("shell", SHELLS)
def test_completion(agentvm, shell):
    Store(agentvm).add(tar(file("a")), "mine:v1")
    agentvm.run("create", "kept")
    (agentvm.cwd / "album").mkdir()
    (agentvm.cwd / "archive.tar").touch()
    command, setup = SHELLS[shell]
    env = agentvm.env | {"PATH": f"{BUILD}:{agentvm.env['PATH']}"}
    terminal = Terminal(
        functools.partial(subprocess.Popen, command, env=env, cwd=agentvm.cwd), 24, 500
    )
    try:
        terminal.send(f"PS1=$((6 * 7))%; {setup}\n")
        terminal.expect("42")
        for typed, completed in COMPLETIONS.items():
            terminal.send(f"agentvm-kvm {typed}\t^\r")
            assert terminal.expect(r"<agentvm-kvm (.*)\^>")[1].decode() == completed
    finally:
        terminal.process.kill()
        terminal.process.wait()
        terminal.close()
