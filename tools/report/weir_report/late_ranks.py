"""A profile's waits. The rank that comes last to an exchange waits least in it."""

from collections import Counter

from .page import paragraph, plain_table
from .results import Profile, Tally
from .words import figure_text

# Below this share of the others' mean, a rank's wait is not just noise.
LATE_SHARE = 0.5
# These calls wait for no rank, or only for some of those that wait for the caller.
ONE_SIDED = ("_start", "_put", "_put_signal", "_get", "_signal", "_add")
ROOTED = {"broadcast", "scatter", "scatterv", "gather", "gatherv", "reduce", "scan", "exscan"}
METHOD = (
    "Seconds are those for which a rank's stream, or with WEIR_NOW its thread, was in the call. "
    "A rank is late if it spent less than half of the others' mean there: they were waiting for it."
)


def _late_rank(operation: str, by_rank: dict[int, Tally]) -> tuple[int, float] | None:
    """That rank, and the seconds that the others spent more, in the mean."""
    if (
        len(by_rank) < 2
        or operation.endswith(ONE_SIDED)
        or operation.removeprefix("weir_") in ROOTED
    ):
        return None
    rank = min(by_rank, key=lambda rank: by_rank[rank].seconds)
    least = by_rank[rank].seconds
    others = (sum(tally.seconds for tally in by_rank.values()) - least) / (len(by_rank) - 1)
    return (rank, others - least) if least < LATE_SHARE * others else None


def _verdict(profile: Profile) -> str:
    caused: Counter[int] = Counter()
    for (operation, _), by_rank in profile.waits.items():
        if late := _late_rank(operation, by_rank):
            caused[late[0]] += round(late[1] * 1e9)
    if not caused:
        return "No one rank keeps the others waiting."
    rank, nanoseconds = caused.most_common(1)[0]
    return f"The others wait most for rank {rank}: {figure_text(nanoseconds / 1e9)} s each."


def waits_table(profile: Profile) -> str:
    if not profile.waits:
        return ""
    rows = []
    for (operation, name), by_rank in profile.waits.items():
        seconds = [tally.seconds for tally in by_rank.values()]
        calls = max(tally.calls for tally in by_rank.values())
        times = map(figure_text, (min(seconds), sum(seconds) / len(seconds), max(seconds)))
        late = _late_rank(operation, by_rank)
        row = [operation, name, str(late[0]) if late else "", str(len(seconds)), f"{calls:,}"]
        rows.append((-max(seconds), [*row, *times]))
    headings = ["Waits in", "Name", "Late rank", "Ranks", "Calls", "Least s", "Mean s", "Most s"]
    table = plain_table(headings, (row for _, row in sorted(rows)), "named")
    return paragraph(_verdict(profile)) + table + paragraph(METHOD)
