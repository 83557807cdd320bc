"""Spellings, help and names: what the command line settles before any guest runs."""

import json

import pytest

from tests.harness.kept import names, refusal, status


def said(agentvm, *arguments, **options):
    return agentvm.run(*arguments, **options).stdout.decode()


def test_dockers_options_are_stored_as_ours(agentvm):
    (agentvm.cwd / "data").mkdir()
    volumes = ["-v", "./data:/a:ro,z", f"--volume={agentvm.cwd}:/b", "-v.:/dev/shm:cached"]
    agentvm.run("create", "box", "-m1g", "-l", "a=b", *volumes, "--network", "none")
    options = status(agentvm, "box")["options"]
    assert (options["memory"], options["net"], options["label"]) == (1 << 30, "none", ["a=b"])
    mounts = [(mount["guest"], bool(mount.get("read-only"))) for mount in options["mount"]]
    assert mounts == [("/a", True), ("/b", False), ("/dev/shm", False)]


def test_a_range_is_a_forward_for_each_port(agentvm):
    ranges = ["-p8000-8001:80-81", "-p", "0.0.0.0::53-54/udp", "-p", "9000-9002"]
    agentvm.run("create", "box", *ranges)
    agentvm.run("update", "box", "--remove", "publish=9000-9001")
    assert status(agentvm, "box")["options"]["publish"] == [
        "127.0.0.1:8000:80",
        "127.0.0.1:8001:81",
        "0.0.0.0:0:53/udp",
        "0.0.0.0:0:54/udp",
        "127.0.0.1:9002:9002",
    ]


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("lsit", "did you mean `list`?"),
        ("snapshot sav", "did you mean `snapshot save`?"),
        ("snapshot", "subcommands: save restore list remove"),
        ("help nonsense", "unknown command 'nonsense'"),
        ("--wokspace .", "did you mean --workspace?"),
        ("logs --folow", "did you mean --follow?"),
        ("make -j4", "put -- before it"),
        ("commit -m text", "image export"),
        ("run --privileged debian", "leave it out"),
        ("run --network host", "--host-port"),
        ("run -v cache:/cache", "./DIR:GUEST"),
        ("run -v .:/a:shared", "HOST:GUEST[:ro|rw]"),
        ("run --entrypoint sh debian", "--image IMAGE -- PROGRAM"),
        ("run debian --image alpine", "two images"),
        ("run -d --rm --name box", "drop --rm"),
        ("run -p 80-89:80", "two ranges of the same length"),
        ("run -p 89-80", "80"),
        ("run -p 1000-2000", "at most 256"),
        ("stop -t 1", "`stop` gives processes 5 s"),
        ("pause -t", "pause does not take -t"),
        ("kill -s HUP box", "kill -s SIGNAL PID"),
        ("inspect -f x box", "--json"),
        ("image prune -af", "nothing is asked"),
        ("tag a b", "image build -t NAME"),
        ("image inspect base", "image list --json"),
        ("create --name box base", "--image"),
        ("run --entrypoint=/bin/sh base", "--image IMAGE -- PROGRAM"),
        ("run --mount type=bind,src=.,dst=/a", "write HOST:GUEST"),
        ("run -v .:/proc/sys", "the guest's kernel fills it"),
        ("run --mount .://dev/", "the guest's kernel fills it"),
        ("run --mount .:/sys", "the guest's kernel fills it"),
        ("run --mount .:/a/..", "name a plain path"),
        ("net list box", "net list [--name NAME]"),
        ("--spare -- true", "--spare needs a value"),
        ("rm", "rm NAME..."),
        ("rm absent", "no sandbox named absent"),
        ("kill absent", "no sandbox named absent"),
        ("logs --tail", "--tail needs a value"),
        ("logs absent --tail few", "few"),
    ],
)
def test_a_mistake_is_told_our_way(agentvm, arguments, words):
    assert words in refusal(agentvm, *arguments.split())


def test_a_typo_in_a_config_file_gets_a_guess(agentvm):
    (agentvm.cwd / "agentvm.conf").write_text("memroy = 1G\n")
    assert "did you mean memory?" in refusal(agentvm, "create", "box")


def test_help_is_for_the_command_or_the_group_that_is_named(agentvm):
    assert said(agentvm, "help", "logs") == said(agentvm, "logs", "--help")
    assert "--follow" in said(agentvm, "help", "logs")
    assert said(agentvm, "help", "pull").startswith("Usage: agentvm-kvm image pull")
    assert "agent login" in said(agentvm, "help", "agent")
    group = said(agentvm, "snapshot", "--help")
    assert group == said(agentvm, "help", "snapshot")
    assert "snapshot restore" in group and "--workspace" not in group
    assert "(also -v, --volume)" in said(agentvm, "help")
    assert said(agentvm, "version") == said(agentvm, "--version")


def test_dockers_commands_list_describe_and_remove(agentvm):
    for name in "one", "two", "three":
        agentvm.run("create", name)
    assert said(agentvm, "ls") == said(agentvm, "ps", "-a") == said(agentvm, "list")
    assert (said(agentvm, "ps", "-q"), said(agentvm, "ps", "-aq")) == ("", "one\nthree\ntwo\n")
    assert said(agentvm, "images") == said(agentvm, "image", "ls") == said(agentvm, "image", "list")
    assert said(agentvm, "images", "-q") == "base:latest\n"
    assert b"no sandbox named four" in agentvm.run("stop", "one", "four").stderr
    inspected = json.loads(said(agentvm, "inspect", "one", "two"))
    assert inspected == [status(agentvm, "one"), status(agentvm, "two")]
    assert "already a sandbox named one" in refusal(agentvm, "run", "--rm", "--name", "one")

    result = agentvm.run("rm", "one", "absent", "two", "--json", check=False)
    outcomes = [item.get("state") or item["kind"] for item in json.loads(result.stdout)]
    assert (result.returncode, outcomes) == (125, ["absent", "not-found", "absent"])
    assert names(agentvm) == ["three"]


def test_logs_begin_with_the_tail(agentvm):
    agentvm.run("create", "box")
    (agentvm.home / "state/sandboxes/box/log.old").write_text("a\nb\n")
    (agentvm.home / "state/sandboxes/box/log").write_text("c\nd")
    tails = {"0": "", "1": "d", "3": "b\nc\nd", "9": "a\nb\nc\nd", "all": "a\nb\nc\nd"}
    assert {count: said(agentvm, "logs", "-fn", count, "box") for count in tails} == tails


def meant(agentvm, *arguments, **options):
    return said(agentvm, "status", *arguments, **options).split()[1]


def test_a_name_can_be_a_unique_prefix_but_not_for_a_program_or_to_destroy(agentvm):
    for name in "webserver", "weather", "api", "api-docs", "T-12":
        agentvm.run("create", name)
    assert (meant(agentvm, "web"), meant(agentvm, "api")) == ("webserver", "api")
    assert "name one of: weather webserver" in refusal(agentvm, "status", "we")
    assert "did you mean weather?" in refusal(agentvm, "status", "waether")
    assert "no sandbox named T-1" in refusal(agentvm, "status", "T-1")
    assert "no sandbox named web" in refusal(agentvm, "status", "--name", "web")
    assert json.loads(said(agentvm, "status", "web", "--json", check=False))["kind"] == "not-found"

    assert b"whole name" in agentvm.run("destroy", "web").stderr
    assert "whole name" in refusal(agentvm, "rm", "web")
    agentvm.run("create", "web")
    assert {"web", "webserver"} < set(names(agentvm))
    terminal = agentvm.terminal("rm", "webs")
    terminal.expect(r"Destroy webserver\? \[y/N\] ")
    terminal.send("y\n")
    assert terminal.wait() == 0 and "webserver" not in names(agentvm)


def test_a_runner_names_its_sandbox_in_this_project(agentvm):
    for project in "a", "b":
        (agentvm.cwd / project).mkdir()
        agentvm.run("create", project, "--workspace", project, "--label", "runner=claude")
    assert meant(agentvm, "claude", cwd=agentvm.cwd / "a") == "a"
    assert meant(agentvm, "--name", "claude", cwd=agentvm.cwd / "b") == "b"
    assert "name one of: a b" in refusal(agentvm, "status", "claude")


def test_a_dockerfile_that_is_a_link_is_not_built(agentvm, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    (agentvm.cwd / "Dockerfile").symlink_to(tmp_path / "Dockerfile")
    assert "is a link" in refusal(agentvm, "--image", "./Dockerfile")
    assert "is a link" in refusal(agentvm, "build")
    (tmp_path / "Dockerfile").rename(tmp_path / "other")
    (tmp_path / "Dockerfile").symlink_to("other")
    assert "is a link" in refusal(agentvm, "--image", "./Dockerfile")
