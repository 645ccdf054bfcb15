"""An untied weft-cslm network with a full softmax, rebuilt with aihwkit's layers or PyTorch's."""

from pathlib import Path
from typing import Any

import torch
from aihwkit.nn import AnalogLinear
from aihwkit.simulator import presets
from safetensors.torch import load_file
from torch import Tensor, nn

PRESETS = {
    "capacitor": "Capacitor",
    "ecram": "EcRam",
    "ecram-mo": "EcRamMO",
    "idealized": "Idealized",
    "gokmen-vlasov": "GokmenVlasov",
}
RULES = {"sgd": "", "tiki-taka": "TikiTaka", "mixed": "MixedPrecision"}


def configuration(preset: str, rule: str = "sgd") -> Any:
    return getattr(presets, f"{RULES[rule]}{PRESETS[preset]}Preset")()


class Model:
    def __init__(self, path: str) -> None:
        self.tensors = load_file(path)
        words = self.tensors["words.target"].numpy().tobytes().decode().split("\n")[:-1]
        self.ids = {word: i for i, word in enumerate(words)}

    def ngrams(self, path: str) -> Tensor:
        """Before <s> comes the row after the last word's, which is zeros."""
        width = self.tensors["hidden.0.weight"].shape[1] // self.tensors["vectors.target"].shape[1]
        rows = []
        for line in Path(path).read_text().splitlines():
            words = [self.ids.get(word, self.ids["<unk>"]) for word in ("<s>", *line.split(), "</s>")]
            padded = [len(self.ids)] * (width - 1) + words
            rows += [padded[i : i + width + 1] for i in range(len(padded) - width)]
        return torch.tensor(rows)

    def layer(self, name: str, config: Any) -> nn.Module:
        weight, bias = self.tensors[f"{name}.weight"].clone(), self.tensors[f"{name}.bias"].clone()
        if config is None:
            layer = nn.Linear(weight.shape[1], weight.shape[0])
            layer.load_state_dict({"weight": weight, "bias": bias})
        else:
            layer = AnalogLinear(weight.shape[1], weight.shape[0], rpu_config=config)
            layer.set_weights(weight, bias)
        return layer

    def network(self, hidden: Any = None, output: Any = None) -> nn.Module:
        """Each of the two layers is analog if it has a configuration."""
        table = nn.functional.pad(self.tensors["vectors.target"], (0, 0, 0, 1))
        vectors = nn.Embedding.from_pretrained(table, freeze=False, padding_idx=len(self.ids))
        return nn.Sequential(
            vectors, nn.Flatten(), self.layer("hidden.0", hidden), nn.ReLU(), self.layer("output", output)
        )


def losses(network: nn.Module, rows: Tensor) -> Tensor:
    return nn.functional.cross_entropy(network(rows[:, :-1]), rows[:, -1], reduction="none")
