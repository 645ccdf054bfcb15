"""Writes a word2vec binary file of random vectors, whose keys are w0, w1 and so on."""

import argparse
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", type=int)
parser.add_argument("size", type=int)
parser.add_argument("output", type=Path)
options = parser.parse_args()

BLOCK = 10_000
random = np.random.default_rng(1)
with options.output.open("wb") as out:
    out.write(b"%d %d\n" % (options.rows, options.size))
    for first in range(0, options.rows, BLOCK):
        # Six decimals, as word2vec's text has them.
        shape = (min(BLOCK, options.rows - first), options.size)
        block = random.integers(-999_999, 1_000_000, shape, np.int32).astype("<f4") / np.float32(1e6)
        out.write(b"".join(b"w%d %s\n" % (first + i, row.tobytes()) for i, row in enumerate(block)))
