"""Trains a weft model's network for two epochs with aihwkit, and prints its speed and perplexity as JSON."""

import argparse
import json
import time

import torch
from aihwkit.optim import AnalogSGD
from aihwkit_network import PRESETS, Model, configuration, losses

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="gives the words and the first weights")
parser.add_argument("train")
parser.add_argument("valid")
parser.add_argument("--analog", choices=PRESETS, required=True)
parser.add_argument("--analog-output", action="store_true")
parser.add_argument("--batch", type=int, required=True)
parser.add_argument("--rate", type=float, required=True, help="on the mean loss")
parser.add_argument("--decay", type=float, required=True, help="of the rate, for the second epoch")
parser.add_argument("--max-steps", type=int)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--threads", type=int, default=torch.get_num_threads())
options = parser.parse_args()

torch.set_num_threads(options.threads)
torch.manual_seed(options.seed)
model = Model(options.model)
train, valid = model.ngrams(options.train), model.ngrams(options.valid)
network = model.network(
    configuration(options.analog), configuration(options.analog) if options.analog_output else None
)
optimizer = AnalogSGD(network.parameters(), lr=options.rate)
optimizer.regroup_param_groups(network)

steps = [
    (rate, rows)
    for rate in (options.rate, options.rate * options.decay)
    for rows in torch.split(train[torch.randperm(len(train))], options.batch)
][: options.max_steps]
start = time.perf_counter()
for rate, rows in steps:
    for group in optimizer.param_groups:
        group["lr"] = rate
    optimizer.zero_grad()
    (losses(network, rows).sum() / options.batch).backward()
    optimizer.step()
per_second = sum(len(rows) for _, rows in steps) / (time.perf_counter() - start)

network.eval()
with torch.no_grad():
    perplexity = torch.cat([losses(network, rows) for rows in torch.split(valid, 1024)]).mean().exp().item()
print(json.dumps({"per_second": per_second, "valid_perplexity": perplexity}))
