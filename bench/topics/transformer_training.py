"""Training a Transformer on Multi30k, beside PyTorch. Training to the end needs a GPU."""

import json
import os
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from harness import Argument, Env, logged, run
from language_models import TORCH_ON_GPU, announce, head
from parts import Verdict, at_least, at_most, checks, markdown, tables
from translators import BOTH, GERMAN, System, each, multi30k, sources_of, texts_for

TRANSFORMER = ("--architecture", "transformer")
# A timing has this many intervals, of which the first two are the warm-up. On a GPU each is an epoch.
INTERVALS, CPU_INTERVAL_STEPS, STEPS_IN_EPOCH = 6, 2, 100


@dataclass(frozen=True)
class Shape:
    system: System
    options: tuple[str, ...]
    required_on_gpu: float

    @property
    def name(self) -> str:
        return System(self.system.sources, self.options).name


SMALL = Shape(BOTH, ("--size", "256", "--hidden", "768", "--layers", "4", "--batch-tokens", "4096"), 2)
BASE = Shape(GERMAN, ("--size", "512", "--hidden", "1536", "--layers", "6", "--batch-tokens", "16384"), 1.5)


@cache
def speeds(env: Env, shape: Shape) -> tuple[float, float]:
    """Target tokens/s of weft and of PyTorch."""
    announce(f"Transformer: {shape.name}, timing")
    ours: list[Argument] = [*texts_for(env, shape.system, valid_lines=10), *shape.options]
    theirs: list[Argument] = [
        env.public("multi30k"),
        "--sources",
        ",".join(shape.system.sources),
        *shape.options,
    ]
    theirs += ["--device", env.backend, "--threads", env.threads, "--epochs", INTERVALS]
    if env.backend == "cuda":
        ours += ["--epochs", INTERVALS]
        theirs += TORCH_ON_GPU
    else:
        ours += [
            "--checks",
            STEPS_IN_EPOCH // CPU_INTERVAL_STEPS,
            "--max-steps",
            INTERVALS * CPU_INTERVAL_STEPS,
        ]
        theirs += ["--epoch-steps", CPU_INTERVAL_STEPS]
    log = env.scratch / "transformer.log"
    env.weft("nmt", *TRANSFORMER, *ours, "--log", log, "-o", "/dev/null")
    said = env.peer("torch_transformer.py", *theirs, needs="torch").output
    peer = [float(json.loads(line)["per_second"]) for line in said.splitlines()]
    return statistics.harmonic_mean(logged(log, "per_second")[2:]), statistics.harmonic_mean(peer[2:])


def shapes(env: Env) -> list[Shape]:
    return [SMALL, BASE] if env.backend == "cuda" else [SMALL]


def speed_table(env: Env) -> Iterator[str]:
    measured = [(shape.name, *speeds(env, shape)) for shape in shapes(env)]
    rows = ([name, f"{ours:,.0f}", f"{peer:,.0f}", f"{ours / peer:.2f}"] for name, ours, peer in measured)
    yield from markdown(
        "Transformer: training", ["Multi30k", "Target tokens/s", "PyTorch", "Times as fast"], rows
    )
    flags = " --graph --compile" if env.backend == "cuda" else ""
    yield f"\nPyTorch is `bench/peers/torch_transformer.py{flags}`."


def fast_enough(env: Env) -> Iterator[Verdict]:
    for shape in shapes(env):
        ours, peer = speeds(env, shape)
        what = f"{shape.name}: times as fast as PyTorch ({ours:,.0f}/s, {peer:,.0f}/s)"
        yield at_least(what, shape.required_on_gpu if env.backend == "cuda" else 1.5, ours / peer)


def gradients_agree(env: Env) -> Iterator[Verdict]:
    """A few steps of Adam come first, so that the gains differ."""
    before, after, log = (env.scratch / name for name in ("before.weft", "after.weft", "step.log"))
    in_fp32 = {**os.environ, "NVIDIA_TF32_OVERRIDE": "0"}
    plain_sgd = ("--optimizer", "sgd", "--rate", "0.5", "--clip", 0, "--weight-decay", 0, "--warmup", 0)
    for sources in (("de", "fr"), ("de",), ()):
        texts = [head(env, multi30k(env, "train", language), 24) for language in (*sources, "en")]
        train: list[Argument] = [env.bin / "weft-nmt", *TRANSFORMER, *SMALL.options, "--smoothing", "0.1"]
        train += [*each("--source", texts[:-1]), *each("--valid-source", texts[:-1])]
        train += ["--target", texts[-1], "--valid-target", texts[-1], "--dropout", 0, "--average", 0]
        train += ["--valid-metric", "perplexity"]
        run([*train, "--epochs", 3, "-o", before], in_fp32)
        run([*train, "--parent", before, *plain_sgd, "--epochs", 1, "--log", log, "-o", after], in_fp32)
        arguments: list[Argument] = [before, after, *texts, "--rate", "0.5", "--smoothing", "0.1"]
        peer = json.loads(env.peer("torch_transformer_gradients.py", *arguments, needs="torch").output)
        name = " + ".join(sources) or "no source"
        yield at_most(f"{name}: difference of the loss", 1e-4, abs(logged(log, "loss")[0] - peer["loss"]))
        yield at_most(f"{name}: largest relative error of a gradient", 1e-4, peer["gradient_error"])


def bleu(env: Env, system: System, seed: int) -> float:
    """Of test2016, with the default options."""
    announce(f"Transformer: {system.name}, seed {seed}")
    model, output = env.scratch / "transformer.weft", env.scratch / "transformer.out"
    env.weft("nmt", *TRANSFORMER, *texts_for(env, system), "--seed", seed, "-o", model)
    env.weft("translate", "-m", model, *each("--source", sources_of(env, system, "test2016")), "-o", output)
    said = env.weft("eval", output, "--ref", multi30k(env, "test2016", "en")).output
    return float(said.split()[2].rstrip(","))


def good_enough(env: Env) -> Iterator[Verdict]:
    for system, required in ((BOTH, 56.5), (GERMAN, 41.5)):
        scores = [bleu(env, system, seed) for seed in (1, 2, 3)]
        yield at_least(f"mean BLEU of {system.name} {scores}", required, statistics.mean(scores))


tables.add("transformer-training", speed_table)
checks.add("transformer-training-speed", fast_enough)
checks.add("transformer-gradients", gradients_agree)
checks.add("transformer-quality", good_enough, long_on=["cpu"])
