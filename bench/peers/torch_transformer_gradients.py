"""Holds a step of weft-nmt's Transformer to torch_transformer.py with the same weights, in fp32.

The second model is the first after one step of plain SGD on all lines of the texts, without dropout, so their
difference is weft's gradient, but for the rounding of the new weights. Prints the mean loss, and the largest
relative error of a tensor's gradient beyond that rounding.
"""

import argparse
import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from torch_transformer import PAD, Network

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("before")
parser.add_argument("after")
parser.add_argument("texts", type=Path, nargs="+", help="the sources, and then the target")
parser.add_argument("--rate", type=float, required=True)
parser.add_argument("--smoothing", type=float, required=True)
options = parser.parse_args()

before, after = load_file(options.before), load_file(options.after)
sides = [*(f"source{number}" for number in range(1, len(options.texts))), "target"]

# Ids are weft's plus one, since row 0 is the padding.
batch = []
for side, text in zip(sides, options.texts, strict=True):
    ids = {word: i for i, word in enumerate(bytes(before[f"words.{side}"].tolist()).split(), 1)}
    lines = ([*line.split(), b"</s>"] for line in text.read_bytes().splitlines())
    rows = [torch.tensor([ids.get(word, ids[b"<unk>"]) for word in line]) for line in lines]
    batch.append(nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PAD))

size, hidden = before["decoder.0.feed-forward.down"].shape
layers = sum(name.startswith("decoder.") and name.endswith(".qkv") for name in before)
network = Network([len(before[f"vectors.{side}"]) + 1 for side in sides], size, hidden, layers, 0)
modules = {f"vectors.{side}": table for side, table in zip(sides, network.embed, strict=True)}
for stack in ("encoder", "decoder"):
    modules[f"{stack}.norm"] = getattr(network, f"{stack}_norm")
    for layer, block in enumerate(getattr(network, stack)):
        norms = zip(("attention.norm", "feed-forward.norm", "cross.norm"), block.norms, strict=False)
        own = {**dict(norms), "attention.qkv": block.qkv, "attention.out": block.out}
        own |= {"feed-forward.up": block.up, "feed-forward.down": block.down}
        if len(block.norms) == 3:
            own |= {"cross.q": block.q, "cross.kv": block.kv, "cross.out": block.cross_out}
        modules |= {f"{stack}.{layer}.{name}": module for name, module in own.items()}
weights = {name: modules[name].weight for name, values in before.items() if values.is_floating_point()}
assert len(weights) == len(list(network.parameters()))
for name, weight in weights.items():
    weight.data[-len(before[name]) :] = before[name]

# Neither the padding nor <s>, which is the last word, has a logit.
logits = network.logits(batch, start=len(before["vectors.target"]))[:, 1:-1]
loss = functional.cross_entropy(
    logits, batch[-1].flatten() - 1, ignore_index=PAD - 1, label_smoothing=options.smoothing
)
loss.backward()

# weft's SGD follows the mean gradient of a line.
step = options.rate * int((batch[-1] != PAD).sum()) / len(batch[-1])
errors = []
for name, weight in weights.items():
    ours, theirs = (before[name] - after[name]) / step, weight.grad[-len(before[name]) :]
    rounding = after[name].abs() * torch.finfo(torch.float32).eps / 2 / step
    errors.append(float(((ours - theirs).abs() - rounding).clamp(min=0).norm() / theirs.norm()))
print(json.dumps({"loss": loss.item(), "gradient_error": max(errors)}))
