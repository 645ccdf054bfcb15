"""The speed of analog training, and the perplexity that each device and update rule reaches on PTB."""

import statistics
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from crossbars import PRESETS, RULES, TINY, tiny_speeds
from lab import Argument, Lab, logged
from language_models import PTB, SETTINGS, announce, options_for, ptb, speed
from parts import Verdict, at_least, checks, markdown, tables

SMALL_NETWORK: tuple[Argument, ...] = ("--order", 5, "--size", 64, "--hidden", 256, "--dropout", "0.1")


@cache
def three_epochs(lab: Lab, *options: Argument) -> Path:
    """Returns the log."""
    announce(f"weft-cslm: PTB, {' '.join(map(str, options))}")
    log = lab.scratch / f"analog{''.join(map(str, options))}.log"
    common = (*options_for(lab, PTB, "class"), "--valid", ptb(lab, "valid"), "--epochs", 3)
    lab.weft("cslm", *common, *options, "--log", log, "-o", "/dev/null")
    return log


def perplexity_table(lab: Lab) -> Iterator[str]:
    def cell(preset: str, rule: str) -> str:
        log = three_epochs(lab, *SMALL_NETWORK, "--analog", preset, "--analog-update", rule)
        return f"{min(logged(log, 'valid_perplexity')):.1f}"

    rows = [["float", cell("float", "sgd"), "", ""]]
    rows += [[preset, *(cell(preset, rule) for rule in RULES)] for preset in PRESETS]
    yield from markdown("Analog crossbars: validation perplexity on PTB", ["Preset", *RULES], rows)
    yield f"\n`{' '.join(map(str, SMALL_NETWORK))} --epochs 3`, one seed."


def card_speed(lab: Lab, rule: str) -> float:
    log = three_epochs(lab, "--analog", "ecram", "--analog-update", rule)
    return statistics.harmonic_mean(logged(log, "per_second")[1:])


def card_table(lab: Lab) -> Iterator[str]:
    digital = speed(lab, PTB, "class")
    speeds = {"Floating point": digital, **{f"ecram, {rule}": card_speed(lab, rule) for rule in RULES}}
    rows = ([name, f"{value:,.0f}", f"{value / digital:.2f}"] for name, value in speeds.items())
    yield from markdown("Analog crossbars: training speed", ["Weights", "Examples/s", "Share"], rows)
    yield f"\n{SETTINGS}, on PTB."


def cpu_table(lab: Lab) -> Iterator[str]:
    speeds = {"Hidden and output": tiny_speeds(lab, "--analog-output"), "Hidden": tiny_speeds(lab)}
    rows = (
        [name, f"{ours:,.0f}", f"{its:,.0f}", f"{ours / its:.1f}"] for name, (ours, its) in speeds.items()
    )
    header = ["Analog layers", "weft, examples/s", "aihwkit, examples/s", "Times as fast"]
    yield from markdown("Analog crossbars: training speed", header, rows)
    yield f"\necram, with {TINY}; 400 steps on PTB at the default rate."


def fast_on_card(lab: Lab) -> Iterator[Verdict]:
    yield at_least(
        "ecram's share of the speed in floating point", 0.1, card_speed(lab, "sgd") / speed(lab, PTB, "class")
    )


def faster_than_aihwkit(lab: Lab) -> Iterator[Verdict]:
    ours, theirs = tiny_speeds(lab, "--analog-output")
    yield at_least("times as fast as aihwkit", 3, ours / theirs)


tables.add("analog-presets", perplexity_table, long_on=["cpu"])
tables.add("analog-speed", card_table, backends=["cuda"])
tables.add("analog-speed", cpu_table, backends=["cpu"])
checks.add("analog-speed", fast_on_card, backends=["cuda"])
checks.add("analog-speed", faster_than_aihwkit, backends=["cpu"])
