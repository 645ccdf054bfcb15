"""The log probability of each line under a pretrained model, as a careful user of transformers gets it.

Repeated lines are scored once, and batches are sorted by length. A line is scored between the model's start
and end tokens. Prints the seconds without loading, and then a natural log for each line, for each model.
"""

import argparse
import time
from pathlib import Path

import torch
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("text", type=Path)
parser.add_argument("models", type=Path, nargs="+")
parser.add_argument("--dtype", default="float32")
parser.add_argument("--device", default="cpu")
parser.add_argument("--tokens", type=int, default=2048, help="in a batch")
options = parser.parse_args()


def encode(folder: Path, lines: list[str]) -> list[list[int]]:
    if not (folder / "tokenizer.json").exists():
        return list(SentencePieceProcessor(model_file=str(folder / "tokenizer.model")).encode(lines))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    return [each.ids for each in tokenizer.encode_batch_fast(lines, add_special_tokens=False)]


def score(folder: Path, lines: list[str]) -> None:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, options.dtype))
    model = model.to(options.device).eval()
    model(torch.zeros(1, 8, dtype=torch.long, device=options.device)).logits.sum().item()  # loads the kernels
    start = time.perf_counter()
    distinct = list(set(lines))
    ids = [[model.config.bos_token_id, *row, model.config.eos_token_id] for row in encode(folder, distinct)]
    order, scores = sorted(range(len(ids)), key=lambda i: -len(ids[i])), dict[str, float]()
    while order:
        width = len(ids[order[0]])
        rows = max(1, options.tokens // width)
        batch, order = order[:rows], order[rows:]
        padded = torch.tensor([ids[i] + [-100] * (width - len(ids[i])) for i in batch], device=options.device)
        logits = model(padded[:, :-1].clamp(min=0), use_cache=False).logits.float()
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), padded[:, 1:].flatten(), reduction="none"
        )
        sums = -losses.view(len(batch), -1).double().sum(1)
        scores.update(zip((distinct[i] for i in batch), sums.tolist(), strict=True))
    print(time.perf_counter() - start, *(f"{scores[line]:.6f}" for line in lines))


with torch.inference_mode():
    for each in options.models:
        score(each, options.text.read_bytes().decode().split("\n")[:-1])
