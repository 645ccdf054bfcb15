"""Trains and scores language models, with weft and with PyTorch. No run is made twice."""

import gzip
import json
import math
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from lab import Argument, Lab, Run, logged, run

LAYERS = {
    "full": "Full softmax",
    "class": "Class softmax",
    "frequency": "Class softmax, classes by frequency",
    "nce": "NCE",
    "self-normalized": "Full softmax, self-normalised",
}
SETTINGS = "The default network (order 7, size 256, 1,024 hidden units, tied) and batch (1,024)"
BATCH = 1024
# A timing has this many stretches of so many steps, and the first is the warm-up.
STRETCHES = 4
STRETCH_STEPS = {"cpu": 16, "cuda": 500}


@dataclass(frozen=True)
class Text:
    name: str
    vocabulary: tuple[Argument, ...]

    def path(self, lab: Lab) -> Path:
        return ptb(lab, "train") if self == PTB else lab.corpus


PTB = Text("PTB", ("--min-count", 1))
SMALL = Text("10,000 words", ("--min-count", 5, "--max-vocab", 10_000))
LARGE = Text("80,000 words", ("--min-count", 5))


def ptb(lab: Lab, part: str) -> Path:
    return lab.public(f"ptb/ptb.{part}.txt.gz")


def lines_of(path: Path) -> Iterator[bytes]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
        yield from lines


@cache
def tokens_in(path: Path) -> int:
    return sum(len(line.split()) + 1 for line in lines_of(path))


@cache
def head(lab: Lab, path: Path, lines: int) -> Path:
    short = lab.scratch / f"{path.name}-{lines}.txt"
    short.write_bytes(b"".join(islice(lines_of(path), lines)))
    return short


def announce(what: str) -> None:
    print(f"[{what}]", file=sys.stderr, flush=True)


@cache
def classes(lab: Lab, text: Text, method: str) -> tuple[Path, Run]:
    """As many classes as the square root of the vocabulary, which is 100 for PTB."""
    file = lab.scratch / f"{text.name}-{method}.classes"
    options = (*text.vocabulary, "--method", method, "--threads", lab.threads, "-o", file)
    return file, lab.weft("classes", text.path(lab), *options)


def options_for(lab: Lab, text: Text, layer: str) -> list[Argument]:
    options: list[Argument] = [text.path(lab), *text.vocabulary, "--threads", lab.threads, "--patience", 0]
    if layer in ("class", "frequency"):
        return [*options, "--class-file", classes(lab, text, "exchange" if layer == "class" else layer)[0]]
    if layer == "self-normalized":
        return [*options, "--self-normalize", "0.1"]
    return [*options, "--output-layer", layer]


@dataclass(frozen=True)
class Training:
    process: Run
    model: Path


@cache
def converged(lab: Lab, layer: str) -> Training:
    """The default 20 epochs of PTB."""
    announce(f"weft-cslm: {layer}, PTB, 20 epochs")
    model = lab.scratch / f"{layer}.weft"
    options = (*options_for(lab, PTB, layer), "--valid", ptb(lab, "valid"))
    return Training(lab.weft("cslm", *options, "--log", model.with_suffix(".log"), "-o", model), model)


@cache
def trained_briefly(lab: Lab, layer: str) -> Path:
    """Always by the CPU build."""
    announce(f"weft-cslm: {layer}, PTB, a few steps on the CPU")
    model = lab.scratch / f"{layer}-brief.weft"
    options = (*options_for(lab, PTB, layer), "--valid", head(lab, ptb(lab, "valid"), 20))
    run([lab.tools("cpu") / "weft-cslm", *options, "--max-steps", 20, "-o", model])
    return model


def some_model(lab: Lab, layer: str) -> Path:
    """A model of PTB. A card has the converged one at hand."""
    return converged(lab, layer).model if lab.backend == "cuda" else trained_briefly(lab, layer)


@cache
def perplexity(lab: Lab, layer: str) -> float:
    """Of PTB's test set, from the line that includes unknown words."""
    said = lab.weft("score", "-m", converged(lab, layer).model, "--perplexity", ptb(lab, "test")).output
    return float(dict(line.split("\t") for line in said.splitlines())["Perplexity including OOVs:"])


@cache
def speed(lab: Lab, text: Text, layer: str) -> float:
    """Examples/s of training alone. Entries have like numbers of examples, so rates average harmonically."""
    if text == PTB and lab.backend == "cuda":
        log = converged(lab, layer).model.with_suffix(".log")
    else:
        announce(f"weft-cslm: {layer}, {text.name}, timing")
        log = lab.scratch / "timing.log"
        batches = math.ceil(tokens_in(text.path(lab)) / BATCH)
        checks = max(1, batches // STRETCH_STEPS[lab.backend])
        options = (*options_for(lab, text, layer), "--valid", head(lab, text.path(lab), 20))
        options += ("--checks", checks, "--max-steps", math.ceil(STRETCHES * batches / checks))
        lab.weft("cslm", *options, "--log", log, "-o", "/dev/null")  # so no checkpoint follows each stretch
    speeds = logged(log, "per_second")
    return statistics.harmonic_mean(speeds[1:] or speeds)


@cache
def torch_speed(lab: Lab) -> float:
    """The same for PyTorch, with a full softmax on PTB. On a card its stretches are whole epochs, as ours."""
    announce("PyTorch: full, PTB, timing")
    options: list[Argument] = [ptb(lab, "train"), "--tie", "--device", lab.backend, "--threads", lab.threads]
    options += ["--graph"] if lab.backend == "cuda" else ["--epoch-steps", STRETCH_STEPS["cpu"]]
    said = lab.peer("torch_cslm.py", *options, "--epochs", STRETCHES, needs="torch").output
    return float(json.loads(said.splitlines()[-1])["steady_per_second"])
