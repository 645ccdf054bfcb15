"""Puts a trained model on aihwkit's devices as weft did on its own, and prints the same statistics of both.

Each line of JSON has a name, and weft's values and aihwkit's, one for each run. Reads and updates are
compared by how far they stray from floating point, since the two programs share no random numbers.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import torch
from aihwkit.optim import AnalogSGD
from aihwkit_network import PRESETS, RULES, Model, configuration, losses
from torch import Tensor, nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="in floating point")
parser.add_argument("--analog", choices=PRESETS, required=True)
parser.add_argument("--analog-update", choices=RULES, default="sgd")
parser.add_argument("--stepped", nargs="+", required=True, help="weft's models after steps on all of --batch")
parser.add_argument("--steps", type=int, required=True)
parser.add_argument("--batch", required=True, help="a text")
parser.add_argument("--rate", type=float, required=True, help="on the mean loss")
parser.add_argument("--text", help="also compare the devices, and the reads of this text")
parser.add_argument("--scores", nargs="+", help="from weft-score --per-word on that text")
options = parser.parse_args()

Comparison = tuple[str, Tensor, Tensor]
LAYERS = {"hidden.0": 2, "output": 4}
DEVICE_FIELDS = ("min_bound", "max_bound", "dwmin_up", "dwmin_down", "slope_up", "slope_down")
model = Model(options.model)


def analog_network() -> nn.Module:
    return model.network(*(configuration(options.analog, options.analog_update) for _ in LAYERS))


def compare_devices(stepped: Model) -> Iterator[Comparison]:
    tiles = [tile.get_hidden_parameters() for tile in analog_network()[LAYERS["output"]].analog_tiles()]
    ours = stepped.tensors["analog.output.devices"].reshape(-1, len(DEVICE_FIELDS))
    for column, field in enumerate(DEVICE_FIELDS):
        if field in tiles[0]:
            theirs = torch.cat([tile[field].flatten() for tile in tiles])
            yield f"devices: mean of {field}", ours[:, column].mean(), theirs.mean()
            yield f"devices: sd of {field}", ours[:, column].std(), theirs.std()


def compare_reads(scores: str) -> Iterator[Comparison]:
    rows = model.ngrams(options.text)
    lines = Path(scores).read_text().splitlines()
    ours = -torch.tensor([float(line.split("\t")[1]) for line in lines if line])
    with torch.no_grad():
        exact, theirs = losses(model.network(), rows), losses(analog_network().eval(), rows)
    yield "forward reads: mean of -ln P", ours.mean(), theirs.mean()
    yield "forward reads: mean error of ln P", (ours - exact).abs().mean(), (theirs - exact).abs().mean()


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    found = {"vectors.target": network[0].weight[:-1]}
    for name, place in LAYERS.items():
        layer = network[place]
        found[f"{name}.weight"] = layer.get_weights()[0] if layer.weight is None else layer.weight
    return {name: values.detach().clone() for name, values in found.items()}


def train(network: nn.Module) -> dict[str, Tensor]:
    rows = model.ngrams(options.batch)
    optimizer = AnalogSGD(network.parameters(), lr=options.rate)
    for _ in range(options.steps):
        optimizer.zero_grad()
        losses(network, rows).mean().backward()
        optimizer.step()
    return weights_of(network)


def compare_updates(stepped: Model) -> Iterator[Comparison]:
    """The vectors are digital, so they stray only by the noise of the reads."""
    exact, theirs = train(model.network()), train(analog_network())
    for name in exact:
        start = model.tensors[name]
        fits = start.abs() < 0.3  # larger weights may have been clamped
        wanted = (exact[name] - start)[fits]
        changes = [(after - start)[fits] for after in (stepped.tensors[name], theirs[name])]
        what = "backward reads" if name == "vectors.target" else f"updates of {name}"
        gains = [change @ wanted / (wanted @ wanted) for change in changes]
        errors = [(change - wanted).abs().mean() for change in changes]
        yield f"{what}: gain", gains[0], gains[1]
        yield f"{what}: mean error", errors[0], errors[1]


found: dict[str, list[tuple[float, float]]] = {}
for run, path in enumerate(options.stepped):
    of_reads = [*compare_devices(Model(path)), *compare_reads(options.scores[run])] if options.text else []
    for title, weft, oracle in [*of_reads, *compare_updates(Model(path))]:
        found.setdefault(title, []).append((weft.item(), oracle.item()))
for title, pairs in found.items():
    print(json.dumps({"name": title, "weft": [p[0] for p in pairs], "aihwkit": [p[1] for p in pairs]}))
