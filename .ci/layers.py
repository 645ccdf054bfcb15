"""Checks that includes point only down the layers, that no backend shows outside its own folders, and that
no two types of one program share a name."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top down. A folder includes itself and the folders of lower rows.
ROWS = [
    ["tests"],
    ["python"],
    ["tools", "examples"],
    ["api"],
    ["tasks/lattice"],
    ["tasks/rerank"],
    ["tasks/vectors", "tasks/score", "tasks/metrics"],
    ["models/pretrained"],
    ["models/word2vec", "models/classifier", "models/cslm", "models/seq2seq"],
    ["models/ngram", "analog"],
    ["train", "decode"],
    ["nn"],
    ["dist"],
    ["backend/cpu", "cuda"],
    ["backend"],
    ["text"],
    ["io"],
    ["base"],
]
DEPTH = {layer: depth for depth, row in enumerate(ROWS) for layer in row}

# What may appear only in certain layers.
CONFINED = [
    (
        "a CUDA header",
        r"#\s*include\s*<(cuda|cublas|curand|cub/|thrust/|cooperative_|nvml|nccl)",
        ["cuda", "backend"],
    ),
    ("a test for the backend", r"#\s*(el)?if.*(CUDA|NVCC|GPU|CPU|BACKEND)", ["cuda", "backend"]),
    ("a device address", r"(\.|->)raw(\(|_as<)", ["cuda", "backend/cpu", "backend"]),
    ("a host's view of device memory", r"host_view\(", ["backend", "dist"]),
    (
        "a command-line flag",
        r'"(.*[^-\w])?(?<!zstd )(?<!compile-lm )(?<!ngramprint )--[a-z]',
        ["tools", "examples", "tests"],
    ),
    ("MPI", r"#\s*include\s*<mpi", ["dist"]),
    ("a header of vector instructions", r"#\s*include\s*<(\w*intrin|arm_neon)\.h>", ["backend/cpu"]),
]


def layer_of(path: Path) -> str:
    """The innermost folder of the path that has a row."""
    folders = (str(folder).removeprefix("src/") for folder in path.parents)
    return next((folder for folder in folders if folder in DEPTH), "")


def find_header(name: str, source: Path) -> Path | None:
    """Searches as the compiler does; a system header gives None."""
    found = (
        folder / name
        for folder in (source.parent, Path("src"), Path("tools"), Path("tests"), Path("cuda"))
        if (folder / name).is_file()
    )
    return next((path.resolve().relative_to(Path.cwd()) for path in found), None)


def may_include(source: Path, header: Path) -> bool:
    upper, lower = layer_of(source), layer_of(header)
    if lower in ("backend/cpu", "cuda"):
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
        if include and include[1].startswith("fmt/") and include[1] != "fmt/core.h":
            yield f"{source}:{number}: fmt 8 fails on {include[1]} in a bundle; use fmt/core.h and join_list"
        for what, pattern, layers in CONFINED:
            if layer not in layers and re.search(pattern, code):
                yield f"{source}:{number}: {what} belongs only in {', '.join(layers)}"


def namesakes(sources: list[Path]) -> Iterator[str]:
    """The linker would quietly give both types the inline members of one."""
    seen: dict[str, list[Path]] = {}
    for source in sources:
        public = re.sub(r"^namespace \{$.*?^\}  // namespace$", "", source.read_text(), flags=re.M | re.S)
        for name in re.findall(r"^(?:class|struct) (\w+)(?: final)?(?: :[^:]| \{)", public, flags=re.M):
            for other in seen.setdefault(name, []):
                if {layer_of(source), layer_of(other)} != {"backend/cpu", "cuda"}:
                    yield f"{source}: {other} has a type {name} too; rename one"
            seen[name].append(source)


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]]
    sys.exit("\n".join([*(fault for path in paths for fault in faults(path)), *namesakes(paths)]) or 0)
