"""Writes report.html, which needs no other file. All text passes through `escape`."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from .compare import Group
from .results import Profile, Run
from .words import figure_text, place_text

HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Weir report</title>
<style>
body { font: 14px/1.45 system-ui, sans-serif; color: #1c1c1c; background: white;
       max-width: 96rem; margin: 2rem auto; padding: 0 1.2rem; overflow-wrap: break-word; }
h2 { margin-top: 2.4rem; padding-bottom: .2rem; border-bottom: 1px solid #ccc; }
nav ul { columns: 22rem; }
a { color: #0060a0; }
.plots { display: grid; gap: 1rem; align-items: start;
         grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); }
img { width: 100%; }
.table { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e4e4e4; }
th[colspan] { text-align: center; border-bottom-color: #888; }
th[colspan], .first { border-left: 1px solid #bbb; }
th:not([colspan]), td { white-space: nowrap; }
tbody th { font-weight: normal; }
.text th, .text td { text-align: left; vertical-align: top; }
.named td:nth-child(-n+3), .named th:nth-child(-n+3) { text-align: left; }
.best { font-weight: bold; }
footer { margin-top: 2.4rem; color: #555; }
</style>
<h1>Weir report</h1>
"""
PAIRS_MAX = 16
METHOD = (
    "Times are for one message or call, and a ping-pong's are one way. They are medians from "
    "weir-bench and means from other tools. Thin bars span the least and the greatest time. GB/s "
    "are 10⁹ bytes a second. Bold is the fastest. A speed-up is over the fastest MPI or "
    "memcpy mode of "
)


@dataclass(frozen=True)
class Plot:
    title: str
    png: bytes


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(text)}</{name}>"


def paragraph(text: str) -> str:
    return _tag("p", text)


def _table(head: list[str], body: list[str], kind: str = "") -> str:
    def rows(lines: list[str]) -> str:
        return "\n".join(f"<tr>{line}</tr>" for line in lines)

    return (
        f'<div class="table {kind}"><table><thead>{rows(head)}</thead>\n'
        f"<tbody>{rows(body)}</tbody></table></div>"
    )


def plain_table(headings: list[str], rows: Iterable[list[str]], kind: str = "") -> str:
    body = ["".join(_tag("td", cell) for cell in row) for row in rows]
    return _table(["".join(_tag("th", heading) for heading in headings)], body, kind)


def images(plots: Iterable[Plot]) -> str:
    tags = (
        f'<img alt="{escape(plot.title)}" '
        f'src="data:image/png;base64,{base64.b64encode(plot.png).decode()}">'
        for plot in plots
    )
    return '<div class="plots">{}</div>'.format("\n".join(tags))


def runs_table(runs: list[Run]) -> str:
    facts = list(dict.fromkeys(name for run in runs for name in run.facts))
    rows = (
        [run.name, run.path.name, run.tool, *(run.facts.get(name, "") for name in facts)]
        for run in runs
    )
    return plain_table(["Run", "File", "Tool", *facts], rows, "text")


def _figures_row(group: Group, size: int, offset: int) -> str:
    points = {
        series: series.shifted.get((size, offset)) if offset else series.points.get(size)
        for series in group.names
    }
    times = [point.us for point in points.values() if point]
    cells = [_tag("th", place_text(size, offset))]
    for series, point in points.items():
        is_best = point is not None and len(times) > 1 and point.us == min(times)
        style = ' class="first best"' if is_best else ' class="first"'
        cells.append(_tag("td", figure_text(point.us) if point else "", style))
        cells.append(_tag("td", figure_text(point.gb_per_s) if point and size else ""))
        if series in group.speedups:
            ratio = None if offset else group.speedups[series].get(size)
            cells.append(_tag("td", figure_text(ratio) if ratio else ""))
    return "".join(cells)


def figures_table(group: Group) -> str:
    names, units = "<td></td>", "<th>Size</th>"
    for series, name in group.names.items():
        has_speedup = series in group.speedups
        names += _tag("th", name, f' colspan="{2 + has_speedup}"')
        units += '<th class="first">µs</th><th>GB/s</th>' + "<th>speed-up</th>" * has_speedup
    places = sorted({place for series in group.names for place in series.places})
    return _table([names, units], [_figures_row(group, *place) for place in places])


def operations_table(profile: Profile) -> str:
    rows = []
    for key, by_rank in profile.operations.items():
        seconds = [tally.seconds for tally in by_rank.values()]
        least = min(seconds) if len(seconds) == profile.ranks else 0
        calls = sum(tally.calls for tally in by_rank.values())
        size = sum(tally.size for tally in by_rank.values())
        times = map(figure_text, (least, sum(seconds) / profile.ranks, max(seconds)))
        rows.append((-max(seconds), [*key, f"{calls:,}", f"{size:,}", *times]))
    headings = ["Operation", "Memory", "Path", "Calls", "Bytes", "Least s", "Mean s", "Most s"]
    caption = f"Calls and bytes are sums over the {profile.ranks} ranks, and seconds are a rank's."
    return _tag("p", caption) + plain_table(headings, (row for _, row in sorted(rows)), "named")


def traffic_table(profile: Profile) -> str:
    pairs = sorted(profile.traffic.items(), key=lambda item: (-item[1].size, item[0]))[:PAIRS_MAX]
    if not pairs:
        return _tag("p", "No rank sent a message. Collectives do not count as traffic.")
    rows = ([*map(str, pair), f"{tally.calls:,}", f"{tally.size:,}"] for pair, tally in pairs)
    caption = f"The busiest {len(pairs)} of {len(profile.traffic)} pairs, without collectives."
    return _tag("p", caption) + plain_table(["Sender", "Receiver", "Messages", "Bytes"], rows)


def notes_list(notes: list[str]) -> str:
    return "<ul>{}</ul>".format("".join(_tag("li", note) for note in notes))


def method(baseline: str | None) -> str:
    return _tag("p", METHOD + ("the same run." if baseline is None else f"the run {baseline}."))


def page(sections: list[tuple[str, str]], version: str) -> bytes:
    """From each section's title, as text, and its body, as HTML."""
    links = "".join(
        f'<li><a href="#s{at}">{escape(title)}</a></li>' for at, (title, _) in enumerate(sections)
    )
    parts = [HEAD, f"<nav><ul>{links}</ul></nav>"]
    for at, (title, body) in enumerate(sections):
        parts += [_tag("h2", title, f' id="s{at}"'), body]
    parts.append(_tag("footer", f"Written by weir-report {version}."))
    return "\n".join([*parts, "</html>\n"]).encode(errors="replace")
