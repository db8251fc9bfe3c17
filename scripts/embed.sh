#!/bin/sh
# Prints a C file that holds a GPU code image. Without a file, the image is NULL.
# Usage: embed.sh symbol [file]
set -eu
if [ $# -lt 2 ]; then
    echo "const unsigned char *const $1 = 0;"
    exit 0
fi
echo "static _Alignas(16) const unsigned char bytes[] = {"
od -An -v -tu1 "$2" | sed 's/[0-9][0-9]*/&,/g'
echo "};"
echo "const unsigned char *const $1 = bytes;"
