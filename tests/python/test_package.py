"""What the package promises as a whole: its guide, and that it is a good guest in the interpreter."""

import importlib
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import weft

TOP = Path(__file__).resolve().parents[2]
START = """
import weft
lines = [f"w{i % 7} w{i % 11} w{i % 13} w{i % 5}" for i in range(40000)]
"""


def output_of(code: str, folder: Path, **environment: str) -> str:
    """Runs a program in an interpreter of its own."""
    script = folder / "script.py"
    script.write_text(START + textwrap.dedent(code))
    done = subprocess.run(
        [sys.executable, script],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_guide_runs(tmp_path: Path) -> None:
    blocks = re.findall(
        r"^```python\n(.*?)^```", (TOP / "docs/python.md").read_text(), re.DOTALL | re.MULTILINE
    )
    assert len(blocks) >= 2
    subprocess.run([TOP / "tests/examples/stock.sh"], cwd=tmp_path, check=True, capture_output=True)
    assert output_of("\n".join(blocks), tmp_path)


def test_signals_and_affinity_are_left_alone(tmp_path: Path) -> None:
    code = """
    import os, re
    def state(_=None):
        status = open("/proc/self/status").read()
        masks = [int(mask, 16) & 0x7FFFFFFF for mask in re.findall(r"Sig(?:Blk|Ign|Cgt):\\s*(\\w+)", status)]
        print(masks, os.sched_getaffinity(0) == os.sched_getaffinity(os.getppid()))
    state()
    weft.train_vectors(lines, size=4, epochs=1, output="v.bin", callback=state)
    state()
    """
    before, during, after = output_of(code, tmp_path).splitlines()
    assert before == during == after
    assert before.endswith("True")


def test_a_decimal_comma_changes_nothing(tmp_path: Path) -> None:
    if shutil.which("localedef") is None:
        pytest.skip("there is no localedef")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "comma"], check=True)
    code = """
    import locale
    locale.setlocale(locale.LC_ALL, "comma")
    vectors = weft.train_vectors(lines, size=4, epochs=1, rate=0.01, output="v.txt")
    print(len(vectors), locale.str(0.5))
    """
    assert output_of(code, tmp_path, LOCPATH=str(tmp_path)) == "13 0,5\n"
    assert "," not in (tmp_path / "v.txt").read_text()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_work_after_the_pool_has_run(method: str, tmp_path: Path) -> None:
    code = f"""
    import multiprocessing
    def work(model):
        again = weft.train_ngram(lines, order=3, threads=2)
        return list(model.score(lines[:3])) == list(again.score(lines[:3]))
    if __name__ == "__main__":
        model = weft.train_ngram(lines, order=3, threads=2)
        with multiprocessing.get_context("{method}").Pool(1) as pool:
            print(pool.map(work, [model])[0])
    """
    if method == "fork" and weft.backend != "cpu":
        pytest.skip("CUDA does not survive a fork")
    assert output_of(code, tmp_path) == "True\n"


def test_the_interpreter_may_end_while_a_daemon_thread_works(tmp_path: Path) -> None:
    code = """
    import threading, time
    model = weft.train_ngram(lines, order=2)
    def work():
        while True:
            model.score(lines[:50])
    threading.Thread(target=work, daemon=True).start()
    time.sleep(0.05)
    print("done")
    """
    assert output_of(code, tmp_path) == "done\n"


def test_a_build_names_the_package_that_it_lacks(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(TOP)
    monkeypatch.syspath_prepend(TOP / "packaging")
    backend = importlib.import_module("python_backend")
    assert set(backend.HEADERS.values()) <= set(re.findall(r"[\w+-]+", (TOP / "Makefile").read_text()))
    monkeypatch.setitem(backend.HEADERS, "no/such/header.h", "libsuch-dev")
    with pytest.raises(SystemExit, match=r"apt-get install .*libsuch-dev$"):
        backend.build_wheel("unused")
