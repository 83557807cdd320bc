"""Measuring ours beside a peer, and printing the result as Markdown."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


def interleave(contenders: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Each one's results. They take turns, so that the machine's drift falls on all alike."""
    results: dict[str, list[T]] = {name: [] for name in contenders}
    order = list(contenders)
    for _ in range(rounds):
        for name in order:
            results[name].append(contenders[name]())
        order.reverse()
    return results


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
    """The target bounds ours / peer: from below for a rate, from above for a cost."""

    name: str
    unit: str
    ours: Sequence[float]
    peer: Sequence[float]
    at_least: float | None = None
    at_most: float | None = None
    summary: Callable[[Sequence[float]], float] = statistics.median

    def row(self) -> list[str]:
        ratio = self.summary(self.ours) / self.summary(self.peer)
        target = ""
        if self.at_least is not None:
            target = f">= {self.at_least:g}x: {'met' if ratio >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            target = f"<= {self.at_most:g}x: {'met' if ratio <= self.at_most else 'MISSED'}"
        figures = [
            f"{figure(self.summary(samples))} ({figure(min(samples))} to {figure(max(samples))})"
            for samples in (self.ours, self.peer)
        ]
        return [self.name, self.unit, *figures, f"{ratio:.2f}x", target]


def comparison_header(peer: str) -> list[str]:
    return ["", "Unit", "agentvm-kvm", peer, "Ratio", "Target"]


def print_comparisons(title: str, peer: str, comparisons: Iterable[Comparison]) -> None:
    print_table(title, comparison_header(peer), (comparison.row() for comparison in comparisons))
