#!/bin/sh
# Runs the parts of the demo, data/demo/*.sh, in the order of their names, and then says what to try next.
# usage: demo.sh TOOL_FOLDER CORPUS OUTPUT_FOLDER
set -eu

# The parts are read into this shell, and use these variables and the three functions below.
bin=$1 corpus=$2 out=$3
suggestions=

heading() {
  if [ -t 1 ]; then printf '\n\033[1m%s\033[0m\n' "$1"; else printf '\n%s\n' "$1"; fi
}

# Prints a command and runs it.
show() {
  printf '$ %s\n' "$*"
  "$@"
}

# Keeps a command, given as a tool's name and its arguments, for the end.
suggest() {
  suggestions="$suggestions  $bin/$*
"
}

if [ ! -f "$corpus" ]; then
  echo "CORPUS must name a text file, and '$corpus' is not one." >&2
  exit 1
fi
mkdir -p "$out"
for part in "$(dirname "$0")"/demo/*.sh; do
  # shellcheck source=/dev/null
  . "$part"
done
heading "Try next"
printf '%s' "$suggestions"
