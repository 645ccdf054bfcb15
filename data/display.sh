# How the demos show what they do.
# shellcheck shell=sh

heading() {
  if [ -t 1 ]; then printf '\n\033[1m%s\033[0m\n' "$1"; else printf '\n%s\n' "$1"; fi
}

# Prints a command and runs it.
show() {
  printf '$ %s\n' "$*"
  "$@"
}
