#!/bin/sh
# Runs the parts of the demo, data/demo/*.sh, in the order of their names, and then says what to try next.
# usage: demo.sh TOOL_FOLDER CORPUS OUTPUT_FOLDER
set -eu
# shellcheck source=data/display.sh
. "$(dirname "$0")/display.sh"

# The parts are read into this shell, and use these variables and the functions of display.sh and below.
bin=$1 corpus=$2 out=$3
suggestions=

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
