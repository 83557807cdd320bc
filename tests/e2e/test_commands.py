"""What a command sees, and what its caller sees of it. One sandbox serves them all."""

import functools
import hashlib
import random
import signal
import subprocess

import pytest

from tests.harness.product import PROGRAM
from tests.harness.terminal import Terminal
from tests.harness.wait import PATIENCE_S, wait_for

EXEC = ["exec", "shared"]


@pytest.fixture(scope="module")
def box(module_agentvm):
    module_agentvm.run("create", "shared", "--workspace=.", "--cpus=2", "--memory=256M")
    module_agentvm.run("start", "shared")
    yield module_agentvm
    module_agentvm.run("destroy", "--force", "shared")


def sh(box, script, *options, **keywords):
    return box.run(*EXEC, *options, "--", "sh", "-c", script, **keywords)


def is_running(box, command):
    return box.run(*EXEC, "--", "pgrep", "-xf", command, check=False).returncode == 0


def test_the_streams_stay_apart_and_the_status_is_the_commands(box):
    result = sh(box, "cat; printf err >&2; exit 7", input=b"a\r\n\0\xff\x04", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (7, b"a\r\n\0\xff\x04", b"err")


def test_all_three_streams_flow_at_once(box):
    data = random.Random(1).randbytes(3 << 20)
    result = sh(box, "tee /dev/stderr", input=data)
    assert result.stdout == data and result.stderr == data


def test_output_waits_for_a_reader_that_comes_late(box):
    script = "head -c 150000 /dev/zero; touch written; head -c 3000000 /dev/zero"
    process = box.popen(*EXEC, "--", "sh", "-c", script)
    wait_for((box.cwd / "written").exists)
    assert len(process.stdout.read()) == 3150000
    assert process.wait(PATIENCE_S) == 0


def test_input_that_never_ends_is_not_waited_for(box):
    assert box.popen(*EXEC, "--", "true").wait(PATIENCE_S) == 0
    with open("/dev/zero") as endless:
        assert sh(box, "head -c 3", stdin=endless).stdout == bytes(3)


def test_a_reader_that_leaves_breaks_the_pipe(box):
    process = box.popen(*EXEC, "--", "yes")
    assert process.stdout.readline() == b"y\n"
    process.stdout.close()
    assert process.wait(PATIENCE_S) == 128 + signal.SIGPIPE


def test_commands_run_side_by_side_each_with_its_own_status(box):
    processes = [box.popen(*EXEC, "--", "sh", "-c", "echo; read n; exit $n") for _ in range(6)]
    for process in processes:
        assert process.stdout.readline() == b"\n"
    for status, process in reversed(list(enumerate(processes))):
        process.communicate(b"%d\n" % status, PATIENCE_S)
        assert process.returncode == status


def test_a_server_outlives_its_shell_and_may_go_on_printing(box):
    server = "read go </tmp/go; head -c 1000000 /dev/zero && echo more >&2 && touch survived"
    assert sh(box, f"mkfifo /tmp/go; ({server}) & echo started").stdout == b"started\n"
    sh(box, "echo >/tmp/go")
    wait_for((box.cwd / "survived").exists)


@pytest.mark.parametrize(
    "command, status", [("no-such-program", 127), ("/etc/passwd", 126), ("/tmp", 126)]
)
def test_a_command_that_cannot_start_is_named(box, command, status):
    result = box.run(*EXEC, "--", command, check=False)
    assert (result.returncode, result.stdout) == (status, b"")
    assert command.encode() in result.stderr and result.stderr.count(b"\n") == 1


def test_a_signal_shows_in_the_status(box):
    assert sh(box, "kill -KILL $$", check=False).returncode == 128 + signal.SIGKILL


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_signals_are_passed_on(box, name):
    process = box.popen(*EXEC, "--", "sh", "-c", f"trap 'exit 9' {name}; echo; read line")
    assert process.stdout.readline() == b"\n"
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert process.wait(PATIENCE_S) == 9


def test_a_timeout_ends_even_descendants_that_hide(box):
    script = "trap '' TERM HUP; (setsid sleep 7001 &); echo started; sleep 7001"
    result = sh(box, script, "--timeout=2", check=False)
    assert result.returncode == 124
    wait_for(lambda: not is_running(box, "sleep 7001"))


def test_a_command_ends_with_a_client_that_was_killed(box):
    process = box.popen(*EXEC, "--", "sh", "-c", "setsid sleep 7002 & wait")
    wait_for(lambda: is_running(box, "sleep 7002"))
    process.kill()
    wait_for(lambda: not is_running(box, "sleep 7002"))


def test_arguments_arrive_byte_for_byte(box):
    words = [
        b"",
        b"a b,c",
        b"$HOME `x` 'y' \"z\"",
        b"--help",
        b"\xff\n",
        "日本語".encode(),
        b"w" * 99999,
    ]
    assert box.run(*EXEC, "--", "printf", r"%s\0", *words).stdout.split(b"\0")[:-1] == words


def test_only_the_variables_asked_for_cross(box):
    (box.cwd / "vars").write_bytes(b"\xef\xbb\xbfFILE=a b\r\n# a comment\r\n\r\nBOTH=file\r\n")
    options = ["--env-file=vars", "-e", "BOTH=x=y", "-e", "PASSED", "-e", "EMPTY="]
    output = box.run(*EXEC, *options, "--", "env", env={"PASSED": "é", "PRIVATE": "1"}).stdout
    seen = dict(line.split("=", 1) for line in output.decode().split("\n")[:-1])
    expected = {"FILE": "a b", "BOTH": "x=y", "PASSED": "é", "EMPTY": "", "TERM": "xterm"}
    assert seen.items() >= expected.items()
    assert seen["HOME"] == "/root" and "PRIVATE" not in seen and "AGENTVM_HOME" not in seen


@pytest.mark.parametrize(
    "options, expected",
    [
        ([], b"0 0 /workspace"),
        (["-u", "nobody", "-w", "/tmp"], b"65534 65534 /tmp"),
        (["-u", "1234:56"], b"1234 56 /workspace"),
    ],
)
def test_the_user_and_the_directory_can_be_chosen(box, options, expected):
    assert sh(box, "echo $(id -u) $(id -g) $PWD >/dev/stdout", *options).stdout.strip() == expected


@pytest.mark.parametrize("option, value", [("-u", "no-such-user"), ("-w", "/no/such/directory")])
def test_an_unknown_user_or_directory_is_named(box, option, value):
    result = sh(box, "echo ran", option, value, check=False)
    assert result.returncode in (125, 126) and result.stdout == b""
    assert value.encode() in result.stderr and result.stderr.count(b"\n") == 1


@pytest.mark.parametrize(
    "check",
    [
        "test -d /dev/fd/ -a -e /dev/stdin -a -k /dev/shm -a -k /tmp -a -c /dev/pts/ptmx",
        "test -e /sys/fs/cgroup/cgroup.controllers",
        "ip -o address show up dev lo | grep 127.0.0.1",
        "getent hosts localhost && getent hosts $(hostname) && grep nameserver /etc/resolv.conf",
        "test $(ulimit -Hn) -ge 65536",
        "test $(grep -cE '^Sig(Blk|Ign):.0+$' /proc/self/status) = 2",
        "test \"$(echo $(ls /proc/self/fd))\" = '0 1 2 3'",
        "mkdir /tmp/new && unshare -Urm sh -c "
        "'mount -t tmpfs new /tmp/new && cd /tmp/new && mkdir old && pivot_root . old'",
    ],
)
def test_the_guest_is_an_ordinary_linux(box, check):
    sh(box, check)


def test_the_guest_has_the_hosts_time(box):
    def date():
        return int(subprocess.check_output(["date", "+%s"]))

    assert date() - 5 <= int(sh(box, "date +%s").stdout) <= date() + 5


def test_a_terminal_has_its_size_from_the_start_and_follows_a_resize(box):
    script = (
        "stty size; trap 'stty size; exit 3' WINCH; echo $TERM $(tty); while :; do sleep 1; done"
    )
    terminal = box.terminal(*EXEC, "--", "sh", "-c", script, rows=31, columns=97)
    terminal.expect(r"^31 97\r\nxterm /dev/pts/\d+\r\n")
    assert terminal.modes() != terminal.initial_modes
    terminal.resize(50, 132)
    terminal.expect("50 132")
    assert terminal.wait() == 3
    assert terminal.modes() == terminal.initial_modes


def test_a_terminal_is_drained_before_the_status(box):
    terminal = box.terminal(*EXEC, "--", "seq", "20000")
    assert terminal.wait() == 0
    expected = b"".join(b"%d\r\n" % n for n in range(1, 20001))
    assert hashlib.md5(terminal.unread).digest() == hashlib.md5(expected).digest()


def test_there_is_no_terminal_unless_both_ends_are_one(box):
    assert sh(box, "test -t 0 || test -t 1", check=False).returncode == 1
    assert box.terminal(*EXEC, "-T", "--", "test", "-t", "1").wait() == 1
    assert sh(box, "test -t 0 && cat >/dev/null", "-t", input=b"no newline").returncode == 0


@pytest.fixture
def shell(box):
    """An interactive shell of the host's, in which `$guest` runs a command in the sandbox."""
    popen = functools.partial(subprocess.Popen, ["bash", "--norc"], env=box.env, cwd=box.cwd)
    terminal = Terminal(popen, 24, 80)
    terminal.send(f"PS1=host'> '; guest='{PROGRAM} exec shared'\n")
    terminal.expect("host> ")
    yield terminal
    terminal.process.kill()
    terminal.wait()
    terminal.close()


@pytest.mark.parametrize("option", ["", "-t"])
def test_a_command_in_the_background_leaves_the_terminal_alone(shell, option):
    shell.send(f'sh -c "timeout {PATIENCE_S} $guest {option} -- expr 6 + 1; echo status \\$?"\n')
    shell.expect(r"7\s+status 0")


def test_errors_go_to_their_own_file_beside_a_terminal(shell, box):
    shell.send("$guest -- sh -c 'test -t 0 -a -t 1 && expr 6 + 1; echo wrong >&2' 2>errors\n")
    shell.expect(r"7\r\n.*host> ")
    assert (box.cwd / "errors").read_bytes() == b"wrong\n"


# A program, and the keys that make it stop.
STOPPERS = {
    "by-the-terminal": ("sh -c 'echo ready$((6+1)); read line; echo got $line'", "\x1a"),
    "by-itself": ("sh -c 'echo ready$((6+1)); read x; kill -STOP $$; read l; echo got $l'", "\n"),
    "its-group": ("sh -c 'echo ready$((6+1)); read x; kill -TSTP 0; read l; echo got $l'", "\n"),
}


@pytest.mark.parametrize("way", STOPPERS)
def test_a_command_that_stops_gives_the_terminal_back_until_fg(shell, way):
    command, keys = STOPPERS[way]
    shell.send(f"$guest -- {command}\n")
    shell.expect("ready7")
    raw = shell.modes()
    shell.send(keys)
    shell.expect(r"Stopped.*\n.*host> ")
    shell.send("fg; echo status $?\n")
    wait_for(lambda: shell.modes() == raw, "the terminal to be raw again")
    shell.send("more\n")
    shell.expect(r"got more\s+status 0")


def test_a_command_that_stops_goes_on_where_no_shell_could_continue_it(box):
    script = "trap 'echo continued' CONT; kill -TSTP 0; kill -STOP $$; exit 3"
    terminal = box.terminal(*EXEC, "--", "sh", "-c", script)
    assert (terminal.wait(), terminal.unread) == (3, b"continued\r\n" * 2)
    result = sh(box, script, "-t", check=False)
    assert (result.returncode, result.stdout) == (3, b"continued\r\n" * 2)


def test_a_command_is_continued_once_for_each_stop(box):
    # The command displaces its parent as soon as it wakes, so two signals cannot merge into one.
    script = """
        { taskset -p 1 $$ && taskset -p 1 $PPID && chrt --idle -p 0 $PPID; } >/dev/null
        trap 'echo continued' CONT
        for round in 1 2 3; do kill -STOP $$; sleep 0.1; done
    """
    assert sh(box, script, "-t").stdout == b"continued\r\n" * 3


@pytest.mark.parametrize(
    "host, guest", [("xterm-kitty", "xterm-256color"), ("tmux-256color", "tmux-256color")]
)
def test_the_guest_knows_the_terminal_by_a_name_that_it_has(box, host, guest):
    env = {"TERM": host, "COLORTERM": "truecolor"}
    said = sh(box, "clear >/dev/null && echo $TERM $COLORTERM", env=env).stdout
    assert said.decode().split() == [guest, "truecolor"]
    assert sh(box, "echo $TERM", "-e", "TERM", env=env).stdout.decode().strip() == host
