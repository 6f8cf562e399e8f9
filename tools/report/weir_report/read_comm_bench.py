"""Reads comm_bench's logs and CSV. It counts doubles, times round trips, and says GB for GiB."""

import re
from dataclasses import dataclass, field

from .labels import Line
from .numbers import Numbers
from .results import DOUBLE, GB_PER_GIB, Case, Point, Results, Run
from .sheet import Sheet, find_sheet, unprotect
from .source import Source

TOOL = "comm_bench"
OTHER_UNIT = re.compile(r"[(\[]\s*([uµμnm]?s(ec)?|[KM]i?B/s)\s*[)\]]|\b[KM]i?B/s")
PINGPONG = Case("pingpong")
PROGRAMS = {
    "cpu2cpu": (Case("pingpong", "host-host"), "mpi"),
    "cpu2gpu": (Case("pingpong", "host-gpu"), "mpi"),
    "cpu2cpu2gpu": (Case("pingpong", "host-gpu"), "mpi-staged"),
    "gpu2gpu": (Case("pingpong", "gpu-gpu"), "mpi"),
    "gpu2gpu_i": (Case("pingpong", "gpu-gpu"), "mpi-nonblocking"),
    "gpu2cpu2cpu2gpu": (Case("pingpong", "gpu-gpu"), "mpi-staged"),
    "cuda": (Case("copy", "host-gpu"), "memcpy"),
    "cuda_p2p": (Case("copy", "gpu-gpu"), "memcpy"),
    "reduce_cpu": (Case("reduce", "host-host"), "mpi"),
    "reduce_mix": (Case("reduce", "host-gpu"), "mpi"),
    "reduce_gpu": (Case("reduce", "gpu-gpu"), "mpi"),
    "reduce_nccl": (Case("allreduce", "gpu-gpu"), "nccl"),
}
REDUCE_ONE = ("reduce_cpu", "reduce_mix", "reduce_gpu")
COMMAND = re.compile(
    rf"(?:^|[\s/])(?P<program>{'|'.join(PROGRAMS)})(?:(?<=nccl)2\w*)?"
    r"(?:\s+(?P<doubles>\d+)\s+\d+|$)"
)
TIME = re.compile(
    r"TIME (?P<rank>\d+) : \S+ \(average (?P<mean>\S+) msec"
    r"(?:, min (?P<min>\S+) msec, max (?P<max>\S+) msec)?"
    r"(?:, (?:average )?(?P<rate>\S+) GByte/sec)?\)"
)
RESULT = re.compile(r"result:\s*(\d+)\.\d+(?:\s|$)")


@dataclass
class Timing:
    """One start of a program. Each rank of a reduction prints a time."""

    run: Run
    program: str
    doubles: int | None
    times: list[tuple[int, re.Match[str]]] = field(default_factory=list)

    def is_followed_by(self, time: re.Match[str]) -> bool:
        return any(earlier["rank"] == time["rank"] for _, earlier in self.times)


def _find_timings(source: Source, log: list[Line]) -> list[Timing]:
    timings = [Timing(Run(source.path.stem, source.path, TOOL), "", None)]
    for line, _, raw in log:
        text = raw.strip().strip('",;')
        last = timings[-1]
        if text.startswith("logname="):
            timings.append(Timing(Run(text.removeprefix("logname="), source.path, TOOL), "", None))
        elif time := TIME.search(text):
            if last.is_followed_by(time):
                timings.append(Timing(last.run, last.program, None))
            timings[-1].times.append((line, time))
        elif re.match(r"TIME \d+ :", text):
            raise source.error(line, "the TIME line is cut short or garbled")
        elif (result := RESULT.match(text)) and last.times and last.doubles is None:
            last.doubles = int(result[1])
        elif command := COMMAND.search(text):
            doubles = int(command["doubles"]) if command["doubles"] else None
            timings.append(Timing(last.run, command["program"], doubles))
    return [timing for timing in timings if timing.times]


def _point(numbers: Numbers, line: int, time: re.Match[str], size: int) -> Point:
    # Only the reductions print no minimum, and they are no round trips.
    scale = 500 if time["min"] else 1000
    mean, least, greatest = (
        numbers.real(line, "the time", time[key] or time["mean"]) * scale
        for key in ("mean", "min", "max")
    )
    if mean == 0:
        raise numbers.source.error(line, "the time is 0")
    point = Point.from_time(size, mean, (least, greatest) if time["min"] else None)
    if not time["rate"]:
        return point
    rate = numbers.real(line, "the bandwidth", time["rate"]) * GB_PER_GIB
    if abs(rate - point.gb_per_s) > 0.01 * rate + 1e-6:
        raise numbers.source.error(line, f"the bandwidth is not that of {size // DOUBLE} doubles")
    return Point(mean, rate, point.spread)


def read_comm_bench_log(
    source: Source, log: list[Line], results: Results, doubles: int | None
) -> bool:
    timings = _find_timings(source, log)
    numbers = Numbers(source, [], ".")
    for timing in timings:
        first_line, first = timing.times[0]
        count = doubles if timing.doubles is None else timing.doubles
        if count is None:
            raise source.error(first_line, "the log does not state the size: give --doubles")
        points = [_point(numbers, line, time, count * DOUBLE) for line, time in timing.times]
        case, mode = PROGRAMS.get(
            timing.program, (PINGPONG if first["min"] else Case("reduce"), "mpi")
        )
        results.add(timing.run, case, mode, count * DOUBLE, max(points, key=lambda point: point.us))
    reductions = [timing for timing in timings if timing.program in REDUCE_ONE]
    if reductions:
        text = "as published, comm_bench's MPI reductions take one double, whatever size is shown"
        results.notes.append(source.note(reductions[0].times[0][0], text))
    return bool(timings)


def _labels(sheet: Sheet) -> dict[int, str]:
    """By column. The form with one placement has its label on the line above the header."""
    if set(filter(None, sheet.keys)) == {"size", "gbps"}:
        title = next(filter(None, sheet.above[-1].cells)) if sheet.above else sheet.source.path.stem
        return {sheet.keys.index("gbps"): title}
    return {at: label for at, label in enumerate(sheet.header.cells) if sheet.keys[at] != "size"}


def read_comm_bench_csv(source: Source, results: Results) -> bool:
    sheet = find_sheet(source, lambda keys: "size" in keys and len(keys) > 1)
    if sheet is None:
        return False
    for label in _labels(sheet).values():
        if OTHER_UNIT.search(label):
            text = f"comm_bench's CSV has GiB/s, but the heading {label!r} names another unit"
            raise source.error(sheet.header.line, text)
    numbers = sheet.numbers(bool)
    sizes = {
        line: numbers.size(line, "Size", record.get("size", ""), DOUBLE)
        for line, record in sheet.records(["size"])
    }
    for column, label in _labels(sheet).items():
        run = Run(unprotect(label), source.path, TOOL, {"Read as": "doubles and GiB/s"})
        cells = {row.line: "".join(row.cells[column : column + 1]) for row in sheet.rows}
        filled = {line: cell for line, cell in cells.items() if cell}
        if filled and not (label and any(cell[0].isdigit() for cell in filled.values())):
            text = f"left out: column {column + 1} has no heading, or no figures"
            results.notes.append(source.note(sheet.header.line, text))
            continue
        for line, cell in filled.items():
            rate = numbers.real(line, label, cell) * GB_PER_GIB
            if sizes[line] and rate:
                results.add(run, PINGPONG, "mpi", sizes[line], Point.from_rate(sizes[line], rate))
            else:
                results.notes.append(source.note(line, f"left out: {label} is 0"))
    return True
