"""Each cmocka program of tests/unit, under ASan and UBSan."""

import subprocess

import pytest

from tests.harness.host import BUILD, CHECKOUT
from tests.harness.wait import PATIENCE_S


@pytest.mark.parametrize("name", sorted(path.stem for path in CHECKOUT.glob("tests/unit/*.c")))
def test_unit(name, tmp_path):
    program = BUILD / "sanitized/tests" / name
    assert program.exists(), f"{program} is missing: run `make sanitized`"
    assert subprocess.run([program], cwd=tmp_path, timeout=PATIENCE_S).returncode == 0
