"""What the readers find, in one set of units: bytes, microseconds and 10^9 bytes a second."""

from dataclasses import dataclass, field
from pathlib import Path

DOUBLE = 8
GB_PER_GIB = 2**30 / 1e9


@dataclass(frozen=True)
class Point:
    us: float
    gb_per_s: float
    spread: tuple[float, float] | None = None  # the least and the greatest time

    @staticmethod
    def from_time(size: int, us: float, spread: tuple[float, float] | None = None) -> "Point":
        return Point(us, size / us / 1000, spread)

    @staticmethod
    def from_rate(size: int, gb_per_s: float) -> "Point":
        return Point(size / gb_per_s / 1000, gb_per_s)


@dataclass(frozen=True)
class Case:
    """What was measured. A part that the file does not state is empty."""

    benchmark: str
    memory: str = ""
    placement: str = ""

    def __str__(self) -> str:
        return ", ".join(part for part in (self.benchmark, self.memory, self.placement) if part)


@dataclass(eq=False)
class Run:
    """Measurements that were taken together."""

    name: str
    path: Path
    tool: str
    facts: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False)
class Series:
    run: Run
    case: Case
    mode: str
    repeat: int = 1
    points: dict[int, Point] = field(default_factory=dict)  # by size, of aligned buffers
    shifted: dict[tuple[int, int], Point] = field(default_factory=dict)  # by size and offset

    @property
    def places(self) -> dict[tuple[int, int], Point]:
        """All its points, by size and offset."""
        return {(size, 0): point for size, point in self.points.items()} | self.shifted

    @property
    def is_plain(self) -> bool:
        """Whether it does without Weir: MPI, or within a process, memcpy."""
        return self.mode.startswith(("mpi", "memcpy"))


@dataclass(frozen=True)
class Idle:
    """A message's time after a wait."""

    run: Run
    case: Case
    mode: str
    size: int
    wait_ms: int
    point: Point


@dataclass(frozen=True)
class Growth:
    """An item's time among `count` items, or a message's among `count` threads."""

    run: Run
    case: Case
    mode: str
    size: int
    name: str  # empty for threads
    count: int
    point: Point


@dataclass(frozen=True)
class Overlap:
    """A computation beside an operation, which takes `us` alone."""

    run: Run
    case: Case
    mode: str
    size: int
    operation: str
    state: str
    compute: str
    us: float
    times: tuple[float, float] | None  # the computation's alone, and together; None in a deadlock
    has_missed_deadline: bool

    @property
    def is_share(self) -> bool:
        return self.state == "overlapped"

    @property
    def figure(self) -> float | None:
        """The share of the operation that is hidden, or else the computation's slowdown."""
        if self.times is None:
            return None
        alone, together = self.times
        if self.is_share:
            return (self.us + alone - together) / min(self.us, alone)
        return together / alone


@dataclass
class Tally:
    calls: int = 0
    size: int = 0
    seconds: float = 0


@dataclass
class Profile:
    run: Run
    ranks: int
    whole: Path | None  # the PATH of files PATH.RANK
    traffic: dict[tuple[int, int], Tally] = field(default_factory=dict)  # by sender and receiver
    # By operation, memory and path, and then by rank.
    operations: dict[tuple[str, str, str], dict[int, Tally]] = field(default_factory=dict)
    # By operation and name, and then by rank.
    waits: dict[tuple[str, str], dict[int, Tally]] = field(default_factory=dict)


@dataclass
class Results:
    series: list[Series] = field(default_factory=list)
    overlaps: list[Overlap] = field(default_factory=list)
    idles: list[Idle] = field(default_factory=list)
    growths: list[Growth] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _latest: dict[tuple[Run, Case, str], Series] = field(default_factory=dict)

    @property
    def measured(self) -> list[Series | Overlap | Idle | Growth]:
        return [*self.series, *self.overlaps, *self.idles, *self.growths]

    @property
    def runs(self) -> list[Run]:
        return list(dict.fromkeys(one.run for one in self.measured))

    def add(
        self, run: Run, case: Case, mode: str, size: int, point: Point, offset: int = 0
    ) -> None:
        """A size that comes again starts another series, so that nothing is lost or mixed."""
        series = self._latest.get((run, case, mode))
        if series is None or (
            (size, offset) in series.shifted if offset else size in series.points
        ):
            series = Series(run, case, mode, series.repeat + 1 if series else 1)
            self._latest[run, case, mode] = series
            self.series.append(series)
        if offset:
            series.shifted[size, offset] = point
        else:
            series.points[size] = point
