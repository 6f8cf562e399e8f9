"""The list of cliffs, for the page and as CSV."""

from .cliffs import ALIGNED, LARGER, PEER, ROUND, UNALIGNED, Cliff
from .page import paragraph, plain_table
from .sheet import protect, write_csv
from .words import figure_text, place_text, size_text

HEADINGS = ["Run", "Benchmark", "Slower than", "Sizes", "Modes", "Points", "Times", "At worst"]
METHOD = (
    "Where Weir is slower than it should be: "
    + ", ".join(f"{rule.limit} times {rule.name}" for rule in (ROUND, ALIGNED, UNALIGNED, LARGER))
    + f", or {PEER.limit} times {PEER.name}. Even its best batch must be that slow. "
    "A line joins the points of one rule at sizes that follow each other."
)


def _row(cliff: Cliff) -> list[str]:
    worst = cliff.worst
    ends = dict.fromkeys(size_text(cliff.findings[end].place[0]) for end in (0, -1))
    modes = sorted({finding.series.mode for finding in cliff.findings})
    other = worst.other_series.mode if worst.rule == PEER else place_text(*worst.other_place)
    return [
        worst.series.run.name,
        str(worst.series.case),
        worst.rule.name,
        " to ".join(ends),
        " ".join(modes),
        f"{len(cliff.findings):,}",
        f"{worst.ratio:,.2f}",
        f"{worst.series.mode}, {place_text(*worst.place)}: {figure_text(worst.point.us)} µs; "
        f"{other}: {figure_text(worst.other.us)} µs",
    ]


def cliffs_table(cliffs: list[Cliff]) -> str:
    table = plain_table(HEADINGS, map(_row, cliffs), "text") if cliffs else paragraph("None.")
    return paragraph(METHOD) + table


def cliffs_csv(cliffs: list[Cliff]) -> bytes:
    rows = ([*map(protect, row[:2]), *row[2:]] for row in map(_row, cliffs))
    return write_csv([HEADINGS, *rows])
