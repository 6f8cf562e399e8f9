"""Sorts series into the groups that share a plot, names them, and works out speed-ups."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from .results import Case, Results, Run, Series
from .source import ReportError

Named = TypeVar("Named")


@dataclass(frozen=True)
class Group:
    case: Case
    names: dict[Series, str]
    speedups: dict[Series, dict[int, float]]
    styles: dict[Series, int]  # the same for a run's mode in every group


def name_runs_apart(runs: list[Run]) -> None:
    """Runs of one name get their file's name, then its folder's, and at last a number."""
    details: list[Callable[[Run], str]] = [
        lambda run: run.path.name,
        lambda run: run.path.resolve().parent.name,
    ]
    namesakes: dict[str, list[Run]] = {}
    for run in runs:
        namesakes.setdefault(run.name, []).append(run)
    for same in (same for same in namesakes.values() if len(same) > 1):
        choices = ([detail(run) for run in same] for detail in details)
        numbers = [str(number + 1) for number in range(len(same))]
        endings = next((words for words in choices if len(set(words)) == len(same)), numbers)
        for run, ending in zip(same, endings, strict=True):
            run.name = f"{run.name} ({ending})"


def short_names(parts: dict[Named, list[str]], separator: str, fallback: int) -> dict[Named, str]:
    """Joins the parts in which the series differ, or else takes the part at `fallback`."""
    columns = list(zip(*parts.values(), strict=True))
    shown = [at for at, column in enumerate(columns) if len(set(column)) > 1] or [fallback]
    seen: Counter[str] = Counter()
    names = {}
    for series, words in parts.items():
        name = separator.join(words[at] for at in shown if words[at])
        seen[name] += 1
        names[series] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return names


def _speedups(members: list[Series], baseline: str | None) -> dict[Series, dict[int, float]]:
    found = {}
    for series in members:
        name = series.run.name if baseline is None else baseline
        peers = [peer for peer in members if peer.is_plain and peer.run.name == name]
        if series in peers:
            continue
        if baseline is None:
            peers = [peer for peer in peers if peer.repeat == series.repeat]
        ratios = {
            size: min(times) / point.us
            for size, point in series.points.items()
            if (times := [peer.points[size].us for peer in peers if size in peer.points])
        }
        if ratios:
            found[series] = ratios
    return found


def _belongs(case: Case, group: Case) -> bool:
    """A file that states less of the placement, or no memory either, is shown beside the others."""
    is_alike = (case.benchmark, case.memory) == (group.benchmark, group.memory)
    stated = set(filter(None, case.placement.split(", ")))
    return case == Case(group.benchmark) or (is_alike and stated <= {*group.placement.split(", ")})


def make_groups(results: Results, baseline: str | None) -> list[Group]:
    usable = list(dict.fromkeys(series.run.name for series in results.series if series.is_plain))
    if baseline is not None and baseline not in usable:
        choices = ", ".join(map(repr, usable)) or "none"
        raise ReportError(f"--baseline: {baseline!r} is not a run that measured MPI: {choices}")
    cases = list(dict.fromkeys(series.case for series in results.series))
    lines = list(dict.fromkeys((one.run, one.mode, one.repeat) for one in results.series))
    styles = {one: lines.index((one.run, one.mode, one.repeat)) for one in results.series}
    groups = []
    for case in cases:
        if any(other != case and _belongs(case, other) for other in cases):
            continue
        members = [series for series in results.series if _belongs(series.case, case)]
        parts = {series: [series.run.name, series.mode] for series in members}
        names = short_names(parts, ": ", 1 if members[0].run.tool == "weir-bench" else 0)
        groups.append(Group(case, names, _speedups(members, baseline), styles))
    return groups
