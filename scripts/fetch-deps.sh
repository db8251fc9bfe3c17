#!/bin/sh
# Makes sure that the named dependencies are there: on the system, or unpacked under .deps/ from
# Debian's or Ubuntu's packages. Needs no root, and no network once .deps/ is filled.
# Usage: fetch-deps.sh uthash|xxhash|check|check-arm64|words ...
# DEVSYM_DEPS, an absolute path, names another folder.
set -eu
deps=${DEVSYM_DEPS:-$(cd "$(dirname "$0")/.." && pwd)/.deps}

has_header() {
    [ -f "$deps/usr/include/$1" ] || echo "#include <$1>" | ${CC:-cc} -E -x c - >/dev/null 2>&1
}

is_present() {
    case $1 in
    words) [ -f /usr/share/dict/american-english ] || [ -f "$deps/usr/share/dict/american-english" ] ;;
    check-arm64) [ -f "$deps/usr/lib/aarch64-linux-gnu/libcheck_pic.a" ] ;;
    *) has_header "$1.h" ;;
    esac
}

packages_of() {
    case $1 in
    uthash) echo uthash-dev ;;
    xxhash) echo libxxhash-dev ;;
    check) echo check libsubunit-dev ;;
    check-arm64) echo check:arm64 libsubunit-dev:arm64 ;;
    words) echo wamerican ;;
    *) echo "fetch-deps.sh: unknown dependency $1" >&2 && exit 2 ;;
    esac
}

give_up() {
    cat >&2 <<END
devsym needs:$missing, and $1.
Install them with your package manager:
  Debian, Ubuntu: apt-get install$packages
  Fedora, RHEL:   dnf install uthash-devel xxhash-devel check-devel words
  Arch:           pacman -S uthash xxhash check words
END
    exit 1
}

missing= packages=
for name; do
    if ! is_present "$name"; then
        missing="$missing $name"
        packages="$packages $(packages_of "$name")"
    fi
done
[ -n "$missing" ] || exit 0
command -v apt-get >/dev/null && command -v dpkg-deb >/dev/null ||
    give_up "this system has no apt-get to fetch them"

echo "fetching$packages into .deps/"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/cache" "$deps"
cd "$work"
# The system's package lists may be empty or old, and only root can update them: use our own.
own_lists="-o Dir::State::Lists=$work/lists -o Dir::Cache=$work/cache"
case $packages in *:arm64*) own_lists="$own_lists -o APT::Architectures::=arm64" ;; esac
apt-get -qq download $packages 2>log ||
    { apt-get -qq $own_lists update 2>log && apt-get -qq $own_lists download $packages 2>log; } ||
    { cat log >&2 && give_up "the download failed"; }
for package in *.deb; do
    dpkg-deb -x "$package" "$deps"
done
