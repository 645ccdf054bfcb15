"""How near training on the CPU comes to one large matmul, and what it gains from threads and bfloat16."""

import math
import os
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from harness import Argument, Env, UnavailableError, logged, run
from language_models import INTERVALS, PTB, announce, classes, lines_of, options_for, ptb, speed
from parts import Verdict, at_least, at_most, checks, markdown, tables
from translators import BATCHES, BOTH, multi30k, sources_of, texts_for

# A multiplication and an addition, in the forward matmul and in each of the two backward ones.
FLOPS_PER_WEIGHT = 6
TRANSLATION_STEPS = 4  # in an interval
KERNELS = {"avx2": "Haswell", "avx512": "SkylakeX"}
BFLOAT16 = ("--precision", "bfloat16")
BFLOAT16_GAINS = {"avx512-bf16": 1.5, "avx512-amx": 2.5}


def instruction_set(env: Env) -> str:
    return dict(line.split(": ", 1) for line in env.weft("info").output.splitlines())["instruction set"]


@cache
def large_matmul(env: Env) -> float:
    """GFLOP/s of the library that weft is linked with."""
    announce(f"OpenBLAS: one large matmul, --threads {env.threads}")
    library = next(
        word for word in run(["ldd", env.bin / "weft-info"]).output.split() if "/libopenblas" in word
    )
    script = Path(__file__).parent.parent / "peers" / "openblas_matmul.py"
    # On a CPU that it does not know, OpenBLAS would choose narrower vectors than weft has.
    kernel = KERNELS.get(instruction_set(env).split("-")[0])
    environments = [dict(os.environ), *([{**os.environ, "OPENBLAS_CORETYPE": kernel}] if kernel else [])]
    command: list[Argument] = [sys.executable, script, library, env.threads]
    return max(float(run(command, each).output) for each in environments)


@cache
def word_counts(path: Path) -> Counter[bytes]:
    return Counter(word for line in lines_of(path) for word in (*line.split(), b"</s>"))


def language_model_weights(layer: str, env: Env) -> float:
    """Those that an example meets: the hidden layer, the linear one, and its part of the output."""
    width, size, hidden = 6, 256, 1024
    counts = word_counts(PTB.path(env))
    outputs: float = len(counts)
    if layer == "class":
        class_of = dict(line.split() for line in lines_of(classes(env, PTB, "exchange")[0]))
        sizes = Counter(class_of.values())
        outputs = len(sizes) + sum(n * sizes[class_of[word]] for word, n in counts.items()) / counts.total()
    return width * size * hidden + hidden * size + size * outputs


def translation_weights(env: Env, size: int = 512) -> float:
    """The mean for a target token, with its share of the sources. Padding and zero states do not count."""
    layers, min_count = 2, 2
    target = multi30k(env, "train", "en")
    outputs = 1 + sum(n >= min_count for n in word_counts(target).values())  # with <unk>
    square, total = size * size, 0
    for line, *sources in zip(*map(lines_of, (target, *sources_of(env, BOTH, "train"))), strict=True):
        steps = len(line.split()) + 1
        total += steps * (layers * 8 * square + square + size * outputs)  # LSTMs, merging, output
        total += (steps - 1) * 4 * square  # feeding
        for words in (len(source.split()) for source in sources):
            total += layers * (words * 4 + (words - 1) * 2) * square  # both directions, each half as wide
            total += (layers + words + steps) * square  # combiner, keys, merging
            total += steps * words * 2 * size  # attention
    return total / word_counts(target).total()


@cache
def translation_speed(env: Env, *more: Argument) -> float:
    announce(f"weft-nmt: timing, --threads {env.threads}")
    log, intervals = env.scratch / "timing.log", BATCHES // TRANSLATION_STEPS
    options = ("--checks", intervals, "--max-steps", math.ceil(INTERVALS * BATCHES / intervals), *more)
    env.weft("nmt", *texts_for(env, BOTH, valid_lines=10), *options, "--log", log, "-o", "/dev/null")
    return statistics.harmonic_mean(logged(log, "per_second")[1:])


@dataclass(frozen=True)
class Trainer:
    name: str
    weights: Callable[[Env], float]
    speed: Callable[..., float]  # tokens/s, from an Env and further options

    def megaflops(self, env: Env) -> float:
        return FLOPS_PER_WEIGHT * self.weights(env) / 1e6

    def rate(self, env: Env) -> float:
        return self.megaflops(env) * self.speed(env) / 1e3

    def gain(self, env: Env) -> float:
        return self.speed(env) / self.speed(alone(env))


def language_model(layer: str) -> Trainer:
    name = f"`weft-cslm`, {layer} softmax"
    weights = partial(language_model_weights, layer)
    return Trainer(name, weights, lambda env, *more: speed(env, PTB, layer, *more))


TRAINERS = (
    language_model("class"),
    language_model("full"),
    Trainer("`weft-nmt`, two sources", translation_weights, translation_speed),
)


def alone(env: Env) -> Env:
    return replace(env, threads=1)


def share_table(env: Env) -> Iterator[str]:
    bound = large_matmul(env)
    rows = [["OpenBLAS, one matmul of side 4,096", "", "", f"{bound:,.0f}", "100%"]]
    for each in TRAINERS:
        figures = (f"{each.megaflops(env):.1f}", f"{each.speed(env):,.0f}", f"{each.rate(env):,.0f}")
        rows.append([each.name, *figures, f"{each.rate(env) / bound:.0%}"])
    header = [f"`--threads {env.threads}`", "MFLOP a token", "Tokens/s", "GFLOP/s", "Share"]
    yield from markdown("Training on the CPU: share of the bound", header, rows)
    yield "\nThe default networks, on PTB and Multi30k. Only the matmuls that real tokens need are counted."


def threads_table(env: Env) -> Iterator[str]:
    one, many = large_matmul(alone(env)), large_matmul(env)
    rows = [["OpenBLAS, one large matmul, GFLOP/s", f"{one:,.0f}", f"{many:,.0f}", f"{many / one:.1f}"]]
    for each in TRAINERS:
        speeds = (f"{each.speed(alone(env)):,.0f}", f"{each.speed(env):,.0f}")
        rows.append([f"{each.name}, tokens/s", *speeds, f"{each.gain(env):.1f}"])
    header = ["Job", "One thread", f"`--threads {env.threads}`", "Gain"]
    yield from markdown("Training on the CPU: threads", header, rows)


def share(env: Env) -> Iterator[Verdict]:
    bound = large_matmul(env)
    for each in TRAINERS:
        what = f"{each.name}: share of OpenBLAS ({each.rate(env):,.0f} and {bound:,.0f} GFLOP/s)"
        yield at_least(what, 0.7, each.rate(env) / bound)


def threads(env: Env) -> Iterator[Verdict]:
    if env.threads < 16:
        raise UnavailableError("it needs 16 cores")
    for each in TRAINERS:
        yield at_least(f"{each.name}: {env.threads} threads against one", 10, each.gain(env))


def small_perplexity(env: Env, *more: Argument) -> float:
    log, shape = env.scratch / "small.log", ("--order", 5, "--size", 64, "--hidden", 256, "--dropout", "0.1")
    options = (*options_for(env, PTB, "class"), *shape, "--epochs", 2, "--valid", ptb(env, "valid"), *more)
    env.weft("cslm", *options, "--log", log, "-o", "/dev/null")
    return min(logged(log, "valid_perplexity"))


def bfloat16(env: Env) -> Iterator[Verdict]:
    wanted = BFLOAT16_GAINS.get(instruction_set(env))
    if wanted is None:
        raise UnavailableError(f"it needs the kernels {' or '.join(BFLOAT16_GAINS)}")
    for each in TRAINERS:
        gain = each.speed(env, *BFLOAT16) / each.speed(env)
        yield at_least(f"{each.name}: bfloat16 against float32", wanted, gain)
    rounded, exact = small_perplexity(env, *BFLOAT16), small_perplexity(env)
    yield at_most(f"a small model's perplexity ({rounded:.2f} and {exact:.2f})", 1.005, rounded / exact)


tables.add("cpu-share", share_table, ["cpu"])
tables.add("cpu-threads", threads_table, ["cpu"])
checks.add("cpu-share", share, ["cpu"])
checks.add("cpu-bfloat16", bfloat16, ["cpu"])
checks.add("cpu-threads", threads, ["cpu"])
