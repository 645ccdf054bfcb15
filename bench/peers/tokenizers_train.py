"""Trains a small tokenizer of each kind that the families publish, each into a subfolder of its name."""

import json
import sys
from pathlib import Path

from sentencepiece import SentencePieceTrainer
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre

SIZE, SPECIAL = 1000, ["<unk>", "<s>", "</s>"]
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
root, text = map(Path, sys.argv[1:])
lines = text.read_bytes().decode().split("\n")[:2000]


def folder(name: str) -> Path:
    (root / name).mkdir(parents=True, exist_ok=True)
    return root / name


def save(name: str, tokenizer: Tokenizer, **model: object) -> None:
    """With added tokens of every sort."""
    tokenizer.add_tokens(
        [
            AddedToken("<tool_call>", normalized=False),
            AddedToken("<tool", normalized=False, rstrip=True),
            AddedToken("[MASK]", lstrip=True),
            AddedToken("    ", normalized=True),
        ]
    )
    content = json.loads(tokenizer.to_str())
    content["model"].update(model)
    (folder(name) / "tokenizer.json").write_text(json.dumps(content))


def byte_level(*steps: object, normalizer: object = None) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre.Sequence(list(steps))
    options = {
        "special_tokens": SPECIAL,
        "initial_alphabet": pre.ByteLevel.alphabet(),
        "show_progress": False,
    }
    tokenizer.train_from_iterator(lines, trainers.BpeTrainer(vocab_size=SIZE, **options))
    return tokenizer


def byte_fallback(normalizer: object = None, pre_tokenizer: object = None) -> Tokenizer:
    draft = Tokenizer(models.BPE())
    draft.pre_tokenizer = pre.Metaspace()
    first = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256))]
    options = {"special_tokens": first, "limit_alphabet": 200, "show_progress": False}
    draft.train_from_iterator(lines, trainers.BpeTrainer(vocab_size=SIZE, **options))
    learnt = json.loads(draft.to_str())["model"]
    merges = [tuple(pair) for pair in learnt["merges"]]
    tokenizer = Tokenizer(
        models.BPE(learnt["vocab"], merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def words(digits: str, behavior: str = "isolated") -> object:
    return pre.Split(Regex(WORDS.replace("DIGITS", digits)), behavior, invert=behavior == "removed")


to_bytes = pre.ByteLevel(add_prefix_space=False, use_regex=False)
spaces = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
save("llama2", byte_fallback(normalizer=spaces))
save("mistral", byte_fallback(pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False)))
save("unknowns", byte_fallback(pre_tokenizer=pre.Metaspace()), byte_fallback=False)
save("llama3", byte_level(words(r"\p{N}{1,3}"), to_bytes), ignore_merges=True)
save("qwen2", byte_level(words(r"\p{N}"), to_bytes, normalizer=normalizers.NFC()))
save("inverted", byte_level(words(r"\p{N}", "removed"), to_bytes))
save("prefix-space", byte_level(pre.Digits(), pre.ByteLevel(add_prefix_space=True)))
with (folder("sentencepiece") / "tokenizer.model").open("wb") as out:
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines[:300]),
        model_writer=out,
        vocab_size=SIZE,
        model_type="bpe",
        byte_fallback=True,
        character_coverage=0.98,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
