#!/bin/sh
# Usage: preload.sh VIRTUAL_GPUS_LIBRARY WEIR_INFO
# Two ranks on one card pass weir-info's check over what it takes for NVLink.
set -e
report=$(TEST_LINKS=nvlink "$TEST_LAUNCH" 2 env LD_PRELOAD="$1 ${TEST_PRELOAD:-}" "$2" --check --seconds 0)
echo "$report"
echo "$report" | grep -q NVLink
