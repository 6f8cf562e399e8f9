#!/bin/bash
# Usage: death.sh RANKS PROGRAM [SUITE]
# Runs the suite, `death` by default. Each rank but the first has a parent that neither reaps it nor ends, so
# the launcher leaves the others running. It ends the job when the first has ended.
set -u

# shellcheck disable=SC2016 # the ranks' shells expand it
output=$("$TEST_LAUNCH" "$1" sh -c '
    if [ "${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-}}" = 0 ]; then "$0" "$1"; exit 1; fi
    "$0" "$1" & exec sleep "${TEST_DEADLINE:-120}"' "$2" "${3:-death}" 2>&1)
echo "$output"
[[ $output != *skipped* ]] || exit 77
[[ $output == *"the first rank has survived"* ]]
