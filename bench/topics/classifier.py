"""The classifier: its accuracy with no options, and its speed and answers beside Debian's fasttext."""

import csv
import gzip
import random
import shutil
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from statistics import mean

from harness import Argument, Env, Run, UnavailableError, run
from parts import Verdict, at_least, at_most, checks

SEEDS = (1, 2, 3)

# The kind of file, the label's field, and the accuracy to reach. The last two are a linear SVM's, less 0.01.
SETS = {
    "banking77": ("csv", "category", 0.905),
    "clinc150": ("jsonl", "label", 0.917),
    "agnews": ("jsonl", "label", 0.866),
}


def fasttext(*arguments: Argument) -> Run:
    if not shutil.which("fasttext"):
        raise UnavailableError("it needs the program fasttext, which Debian has")
    return run(["fasttext", *arguments])


def supervised(env: Env, text: Path, options: str) -> tuple[Path, Run]:
    prefix = env.scratch / "theirs"
    trained = fasttext(
        "supervised", "-input", text, "-output", prefix, "-thread", env.threads, *options.split()
    )
    return prefix.with_suffix(".bin"), trained


def accuracy(env: Env, model: Path, *text: Argument) -> float:
    return float(env.weft("classify", "test", model, *text).output.split()[1])


def part_of(env: Env, name: str, part: str) -> list[Argument]:
    kind, label, _ = SETS[name]
    return [env.public(f"classify/{name}.{part}.{kind}.gz"), "--text-field", "text", "--label-field", label]


@cache
def trained(env: Env, name: str, *options: Argument) -> tuple[float, float, int]:
    """The mean accuracy and seconds over the seeds, and the model's bytes."""
    model, results = env.scratch / f"{name}.weft", []
    for seed in SEEDS:
        arguments = [*part_of(env, name, "train"), *options, "--seed", seed, "--threads", env.threads]
        seconds = env.weft("classify", "train", *arguments, "-o", model).seconds
        results.append((accuracy(env, model, *part_of(env, name, "test")), seconds))
    return mean(each[0] for each in results), mean(each[1] for each in results), model.stat().st_size


def quality(env: Env) -> Iterator[Verdict]:
    for name, (_, _, wanted) in SETS.items():
        share, seconds, _ = trained(env, name)
        yield at_least(f"{name}: accuracy ({seconds:.2f} s)", wanted, share)
    small, _, size = trained(env, "banking77", "--quantize", "int8")
    yield at_most("banking77, quantised: MB", 2, size / 1e6)
    yield at_least("banking77, quantised: accuracy", trained(env, "banking77")[0] - 0.005, small)


def write_shuffled(path: Path, labels: list[str], texts: list[str]) -> Path:
    lines = [f"__label__{label} {text.strip()}\n" for label, text in zip(labels, texts, strict=True)]
    random.Random(1).shuffle(lines)
    path.write_text("".join(lines), "utf-8")
    return path


@cache
def banking_lines(env: Env, part: str) -> Path:
    """Tokenised and shuffled, as fastText needs them."""
    with gzip.open(
        env.public(f"classify/banking77.{part}.csv.gz"), "rt", encoding="utf-8", newline=""
    ) as file:
        rows = list(csv.DictReader(file))
    path = env.scratch / f"banking.{part}.txt"
    path.write_text("".join(" ".join(row["text"].split()) + "\n" for row in rows), "utf-8")
    texts = env.weft("tokenize", "--lowercase", path).output.splitlines()
    return write_shuffled(path, [row["category"] for row in rows], texts)


def language_lines(env: Env, part: str) -> Path:
    labels, texts = [], []
    for language in ("de", "en", "fr"):
        with gzip.open(env.public(f"multi30k/raw/{part}.{language}.gz"), "rt", encoding="utf-8") as file:
            lines = list(file)
        labels += [language] * len(lines)
        texts += lines
    return write_shuffled(env.scratch / f"languages.{part}.txt", labels, texts)


def training_speed(env: Env) -> Iterator[Verdict]:
    tuned = "-lr 1 -epoch 50 -wordNgrams 2 -minn 3 -maxn 5 -bucket 200000"
    theirs, ours = (
        supervised(env, banking_lines(env, "train"), tuned)[1].seconds,
        trained(env, "banking77")[1],
    )
    yield at_least(f"banking77: times as fast ({ours:.2f} s, {theirs:.1f} s)", 3, theirs / ours)

    text, test, model = (
        language_lines(env, "train"),
        language_lines(env, "test2016"),
        env.scratch / "languages.weft",
    )
    their_model, their_run = supervised(env, text, "-dim 16 -minn 2 -maxn 4 -epoch 10")
    equal = "--size 16 --char-ngrams 2-4 --word-ngrams 1 --epochs 10 --dropout 0 --no-tokenize --no-lowercase"
    ours = env.weft("classify", "train", text, *equal.split(), "--threads", env.threads, "-o", model).seconds
    theirs = their_run.seconds
    yield at_least(f"languages: times as fast ({ours:.2f} s, {theirs:.1f} s)", 5, theirs / ours)
    yield at_least(
        "languages: accuracy", accuracy(env, their_model, test) - 0.0005, accuracy(env, model, test)
    )


def predict(env: Env, text: Path, threads: int) -> Run:
    model = env.public("classify/lid.176.ftz")
    return env.weft("classify", "predict", model, text, "--threads", threads, "-o", env.scratch / "ours.txt")


def agreement(what: str, ours: Path, theirs: str, tolerance: float = 1e-4) -> Iterator[Verdict]:
    """Of the likeliest labels, and of all the probabilities."""
    lines, same, gap = theirs.splitlines(), 0, 0.0
    with ours.open(encoding="utf-8") as file:
        for our_line, their_line in zip(file, lines, strict=True):
            a, b = our_line.split(), their_line.replace("__label__", "").split()
            same += a[:1] == b[:1]
            gap = max(gap, *(abs(float(x) - float(y)) for x, y in zip(a[1::2], b[1::2], strict=False)))
    yield at_least(f"{what}: share of equal labels", 0.9999, same / len(lines))
    yield at_most(f"{what}: largest gap", tolerance, gap)


def prediction_speed(env: Env) -> Iterator[Verdict]:
    theirs = fasttext("predict-prob", env.public("classify/lid.176.ftz"), env.corpus)
    for threads, wanted in ((1, 8), (2, 15)):
        ours = min(predict(env, env.corpus, threads).seconds for _ in range(3))
        what = f"threads {threads}: times as fast ({ours:.2f} s, {theirs.seconds:.1f} s)"
        yield at_least(what, wanted, theirs.seconds / ours)
    yield from agreement("lid.176.ftz", env.scratch / "ours.txt", theirs.output)


def scaling(env: Env) -> Iterator[Verdict]:
    large = env.scratch / "ten-times.txt"
    with large.open("wb") as out:
        for _ in range(10):
            with env.corpus.open("rb") as file:
                shutil.copyfileobj(file, out)
    once, tenfold = predict(env, env.corpus, env.threads), predict(env, large, env.threads)
    large.unlink()
    yield at_most("ten times the input: times the time", 11, tenfold.seconds / once.seconds)
    yield at_most(
        f"the same: times the memory ({once.megabytes:.0f} MB)", 1.1, tenfold.megabytes / once.megabytes
    )


def exchange(env: Env) -> Iterator[Verdict]:
    """Each loss in both directions, and every part of a .ftz file. That needs 256 made-up labels."""
    text, test, ours = env.scratch / "many-labels.txt", banking_lines(env, "test"), env.scratch / "ours.txt"
    with banking_lines(env, "train").open(encoding="utf-8") as file:
        text.write_text(
            "".join(line.replace(" ", f"{i % 4} ", 1) for i, line in enumerate(islice(file, 4000))), "utf-8"
        )

    def compare(what: str, model: Path) -> Iterator[Verdict]:
        env.weft("classify", "predict", model, test, "--top", 3, "-o", ours)
        # A sum on the edge of a step of fastText's table of sigmoids may be rounded to either side.
        tolerance = 0.008 if "ova" in what or "ns" in what else 1e-4
        yield from agreement(what, ours, fasttext("predict-prob", model, test, 3).output, tolerance)

    for loss in ("ova", "ns", "hs", "softmax"):
        settings = f"-loss {loss} -dim 21 -lr 1 -epoch 8 -wordNgrams 3 -minn 3 -maxn 4 -bucket 5000"
        yield from compare(f"theirs, {loss}", supervised(env, text, settings)[0])
    for options in ("-dsub 8", "-dsub 8 -qnorm -qout -cutoff 2000"):
        fasttext("quantize", "-input", text, "-output", env.scratch / "theirs", *options.split())
        yield from compare(f"theirs, {options}", env.scratch / "theirs.ftz")
    for loss in ("ova", "hs", "softmax"):
        model = env.scratch / "ours.ft"
        env.weft("classify", "train", text, "--loss", loss, "--size", 21, "--epochs", 8, "-o", model)
        yield from compare(f"ours, {loss}", model)


checks.add("classifier-scaling", scaling)  # first, while this process is smaller than the tool
checks.add("classifier-quality", quality)
checks.add("classifier-training-speed", training_speed)
checks.add("classifier-prediction-speed", prediction_speed)
checks.add("classifier-exchange", exchange)
