"""The train_ functions: their texts, keywords, reports and interruptions."""

import io
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import weft

pytestmark = pytest.mark.filterwarnings("ignore::weft.WeftWarning")

_random = random.Random(1)
TOKENS = [[f"wö{int(30 * _random.random() ** 2)}" for _ in range(6)] for _ in range(400)]
LINES = [" ".join(tokens) for tokens in TOKENS]
SMALL: dict[str, Any] = {"size": 8, "threads": 1, "epochs": 3}
on_cpu = pytest.mark.skipif(weft.backend != "cpu", reason="a GPU's training does not wait for the callback")


@pytest.fixture(autouse=True)
def _folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Each test has text.txt, and must leave no temporary file."""
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_text("\n".join(LINES) + "\n", encoding="utf-8")
    Path("temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    yield
    assert not list(Path("temp").iterdir())


@pytest.mark.parametrize(
    ("train", "tool", "options", "flags"),
    [
        (
            weft.train_vectors,
            "skipgram",
            {**SMALL, "char_ngrams": (2, 3), "buckets": 50, "cbow": True},
            "--char-ngrams 2-3 --buckets 50 --cbow",
        ),
        (weft.train_ngram, "ngram", {"order": 3, "prune": [0, 0, 1]}, "--order 3 --prune 0,0,1"),
        (weft.train_cslm, "cslm", {**SMALL, "hidden": [8, 4], "tie": False}, "--hidden 8,4 --no-tie"),
        (lambda text, **o: weft.train_nmt(LINES, text, **o), "nmt", SMALL, "--source text.txt --target"),
        (
            lambda text, **o: weft.train_nmt(None, text, size=64, **o),
            "nmt",
            {"architecture": "transformer", "layers": 1, "batch_tokens": 99, "max_steps": 2},
            "--architecture transformer --size 64 --layers 1 --batch-tokens 99 --max-steps 2 --target",
        ),
    ],
)
@on_cpu
def test_a_generator_gives_the_file_that_the_tool_gives(
    train: Callable[..., object], tool: str, options: dict[str, Any], flags: str
) -> None:
    train((tokens for tokens in TOKENS), output="ours.weft", **options)
    small = [f"--{name}={value}" for name, value in SMALL.items() if name in options]
    subprocess.run([f"weft-{tool}", *small, *flags.split(), "text.txt", "-o", "tool.weft"], check=True)
    assert Path("ours.weft").read_bytes() == Path("tool.weft").read_bytes()


@pytest.mark.parametrize("tool", ["skipgram", "ngram", "cslm", "nmt"])
def test_the_docstring_has_every_option_of_the_tool(tool: str) -> None:
    said = subprocess.run([f"weft-{tool}", "--help"], capture_output=True, text=True, check=True).stdout
    names = re.findall(r"^  --(?!no-|version)([a-z-]+)", said, re.MULTILINE)
    doc = getattr(weft, f"train_{tool.replace('skipgram', 'vectors')}").__doc__
    assert len(names) > 5
    assert [name for name in names if not re.search(f" {name.replace('-', '_')}_?=", doc)] == []


def test_every_form_of_a_text_gives_the_same_model() -> None:
    def reused_list() -> Iterator[list[str]]:
        tokens: list[str] = []
        for each in TOKENS:
            tokens[:] = each
            yield tokens

    Path("half.txt").write_text("\n".join(LINES[:200]), encoding="utf-8")
    expected = weft.train_ngram("text.txt", order=3).score(LINES)
    with Path("text.txt").open(encoding="utf-8") as file:
        forms: list[Any] = [
            Path("text.txt"),
            LINES,
            file,
            reused_list(),
            ["\n".join(LINES)],
            np.array(TOKENS),
        ]
        forms.append([Path("half.txt"), *LINES[200:300], weft.Lines(TOKENS[300:])])
        for text in forms:
            np.testing.assert_array_equal(weft.train_ngram(text, order=3).score(LINES), expected)


def test_a_line_that_looks_like_json_is_text() -> None:
    lines = ['{"a": "b c"}'] * 9
    assert '{"a":' in weft.train_vectors(lines, **SMALL)
    assert sorted(weft.train_vectors(lines, text_field="a", **SMALL).words) == ["b", "c"]


def test_each_item_of_a_parallel_text_is_one_line() -> None:
    broken = [line.replace(" ", "\n", 1) for line in LINES]
    assert weft.train_nmt([weft.Lines(broken), Path("text.txt")], TOKENS, max_steps=1, **SMALL).sources == 2


def test_objects_stand_for_their_files() -> None:
    ngram, vectors = weft.train_ngram(LINES, order=2), weft.train_vectors(LINES, **SMALL)
    np.testing.assert_array_equal(weft.train_ngram(from_=ngram).score(LINES), ngram.score(LINES))
    model = weft.train_cslm(LINES, vectors=vectors, shortlist=10, backoff=ngram, hidden=8, max_steps=1)
    assert 1 < model.perplexity(LINES) < 100
    assert sorted(weft.train_vectors(LINES, vocab=["wö1", "wö2"], **SMALL).words) == ["wö1", "wö2"]


def test_a_mixture_is_tuned_on_lines_as_on_their_file() -> None:
    models = [weft.train_ngram(half, order=2) for half in (LINES[:200], LINES[200:])]
    by_lines, by_file = (weft.train_ngram(from_=models, tune=text) for text in (LINES, "text.txt"))
    np.testing.assert_array_equal(by_lines.score(LINES), by_file.score(LINES))


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"min_cont": 1}, TypeError, "did you mean 'min_count'"),
        ({"tie": 0}, TypeError, "tie must be True or False"),
        ({"max_steps": 0}, ValueError, "max_steps cannot be '0'"),
        ({"class_layout": "x"}, ValueError, "class_layout cannot be 'x'"),
        ({"classes": 3, "class_file": "c"}, ValueError, "classes and class_file do not go together"),
        ({"output": "lm.csv"}, ValueError, "lm.csv"),
        ({"output": "no/lm.weft"}, FileNotFoundError, "no/lm.weft"),
        ({"text": "missing.txt"}, FileNotFoundError, "missing.txt"),
        ({"text": None}, TypeError, "text must be"),
        ({"text": [[1, 2]]}, TypeError, "expected a str, not int"),
        ({"text": []}, weft.Error, "<text>"),
        ({"min_count": 10**6}, weft.Error, "min_count"),
    ],
)
def test_errors_name_keywords(arguments: dict[str, Any], kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message) as raised:
        weft.train_cslm(**{"text": LINES, **arguments})
    assert "--" not in str(raised.value)


def test_a_wrong_value_leaves_a_generator_unread() -> None:
    lines = iter(LINES)
    with pytest.raises(ValueError, match="size"):
        weft.train_vectors(lines, size=0)
    assert next(lines) == LINES[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ([*LINES, "caf\udce9"], "<text>:401: bytes that are not UTF-8"),
        (["text.txt"], "pathlib.Path"),
        ([["new york"]], "token with spaces"),
    ],
)
def test_warnings_point_at_the_caller(text: list[Any], message: str) -> None:
    with pytest.warns(weft.WeftWarning) as caught:
        weft.train_ngram(text, order=1, quiet=True)
    assert [each.filename for each in caught if message in str(each.message)] == [__file__]


def test_the_callback_gets_the_log_and_notes_go_to_sys_stderr(capsys: pytest.CaptureFixture[str]) -> None:
    seen: list[dict[str, float]] = []
    weft.train_cslm(LINES, hidden=8, log="log.jsonl", callback=seen.append, **SMALL)
    assert len(seen) >= 3
    assert seen == [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    assert "validation perplexity" in capsys.readouterr().err
    weft.train_cslm(LINES, hidden=8, quiet=True, **SMALL)
    assert capsys.readouterr().err == ""


@on_cpu
def test_the_default_is_as_many_threads_as_the_tools_have(capsys: pytest.CaptureFixture[str]) -> None:
    tool = subprocess.run(
        ["weft-skipgram", "text.txt", "--epochs=1"], capture_output=True, text=True, check=True
    )
    weft.train_vectors(LINES, epochs=1)
    assert re.findall(r"training on .*", tool.stderr)[0] in capsys.readouterr().err


def test_a_notebook_gets_a_bar(monkeypatch: pytest.MonkeyPatch) -> None:
    class Notebook(io.StringIO):
        __module__ = "ipykernel.iostream"

        def write(self, text: str) -> int:
            if text.startswith("\rtraining ["):
                raise KeyboardInterrupt
            return len(text)

    monkeypatch.setattr(sys, "stderr", Notebook())
    with pytest.raises(KeyboardInterrupt):
        weft.train_vectors(LINES, size=8, epochs=10**6)


@on_cpu
@pytest.mark.parametrize("train", [weft.train_vectors, weft.train_cslm])
def test_ctrl_c_keeps_a_checkpoint_that_resumes(train: Callable[..., object]) -> None:
    def press(_: object) -> None:
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(iter(LINES), output="a.weft", callback=press, **SMALL)
    assert [path.name for path in Path().glob("a.weft*")] == ["a.weft.checkpoint"]
    resumed: list[dict[str, float]] = []
    train(iter(LINES), output="a.weft", callback=resumed.append, **SMALL)
    train(LINES, output="b.weft", **SMALL)
    assert resumed[0]["epoch"] == 2
    assert Path("a.weft").read_bytes() == Path("b.weft").read_bytes()
    assert not Path("a.weft.checkpoint").exists()


def test_another_thread_runs_meanwhile_and_can_interrupt() -> None:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        weft.train_cslm(LINES, epochs=10**6, patience=0, quiet=True)


@pytest.mark.skipif(weft.backend != "cpu", reason="only the CPU repeats its bits")
def test_runs_in_different_precisions_go_side_by_side() -> None:
    def scores(precision: str) -> list[float]:
        model = weft.train_cslm(
            LINES, size=32, hidden=32, epochs=2, threads=1, precision=precision, quiet=True
        )
        return list(model.score(LINES))

    precisions = ["bfloat16", "float32"]
    alone = [scores(each) for each in precisions]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(scores, precisions)) == alone


def test_runs_with_different_thread_counts_go_side_by_side() -> None:
    def scores(threads: int) -> list[float]:
        return list(weft.train_ngram(LINES * 20, order=3, threads=threads, quiet=True).score(LINES))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(scores, [2, 3, 5])) == [scores(1)] * 3
