#!/usr/bin/env python3
"""Checks that each folder includes only what the table of layers in docs/architecture.md allows,
and that the library calls the MPI and maps memory only in the places meant for that."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')
SOURCES = (".c", ".cpp", ".h", ".cu", ".cuh")

# What the library may name only in these files and folders.
RESERVED = {
    r"\bPMPI_\w+": ("src/bootstrap/", "src/net/mpi", "src/profile/report.c", "src/ext/finalize.c"),
    r"(?<=->)(allocate|release|pin|unpin|ipc_export|ipc_open|ipc_close)\b": ("src/mem/",),
}


def read_layers(root: Path) -> dict[str, set[str]]:
    """From each folder to the others that it may include."""
    section = (root / "docs/architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    allowed: dict[str, set[str]] = {}
    for row in reversed(re.findall(r"^\| (`.*?) \|.*\|(.*)\|$", section, re.MULTILINE)):
        folders, only = (re.findall(r"`(\S+/)`", cell) for cell in row)
        below = set(allowed)
        allowed |= {folder: below.intersection(only or below) for folder in folders}
    return allowed


def find_sources(root: Path) -> set[str]:
    tops = (top for top in root.iterdir() if not re.match(r"\.|build|tests$|scripts$", top.name))
    files = (file for top in tops for file in top.rglob("*") if file.suffix in SOURCES)
    return {str(file.relative_to(root)) for file in files}


def check_reserved(source: str, lines: list[str]) -> Iterator[str]:
    for pattern, places in RESERVED.items():
        if not source.startswith("src/") or source.startswith(places):
            continue
        for number, line in enumerate(lines, 1):
            if match := re.search(pattern, line):
                yield f"{source}:{number}: only {', '.join(places)} may name {match[0]}"


def check(root: Path) -> Iterator[str]:
    layers = read_layers(root)
    sources = find_sources(root)

    def layer_of(path: str) -> str:
        return next((folder for folder in layers if path.startswith(folder)), "")

    for source in sorted(sources):
        own = layer_of(source)
        if not own:
            yield f"{source}: its folder is not in the table of layers"
            continue
        # The nearest header of a name counts, wherever the build would look.
        roots = [own, f"{own}include", "include", "src", *sorted(layers[own]), *layers, ""]
        lines = (root / source).read_text().splitlines()
        yield from check_reserved(source, lines)
        for number, line in enumerate(lines, 1):
            if not (match := INCLUDE.match(line)):
                continue
            folders = [os.path.dirname(source), *roots] if match[1] == '"' else roots
            paths = (os.path.normpath(os.path.join(folder, match[2])) for folder in folders)
            header = next((path for path in paths if path in sources), None)
            if header and layer_of(header) not in {own, *layers[own]}:
                yield f"{source}:{number}: {own} may not include {header}"
            elif not header and match[1] == '"':
                yield f"{source}:{number}: {match[2]} is in no layer"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, nargs="?", default=Path(__file__).resolve().parents[1])
    findings = list(check(parser.parse_args().root))
    for finding in findings:
        print(finding)
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
