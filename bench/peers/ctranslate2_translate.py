"""Translates with CTranslate2, from the weights of a Transformer of weft-nmt with one source and whole words.

Every translation takes the same number of steps. Prints as JSON the seconds without loading, in the faster
of its two ways to use the threads, and the translations.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from ctranslate2 import specs
from safetensors import safe_open

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("text", type=Path)
parser.add_argument("--precision", default="float32")
parser.add_argument("--threads", type=int, default=2)
parser.add_argument("--beam", type=int, default=5)
parser.add_argument("--steps", type=int, default=11)
parser.add_argument("--batch", type=int, default=64)
options = parser.parse_args()

with safe_open(options.model, framework="numpy") as file:
    metadata, names = file.metadata(), file.keys()
    weights = {name: file.get_tensor(name) for name in names}
HEAD = 64


def fill(stack: Any, name: str) -> None:
    stack.layer_norm.gamma = weights[f"{name}.norm"].ravel()
    for number, layer in enumerate(stack.layer):
        prefix = f"{name}.{number}."
        own = {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
        attentions = [(layer.self_attention, "attention", ["qkv", "out"])]
        if name == "decoder":
            attentions.append((layer.attention, "cross", ["q", "kv", "out"]))
        for attention, kind, parts in attentions:
            attention.layer_norm.gamma = own[f"{kind}.norm"].ravel()
            for linear, part in zip(attention.linear, parts, strict=True):
                linear.weight = own[f"{kind}.{part}"]
        layer.ffn.layer_norm.gamma = own["feed-forward.norm"].ravel()
        layer.ffn.linear_0.weight, layer.ffn.linear_0_noact.weight = np.split(own["feed-forward.up"], 2)
        layer.ffn.linear_1.weight = own["feed-forward.down"]


def words_of(side: str) -> list[str]:
    return list(weights[f"words.{side}"].tobytes().decode().split("\n")[:-1])


def convert(folder: str) -> None:
    shape = (int(metadata["option.layers"]), int(metadata["option.size"]) // HEAD)
    block = {"activation": specs.Activation.SWISH, "ffn_glu": True, "rms_norm": True}
    rotary = {"rotary_dim": 0, "rotary_interleave": False}
    spec = specs.TransformerSpec(
        specs.TransformerEncoderSpec(*shape, **block, **rotary),
        specs.TransformerDecoderSpec(*shape, **block, **rotary),
    )
    fill(spec.encoder, "encoder")
    fill(spec.decoder, "decoder")
    spec.encoder.embeddings[0].weight = weights["vectors.source1"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["vectors.target"]
    spec.register_source_vocabulary(words_of("source1"))
    spec.register_target_vocabulary(words_of("target"))
    spec.config.add_source_eos, spec.config.layer_norm_epsilon = True, 1e-6
    spec.validate()
    spec.optimize(quantization=options.precision)
    spec.save(folder)


def timed(folder: str, batches_at_once: int) -> tuple[float, list[str]]:
    translator = ctranslate2.Translator(
        folder,
        compute_type=options.precision,
        inter_threads=batches_at_once,
        intra_threads=options.threads // batches_at_once,
    )
    start = time.perf_counter()
    results = translator.translate_batch(
        [line.split() for line in options.text.read_text(encoding="utf-8").splitlines()],
        max_batch_size=options.batch,
        beam_size=options.beam,
        min_decoding_length=options.steps,
        max_decoding_length=options.steps,
        suppress_sequences=[["<s>"]],
    )
    lines = [" ".join(result.hypotheses[0]) for result in results]
    return time.perf_counter() - start, lines


with tempfile.TemporaryDirectory() as scratch:
    convert(scratch)
    seconds, translations = min(timed(scratch, count) for count in {1, options.threads})
print(json.dumps({"seconds": seconds, "translations": translations}))
