#!/bin/sh
# Misuse that must not compile, each beside a control that must.
# shellcheck source=tests/support/tally.sh
. tests/support/tally.sh

cat >"$work/types.h" <<'END'
#include <devsym/devsym.h>
typedef struct { int id; } apple;
typedef struct { int id; } pear;
DEVSYM_TYPE(apple, a) {}
DEVSYM_TYPE(pear, p) {}
typedef struct {
    apple one, *many, inline_apples[2];
    int count, *numbers, inline_numbers[4];
    char *text, inline_text[8];
    int tail[];
} basket;
END

# compile SOURCE FLAGS...
compile() {
    source=$1
    shift
    # shellcheck disable=SC2086 # the compiler comes with its flags
    printf '#include "types.h"\n%s\n' "$source" |
        $compiler -Iinclude -I"$work" -fsyntax-only "$@" - >"$work/log" 2>&1
}

# only_first_compiles CONTROL MISUSE MESSAGE: the misuse must fail for the intended reason.
only_first_compiles() {
    compile "$1" -Wall -Wextra -Werror && ! compile "$2" && grep -q "$3" "$work/log"
}

statement() {
    check "$2 ($compiler)" only_first_compiles \
        "DEVSYM_TYPE(basket, b) { $1; }" "DEVSYM_TYPE(basket, b) { $2; }" 'does.not.fit'
}

for compiler in "${CC:-cc} -x c -std=c99" "${CC:-cc} -x c -std=c11" "${CXX:-c++} -x c++ -std=c++11"; do
    statement 'DEVSYM_ARRAY_OF(apple, b->many, 2)' 'DEVSYM_ARRAY_OF(pear, b->many, 2)'
    statement 'DEVSYM_CHILD(apple, b->many)' 'DEVSYM_CHILD(pear, b->many)'
    statement 'DEVSYM_MEMBER(apple, b->one)' 'DEVSYM_MEMBER(pear, b->one)'
    statement 'DEVSYM_MEMBER(apple, b->inline_apples[1])' 'DEVSYM_MEMBER(apple, b->many)'
    statement 'DEVSYM_ARRAY(b->numbers, 4)' 'DEVSYM_ARRAY(b->inline_numbers, 4)'
    statement 'DEVSYM_ARRAY_OF(apple, b->many, 2)' 'DEVSYM_ARRAY_OF(apple, b->inline_apples, 2)'
    statement 'DEVSYM_VIEW(b->numbers)' 'DEVSYM_VIEW(b->inline_numbers)'
    statement 'DEVSYM_BYTES(b->text, 8)' 'DEVSYM_BYTES(b->inline_text, 8)'
    statement 'DEVSYM_STRING(b->text)' 'DEVSYM_STRING(b->inline_text)'
    statement 'DEVSYM_STRING(b->text)' 'DEVSYM_STRING(b->numbers)'
    statement 'DEVSYM_FLEXIBLE(b->tail, b->count)' 'DEVSYM_FLEXIBLE(b->numbers, b->count)'

    kernel_h='#include <devsym/kernel.h>'
    for_host=$(printf '#define DEVSYM_HOST\n%s' "$kernel_h")
    check "kernel.h with no back end ($compiler)" only_first_compiles \
        "$for_host" "$kernel_h" 'with nvcc, or add -DDEVSYM_HOST'
    check "exposing a variable of another size ($compiler)" only_first_compiles \
        "$for_host
         apple x; DEVSYM_EXPOSE(apple, x);" "$for_host
         apple x[2]; DEVSYM_EXPOSE(apple, x);" 'has_the_size_of_its_type'
done
finish compile_errors
