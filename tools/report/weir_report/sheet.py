"""CSV files, also after a spreadsheet has saved them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .numbers import Numbers
from .source import Source

DELIMITERS = ",;\t|"
NOT_TEXT = re.compile(r"[=+\-@.0-9\s']")


def protect(label: str) -> str:
    """An apostrophe keeps a spreadsheet from taking a label for a formula, a number or a date."""
    return f"'{label}" if NOT_TEXT.match(label) else label


def unprotect(cell: str) -> str:
    return cell.removeprefix("'")


def write_csv(rows: list[list[str]]) -> bytes:
    text = io.StringIO()
    for row in rows:
        # Where a spreadsheet splits at semicolons, a formula could follow one.
        is_risky = any(mark in cell for cell in row for mark in ";\t\r")
        csv.writer(
            text, lineterminator="\n", quoting=csv.QUOTE_ALL if is_risky else csv.QUOTE_MINIMAL
        ).writerow(row)
    return text.getvalue().encode()


def key_of(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.lower())


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    source: Source
    delimiter: str
    above: list[Row]
    header: Row
    rows: list[Row]

    @property
    def keys(self) -> list[str]:
        return [key_of(cell) for cell in self.header.cells]

    def records(self, required: list[str]) -> list[tuple[int, dict[str, str]]]:
        """Each row's line and its cells by column. A row that ends early lacks the last keys."""
        keys = self.keys
        for key in required:
            if keys.count(key) != 1:
                cause = f"the header needs one column {key}, and has {keys.count(key)}"
                raise self.source.error(self.header.line, cause)
        return [(row.line, dict(zip(keys, row.cells, strict=False))) for row in self.rows]

    def numbers(self, is_numeric: Callable[[str], bool]) -> Numbers:
        columns = {column for column, key in enumerate(self.keys) if is_numeric(key)}
        cells = (cell for row in self.rows for at, cell in enumerate(row.cells) if at in columns)
        return Numbers(self.source, cells, "." if self.delimiter == "," else None)


def _rows(source: Source, delimiter: str, first_line: int, strict: bool) -> Iterator[Row]:
    """Those that are not empty."""
    lines = itertools.islice(io.StringIO(source.text, newline=""), first_line - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(line, stripped)
            line = first_line + reader.line_num
    except csv.Error as error:
        if strict:
            raise source.error(line, f"a quote is not closed, or is misplaced: {error}") from None


def _body(source: Source, delimiter: str, header: Row) -> Iterator[Row]:
    for row in _rows(source, delimiter, header.line, strict=True):
        # Files that were joined repeat their header.
        if row.cells == header.cells or row.cells[0].startswith("#"):
            continue
        if any(row.cells[len(header.cells) :]):
            cause = f"{len(row.cells)} cells under {len(header.cells)} headings"
            raise source.error(row.line, f"{cause}: is a decimal comma outside quotes?")
        yield row


def find_sheet(source: Source, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    """The table under the first row whose keys, without the empty ones, pass the test."""
    for delimiter in DELIMITERS:
        above: list[Row] = []
        for row in _rows(source, delimiter, 1, strict=False):
            if is_header([key_of(cell) for cell in row.cells if cell]):
                return Sheet(source, delimiter, above, row, [*_body(source, delimiter, row)])
            above.append(row)
    return None
