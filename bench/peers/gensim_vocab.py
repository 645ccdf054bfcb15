"""Prints the seconds that gensim's build_vocab takes on a corpus, and the number of words that it keeps."""

import sys
import time

from gensim.models import Word2Vec

# build_vocab also makes the vectors, so they are as small as can be.
model = Word2Vec(vector_size=1, min_count=5)
start = time.perf_counter()
model.build_vocab(corpus_file=sys.argv[1])
print(time.perf_counter() - start, len(model.wv))
