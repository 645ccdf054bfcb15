"""Training a translation model on a corpus that is ten times --memory."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from harness import Argument, Env, logged
from language_models import announce, head, lines_of
from parts import Verdict, at_least, at_most, checks
from translators import BOTH, each, multi30k

LANGUAGES = (*BOTH.sources, "en")
MEGABYTES, COPIES = 16, 35  # the ids of one copy of Multi30k take 4.7 MB
# On the CPU the network is tiny, so that it takes its data fast, and the run spans several windows.
SHAPES = {
    "cuda": "--size 256 --layers 4 --max-steps 2000",
    "cpu": "--size 64 --layers 1 --hidden 64 --max-vocab 1000 --max-steps 150",
}


def repeated(env: Env, language: str, copies: int) -> Path:
    path = env.scratch / f"{copies}-copies.{language}"
    with path.open("wb") as out:
        for _ in range(copies):
            out.writelines(lines_of(multi30k(env, "train", language)))
    return path


def train(env: Env, copies: int, *options: Argument) -> tuple[float, float]:
    """Target tokens/s once warm, and the peak memory in MB."""
    texts = [repeated(env, language, copies) for language in LANGUAGES]
    valid = [head(env, multi30k(env, "val", language), 10) for language in LANGUAGES]
    log = env.scratch / "large-corpus.log"
    checks_in_copy = 1 if env.backend == "cuda" else 4
    process = env.weft(
        "nmt",
        *each("--source", texts[:-1]),
        *each("--valid-source", valid[:-1]),
        *("--target", texts[-1], "--valid-target", valid[-1], "--min-count", 1, "--threads", env.threads),
        *("--architecture", "transformer", "--batch-tokens", 4096, *SHAPES[env.backend].split(), *options),
        *("--epochs", 20, "--patience", 0, "--checks", checks_in_copy * copies),
        *("--temp-dir", env.scratch, "--log", log, "-o", "/dev/null"),
    )
    return statistics.harmonic_mean(logged(log, "per_second")[1:]), process.megabytes


def streams(env: Env) -> Iterator[Verdict]:
    announce(f"weft-nmt: {COPIES} copies of Multi30k")
    streamed, peak = train(env, COPIES, "--memory", f"{MEGABYTES}M")
    held = train(env, COPIES)[0]
    what = f"speed against the corpus in memory ({streamed:,.0f}/s, {held:,.0f}/s)"
    yield at_least(what, 0.9, streamed / held)
    yield at_most("MB beyond a run on one copy", MEGABYTES, peak - train(env, 1)[1])


checks.add("nmt-large-corpus", streams)
