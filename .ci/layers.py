"""Checks that includes point only down the layers, and that no back end shows outside its own folders."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top down. A folder includes itself and the folders of lower rows.
ROWS = [
    ["tests"],
    ["tools"],
    ["cli"],
    ["api"],
    ["skipgram", "embed", "cslm", "nmt", "rerank"],
    ["train", "ngram", "recurrent"],
    ["nn", "score", "ranks"],
    ["cpu", "cuda"],
    ["compute"],
    ["formats"],
    ["text"],
    ["base"],
]
DEPTH = {layer: depth for depth, row in enumerate(ROWS) for layer in row}

# What may appear only in certain layers.
CONFINED = [
    (
        "a CUDA header",
        r"#\s*include\s*<(cuda|cublas|curand|cub/|thrust/|cooperative_|nvml|nccl)",
        ["cuda", "compute"],
    ),
    ("a test for the back end", r"#\s*(el)?if.*(CUDA|NVCC|GPU|CPU|BACKEND)", ["cuda", "compute"]),
    ("a device address", r"(\.|->)raw\(", ["cuda", "cpu", "compute"]),
    ("a header of vector instructions", r"#\s*include\s*<(\w*intrin|arm_neon)\.h>", ["cpu"]),
]


def layer_of(path: Path) -> str:
    return path.parts[1] if path.parts[0] == "src" else path.parts[0]


def find_header(name: str, source: Path) -> Path | None:
    """Searches as the compiler does; a system header gives None."""
    found = (
        folder / name
        for folder in (source.parent, Path("src"), Path("tests"), Path("cuda"))
        if (folder / name).is_file()
    )
    return next((path.resolve().relative_to(Path.cwd()) for path in found), None)


def may_include(source: Path, header: Path) -> bool:
    upper, lower = layer_of(source), layer_of(header)
    if lower in ("cpu", "cuda"):
        return upper == lower or source.is_relative_to(f"tests/{lower}")
    return upper == lower or DEPTH[upper] < DEPTH.get(lower, -1)


def faults(source: Path) -> Iterator[str]:
    layer = layer_of(source)
    if layer not in DEPTH:
        yield f"{source}: its folder has no row in .ci/layers.py"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        code = line.partition("//")[0]
        include = re.match(r'\s*#\s*include\s*["<](.+)[">]', code)
        if include and (header := find_header(include[1], source)) and not may_include(source, header):
            yield f"{source}:{number}: {layer} may not include {header}"
        for what, pattern, layers in CONFINED:
            if layer not in layers and re.search(pattern, code):
                yield f"{source}:{number}: {what} belongs only in {', '.join(layers)}"


if __name__ == "__main__":
    sys.exit("\n".join(fault for name in sys.argv[1:] for fault in faults(Path(name))) or 0)
