"""Loading a large file of vectors and answering one query, beside gensim."""

from collections.abc import Iterator
from functools import cache

from lab import Argument, Lab, Run
from parts import Verdict, at_least, checks, equal, markdown, tables

ROWS, SIZE = 1_000_000, 300
QUERY = "w12345"


@cache
def runs(lab: Lab) -> dict[str, tuple[Run, Run]]:
    """weft's and gensim's, for each format."""
    binary, text = lab.scratch / "million.bin", lab.scratch / "million.txt"
    lab.peer("random_vectors.py", ROWS, SIZE, binary, needs="gensim")
    lab.weft("vectors", "convert", binary, "-o", text)
    result = {}
    for name, path in (("binary", binary), ("text", text)):
        query: list[Argument] = ["nearest", path, QUERY, "--threads", lab.threads]
        lab.weft("vectors", *query)  # brings the file into memory, for both
        ours = lab.weft("vectors", *query)
        result[name] = ours, lab.peer("gensim_query.py", path, QUERY, needs="gensim")
        path.unlink()
    return result


def neighbours(run: Run) -> list[str]:
    return [line.split("\t")[1] for line in run.output.splitlines()]


def loading(lab: Lab) -> Iterator[Verdict]:
    for name, (ours, peer) in runs(lab).items():
        what = f"{name}: times as fast as gensim ({ours.seconds:.2f} s, {peer.seconds:.1f} s)"
        yield at_least(what, 5, peer.seconds / ours.seconds)
        yield equal(f"{name}: the same ten neighbours", True, neighbours(ours) == neighbours(peer))


def loading_row(name: str, ours: Run, peer: Run) -> list[str]:
    figures = [f"{ours.seconds:.2f}", f"{ours.megabytes:.0f}", f"{peer.seconds:.1f}", f"{peer.megabytes:.0f}"]
    return [name, *figures, f"{peer.seconds / ours.seconds:.1f}"]


def loading_table(lab: Lab) -> Iterator[str]:
    header = ["Format", "weft, s", "weft, MB", "gensim, s", "gensim, MB", "Times as fast"]
    yield from markdown("Word vectors: loading", header, (loading_row(n, *r) for n, r in runs(lab).items()))
    yield f"\nThe whole process, which loads {ROWS:,} random vectors of size {SIZE} and answers one query."


checks.add("loading", loading, ["cpu"])
tables.add("loading", loading_table, ["cpu"])
