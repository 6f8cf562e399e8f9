"""Writes bandwidths in comm_bench's two forms, with its units: doubles, and GiB/s."""

from decimal import Decimal

from .compare import short_names
from .results import DOUBLE, GB_PER_GIB, Series
from .sheet import protect, write_csv
from .words import FileNames


def _rows(columns: list[Series]) -> list[list[str]]:
    def cell(series: Series, size: int) -> str:
        point = series.points.get(size)
        return f"{point.gb_per_s / GB_PER_GIB:f}" if point else ""

    sizes = sorted({size for series in columns for size in series.points if size})
    return [[str(Decimal(size) / DOUBLE), *(cell(one, size) for one in columns)] for size in sizes]


def comm_bench_files(every_series: list[Series]) -> dict[str, bytes]:
    parts = {
        one: [one.run.name, one.case.benchmark, one.case.memory, one.case.placement, one.mode]
        for one in every_series
        if any(one.points)
    }
    if not parts:
        return {}
    labels = short_names(parts, " ", 0)
    files = {
        "commbench.csv": write_csv([["Size", *map(protect, labels.values())], *_rows([*labels])])
    }
    names = FileNames()
    for series, label in labels.items():
        rows = [[protect(label)], ["Size", "GBps"], *_rows([series])]
        files[names.make(f"data-{label}", ".csv")] = write_csv(rows)
    return files
