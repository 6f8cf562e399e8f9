"""Puts the report's files together, in memory."""

import sys
from types import ModuleType

from . import page
from .cliff_tables import cliffs_csv, cliffs_table
from .cliffs import find_cliffs
from .compare import make_groups, name_runs_apart
from .growth_table import growth_table
from .late_ranks import waits_table
from .results import Case, Results
from .source import ReportError
from .waiting import by_case
from .waiting_tables import idle_table, overlap_tables
from .words import FileNames
from .write_comm_bench import comm_bench_files

PAGE = "report.html"


def _load_plots() -> ModuleType:
    """Only on demand: matplotlib is slow to load, and may be missing."""
    try:
        from . import plots
    except ModuleNotFoundError as error:
        cure = f"run '{sys.executable} -m pip install matplotlib', or give --no-plots"
        raise ReportError(f"plots need {error.name}: {cure}") from None
    return plots


def report_files(
    results: Results, baseline: str | None, has_plots: bool, version: str
) -> dict[str, bytes]:
    name_runs_apart(results.runs)
    name_runs_apart([profile.run for profile in results.profiles])
    files = comm_bench_files(results.series)
    names = FileNames()
    sections = []
    if results.runs:
        sections.append(("Runs", page.runs_table(results.runs) + page.method(baseline)))
    if results.notes:
        sections.append(("Notes", page.notes_list(results.notes)))
    if (cliffs := find_cliffs(results.series)) is not None:
        sections.append(("Cliffs", cliffs_table(cliffs)))
        files["cliffs.csv"] = cliffs_csv(cliffs)

    def add_section(case: Case, plots: dict[str, page.Plot], tables: str) -> None:
        files.update({names.make(f"{kind}-{case}", ".png"): p.png for kind, p in plots.items()})
        sections.append((str(case), page.images(plots.values()) + tables))

    for group in make_groups(results, baseline):
        plots = _load_plots().group_plots(group, baseline) if has_plots else {}
        add_section(group.case, plots, page.figures_table(group))
    for case, overlaps in by_case(results.overlaps).items():
        plots = _load_plots().overlap_plots(case, overlaps) if has_plots else {}
        add_section(case, plots, overlap_tables(overlaps))
    for case, idles in by_case(results.idles).items():
        plots = _load_plots().idle_plots(case, idles) if has_plots else {}
        add_section(case, plots, idle_table(idles))
    for case, growths in by_case(results.growths).items():
        add_section(case, {}, growth_table(growths))
    for profile in results.profiles:
        maps = [_load_plots().traffic_plot(profile)] if has_plots and profile.traffic else []
        files |= {names.make(f"traffic-{profile.run.name}", ".png"): plot.png for plot in maps}
        body = page.operations_table(profile) + waits_table(profile)
        body += page.images(maps) + page.traffic_table(profile)
        sections.append((f"Profile: {profile.run.name}", body))
    return files | {PAGE: page.page(sections, version)}
