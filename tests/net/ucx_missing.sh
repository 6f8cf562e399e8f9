#!/bin/bash
# Usage: ucx_missing.sh PROGRAM FOLDER_WITH_OLD_UCX
# Without a UCX that it can use, WEIR_NET=ucx gives the cause and the cure, and WEIR_NET=mpi works.
set -u
program=$1
broken=$(mktemp -d)
trap 'rm -rf "$broken"' EXIT
touch "$broken/libucp.so.0"
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader # so that the MPI itself needs no UCX

# expect STATUS WORDS TRANSPORT FOLDER
expect() {
    local output status
    output=$(WEIR_NET=$3 "$TEST_LAUNCH" 2 env LD_LIBRARY_PATH="$4:${LD_LIBRARY_PATH:-}" "$program" \
        a_message_of_up_to_64_kib_needs_no_other 2>&1)
    status=$?
    [[ $status == "$1" && $output == *$2* ]] && return
    echo "$4 gave status $status, not $1 with '$2': $output"
    exit 1
}

expect 1 'UCX cannot be loaded*libucp.so.0*LD_LIBRARY_PATH, or set WEIR_NET=mpi' ucx "$broken"
expect 1 'UCX 1.9.0 is too old. Put UCX 1.13 or later' ucx "$2"
expect 0 passed mpi "$broken"
