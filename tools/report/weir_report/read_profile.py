"""Reads the CSV of WEIR_PROFILE_FILE."""

from .numbers import Numbers
from .results import Profile, Results, Run, Tally
from .sheet import find_sheet, unprotect
from .source import Source

REQUIRED = ["record", "ranks", "rank", "peer", "operation", "calls", "bytes", "seconds"]


def _profile_for(source: Source, results: Results, ranks: int) -> Profile:
    """Ranks that report singly write PATH.RANK, and those files are one profile."""
    path = source.path
    whole = path.with_suffix("") if path.suffix[1:].isdigit() else None
    for profile in results.profiles:
        if whole and profile.whole == whole and profile.ranks == ranks:
            return profile
    run = Run((whole or path).stem, whole or path, "profile")
    results.profiles.append(Profile(run, ranks, whole))
    return results.profiles[-1]


def _add_record(profile: Profile, numbers: Numbers, line: int, record: dict[str, str]) -> bool:
    """Returns false for a kind of record from a later version."""

    def whole(key: str) -> int:
        return numbers.size(line, key, record.get(key, ""))

    def rank(key: str) -> int:
        if whole(key) >= profile.ranks:
            raise numbers.source.error(
                line, f"{key} {whole(key)} is not among {profile.ranks} ranks"
            )
        return whole(key)

    kind = record.get("record", "").lower()
    if whole("ranks") != profile.ranks:
        raise numbers.source.error(line, f"the rows above are of a job of {profile.ranks} ranks")
    if kind == "traffic":
        tally = profile.traffic.setdefault((rank("rank"), rank("peer")), Tally())
    elif kind == "calls":
        key = (record.get("operation", ""), record.get("memory", ""), record.get("path", ""))
        tally = profile.operations.setdefault(key, {}).setdefault(rank("rank"), Tally())
    elif kind == "waits":
        named = (record.get("operation", ""), unprotect(record.get("name", "")))
        tally = profile.waits.setdefault(named, {}).setdefault(rank("rank"), Tally())
    else:
        return False
    if kind != "traffic":
        tally.seconds += numbers.real(line, "seconds", record.get("seconds", ""))
    tally.calls += whole("calls")
    if kind != "waits":
        tally.size += whole("bytes")
    return True


def read_profile(source: Source, results: Results) -> bool:
    sheet = find_sheet(source, lambda keys: len({*REQUIRED} & {*keys}) >= 5)
    if sheet is None:
        return False
    numbers = sheet.numbers({"calls", "bytes", "seconds"}.__contains__)
    records = sheet.records(REQUIRED)
    if not records:
        results.notes.append(source.note(sheet.header.line, "the profile counted nothing"))
        return True
    first_line, first = records[0]
    profile = _profile_for(
        source, results, numbers.size(first_line, "ranks", first.get("ranks", ""))
    )
    unknown = [line for line, record in records if not _add_record(profile, numbers, line, record)]
    if unknown:
        text = f"left out: rows that are not calls, waits or traffic, {len(unknown)} in all"
        results.notes.append(source.note(unknown[0], text))
    return True
