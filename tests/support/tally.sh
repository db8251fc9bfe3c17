# shellcheck shell=sh
# For test scripts: a scratch folder, and the totals line that scripts/run-tests.sh reads.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
passed=0 failed=0

# check TITLE COMMAND...: one case. After a failure, shows what the command left in $work/log.
check() {
    title=$1
    shift
    : >"$work/log"
    if "$@"; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAILED: $title"
        head -n 20 "$work/log"
    fi
}

# finish LABEL
finish() {
    echo "$1: $passed passed, $failed failed, 0 skipped"
    [ "$failed" = 0 ]
}
