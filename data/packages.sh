# Fetches Debian packages for their data, and installs nothing. The script that reads this one defines give_up.
# shellcheck shell=sh
: "${output:?}"

mkdir -p "$(dirname "$output")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch" "$output.part"' EXIT
trap 'exit 130' HUP INT TERM
chown _apt "$scratch" 2>/dev/null || true # under root, apt downloads as this user

# For when the system's package lists are empty or stale. Lists of our own need no root.
apt_with_own_lists() {
  mkdir -p "$scratch/lists/partial" "$scratch/cache"
  apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache" "$@"
}

download() (
  cd "$scratch" || exit
  apt-get -qq download "$1" 2>/dev/null || { apt_with_own_lists update && apt_with_own_lists download "$1"; }
)

# find_in PACKAGE PATH: sets `found` to the installed path, or else to that in a copy of the package.
find_in() {
  found=$2
  [ ! -r "$found" ] || return 0
  command -v apt-get >/dev/null || give_up "$2 is missing, and only Debian and Ubuntu can fetch it"
  echo "download $1" >&2
  download "$1" >&2 || give_up "the package $1 could not be downloaded"
  dpkg-deb --extract "$scratch/$1"_*.deb "$scratch/$1"
  found=$scratch/$1$2
}
