#!/bin/sh
# Installs the Python package into a new environment outside the source, and trains, saves, reloads and queries.
# usage: try-python.sh [PIP_OPTION...] WHEEL|SDIST|FOLDER|GIT_URL
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
unset PYTHONPATH
python3 -m venv "$folder/venv"
PATH=$folder/venv/bin:$PATH
pip install --quiet --disable-pip-version-check --no-compile "$@"
cd "$folder"

python - <<'END'
import weft

lines = [f"the {who} sees a {what}" for who in ("king", "queen") for what in ("house", "whale")] * 20
weft.train_vectors(lines, size=8, sample=0, output="vectors.bin", quiet=True)
assert len(weft.Vectors("vectors.bin").nearest("king", top=3)) == 3
weft.train_ngram(iter(lines), order=3, quiet=True).save("lm.weft")
good, bad = weft.Model("lm.weft").score(["the king sees a whale", "whale a sees king the"])
assert good > bad
END
weft-vectors nearest vectors.bin king | grep -q queen
[ "$(echo 我们喜欢音乐 | weft-tokenize)" = '我们 喜欢 音乐' ] # by ICU's dictionary

# MAGIC hides the system's database from libmagic.
printf '\004"M\030\144\100\247\000\000\000\000\005]\314\002' >text.lz4
MAGIC=/nonexistent weft-vocab text.lz4 2>&1 | grep -q 'compressed with lz4'

# Only what every Linux has may come from the system.
if ldd venv/lib/*/site-packages/weft/bin/* venv/lib/*/site-packages/weft/*.so | grep '=>' | grep -v "=> $folder" |
  grep -Ev 'lib(c|m|z|dl|rt|pthread|stdc\+\+|gcc_s|cublas(Lt)?)\.so'; then
  echo "These libraries are not in the package."
  exit 1
fi
for library in venv/lib/*/site-packages/weft.libs/*.so*; do
  name=$(basename "$library" | sed 's/\(p-r0\)\{0,1\}[-.].*//') # OpenBLAS's file is libopenblasp-r0...
  ls venv/lib/*/site-packages/weft-*.dist-info/licenses/"$name"/* >/dev/null
done
echo "The Python package works."
