"""Reads what nccl-tests print, in their forms since 2017: one test or many, among other output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from .labels import Line, by_writer
from .numbers import Numbers
from .results import Case, Point, Results, Run
from .source import Source


class Collective(NamedTuple):
    """weir-bench's name for a test, and what its rows show."""

    benchmark: str
    has_operation: bool = False
    has_root: bool = False
    has_blocks: bool = False  # the size is that of all ranks' blocks, and the count one rank's
    works_in_place: bool = True


COLLECTIVES = {
    "all_gather": Collective("allgather", has_blocks=True),
    "all_reduce": Collective("allreduce", has_operation=True),
    "alltoall": Collective("alltoall", has_blocks=True, works_in_place=False),
    "alltoallv": Collective("alltoallv", has_blocks=True, works_in_place=False),
    "broadcast": Collective("broadcast", has_root=True),
    "gather": Collective("gather", has_root=True, has_blocks=True),
    "hypercube": Collective("hypercube", has_blocks=True),
    "reduce": Collective("reduce", has_operation=True, has_root=True),
    "reduce_scatter": Collective("reduce-scatter", has_operation=True, has_blocks=True),
    "scatter": Collective("scatter", has_root=True, has_blocks=True),
    "sendrecv": Collective("sendrecv", has_operation=True, works_in_place=False),
}
# Their rows look like those of all_gather and alltoall, so they must be named.
VARIANTS = ("alltoallv", "hypercube")
TYPE_BYTES = {
    **dict.fromkeys(("int8", "uint8", "char", "f8e4m3", "f8e5m2"), 1),
    **dict.fromkeys(("half", "bfloat16"), 2),
    **dict.fromkeys(("int32", "uint32", "int", "float"), 4),
    **dict.fromkeys(("int64", "uint64", "double"), 8),
}
HEADER = (
    r"#\s*(?:size\s+count|(?P<milliseconds>bytes\s+N))\s+type\s(?:.*?\s)??"
    r"(?P<figures>(?:cpu)?time\s+algbw\s+busbw\s+\S.*)"
)
START = re.compile(
    rf"#\s*(?:nccl-tests version|Collective test starting|nThread|Using dev)|{HEADER}"
)
PROGRAM = re.compile(rf"(?<![\w-])({'|'.join(COLLECTIVES)})_perf")
RANK = re.compile(
    r"#\s*Rank\s+(?P<rank>\d{1,9})(?P<group>\s+Group\s+\d+)?\s.*?\bon\s+(?P<host>\S+)\s+device"
    r".*?\]\s*(?P<gpu>.*)"
)
ROW = re.compile(rf"(\d\S*)\s+(\d\S*)\s+({'|'.join(TYPE_BYTES)})(?:\s+([a-z]+)\b)?(.*)")
DEBUG = r":\d+:\d+ (?:\[\d+\] )?(?:\S+:\d+ )?NCCL [A-Z]+\b.*"


@dataclass
class Row:
    line: int
    size: int
    block: int
    operation: str  # empty where the test has none
    root: int  # -1 likewise
    variant: str  # how the type, operation and root differ from weir-bench's
    halves: list[dict[str, str]]  # the cells out of place and in place, by heading


@dataclass
class Table:
    """One start of a program."""

    line: int = 0
    header: re.Match[str] | None = None
    ranks: list[re.Match[str]] = field(default_factory=list)
    is_graph: bool = False
    has_failed: bool = False
    rows: list[tuple[int, re.Match[str]]] = field(default_factory=list)

    @cached_property
    def placement(self) -> str:
        """By the highest rank, as people shorten the list. Each group is a communicator."""
        if not self.ranks:
            return ""
        groups = len({rank["group"] for rank in self.ranks})
        return f"{(1 + max(int(rank['rank']) for rank in self.ranks)) // groups} ranks"


def _without_debug(lines: list[Line]) -> Iterator[tuple[int, str]]:
    """A row is printed in parts, and NCCL_DEBUG's lines come between them."""
    hosts = {re.escape(rank["host"]) for line in lines if (rank := RANK.search(line.text))}
    debug = re.compile(rf"(?:{'|'.join(hosts)}){DEBUG}" if hosts else rf"[A-Za-z][\w.-]*{DEBUG}")
    begun: list[Line] = []
    for line in lines:
        text, found = debug.subn("", line.text) if " NCCL " in line.text else (line.text, 0)
        if found and not text.strip():
            continue
        begun.append(line._replace(text=text))
        if not found or not ROW.match(begun[0].text.strip()):
            yield begun[0].number, "".join(part.text for part in begun).strip()
            begun = []
    yield from ((part.number, part.text.strip()) for part in begun[:1])


def _find_tables(lines: list[Line], run: Run) -> list[Table]:
    tables = [Table()]
    for line, text in _without_debug(lines):
        if START.match(text) and (tables[-1].header or "nThread" in text):
            tables.append(Table())
        table = tables[-1]
        if header := re.match(HEADER, text):
            table.line, table.header = line, header
        elif rank := RANK.match(text):
            table.ranks.append(rank)
            run.facts.setdefault("GPU", rank["gpu"])
        elif row := ROW.fullmatch(text):
            table.rows.append((line, row))
        elif version := re.search(r"nccl-library=(\d+)(\d\d)(\d\d)\b", text):
            run.facts["NCCL"] = ".".join(str(int(part)) for part in version.groups())
        table.is_graph |= bool(re.search(r"nThread.* graph: [1-9]", text))
        table.has_failed |= bool(re.search(r"Out of bounds values.*FAILED", text))
    return tables


def _read_rows(
    table: Table, header: re.Match[str], numbers: Numbers, results: Results
) -> Iterator[Row]:
    words = header["figures"].split()
    width = words.index("time", 1) if "time" in words[1:] else len(words)
    headings = words[: 2 * width]
    for line, row in table.rows:
        size, count, kind, operation, rest = row.groups("")
        cells = rest.split()
        root = cells.pop(0) if cells and "root" in header.string else "-1"
        figures = "".join(cells[: len(headings)]).replace("N/A", "")
        if len(cells) < len(headings) or re.search("[a-z]{3}", figures) or len(root) > len("65535"):
            results.notes.append(numbers.source.note(line, "left out: the row is cut or garbled"))
            continue
        operation = operation.replace("none", "")
        number = -1 if root == "-1" else numbers.size(line, "the root", root)
        unusual = [word for word in (kind, operation) if word not in ("", "float", "sum")]
        yield Row(
            line,
            numbers.size(line, "the size", size),
            numbers.size(line, "the count", count) * TYPE_BYTES[kind],
            operation,
            number,
            "".join(f"/{word}" for word in unusual + [f"root {number}"] * (number > 0)),
            [
                dict(zip(headings, cells[at : at + width], strict=False))
                for at in range(0, len(headings), width)
            ],
        )


def _could_print(collective: Collective, row: Row, numbers: Numbers) -> bool:
    """Before 2022, sendrecv showed no operation. Only a test that works in place checks that."""
    checks = [list(half.values())[3] != "N/A" for half in row.halves]
    rate, bus_rate = (numbers.real(row.line, key, row.halves[0][key]) for key in ("algbw", "busbw"))
    return (
        (collective.has_operation == bool(row.operation) or collective.benchmark == "sendrecv")
        and collective.has_root == (row.root >= 0)
        and collective.has_blocks == (row.size > row.block)
        and (not checks[0] or checks[-1] == collective.works_in_place)
        and (bus_rate <= rate or collective.benchmark == "allreduce")
    )


def _tell_collective(above: list[str], row: Row, numbers: Numbers, given: str | None) -> str:
    """Only a title is sure. A log may list commands long before they run."""
    titles = [line for line in above if "Collective test starting" in line]
    if titles and (title := PROGRAM.search(titles[-1])):
        return title[1]
    names = [name for name, one in COLLECTIVES.items() if _could_print(one, row, numbers)]
    commands: set[str] = {name for line in above for name in PROGRAM.findall(line) if name in names}
    stem = re.sub("[-_ ]", "", numbers.source.path.stem.lower())
    in_stem = [name for name in names if name.replace("_", "") in stem]
    usual = [name for name in names if name not in VARIANTS]
    if len(commands) == 1:
        return commands.pop()
    if given and (given in names or not names):
        return given
    if in_stem and all(name in in_stem[-1] for name in in_stem):
        return in_stem[-1]
    if len(usual) == 1:
        return usual[0]
    choices = " or ".join(usual) or "NAME"
    cause = f"the log does not state its collective: give --collective {choices}"
    raise numbers.source.error(row.line, cause)


def _add_row(
    table: Table, row: Row, collective: Collective, numbers: Numbers, run: Run, results: Results
) -> None:
    case = Case(collective.benchmark, "gpu-gpu", table.placement)
    mode = ("nccl-graph" if table.is_graph else "nccl") + row.variant
    scale = 1000 if table.header and table.header["milliseconds"] else 1
    places = ("", "/in-place") if collective.works_in_place else ("",)
    for place, half in zip(places, row.halves, strict=False):
        us = numbers.real(row.line, "the time", half["time"]) * scale
        wrong = half.get("#wrong", "N/A")
        if wrong != "N/A" and numbers.real(row.line, "#wrong", wrong):
            results.notes.append(
                numbers.source.note(row.line, "left out: the data failed validation")
            )
        elif us == 0:
            results.notes.append(numbers.source.note(row.line, "left out: the time is 0"))
        else:
            results.add(run, case, mode + place, row.block, Point.from_time(row.block, us))


def _lines_above(table: Table, tables: list[Table], log: list[Line]) -> list[str]:
    """Since the table before, and without that one's closing line."""
    ends = (one.rows[-1][0] for one in tables if one.rows)
    since = max((end for end in ends if end < table.line), default=0)
    return [text for line, _, text in log if since < line < table.line and "concluded" not in text]


def read_nccl_tests(source: Source, log: list[Line], results: Results, given: str | None) -> bool:
    run = Run(source.path.stem, source.path, "nccl-tests")
    tables = [table for lines in by_writer(log, START) for table in _find_tables(lines, run)]
    cells = (cell for table in tables for _, row in table.rows for cell in row[5].split())
    numbers = Numbers(source, cells, ".")
    for table in tables:
        if (header := table.header) is None:
            continue
        if "cputime" in header["figures"]:
            results.notes.append(source.note(table.line, "left out: these are the CPU's times"))
        elif table.has_failed and "#wrong" not in header["figures"]:
            results.notes.append(source.note(table.line, "left out: the data failed validation"))
        elif rows := [row for row in _read_rows(table, header, numbers, results) if row.block]:
            name = _tell_collective(_lines_above(table, tables, log), rows[-1], numbers, given)
            for row in rows:
                _add_row(table, row, COLLECTIVES[name], numbers, run, results)
    return any(table.header for table in tables)
