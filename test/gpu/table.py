"""The suite's one table. Each line is printed as its row ends, so that a suite that is killed still leaves its results."""

from __future__ import annotations

import collections
import enum
from collections.abc import Iterable


class Result(enum.Enum):
    OK = "ok"
    FAILED = "FAILED"
    MEASURED = "measured"
    LEFT_OUT = "left out"


class Table:
    def __init__(self, heading: list[str], names: Iterable[str], simulated: bool) -> None:
        self.name_width = max(len(name) for name in names)
        self.simulated = simulated
        self.counts: collections.Counter[Result] = collections.Counter()
        print(*heading, "", sep="\n")
        self._print("ROW", "RESULT", "TIME", "FIGURES")

    def _print(self, name: str, result: str, time: str, figures: str) -> None:
        print(f"{name:<{self.name_width}}  {result:<8}  {time:>5}  {' '.join(figures.split())}", flush=True)

    def add(self, name: str, result: Result, seconds: float, figures: str) -> None:
        self.counts[result] += 1
        self._print(name, result.value, f"{seconds:.0f} s", figures)

    def close(self, seconds: float) -> None:
        totals = ", ".join(f"{self.counts[result]} {result.value}" for result in Result if self.counts[result])
        print(f"\n{totals}, in {seconds:.0f} s{' on a SIMULATED GPU' if self.simulated else ''}", flush=True)

    def passed(self) -> bool:
        """A table with nothing but rows that were left out proves nothing."""
        return not self.counts[Result.FAILED] and self.counts[Result.OK] + self.counts[Result.MEASURED] > 0
