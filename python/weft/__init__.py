"""Word vectors, classifiers, language models and translation. The guide is weft's docs/python.md."""

from ._load import Error, WeftWarning, backend
from ._load import version as __version__
from ._weft import State
from .classifier import Classifier, ClassifierReport
from .lattice import LatticePath, LatticeRescorer
from .model import Model
from .rerank import Reranker
from .text import Edits, bleu, cer, chrf, edits, read_lines, read_nbest, tokenize, wer
from .training import Lines, train_classifier, train_cslm, train_ngram, train_nmt, train_vectors
from .vectors import Vectors

__all__ = [
    "Classifier",
    "ClassifierReport",
    "Edits",
    "Error",
    "LatticePath",
    "LatticeRescorer",
    "Lines",
    "Model",
    "Reranker",
    "State",
    "Vectors",
    "WeftWarning",
    "__version__",
    "backend",
    "bleu",
    "cer",
    "chrf",
    "edits",
    "read_lines",
    "read_nbest",
    "tokenize",
    "train_classifier",
    "train_cslm",
    "train_ngram",
    "train_nmt",
    "train_vectors",
    "wer",
]
