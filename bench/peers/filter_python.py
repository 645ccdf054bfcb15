"""Filters JSON Lines as CCNet does: keeps English by fastText, and adds KenLM's perplexity of its pieces."""

import json
import sys
from pathlib import Path

import fasttext
import kenlm
import sentencepiece

languages = fasttext.load_model(sys.argv[1])
model = kenlm.Model(sys.argv[2])
pieces = sentencepiece.SentencePieceProcessor(model_file=sys.argv[3])

with Path(sys.argv[4]).open(encoding="utf-8") as crawl:
    for line in crawl:
        record = json.loads(line)
        # predict() wraps this call, and fails with NumPy 2.
        found = languages.f.predict(record["text"].replace("\n", " ") + "\n", 1, 0.8, "strict")
        if not found or found[0][1] != "__label__en":
            continue
        total = tokens = 0
        for sentence in record["text"].split("\n"):
            split = pieces.encode(sentence, out_type=str)
            total += model.score(" ".join(split))
            tokens += len(split) + 1
        record["perplexity"] = 10 ** (-total / tokens)
        print(json.dumps(record, ensure_ascii=False))
