"""Trains translation models on Multi30k, with weft and with PyTorch, and uses them. No run is made twice."""

import json
import math
import statistics
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lab import Argument, Lab, logged
from language_models import Training, announce, head, lines_of, ptb

BATCHES = 227  # in an epoch
# A timing on the CPU has this many stretches of so many steps, and the first is the warm-up.
STRETCHES, STRETCH_STEPS = 4, 15
CPU_SIZE = 256
PTB_RECIPE = (
    "--size 650 --no-tie --stream --bptt 35 --batch 20 --dropout 0.5 --init-range 0.05 --forget-bias 0 "
    "--optimizer sgd --rate 1 --schedule step --decay 0.8 --decay-from 7 --epochs 39"
)


@dataclass(frozen=True)
class System:
    sources: tuple[str, ...]
    options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " + ".join(self.sources) + (f", `{' '.join(self.options)}`" if self.options else "")


GERMAN, FRENCH, BOTH = System(("de",)), System(("fr",)), System(("de", "fr"))
CHILD_SUM = System(BOTH.sources, ("--combiner", "child-sum"))
LOCAL = System(BOTH.sources, ("--attention", "local"))


def multi30k(lab: Lab, part: str, language: str) -> Path:
    return lab.public(f"multi30k/{part}.{language}.gz")


def each(option: str, paths: list[Path]) -> list[Argument]:
    return [word for path in paths for word in (option, path)]


def sources_of(lab: Lab, system: System, part: str) -> list[Path]:
    return [multi30k(lab, part, language) for language in system.sources]


def texts_for(lab: Lab, system: System, valid_lines: int = 10_000) -> list[Argument]:
    valid = [head(lab, multi30k(lab, "val", language), valid_lines) for language in (*system.sources, "en")]
    return [
        *each("--source", sources_of(lab, system, "train")),
        *each("--valid-source", valid[:-1]),
        *("--target", multi30k(lab, "train", "en"), "--valid-target", valid[-1], "--threads", lab.threads),
    ]


@cache
def converged(lab: Lab, system: System) -> Training:
    announce(f"weft-nmt: {system.name}, 14 epochs")
    model = lab.scratch / f"{'-'.join(system.sources + system.options)}.weft"
    options = (*texts_for(lab, system), *system.options, "--epochs", 14, "--log", model.with_suffix(".log"))
    return Training(lab.weft("nmt", *options, "-o", model), model)


@cache
def bleu(lab: Lab, system: System) -> float:
    """Of test2016, with the default beam of 5."""
    model = converged(lab, system).model
    output = model.with_suffix(".out")
    lab.weft("translate", "-m", model, *each("--source", sources_of(lab, system, "test2016")), "-o", output)
    said = lab.weft("eval", output, "--ref", multi30k(lab, "test2016", "en")).output
    return float(said.split()[2].rstrip(","))


@cache
def training_speed(lab: Lab) -> float:
    """Target tokens/s. On a card, the first two epochs record the graphs."""
    if lab.backend == "cuda":
        return statistics.harmonic_mean(
            logged(converged(lab, BOTH).model.with_suffix(".log"), "per_second")[2:]
        )
    announce("weft-nmt: timing")
    log, checks = lab.scratch / "timing.log", BATCHES // STRETCH_STEPS
    options = ("--size", CPU_SIZE, "--checks", checks, "--max-steps", math.ceil(STRETCHES * BATCHES / checks))
    lab.weft("nmt", *texts_for(lab, BOTH, valid_lines=10), *options, "--log", log, "-o", "/dev/null")
    return statistics.harmonic_mean(logged(log, "per_second")[1:])


@cache
def torch_training_speed(lab: Lab) -> float:
    announce("PyTorch: translation, timing")
    options: list[Argument] = [lab.public("multi30k"), "--device", lab.backend, "--threads", lab.threads]
    options += ["--graph"] if lab.backend == "cuda" else ["--size", CPU_SIZE, "--epoch-steps", STRETCH_STEPS]
    said = lab.peer("torch_nmt.py", *options, "--epochs", STRETCHES, needs="torch").output
    return statistics.harmonic_mean(float(json.loads(line)["per_second"]) for line in said.splitlines()[1:])


@cache
def translating_speed(lab: Lab) -> float:
    """Lines/s. What a process takes for no lines at all is its loading, and is left out."""

    def seconds(copies: int) -> float:
        paths = [lab.scratch / f"{copies}.{language}" for language in BOTH.sources]
        for path, source in zip(paths, sources_of(lab, BOTH, "test2016"), strict=True):
            path.write_bytes(b"".join(lines_of(source)) * copies)
        model = converged(lab, BOTH).model
        return lab.weft("translate", "-m", model, *each("--source", paths), "-o", "/dev/null").seconds

    return 10_000 / (seconds(10) - seconds(0))


@cache
def lstm_perplexity(lab: Lab) -> float:
    announce("weft-nmt: the 2 x 650 language model of PTB")
    model = lab.scratch / "lstm.weft"
    texts = ("--target", ptb(lab, "train"), "--valid-target", ptb(lab, "valid"))
    lab.weft("nmt", *texts, *PTB_RECIPE.split(), "-o", model)
    said = lab.weft("score", "-m", model, "--stream", "--perplexity", ptb(lab, "test")).output
    return float(said.splitlines()[0].split("\t")[1])
