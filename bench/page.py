"""Puts tables in their places in docs/performance.md. Comments there name each place, and mark its end."""

from collections.abc import Sequence
from pathlib import Path

from lab import Lab

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
END = "<!-- end -->"


def place(lab: Lab, name: str) -> str:
    return f"<!-- {'cuda' if lab.backend == 'cuda' else f'cpu, {lab.threads} threads'}: {name} -->"


def publish(lab: Lab, name: str, lines: Sequence[str]) -> None:
    """Prints a table, and writes it into the page if that has a place for it."""
    print("", *lines, sep="\n", flush=True)
    before, start, rest = PAGE.read_text(encoding="utf-8").partition(place(lab, name))
    if start:
        PAGE.write_text("\n".join([before + start, *lines, "", rest[rest.index(END) :]]), encoding="utf-8")
