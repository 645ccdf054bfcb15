"""Prints the token ids of each line under a folder's tokenizer, as `weft-tokenize --model` does."""

import sys
from pathlib import Path

from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

folder, text = map(Path, sys.argv[1:])
lines = text.read_bytes().decode().split("\n")[:-1]
if (folder / "tokenizer.json").exists():
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    rows = [each.ids for each in tokenizer.encode_batch_fast(lines, add_special_tokens=False)]
else:
    rows = SentencePieceProcessor(model_file=str(folder / "tokenizer.model")).encode(lines)
print("\n".join(" ".join(map(str, row)) for row in rows))
