"""docs/security.md names the test behind each promise."""

import re

from tests.harness.host import CHECKOUT


def test_each_test_that_it_names_exists():
    named = re.findall(r"`(\w+/\w+\.\w+): (\w+)`", (CHECKOUT / "docs/security.md").read_text())
    assert named
    for file, test in named:
        source = (CHECKOUT / "tests" / file).read_text()
        assert f"def test_{test}(" in source or f"TEST({test})" in source, (file, test)
