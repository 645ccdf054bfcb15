"""Scores an output with sacrebleu, and prints as JSON the result for each set of weft-eval's options."""

import argparse
import json
from pathlib import Path

from sacrebleu.metrics import BLEU, CHRF

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("text", type=Path)
parser.add_argument("--ref", type=Path, action="append", required=True)
options = parser.parse_args()


def lines_of(path: Path) -> list[str]:
    return path.read_bytes().decode().removesuffix("\n").split("\n")


text, references = lines_of(options.text), [lines_of(path) for path in options.ref]
results = {}
for case, lowercase in (("", False), (" --lowercase", True)):
    metrics = {
        "--tokenize none": BLEU(lowercase=lowercase, tokenize="none", smooth_method="none", force=True),
        "--smooth": BLEU(lowercase=lowercase, tokenize="none", force=True),
        "--tokenize 13a": BLEU(lowercase=lowercase, force=True),
        "--metric chrf": CHRF(lowercase=lowercase),
    }
    for name, metric in metrics.items():
        results[name + case] = metric.corpus_score(text, references).format(width=2)
print(json.dumps(results))
