"""Measuring ours beside a peer, and printing the result as Markdown."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
CONFIDENCE = 0.95


def interleave(contenders: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Each one's results. They take turns, so that the machine's drift falls on all alike."""
    results: dict[str, list[T]] = {name: [] for name in contenders}
    order = list(contenders)
    for _ in range(rounds):
        for name in order:
            results[name].append(contenders[name]())
        order.reverse()
    return results


def median_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    """Where the true median lies, with CONFIDENCE, by the sign test. That takes 6 samples."""
    ordered, count = sorted(samples), len(samples)
    for left_out in reversed(range(count // 2)):
        outside = 2 * sum(math.comb(count, below) for below in range(left_out + 1)) / 2**count
        if outside <= 1 - CONFIDENCE:
            return ordered[left_out], ordered[-1 - left_out]
    return None


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)


@dataclass
class Comparison:
    """The target bounds ours / peer: from below for a rate, from above for a cost.

    Of samples that were taken `in_pairs`, that is the median of the pairs' ratios.
    """

    name: str
    unit: str
    ours: Sequence[float]
    peer: Sequence[float]
    at_least: float | None = None
    at_most: float | None = None
    summary: Callable[[Sequence[float]], float] = statistics.median
    in_pairs: bool = False

    def row(self) -> list[str]:
        ratio, spread = self.summary(self.ours) / self.summary(self.peer), ""
        if self.in_pairs:
            ratios = [ours / peer for ours, peer in zip(self.ours, self.peer, strict=True)]
            ratio = statistics.median(ratios)
            if interval := median_interval(ratios):
                spread = f" ({interval[0]:.2f} to {interval[1]:.2f})"
        target = ""
        if self.at_least is not None:
            target = f">= {self.at_least:g}x: {'met' if ratio >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            target = f"<= {self.at_most:g}x: {'met' if ratio <= self.at_most else 'MISSED'}"
        figures = [
            f"{figure(self.summary(samples))} ({figure(min(samples))} to {figure(max(samples))})"
            for samples in (self.ours, self.peer)
        ]
        return [self.name, self.unit, *figures, f"{ratio:.2f}x{spread}", target]


def comparison_header(peer: str) -> list[str]:
    return ["", "Unit", "agentvm-kvm", peer, "Ratio", "Target"]


def print_comparisons(title: str, peer: str, comparisons: Iterable[Comparison]) -> None:
    print_table(title, comparison_header(peer), (comparison.row() for comparison in comparisons))
