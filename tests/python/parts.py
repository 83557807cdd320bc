"""For tests that use the Python package in their own process."""

import contextlib
from collections.abc import Iterator

import pytest
from agentvm import SandboxOptions

from tests.harness.host import BUILD
from tests.harness.kept import destroy_all
from tests.harness.product import Agentvm

SMALL = SandboxOptions(cpus=1, memory="256M")


@contextlib.contextmanager
def state_of(product: Agentvm) -> Iterator[None]:
    """The package then has that state directory and working directory, and this build's library."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTVM_HOME", str(product.home))
        patch.setenv("PATH", str(BUILD), prepend=":")
        patch.chdir(product.cwd)
        yield
    destroy_all(product)
