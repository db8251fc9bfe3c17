#!/bin/sh
# Each type that cannot travel must give one error, which names it and the remedy, under every
# compiler. The cases share one file, because a compile takes seconds.
# shellcheck disable=SC2086 # a compiler comes with its flags
# shellcheck source=tests/support/tally.sh
. tests/support/tally.sh

# NAME | the type as a pattern | the message | the members of struct NAME
cat >"$work/cases" <<'END'
pointer|int ?\*|a raw pointer has no length; use a span|int id; int *values;
deep_pointer|char ?\*|a raw pointer has no length|std::vector<std::optional<char *>> names;
reference|int ?&|a reference cannot travel; use a span|int &value;
tree|std::map<|this container cannot travel; use std::vector|std::map<int, int> index;
bits|std::vector<[_nv]*bool|packs its bits; use std::vector<char>|std::vector<bool> flags;
open_array|std::unique_ptr<float ?\[\]|has no length; use std::vector|std::unique_ptr<float[]> values;
pooled|std::vector<int, ?std::pmr|allocator or deleter with no state|std::pmr::vector<int> values;
weak|std::weak_ptr<int|not trivially copyable; list its members|std::weak_ptr<int> owner;
unlisted|handle|list its members and bases with DEVSYM_FIELDS|handle file;
hiding|cursor|may hide a pointer; list its members|cursor position;
hiding_packed|packed_cursor|may hide a pointer; list its members|packed_cursor position;
sliced|circle|list its members and bases with DEVSYM_FIELDS|circle outline;
diamond|left|a virtual base cannot travel|left side;
described|figure|needs DEVSYM_FIELDS in place of DEVSYM_TYPE|figure outline;
END

cat >"$work/types.hpp" <<'END'
#include <devsym/devsym.hpp>
#include <map>
#include <memory_resource>
class handle { int descriptor; public: ~handle(); };
class cursor { int *at; public: constexpr cursor() : at(nullptr) {} };
class __attribute__((packed)) packed_cursor { char kind; int *at; public: packed_cursor(); };
struct circle { virtual ~circle(); float radius; };
struct top { int id; };
struct left : virtual top { DEVSYM_FIELDS(devsym::base<top>(this)); };
struct figure { virtual ~figure(); };
DEVSYM_TYPE(figure, f) {}
struct fine { std::vector<int> values; devsym::host_only<std::map<int, int>> index; };
void use(fine &host) { devsym::on_device copy(host); }
END

echo '#include "types.hpp"' | tee "$work/control" >"$work/source"

# Aggregates whose members are hard to count must still compile.
cat >>"$work/control" <<END
#include <any>
#include <chrono>
#include <mutex>
using list = std::vector<int>;
struct needs_value { explicit needs_value(int); int id; };
struct is_explicit { explicit is_explicit() = default; int id; };
struct a { float first[2]; needs_value id; list lists[2]; int grid[3][2]; std::optional<list> more; };
struct b { std::optional<int> first; is_explicit id; int : 3; int bits : 5; list values; };
struct c { devsym::host_only<std::mutex> lock; devsym::host_only<std::any> tag; list values; };
struct d { float table[1000][4]; list values = list(3); std::chrono::nanoseconds time; };
struct e { union { int count; float share; }; int kind; };
struct f { $(seq -f 'int m%g;' 63 | xargs) list values; };
struct awkward { a first; b second; c third; d fourth; e fifth; f sixth; };
void use(awkward &host) { devsym::on_device copy(host); }
END

while IFS='|' read -r name _ _ members; do
    echo "struct $name { $members };"
    echo "void use($name &host) { devsym::on_device copy(host); }"
done <"$work/cases" >>"$work/source"

compile() {
    $compiler -Iinclude -I"$work" "$@" >"$work/log" 2>&1
}

fails_once_for_each() {
    ! compile "$work/source" && cp "$work/log" "$work/errors" &&
        [ "$(grep -c 'error:' "$work/errors")" = "$(wc -l <"$work/cases")" ]
}

# reports NUMBER TYPE MESSAGE: the errors come in the order of the cases.
reports() {
    grep 'error:' "$work/errors" | sed -n "$1p" | tee "$work/log" | grep -q -F "$3" &&
        grep -q -E "cannot_travel<(Type, Owner> \[with Type=)?$2" "$work/errors"
}

cases_for() {
    compiler=$1
    : >"$work/errors"
    check "types that can travel ($compiler)" compile "$work/control"
    check "one error for each type ($compiler)" fails_once_for_each
    number=0
    while IFS='|' read -r name type message _; do
        number=$((number + 1))
        check "$name ($compiler)" reports $number "$type" "$message"
    done <"$work/cases"
}

# refuses MESSAGE SOURCE FLAG...
refuses() {
    message=$1
    printf '%s\n' "$2" >"$work/other"
    shift 2
    ! compile "$@" "$work/other" && grep -m 1 'error' "$work/log" | grep -q -F "$message"
}

for name in g++ clang++; do
    if command -v $name >/dev/null; then
        cases_for "$name -x c++ -std=c++17 -DDEVSYM_HOST -fsyntax-only"
    else
        echo "SKIPPED: the refusals under $name, because it was not found"
    fi
done
if [ -n "${NVCC:-}" ]; then
    cases_for "$NVCC -x cu -std=c++17 -arch=sm_75 -ptx -o $work/out"
    check 'a final class with a container' refuses 'must not be final' '#include <devsym/devsym.hpp>
        struct last final { virtual void f() {} std::vector<int> v; DEVSYM_FIELDS(v); };
        DEVSYM_DERIVED(last, last);'
else
    echo "SKIPPED: the refusals under nvcc, because it was not found"
fi

compiler="g++ -x c++ -std=c++17 -DDEVSYM_HOST -fsyntax-only"
check 'debug mode' refuses 'no debug mode' '#include "types.hpp"' -D_GLIBCXX_DEBUG
check 'C++14' refuses 'needs C++17' '#include <devsym/devsym.hpp>' -std=c++14
check 'an unrelated base' refuses 'DEVSYM_DERIVED takes a base' '#include <devsym/devsym.hpp>
    struct one { virtual void f(); }; struct other { virtual void f(); };
    DEVSYM_DERIVED(one, other);'
for compiler in "$compiler" "gcc -x c -std=c11 -DDEVSYM_HOST -fsyntax-only"; do
    check "a data pointer for a function's ($compiler)" refuses 'does not fit the type of r->rows' \
        '#include <devsym/callback.h>
        typedef struct { int **rows; } rule;
        DEVSYM_TYPE(rule, r) { DEVSYM_FUNCTION_POINTER(r->rows); }'
done
finish refusals
