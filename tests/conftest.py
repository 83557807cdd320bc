"""Rules and fixtures for all suites. See docs/testing.md."""

import collections
import contextlib
import tempfile
from pathlib import Path

import pytest

from tests.harness import durations, host
from tests.harness.firewall import Device
from tests.harness.kept import destroy_all
from tests.harness.product import Agentvm
from tests.harness.world import new_world

host.require_isolation()


def suite_of(path):
    return path.relative_to(host.CHECKOUT / "tests").parts[0]


def file_of(node_id):
    return node_id.partition("::")[0]


def pytest_addoption(parser):
    parser.addoption("--suite", choices=host.SUITES, help="run only this suite's tests")
    parser.addoption("--part", default="1/1", help="run only the Kth of N parts, as K/N")
    parser.addoption("--emulate", action="store_true", help="let every suite emulate")
    parser.addoption("--kvm", action="store_true", help="for tests/run: tests/guest on KVM")
    parser.addoption("--record", action="store_true", help="print how long each file took")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("suite") and collection_path.is_relative_to(host.CHECKOUT / "tests"):
        return suite_of(collection_path) != config.getoption("suite") or None


@pytest.hookimpl(trylast=True)  # after -k, so that the parts are those that tests/run counted
def pytest_collection_modifyitems(config, items):
    """Files named on the command line are collected whatever their suite."""
    if suite := config.getoption("suite"):
        items[:] = [item for item in items if suite_of(item.path) == suite]
    part, parts = map(int, config.getoption("part").split("/"))
    files = durations.deal({file_of(item.nodeid) for item in items}, parts)[part - 1]
    items[:] = [item for item in items if file_of(item.nodeid) in files]
    for item in items:
        if suite_of(item.path) in ["slow", "engines"]:
            item.add_marker(pytest.mark.timeout(0))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"tests are never skipped: {report.longrepr}"


def pytest_terminal_summary(terminalreporter, config):
    seconds = collections.Counter()
    for reports in terminalreporter.stats.values():
        for report in reports if config.getoption("record") else []:
            if isinstance(report, pytest.TestReport):
                seconds[file_of(report.nodeid)] += report.duration
    for file, total in seconds.items():
        terminalreporter.write_line(f"took {total:.0f} {file}")


@pytest.fixture(scope="session")
def start_snapshots(tmp_path_factory):
    return tmp_path_factory.mktemp("snapshots")


@contextlib.contextmanager
def fresh_agentvm(request):
    # pytest's own directories have names too long to hold a Unix socket.
    with tempfile.TemporaryDirectory() as directory:
        product = Agentvm(Path(directory))
        product.share_snapshots(request.getfixturevalue("start_snapshots"))
        product.share_base()
        yield product
        product.close()


@pytest.fixture
def agentvm(request):
    with fresh_agentvm(request) as product:
        yield product


@pytest.fixture
def kept(agentvm):
    """The same, and the test's sandboxes are destroyed after it."""
    yield agentvm
    destroy_all(agentvm)


@pytest.fixture(scope="module")
def module_agentvm(request):
    """For a sandbox that the tests of one file share."""
    with fresh_agentvm(request) as product:
        yield product


@pytest.fixture(scope="module")
def world():
    """Networks and servers that the tests of one file share."""
    with tempfile.TemporaryDirectory() as directory, new_world(Path(directory)) as made:
        yield made


@pytest.fixture
def device(world, tmp_path):
    """Starts the firewall alone, with the given rules and options, and plays its device."""
    with contextlib.ExitStack() as cleanup:

        def start(*rules, env={}, files=1024, **spec):
            program = host.BUILD / "sanitized/tests/net-broker"
            made = Device(program, world, tmp_path, {"rules": rules, **spec}, env, files)
            cleanup.callback(made.finish)
            return made

        yield start
