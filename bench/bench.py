"""Times weft beside its peers, and prints the Markdown tables of docs/performance.md."""

import platform
import re
import sys
from pathlib import Path

from lab import Lab, ProcessError, UnavailableError, open_lab
from parts import Part, tables


def describe(lab: Lab) -> None:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    settings = [f"BACKEND={lab.backend}", f"CORPUS={lab.corpus.name}", "DATA=dir" if lab.data else ""]
    command = " ".join(filter(None, ["make bench", *settings, lab.only and f"ONLY={lab.only}"]))
    print(f"Measured by `{command}` with {lab.threads} threads", end=" ")
    print(f"on {processor[1] if processor else platform.machine()}, where `weft-info` says:")
    print(f"\n```\n{lab.weft('info').output}```", flush=True)


def print_tables(lab: Lab, parts: list[Part[str]]) -> bool:
    """Returns whether no program failed. One that does costs only its own table."""
    describe(lab)
    is_sound = True
    for part in parts:
        try:
            print("", *part.measure(lab), sep="\n", flush=True)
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
