"""Trains a small model with character n-grams by fastText or gensim, and saves it in fastText's format."""

import argparse

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("kind", choices=("fasttext", "fasttext-classifier", "gensim"))
parser.add_argument("text")
parser.add_argument("model")
options = parser.parse_args()

if options.kind == "gensim":
    from gensim.models.fasttext import FastText, save_facebook_model

    model = FastText(corpus_file=options.text, vector_size=20, bucket=5000, epochs=2, workers=1)
    save_facebook_model(model, options.model)
else:
    import fasttext

    train = fasttext.train_unsupervised if options.kind == "fasttext" else fasttext.train_supervised
    train(options.text, dim=20, bucket=5000, minn=1, maxn=5, epoch=2, thread=1).save_model(options.model)
