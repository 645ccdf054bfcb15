#!/bin/sh
# Makes a corpus of nine million English words from three of Debian's dictionaries. It installs nothing.
# usage: english.sh OUTPUT
set -eu

output=$1
mkdir -p "$(dirname "$output")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch" "$output.part"' EXIT
trap 'exit 130' HUP INT TERM

give_up() {
  echo "Cannot make the English corpus: $1." >&2
  echo "Give a text of your own instead, as in: make demo CORPUS=book.txt" >&2
  exit 1
}

# For when the system's package lists are empty or stale. Lists of our own need no root.
apt_with_own_lists() {
  mkdir -p "$scratch/lists/partial" "$scratch/cache"
  apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache" "$@"
}

download() (
  cd "$scratch"
  apt-get -qq download "$1" 2>/dev/null || { apt_with_own_lists update && apt_with_own_lists download "$1"; }
)

chown _apt "$scratch" 2>/dev/null || true # under root, apt downloads as this user
for name in gcide wn foldoc; do
  book=/usr/share/dictd/$name.dict.dz
  if [ ! -r "$book" ]; then
    command -v apt-get >/dev/null || give_up "$book is missing, and only Debian and Ubuntu can fetch it"
    echo "download dict-$name" >&2
    download "dict-$name" >&2 || give_up "the package dict-$name could not be downloaded"
    dpkg-deb --extract "$scratch/dict-$name"_*.deb "$scratch/$name"
    book=$scratch/$name$book
  fi
  gzip -dc <"$book" >"$scratch/book"
  perl "$(dirname "$0")/paragraphs.pl" "$name" <"$scratch/book"
done >"$output.part"
mv "$output.part" "$output"
