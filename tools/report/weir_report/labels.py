"""A job's log, without the labels by which a launcher tells which rank wrote a line."""

import re
from typing import NamedTuple

from .source import Source

COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
STAMP = r"(?:\[?[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ [\d:]{8} \d{4}\]?(?:<std[a-z]+>: )?)?"
# [1,0]<stdout>: and [job@1,0][host:pid]<stdout>:
OPEN_MPI = re.compile(rf"{STAMP}(?P<writer>(?:\[[\w@.,:-]+\]){{1,2}}<std[a-z]+>):")
# NCCL's own log has its GPU in this form.
HYDRA = re.compile(r"(?P<writer>\[\d+\])(?: |$)(?!NCCL [A-Z])")
# "0:" from srun and Flux, "P1 0:" from a heterogeneous srun, "HOST 0:" from PALS, and from jsrun
# "STEP: 0:", with or without a host.
COLONS = re.compile(
    r" *(?P<writer>(?:\d+: )?(?:(?P<host>[A-Za-z][\w.-]*):? +)?\d+):(?: |$)",
)


class Line(NamedTuple):
    number: int
    writer: str  # empty where the line has no label
    text: str


def _pieces(text: str, hosts: re.Pattern[str]) -> list[tuple[str, str]]:
    """Each writer and its text. Some launchers label each write, even in the middle of a line."""
    for form in (OPEN_MPI, HYDRA, hosts):
        if form.match(text):
            parts = form.split(text)
            if form is OPEN_MPI:  # only version 5 adds a space, and it labels whole lines
                parts[2] = parts[2].removeprefix(" ")
            return list(zip(parts[1::2], parts[2::2], strict=True))
    label = COLONS.match(text)
    return [(label["writer"], text[label.end() :]) if label else ("", text)]


def read_log(source: Source) -> list[Line]:
    """In the order in which the lines ended. Each has the number at which it began."""
    lines = [(number, COLOUR.sub("", text)) for number, text in source.lines()]
    labels = (COLONS.match(text) for _, text in lines)
    names = {re.escape(label["host"]) for label in labels if label and label["host"]}
    hosts = re.compile(rf"((?:{'|'.join(names) or '(?!)'}) \d+): ")
    log: list[Line] = []
    begun: dict[str, Line] = {}
    for number, text in lines:
        for writer, piece in _pieces(text, hosts):
            start = begun.get(writer, Line(number, writer, ""))
            begun[writer] = start._replace(text=start.text + piece)
        log.append(begun.pop(writer))
    return log + list(begun.values())


def without_labels(source: Source, log: list[Line]) -> Source:
    """For CSV that a rank has printed. A label on only some lines is part of a cell."""
    if any(line.text and not line.writer for line in log):
        return source
    return Source(source.path, "\n".join(line.text for line in log))


def by_writer(log: list[Line], title: re.Pattern[str]) -> list[list[Line]]:
    """A line without a label goes to the writer of the latest title."""
    parts: dict[str, list[Line]] = {}
    latest = ""
    for line in log:
        if title.search(line.text):
            latest = line.writer
        parts.setdefault(line.writer or latest, []).append(line)
    return list(parts.values())
