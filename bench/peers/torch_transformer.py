"""Trains a Transformer translator, or with no source a language model, as a careful PyTorch user would.

Its blocks are pre-norm, with RMSNorm, rotary positions and SwiGLU. One encoder reads each source, and the
decoder attends to all of them at once. It has fused attention and AdamW, and batches of like lengths on the
device. A GPU uses bf16 autocast and, with --graph, a CUDA graph for each shape. It prints a line of JSON for
each epoch, with the target tokens a second. The folder holds train.LANGUAGE.gz.
"""

import argparse
import gzip
import json
import random
import time
from collections import Counter, defaultdict

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD = 64
PAD, START, END, UNKNOWN = range(4)
Batch = list[Tensor]  # a padded matrix for each source, and one for the target
Memory = tuple[Tensor, Tensor]  # the encoder's outputs, and which of them are no padding


def up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (-1, HEAD)).transpose(1, 2)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    return (
        functional.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        .transpose(1, 2)
        .flatten(2)
    )


def rotate(x: Tensor, rotary: Tensor) -> Tensor:
    (u, v), (cos, sin) = x.chunk(2, -1), rotary[:, : x.shape[2]]
    return torch.cat([u * cos - v * sin, v * cos + u * sin], -1).to(x.dtype)


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, size: int, hidden: int, dropout: float, cross: bool) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(size) for _ in range(2 + cross))
        self.qkv, self.out = nn.Linear(size, 3 * size, bias=False), nn.Linear(size, size, bias=False)
        self.up, self.down = nn.Linear(size, 2 * hidden, bias=False), nn.Linear(hidden, size, bias=False)
        if cross:
            self.q, self.kv, self.cross_out = (nn.Linear(size, n * size, bias=False) for n in (1, 2, 1))
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Tensor, rotary: Tensor, mask: Tensor | None, memory: Memory | None) -> Tensor:
        q, k, v = map(heads, self.qkv(self.norms[0](x)).chunk(3, -1))
        x = x + self.drop(self.out(attend(rotate(q, rotary), rotate(k, rotary), v, mask)))
        if memory is not None:
            k, v = map(heads, self.kv(memory[0]).chunk(2, -1))
            x = x + self.drop(self.cross_out(attend(heads(self.q(self.norms[2](x))), k, v, memory[1])))
        gate, value = self.up(self.norms[1](x)).chunk(2, -1)
        return x + self.drop(self.down(functional.silu(gate) * value))


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, words: list[int], size: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        translates = len(words) > 1
        self.scale = size**0.5
        self.embed = nn.ModuleList(nn.Embedding(count, size) for count in words)
        self.encoder = nn.ModuleList(Block(size, hidden, dropout, False) for _ in range(layers * translates))
        self.decoder = nn.ModuleList(Block(size, hidden, dropout, translates) for _ in range(layers))
        self.encoder_norm, self.decoder_norm = nn.RMSNorm(size) if translates else None, nn.RMSNorm(size)
        self.drop = nn.Dropout(dropout)
        angles = torch.outer(torch.arange(512.0), 10000 ** -(torch.arange(0, HEAD, 2) / HEAD))
        self.register_buffer("rotary", torch.stack([angles.cos(), angles.sin()]))
        for table in self.embed:
            nn.init.normal_(table.weight, std=1 / self.scale)

    def encode(self, texts: Batch) -> Memory | None:
        if self.encoder_norm is None:
            return None
        states, masks = [], [(text != PAD)[:, None, None] for text in texts]
        for side, text in enumerate(texts):
            x = self.drop(self.embed[side](text) * self.scale)
            for block in self.encoder:
                x = block(x, self.rotary, masks[side], None)
            states.append(self.encoder_norm(x))
        return torch.cat(states, 1), torch.cat(masks, -1)

    def logits(self, batch: Batch, start: int = START) -> Tensor:
        memory = self.encode(batch[:-1])
        x = self.drop(self.embed[-1](functional.pad(batch[-1][:, :-1], (1, 0), value=start)) * self.scale)
        for block in self.decoder:
            x = block(x, self.rotary, None, memory)
        return functional.linear(self.decoder_norm(x), self.embed[-1].weight).flatten(0, 1)

    def loss(self, batch: Batch) -> Tensor:
        smoothing = 0.1 if len(batch) > 1 else 0.0
        return functional.cross_entropy(
            self.logits(batch), batch[-1].flatten(), ignore_index=PAD, label_smoothing=smoothing
        )


def read_ids(path: str) -> tuple[list[list[int]], int]:
    """Also returns the size of the vocabulary, rounded up for tensor cores."""
    with gzip.open(path, "rt", encoding="utf-8", newline="\n") as file:
        lines = [line.split() for line in file]
    counts = Counter(word for line in lines for word in line)
    ids = {word: i for i, (word, count) in enumerate(counts.most_common(), UNKNOWN + 1) if count > 1}
    return [[*(ids.get(word, UNKNOWN) for word in line), END] for line in lines], up(len(ids) + 4, 64)


def make_batches(sides: list[list[list[int]]], tokens: int, device: str) -> list[Batch]:
    """Widths are rounded up, so that shapes repeat."""
    rows = list(zip(*sides, strict=True))
    random.shuffle(rows)
    by_width = defaultdict(list)
    for row in rows:
        by_width[up(len(row[-1]), 4)].append(row)
    batches = []
    for width, same in by_width.items():
        same.sort(key=lambda row: max(map(len, row[:-1]), default=0))
        for first in range(0, len(same), tokens // width):
            group = same[first : first + tokens // width]
            columns = list(
                zip(*(group * 2 if len(group) == 1 else group), strict=True)
            )  # or it compiles again
            widths = [*(up(max(map(len, column)), 8) for column in columns[:-1]), width]
            padded = (
                [line + [PAD] * (n - len(line)) for line in c] for c, n in zip(columns, widths, strict=True)
            )
            batches.append([torch.tensor(side, device=device) for side in padded])
    return batches


def train(options: argparse.Namespace) -> None:
    on_gpu = options.device == "cuda"
    languages = [*filter(None, options.sources.split(",")), options.target]
    sides = [read_ids(f"{options.folder}/train.{language}.gz") for language in languages]
    batches = make_batches([lines for lines, _ in sides], options.batch_tokens, options.device)
    counted = [(batch, int((batch[-1] != PAD).sum())) for batch in batches]
    network = Network([words for _, words in sides], options.size, options.hidden, options.layers, 0.3)
    network.to(options.device)
    groups = [
        {"params": [w for w in network.parameters() if w.dim() == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0.0))
    ]
    rate = torch.tensor(2e-4, device=options.device)
    optimizer = torch.optim.AdamW(groups, lr=rate, betas=(0.9, 0.98), fused=True, capturable=on_gpu)
    loss_of = torch.compile(network.loss, dynamic=True) if options.compile else network.loss

    def step(batch: Batch) -> None:
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast(options.device, torch.bfloat16, enabled=on_gpu, cache_enabled=False):
            loss = loss_of(batch)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()

    graphs: dict[object, tuple[Batch, torch.cuda.CUDAGraph]] = {}
    side, pool = (torch.cuda.Stream(), torch.cuda.graph_pool_handle()) if options.graph else (None, None)

    def replay(batch: Batch) -> None:
        shape = tuple(each.shape for each in batch)
        if shape in graphs:
            for kept, new in zip(graphs[shape][0], batch, strict=True):
                kept.copy_(new)
            graphs[shape][1].replay()
            return
        fixed, graph = graphs[shape] = [each.clone() for each in batch], torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            step(fixed)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, pool=pool):
            step(fixed)

    for epoch in range(1, options.epochs + 1):
        random.shuffle(counted)
        work, start = counted[: options.epoch_steps], time.perf_counter()
        for batch, _ in work:
            (replay if options.graph else step)(batch)
        if on_gpu:
            torch.cuda.synchronize()
        speed = sum(tokens for _, tokens in work) / (time.perf_counter() - start)
        print(json.dumps({"epoch": epoch, "per_second": speed}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--sources", default="de,fr")
    parser.add_argument("--target", default="en")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--hidden", type=int, default=768)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--batch-tokens", type=int, default=4096, help="of the padded target")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--epoch-steps", type=int, help="cut each epoch short")
    parser.add_argument("--graph", action="store_true", help="replay each step as a CUDA graph")
    parser.add_argument("--compile", action="store_true", help="compile the loss")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    arguments = parser.parse_args()
    torch.manual_seed(1)
    random.seed(1)
    torch.set_num_threads(arguments.threads)
    train(arguments)
