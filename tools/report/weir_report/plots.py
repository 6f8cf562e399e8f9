"""Draws the plots, as PNG."""

import io
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from .compare import Group
from .page import Plot
from .results import Case, Idle, Overlap, Point, Profile, Series
from .waiting import idle_lines, share_lines, slowdown_lines
from .words import size_text

COLOURS = [
    "#555555",
    "#d55e00",
    "#0072b2",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#7b3294",
    "#8c564b",
    "#999933",
]
MARKERS = "os^Dv<P"
LABEL_MAX = 60
SIZE_TICKS = 8
CELLS_MAX = 256


@dataclass(frozen=True)
class Curve:
    name: str
    values: dict[int, float]
    spreads: dict[int, tuple[float, float]]
    colour: str
    marker: str
    is_dashed: bool


def _literal(text: str, most: int = LABEL_MAX) -> str:
    """matplotlib would read $ as mathematics, and hide a label that begins with an underscore."""
    text = " ".join(text.split())
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    return "\u200b" + text.replace("$", r"\$")


def _render(title: str, draw: Callable[[Figure, Axes], None], height: float, below: float) -> Plot:
    """`height` is that of the axes and `below` the room under them, in inches."""
    with matplotlib.style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        whole = below + height + 0.4
        figure = Figure(figsize=(6.6, whole))
        axes = figure.add_axes((0.13, below / whole, 0.83, height / whole))
        axes.set_title(_literal(title, 64), loc="left", fontsize=11)
        draw(figure, axes)
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=130, metadata={"Software": None})
    return Plot(title, png.getvalue())


def _set_size_axis(axes: Axes, sizes: list[int]) -> None:
    first, last = math.floor(math.log2(min(sizes))), math.ceil(math.log2(max(sizes)))
    step = max(1, math.ceil((last - first) / (SIZE_TICKS - 1)))
    axes.set_xscale("log")
    axes.set_xlim(2 ** (first - 0.5), 2 ** (last + 0.5))
    axes.xaxis.set_major_locator(FixedLocator([2**power for power in range(first, last + 1, step)]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: size_text(size)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("Message size")


def _set_log_axis(axes: Axes, label: str) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high / low < 4:
        axes.set_ylim(low / 1.6, high * 1.6)
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high / low > 200 else (1, 2, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}"))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set_ylabel(label)


def _set_wait_axis(axes: Axes, waits: list[int]) -> None:
    """Linear up to 1, so that it has a place for no wait."""
    axes.set_xscale("symlog", linthresh=1, linscale=0.6)
    axes.set_xlim(-0.2, max(1, *waits) * 1.4)
    axes.xaxis.set_major_locator(FixedLocator(sorted(set(waits))))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda wait, _: f"{wait:,.0f}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("Milliseconds of waiting")


def _set_percent_axis(axes: Axes, label: str) -> None:
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 0), max(high, 100))
    axes.set_ylabel(label)


def _plot_curves(
    title: str,
    label: str,
    curves: list[Curve],
    level: float | None = None,
    set_x: Callable[[Axes, list[int]], None] = _set_size_axis,
    set_y: Callable[[Axes, str], None] = _set_log_axis,
) -> Plot:
    columns = max(1, min(4, 66 // (max(len(curve.name) for curve in curves) + 8)))

    def draw(_: Figure, axes: Axes) -> None:
        for curve in curves:
            sizes = sorted(curve.values)
            axes.plot(
                sizes,
                [curve.values[size] for size in sizes],
                "--" if curve.is_dashed else "-",
                color=curve.colour,
                marker=curve.marker,
                markersize=4.5,
                label=_literal(curve.name),
            )
            if curve.spreads:
                least, greatest = zip(*curve.spreads.values(), strict=True)
                axes.vlines(list(curve.spreads), least, greatest, color=curve.colour, alpha=0.45)
        if level:
            axes.axhline(level, color="black", linewidth=0.8)
        set_x(axes, [size for curve in curves for size in curve.values])
        set_y(axes, label)
        axes.grid(color="#e4e4e4")
        axes.set_axisbelow(True)
        axes.legend(loc="upper left", bbox_to_anchor=(-0.08, -0.15), ncol=columns, frameon=False)

    return _render(title, draw, 3.3, 0.75 + 0.22 * math.ceil(len(curves) / columns))


def group_plots(group: Group, baseline: str | None) -> dict[str, Plot]:
    """By kind. A log axis has no place for empty messages, so only the tables show them."""
    order = list(group.names)

    def curves(values: dict[Series, dict[int, float]], shows_spread: bool = False) -> list[Curve]:
        found = []
        for series, by_size in values.items():
            shown = {size: value for size, value in by_size.items() if size and value}
            points = series.points.items() if shows_spread else ()
            spreads = {size: p.spread for size, p in points if size and p.spread and p.spread[0]}
            at = group.styles[series]
            colour, marker = COLOURS[at % len(COLOURS)], MARKERS[at % len(MARKERS)]
            is_dashed = series.is_plain and not all(other.is_plain for other in order)
            found.append(Curve(group.names[series], shown, spreads, colour, marker, is_dashed))
        return [curve for curve in found if curve.values]

    def measure(of: Callable[[Point], float]) -> dict[Series, dict[int, float]]:
        return {one: {size: of(point) for size, point in one.points.items()} for one in order}

    copies = any(series.mode.startswith("memcpy") for series in order)
    peer = baseline or ("memcpy" if copies else "MPI")
    plots = {}
    if latency := curves(measure(lambda point: point.us), shows_spread=True):
        plots["latency"] = _plot_curves(f"Latency: {group.case}", "Microseconds", latency)
    if bandwidth := curves(measure(lambda point: point.gb_per_s)):
        plots["bandwidth"] = _plot_curves(f"Bandwidth: {group.case}", "GB/s", bandwidth)
    if group.case.benchmark == "rate" and (rate := curves(measure(lambda point: 1 / point.us))):
        plots["rate"] = _plot_curves(f"Rate: {group.case}", "Million messages a second", rate)
    if speedup := curves(group.speedups):
        title = f"Speed-up over {peer}: {group.case}"
        plots["speedup"] = _plot_curves(title, "Times as fast", speedup, level=1)
    return plots


def _curve(at: int, name: str, values: dict[int, float]) -> Curve:
    return Curve(name, values, {}, COLOURS[at % len(COLOURS)], MARKERS[at % len(MARKERS)], False)


def _overlap_curves(lines: dict[str, list[Overlap]], scale: int = 1) -> list[Curve]:
    figures = (
        {row.size: scale * row.figure for row in rows if row.size and row.figure is not None}
        for rows in lines.values()
    )
    curves = map(_curve, range(len(lines)), lines, figures)
    return [curve for curve in curves if curve.values]


def overlap_plots(case: Case, rows: list[Overlap]) -> dict[str, Plot]:
    """By kind: one for each computation and state, and one for the hidden share."""
    panels: dict[tuple[str, str], dict[str, list[Overlap]]] = {}
    lines = slowdown_lines(rows)
    for name, members in lines.items():
        for row in members:
            label = f"{name}: {row.operation}" if len(lines) > 1 else row.operation
            panels.setdefault((row.compute, row.state), {}).setdefault(label, []).append(row)
    plots = {}
    for (compute, state), panel in panels.items():
        if curves := _overlap_curves(panel):
            title = f"{compute}, {state}: {case}"
            plot = _plot_curves(title, "Slowdown: times as long as alone", curves, level=1)
            plots[f"slowdown-{compute}-{state}"] = plot
    if curves := _overlap_curves(share_lines(rows), 100):
        title, label = f"Hidden share: {case}", "Percent of the exchange"
        plots["hidden"] = _plot_curves(title, label, curves, set_y=_set_percent_axis)
    return plots


def idle_plots(case: Case, rows: list[Idle]) -> dict[str, Plot]:
    """By kind: one for each size."""
    plots = {}
    lines = idle_lines(rows)
    for size in sorted({row.size for row in rows}):
        curves = []
        for at, (name, members) in enumerate(lines.items()):
            if points := {row.wait_ms: row.point for row in members if row.size == size}:
                curve = _curve(at, name, {wait: point.us for wait, point in points.items()})
                spreads = {wait: p.spread for wait, p in points.items() if p.spread and p.spread[0]}
                curves.append(replace(curve, spreads=spreads))
        title = f"Latency of {size_text(size)}: {case}"
        plot = _plot_curves(title, "Microseconds", curves, set_x=_set_wait_axis)
        plots[f"latency-{size_text(size)}"] = plot
    return plots


def traffic_plot(profile: Profile) -> Plot:
    """Where there would be more ranks than pixels, a cell adds up a block of them."""
    block = math.ceil(profile.ranks / CELLS_MAX)
    count = math.ceil(profile.ranks / block)
    cells = [[0.0] * count for _ in range(count)]
    for (sender, receiver), tally in profile.traffic.items():
        cells[sender // block][receiver // block] += tally.size
    filled = [cell for row in cells for cell in row if cell] or [1]
    first, last = math.ceil(math.log2(min(filled))) - 1, math.floor(math.log2(max(filled))) + 1

    def draw(figure: Figure, axes: Axes) -> None:
        end = count * block - 0.5
        scale = LogNorm(2.0**first, 2.0**last)
        image = axes.imshow(
            cells, "viridis_r", scale, extent=(-0.5, end, end, -0.5), interpolation="nearest"
        )
        axes.set(xlabel="Receiver", ylabel="Sender")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        powers = range(max(first, 0), last + 1, math.ceil((last - first) / SIZE_TICKS))
        unit = "Bytes sent" if block == 1 else f"Bytes sent, in blocks of {block} ranks"
        bar = figure.colorbar(image, ax=axes, label=f"{unit}; white is none")
        bar.set_ticks([2.0**power for power in powers], labels=[size_text(2**p) for p in powers])
        bar.minorticks_off()

    return _render(f"Traffic: {profile.run.name}", draw, 4.3, 0.6)
