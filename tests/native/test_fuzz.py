"""Each target of tests/fuzz replays its seeds, and fuzzes briefly, the same way each time."""

import re

import pytest

from tests.fuzz import campaign
from tests.fuzz.seeds import SEEDS
from tests.harness.host import CHECKOUT

# About a second or two of each.
RUNS = {"fuse": 600, "image": 200, "copy": 1000, "supervisor": 1000, "vmm": 1500, "git": 3000}
RUNS["journal"] = 400


@pytest.mark.parametrize("target", sorted(p.stem for p in CHECKOUT.glob("tests/fuzz/targets/*.c")))
def test_fuzzing_finds_nothing(target, tmp_path):
    runs = RUNS.get(target, 5000)
    command = campaign.prepare(target, tmp_path)
    # Addresses feed libFuzzer's mutations too.
    command = ["setarch", "--addr-no-randomize", *command, "-seed=1", f"-runs={runs}"]
    clean, log = campaign.run(command, tmp_path)
    assert clean, log[-6000:]
    assert f"seed corpus: files: {len(SEEDS[target]())} " in log
    assert re.search(rf"^Done {runs} runs", log, re.M)
