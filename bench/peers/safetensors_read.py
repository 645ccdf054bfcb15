"""Loads a model with Python's safetensors, and prints as JSON its metadata, its shapes and one vector."""

import argparse
import json

from safetensors import safe_open

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
options = parser.parse_args()

with safe_open(options.model, framework="numpy") as model:
    metadata, names = model.metadata(), model.keys()
    tensors = {name: model.get_tensor(name) for name in names}
shapes = {name: tensor.shape for name, tensor in tensors.items()}
commonest = tensors["vectors.target"][tensors["counts.target"].argmax()]
print(json.dumps({"metadata": metadata, "shapes": shapes, "vector": commonest.tolist()}))
