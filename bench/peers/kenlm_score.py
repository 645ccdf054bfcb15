"""Loads an ARPA file with KenLM's Python module, and prints the sum of the log10 scores of a text."""

import sys
from pathlib import Path

import kenlm

model = kenlm.Model(sys.argv[1])
with Path(sys.argv[2]).open("rb") as lines:
    print(sum(map(model.score, lines)))
