"""Pretrained models: token ids, scores and speed against Hugging Face's libraries, and the gain on speech.

In the environment, PRETRAINED_MODEL names the folder of HuggingFaceTB/SmolLM2-135M, and UTTERANCES how many
of the speech test set are timed: all 200 by default, which takes transformers a quarter of an hour.
"""

import os
import random
import shutil
import subprocess
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from harness import Argument, Env, Run, UnavailableError
from language_models import lines_of
from parts import Verdict, at_least, at_most, checks, equal

SCRIPTS = [
    *(
        (0x21, 0x7E),
        (0xA0, 0x24F),
        (0x300, 0x36F),
        (0x391, 0x4FF),
        (0x5D0, 0x6FF),
        (0x900, 0x97F),
        (0xE01, 0xE5B),
    ),
    *(
        (0x1100, 0x11FF),
        (0x2000, 0x218B),
        (0x3000, 0x30FF),
        (0x4E00, 0x9FA5),
        (0xAC00, 0xD7A3),
        (0xFF01, 0xFF9F),
    ),
    (0x1F300, 0x1F64F),
]
FRAGMENTS = [
    *(
        "<s>",
        "</s>",
        "<unk>",
        "<|endoftext|>",
        "<|im_start|>",
        "<tool_call>",
        "<tool",
        "[MASK]",
        "<0x41>",
        "▁",
    ),
    *(
        "don't",
        "I'LL",
        "we\u2019ve",
        "'S",
        "'\u017f",
        "naïve",
        "cafe\u0301",
        "👩‍👩‍👧",
        "👍🏽",
        "🇰🇪",
        "3.14159",
        "1,000,000",
        "½",
    ),
    *(
        "\t",
        "\t\t",
        "\v",
        "\f",
        "\x85",
        "\xa0",
        "\u180e",
        "\u2028",
        "\u3000",
        "\x04",
        "\x1c",
        "\x7f",
        "\ufeff",
    ),
]


def smollm() -> Path:
    if "PRETRAINED_MODEL" not in os.environ:
        raise UnavailableError("it needs PRETRAINED_MODEL=dir")
    return Path(os.environ["PRETRAINED_MODEL"])


@cache
def varied_lines(env: Env, count: int) -> Path:
    """English, this project's code, other scripts and awkward fragments, with runs of spaces between them."""
    draw = random.Random(1)
    with env.corpus.open() as corpus:
        english = [word for line in islice(corpus, 5000) for word in line.split()]
    sources = sorted((Path(__file__).parents[2] / "src/io").glob("*.cpp"))
    code = [line for path in sources for line in path.read_text().split("\n")]

    def part() -> str:
        kind, start = draw.random(), draw.randrange(len(english))
        if kind < 0.3:
            return " ".join(english[start : start + draw.randint(1, 6)])
        if kind < 0.65:
            return draw.choice(code if kind < 0.4 else FRAGMENTS)
        script = draw.choice(SCRIPTS)
        characters = (chr(draw.randint(*script)) for _ in range(draw.randint(1, 5)))
        return "".join(each for each in characters if unicodedata.category(each) != "Cn")

    path = env.scratch / f"varied-{count}.txt"
    with path.open("w") as out:
        print("The first line", file=out)
        for _ in range(count - 1):
            parts = (" " * draw.choice((0, 0, 1, 1, 1, 2, 7)) + part() for _ in range(draw.randrange(6)))
            print("".join(parts) + " " * draw.choice((0, 0, 0, 1, 3)), file=out)
    return path


@cache
def small_tokenizers(env: Env) -> list[Path]:
    env.peer("tokenizers_train.py", env.scratch / "tiny", varied_lines(env, 10_000), needs="transformers")
    return sorted((env.scratch / "tiny").iterdir())


def differing_lines(env: Env, folder: Path, count: int) -> int:
    text = varied_lines(env, count)
    ours = env.weft("tokenize", "-m", folder, text, "--text-field", "none").output
    theirs = env.peer("tokenizers_ids.py", folder, text, needs="transformers").output
    return sum(a != b for a, b in zip(ours.splitlines(), theirs.splitlines(), strict=True))


def token_ids(env: Env) -> Iterator[Verdict]:
    yield equal("SmolLM2: of 100,000 lines, those with other ids", 0, differing_lines(env, smollm(), 100_000))
    for folder in small_tokenizers(env):
        shutil.copy(smollm() / "config.json", folder)
        yield equal(f"{folder.name}: of 10,000 lines", 0, differing_lines(env, folder, 10_000))


def peer_scores(env: Env, text: Path, *arguments: Argument) -> Run:
    return env.peer("transformers_score.py", text, *arguments, needs="transformers")


def scores(env: Env) -> Iterator[Verdict]:
    small_tokenizers(env)
    tiny = env.peer("transformers_tiny.py", env.scratch / "tiny", needs="transformers").output.splitlines()
    folders, text = [*map(Path, tiny), smollm()], varied_lines(env, 30)
    for folder, theirs in zip(folders, peer_scores(env, text, *folders).output.splitlines(), strict=True):
        ours = env.weft("score", "-m", folder, text).output.split()
        gaps = (abs(float(a) - float(b)) for a, b in zip(ours, theirs.split()[1:], strict=True))
        yield at_most(f"{folder.name}: the largest difference", 1e-3, max(gaps))


@cache
def speech_list(env: Env, part: str, top: int, utterances: int = 200) -> Path:
    path, seen = env.scratch / f"{part}-{top}-{utterances}.nbest", Counter[bytes]()
    with path.open("wb") as out:
        for line in lines_of(env.public(f"speech/{part}/nbest.gz")):
            seen[line.split()[0]] += 1
            if len(seen) <= utterances and seen[line.split()[0]] <= top:
                out.write(line.rstrip() + b"\n")
    return path


def hypotheses_of(nbest: Path) -> Path:
    text = nbest.with_suffix(".txt")
    text.write_text("".join(line.split("|||")[1].strip() + "\n" for line in nbest.read_text().splitlines()))
    return text


def speed(env: Env) -> Iterator[Verdict]:
    """Whole processes. Without AVX-512 BF16, the peer is fastest in fp32."""
    utterances = int(os.environ.get("UTTERANCES", 200))
    nbest = speech_list(env, "test", 100, utterances)
    text = hypotheses_of(nbest)
    types = ["float32", "bfloat16"] if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else ["float32"]
    theirs = [peer_scores(env, text, smollm(), "--dtype", each) for each in types]
    for precision, peer, limit in (
        ("float32", theirs[0], 3),
        ("int8", min(theirs, key=lambda run: run.seconds), 5),
    ):
        ours = env.weft("score", "-m", smollm(), "--nbest", nbest, "--precision", precision).seconds
        scoring = float(peer.output.split()[0])
        what = f"{precision}: {ours:.1f} s against {peer.seconds:.1f} s, of which {scoring:.1f} s score"
        yield at_least(what, limit, peer.seconds / ours)


def scores_once_loaded(env: Env, folder: Path, nbest: Path) -> tuple[float, list[float]]:
    """The seconds and the scores. The answer to a first line shows that the model is loaded."""
    command: list[str | Path] = [
        env.bin / "weft-score",
        "-m",
        folder,
        "--nbest",
        "--precision",
        "bfloat16",
        "--quiet",
    ]
    content = nbest.read_bytes()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tool:
        assert tool.stdin and tool.stdout
        tool.stdin.write(content[: content.index(b"\n") + 1])
        tool.stdin.flush()
        tool.stdout.readline()
        start = time.perf_counter()
        with subprocess.Popen(["cat", nbest], stdout=tool.stdin):
            tool.stdin.close()
            lines = list(islice(tool.stdout, content.count(b"\n")))
        return time.perf_counter() - start, [float(line.split(b"|||")[2].split()[-1]) for line in lines]


def gpu_speed(env: Env) -> Iterator[Verdict]:
    """It needs no download. Large batches suit the peer on a GPU."""
    folder, nbest = env.scratch / "random", speech_list(env, "test", 100)
    env.peer("transformers_random.py", folder, hypotheses_of(nbest), needs="transformers")
    options = "--device", "cuda", "--dtype", "bfloat16", "--tokens", 16384
    peer, *theirs = map(float, peer_scores(env, hypotheses_of(nbest), folder, *options).output.split())
    seconds, ours = min(scores_once_loaded(env, folder, nbest) for _ in range(2))
    yield at_least(f"bfloat16: {seconds:.3f} s against {peer:.3f} s", 3, peer / seconds)
    gaps = (abs(a / b - 1) for a, b in zip(ours, theirs, strict=True))
    yield at_most("the largest relative difference of a score", 0.01, max(gaps))


@cache
def rescored_wer(env: Env, precision: str) -> float:
    """Of the 20-best test list, with a feature for length, and weights that are tuned on the dev list."""
    dev, test, weights, best = (env.scratch / f"rescored.{name}" for name in ("dev", "test", "ini", "out"))
    options = "-m", smollm(), "--nbest", "--length", "Words0", "--precision", precision
    env.weft("score", *options, speech_list(env, "dev", 20), "-o", dev)
    env.weft("score", *options, speech_list(env, "test", 20), "-o", test)
    metric = "--keyed", "--metric", "wer"
    env.weft("rerank", "tune", dev, "--ref", env.public("speech/dev/text"), *metric, "-o", weights)
    env.weft("rerank", "best", test, "--weights", weights, "--keyed", "-o", best)
    return float(env.weft("eval", best, "--ref", env.public("speech/test/text"), *metric).output.split()[2])


def wer(env: Env) -> Iterator[Verdict]:
    yield at_most("test WER of the 20-best list, float32", 28.0, rescored_wer(env, "float32"))
    gap = abs(rescored_wer(env, "int8") - rescored_wer(env, "float32"))
    yield at_most(f"int8 has {rescored_wer(env, 'int8')}; the difference", 0.2, gap)


checks.add("pretrained-tokens", token_ids, backends=["cpu"])
checks.add("pretrained-scores", scores)
checks.add("pretrained-speed", speed, backends=["cpu"], long_on=["cpu"])
checks.add("pretrained-gpu", gpu_speed, backends=["cuda"])
checks.add("pretrained-wer", wer, long_on=["cpu"])
