"""The speed of translation with a Transformer, beside CTranslate2, and what int8 costs in BLEU."""

import json
import statistics
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness import Argument, Env, run
from language_models import announce, lines_of
from parts import Verdict, at_least, at_most, checks, markdown, tables
from translators import GERMAN, multi30k, texts_for

SHAPE = ("--architecture", "transformer", "--size", 256, "--hidden", 768, "--layers", 4)
# Ten words and then EOS, whatever the model would rather do.
FORCED_LENGTH, STEPS = ("--min-ratio", 10, "--max-ratio", 0), 11
RUNS = 5
PRECISIONS = ("float32", "int8")


@cache
def model(env: Env, is_trained: bool) -> Path:
    """German into English, of whole words."""
    announce("Transformer: de" + ("" if is_trained else ", random weights"))
    path = env.scratch / f"translating-{is_trained}.weft"
    untrained: list[Argument] = ["--max-steps", 1, "--valid-metric", "perplexity"]
    options = texts_for(env, GERMAN) if is_trained else [*texts_for(env, GERMAN, valid_lines=10), *untrained]
    env.weft("nmt", *SHAPE, *options, "-o", path)
    return path


def german_lines(env: Env, copies: int) -> Path:
    path = env.scratch / f"test-{copies}.de"
    path.write_bytes(b"".join(lines_of(multi30k(env, "test2016", "de"))) * copies)
    return path


def seconds_of_weft(env: Env, *options: Argument) -> float:
    """At beam 5, as the tool reports it: with loading left out."""
    command = [env.bin / "weft-translate", *options, "--beam", 5, "--threads", env.threads, "-o", "/dev/null"]
    said = subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stderr
    return float(said.rpartition(" s, loading left out")[0].split()[-1])


@cache
def speeds(env: Env, precision: str) -> tuple[float, float]:
    """Lines/s of weft and of CTranslate2, with the same weights: the medians of alternating runs."""
    path, text, option = model(env, False), german_lines(env, 1), ("--precision", precision)
    arguments = (path, text, *option, "--steps", STEPS, "--threads", env.threads)
    ours, theirs = [], []
    for _ in range(RUNS):
        peer = json.loads(env.peer("ctranslate2_translate.py", *arguments, needs="ctranslate2").output)
        lines = len(peer["translations"])
        theirs.append(lines / peer["seconds"])
        ours.append(lines / seconds_of_weft(env, "-m", path, text, *option, *FORCED_LENGTH))
    return statistics.median(ours), statistics.median(theirs)


@cache
def gpu_speed(env: Env, precision: str) -> float:
    return 100_000 / seconds_of_weft(
        env, "-m", model(env, True), german_lines(env, 100), "--precision", precision
    )


def speed_table(env: Env) -> Iterator[str]:
    title, shape = "Transformer: translation", "Multi30k's test2016 from German at beam 5, size 256, 4 layers"
    if env.backend == "cuda":
        rows = [[each, f"{gpu_speed(env, each):,.0f}"] for each in ("float32", "bfloat16")]
        yield from markdown(title, ["Precision", "Lines/s"], rows)
        yield f"\n{shape}, 100 times over; loading left out."
        return
    measured = [(each, *speeds(env, each)) for each in PRECISIONS]
    rows = [[name, f"{ours:,.0f}", f"{peer:,.0f}", f"{ours / peer:.2f}"] for name, ours, peer in measured]
    yield from markdown(title, ["Precision", "Lines/s", "CTranslate2", "Times as fast"], rows)
    yield f"\n{shape}; the same random weights, {STEPS} steps a line, loading left out."


def fast_enough(env: Env) -> Iterator[Verdict]:
    if env.backend == "cuda":
        yield at_least("lines/s at beam 5", 10_000, gpu_speed(env, "float32"))
        return
    for precision in PRECISIONS:
        ours, peer = speeds(env, precision)
        yield at_least(
            f"{precision}: times as fast as CTranslate2 ({ours:,.0f}/s, {peer:,.0f}/s)", 1.2, ours / peer
        )


def int8_loses_little(env: Env) -> Iterator[Verdict]:
    """The CPU's tools translate, since a GPU computes int8 as bfloat16."""

    def bleu(precision: str) -> float:
        output = env.scratch / f"{precision}.en"
        options = ("-m", model(env, True), german_lines(env, 1), "--precision", precision, "-o", output)
        run([env.tools("cpu") / "weft-translate", *options])
        said = env.weft("eval", output, "--ref", multi30k(env, "test2016", "en")).output
        return float(said.split()[2].rstrip(","))

    exact, rounded = (bleu(each) for each in PRECISIONS)
    yield at_most(f"BLEU in int8 ({rounded}), distance from float32 ({exact})", 0.3, abs(exact - rounded))


tables.add("transformer-translation", speed_table)
checks.add("transformer-translation-speed", fast_enough)
checks.add("transformer-translation-int8", int8_loses_little, long_on=["cpu"])
