"""The tables of overlap and idle."""

from .page import paragraph, plain_table
from .results import Idle, Overlap
from .waiting import idle_lines, share_lines, slowdown_lines
from .words import figure_text, size_text

SLOWDOWN = (
    "A computation's time beside an operation, over its time alone. A waiting operation's peer has "
    "not called yet, and a running one is repeated back to back. With ! the computation missed its "
    "deadline and the operation was let go, so the figure is too low. Plots leave out a deadlock."
)
SHARE = (
    "The share of a plan's exchange that a computation between its start and its wait hides: "
    "exchange + compute - together, over the shorter of the first two."
)
IDLE = (
    "Microseconds one way, after the receiver has waited. For weir-graph, microseconds for one "
    "launch of an exchange, after both ranks have rested."
)


def _slowdown_text(row: Overlap | None) -> str:
    if row is None:
        return ""
    if row.figure is None:
        return "deadlock"
    return f"{row.figure:,.2f}" + "!" * row.has_missed_deadline


def _slowdown_table(rows: list[Overlap]) -> str:
    cells: dict[tuple[str, str, str, int], dict[str, Overlap]] = {}
    for name, members in slowdown_lines(rows).items():
        for row in members:
            cells.setdefault((name, row.state, row.operation, row.size), {})[row.compute] = row
    if not cells:
        return ""
    computes = list(dict.fromkeys(compute for found in cells.values() for compute in found))
    order = list(dict.fromkeys(key[:2] for key in cells))
    body = (
        [*key[:3], size_text(key[3]), *(_slowdown_text(cells[key].get(c)) for c in computes)]
        for key in sorted(cells, key=lambda key: (order.index(key[:2]), key[2:]))
    )
    headings = ["Measured", "State", "Operation", "Size", *computes]
    return paragraph(SLOWDOWN) + plain_table(headings, body, "named")


def _share_cells(row: Overlap) -> list[str]:
    if row.times is None:
        return [figure_text(row.us), "", "", "deadlock"]
    return [*map(figure_text, (row.us, *row.times)), f"{round(100 * (row.figure or 0))}%"]


def _share_table(rows: list[Overlap]) -> str:
    body = [
        [name, size_text(row.size), *_share_cells(row)]
        for name, members in share_lines(rows).items()
        for row in members
    ]
    headings = ["Measured", "Size", "Exchange µs", "Compute µs", "Together µs", "Hidden"]
    return paragraph(SHARE) + plain_table(headings, body) if body else ""


def overlap_tables(rows: list[Overlap]) -> str:
    return _slowdown_table(rows) + _share_table(rows)


def idle_table(rows: list[Idle]) -> str:
    columns = {
        name: {(row.size, row.wait_ms): figure_text(row.point.us) for row in members}
        for name, members in idle_lines(rows).items()
    }
    body = (
        [size_text(size), f"{wait:,} ms", *(one.get((size, wait), "") for one in columns.values())]
        for size, wait in sorted({(row.size, row.wait_ms) for row in rows})
    )
    return paragraph(IDLE) + plain_table(["Size", "Wait", *columns], body)
