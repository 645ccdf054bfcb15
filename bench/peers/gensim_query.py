"""Loads a word2vec file with gensim, and prints the ten nearest neighbours of one word."""

import sys

from gensim.models import KeyedVectors

path, word = sys.argv[1:]
vectors = KeyedVectors.load_word2vec_format(path, binary=path.endswith(".bin"))
for neighbour, cosine in vectors.most_similar(word):
    print(word, neighbour, cosine, sep="\t")
