"""Estimates Kneser-Ney models, and scores with them in weft and in KenLM. No run is made twice."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from lab import Argument, Lab, Run
from language_models import lines_of, ptb

REPEATS = 3


def fastest(start: Callable[[], Run]) -> Run:
    return min((start() for _ in range(REPEATS)), key=lambda run: run.seconds)


@cache
def plain_ptb(lab: Lab, part: str) -> Path:
    """Not compressed, and with a plain word for <unk>, which lmplz refuses in a text."""
    path = lab.scratch / f"ptb.{part}.txt"
    with path.open("wb") as file:
        file.writelines(line.replace(b"<unk>", b"UNKWORD") for line in lines_of(ptb(lab, part)))
    return path


@cache
def estimated(lab: Lab, text: Path, suffix: str, order: int = 5) -> tuple[Path, Run]:
    model = lab.scratch / f"{text.name}-{order}{suffix}"
    return model, lab.weft("ngram", text, "--order", order, "--threads", lab.threads, "-o", model)


@cache
def weft_scoring(lab: Lab, model: Path, text: Path, threads: int) -> Run:
    return fastest(lambda: lab.weft("score", "-m", model, text, "--log10", "--threads", threads))


@cache
def kenlm_scoring(lab: Lab, model: Path, text: Path) -> Run:
    return fastest(lambda: lab.peer("kenlm_score.py", model, text, needs="kenlm"))


def perplexity_of(lab: Lab, text: Path, *options: Argument) -> float:
    """From the line that includes unknown words."""
    return float(lab.weft("score", *options, "--perplexity", text).output.splitlines()[0].split("\t")[1])
