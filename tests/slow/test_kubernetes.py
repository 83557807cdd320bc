"""Kubernetes in one sandbox: etcd, the API server, kubelet and kube-proxy, from conda-forge."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.agents.mirrors import PACKAGES, serve_debian
from tests.agents.parts import INSTALL_S
from tests.harness.wait import wait_for
from tests.images.make import Layout, busybox, file, tar

SERVICE = "10.96.0.80"
OBJECTS = [
    {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web", "labels": {"app": "web"}},
        "spec": {
            "nodeName": "box",
            "containers": [
                {
                    "name": "web",
                    "image": "example.test/busybox:1",
                    "command": "/bin/busybox httpd -f -p 8080 -h /site".split(),
                    "resources": {"limits": {"cpu": "500m", "memory": "64Mi"}},
                }
            ],
        },
    },
    {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web"},
        "spec": {
            "clusterIP": SERVICE,
            "selector": {"app": "web"},
            "sessionAffinity": "ClientIP",
            "ports": [{"port": 80, "targetPort": 8080}],
        },
    },
]


def write_image(directory):
    """It is the pod's pause container too."""
    layout = Layout(directory / "layout")
    root = tar(*busybox(), file("site/index.html", b"from the pod"))
    layout.tag(layout.image([root], config={"Cmd": ["/bin/busybox", "sleep", "1000000"]}), "1")
    with tarfile.open(directory / "busybox.tar", "w") as archive:
        archive.add(directory / "layout", ".")


@pytest.fixture
def cluster(world, kept):
    agentvm = world.adopt(kept)
    serve_debian(world)
    write_image(agentvm.cwd)
    shutil.copy(Path(__file__).with_name("kubernetes.sh"), agentvm.cwd)
    (agentvm.cwd / "objects.json").write_text("".join(map(json.dumps, OBJECTS)))
    options = f"--name box --workspace . --mount {PACKAGES}/programs:/programs:ro --memory 2G"
    agentvm.run(*options.split(), "--cpus=1", "--", "true")

    def guest(script):
        words = ["exec", "box", "--", "sh", "-ec", script]
        return agentvm.run(*words, timeout=INSTALL_S).stdout.decode().strip()

    guest("apt-get install -qq containerd containernetworking-plugins conntrack iptables")
    guest("sh kubernetes.sh")
    yield guest
    print(guest("tail -n 20 *.log"))


def test_a_pod_is_reached_through_a_service(cluster):
    cluster("/programs/kubectl create --validate=false -f objects.json")
    get = f"sleep 20; pgrep -x kubelet >&2; curl -sm 20 {SERVICE} || :"
    assert wait_for(lambda: cluster(get), "the service", timeout=INSTALL_S) == "from the pod"
