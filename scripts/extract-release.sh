#!/bin/sh
# Unpacks a released commit from git's history into a folder, unless that folder is there already.
# Usage: extract-release.sh COMMIT FOLDER
set -eu
commit=$1 folder=$2
[ ! -d "$folder" ] || exit 0

# Without a .git here, git would answer for whatever repository encloses this tree.
if [ ! -e .git ] || ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "There is no $folder, and no git history with commit $commit to unpack it from." >&2
    exit 1
fi

# The folder appears whole or not at all, so that an interrupted run is not taken for a release.
mkdir -p "$(dirname "$folder")"
work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir "$work/tree"
git archive -o "$work/tree.tar" "$commit"
tar -xf "$work/tree.tar" -C "$work/tree"
mv "$work/tree" "$folder"
