"""Filtering a crawl by language and perplexity, beside a Python loop over fastText and KenLM."""

import gzip
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count, cycle, islice
from pathlib import Path

from harness import Argument, Env, Run, UnavailableError, available, run
from language_models import lines_of
from ngram_models import fastest, kenlm_model
from parts import Verdict, at_least, at_most, checks, equal, markdown, tables

PIECES, DOCUMENT_BYTES = 16000, 2000


@dataclass(frozen=True)
class Crawl:
    records: Path
    spm: Path
    arpa: Path
    model: Path


@cache
def crawl_of(env: Env) -> Crawl:
    """Every tenth block of the corpus trains the 5-gram. The rest is the crawl, with 10% German captions."""
    crawl = Crawl(*(env.scratch / f"crawl.{end}" for end in ("jsonl", "model", "arpa", "weft")))
    train = env.scratch / "crawl.train"
    with train.open("wb") as file:
        file.writelines(line for i, line in enumerate(lines_of(env.corpus)) if i // 1000 % 10 == 0)
    english = (line for i, line in enumerate(lines_of(env.corpus)) if i // 1000 % 10 != 0)
    german = cycle(lines_of(env.public("multi30k/train.de.gz")))
    with crawl.records.open("w", encoding="utf-8") as out:
        for number in count():
            text = b""
            while len(text) < DOCUMENT_BYTES and (line := next(german if number % 10 == 9 else english, b"")):
                text += line
            if not text:
                break
            record = {"id": number, "url": f"https://example.org/{number}", "text": text.decode().rstrip()}
            print(json.dumps(record, ensure_ascii=False), file=out)
    env.peer("train_pieces.py", train, crawl.spm.with_suffix(""), PIECES, needs="sentencepiece")
    env.weft("ngram", train, "--spm", crawl.spm, "-o", crawl.arpa)
    env.weft("ngram", "--from", crawl.arpa, "--spm", crawl.spm, "-o", crawl.model)
    return crawl


def stages(env: Env) -> tuple[list[Argument], list[Argument]]:
    shared: list[Argument] = ["--text-field", "text", "--threads", env.threads]
    languages = env.public("classify/lid.176.ftz")
    return (
        [env.bin / "weft-classify", "predict", languages, *shared, "--keep", "en", "--threshold", "0.8"],
        [env.bin / "weft-score", "-m", crawl_of(env).model, *shared, "--annotate", "perplexity"],
    )


def shell(command: str) -> Run:
    return run(["bash", "-o", "pipefail", "-c", command])


def words(*command: Argument) -> str:
    return shlex.join(map(str, command))


@cache
def our_pipeline(env: Env) -> tuple[Path, Run]:
    (first, second), result = stages(env), env.scratch / "ours.jsonl"
    command = f"{words(*first, crawl_of(env).records)} | {words(*second)} > {words(result)}"
    return result, fastest(lambda: shell(command))


@cache
def their_loop(env: Env) -> tuple[Path, Run]:
    if not all(map(available, ("fasttext", "kenlm", "sentencepiece"))):
        raise UnavailableError("it needs fasttext, kenlm and sentencepiece")
    crawl, result = crawl_of(env), env.scratch / "theirs.jsonl"
    script = Path(__file__).parents[1] / "peers/filter_python.py"
    models = (env.public("classify/lid.176.ftz"), kenlm_model(crawl.arpa, "probing"), crawl.spm)
    return result, shell(f"{words(sys.executable, script, *models, crawl.records)} > {words(result)}")


def perplexities(path: Path) -> dict[int, float]:
    return {record["id"]: record["perplexity"] for record in map(json.loads, lines_of(path))}


def against_python(env: Env) -> Iterator[Verdict]:
    (their_file, their_run), (our_file, our_run) = their_loop(env), our_pipeline(env)
    ours, theirs = perplexities(our_file), perplexities(their_file)
    yield at_most(f"documents that only one keeps, of {len(theirs):,}", 1, len(ours.keys() ^ theirs.keys()))
    # Versions of SentencePiece break an exact tie differently, as between "i ee e" and "i e ee".
    agree = [abs(ours[key] / theirs[key] - 1) <= 1e-4 for key in ours.keys() & theirs.keys()]
    yield at_least("share of perplexities within a relative 1e-4", 0.995, sum(agree) / len(agree))
    label = f"times as fast ({our_run.seconds:.2f} s, {their_run.seconds:.1f} s)"
    yield at_least(label, 10, their_run.seconds / our_run.seconds)


def ten_times(env: Env) -> Iterator[Verdict]:
    """A shell's peak memory is that of its largest child, so each stage also runs alone."""
    records, (first, second) = crawl_of(env).records, stages(env)
    for name, before, stage in (
        ("weft-classify", first, ""),
        ("weft-score", second, ""),
        ("both", first, f"| {words(*second)}"),
    ):
        once, ten = (
            shell(f"{words(*before, *[records] * copies)} {stage} > /dev/null") for copies in (1, 10)
        )
        yield at_most(f"{name}: time, relative to {once.seconds:.2f} s", 11, ten.seconds / once.seconds)
        yield at_most(
            f"{name}: memory, relative to {once.megabytes:.0f} MB", 1.05, ten.megabytes / once.megabytes
        )


def sharding_of_guide(env: Env) -> Iterator[Verdict]:
    """Both ways run as the guide has them, and must keep the same records."""
    package = env.bin.resolve().parent / "python"
    if not (package.exists() and shutil.which("parallel") and available("dask")):
        raise UnavailableError("it needs `make python`, GNU parallel and Dask")
    crawl, folder = crawl_of(env), env.scratch / "sharding"
    (folder / "shards").mkdir(parents=True)
    (folder / "lid.176.ftz").symlink_to(env.public("classify/lid.176.ftz").resolve())
    (folder / "wiki.weft").symlink_to(crawl.model)
    records = lines_of(crawl.records)
    for number in range(3):
        (folder / f"shards/{number}.jsonl.gz").write_bytes(gzip.compress(b"".join(islice(records, 300))))
    guide = (Path(__file__).parents[2] / "docs/filtering.md").read_text()
    path = f"PATH={env.bin.resolve()}:{os.environ['PATH']}"
    in_folder = ["env", f"--chdir={folder}", path, f"PYTHONPATH={package}"]
    run([*in_folder, "bash", "-c", re.findall(r"^parallel .*?(?=^```)", guide, re.DOTALL | re.MULTILINE)[0]])
    run([*in_folder, sys.executable, "-c", re.findall(r"```python\n(.*?)```", guide, re.DOTALL)[0]])
    by_parallel, by_dask = (
        [line for shard in sorted(folder.glob(pattern)) for line in lines_of(shard)]
        for pattern in ("kept-*", "kept/*")
    )
    yield at_least("records that GNU parallel keeps, of 900", 1, len(by_parallel))
    yield equal("Dask keeps the same bytes", True, by_dask == by_parallel)


def pipeline_table(env: Env) -> Iterator[str]:
    size = crawl_of(env).records.stat().st_size / 1e6
    runs = {
        "A Python loop over fastText, SentencePiece and KenLM": their_loop(env)[1],
        f"`weft-classify predict`, then `weft-score`, `--threads {env.threads}`": our_pipeline(env)[1],
    }
    rows = ([name, f"{each.seconds:.2f}", f"{size / each.seconds:.1f}"] for name, each in runs.items())
    yield from markdown("Filtering a crawl", ["Program", "Seconds", "MB/s"], rows)
    yield f"\n{size:.0f} MB of JSON Lines, with `lid.176.ftz` and a 5-gram of {PIECES:,} unigram pieces."


tables.add("filter-pipeline", pipeline_table, ["cpu"])
checks.add("filter-pipeline", against_python, ["cpu"])
checks.add("filter-guide", sharding_of_guide, ["cpu"])
checks.add("filter-scaling", ten_times, ["cpu"])
