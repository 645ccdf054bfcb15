#!/bin/sh
# Packs the source as it is now: the files that git tracks, or without git all but build/.
# usage: dist.sh FOLDER/NAME.tar.gz
set -eu
tarball=$1

list=$(mktemp)
trap 'rm -f "$list" "$tarball.part"' EXIT
if [ -e .git ]; then
  git ls-files -z >"$list"
else
  find . \( -path ./build -o -name '*_cache' -o -name __pycache__ \) -prune -o -type f -printf '%P\0' >"$list"
fi
mkdir -p "$(dirname "$tarball")"
LC_ALL=C sort -z "$list" | tar --create --gzip --file "$tarball.part" --null --files-from - \
  --transform "s|^|$(basename "$tarball" .tar.gz)/|" --owner 0 --group 0 --numeric-owner --mode u+w,go=rX \
  ${SOURCE_DATE_EPOCH:+--mtime "@$SOURCE_DATE_EPOCH"}
mv "$tarball.part" "$tarball"
echo "$tarball"
