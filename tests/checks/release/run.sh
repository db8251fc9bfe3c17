#!/bin/sh
# Builds and runs a release's samples and tests against the shared libraries in $BUILD/lib.
# Usage: run.sh RELEASE_TREE binary|source
set -eu
root=$PWD
here=$root/tests/checks/release
release=$(cd "$1" && pwd)
build=$(cd "${BUILD:-build}" && pwd)
promise=$2
case $promise in
binary) headers=$release/include ;;
source) headers=$root/include ;;
*) echo "There is no promise \"$promise\": use binary or source." >&2 && exit 2 ;;
esac

left_out=$(sed '/^#/d; /^$/d' "$here/left_out.txt")
left_out_files=$(echo "$left_out" | awk '$1 ~ /\// { print $1 }')
left_out_tests=$(echo "$left_out" | awk '$1 !~ /\// { printf "%s ", $1 }')

# A test of inner mechanisms would not link, so its body goes. The runner skips it by name; the MPI
# cases have no runner, so the line that calls one goes too.
empty_test() {
    grep -rlw -e "$1" tests | while read -r file; do
        sed -i -E "/^((SLOW_)?TEST\($1\)|static void $1\(void\)) \{$/,/^\}$/{/^[ #]/d}
            /^ +RUN\($1\);$/d" "$file"
    done
}

# Of the release's inner headers, the tests keep the fault hook's types and DLPack's structs.
copy_inner_headers() {
    mkdir -p src/base src/interop src/ops src/registry
    cp "$release/src/base/fault.h" src/base
    cp "$release/src/interop/dlpack_abi.h" src/interop
    touch src/ops/array_types.h src/registry/registry.h
}

# Fills the current folder.
copy_release() {
    cp -R "$release/mk" "$release/samples" "$release/scripts" "$release/tests" .
    chmod -R u+w .
    cp "$here/Makefile" "$here/run_samples.sh" .
    ln -s "$headers" include
    ln -s "$root/.deps" .deps
    mkdir build
    ln -s "$build/lib" build/lib
    copy_inner_headers
    for file in $left_out_files; do rm "$file"; done
    for name in $left_out_tests; do empty_test "$name"; done
}

tree=$build/release-copies/$promise
recipe=$(cat "$here"/* | cksum && echo "$headers $release $build")
if [ "$recipe" != "$(cat "$tree/recipe" 2>/dev/null)" ]; then
    rm -rf "$tree"
    mkdir -p "$tree"
    cd "$tree"
    copy_release
    echo "$recipe" >recipe
fi

echo "== the $promise promise"
echo "$left_out" | sed -E 's/^([^ ]+) +/SKIPPED: \1: /'
if [ -n "$NVCC" ] && ! "$build/gpu_probe" >/dev/null; then
    echo "SKIPPED: the release's CUDA half, because there is no usable GPU"
    NVCC=
fi

# Emptied tests leave their helpers unused.
export TEST_SKIP="${TEST_SKIP:-} $left_out_tests"
exec make -C "$tree" BUILD=build NVCC="$NVCC" WERROR= \
    CFLAGS="-O1 -Wno-unused" CXXFLAGS=-O1 \
    NVCCFLAGS="-O1 -diag-suppress 177,550 -Xcompiler -Wno-unused" test
