"""Saves a model of SmolLM2-135M's shape with random weights, and a tokenizer that is learnt from a text."""

import sys

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM

folder, text = sys.argv[1:]
config = LlamaConfig(
    vocab_size=49152,
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=30,
    num_attention_heads=9,
    num_key_value_heads=3,
    tie_word_embeddings=True,
    bos_token_id=0,
    eos_token_id=0,
)
with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
    LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)
tokenizer = Tokenizer(models.BPE())
tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
tokenizer.train([text], trainers.BpeTrainer(special_tokens=["<|endoftext|>"], show_progress=False))
tokenizer.save(f"{folder}/tokenizer.json")
