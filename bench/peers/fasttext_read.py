"""Loads a fastText model with fastText or gensim, and prints as JSON the vectors of the words in a file."""

import argparse
import json
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("program", choices=("fasttext", "gensim"))
parser.add_argument("model")
parser.add_argument("words", type=Path, help="one on each line")
options = parser.parse_args()

if options.program == "fasttext":
    import fasttext

    vector_of = fasttext.load_model(options.model).get_word_vector
else:
    from gensim.models.fasttext import load_facebook_model

    vector_of = load_facebook_model(options.model).wv.get_vector
words = options.words.read_text(encoding="utf-8").splitlines()
print(json.dumps({word: vector_of(word).tolist() for word in words}))
