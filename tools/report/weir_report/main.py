"""The command line: reads every file, and only then writes."""

import argparse
import sys
from pathlib import Path

from .cliffs import unsteady_notes
from .labels import read_log, without_labels
from .read_bench import read_bench
from .read_comm_bench import read_comm_bench_csv, read_comm_bench_log
from .read_nccl_tests import COLLECTIVES, read_nccl_tests
from .read_osu import read_osu
from .read_profile import read_profile
from .report import PAGE, report_files
from .results import Results
from .source import ReportError, Source

FORMATS = "weir-bench's CSV, a profile, the output of OSU or nccl-tests, or comm_bench's log or CSV"


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments(version: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="weir-report",
        description="Turn measurements into report.html, PNG plots and comm_bench's CSV.",
        epilog="Exit status: 0 if the report was written, 1 after a failure, 2 for bad usage.",
        allow_abbrev=False,
    )
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+", help=FORMATS)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="where to write")
    parser.add_argument(
        "--baseline", metavar="RUN", help="take speed-ups over this run's MPI, not each run's own"
    )
    parser.add_argument(
        "--doubles", metavar="N", type=count, help="the size, for comm_bench logs that state none"
    )
    parser.add_argument(
        "--collective",
        metavar="NAME",
        choices=COLLECTIVES,
        help="such as all_gather, for logs of nccl-tests that leave it in doubt",
    )
    parser.add_argument("--no-plots", action="store_true", help="write only tables and CSV")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    return parser.parse_intermixed_args()


def read_file(path: Path, results: Results, arguments: argparse.Namespace) -> None:
    source = Source.read(path)
    log = read_log(source)
    source = without_labels(source, log)
    if read_profile(source, results):
        return
    before = len(results.measured)
    is_known = (
        read_bench(source, results)
        # One job's log may hold both.
        or read_osu(source, log, results)
        | read_nccl_tests(source, log, results, arguments.collective)
        or read_comm_bench_log(source, log, results, arguments.doubles)
        or read_comm_bench_csv(source, results)
    )
    if not is_known:
        raise source.error(1, f"no header or title shows that this is {FORMATS}")
    if len(results.measured) == before:
        raise ReportError(f"{path}: there are no figures under the header")


def write_files(files: dict[str, bytes], folder: Path, inputs: list[Path]) -> None:
    for target in (folder / name for name in files):
        if target.exists() and any(target.samefile(path) for path in inputs):
            raise ReportError(f"the report would replace its input {target}: give another --out")
        if target.exists() and not (folder / PAGE).exists():
            raise ReportError(f"{target} is not from an earlier report: give another --out")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def make_report(arguments: argparse.Namespace, version: str) -> Path:
    results = Results()
    for path in dict.fromkeys(arguments.files):
        read_file(path, results, arguments)
    results.notes += unsteady_notes(results.series)
    for note in results.notes:
        print(f"weir-report: {note}", file=sys.stderr)
    files = report_files(results, arguments.baseline, not arguments.no_plots, version)
    write_files(files, arguments.out, arguments.files)
    return Path(arguments.out, PAGE)


def main(version: str) -> int:
    arguments = parse_arguments(version)
    try:
        print(make_report(arguments, version))
    except ReportError as error:
        print(f"weir-report: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"weir-report: {error.filename or arguments.out}: {error.strerror}", file=sys.stderr)
        return 1
    return 0
