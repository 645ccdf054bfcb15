#!/bin/bash
# Tries the last commit as its users will meet it: installed from a clone, installed from a package that was
# made from the tarball, and its portable kernels on 64-bit Arm. All of it happens in a scratch folder.
set -euo pipefail
trap 'echo "The release check failed at: $BASH_COMMAND" >&2' ERR
# shellcheck source=data/display.sh
. data/display.sh

if [[ ! -e .git ]]; then
  echo "The release check clones this folder, so it needs a git checkout." >&2
  exit 1
fi
for program in git dpkg-shlibdeps pkg-config aarch64-linux-gnu-g++ qemu-aarch64; do
  command -v "$program" >/dev/null && continue
  echo "The release check needs $program; on Debian or Ubuntu, run: make deps release-check" >&2
  exit 1
done
git diff --quiet HEAD || echo "Changes that are not committed are not checked." >&2

# The settings of the calling make must not reach a user's build, but for the number of jobs.
jobs=$(grep -oE -- '-j[0-9]+' <<<"${MAKEFLAGS-}" || true)
unset MAKEFLAGS MAKELEVEL BACKEND BUILD DESTDIR LIBDIR MPI PREFIX SANITIZE
build() { show make --silent ${jobs:+"$jobs"} "$@"; }

url=file://$PWD commit=$(git rev-parse HEAD)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Dependencies are checked against the real system, since the scratch root has no other package.
dpkg_in_scratch_root() {
  PATH=$PATH:/usr/sbin:/sbin dpkg --root "$scratch/root" --log /dev/null --path-include '*' \
    --force-not-root --force-depends "$@" >dpkg.log 2>&1 || { cat dpkg.log >&2 && false; }
}

heading "Installing from a clone"
show git clone --quiet --no-checkout "$url" clone
git -C clone checkout --quiet --detach "$commit"
build -C clone install dist PREFIX="$scratch/prefix"
cp clone/packaging/try-installed.sh .

heading "Making the package from the tarball, without git"
mkdir source
tar --extract --file clone/build/weft-*.tar.gz --directory source --strip-components 1
build -C source deb
mv source/build/weft_*.deb weft.deb
dpkg-deb --field weft.deb Depends
apt-get install --simulate ./weft.deb >/dev/null
mkdir -p root/var/lib/dpkg
dpkg_in_scratch_root --install weft.deb
if grep --recursive --files-with-matches --fixed-strings "$scratch" root/usr; then
  echo "These files name the folder that they were built in." >&2
  exit 1
fi

heading "The portable kernels on 64-bit Arm"
build -C source test-arm

rm -rf clone source
heading "The main job with the clone's installation, now that the clone is gone"
./try-installed.sh "$scratch/prefix"
heading "The main job with the package"
./try-installed.sh "$scratch/root/usr"

heading "Removing the package"
dpkg_in_scratch_root --purge weft
[[ ! -e root/usr ]]
echo "The release check passed."
