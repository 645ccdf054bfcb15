"""How near training on the CPU comes to one large product, and what it gains from more threads."""

import math
import os
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from lab import Argument, Lab, UnavailableError, logged, run
from language_models import PTB, STRETCHES, announce, classes, lines_of, speed
from parts import Verdict, at_least, checks, markdown, tables
from translators import BATCHES, BOTH, multi30k, sources_of, texts_for

# A multiplication and an addition, in the forward product and in each of the two backward ones.
FLOPS_PER_WEIGHT = 6
TRANSLATION_STEPS = 4  # in a stretch
KERNELS = {"avx2": "Haswell", "avx512": "SkylakeX"}


@cache
def large_product(lab: Lab) -> float:
    """GFLOP/s of the library that weft is linked with."""
    announce(f"OpenBLAS: one large product, --threads {lab.threads}")
    library = next(
        word for word in run(["ldd", lab.bin / "weft-info"]).output.split() if "/libopenblas" in word
    )
    script = Path(__file__).parent.parent / "peers" / "openblas_product.py"
    # On a CPU that it does not know, OpenBLAS would choose narrower vectors than weft has.
    facts = dict(line.split(": ", 1) for line in lab.weft("info").output.splitlines())
    kernel = KERNELS.get(facts["instruction set"])
    environments = [dict(os.environ), *([{**os.environ, "OPENBLAS_CORETYPE": kernel}] if kernel else [])]
    command: list[Argument] = [sys.executable, script, library, lab.threads]
    return max(float(run(command, each).output) for each in environments)


@cache
def word_counts(path: Path) -> Counter[bytes]:
    return Counter(word for line in lines_of(path) for word in (*line.split(), b"</s>"))


def language_model_weights(layer: str, lab: Lab) -> float:
    """Those that an example meets: the hidden layer, the linear one, and its part of the output."""
    width, size, hidden = 6, 256, 1024
    counts = word_counts(PTB.path(lab))
    outputs: float = len(counts)
    if layer == "class":
        class_of = dict(line.split() for line in lines_of(classes(lab, PTB, "exchange")[0]))
        sizes = Counter(class_of.values())
        outputs = len(sizes) + sum(n * sizes[class_of[word]] for word, n in counts.items()) / counts.total()
    return width * size * hidden + hidden * size + size * outputs


def translation_weights(lab: Lab, size: int = 512) -> float:
    """The mean for a target token, with its share of the sources. Padding and zero states do not count."""
    layers, min_count = 2, 2
    target = multi30k(lab, "train", "en")
    outputs = 1 + sum(n >= min_count for n in word_counts(target).values())  # with <unk>
    square, total = size * size, 0
    for line, *sources in zip(*map(lines_of, (target, *sources_of(lab, BOTH, "train"))), strict=True):
        steps = len(line.split()) + 1
        total += steps * (layers * 8 * square + square + size * outputs)  # LSTMs, merging, output
        total += (steps - 1) * 4 * square  # feeding
        for words in (len(source.split()) for source in sources):
            total += layers * (words * 4 + (words - 1) * 2) * square  # both directions, each half as wide
            total += (layers + words + steps) * square  # combiner, keys, merging
            total += steps * words * 2 * size  # attention
    return total / word_counts(target).total()


@cache
def translation_speed(lab: Lab) -> float:
    announce(f"weft-nmt: timing, --threads {lab.threads}")
    log, stretches = lab.scratch / "timing.log", BATCHES // TRANSLATION_STEPS
    options = ("--checks", stretches, "--max-steps", math.ceil(STRETCHES * BATCHES / stretches))
    lab.weft("nmt", *texts_for(lab, BOTH, valid_lines=10), *options, "--log", log, "-o", "/dev/null")
    return statistics.harmonic_mean(logged(log, "per_second")[1:])


@dataclass(frozen=True)
class Trainer:
    name: str
    weights: Callable[[Lab], float]
    speed: Callable[[Lab], float]  # tokens/s

    def megaflops(self, lab: Lab) -> float:
        return FLOPS_PER_WEIGHT * self.weights(lab) / 1e6

    def rate(self, lab: Lab) -> float:
        return self.megaflops(lab) * self.speed(lab) / 1e3

    def gain(self, lab: Lab) -> float:
        return self.speed(lab) / self.speed(alone(lab))


def language_model(layer: str) -> Trainer:
    name = f"`weft-cslm`, {layer} softmax"
    return Trainer(name, partial(language_model_weights, layer), lambda lab: speed(lab, PTB, layer))


TRAINERS = (
    language_model("class"),
    language_model("full"),
    Trainer("`weft-nmt`, two sources", translation_weights, translation_speed),
)


def alone(lab: Lab) -> Lab:
    return replace(lab, threads=1)


def share_table(lab: Lab) -> Iterator[str]:
    bound = large_product(lab)
    rows = [["OpenBLAS, one product of side 4,096", "", "", f"{bound:,.0f}", "100%"]]
    for each in TRAINERS:
        figures = (f"{each.megaflops(lab):.1f}", f"{each.speed(lab):,.0f}", f"{each.rate(lab):,.0f}")
        rows.append([each.name, *figures, f"{each.rate(lab) / bound:.0%}"])
    header = [f"`--threads {lab.threads}`", "MFLOP a token", "Tokens/s", "GFLOP/s", "Share"]
    yield from markdown("Training on the CPU: share of the bound", header, rows)
    yield "\nThe default networks, on PTB and Multi30k. Only the products that real tokens need are counted."


def threads_table(lab: Lab) -> Iterator[str]:
    one, many = large_product(alone(lab)), large_product(lab)
    rows = [["OpenBLAS, one large product, GFLOP/s", f"{one:,.0f}", f"{many:,.0f}", f"{many / one:.1f}"]]
    for each in TRAINERS:
        speeds = (f"{each.speed(alone(lab)):,.0f}", f"{each.speed(lab):,.0f}")
        rows.append([f"{each.name}, tokens/s", *speeds, f"{each.gain(lab):.1f}"])
    header = ["Job", "One thread", f"`--threads {lab.threads}`", "Gain"]
    yield from markdown("Training on the CPU: threads", header, rows)


def share(lab: Lab) -> Iterator[Verdict]:
    bound = large_product(lab)
    for each in TRAINERS:
        what = f"{each.name}: share of OpenBLAS ({each.rate(lab):,.0f} and {bound:,.0f} GFLOP/s)"
        yield at_least(what, 0.7, each.rate(lab) / bound)


def threads(lab: Lab) -> Iterator[Verdict]:
    if lab.threads < 16:
        raise UnavailableError("it needs 16 cores")
    for each in TRAINERS:
        yield at_least(f"{each.name}: {lab.threads} threads against one", 10, each.gain(lab))


tables.add("cpu-share", share_table, ["cpu"])
tables.add("cpu-threads", threads_table, ["cpu"])
checks.add("cpu-share", share, ["cpu"])
checks.add("cpu-threads", threads, ["cpu"])
