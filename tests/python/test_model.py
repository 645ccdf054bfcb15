"""weft.Model, held to the tools and to itself for every kind of model."""

import copy
import gc
import math
import multiprocessing
import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import weft

STORED = Path(__file__).parents[1] / "stored"

# They have unknown words, no words, a marker inside, and a byte that is not UTF-8.
LINES = ["the cat sat", "a b  new\tb", "", "the dog", "a <s> é \udcff", "the cat"]
SOURCES = [
    ["die katze", "die katze", "die katze", "", "der hund", "der hund"],
    ["le chat", "le chat", "", "le chien", "<s> le chien", "le chien"],
]
ARPA = """\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-2\t<unk>
-0.5\ta\t-0.25
-3\tb

\\2-grams:
-0.125\t<s> a
-0.75\ta b
-0.25\ta </s>

\\end\\
"""

pytestmark = pytest.mark.filterwarnings("ignore::weft.WeftWarning")


def tool(name: str, *arguments: object) -> list[str]:
    command = [f"weft-{name}", *map(str, arguments)]
    return subprocess.check_output(command, text=True, errors="surrogateescape").splitlines()


def write(path: Path, lines: list[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), errors="surrogateescape")
    return path


@dataclass
class Case:
    model: weft.Model
    sources: list[list[str]] | None
    arguments: list[object]  # for weft-score

    def start(self, line: int, **options: Any) -> weft.State:
        return self.model.start(self.sources and [each[line] for each in self.sources], **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("models")
    for name, lines in {"text": LINES, "de": SOURCES[0], "fr": SOURCES[1], "arpa": [ARPA]}.items():
        write(path / name, lines)
    text = write(path / "training", LINES[:4])
    small = ["--target", text, "--valid-target", text, "--size", 8, "--epochs", 1, "--quiet"]
    tool("nmt", *small, "--min-count", 1, "-o", path / "lstm")
    tool("nmt", *small, "--pieces", 280, "-o", path / "pieces")
    transformer = [
        "--architecture",
        "transformer",
        "--size",
        64,
        "--hidden",
        8,
        "--layers",
        1,
        "--min-count",
        1,
    ]
    tool("nmt", *small[:4], *transformer, "--epochs", 1, "--quiet", "-o", path / "transformer")
    return path


@pytest.fixture(
    scope="module",
    params=[
        *["arpa", "ngram-1", "cslm-1", "cslm-analog-1", "shortlist-1", "lstm", "pieces", "nmt-1"],
        *["transformer", "arpa+transformer", "arpa+cslm-1", "nmt-1+ngram-1", "pieces+pieces"],
    ],
)
def case(request: pytest.FixtureRequest, folder: Path) -> Case:
    paths = [STORED / f"{name}.weft" if "-" in name else folder / name for name in request.param.split("+")]
    backoff = STORED / "ngram-1.weft" if "shortlist" in request.param else None
    model = weft.Model(paths, backoff=backoff, mix=[3, 1][: len(paths)])
    arguments: list[object] = [folder / "text", *(word for path in paths for word in ("-m", path))]
    arguments += ["--backoff", backoff] if backoff else []
    arguments += ["--mix", "3,1"] if len(paths) > 1 else []
    arguments += ["--source", folder / "de", "--source", folder / "fr"] if model.sources else []
    return Case(model, SOURCES if model.sources else None, arguments)


@pytest.fixture
def bigram(folder: Path) -> weft.Model:
    return weft.Model(folder / "arpa", unk="plain")


def test_scores_are_those_of_the_tool(case: Case) -> None:
    def of_tool(*options: str) -> Any:
        return pytest.approx([float(line) for line in tool("score", *case.arguments, *options)], abs=1e-4)

    model, sources = case.model, case.sources
    assert model.score(LINES, sources) == of_tool()
    found = model.score(LINES, sources, unk="plain", no_bos=True, no_eos=True, log10=True)
    assert found == of_tool("--unk", "plain", "--no-bos", "--no-eos", "--log10")
    tokens = model.per_word(LINES, sources, unk="plain")
    scores = [score for line in tokens for _, score, _ in line]
    assert [sum(score for _, score, _ in line) for line in tokens] == of_tool("--unk", "plain")
    assert model.perplexity(LINES, sources) == pytest.approx(math.exp(-sum(scores) / len(scores)))


@pytest.mark.parametrize("options", [{}, {"unk": "plain"}, {"no_bos": True}])
def test_advance_adds_up_to_score(case: Case, options: dict[str, Any]) -> None:
    lines = [line.replace("<s>", "<unk>") for line in LINES]
    for i, expected in enumerate(case.model.score(lines, case.sources, **options)):
        state, total = case.start(i, **options), 0.0
        for word in lines[i].split():
            score, state = case.model.advance(state, word)
            total += score
        assert total + case.model.end(state) == pytest.approx(expected, abs=1e-4)
        assert case.model.advance(state, "</s>")[0] == pytest.approx(case.model.end(state), abs=1e-5)


def test_a_batch_gives_what_single_calls_give(case: Case) -> None:
    model, words = case.model, ["the", "unheard-of", "a", "</s>", "cat", "b"]
    singles = [model.advance(case.start(i), word) for i, word in enumerate(words)]
    starts = model.start_batch(case.sources) if case.sources else [model.start()] * len(words)
    scores, states = model.advance(starts, words)
    assert scores == pytest.approx([score for score, _ in singles], abs=1e-4)
    ends = [model.end(state) for _, state in singles]
    assert model.end([*states, singles[0][1]]) == pytest.approx([*ends, ends[0]], abs=1e-4)
    for (_, state), found in zip(singles, model.next_words(states, top=2), strict=True):
        assert dict(found) == pytest.approx(dict(model.next_words(state, top=2)), abs=1e-4)
    assert model.advance([], [])[1] == []


def test_next_words_are_ranked_and_agree_with_advance(case: Case) -> None:
    state = case.start(0, unk="plain", pieces=True)
    found = case.model.next_words(state, top=10**12)
    words, scores = [word for word, _ in found], [score for _, score in found]
    assert scores == sorted(scores, reverse=True)
    assert "</s>" in words
    assert "<s>" not in words
    assert case.model.advance([state] * len(words), words)[0] == pytest.approx(scores, abs=1e-4)


def test_threads_extend_old_states_again(case: Case) -> None:
    start = case.start(0)

    def walk(word: str) -> float:
        return case.model.end(case.model.advance(case.model.advance(start, word)[1], "a")[1])

    words = ["the", "a", "cat"] * 20
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(walk, words)) == pytest.approx([walk(word) for word in words], abs=1e-5)


def test_a_pickled_model_scores_alike(case: Case) -> None:
    twin = pickle.loads(pickle.dumps(case.model))
    assert twin.score(LINES, case.sources) == pytest.approx(case.model.score(LINES, case.sources))


def test_a_precision_is_near_float32_and_is_pickled() -> None:
    exact = weft.Model(STORED / "cslm-1.weft").score(LINES)
    model = weft.Model(STORED / "cslm-1.weft", precision="int8")
    assert model.score(LINES) == pytest.approx(exact, abs=0.5)
    assert weft.backend != "cpu" or not np.array_equal(model.score(LINES), exact)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).score(LINES), model.score(LINES))
    with pytest.raises(ValueError, match="precision must be"):
        weft.Model(STORED / "cslm-1.weft", precision="int4")  # type: ignore[arg-type]


def test_values_follow_the_arpa_file(bigram: weft.Model) -> None:
    state = bigram.start()
    for word, log10 in [("a", -0.125), ("a", -0.25 - 0.5), ("b", -0.75), ("new", -2), ("</s>", -1)]:
        score, state = bigram.advance(state, word=word) if word == "b" else bigram.advance(state, word)
        assert score == pytest.approx(log10 * math.log(10))
    assert bigram.advance(bigram.start(unk="shared"), "new")[0] == pytest.approx(-3.5 * math.log(10))
    assert [(word, known) for word, _, known in bigram.per_word(["a new"])[0]] == [
        ("a", True),
        ("new", False),
        ("</s>", True),
    ]


@pytest.mark.parametrize("members", [1, 2])
def test_ngram_states_merge_when_the_rest_cannot_matter(folder: Path, members: int) -> None:
    model = weft.Model([folder / "arpa"] * members)

    def after(line: str) -> weft.State:
        state = model.start()
        for word in line.split():
            state = model.advance(state, word)[1]
        return state

    assert len({after("a"), after("b a"), copy.deepcopy(after("a a"))}) == 1
    assert len({after("b"), after("a new"), model.start(no_bos=True)}) == 1
    assert len({after(""), after("a"), after("b"), weft.Model([folder / "arpa"] * members).start()}) == 4


def test_a_state_may_outlive_its_model() -> None:
    model = weft.Model(STORED / "nmt-1.weft")
    state = model.advance(model.start(["die katze", None]), "the")[1]
    before = hash(state)
    del model
    gc.collect()
    assert hash(state) == before


def test_every_form_of_text_scores_alike(bigram: weft.Model, folder: Path) -> None:
    expected = bigram.score(LINES)
    for text in (iter(LINES), [line.split() for line in LINES], folder / "text", [folder / "text"]):
        assert np.array_equal(bigram.score(text), expected)
    assert np.array_equal(bigram.score(LINES * 12_000), np.tile(expected, 12_000))  # several calls
    assert bigram.score([]).shape == (0,)


def test_a_lines_own_markers_count_once(bigram: weft.Model) -> None:
    lines = ["<s> a </s>", " <s>\ta ", "<s>", "</s>", "<s> </s>", "a </s> <s> b"]
    for bare in (False, True):
        tokens = bigram.per_word(lines, no_bos=bare, no_eos=bare)
        expected = [sum(score for _, score, _ in line) for line in tokens]
        assert bigram.score(lines, no_bos=bare, no_eos=bare) == pytest.approx(expected)
        assert expected[0] == pytest.approx(-0.375 * math.log(10))


def test_records_are_read_by_field_or_refused(bigram: weft.Model, tmp_path: Path) -> None:
    path = write(tmp_path / "text.jsonl", ['{"text": "a b"}', '{"text": "b"}'])
    assert list(weft.read_lines(path, text_field="text")) == ["a b", "b"]
    with pytest.raises(weft.Error, match="read_lines"):
        bigram.score(path)


def test_translations_are_those_of_the_tool(folder: Path) -> None:
    path = STORED / "nmt-1.weft"
    model, arguments = (
        weft.Model([path, path]),
        ["-m", path, "--quiet", "--source", folder / "de", "--source"],
    )
    assert model.translate(*SOURCES, beam=2) == tool("translate", *arguments, folder / "fr", "--beam", 2)
    rows = [row.split(" ||| ") for row in tool("translate", *arguments, "none", "--top", 2)]
    found = [each for line in model.translate(folder / "de", None, top=2) for each in line]
    assert [text for text, _ in found] == [row[1] for row in rows]
    assert [score for _, score in found] == pytest.approx([float(row[-1]) for row in rows], abs=1e-3)


def test_samples_are_those_of_the_tool(case: Case, folder: Path) -> None:
    arguments = case.arguments[1:] if case.sources else case.arguments
    options = ["--sampling", "--top-p", 0.9, "--seed", 3, "--max-length", 6, "--quiet"]
    if case.sources and "--mix" in arguments:
        with pytest.raises(ValueError, match="cannot join"):
            case.model.translate(*case.sources)
        return
    found = case.model.translate(*case.sources or [LINES], sampling=True, top_p=0.9, seed=3, max_length=6)
    assert found == tool("translate", *arguments, *options)
    if not case.sources:
        assert all(new.startswith(" ".join(old.split())) for old, new in zip(LINES, found, strict=True))


def test_prefixes_and_terms_are_written() -> None:
    model = weft.Model(STORED / "nmt-1.weft")
    found = model.translate(["die katze"], None, prefix=[["oh", "look"]], terms={"katze": 'the "moggy"'})
    assert found[0].startswith("oh look")
    assert 'the "moggy"' in found[0]


def test_a_model_is_saved_and_pickled_after_its_file_is_gone(folder: Path, tmp_path: Path) -> None:
    for source, names in [(folder / "arpa", ["a.weft", "a.arpa.gz"]), (STORED / "cslm-1.weft", ["c.weft"])]:
        path = Path(shutil.copy(source, tmp_path / "model"))
        model = weft.Model(path)
        by_path = pickle.dumps(model)
        path.unlink()
        twins = [pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))]
        for name in names:
            model.save(tmp_path / name)
            twins.append(weft.Model(tmp_path / name))
        assert all(np.array_equal(twin.score(LINES), model.score(LINES)) for twin in twins)
        shutil.copy(STORED / "ngram-1.weft", path)
        with pytest.raises(weft.Error, match="has changed"):
            pickle.loads(by_path)
    weft.Model(tmp_path / "a.weft").save(tmp_path / "b.arpa")
    assert "\\data\\" in (tmp_path / "b.arpa").read_text()


@pytest.mark.parametrize("method", ["spawn", *(["fork"] if weft.backend == "cpu" else [])])
def test_other_processes_score_alike(method: str) -> None:
    model, lines = weft.Model([STORED / "ngram-1.weft", STORED / "cslm-1.weft"]), LINES * 100
    expected = model.score(lines)  # starts the threads that a fork loses
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(model.score, (lines,)).get(timeout=60) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        ("lm.score('a b')", TypeError, "list of lines"),
        ("lm.score([1])", TypeError, "str or a list"),
        ("lm.score(['a'], unk='all')", ValueError, "unk must be"),
        ("lm.score(['a'], unnormalized=True)", ValueError, "leave out unnormalized"),
        ("lm.score(['a'], [['b']])", ValueError, "takes 0 sources"),
        ("lm.perplexity([])", ValueError, "no tokens"),
        ("lm.score([b'a'])", TypeError, "not bytes; decode"),
        ("weft.train_ngram([b'a b'])", TypeError, "not bytes; decode"),
        ("lm.translate(['a'], prefix=['b'])", ValueError, "leave out prefix"),
        ("lm.translate(['a'], top_k=2)", ValueError, "top_k needs sampling"),
        ("lm.translate(['a'], beam='2')", TypeError, "must be a number"),
        ("lm.advance(lm.start(), '<s>')", ValueError, "never predicted"),
        ("mt.advance(mt.start(['a', 'b']), '<s>')", ValueError, "never predicted"),
        ("lm.advance(lm.start(), 'a b')", ValueError, "not one word"),
        ("lm.advance(lm.start(), '')", ValueError, "not one word"),
        ("lm.advance(lm.start(), 1)", TypeError, "expected a str"),
        ("lm.advance([None], ['a'])", TypeError, "expected a State"),
        ("lm.advance([lm.start()], [])", ValueError, "a word for each"),
        ("lm.end(mt.start(['a', 'b']))", ValueError, "another model"),
        ("mt.advance(lm.start(), 'a')", ValueError, "another model"),
        ("mt.start()", ValueError, "takes 2 sources, not 0"),
        ("mt.translate('a', 'b')", TypeError, "list of lines"),
        ("mt.translate(['a'], [])", ValueError, "a line for each"),
        ("mt.translate(['a'], None, beam=0)", ValueError, "beam must be from 1"),
        ("mt.save('mt.arpa')", ValueError, "its name promises"),
        ("weft.State()", TypeError, "cannot create"),
        ("weft.Model('absent')", FileNotFoundError, "absent"),
        ("weft.Model(['a', 'b'], mix=[1])", ValueError, "mix has 1 weights"),
    ],
)
def test_mistakes_are_ordinary_errors(
    bigram: weft.Model, call: str, kind: type[Exception], message: str
) -> None:
    with pytest.raises(kind, match=message):
        eval(call, {"weft": weft, "lm": bigram, "mt": weft.Model(STORED / "nmt-1.weft")})


def test_tokens_are_those_of_the_tool(tmp_path: Path) -> None:
    lines = ["Don't e-mail ÉMILE, please!", "", "我们喜欢猫。", "a\0b"]
    expected = [line.split() for line in tool("tokenize", "--lowercase", write(tmp_path / "raw", lines))]
    assert weft.tokenize(lines, lowercase=True) == expected
    assert weft.tokenize("Hello,\nworld!") == ["Hello", ",", "world", "!"]


@pytest.mark.parametrize("metric", ["bleu", "chrf", "wer", "cer"])
def test_metrics_are_those_of_the_tool(metric: str, tmp_path: Path) -> None:
    texts = [
        ["The cat sat on a mat.", "A dog barks at night."],
        ["the cat sat on the mat.", "A dog barks at dawn."],
        ["A cat sat on a mat.", "Dogs bark."],
    ]
    out, first, second = (write(tmp_path / str(i), text) for i, text in enumerate(texts))
    said = tool("eval", out, "--ref", first, "--ref", second, "--metric", metric, "--lowercase")[0]
    score = getattr(weft, metric)
    assert f"= {score(*texts, lowercase=True):.2f}" in said
    for references in (texts[1:], texts[1:2]):  # as sacrebleu takes them
        with pytest.raises(ValueError, match="a further argument"):
            score(texts[0], references)
