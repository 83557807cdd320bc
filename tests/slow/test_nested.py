"""agentvm-kvm inside itself."""

from tests.agents.parts import INSTALL_S
from tests.harness.host import BUILD


def test_a_sandbox_runs_on_the_kvm_of_a_sandbox(agentvm):
    inner = "/build/agentvm-kvm --accel kvm --cpus 1 --memory 128M -- nproc"
    outer = f"--nested --cpus 1 --memory 512M --mount {BUILD}:/build:ro"
    assert agentvm.run(*outer.split(), "--", *inner.split(), timeout=INSTALL_S).stdout == b"1\n"
