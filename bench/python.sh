#!/bin/sh
# Runs a Python that has the required packages: that of $VENV or build/venv, made on demand, or else $PYTHON as it is.
# usage: python.sh REQUIREMENTS ARGUMENT...
set -eu

requirements=$1
shift
venv=${VENV:-build/venv}
stamp=$venv/installed-$(cksum <"$requirements" | cut -d ' ' -f 1)

prepare() {
  echo "Installing $requirements into $venv" >&2
  { [ -x "$venv"/bin/pip ] || python3 -m venv "$venv"; } &&
    "$venv"/bin/pip install --quiet --disable-pip-version-check --retries 1 -r "$requirements" &&
    touch "$stamp"
}

if [ -n "${PYTHON:-}" ]; then
  exec "$PYTHON" "$@"
elif [ -e "$stamp" ] || prepare >&2; then
  exec "$venv"/bin/python "$@"
else
  echo "That needs the network and python3-venv. Going on with python3 as it is." >&2
  exec python3 "$@"
fi
