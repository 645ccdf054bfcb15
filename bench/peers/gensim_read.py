"""Loads a word2vec file with gensim, and prints as JSON its rows, or its scores in gensim's own tests."""

import argparse
import json
from pathlib import Path

from gensim.models import KeyedVectors

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("vectors", type=Path, help="binary if its name has .bin in it, else text")
parser.add_argument("--analogies")
parser.add_argument("--pairs")
options = parser.parse_args()

vectors = KeyedVectors.load_word2vec_format(str(options.vectors), binary=".bin" in options.vectors.suffixes)
if options.analogies:
    total = vectors.evaluate_word_analogies(options.analogies)[1][-1]
    right, wrong = len(total["correct"]), len(total["incorrect"])
    print(json.dumps({"right": right, "answered": right + wrong}))
elif options.pairs:
    pearson, spearman, _ = vectors.evaluate_word_pairs(options.pairs)
    print(json.dumps({"pearson": float(pearson[0]), "spearman": float(spearman[0])}))
else:
    print(json.dumps({key: vectors[key].tolist() for key in vectors.index_to_key}))
