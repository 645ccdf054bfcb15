"""Rescoring real n-best lists: the gain in BLEU, the known scores, time and memory.

SWAHILI_MODEL in the environment names the default weft-cslm model of train.sw.gz, to spare its training.
"""

import os
import statistics
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from lab import Argument, Lab, Run, available
from language_models import announce, head, lines_of
from ngram_models import estimated, fastest, kenlm_scoring
from parts import Verdict, at_least, at_most, checks, equal, markdown, tables
from topics.metrics import ENGLISH, SWAHILI, written

TRAINING, WEIGHTS = "nbest/en-sw/train.sw.gz", "nbest/en-sw/weights.ini.gz"
HALVES = range(500), range(500, 999)
COPIES = 10


@cache
def trained(lab: Lab, *options: Argument) -> Path:
    announce(" ".join(map(str, ["weft-cslm: Swahili", *options])))
    model = lab.scratch / f"swahili{len(options)}.weft"
    lab.weft("cslm", lab.public(TRAINING), *options, "--threads", lab.threads, "-o", model)
    return model


def model(lab: Lab, converged: bool) -> Path:
    """The time of scoring does not depend on how long the model was trained."""
    if "SWAHILI_MODEL" in os.environ:
        return Path(os.environ["SWAHILI_MODEL"])
    return trained(lab) if converged or lab.backend == "cuda" else trained(lab, "--max-steps", 10)


def entries(path: Path) -> Iterator[tuple[int, bytes, bytes]]:
    """The id, the text and the rest of each line."""
    for line in lines_of(path):
        sentence, text, rest = line.split(b"|||", 2)
        yield int(sentence), text, rest


def write_list(path: Path, rows: Iterable[tuple[int, bytes, bytes]]) -> Path:
    return written(path, (b"%d |||%b|||%b" % row for row in rows))


def bleu(lab: Lab, job: str, nbest: Path, reference: Path, *options: Argument) -> float:
    """Of what a job of weft-rerank prints."""
    output = lab.scratch / "chosen"
    lab.weft("rerank", job, nbest, "--ref", reference, *options, "-o", output)
    case = [option for option in options if option == "--lowercase"]
    return float(lab.weft("eval", output, "--ref", reference, *case).output.split()[2].rstrip(","))


def half(lab: Lab, nbest: Path, ids: range) -> tuple[Path, Path]:
    """A list and its references."""
    rows = ((i - ids.start, text, rest) for i, text, rest in entries(nbest) if i in ids)
    references = list(lines_of(lab.public(SWAHILI[1])))[ids.start : ids.stop]
    stem = lab.scratch / f"half-{ids.start}"
    return write_list(stem.with_suffix(".nbest"), rows), written(stem.with_suffix(".ref"), references)


@cache
def held_out(lab: Lab, models: tuple[Path, ...], method: str = "mira") -> list[float]:
    """BLEU of each half, with a feature for each model and the weights that were tuned on the other half."""
    nbest, weights = lab.public(SWAHILI[0]), lab.scratch / "tuned.ini"
    if models:
        scored = lab.scratch / "scored.nbest"
        lab.weft("score", *(f"--model={each}" for each in models), "--nbest", nbest, "-o", scored)
        nbest = scored
    halves, scores = [half(lab, nbest, ids) for ids in HALVES], []
    for test, (tuning, reference) in zip(halves, reversed(halves), strict=True):
        options = "--ref", reference, "--weights", lab.public(WEIGHTS), "--method", method
        lab.weft("rerank", "tune", tuning, *options, "-o", weights)
        scores.append(bleu(lab, "best", *test, "--weights", weights))
    return scores


def gain(lab: Lab) -> Iterator[Verdict]:
    scores = held_out(lab, (model(lab, converged=True),))
    yield at_least(f"held-out BLEU, the mean of {scores[0]} and {scores[1]}", 33.8, statistics.mean(scores))


def gain_table(lab: Lab) -> Iterator[str]:
    network, kneser_ney = model(lab, converged=True), estimated(lab, lab.public(TRAINING), ".arpa")[0]
    own = [bleu(lab, "best", *half(lab, lab.public(SWAHILI[0]), ids)) for ids in HALVES]
    rows = {
        "The decoder's 1-best, whose weights saw both halves": own,
        "No new feature": held_out(lab, ()),
        "Kneser-Ney 5-gram": held_out(lab, (kneser_ney,)),
        "weft-cslm": held_out(lab, (network,)),
        "weft-cslm, tuned by MERT": held_out(lab, (network,), "mert"),
        "Both models": held_out(lab, (network, kneser_ney)),
    }
    cells = ([name, *(f"{x:.2f}" for x in (*pair, statistics.mean(pair)))] for name, pair in rows.items())
    yield from markdown("Rescoring: BLEU", ["Added feature", "Ids 0-499", "Ids 500-998", "Mean"], cells)
    yield "\nEnglish to Swahili, 100-best. Each half has the weights that MIRA found on the other."


def known_scores(lab: Lab) -> Iterator[Verdict]:
    swahili, english = ((lab.public(nbest), lab.public(ref)) for nbest, ref in (SWAHILI, ENGLISH))
    cases: list[tuple[str, tuple[Path, Path], list[str], float, float]] = [
        ("Swahili", swahili, [], 33.07, 41.33),
        ("Swahili, ids 0-499", half(lab, swahili[0], HALVES[0]), [], 32.72, 40.39),
        ("Swahili, ids 500-998", half(lab, swahili[0], HALVES[1]), [], 33.38, 42.35),
        ("English", english, [], 7.22, 11.76),
        ("English, lower-cased", english, ["--lowercase"], 11.10, 16.55),
    ]
    for name, files, options, first, oracle in cases:
        yield equal(f"{name}: 1-best BLEU", first, bleu(lab, "best", *files, *options))
        yield equal(f"{name}: oracle BLEU", oracle, bleu(lab, "oracle", *files, *options))
    ranked = bleu(lab, "best", *swahili, "--weights", lab.public(WEIGHTS))
    yield equal("Swahili: BLEU by the decoder's weights", 33.07, ranked)


@cache
def plain_text(lab: Lab) -> Path:
    texts = (text.strip() + b"\n" for _, text, _ in entries(lab.public(SWAHILI[0])))
    return written(lab.scratch / "hypotheses.txt", texts)


@cache
def listed(lab: Lab, copies: int) -> Path:
    """In copy k, each word gives way to the k-th next by frequency, so that their texts differ."""
    words = [line.split()[0].encode() for line in lab.weft("vocab", lab.public(TRAINING)).output.splitlines()]
    words = [word for word in words if word != b"</s>"]

    def rows() -> Iterator[tuple[int, bytes, bytes]]:
        for k in range(copies):
            other = dict(zip(words, words[k:] + words[:k], strict=True))
            for i, text, rest in entries(lab.public(SWAHILI[0])):
                yield i + k * HALVES[1].stop, b" %b " % b" ".join(other.get(w, w) for w in text.split()), rest

    return write_list(lab.scratch / f"copies-{copies}.nbest", rows())


def score(lab: Lab, network: Path, *text: Argument) -> Run:
    return lab.weft("score", "-m", network, *text, "--threads", lab.threads, "-o", "/dev/null")


@cache
def text_run(lab: Lab) -> Run:
    return fastest(lambda: score(lab, model(lab, converged=False), plain_text(lab)))


@cache
def list_run(lab: Lab, copies: int) -> Run:
    """The long list runs once, so the short one gives its middle run, not its fastest."""
    nbest, network = listed(lab, copies), model(lab, converged=False)
    runs = [score(lab, network, "--nbest", nbest) for _ in range(3 if copies == 1 else 1)]
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def kenlm(lab: Lab) -> Run:
    return kenlm_scoring(lab, estimated(lab, lab.public(TRAINING), ".arpa")[0], plain_text(lab))


def against_kenlm(lab: Lab) -> Iterator[Verdict]:
    theirs, ours = kenlm(lab).seconds, text_run(lab).seconds
    yield at_most(f"times KenLM's time ({ours:.2f} s, {theirs:.2f} s)", 3, ours / theirs)


def on_a_card(lab: Lab) -> Iterator[Verdict]:
    """A run that gives a tiny model no text does little but start CUDA."""
    few = head(lab, lab.public(TRAINING), 20)
    tiny = trained(lab, "--size", 8, "--hidden", 8, "--max-vocab", 100, "--valid", few, "--max-steps", 1)
    start, whole = fastest(lambda: score(lab, tiny, "/dev/null")).seconds, text_run(lab).seconds
    yield at_most(f"seconds after the start ({whole:.2f} s - {start:.2f} s)", 1, whole - start)


def growth(lab: Lab) -> Iterator[Verdict]:
    short, long = list_run(lab, 1), list_run(lab, COPIES)
    yield at_most(f"time ({long.seconds:.2f} s, {short.seconds:.2f} s)", 11, long.seconds / short.seconds)
    memory = f"peak memory ({long.megabytes:.0f} MB, {short.megabytes:.0f} MB)"
    yield at_most(memory, 1.2, long.megabytes / short.megabytes)


def speed_table(lab: Lab) -> Iterator[str]:
    nbest, given = listed(lab, 1), ("--weights", lab.public(WEIGHTS))
    tune = "tune", nbest, "--ref", lab.public(SWAHILI[1]), *given, "--threads", lab.threads
    runs = {"KenLM's Python module, ARPA 5-gram, plain text": kenlm(lab)} if available("kenlm") else {}
    runs |= {
        "`weft-score`, default network, plain text": text_run(lab),
        "`weft-score --nbest`": list_run(lab, 1),
        f"`weft-score --nbest`, {COPIES} times as long": list_run(lab, COPIES),
        "`weft-rerank best`": lab.weft("rerank", "best", nbest, *given),
        "`weft-rerank tune`": lab.weft("rerank", *tune),
        "`weft-rerank tune --method mert`": lab.weft("rerank", *tune, "--method", "mert"),
    }
    rows = ([name, f"{run.seconds:.2f}", f"{run.megabytes:.0f}"] for name, run in runs.items())
    yield from markdown("Rescoring: speed", ["Whole process", "Seconds", "MB"], rows)
    yield "\nThe Swahili list: 97,876 hypotheses of 999 sentences, with 2,574,182 tokens."


tables.add("nbest-gain", gain_table, long_on=["cpu"])
tables.add("nbest-speed", speed_table)
checks.add("nbest-gain", gain, long_on=["cpu"])
checks.add("nbest-known", known_scores)
checks.add("nbest-speed", against_kenlm, ["cpu"])
checks.add("nbest-speed", on_a_card, ["cuda"])
checks.add("nbest-growth", growth)
