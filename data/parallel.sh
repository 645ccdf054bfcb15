#!/bin/sh
# Makes a parallel corpus from the messages of LibreOffice, as its translators wrote them for Debian's packages.
# A line is German, French and English, with tabs between them. It installs nothing.
# usage: parallel.sh OUTPUT
set -eu

give_up() {
  echo "Cannot make the parallel corpus: $1." >&2
  echo "Give one of your own instead, with two sources and a target between tabs: make demo-translate PARALLEL=file" >&2
  exit 1
}

output=$1
# shellcheck source=data/packages.sh
. "$(dirname "$0")/packages.sh"
set --
for language in de fr; do
  find_in "libreoffice-l10n-$language" "/usr/lib/libreoffice/program/resource/$language/LC_MESSAGES"
  set -- "$@" "$found"
done
perl "$(dirname "$0")/catalogues.pl" "$@" >"$output.part"
[ -s "$output.part" ] || give_up "the packages share no messages"
mv "$output.part" "$output"
