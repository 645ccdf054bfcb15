"""Trains skip-gram vectors with fastText's own module. The options are weft-skipgram's."""

import argparse
from pathlib import Path

import fasttext

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus")
parser.add_argument("-o", "--output", required=True, help="a word2vec binary file")
parser.add_argument("--size", type=int, default=100)
parser.add_argument("--sample", type=float, default=1e-3)
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--char-ngrams", required=True)
options = parser.parse_args()

shortest, longest = map(int, options.char_ngrams.split("-"))
model = fasttext.train_unsupervised(
    options.corpus,
    model="skipgram",
    dim=options.size,
    ws=5,
    minCount=5,
    epoch=5,
    t=options.sample,
    neg=5,
    lr=0.025,
    minn=shortest,
    maxn=longest,
    thread=options.threads,
    verbose=0,
)
words = [word for word in model.get_words(on_unicode_error="ignore") if word != "</s>"]
with Path(options.output).open("wb") as out:
    out.write(f"{len(words)} {options.size}\n".encode())
    for word in words:
        out.write(word.encode() + b" " + model.get_word_vector(word).tobytes() + b"\n")
