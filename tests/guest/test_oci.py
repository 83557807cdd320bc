"""agentvm-oci with no engine: the specification's lifecycle, and what goes wrong in it."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.harness.bundles import RUNTIME, Runtime, bind, new_config, reaping
from tests.harness.checks import pid_of
from tests.harness.wait import PATIENCE_S, wait_for

SLEEPER = "echo ready; while :; do sleep 9 & wait; done"


@pytest.fixture
def oci(agentvm):
    runtime = Runtime(agentvm.cwd, agentvm.env)
    with reaping():
        yield runtime
        runtime.call("delete", "--force", "c")
    sandboxes = agentvm.home / "state/sandboxes"
    assert not [*runtime.state.glob("*"), *sandboxes.glob("*")]


def small(script):
    return new_config(script) | {"annotations": {"agentvm.options": "memory=256M cpus=1"}}


def start_sleeper(oci, script="", **more):
    oci.start(small(f"{script}\n{SLEEPER}") | more)
    wait_for(lambda: "ready" in oci.output())


def refusal(oci, *words):
    done = oci.call(*words, check=False)
    assert done.returncode == (255 if words[0] == "exec" else 1)
    return done.stderr


def test_the_lifecycle_and_each_call_that_comes_at_the_wrong_time(oci):
    assert "container c does not exist" in refusal(oci, "kill", "c")
    assert "container c does not exist" in refusal(oci, "delete", "c")
    traps = "for s in HUP USR1 CONT 37; do trap \"echo got $s\" $s; done; trap 'exit 42' TERM"
    oci.create(small(f"touch /ran; {traps}; {SLEEPER}"))
    state = json.loads(oci.call("state", "c").stdout)
    assert (state["status"], state["pid"], state["bundle"]) == ("created", oci.pid, str(oci.bundle))
    assert "already exists" in refusal(oci, "create", "--bundle", oci.bundle, "c")
    assert "it is created, and not running" in refusal(oci, "pause", "c")
    oci.call("kill", "c", "CONT")
    oci.call("exec", "c", "true")
    assert not (oci.root / "ran").exists()

    oci.call("start", "c")
    wait_for(lambda: "ready" in oci.output())
    assert oci.status() == "running" and (oci.root / "ran").exists()
    assert "it is running, and not created" in refusal(oci, "start", "c")
    assert "it is running, and not stopped" in refusal(oci, "delete", "c")
    assert "there is no signal 'SOON'" in refusal(oci, "kill", "c", "SOON")
    os.kill(oci.pid, signal.SIGHUP)
    oci.call("kill", "c", "sigusr1")
    oci.call("kill", "c", "RTMIN+3")
    wait_for(lambda: all(f"got {name}" in oci.output() for name in ["HUP", "USR1", "37"]))
    oci.call("kill", "c", "STOP")
    wait_for(lambda: "T (stopped)" in oci.call("exec", "c", "cat", "/proc/1/status").stdout)
    oci.call("kill", "c", "CONT")
    wait_for(lambda: "got CONT" in oci.output())

    oci.call("kill", "c")
    assert oci.wait() == 42 and oci.status() == "stopped"
    assert "container not running" in refusal(oci, "kill", "c", "KILL")
    assert "cannot exec in a stopped container" in refusal(oci, "exec", "c", "true")
    oci.call("kill", "--all", "c", "KILL")
    oci.call("delete", "c")
    assert "container c does not exist" in refusal(oci, "state", "c")


def test_a_container_that_was_only_created_can_be_killed(oci):
    oci.create(small("touch /ran"))
    oci.call("kill", "c", "KILL")
    assert oci.wait() == 137 and oci.status() == "stopped"
    assert not (oci.root / "ran").exists()


def test_exec_has_its_own_streams_status_variables_and_signals(oci, tmp_path):
    start_sleeper(oci)
    script = 'cat; echo "$A $PWD $HOME" >&2; exit 3'
    done = oci.call(
        "exec", "-e", "A=b", "--cwd", "/tmp", "c", "sh", "-c", script, input="in", check=False
    )
    assert (done.returncode, done.stdout, done.stderr) == (3, "in", "b /tmp /root\n")
    script = "for i in 1 2 3 4 5 6; do echo -n o; echo -n e >&2; done"
    assert oci.call("exec", "c", "sh", "-c", script, stderr=subprocess.STDOUT).stdout == "oe" * 6
    with open("/dev/full", "w") as full:
        done = oci.call("exec", "c", "echo", stdout=full, check=False)
    assert done.returncode == 125 and "No space left" in done.stderr
    assert "executable file not found in $PATH" in refusal(oci, "exec", "c", "nothing")
    assert "permission denied" in refusal(oci, "exec", "c", "/etc/passwd")
    assert "no such file or directory" in refusal(oci, "exec", "--cwd", "/none", "c", "true")

    process = small("touch /second; exec sleep 99")["process"]
    (tmp_path / "process").write_text(json.dumps(process))
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    oci.call("exec", "-d", "-p", tmp_path / "process", "--pid-file", tmp_path / "pid", "c", **quiet)
    wait_for((oci.root / "second").exists)
    oci.call("kill", "--all", "c", "TERM")  # which the first process, with no handler, ignores
    assert os.waitstatus_to_exitcode(os.waitpid(int((tmp_path / "pid").read_text()), 0)[1]) == 143
    assert oci.status() == "running"


def test_a_terminal_goes_to_the_console_socket_and_follows_its_size(oci, tmp_path):
    config = small("stty size; read a; stty size; test /dev/console -ef $(tty) && echo $a$a")
    config["process"] |= {"terminal": True, "consoleSize": {"height": 11, "width": 22}}
    assert oci.create(config, check=False) and "needs --console-socket" in oci.output()
    with socket.socket(socket.AF_UNIX) as console:
        console.bind(path := str(oci.bundle / "console"))
        console.listen()
        oci.create(config, "--console-socket", path)
        with console.accept()[0] as connection:
            (master,) = socket.recv_fds(connection, 99, 1)[1]
    with open(master, "r+b", buffering=0) as terminal:
        oci.call("start", "c")
        assert terminal.readline() == b"11 22\r\n"
        subprocess.run(["stty", "rows", "33"], stdin=terminal, check=True)
        oci.call("exec", "c", "sh", "-c", "until stty size </dev/console | grep 33; do :; done")
        terminal.write(b"x\n")
        assert [terminal.readline() for _ in range(3)] == [b"x\r\n", b"33 22\r\n", b"xx\r\n"]
        assert oci.wait() == 0


PROBE = """
    echo $$; hostname; id; pwd; umask; env | sort; ulimit -n; ulimit -Hc
    grep -E '^(Cap|NoNewPrivs|Seccomp:|SigBlk)' /proc/self/status
    ls /dev /proc/sys/kernel/random >/tmp/listing; grep -c . /proc/keys; mkdir /made
    echo 1 >/proc/sys/kernel/shmmni; cat /proc/sys/kernel/msgmax
    cat /one /dir/file /scratch/seed; echo new >/one; echo new >/dir/new; touch /ro/new /new
    rm /one; stat -c '%a %F' /scratch; stat -fc %T /scratch; cat /dir/masked; ls /dir/covered
    ifconfig -a | cut -d' ' -f1 | grep -v -e tunl0 -e sit0 | grep .; nc 127.0.0.1 1
    kill -9 $$; sh -c 'kill -SEGV $$'; exit $?"""


def test_a_process_finds_what_it_would_under_crun(oci, agentvm):
    def probe(runtime):
        host = runtime.bundle / "host"
        (host / "covered").mkdir(parents=True)
        for path in host / "file", host / "masked", host / "covered/secret", runtime.bundle / "one":
            path.write_text(f"{path.name}\n")
        (runtime.root / "scratch").mkdir()
        (runtime.root / "scratch/seed").write_text("seed\n")
        config = small(PROBE)
        config["root"]["readonly"] = True
        config["process"] |= {
            "cwd": "/home/user",
            "env": ["PATH=/busybox", "A=1", "B=a=b \u00e9"],
            "noNewPrivileges": True,
            "rlimits": [
                {"type": "RLIMIT_NOFILE", "soft": 77, "hard": 99},
                {"type": "RLIMIT_CORE", "soft": 0, "hard": 2**64 - 1},
            ],
        }
        config["process"]["user"]["umask"] = 0o027
        config["mounts"] += [
            bind("one", "/one"),
            bind(host, "/dir"),
            bind(host, "/ro", "ro"),
            bind("/dev/null", "/dir/masked"),
            {"destination": "/dir/covered", "type": "tmpfs", "source": "tmpfs"},
            {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
            {
                "destination": "/scratch",
                "type": "tmpfs",
                "source": "tmpfs",
                "options": ["tmpcopyup", "mode=750"],
            },
        ]
        rule = {
            "names": ["mkdir", "mkdirat", "no_such_call"],
            "action": "SCMP_ACT_ERRNO",
            "errnoRet": 28,
        }
        config["linux"] |= {
            "maskedPaths": ["/proc/keys", "/none"],
            "readonlyPaths": ["/proc/sys"],
            "sysctl": {"kernel.msgmax": "4321"},
            "seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]},
        }
        result = runtime.run(config)
        return result, (runtime.bundle / "one").read_text(), (host / "new").read_text()

    (agentvm.cwd / "peer").mkdir()
    theirs = probe(Runtime(agentvm.cwd / "peer", agentvm.env, "crun"))
    ours = probe(oci)
    assert theirs[0][0] == 139 and "No space left" in theirs[0][1]
    assert ours[0][1].splitlines() == theirs[0][1].splitlines()
    assert (ours[0][0], *ours[1:]) == (139, "new\n", "new\n")


def changed(path, value):
    config = part = small("touch /ran")
    *above, last = path.split(".")
    for key in above:
        part = part[key]
    part[last] = value(part[last]) if callable(value) else value
    return config


def without(kind):
    return lambda namespaces: [item for item in namespaces if item["type"] != kind]


def annotated(text):
    return changed("annotations", {"agentvm.options": text})


REFUSED = [
    ('{"ociVersion": "1.0.2", "root', "config.json is not JSON: line 1"),
    ("[]", "it must be an object"),
    (changed("process.args", []), '"args" names no command'),
    (changed("process.args", "sh"), '"process": "args": it must be an array'),
    (changed("process.cwd", "here"), '"cwd" must be an absolute path'),
    (changed("process.rlimits", [{"type": "RLIMIT_FUN", "soft": 1, "hard": 1}]), "no RLIMIT_FUN"),
    (changed("ociVersion", "2.0.0"), "is for version 2.0.0"),
    (changed("root.path", "gone"), "cannot open the container's root"),
    (changed("mounts", [bind("/gone", "/x")]), "cannot mount /gone at /x"),
    (changed("mounts", [bind("/proc", "/host")]), "cannot have /proc, which is a view of the host"),
    (changed("mounts", [{"destination": "/x", "type": "nfs"}]), "a mount of the type 'nfs'"),
    (changed("linux.namespaces", without("pid")), "cannot have the host's PID namespace"),
    (changed("linux.namespaces", without("ipc")), "cannot have the host's IPC namespace"),
    (changed("linux.devices", [{"type": "b", "path": "/dev/sda"}]), "the host's device /dev/sda"),
    (changed("linux.seccomp", {"defaultAction": "SCMP_ACT_NOTIFY"}), "the action SCMP_ACT_NOTIFY"),
    (changed("hooks", {"startContainer": [{"path": "/bin/true"}]}), "a startContainer hook"),
    (changed("annotations", {"agentvm.allow": "a.test"}), 'write agentvm.options="allow=a.test"'),
    *[
        (annotated(f"{name}=/etc"), f"'{name}' is not among its options")
        for name in ["mount", "workspace", "kernel", "env-file", "image", "host-port", "ssh-agent"]
    ],
    (annotated("allow="), "the annotation agentvm.options: allow"),
    (annotated("secret=HOME@a.test"), "the secret HOME has no value"),
]


def test_a_bundle_that_is_damaged_or_impossible_is_refused_by_name(oci):
    for config, reason in REFUSED:
        assert oci.create(config, check=False) == 1, reason
        assert reason in oci.output()
        assert not os.listdir(oci.state)


def test_a_missing_program_fails_the_create_and_the_log_has_the_reason(oci, tmp_path):
    oci.prefix += ["--log", tmp_path / "log", "--log-format=json"]
    assert oci.create(changed("process.args", ["nothing"]), check=False) == 1
    entry = json.loads((tmp_path / "log").read_text().splitlines()[-1])
    assert (entry["level"], entry["msg"]) == (
        "error",
        'exec: "nothing": executable file not found in $PATH',
    )
    assert not os.listdir(oci.state)


def test_a_link_in_the_root_cannot_put_its_own_program_in_the_stubs_place(oci):
    (oci.root / "dev").symlink_to("elsewhere")
    (oci.root / "elsewhere").mkdir()
    assert oci.create(small("true"), check=False) == 1
    assert "a link in the container's root" in oci.output()


def test_a_guest_that_unmounts_finds_nothing_of_what_a_mount_covers_in_a_volume(oci):
    (volume := oci.bundle / "volume/keys").mkdir(parents=True)
    for path in volume / "key", volume.parent / ".env":
        path.write_text("secret")
    config = small(
        "cd /w; umount .env keys && echo unmounted; cat .env keys/key; rm .env; mv keys x"
    )
    for granted in config["process"]["capabilities"].values():
        granted.append("CAP_SYS_ADMIN")
    config["mounts"] += [bind(volume.parent, "/w"), bind("/dev/null", "/w/.env")]
    config["mounts"].append({"destination": "/w/keys", "type": "tmpfs", "source": "tmpfs"})
    _, output = oci.run(config)
    assert "unmounted" in output and "secret" not in output
    assert (volume / "key").read_text() == (volume.parent / ".env").read_text() == "secret"


def test_the_holder_of_a_pod_needs_no_vm_and_runs_nothing(oci, agentvm):
    oci.start(changed("annotations", {"io.kubernetes.cri.container-type": "sandbox"}))
    wait_for(lambda: "Seccomp:\t2" in Path(f"/proc/{oci.pid}/status").read_text())
    assert list(agentvm.processes().values()) == ["agentvm-oci-stub"]
    oci.call("kill", "c")
    assert oci.wait() == 0 and not (oci.root / "ran").exists()


@pytest.mark.parametrize(
    "victim, status",
    [
        ("agentvm-oci-stub", 137),
        ("agentvm-oci", 125),
        ("agentvm-supervisor", 125),
        ("agentvm-devices", 125),
    ],
)
def test_killing_any_of_our_processes_stops_the_container_and_leaves_nothing(
    oci, agentvm, victim, status
):
    start_sleeper(oci)
    os.kill(pid_of(agentvm, victim), signal.SIGKILL)
    assert oci.wait() == status and oci.status() == "stopped"
    if victim in ["agentvm-supervisor", "agentvm-devices"]:
        assert victim.removeprefix("agentvm-") in oci.output()
    oci.call("delete", "c")
    wait_for(lambda: not agentvm.processes())


def test_only_the_stub_has_the_containers_root_and_all_stay_confined(oci, agentvm):
    start_sleeper(oci)
    for pid, name in agentvm.processes().items():
        status = Path(f"/proc/{pid}/status").read_text()
        assert Path(f"/proc/{pid}/root").samefile(oci.root if name.endswith("stub") else "/")
        assert os.readlink(f"/proc/{pid}/ns/net") == os.readlink(f"/proc/{oci.pid}/ns/net")
        if name not in ["agentvm-oci", "agentvm-supervisor"]:
            assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status, name
            kept = "00000000800000db" if name == "agentvm-devices" else "0" * 16
            assert f"CapPrm:\t{kept}" in status, name


def test_hides_undo_and_secrets_are_asked_for_by_annotation(oci, agentvm):
    (project := agentvm.cwd / "project").mkdir()
    for name in ".env", "work":
        (project / name).write_text(name)
    (oci.root / ".env").write_text("the image's own\n")
    config = small("ls -A /w; cat /.env; rm /w/work; echo $KEY; head -1 $SSL_CERT_FILE")
    config["annotations"]["agentvm.options"] += " --hide .env undo secret=KEY@api.test"
    config["process"]["env"].append("KEY=real-value")
    config["mounts"].append(bind(project, "/w"))
    status, output = oci.run(config)
    listing, own, key, certificate = output.splitlines()
    assert (status, listing, own) == (0, "work", "the image's own")
    assert key.startswith("agentvm-placeholder-") and "BEGIN CERTIFICATE" in certificate
    assert not (project / "work").exists()
    agentvm.run("undo", cwd=project)
    assert (project / "work").read_text() == "work"


SERVERS = """
import signal, socket
def tell_client(address, port, family=socket.AF_INET):
    both = address == "::"
    with socket.create_server((address, port), family=family, dualstack_ipv6=both) as server:
        print(port, flush=True)
        stream, client = server.accept()
    stream.recv(9)  # once the port is closed
    stream.sendall(f"{client[0]} {stream.getsockname()[0]}".encode())
tell_client("::", 80, socket.AF_INET6)
tell_client("10.9.0.2", 81)
with socket.socket(type=socket.SOCK_DGRAM) as server:
    server.bind(("", 82))
    print(82, flush=True)
    for _ in "ab":
        client = server.recvfrom(9)[1]
        server.sendto(client[0].encode(), client)
    server.sendto(b"outwards", ("127.0.0.1", 90))
    signal.pause()
"""
CLIENT = """
import socket, sys
kind, address, port = sys.argv[1:]
with socket.socket(type=int(kind)) as client, socket.socket(type=socket.SOCK_DGRAM) as beside:
    beside.bind(("127.0.0.1", 90))
    client.bind(("10.9.0.1", 0))
    client.connect((address, int(port)))
    client.send(b"?")
    print(client.recv(99).decode())
    if (address, port) == ("10.9.0.3", "82"):
        print(beside.recv(99).decode())
"""


def test_servers_answer_at_the_containers_addresses_and_see_their_clients(oci):
    def inside(*command):
        joined = ["nsenter", f"-t{oci.pid}", "-U", "-n", "--preserve-credentials", *command]
        return subprocess.check_output(joined, text=True, timeout=PATIENCE_S)

    def ask(kind, address, port):
        wait_for(lambda: str(port) in oci.output())
        return inside("python3", "-Sc", CLIENT, str(int(kind)), address, str(port)).split()

    config = small("")
    config["process"]["args"] = ["python3", "-Sc", SERVERS]
    config["mounts"].append(bind("/usr", "/usr", "ro"))
    oci.create(config)
    inside(
        "sh",
        "-ec",
        """ip link add eth0 type veth; ip link set eth0 up; ip address add 10.9.0.1 dev lo
        ip address add 10.9.0.2/24 dev eth0; ip address add 10.9.0.3/24 dev eth0""",
    )
    oci.call("start", "c")
    assert ask(socket.SOCK_STREAM, "10.9.0.3", 80) == ["::ffff:10.9.0.1", "::ffff:10.9.0.3"]
    assert ask(socket.SOCK_STREAM, "10.9.0.2", 81) == ["10.9.0.1", "10.9.0.2"]
    assert ask(socket.SOCK_DGRAM, "10.9.0.2", 82) == ["10.9.0.1"]
    assert inside("ss", "-Hlntu").split()[4::6] == ["0.0.0.0:82"]
    assert ask(socket.SOCK_DGRAM, "10.9.0.3", 82) == ["10.9.0.1", "outwards"]


def test_features_and_the_version_are_as_engines_read_them(oci):
    features = json.loads(oci.call("features").stdout)
    assert (
        features["ociVersionMin"] == "1.0.0"
        and "CAP_SYS_ADMIN" in features["linux"]["capabilities"]
    )
    assert oci.call("--version").stdout.startswith("agentvm-oci version ")


@pytest.mark.parametrize(
    "file, text, status, finding",
    [
        (
            "containers/containers.conf",
            "[engine.runtimes]\nvm = ['{}']",
            "ok",
            "set up for: Podman",
        ),
        (
            "containers/containers.conf.d/a.conf",
            '\ufeffvm = ["/gone/agentvm-oci"]\r\n',
            "warning",
            "not there",
        ),
        ("containers/containers.conf", '# vm = ["/gone/agentvm-oci"]', "ok", "says how to set up"),
        (
            "docker/daemon.json",
            '{{"runtimes": {{"vm": {{"path": "{}"}}}}}}',
            "ok",
            "set up for: Docker",
        ),
        (
            "docker/daemon.json",
            '{{"runtimes": {{"vm": {{"path": "{}"}},}}}}',
            "warning",
            "is not JSON",
        ),
    ],
)
def test_doctor_checks_an_engines_settings(agentvm, file, text, status, finding):
    (path := agentvm.cwd / file).parent.mkdir(parents=True)
    path.write_text(text.format(RUNTIME))
    report = agentvm.run("doctor", "--json", env={"XDG_CONFIG_HOME": str(agentvm.cwd)}).stdout
    (check,) = [check for check in json.loads(report)["checks"] if check["name"] == "engines"]
    assert check["status"] == status and finding in check["detail"]
