"""A lookup among 10,000 firewall rules, beside one among 10."""

import functools
import subprocess

from bench.lib.report import Comparison, interleave, print_comparisons
from tests.harness.host import BUILD

ROUNDS = 9


def lookup_ns(count: int, kind: str) -> float:
    return float(subprocess.check_output([BUILD / "bench/rules-lookup", str(count), kind]))


def compare(kind: str) -> Comparison:
    tables = {str(count): functools.partial(lookup_ns, count, kind) for count in (10000, 10)}
    results = interleave(tables, ROUNDS)
    return Comparison(f"{kind} lookup", "ns", results["10000"], results["10"], at_most=2)


def main() -> None:
    title = "One lookup among 10,000 rules (CPU time)"
    print_comparisons(title, "among 10", map(compare, ["matching", "unmatched"]))
