"""How sizes, figures and names are written."""

import math
import re

NAME_MAX = 80


def size_text(size: float) -> str:
    for unit, name in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")):
        if unit <= size < 1024 * unit and size % unit == 0:
            return f"{size // unit:,.0f} {name}"
    return f"{size:,.0f} B"


def place_text(size: int, offset: int) -> str:
    return size_text(size) + (f" at offset {offset:,}" if offset else "")


def figure_text(figure: float) -> str:
    """Three significant digits or more, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(figure))) if figure else 0
    return f"{figure:,.{decimals}f}"


class FileNames:
    """Makes harmless names from any text, which differ even where case is ignored."""

    def __init__(self) -> None:
        self.taken: set[str] = set()

    def make(self, text: str, extension: str) -> str:
        plain = re.sub(r"[^\w.+-]+", "-", text).strip("-.")
        stem = plain.encode()[:NAME_MAX].decode(errors="ignore")
        name = stem + extension
        number = 1
        while name.lower() in self.taken:
            number += 1
            name = f"{stem}-{number}{extension}"
        self.taken.add(name.lower())
        return name
