#!/bin/sh
# An xxHash whose XXH3 is missing or unfinished must stop the build, and say why.
# shellcheck source=tests/support/tally.sh
. tests/support/tally.sh

compiles_with_version() {
    echo "#define XXH_VERSION_NUMBER $1" >"$work/xxhash.h"
    ${CC:-cc} -I"$work" -E src/snapshot/checksum.h >"$work/log" 2>&1
}

refuses_version() {
    ! compiles_with_version "$1" && grep -q "needs xxHash 0.8.0 or later" "$work/log"
}

check "xxHash 0.7.4 is refused" refuses_version 704
check "xxHash 0.8.0 is accepted" compiles_with_version 800
finish checksum
