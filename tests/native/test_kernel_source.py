"""The guest kernel's build: fetching from a stand-in for kernel.org, and checking the config."""

import functools
import hashlib
import http.server
import os
import re
import subprocess
import threading

import pytest

from tests.harness.host import CHECKOUT

SCRIPTS = CHECKOUT / "boot/kernel"
NAME = re.search(r"^name=(.*)", (SCRIPTS / "fetch-source").read_text(), re.M)[1]
CONTENT = b"a stand-in for the tarball"


@pytest.fixture
def mirror(tmp_path):
    directory = tmp_path / "mirror"
    directory.mkdir()
    (directory / NAME).write_bytes(CONTENT)
    (directory / "sha256sums.asc").write_text(
        f"{'0' * 64}  {NAME}.sign\n{hashlib.sha256(CONTENT).hexdigest()}  {NAME}\n"
    )
    return directory


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


@pytest.fixture
def fetch(mirror, cache):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=mirror)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield functools.partial(
            subprocess.run,
            [SCRIPTS / "fetch-source", cache],
            env=os.environ
            | {
                "KERNEL_TARBALL": "/absent",
                "KERNEL_MIRROR": f"http://127.0.0.1:{server.server_port}",
            },
            capture_output=True,
            text=True,
        )
        server.shutdown()


def test_the_source_is_downloaded_once(fetch, mirror, cache):
    assert fetch().stdout == f"{cache / NAME}\n"
    assert (cache / NAME).read_bytes() == CONTENT
    (mirror / NAME).unlink()
    assert fetch().stdout == f"{cache / NAME}\n"


@pytest.mark.parametrize(
    "file, complaint", [(NAME, "does not match"), ("sha256sums.asc", "found no checksum")]
)
def test_an_unverified_download_is_not_kept(fetch, mirror, cache, file, complaint):
    (mirror / file).write_bytes(b"damaged")
    result = fetch()
    assert result.returncode != 0 and complaint in result.stderr
    assert not list(cache.iterdir())


@pytest.mark.parametrize(
    "actual, lost",
    [
        ("CONFIG_A=y\n", None),
        ("# CONFIG_A is not set\n", "CONFIG_A=y"),
        ("CONFIG_A=y\nCONFIG_B=y\n", "# CONFIG_B is not set"),
    ],
)
def test_an_option_that_kconfig_dropped_fails_the_build(tmp_path, actual, lost):
    (tmp_path / "wanted").write_text("CONFIG_A=y\n# CONFIG_B is not set\n")
    (tmp_path / "actual").write_text(actual)
    command = [SCRIPTS / "check-config", "wanted", "actual"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == bool(lost)
    assert re.findall(r'"(.*)"', result.stderr) == ([lost] if lost else [])
