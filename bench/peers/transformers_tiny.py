"""Saves tiny random models that together have every feature, beside the tokenizers of tokenizers_train.py.

Prints their folders.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

root = Path(sys.argv[1])
COMMON = {
    "vocab_size": 1011,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def save(
    name: str, family: str, tokenizer: str, dtype: str = "float32", shard: str = "1GB", **settings: Any
) -> Path:
    """Gains and biases are random too, so that none can be left out unnoticed."""
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **(COMMON | settings)))
    for key, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean=1 if "norm" in key else 0, std=0.15)
    folder = root / f"model-{name}"
    shutil.copytree(root / tokenizer, folder)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard)
    print(folder)
    return folder


def rope(kind: str, **settings: object) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **settings}}


def spell_as_version_4(folder: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    scaling = config.pop("rope_parameters")
    scaling["type"] = scaling.pop("rope_type")
    config.pop("layer_types", None)
    config |= {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": scaling}
    (folder / "config.json").write_text(json.dumps(config))


torch.manual_seed(1)
original = {"factor": 8.0, "original_max_position_embeddings": 128}
mixed: dict[str, Any] = {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}
save("llama2", "llama", "sentencepiece", "float16", num_key_value_heads=4)
save("biases", "llama", "llama2", attention_bias=True, mlp_bias=True, head_dim=32, rms_norm_eps=0.01)
save(
    "odd-sizes",
    "llama",
    "llama2",
    hidden_size=36,
    intermediate_size=50,
    num_attention_heads=6,
    attention_bias=True,
)
save(
    "mistral",
    "mistral",
    "mistral",
    "bfloat16",
    "100KB",
    sliding_window=5,
    head_dim=128,
    num_key_value_heads=1,
)
save("qwen2", "qwen2", "qwen2", tie_word_embeddings=True, **mixed)
spell_as_version_4(save("qwen2-yarn", "qwen2", "qwen2", **mixed, **rope("yarn", **original)))
spell_as_version_4(save("linear", "llama", "llama2", **rope("linear", factor=3.0)))
save("llama3", "llama", "llama3", **rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0, **original))
save(
    "yarn",
    "llama",
    "llama3",
    **rope("yarn", mscale=2.0, mscale_all_dim=0.5, truncate=False, beta_fast=8.0, **original),
)
save("dynamic", "llama", "llama3", **rope("dynamic", factor=2.0))
save("proportional", "llama", "llama3", **rope("proportional", factor=2.0, partial_rotary_factor=0.5))
factors = {"short_factor": [1 + i / 4 for i in range(8)], "long_factor": [4.0] * 8}
save(
    "longrope",
    "llama",
    "llama3",
    **rope("longrope", factor=2.0, original_max_position_embeddings=512, **factors),
)
