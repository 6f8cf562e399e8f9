"""Usage: survey_fences.py LINK_TESTS

Narrows and deletes each fence and release store of the kernels in turn, on the strict simulator.
Fails if one goes unnoticed for no reason that is given here. Sites are named by their function and
their place in it. One that never has the system's scope counts as unreached when narrowed.
"""

import os
import subprocess
import sys
from collections import Counter

MOST_TRIES = 3
NO_REASON = "NO REASON"
VERDICTS = ["unreached", "unnoticed", "noticed"]

EARLIER_KERNELS = "it releases what earlier kernels wrote, and a kernel's end counts as a fence"
TWO_FLAGS = "it orders two flags, and no data"
CPU_DATA = "it acquires what a CPU wrote"
LOADS = "it orders loads before the flag that lets their source be reused"
RELAY = "it passes on the trigger, behind which lie only earlier kernels' data"

REASONS = {
    "weir_begin 1": EARLIER_KERNELS,
    "weir_alert_raise 1": TWO_FLAGS,
    "weir_doorbell_put 1": LOADS,
    "weir_end_stay 1": TWO_FLAGS,
    "weir_ends_wide_op 1": EARLIER_KERNELS,
    "weir_execute_plan_by_proxy 1": EARLIER_KERNELS,
    "weir_execute_plan_by_proxy 2": TWO_FLAGS,
    "weir_execute_tiles_end 1": EARLIER_KERNELS,
    "weir_full_fence 1": TWO_FLAGS,
    "weir_give_rounds_back 1": TWO_FLAGS,
    "weir_hand_off 1": TWO_FLAGS,
    "weir_landing_finish 1": "only puts between nodes have data behind it",
    "weir_landing_finish 2": TWO_FLAGS,
    "weir_meet_ranks 1": EARLIER_KERNELS,
    "weir_obey 1": CPU_DATA,
    "weir_signal 1": TWO_FLAGS,
    "weir_single_op_chunk 1": LOADS,
    "weir_single_op_chunk 2": TWO_FLAGS,
    "weir_single_op_trigger 1": EARLIER_KERNELS,
    "weir_wide_op_count 1": LOADS,
    "weir_wide_op_count 2": LOADS,
    "weir_wide_op_give_up 1": TWO_FLAGS,
    "weir_work_account 1": LOADS,
    "weir_work_long_ll 1": "it orders two writes of the same bytes",
    "weir_work_move 1": "narrowed, a wider fence still follows before the last flag",
    "weir_work_read_op_slot 1": RELAY,
    "weir_work_read_relayed 1": RELAY,
    "weir_zcopy_expose 1": EARLIER_KERNELS,
}

Site = tuple[str, int, str]


def run_job(program: str, links: str, best: dict[Site, list[str]]) -> None:
    """Keeps each site's best verdicts, when narrowed and when deleted."""
    output = subprocess.run(
        [os.environ["TEST_LAUNCH"], "2", program, "survey"],
        env={**os.environ, "TEST_SIM": "1", "TEST_LINKS": links},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    for line in output.splitlines():
        if line.startswith("fence "):
            _, file, number, function, *verdicts = line.split()
            site = ("/".join(file.split("/")[-2:]), int(number), function)
            known = best.get(site, verdicts)
            best[site] = [max(known[i], verdicts[i], key=VERDICTS.index) for i in range(2)]


def tabulate(best: dict[Site, list[str]]) -> list[str]:
    places: Counter[str] = Counter()
    rows = []
    for (file, number, function), (narrowed, deleted) in sorted(best.items()):
        places[function] += 1
        name = f"{function} {places[function]}"
        is_noticed = deleted == "noticed" and narrowed != "unnoticed"
        reason = "" if is_noticed else REASONS.get(name, NO_REASON)
        rows.append(f"{f'{file}:{number}':32} {name:30} {narrowed:10} {deleted:10} {reason}")
    return rows


def main() -> int:
    best: dict[Site, list[str]] = {}
    # Only a race leads to some sites, so a job may have to be repeated.
    for _ in range(MOST_TRIES):
        for links in ("pcie", "nvlink", "same"):
            run_job(sys.argv[1], links, best)
        table = "\n".join(tabulate(best))
        if NO_REASON not in table:
            break
    print(f"{'site':63} {'narrowed':10} deleted\n{table}")
    return 0 if best and NO_REASON not in table else 1


if __name__ == "__main__":
    sys.exit(main())
