"""Trains word vectors with weft and its peers alike, and judges them. No run is made twice."""

import json
import statistics
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lab import Argument, Lab, Run, logged

# weft-skipgram and peers/gensim_train.py both take these options.
MODES = {
    "skipgram": (),
    "cbow": ("--cbow",),
    "skipgram-hs": ("--hs",),
    "cbow-hs": ("--cbow", "--hs"),
    "skipgram-hs-negative": ("--hs", "--negative", "5"),
    "cbow-hs-negative": ("--cbow", "--hs", "--negative", "5"),
    "subwords": ("--char-ngrams", "3-6"),
}
SEEDS = (1, 2, 3)
MARGINS = {"analogy": 1, "wordsim": 0.02, "simlex": 0.02}
SETTINGS = "window 5, sample 1e-4, 5 epochs"


@dataclass(frozen=True)
class Training:
    process: Run
    vectors: Path

    @property
    def words_per_second(self) -> float:
        """Of training alone, from weft's log. Epochs have equal words, so rates average harmonically."""
        return statistics.harmonic_mean(logged(self.vectors.with_suffix(".log"), "per_second"))


def label(mode: str) -> str:
    return f"`{' '.join(MODES[mode])}`" if MODES[mode] else "skip-gram"


def train(lab: Lab, program: str, mode: str, size: int = 128, seed: int = 1) -> Training:
    """The program is "weft", "gensim" or, for subwords, "fasttext"."""
    return _train(lab, program, mode, size, seed)


@cache
def _train(lab: Lab, program: str, mode: str, size: int, seed: int) -> Training:
    print(f"[{program}: {mode}, size {size}, seed {seed}]", file=sys.stderr, flush=True)
    vectors = lab.scratch / f"{program}-{mode}-{size}-{seed}-{lab.threads}.bin"
    options: list[Argument] = [lab.corpus, *MODES[mode], "--size", size, "--sample", "1e-4"]
    options += ["--seed", seed, "--threads", lab.threads, "-o", vectors]
    if program != "weft":
        return Training(lab.peer(f"{program}_train.py", *options, needs=program), vectors)
    warm_up(lab)
    return Training(lab.weft("skipgram", *options, "--log", vectors.with_suffix(".log")), vectors)


@cache
def warm_up(lab: Lab) -> None:
    """A first run pays for reading the corpus from disk and for waking the card."""
    lab.weft("skipgram", lab.corpus, "--epochs", 1, "--sample", "1e-4", "-o", lab.scratch / "warm-up.bin")


def judge(lab: Lab, runs: list[Training]) -> dict[str, float]:
    """The independent judge's scores, as means."""
    files = [each.vectors for each in runs]
    scores = json.loads(lab.peer("judge_vectors.py", lab.public("eval"), *files, needs="scipy").output)
    return {test: statistics.mean(score[test] for score in scores) for test in MARGINS}


def quality(lab: Lab, program: str, mode: str) -> dict[str, float]:
    lab.public("eval")  # its absence is found before the training
    return judge(lab, [train(lab, program, mode, seed=seed) for seed in SEEDS])
