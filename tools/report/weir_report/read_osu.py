"""Reads what the OSU micro-benchmarks print: one test or many, among a job's other output."""

import re
from dataclasses import dataclass, field

from .labels import Line, by_writer
from .numbers import Numbers
from .results import Case, Point, Results, Run
from .source import Source

TITLE = re.compile(r"#\s*OSU\s+(?P<title>.+?)\s+Test(?:\s+v(?P<version>[\w.-]+))?")
LIBRARY = re.compile(r"(?P<library>MPI|NCCL|RCCL|OpenSHMEM|UPC\S*)(?P<gpu>-CUDA|-ROCM|-OPENACC)?")
BUFFERS = re.compile(r"Send Buffer on (\w+).*Receive Buffer on (\w+)")
# Before OSU 7, the header of the non-blocking barrier has no #.
HEADER = re.compile(r"(?:#|(?=Overall))\s*(?P<size>Size)?[\w\s.\"(,;]*?(?P<unit>\(us\)|MB/s)")
OWN_COMMENT = re.compile(r"#\s*(Size|Datatype|Avg|Overall)\b")
MEMORY = {"HOST": "host", "DEVICE": "gpu"}
# weir-bench's names for the same measurements. Its reduce-scatter counts one rank's block.
BENCHMARKS = {
    "latency": "pingpong",
    "bi-directional-bandwidth": "bibandwidth",
    "all-to-all-personalized-exchange": "alltoall",
    "all-to-allv-personalized-exchange": "alltoallv",
    "reduce-scatter": "reduce-scatter-by-whole-size",
}


@dataclass
class Table:
    line: int
    benchmark: str
    mode: str
    memory: str
    header: re.Match[str] | None = None
    has_ended: bool = False
    rows: list[tuple[int, list[str]]] = field(default_factory=list)


def _figure_column(header: str) -> int:
    """The size is column 0. A non-blocking test's first figure includes a computation."""
    before, pure, _ = header.partition("Pure Comm")
    return 1 + before.count("(us)") if pure else 1


def _start_table(line: int, title: str) -> Table:
    library = LIBRARY.match(title)
    words = re.findall(r"[a-z0-9]+", LIBRARY.sub("", title, 1).replace("-CUDA", "").lower())
    name = "-".join(words).removesuffix("-latency")
    mode = library["library"].lower() if library else "osu"
    memory = "gpu-gpu" if re.search("-CUDA|-ROCM|-OPENACC", title) else "host-host"
    return Table(line, BENCHMARKS.get(name, name), mode, memory)


def _find_tables(lines: list[Line], run: Run) -> list[Table]:
    tables: list[Table] = []
    for line, _, raw in lines:
        text = raw.strip().lstrip('"')
        if title := TITLE.match(text):
            tables.append(_start_table(line, title["title"]))
            if title["version"]:
                run.facts["OSU"] = title["version"]
        elif not tables or tables[-1].has_ended:
            continue
        elif tables[-1].rows and text.startswith("#") and not OWN_COMMENT.match(text):
            tables[-1].has_ended = True
        elif buffers := BUFFERS.search(text):
            tables[-1].memory = "-".join(MEMORY.get(end, end.lower()) for end in buffers.groups())
        elif header := HEADER.match(text):
            tables[-1].header = header
        elif tables[-1].header and text[:1].isdigit():
            cells = text.split(next((gap for gap in ";," if gap in tables[-1].header.string), None))
            tables[-1].rows.append((line, [cell.strip(' "') for cell in cells]))
    return tables


def _add_rows(table: Table, numbers: Numbers, run: Run, results: Results) -> None:
    source = numbers.source
    if table.header is None or not table.rows:
        results.notes.append(source.note(table.line, "left out: found no times or bandwidths"))
        return
    column = _figure_column(table.header.string)
    for line, row in table.rows:
        cells = row if table.header["size"] else ["0", *row]
        if not re.fullmatch(r"[\d.,+eE]+", cells[0]) or not "".join(cells[column:])[:1].isdigit():
            results.notes.append(source.note(line, "left out: not a size and a figure"))
            continue
        if any(re.search("[a-z]{3}", cell) and cell not in ("Pass", "Fail") for cell in cells[2:]):
            results.notes.append(source.note(line, "left out: it has words after the figure"))
            continue
        size = numbers.size(line, "the size", cells[0])
        figure = numbers.real(line, "the figure", cells[column])
        is_time = table.header["unit"] == "(us)"
        if "Fail" in cells:
            results.notes.append(source.note(line, "left out: the data failed validation"))
        elif figure == 0 or not (is_time or size):
            results.notes.append(source.note(line, "left out: the figure is 0"))
        else:
            point = (
                Point.from_time(size, figure) if is_time else Point.from_rate(size, figure / 1000)
            )
            results.add(run, Case(table.benchmark, table.memory), table.mode, size, point)


def read_osu(source: Source, log: list[Line], results: Results) -> bool:
    run = Run(source.path.stem, source.path, "OSU")
    tables = [table for lines in by_writer(log, TITLE) for table in _find_tables(lines, run)]
    cells = (cell for table in tables for _, row in table.rows for cell in row)
    numbers = Numbers(source, cells, ".")
    for table in tables:
        _add_rows(table, numbers, run, results)
    return bool(tables)
