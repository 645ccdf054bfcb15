"""The speed and memory of word-vector training."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import Env, UnavailableError, has
from parts import Verdict, at_least, at_most, checks, markdown, tables
from word_vectors import SETTINGS, label, train, warm_up


def speed_row(env: Env, mode: str) -> list[str]:
    ours = train(env, "weft", mode)
    row = [label(mode), f"{ours.words_per_second / 1e6:.1f}"]
    row += [f"{ours.process.seconds:.2f}", f"{ours.process.megabytes:.0f}"]
    if has("gensim"):
        peer = train(env, "gensim", mode).process
        row += [f"{peer.seconds:.1f}", f"{peer.megabytes:.0f}", f"{peer.seconds / ours.process.seconds:.1f}"]
    return row


def speed_table(env: Env) -> Iterator[str]:
    header = ["Mode", "M words/s, training alone", "weft, s", "weft, MB"]
    header += ["gensim, s", "gensim, MB", "Times as fast"] if has("gensim") else []
    modes = ["skipgram", "cbow", "skipgram-hs", *(["subwords"] if env.backend == "cuda" else [])]
    rows = (speed_row(env, mode) for mode in modes)
    yield from markdown("Word vectors: speed", header, rows)
    yield f"\nSize 128, {SETTINGS}. Seconds and peak memory are those of the whole process, on a second run."
    if not has("gensim"):
        yield "gensim is not installed here, so it was left out."


def subwords_table(env: Env) -> Iterator[str]:
    ours = train(env, "weft", "subwords")
    runs = {"weft": ours.process}
    runs |= {name: train(env, name.lower(), "subwords").process for name in ("gensim", "fastText")}
    rows = [
        [name, f"{run.seconds:.2f}", f"{run.megabytes:.0f}", f"{run.seconds / ours.process.seconds:.1f}"]
        for name, run in runs.items()
    ]
    yield from markdown(
        "Word vectors: character n-grams", ["Whole process", "Seconds", "MB", "Against weft"], rows
    )
    yield f"\nLengths 3 to 6. weft trains at {ours.words_per_second / 1e6:.1f} M words/s."


def cost(env: Env, size: int) -> float:
    """Nanoseconds of skip-gram training for one word and one dimension."""
    return 1e9 / train(env, "weft", "skipgram", size).words_per_second / size


def size_row(env: Env, size: int) -> list[str]:
    ours = train(env, "weft", "skipgram", size)
    times = [f"{ours.process.seconds:.2f}", f"{ours.words_per_second / 1e6:.1f}"]
    return [str(size), *times, f"{cost(env, size):.3g}", f"{cost(env, size) / cost(env, 128):.2f}"]


def size_table(env: Env) -> Iterator[str]:
    header = [
        "Size",
        "Whole process, s",
        "M words/s, training alone",
        "ns a word and dimension",
        "Against 128",
    ]
    timed = [100, 128, 300, *([512, 600, 1000] if env.backend == "cuda" else [])]
    yield from markdown("Word vectors: sizes", header, (size_row(env, size) for size in timed))


def against_gensim(mode: str, required: float, env: Env) -> Iterator[Verdict]:
    ours, peer = (train(env, program, mode).process.seconds for program in ("weft", "gensim"))
    yield at_least(f"times as fast as gensim ({ours:.1f} s, {peer:.1f} s)", required, peer / ours)


def skipgram_on_cpu(env: Env) -> Iterator[Verdict]:
    is_zen_4 = re.search(r"cpu family\s*: 25\n", Path("/proc/cpuinfo").read_text())  # given AVX-512
    required = 18 if "avx512" not in env.weft("info").output else 22 if is_zen_4 else 28
    yield from against_gensim("skipgram", required, env)


def threads_against_processes(env: Env) -> Iterator[Verdict]:
    if env.threads < 16:
        raise UnavailableError("it needs 16 threads")

    def speed_of_one(seed: int) -> float:
        return train(replace(env, threads=1), "weft", "skipgram", seed=seed).words_per_second

    warm_up(replace(env, threads=1))
    with ThreadPoolExecutor(env.threads) as pool:
        apart = sum(pool.map(speed_of_one, range(101, 101 + env.threads)))
    share = train(env, "weft", "skipgram").words_per_second / apart
    yield at_least(f"{env.threads} threads against as many processes, %", 90, round(100 * share))


def skipgram_on_gpu(env: Env) -> Iterator[Verdict]:
    ours = train(env, "weft", "skipgram")
    yield at_least("M words/s, training alone (set for an H100)", 700, ours.words_per_second / 1e6)
    yield at_most("seconds, whole process on a second run", 2, ours.process.seconds)


def subwords_on_cpu(env: Env) -> Iterator[Verdict]:
    ours = train(env, "weft", "subwords").process.seconds
    for program in ("gensim", "fasttext"):
        peer = train(env, program, "subwords").process.seconds
        yield at_least(f"times as fast as {program} ({ours:.1f} s, {peer:.1f} s)", 5, peer / ours)


def subwords_on_gpu(env: Env) -> Iterator[Verdict]:
    speed = train(env, "weft", "subwords").words_per_second
    yield at_least("M words/s, training alone (set for an H100)", 100, speed / 1e6)


def memory(env: Env) -> Iterator[Verdict]:
    ours, peer = (train(env, program, "skipgram").process.megabytes for program in ("weft", "gensim"))
    yield at_most("peak MB of skip-gram, against gensim's", peer, ours)


def sizes(env: Env) -> Iterator[Verdict]:
    for size in (100, 300):
        yield at_most(f"time per dimension, size {size} against 128", 1.4, cost(env, size) / cost(env, 128))


tables.add("speed", speed_table)
tables.add("subwords", subwords_table, ["cpu"], long_on=["cpu"])
tables.add("sizes", size_table)
checks.add("sizes", sizes)
checks.add("speed-skipgram", skipgram_on_gpu, ["cuda"])
checks.add("speed-skipgram", skipgram_on_cpu, ["cpu"])
checks.add("speed-threads", threads_against_processes, ["cpu"])
checks.add("memory", memory, ["cpu"])
checks.add("speed-cbow", partial(against_gensim, "cbow", 12), ["cpu"])
checks.add("speed-skipgram-hs", partial(against_gensim, "skipgram-hs", 9), ["cpu"], long_on=["cpu"])
checks.add("speed-subwords", subwords_on_gpu, ["cuda"])
checks.add("speed-subwords", subwords_on_cpu, ["cpu"], long_on=["cpu"])
