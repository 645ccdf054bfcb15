"""Trains word vectors with gensim by its fastest route, corpus_file. The options are weft-skipgram's."""

import argparse

from gensim.models import FastText, Word2Vec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus")
parser.add_argument("-o", "--output", required=True, help="a word2vec binary file")
parser.add_argument("--size", type=int, default=100)
parser.add_argument("--sample", type=float, default=1e-3)
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--cbow", action="store_true")
parser.add_argument("--hs", action="store_true")
parser.add_argument("--negative", type=int, help="5, or none with --hs")
parser.add_argument("--char-ngrams")
options = parser.parse_args()

lengths = (
    dict(zip(("min_n", "max_n"), map(int, options.char_ngrams.split("-")), strict=True))
    if options.char_ngrams
    else {}
)
model = (FastText if lengths else Word2Vec)(
    corpus_file=options.corpus,
    vector_size=options.size,
    window=5,
    min_count=5,
    epochs=5,
    sample=options.sample,
    sg=not options.cbow,
    hs=options.hs,
    negative=options.negative or (0 if options.hs else 5),
    alpha=0.05 if options.cbow else 0.025,
    workers=options.threads,
    seed=options.seed,
    **lengths,
)
model.wv.save_word2vec_format(options.output, binary=True)
