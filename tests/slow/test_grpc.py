"""Plain gRPC through the firewall, between etcd's own client and server."""

from tests.agents.mirrors import PACKAGES
from tests.agents.parts import INSTALL_S
from tests.harness.world import SHARED

PROGRAMS = PACKAGES / "programs"
PORT = 2379


def test_calls_and_a_stream_reach_an_allowed_name_while_its_neighbour_is_denied(world, agentvm):
    url = f"http://{SHARED}:{PORT}"
    options = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    server = world.remote.start(PROGRAMS / "etcd", *options, "--log-level=error", cwd=agentvm.home)
    world.remote.await_listener(server, PORT)
    script = f"""
        ask() {{ /programs/etcdctl --dial-timeout=10m --command-timeout=10m "$@"; }}
        export ETCDCTL_ENDPOINTS=http://good.test:{PORT}
        ask put key value
        ask watch --rev=1 key | {{ head -n 3; pkill etcdctl; }}"""
    run = f"--cpus=1 --memory=512M --mount={PROGRAMS}:/programs:ro --deny=bad.test"
    world.adopt(agentvm)
    for policy in "--allow=good.test", "--net=open":
        words = [*run.split(), policy, "--", "sh", "-ec", script]
        said = agentvm.run(*words, timeout=INSTALL_S).stdout
        assert said.split() == b"OK PUT key value".split()
