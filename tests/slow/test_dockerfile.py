"""Dockerfiles, built by the real buildah in its sandbox."""

import functools

import pytest

from tests.agents.parts import INSTALL_S, settle_in
from tests.harness.kept import destroy_all
from tests.images.make import MANIFEST, Layout, busybox, tar
from tests.images.registries import StandIn
from tests.images.store import Store

DOCKERFILE = """
FROM mine AS first
COPY data /data
RUN ["/bin/busybox", "cp", "/proc/sys/kernel/random/uuid", "/built"]
FROM first
COPY version /version
ENV ADDED=too
"""
SHOW = "echo $INHERITED $ADDED $(busybox ls -A /data) $(busybox cat /version /built)"


@pytest.fixture
def user(agentvm):
    settle_in(agentvm, "512M")
    agentvm.run = functools.partial(agentvm.run, timeout=INSTALL_S)
    yield agentvm
    destroy_all(agentvm)


@pytest.fixture
def layout(tmp_path):
    made = Layout(tmp_path / "layout")
    config = {"Env": ["INHERITED=it's so", "PATH=/bin"]}
    history = [{"created": "2020-01-01T00:00:00Z"}]  # buildah wants an entry for each layer
    made.tag(made.image([tar(*busybox())], config=config, history=history))
    return made


def test_a_dockerfile_is_built_once_and_then_only_from_what_has_changed(user, layout):
    Store(user).add(layout.path, "mine")
    (user.cwd / "data").mkdir()
    files = {"Dockerfile": DOCKERFILE, ".dockerignore": "data/ignored", "version": "one\n"}
    for name, text in (files | dict.fromkeys(["data/ignored", "data/key", "data/a"], "")).items():
        (user.cwd / name).write_text(text)
    run = [
        "--image",
        "./Dockerfile",
        "--workspace",
        ".",
        "--hide",
        "data/key",
        "--",
        "sh",
        "-c",
        SHOW,
    ]

    first = user.run(*run)
    *seen, built = first.stdout.decode().split()
    assert seen == ["it's", "so", "too", "a", "one"] and b"STEP" in first.stderr

    (user.cwd / "unrelated").touch()
    (user.cwd / "data/ignored").write_text("changed")
    second = user.run(*run)
    assert second.stdout == first.stdout and b"build" not in second.stderr

    (user.cwd / "version").write_text("two\n")
    assert user.run(*run).stdout.decode().split()[-2:] == ["two", built]


def answer_as_buildah_expects(request):
    if "/manifests/" in request.path:
        return request.reply(200, request.content(), Content_Type=MANIFEST)
    return request.path == "/v2/" and request.reply(200)


def test_image_build_pulls_and_runs_behind_the_firewall(user, layout):
    with StandIn(layout) as registry:
        registry.intercept = answer_as_buildah_expects
        port = registry.server_port
        (user.cwd / "other").write_text(
            f"FROM localhost:{port}/tiny AS wanted\nARG WORD\nENV SAID=$WORD\n"
            'FROM wanted\nRUN ["/bin/busybox", "wget", "http://denied.test/"]\n'
        )
        build = ["build", "-f", "other", "-t", "app", "--host-port", str(port), "."]
        assert (
            user.run(*build, "--target=wanted", "--build-arg", "WORD=a b").stdout == b"app:latest\n"
        )
        failed = user.run(*build, check=False)
    assert failed.returncode == 125 and b"try again with --allow denied.test" in failed.stderr
    store = Store(user)
    assert "SAID=a b" in store.image(store.names()["app:latest"]).record["config"]["Env"]
