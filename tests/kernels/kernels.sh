#!/bin/sh
# The heat and copy samples' command lines, and what the kernel headers compile to.
# BACKEND=cuda checks that build of the samples instead of the host's.
# shellcheck source=tests/support/tally.sh
. tests/support/tally.sh
bin=$(cd "${BUILD:-build}/${BACKEND:-host}/bin" && pwd)

# expect STATUS TEXT SAMPLE ARGUMENT...: runs in the scratch folder, where pictures may go.
expect() {
    status=$1 text=$2 sample=$3
    shift 3
    (cd "$work" && "$bin/$sample" "$@") >"$work/log" 2>&1
    [ $? = "$status" ] && grep -qF -e "$text" "$work/log"
}

is_picture() {
    [ "$(head -n 2 "$work/$1" | tr '\n' ' ')" = "P6 $2 $2 " ] &&
        [ "$(tail -n +4 "$work/$1" | wc -c)" -eq $((3 * $2 * $2)) ]
}

check copy expect 0 'cudaMemcpyAsync       1000 of 1000' copy
check heat expect 0 'a = dt = dx = dy = 0.01' heat
check 'the default picture' is_picture build/heat.ppm 102
check 'heat with flags' expect 0 'step 37 ' heat --size 33 --steps 37 --dx 0.02 \
    --precision double --picture small.ppm
check 'a named picture' is_picture small.ppm 35
check 'one cell and no step' expect 0 within heat --size 1 --steps 0
check 'one unstable step' expect 0 within heat --size 64 --dt 0.01 --steps 1
check 'many unstable steps' expect 2 'unstable over many steps' heat --size 64 --dt 0.01 --steps 2
check 'the largest stable step' expect 0 within heat --size 64 --dt 0.0025
check 'a bad size' expect 2 '--size takes a whole number' heat --size 1e3
check 'a bad number' expect 2 '--dx takes a number above 0' heat --dx nan
check 'a bad name' expect 2 'no precision "half"' heat --precision half
check 'a picture that cannot be written' expect 1 absent/x.ppm heat --steps 1 --picture absent/x.ppm

# compile BODY FLAGS...: a function with some arrays and a grid in scope, to $work/out.s.
compile() {
    body=$1
    shift
    # shellcheck disable=SC2086 # the compiler comes with its flags
    printf '%s\n' '#include <devsym/copy.h>' '#include <devsym/grid.h>' \
        'struct all { devsym_array_f32 a; devsym_const_array_f32 c; devsym_array_i32 n;' \
        '             devsym_grid_f32 g; devsym_const_grid_f32 v; };' \
        "void f(struct all *p, int i) { (void)i; $body; }" |
        $compiler -Iinclude -O2 -S -o "$work/out.s" "$@" - >"$work/log" 2>&1
}

# only_first_compiles CONTROL MISUSE MESSAGE
only_first_compiles() {
    compile "$1" -Wall -Wextra -Werror && ! compile "$2" && grep -qE "$3" "$work/log" &&
        compile "$1" -Wall -Wextra -Werror -DDEVSYM_CHECKED && ! compile "$2" -DDEVSYM_CHECKED
}

checks_only_when_asked() {
    compile "$1" && ! grep -q devsym__ "$work/out.s" &&
        compile "$1" -DDEVSYM_CHECKED && grep -q devsym__report "$work/out.s"
}

for compiler in "${CC:-cc} -x c -std=c11" "${CXX:-c++} -x c++ -std=c++11"; do
    copy='DEVSYM_COPY_MEMCPY(p->a, 0, p->c, 0, i)'
    check "a copy between types ($compiler)" only_first_compiles "$copy" \
        'DEVSYM_COPY_MEMCPY(p->a, 0, p->n, 0, i)' 'one.element.type'
    check "a copy to a view ($compiler)" only_first_compiles "$copy" \
        'DEVSYM_COPY_MEMCPY(p->c, 0, p->a, 0, i)' 'is.read.only'
    check "a store to a view ($compiler)" only_first_compiles \
        'DEVSYM_GRID_AT(p->g, i, 0) = DEVSYM_AT(p->c, i)' \
        'DEVSYM_GRID_AT(p->v, i, 0) = DEVSYM_AT(p->a, i)' 'read-only'
    check "plain indexing ($compiler)" checks_only_when_asked \
        'DEVSYM_GRID_AT(p->g, i, 1, 2) = DEVSYM_AT(p->c, i)'
done
finish kernels
