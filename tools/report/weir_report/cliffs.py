"""Finds the points at which Weir is slower than it should be, and joins them into cliffs."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from .results import Case, Point, Run, Series

Place = tuple[int, int]  # a size and an offset


@dataclass(frozen=True)
class Rule:
    name: str
    limit: float


ROUND = Rule("the next round size", 1.15)
ALIGNED = Rule("an alignment above 8 bytes", 1.15)
UNALIGNED = Rule("an alignment of 8 bytes", 1.3)
LARGER = Rule("a larger size", 1.3)
PEER = Rule("a peer", 1.2)

UNSTEADY = 1.5

# What a program could use in place of each mode.
AT_ONCE = {"mpi", "mpi-staged", "memcpy", "memcpy-pinned"}
ON_A_STREAM = AT_ONCE | {"nccl", "nvshmem", "cublas"}
PEERS = {
    "weir-now": AT_ONCE,
    "weir-stream": ON_A_STREAM,
    "weir-graph": ON_A_STREAM | {"nccl-graph", "nvshmem-graph", "cublas-graph"},
    "weir-kernel": {"nvshmem-kernel"},
}


@dataclass(frozen=True)
class Finding:
    """A point, and one that is faster."""

    rule: Rule
    series: Series
    place: Place
    point: Point
    other_series: Series
    other_place: Place
    other: Point

    @property
    def ratio(self) -> float:
        return self.point.us / self.other.us


@dataclass(frozen=True)
class Cliff:
    """The findings of one rule in one benchmark, at sizes that follow each other."""

    findings: list[Finding]

    @property
    def worst(self) -> Finding:
        return max(self.findings, key=lambda finding: finding.ratio)


def _base_mode(series: Series) -> str:
    return series.mode.partition("/")[0]


def _is_round(size: int) -> bool:
    return size.bit_count() == 1


def _next_round(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _nearest_round(size: int) -> int:
    return 1 << round(math.log2(size)) if size else 0


def _is_slower(point: Point, other: Point, limit: float) -> bool:
    """Noise only adds time, so even its best batch must be that slow."""
    return (point.spread[0] if point.spread else point.us) > limit * other.us


def _round_places(series: Series, size: int) -> list[Place]:
    """Just above a round size, the next one was measured at another time. So a point must also be
    slower than the round size beside it, or else it is that one which has a cliff."""
    point, beside = series.points[size], series.points.get(_nearest_round(size))
    if _is_round(size) or (beside and not _is_slower(point, beside, ROUND.limit)):
        return []
    return [(_next_round(size), 0)]


def _larger_places(series: Series, peers: list[Series], size: int) -> list[Place]:
    """If all the peers gained too, it is the machine's speed that changed between the two sizes."""

    def has_drifted(other: int) -> bool:
        known = [peer.points for peer in peers if size in peer.points and other in peer.points]
        return bool(known) and all(one[size].us > ROUND.limit * one[other].us for one in known)

    return [(other, 0) for other in series.points if other > size and not has_drifted(other)]


def _own_rivals(series: Series, peers: list[Series], place: Place) -> dict[Rule, list[Place]]:
    size, offset = place
    if not offset:
        return {ROUND: _round_places(series, size), LARGER: _larger_places(series, peers, size)}
    places = series.places
    aligned = [other for other in places if other[0] == size and other[1] % 8 == 0]
    if offset % 8 == 0:
        return {ALIGNED: aligned}
    # What the worst of those loses too is no new cliff.
    return {UNALIGNED: sorted(aligned, key=lambda other: places[other].us)[-1:]}


def _findings(series: Series, peers: list[Series]) -> Iterator[Finding]:
    """At most one for each point, by the first rule that it breaks."""
    known = {one: one.places for one in (series, *peers)}
    for place, point in known[series].items():
        rivals = {
            rule: [(series, other) for other in others]
            for rule, others in _own_rivals(series, peers, place).items()
        } | {PEER: [(peer, place) for peer in peers]}
        for rule, others in rivals.items():
            found = [
                Finding(rule, series, place, point, one, other, known[one][other])
                for one, other in others
                if other in known[one] and _is_slower(point, known[one][other], rule.limit)
            ]
            if found:
                yield max(found, key=lambda finding: finding.ratio)
                break


def _join(findings: list[Finding], sizes: list[int]) -> Iterator[Cliff]:
    """One size without a finding does not end a cliff, as noise may have hidden it there."""

    def step(finding: Finding) -> int:
        return sizes.index(_nearest_round(finding.place[0]))

    findings = sorted(findings, key=lambda finding: finding.place)
    cliff = findings[:1]
    for last, finding in itertools.pairwise(findings):
        if step(finding) > step(last) + 2:
            yield Cliff(cliff)
            cliff = []
        cliff.append(finding)
    yield Cliff(cliff)


def _cliffs_of(members: list[Series]) -> Iterator[Cliff]:
    kinds: dict[tuple[Rule, str], list[Finding]] = {}
    for series in members:
        mode = _base_mode(series)
        if mode not in PEERS:
            continue
        for finding in _findings(series, [one for one in members if one.mode in PEERS[mode]]):
            kinds.setdefault((finding.rule, mode * (finding.rule == PEER)), []).append(finding)
    sizes = sorted({_nearest_round(size) for series in members for size, _ in series.places})
    for findings in kinds.values():
        yield from _join(findings, sizes)


def find_cliffs(every_series: list[Series]) -> list[Cliff] | None:
    """The worst first, or None if no mode of Weir's was measured. Only times of one run compare."""
    together: dict[tuple[Run, Case, int], list[Series]] = {}
    for series in every_series:
        if series.run.tool == "weir-bench":
            together.setdefault((series.run, series.case, series.repeat), []).append(series)
    if not any(_base_mode(one) in PEERS for members in together.values() for one in members):
        return None
    cliffs = (cliff for members in together.values() for cliff in _cliffs_of(members))
    return sorted(cliffs, key=lambda cliff: -cliff.worst.ratio)


def unsteady_notes(every_series: list[Series]) -> Iterator[str]:
    """For each sweep whose batches differ too much to trust its cliffs."""
    spreads: dict[Run, list[tuple[float, float]]] = {}
    for series in every_series:
        for point in series.shifted.values():
            if point.spread:
                spreads.setdefault(series.run, []).append(point.spread)
    for run, known in spreads.items():
        share = sum(most > UNSTEADY * least for least, most in known) / len(known)
        if share > 1 / 3:
            yield (
                f"{run.path}: at {share:.0%} of the sweep's points, one batch took over {UNSTEADY} "
                "times as long as another: was the machine busy? Some cliffs may be noise"
            )
