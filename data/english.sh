#!/bin/sh
# Makes a corpus of nine million English words from three of Debian's dictionaries. It installs nothing.
# usage: english.sh OUTPUT
set -eu

give_up() {
  echo "Cannot make the English corpus: $1." >&2
  echo "Give a text of your own instead, as in: make demo CORPUS=book.txt" >&2
  exit 1
}

output=$1
# shellcheck source=data/packages.sh
. "$(dirname "$0")/packages.sh"
for name in gcide wn foldoc; do
  find_in "dict-$name" "/usr/share/dictd/$name.dict.dz"
  gzip -dc <"$found" >"$scratch/book"
  perl "$(dirname "$0")/paragraphs.pl" "$name" <"$scratch/book"
done >"$output.part"
mv "$output.part" "$output"
