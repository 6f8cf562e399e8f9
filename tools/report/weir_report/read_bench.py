"""Reads the CSV of weir-bench."""

import re

from .numbers import Numbers, last_place
from .results import Case, Growth, Idle, Overlap, Point, Results, Run
from .sheet import find_sheet, unprotect
from .source import Source

REQUIRED = ["benchmark", "mode", "bytes", "median_us"]
NUMERIC = {"bytes", "median_us", "min_us", "max_us", "gb_per_s"}
OF_OVERLAP = {"compute_us", "together_us", "slowdown"}
OUTCOMES = ("ok", "deadline", "deadlock")
WITH_ITEMS = {"matching", "waiting", "setup"}
# The others involve all the ranks, so their number is part of what was measured.
IN_A_PAIR = {
    "pingpong",
    "pingpong-kernel",
    "bandwidth",
    "bibandwidth",
    "rate",
    "put",
    "get",
    "face",
    "overlap",
    "idle",
    "threads",
    *WITH_ITEMS,
}
IN_A_PROCESS = {"copy", "handover"}
FACTS = {
    "started": "Started",
    "host": "Host",
    "gpu": "GPU",
    "mps": "MPS",
    "cuda_driver": "CUDA driver",
    "mpi_version": "MPI",
    "thread_level": "Thread level",
    "weir_version": "Weir",
    "nccl_version": "NCCL",
    "settings": "Settings",
}


def _case(numbers: Numbers, line: int, record: dict[str, str]) -> Case:
    benchmark = record["benchmark"].lower()
    memory = "-".join(filter(None, (record.get("memory"), record.get("peer_memory"))))
    placement = [record.get("placement", "").lower()]
    if benchmark not in IN_A_PAIR | IN_A_PROCESS and record.get("ranks"):
        placement.append(f"{numbers.size(line, 'ranks', record['ranks'])} ranks")
    if record.get("rows"):
        placement.append(f"{numbers.size(line, 'rows', record['rows']):,} rows a rank")
    rewrite = record.get("rewrite", "").lower()
    if rewrite not in ("", "yes"):
        raise numbers.source.error(line, f"rewrite {rewrite!r} is not yes or empty")
    if rewrite:
        memory += ", rewritten"
    return Case(benchmark, memory.lower(), ", ".join(filter(None, placement)))


def _mode(record: dict[str, str]) -> str:
    """Named as the table's column is. Files with no gpu_memory measured only plain memory."""
    mode, kind = record["mode"].lower(), record.get("gpu_memory", "").lower()
    return mode if kind in ("", "plain") else f"{mode}/{kind}"


def _point(numbers: Numbers, line: int, record: dict[str, str], size: int) -> Point:
    """The columns repeat each other, which shows where a spreadsheet has moved a decimal mark."""
    median = numbers.decimal(line, "median_us", record["median_us"])
    us = float(median)
    if us == 0:
        raise numbers.source.error(line, "median_us is 0: was the column rounded?")
    spread = None
    if record.get("min_us") and record.get("max_us"):
        least, greatest = (numbers.real(line, key, record[key]) for key in ("min_us", "max_us"))
        if not least <= us * 1.01 or not us <= greatest * 1.01:
            cause = f"median_us {record['median_us']!r} is not between min_us and max_us"
            raise numbers.source.error(line, f"{cause}: was a decimal mark lost?")
        spread = (min(least, us), max(greatest, us))
    point = Point.from_time(size, us, spread)
    if record.get("gb_per_s"):
        rate = numbers.decimal(line, "gb_per_s", record["gb_per_s"])
        if abs(float(rate) - point.gb_per_s) > last_place(rate) + point.gb_per_s * (
            0.01 + last_place(median) / us
        ):
            cause = f"gb_per_s {record['gb_per_s']!r} is not bytes over median_us"
            raise numbers.source.error(line, f"{cause}: was a decimal mark lost?")
    return point


def _require(source: Source, line: int, record: dict[str, str], *keys: str) -> list[str]:
    for key in keys:
        if not record.get(key):
            raise source.error(line, f"the row has no {key}")
    return [record[key].lower() for key in keys]


def _overlap_times(numbers: Numbers, line: int, record: dict[str, str]) -> tuple[float, float]:
    keys = ("compute_us", "together_us")
    _require(numbers.source, line, record, *keys)
    alone, together = (numbers.decimal(line, key, record[key]) for key in keys)
    if not alone or not together:
        raise numbers.source.error(line, f"{keys[bool(alone)]} is 0: was the column rounded?")
    if record.get("slowdown"):
        stated = numbers.decimal(line, "slowdown", record["slowdown"])
        ratio = float(together / alone)
        rounding = sum(last_place(time) / float(time) for time in (alone, together))
        if abs(float(stated) - ratio) > last_place(stated) + ratio * (0.01 + rounding):
            cause = f"slowdown {record['slowdown']!r} is not together_us over compute_us"
            raise numbers.source.error(line, f"{cause}: was a decimal mark lost?")
    return float(alone), float(together)


def _add_row(
    numbers: Numbers, line: int, record: dict[str, str], run: Run, results: Results
) -> None:
    source = numbers.source
    size = numbers.size(line, "bytes", record["bytes"])
    point = _point(numbers, line, record, size)
    case, mode = _case(numbers, line, record), _mode(record)
    if case.benchmark == "idle":
        _require(source, line, record, "wait_ms")
        wait_ms = numbers.size(line, "wait_ms", record["wait_ms"])
        results.idles.append(Idle(run, case, mode, size, wait_ms, point))
    elif case.benchmark == "threads" or case.benchmark in WITH_ITEMS:
        keys = ["case", "items"] if case.benchmark in WITH_ITEMS else ["threads"]
        *name, text = _require(source, line, record, *keys)
        count = numbers.size(line, keys[-1], text)
        results.growths.append(Growth(run, case, mode, size, "".join(name), count, point))
    elif case.benchmark == "overlap":
        words = _require(source, line, record, "operation", "state", "compute", "outcome")
        operation, state, compute, outcome = words
        if outcome not in OUTCOMES:
            raise source.error(line, f"outcome {outcome!r} is not one of {', '.join(OUTCOMES)}")
        times = None if outcome == "deadlock" else _overlap_times(numbers, line, record)
        is_late = outcome == "deadline"
        results.overlaps.append(
            Overlap(run, case, mode, size, operation, state, compute, point.us, times, is_late)
        )
    else:
        offset = numbers.size(line, "offset", record.get("offset") or "0")
        results.add(run, case, mode, size, point, offset)


def _add_facts(run: Run, record: dict[str, str]) -> None:
    facts = dict(record)
    # A spreadsheet takes the version 13.0 for a number.
    if version := re.fullmatch(r"(\d+)(?:[.,](\d)0*)?", facts.get("cuda_driver", "")):
        facts["cuda_driver"] = ".".join(version.groups("0"))
    for key, name in FACTS.items():
        if facts.get(key):
            run.facts.setdefault(name, facts[key])


def read_bench(source: Source, results: Results) -> bool:
    sheet = find_sheet(source, lambda keys: len({*REQUIRED, *NUMERIC} & {*keys}) >= 3)
    if sheet is None:
        return False
    numbers = sheet.numbers((NUMERIC | OF_OVERLAP).__contains__)
    needed = [key for key in sheet.keys if key in NUMERIC or key in ("label", "placement")]
    runs: dict[tuple[str, ...], Run] = {}
    for line, record in sheet.records(REQUIRED):
        for key in REQUIRED + needed:
            if key not in record or (key in REQUIRED and not record[key]):
                raise source.error(line, f"the row has no {key}")
        label = unprotect(record.get("label", "")) or source.path.stem
        run = runs.setdefault(
            (label, record.get("started", "")), Run(label, source.path, "weir-bench")
        )
        _add_facts(run, record)
        _add_row(numbers, line, record, run, results)
    return True
