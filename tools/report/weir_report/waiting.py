"""Sorts the rows of overlap, idle and growth into their sections and lines."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from .compare import short_names
from .results import Case, Growth, Idle, Overlap, Run

Row = TypeVar("Row", Idle, Overlap, Growth)


@dataclass(frozen=True)
class Line:
    run: Run
    mode: str
    repeat: int


def by_case(rows: Sequence[Row]) -> dict[Case, list[Row]]:
    cases: dict[Case, list[Row]] = {}
    for row in rows:
        cases.setdefault(row.case, []).append(row)
    return cases


def by_line(rows: Sequence[Row], key: Callable[[Row], Hashable]) -> dict[str, list[Row]]:
    """By the name of a run's mode. A key that comes again starts another line."""
    lines: dict[Line, list[Row]] = {}
    seen: Counter[Hashable] = Counter()
    for row in rows:
        place = (row.run, row.mode, key(row))
        seen[place] += 1
        lines.setdefault(Line(row.run, row.mode, seen[place]), []).append(row)
    if not lines:
        return {}
    names = short_names({line: [line.run.name, line.mode] for line in lines}, ": ", 1)
    return {names[line]: members for line, members in lines.items()}


def idle_lines(rows: list[Idle]) -> dict[str, list[Idle]]:
    return by_line(rows, lambda row: (row.size, row.wait_ms))


def slowdown_lines(rows: list[Overlap]) -> dict[str, list[Overlap]]:
    chosen = [row for row in rows if not row.is_share]
    return by_line(chosen, lambda row: (row.size, row.operation, row.state, row.compute))


def share_lines(rows: list[Overlap]) -> dict[str, list[Overlap]]:
    return by_line([row for row in rows if row.is_share], lambda row: row.size)
