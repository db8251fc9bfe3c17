#!/bin/sh
# Runs each of the release's samples on each back end, from the copy of its tree. A sample checks its
# own results. The Makefile beside this file sets SAMPLES and BACKENDS.
# shellcheck source=tests/support/tally.sh
. tests/support/tally.sh

# A sample that cannot run here says so and succeeds, which must not count as a pass.
run_sample() {
    make -j1 "$1" >"$work/output" 2>&1
    status=$?
    grep '^SKIPPED' "$work/output" || check "$1" shows_output $status
}

shows_output() {
    tail -n 20 "$work/output" >"$work/log"
    [ "$1" = 0 ]
}

for backend in $BACKENDS; do
    for sample in $SAMPLES; do
        run_sample "run-$sample-$backend"
    done
done
finish every_sample
