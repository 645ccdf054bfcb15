"""What the guides say that the tests cannot try: their Python, and the names that they give to ONLY."""

import os
import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from harness import Env, UnavailableError, has, run
from parts import Verdict, checks, equal, tables

TOP = Path(__file__).resolve().parents[2]
PAGES = [TOP / "README.md", TOP / "bench/README.md", *sorted((TOP / "docs").glob("*.md"))]


def python_runs(env: Env) -> Iterator[Verdict]:
    """Each block runs as it stands, among the files that the shell's examples find."""
    for package in ("numpy", "safetensors"):
        if not has(package):
            raise UnavailableError(f"{package} is not installed")
    folder = env.scratch / "guides"
    folder.mkdir()
    in_folder = ["env", f"--chdir={folder}", f"PATH={env.bin.resolve()}:{os.environ['PATH']}"]
    run([*in_folder, TOP / "tests/examples/stock.sh"])
    elsewhere = ("python.md", "filtering.md")  # in make test-python, and in filtering.py
    for page in (each for each in PAGES if each.name not in elsewhere):
        for code in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
            said = run([*in_folder, sys.executable, "-c", code]).output
            yield equal(f"{page.relative_to(TOP)}: its Python prints a result", True, bool(said))


def names_exist(_: Env) -> Iterator[Verdict]:
    names = ["list", *(part.name for part in checks.all), *(part.name for part in tables.all)]
    lists = (each for page in PAGES for each in re.findall(r"ONLY='?([\w*,-]+)", page.read_text()))
    patterns = {pattern for each in lists for pattern in each.split(",") if pattern}
    idle = sorted(pattern for pattern in patterns if not any(fnmatch(name, pattern) for name in names))
    yield equal("values of ONLY that match no part", [], idle)


checks.add("guides-python", python_runs)
checks.add("guides-names", names_exist)
