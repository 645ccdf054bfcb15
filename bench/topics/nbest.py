"""Rescoring real n-best lists: the gain in BLEU, the known scores, time and memory.

SWAHILI_MODEL in the environment names the default weft-cslm model of train.sw.gz, to spare its training.
"""

import os
import statistics
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from harness import Argument, Env, Run, run
from language_models import announce, head, lines_of
from ngram_models import estimated, fastest, kenlm_query, kenlm_scoring
from parts import Verdict, at_least, at_most, checks, equal, markdown, tables
from topics.metrics import ENGLISH, SWAHILI, written

TRAINING, WEIGHTS = "nbest/en-sw/train.sw.gz", "nbest/en-sw/weights.ini.gz"
HALVES = range(500), range(500, 999)
COPIES, TOKENS = 10, 2_574_182


@cache
def trained(env: Env, *options: Argument) -> Path:
    announce(" ".join(map(str, ["weft-cslm: Swahili", *options])))
    model = env.scratch / f"swahili{len(options)}.weft"
    env.weft("cslm", env.public(TRAINING), *options, "--threads", env.threads, "-o", model)
    return model


def model(env: Env, converged: bool) -> Path:
    """One epoch is enough for timing: scoring may skip inactive ReLUs, and a new model has few."""
    if "SWAHILI_MODEL" in os.environ:
        return Path(os.environ["SWAHILI_MODEL"])
    return trained(env) if converged or env.backend == "cuda" else trained(env, "--epochs", 1)


def entries(path: Path) -> Iterator[tuple[int, bytes, bytes]]:
    """The id, the text and the rest of each line."""
    for line in lines_of(path):
        sentence, text, rest = line.split(b"|||", 2)
        yield int(sentence), text, rest


def write_list(path: Path, rows: Iterable[tuple[int, bytes, bytes]]) -> Path:
    return written(path, (b"%d |||%b|||%b" % row for row in rows))


def bleu(env: Env, job: str, nbest: Path, reference: Path, *options: Argument) -> float:
    """Of what a job of weft-rerank prints."""
    output = env.scratch / "chosen"
    env.weft("rerank", job, nbest, "--ref", reference, *options, "-o", output)
    case = [option for option in options if option == "--lowercase"]
    return float(env.weft("eval", output, "--ref", reference, *case).output.split()[2].rstrip(","))


def half(env: Env, nbest: Path, ids: range) -> tuple[Path, Path]:
    """A list and its references."""
    rows = ((i - ids.start, text, rest) for i, text, rest in entries(nbest) if i in ids)
    references = list(lines_of(env.public(SWAHILI[1])))[ids.start : ids.stop]
    stem = env.scratch / f"half-{ids.start}"
    return write_list(stem.with_suffix(".nbest"), rows), written(stem.with_suffix(".ref"), references)


@cache
def held_out(
    env: Env, models: tuple[Path, ...], method: str = "mira", precision: str = "float32"
) -> list[float]:
    """BLEU of each half, with a feature for each model and the weights that were tuned on the other half."""
    nbest, weights = env.public(SWAHILI[0]), env.scratch / "tuned.ini"
    if models:
        scored = env.scratch / "scored.nbest"
        given = f"--precision={precision}", *(f"--model={each}" for each in models)
        env.weft("score", *given, "--nbest", nbest, "-o", scored)
        nbest = scored
    halves, scores = [half(env, nbest, ids) for ids in HALVES], []
    for test, (tuning, reference) in zip(halves, reversed(halves), strict=True):
        options = "--ref", reference, "--weights", env.public(WEIGHTS), "--method", method
        env.weft("rerank", "tune", tuning, *options, "-o", weights)
        scores.append(bleu(env, "best", *test, "--weights", weights))
    return scores


def gain(env: Env) -> Iterator[Verdict]:
    scores = held_out(env, (model(env, converged=True),))
    yield at_least(f"held-out BLEU, the mean of {scores[0]} and {scores[1]}", 33.8, statistics.mean(scores))


def gain_table(env: Env) -> Iterator[str]:
    network, kneser_ney = model(env, converged=True), estimated(env, env.public(TRAINING), ".arpa")[0]
    own = [bleu(env, "best", *half(env, env.public(SWAHILI[0]), ids)) for ids in HALVES]
    rows = {
        "The decoder's 1-best, whose weights saw both halves": own,
        "No new feature": held_out(env, ()),
        "Kneser-Ney 5-gram": held_out(env, (kneser_ney,)),
        "weft-cslm": held_out(env, (network,)),
        "weft-cslm, tuned by MERT": held_out(env, (network,), "mert"),
        "Both models": held_out(env, (network, kneser_ney)),
    }
    cells = ([name, *(f"{x:.2f}" for x in (*pair, statistics.mean(pair)))] for name, pair in rows.items())
    yield from markdown("Rescoring: BLEU", ["Added feature", "Ids 0-499", "Ids 500-998", "Mean"], cells)
    yield "\nEnglish to Swahili, 100-best. Each half has the weights that MIRA found on the other."
    yield "These are single runs."


def known_scores(env: Env) -> Iterator[Verdict]:
    swahili, english = ((env.public(nbest), env.public(ref)) for nbest, ref in (SWAHILI, ENGLISH))
    cases: list[tuple[str, tuple[Path, Path], list[str], float, float]] = [
        ("Swahili", swahili, [], 33.07, 41.33),
        ("Swahili, ids 0-499", half(env, swahili[0], HALVES[0]), [], 32.72, 40.39),
        ("Swahili, ids 500-998", half(env, swahili[0], HALVES[1]), [], 33.38, 42.35),
        ("English", english, [], 7.22, 11.76),
        ("English, lower-cased", english, ["--lowercase"], 11.10, 16.55),
    ]
    for name, files, options, first, oracle in cases:
        yield equal(f"{name}: 1-best BLEU", first, bleu(env, "best", *files, *options))
        yield equal(f"{name}: oracle BLEU", oracle, bleu(env, "oracle", *files, *options))
    ranked = bleu(env, "best", *swahili, "--weights", env.public(WEIGHTS))
    yield equal("Swahili: BLEU by the decoder's weights", 33.07, ranked)


@cache
def plain_text(env: Env) -> Path:
    texts = (text.strip() + b"\n" for _, text, _ in entries(env.public(SWAHILI[0])))
    return written(env.scratch / "hypotheses.txt", texts)


@cache
def listed(env: Env, copies: int) -> Path:
    """In copy k, each word gives way to the k-th next by frequency, so that their texts differ."""
    words = [line.split()[0].encode() for line in env.weft("vocab", env.public(TRAINING)).output.splitlines()]
    words = [word for word in words if word != b"</s>"]

    def rows() -> Iterator[tuple[int, bytes, bytes]]:
        for k in range(copies):
            other = dict(zip(words, words[k:] + words[:k], strict=True))
            for i, text, rest in entries(env.public(SWAHILI[0])):
                yield i + k * HALVES[1].stop, b" %b " % b" ".join(other.get(w, w) for w in text.split()), rest

    return write_list(env.scratch / f"copies-{copies}.nbest", rows())


def score(env: Env, network: Path, *text: Argument) -> Run:
    return env.weft("score", "-m", network, *text, "--threads", env.threads, "-o", "/dev/null")


@cache
def text_run(env: Env) -> Run:
    return fastest(lambda: score(env, model(env, converged=False), plain_text(env)))


@cache
def list_run(env: Env, copies: int) -> Run:
    """The long list runs once, so the short one gives its middle run, not its fastest."""
    nbest, network = listed(env, copies), model(env, converged=False)
    runs = [score(env, network, "--nbest", nbest) for _ in range(3 if copies == 1 else 1)]
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def kenlm_binary(env: Env) -> Run:
    return kenlm_query(estimated(env, env.public(TRAINING), ".arpa")[0], plain_text(env))


def against_kenlm(env: Env) -> Iterator[Verdict]:
    arpa = estimated(env, env.public(TRAINING), ".arpa")[0]
    theirs, ours = kenlm_scoring(env, arpa, plain_text(env)).seconds, text_run(env).seconds
    yield at_most(f"times that of KenLM in Python on ARPA ({ours:.2f} s, {theirs:.2f} s)", 3, ours / theirs)


def int8_against_kenlm(env: Env) -> Iterator[Verdict]:
    arpa, network = estimated(env, env.public(TRAINING), ".arpa")[0], model(env, converged=False)
    command: list[Argument] = [env.bin / "weft-score", "-m", network, plain_text(env), "--precision", "int8"]
    command += ["--threads", env.threads, "-o", "/dev/null"]
    flags = Path("/proc/cpuinfo").read_text().split()
    theirs = kenlm_scoring(env, arpa, plain_text(env)).seconds
    for name, limit in ("avx2", 1.6), ("avx512-vnni", 1):
        if name.replace("-", "_") in flags:
            ours = fastest(partial(run, command, {**os.environ, "WEFT_ISA": name})).seconds
            yield at_most(
                f"int8 with {name}: times KenLM's ({ours:.2f} s, {theirs:.2f} s)", limit, ours / theirs
            )


def int8_gain(env: Env) -> Iterator[Verdict]:
    models = (model(env, converged=True),)
    exact = statistics.mean(held_out(env, models))
    rounded = statistics.mean(held_out(env, models, precision="int8"))
    yield at_most(f"int8's change in held-out BLEU ({rounded:.2f}, {exact:.2f})", 0.1, abs(rounded - exact))


def on_a_gpu(env: Env) -> Iterator[Verdict]:
    """A run that gives a tiny model no text does little but start CUDA."""
    few = head(env, env.public(TRAINING), 20)
    tiny = trained(env, "--size", 8, "--hidden", 8, "--max-vocab", 100, "--valid", few, "--max-steps", 1)
    start, whole = fastest(lambda: score(env, tiny, "/dev/null")).seconds, text_run(env).seconds
    yield at_most(f"seconds after the start ({whole:.2f} s - {start:.2f} s)", 1, whole - start)


def long_list(env: Env) -> Iterator[Verdict]:
    seconds = list_run(env, COPIES).seconds
    yield at_least(f"M tokens a second, whole process ({seconds:.2f} s)", 10, COPIES * TOKENS / seconds / 1e6)


def growth(env: Env) -> Iterator[Verdict]:
    short, long = list_run(env, 1), list_run(env, COPIES)
    yield at_most(f"time ({long.seconds:.2f} s, {short.seconds:.2f} s)", 11, long.seconds / short.seconds)
    memory = f"peak memory ({long.megabytes:.0f} MB, {short.megabytes:.0f} MB)"
    yield at_most(memory, 1.2, long.megabytes / short.megabytes)


def speed_table(env: Env) -> Iterator[str]:
    nbest, given = listed(env, 1), ("--weights", env.public(WEIGHTS))
    tune = "tune", nbest, "--ref", env.public(SWAHILI[1]), *given, "--threads", env.threads
    runs = {"KenLM's `query`, binary 5-gram, plain text": kenlm_binary(env)} if env.backend == "cpu" else {}
    runs |= {
        "`weft-score`, default network, plain text": text_run(env),
        "`weft-score --nbest`": list_run(env, 1),
        f"`weft-score --nbest`, {COPIES} times as long": list_run(env, COPIES),
        "`weft-rerank best`": env.weft("rerank", "best", nbest, *given),
        "`weft-rerank tune`": env.weft("rerank", *tune),
        "`weft-rerank tune --method mert`": env.weft("rerank", *tune, "--method", "mert"),
    }
    rows = ([name, f"{run.seconds:.2f}", f"{run.megabytes:.0f}"] for name, run in runs.items())
    yield from markdown("Rescoring: speed", ["Whole process", "Seconds", "MB"], rows)
    yield f"\nThe Swahili list: 97,876 hypotheses of 999 sentences, with {TOKENS:,} tokens."


tables.add("nbest-gain", gain_table, long_on=["cpu"])
tables.add("nbest-speed", speed_table)
checks.add("nbest-gain", gain, long_on=["cpu"])
checks.add("nbest-known", known_scores)
checks.add("nbest-speed", against_kenlm, ["cpu"])
checks.add("nbest-int8-speed", int8_against_kenlm, ["cpu"])
checks.add("nbest-int8-gain", int8_gain, long_on=["cpu"])
checks.add("nbest-speed", on_a_gpu, ["cuda"])
checks.add("nbest-long", long_list, ["cuda"])
checks.add("nbest-growth", growth)
