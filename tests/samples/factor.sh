#!/bin/sh
# The factor sample's command line. BACKEND=cuda checks that build instead of the host's.
program=${BUILD:-build}/${BACKEND:-host}/bin/factor
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
passed=0 failed=0 skipped=0

# expect STATUS TEXT ARGUMENT...
expect() {
    status=$1 text=$2
    shift 2
    "$program" "$@" >"$work/output" 2>&1
    if [ $? = "$status" ] && grep -qF -e "$text" "$work/output"; then
        passed=$((passed + 1))
    else
        echo "FAILED: factor $* should exit with $status and say \"$text\". It said:"
        cat "$work/output"
        failed=$((failed + 1))
    fi
}

zero='\0\0\0\0' one='\0\0\200\77' two='\0\0\0\100' infinity='\0\0\200\177'
printf "$two$one$one$two" >"$work/regular"
printf "$one$one$one$one$one$one$one$one$one" >"$work/singular"
printf "$two$zero$one$two" >"$work/lopsided"
printf "$two$one$one$infinity" >"$work/infinite"

expect 0 "600 of 600 rows are right"
expect 0 "1 of 1 rows are right" --n 1
expect 0 "batches of up to 62 systems" --n 100 --k 40 --budget 1 --seed 9
expect 0 "D[2] = 1.5" --n 2 --input "$work/regular"
expect 0 "usage:" --help
expect 1 "row 3: the system is singular" --n 3 --input "$work/singular"
expect 1 "L[2,1] is not equal" --n 2 --input "$work/lopsided"
expect 1 "L[2,2] is not finite" --n 2 --input "$work/infinite"
expect 1 "does not hold exactly" --n 1 --input "$work/regular"
expect 1 "does not hold exactly" --n 3 --input "$work/regular"
expect 1 "$work/missing" --input "$work/missing"
expect 1 "one system needs" --k 599 --budget 1
expect 1 "--n takes a whole number" --n 0
expect 1 "--k takes a whole number" --k -1
expect 1 "--budget takes a whole number" --budget 8GiB
expect 1 "unexpected argument" 100

if [ -z "$HAVE_LAPACK" ]; then
    skipped=$(grep -c '^TEST(factor_matches_lapack' "$(dirname "$0")/test_factor.c")
    echo "SKIPPED: $skipped factor cases, because LAPACK was not found"
fi
echo "factor: $passed passed, $failed failed, $skipped skipped"
[ "$failed" = 0 ]
