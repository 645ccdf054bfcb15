#!/bin/sh
# Installs those of the named Debian packages that are missing. On another system it only lists them.
set -eu

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu, so nothing is installed. weft needs your system's equivalents of:"
  printf '  %s\n' "$@"
  exit 0
fi

# Leave only the missing packages as arguments.
for package; do
  shift
  dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
    set -- "$@" "$package"
done
if [ $# -eq 0 ]; then
  echo "All the packages needed are installed."
  exit 0
fi

sudo=
if [ "$(id -u)" -ne 0 ]; then
  sudo=sudo
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing, and there is no sudo. As root, run: apt-get update && apt-get install $*" >&2
    exit 1
  fi
fi

apt_get() {
  echo "Running: ${sudo:+sudo }apt-get $*"
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 "$@"
}

# Empty package lists fail the simulation, and stale ones fail the download.
if ! { apt-get install --simulate "$@" >/dev/null 2>&1 && apt_get install --yes --no-install-recommends "$@"; }; then
  apt_get update
  apt_get install --yes --no-install-recommends "$@"
fi
