"""The table of a benchmark of growth."""

from .page import paragraph, plain_table
from .results import Growth
from .waiting import by_line
from .words import figure_text, size_text

ITEMS = "Growth is an item's time over that with the fewest items, so it is 1 for linear work."
THREADS = "The rate is that of all threads together, and the gain is over the fewest threads."


def growth_table(rows: list[Growth]) -> str:
    has_items = bool(rows[0].name)
    curves: dict[tuple[str, str, int], list[Growth]] = {}
    for line, members in by_line(rows, lambda row: (row.name, row.size, row.count)).items():
        for row in members:
            curves.setdefault((line, row.name, row.size), []).append(row)
    body = []
    for (line, name, size), members in curves.items():
        members.sort(key=lambda row: row.count)
        figures = [row.point.us if has_items else 1 / row.point.us for row in members]
        for row, figure in zip(members, figures, strict=True):
            cells = [f"{row.count:,}", figure_text(figure), f"{figure / figures[0]:,.2f}"]
            body.append([line, *filter(None, [name]), size_text(size), *cells])
    if has_items:
        headings = ["Measured", "Case", "Size", "Items", "µs an item", "Growth"]
        return paragraph(ITEMS) + plain_table(headings, body, "named")
    headings = ["Measured", "Size", "Threads", "Million messages a second", "Gain"]
    return paragraph(THREADS) + plain_table(headings, body)
