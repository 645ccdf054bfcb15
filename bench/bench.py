"""Times weft beside its peers, prints the tables, and writes them into docs/performance.md."""

import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from lab import Lab, ProcessError, UnavailableError, has, open_lab
from page import ENGLISH, may_renew, renew
from parts import Part, tables

PEERS = ("gensim", "fasttext", "torch", "kenlm")


def machine(lab: Lab) -> list[str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    host = f"{lab.threads} threads of {processor[1] if processor else platform.machine()}"
    peers = ", ".join(f"{name} {version(name)}" for name in PEERS if has(name)) or "none"
    corpus = "" if lab.corpus.name == ENGLISH else f" CORPUS={lab.corpus.name}"
    command = f"make bench BACKEND={lab.backend}{corpus} DATA=dir"
    return [
        f"`{command}`, with {host}. Peers: {peers}. `weft-info` says:",
        "",
        *(f"    {line}" for line in lab.weft("info").output.splitlines()),
    ]


def print_tables(lab: Lab, parts: list[Part[str]]) -> bool:
    """Returns whether no program failed. One that does costs only its own table."""
    description = machine(lab)
    renews = may_renew(lab, description)

    def publish(name: str, lines: list[str]) -> None:
        print("", *lines, sep="\n", flush=True)
        if renews:
            renew(lab, name, lines)

    publish("machine", description)
    is_sound = True
    for part in parts:
        try:
            publish(part.name, list(part.measure(lab)))
        except UnavailableError as reason:
            print(f"Skipped {part.name}: {reason}.", file=sys.stderr)
        except ProcessError as error:
            print(f"Failed {part.name}: {error}", file=sys.stderr)
            is_sound = False
    return is_sound


if __name__ == "__main__":
    with open_lab(__doc__) as the_lab:
        try:
            sys.exit(0 if print_tables(the_lab, tables.chosen(the_lab)) else 1)
        except ProcessError as error:
            sys.exit(str(error))
