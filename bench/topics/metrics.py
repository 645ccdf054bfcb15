"""weft-eval: BLEU and chrF are sacrebleu's, on real translations."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from lab import Argument, Lab
from parts import Verdict, checks, equal, near

SWAHILI = "nbest/en-sw/dev.nbest.gz", "nbest/en-sw/dev.ref.sw.gz"
ENGLISH = "nbest/moses-test/nbest.gz", "nbest/moses-test/ref.gz"


def written(path: Path, lines: Iterable[bytes]) -> Path:
    with path.open("wb") as out:
        out.writelines(lines)
    return path


def first_and_last(lab: Lab, nbest: str) -> tuple[Path, Path]:
    """Two outputs from one list: the first hypothesis of each sentence, and the last."""
    first: dict[int, bytes] = {}
    last: dict[int, bytes] = {}
    with gzip.open(lab.public(nbest)) as lines:
        for line in lines:
            sentence, text, _ = line.split(b"|||", 2)
            last[int(sentence)] = text + b"\n"
            first.setdefault(int(sentence), text + b"\n")
    return written(lab.scratch / "first", first.values()), written(lab.scratch / "last", last.values())


def figures(line: str) -> str:
    """The numbers of a result, as they are printed: the two tools differ in the words between them."""
    return " ".join(re.findall(r"[\d.]+", line.partition("=")[2]))


def same_figures(lab: Lab, name: str, *files: Argument) -> Iterator[Verdict]:
    theirs = json.loads(lab.peer("sacrebleu_score.py", *files, needs="sacrebleu").output)
    for options, line in theirs.items():
        ours = lab.weft("eval", *files, *options.split()).output
        yield equal(f"{name}, {options}", figures(line), figures(ours))


def as_sacrebleu(lab: Lab) -> Iterator[Verdict]:
    for name, (nbest, packed) in (("Swahili", SWAHILI), ("English", ENGLISH)):
        first, last = first_and_last(lab, nbest)
        with gzip.open(lab.public(packed)) as lines:
            reference = written(lab.scratch / "reference", lines)
        yield from same_figures(lab, name, first, "--ref", reference)
        yield from same_figures(lab, f"{name}, 2 references", first, "--ref", reference, "--ref", last)


def bootstrap(lab: Lab) -> Iterator[Verdict]:
    nbest, reference = SWAHILI
    first, _ = first_and_last(lab, nbest)
    said = lab.weft("eval", first, "--against", first, "--ref", lab.public(reference)).output
    p, _, half_width, _ = map(float, figures(said.splitlines()[-1]).split())
    yield equal("p of an output against itself", 1.0, p)
    yield near("95% half-width of BLEU", 1.1, 0.15, half_width)


checks.add("eval-sacrebleu", as_sacrebleu)
checks.add("eval-bootstrap", bootstrap)
