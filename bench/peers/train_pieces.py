"""Trains a SentencePiece model with the library's defaults, as CCNet does: TEXT PREFIX SIZE."""

import sys

import sentencepiece

sentencepiece.SentencePieceTrainer.train(
    input=sys.argv[1], model_prefix=sys.argv[2], vocab_size=int(sys.argv[3]), minloglevel=2
)
