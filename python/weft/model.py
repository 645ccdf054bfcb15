"""Language and translation models: scores, translations, and states for decoders."""

import math
import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from . import _weft
from ._weft import Error, State
from .text import Line, Text, lines_in

FileName = str | os.PathLike[str]
Unk = Literal["shared", "plain"]
Precision = Literal["float32", "bfloat16", "int8"]
Scores = NDArray[np.float64]
Sources = Sequence[Text | None] | Text
"""A text for each source language, or None for one that is absent. An only source needs no list around it."""

_LINES_PER_CALL = 1 << 16  # bounds the memory, and the wait for Ctrl-C
_Version = tuple[int, int]  # of a file: its size and time


def _version(status: os.stat_result) -> _Version:
    return status.st_size, status.st_mtime_ns


def _version_at(path: Path) -> _Version:
    if not path.is_dir():
        return _version(path.stat())
    versions = [
        _version(file.stat()) for file in path.iterdir() if file.suffix in (".json", ".model", ".safetensors")
    ]
    return sum(size for size, _ in versions), max((time for _, time in versions), default=0)


class _HeldFile:
    """Keeps a model's file open, so that the model can be saved and pickled after the file is removed."""

    def __init__(self, name: FileName) -> None:
        self.path = Path(name).absolute()
        self.version: _Version | None = None
        self.is_folder = os.fspath(name) != "-" and self.path.is_dir()
        if self.is_folder:
            self.version = _version_at(self.path)
        elif os.fspath(name) != "-" and self.path.is_file():
            self.descriptor = os.open(self.path, os.O_RDONLY)
            weakref.finalize(self, os.close, self.descriptor)
            self.version = _version(os.fstat(self.descriptor))

    def content(self) -> Path:
        if self.is_folder:
            raise Error(f"{self.path}: this model is a folder, and has no file of weft's; copy the folder")
        if self.version is None or self.version != _version(os.fstat(self.descriptor)):
            raise Error(f"{self.path}: this is a pipe, or was overwritten; open the model again from a file")
        return Path(f"/proc/self/fd/{self.descriptor}")

    def pickled(self) -> tuple[Path, _Version] | bytes:
        """The path if it still leads to this file, so that processes share a mapped model; else the bytes."""
        if self.is_folder and self.version is not None:
            return self.path, self.version
        content = self.content()
        if self.path.exists() and self.path.samefile(content):
            return self.path, _version(content.stat())
        return content.read_bytes()


def _unpickle(
    kind: type["Model"],
    files: list[tuple[Path, _Version] | bytes],
    models: int,
    options: dict[str, Any],
    has_spm: bool = False,
) -> "Model":
    with tempfile.TemporaryDirectory(prefix="weft-") as folder:
        paths = [Path(folder, str(i)) if isinstance(file, bytes) else file[0] for i, file in enumerate(files)]
        for path, file in zip(paths, files, strict=True):
            if isinstance(file, bytes):
                path.write_bytes(file)
            elif _version_at(path) != file[1]:
                raise Error(
                    f"{path}: the file has changed since the model was pickled; open it with weft.Model"
                )
        model = kind.__new__(kind)
        spm = paths.pop() if has_spm else None
        Model.__init__(model, paths[:models], backoff=paths[models:], spm=spm, **options)
        return model


def _file_names(names: FileName | Sequence[FileName] | None) -> list[FileName]:
    return [] if names is None else [names] if isinstance(names, str | os.PathLike) else list(names)


def _is_shared(unk: str) -> bool:
    if unk not in ("shared", "plain"):
        raise ValueError(f"unk must be 'shared' or 'plain', not {unk!r}")
    return unk == "shared"


def _check_range(name: str, value: float, least: float, most: float, *, whole: bool = False) -> None:
    if not isinstance(value, (int, np.integer) if whole else (int, float, np.integer, np.floating)):
        raise TypeError(f"{name} must be {'an int' if whole else 'a number'}, not {type(value).__name__}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")


def _option_text(name: str, value: Any) -> str:
    if name in ("dictionary", "terms", "ensemble"):
        return os.fsdecode(value)
    if not isinstance(value, (int, float, np.integer, np.floating)):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return str(value).lower()


def _glossary_file(terms: Mapping[str, str], files: ExitStack) -> Path | None:
    path = Path(files.enter_context(tempfile.TemporaryDirectory(prefix="weft-")), "terms")
    cells = [[" ".join(term.split()).replace('"', '""') for term in pair] for pair in terms.items()]
    path.write_text(
        "".join(f'"{source}"\t"{target}"\n' for source, target in cells), "utf-8", "surrogateescape"
    )
    return path if terms else None


class Model(_weft.ModelHandle):
    """A language or translation model, from a .weft or ARPA file or a Hugging Face folder; or a mixture.

    mix has a weight for each file, and they are equal without it. backoff is the back-off model that a
    shortlist model was trained with. With unk="shared" an unknown word gets its share of P(<unk>), and with
    "plain" all of it, as in KenLM. The default is "plain" for perplexity, and "shared" for all else.
    precision is the type in which networks multiply: "bfloat16" and "int8" are faster, but not exact.
    spm is the SentencePiece model of an ARPA file whose words are pieces.
    A Hugging Face model takes lines as raw text, and reads prompt before each, without scoring it.

    Scores are natural logarithms. Any number of threads may use one model. Calls on a batch release the GIL
    and use all cores. A pickle holds the paths of the files, or their content if they have been removed.
    """

    __slots__ = (
        "__weakref__",
        "_backoffs",
        "_files",
        "_mix",
        "_precision",
        "_prompt",
        "_spm",
        "_starts",
        "_unk",
    )

    def __init__(
        self,
        path: FileName | Sequence[FileName],
        *,
        backoff: FileName | Sequence[FileName] | None = None,
        mix: Sequence[float] | None = None,
        unk: Unk | None = None,
        precision: Precision = "float32",
        spm: FileName | None = None,
        prompt: str = "",
    ) -> None:
        paths, backoffs = _file_names(path), _file_names(backoff)
        _is_shared(unk or "shared")
        self._unk = unk
        if precision not in ("float32", "bfloat16", "int8"):
            raise ValueError(f"precision must be 'float32', 'bfloat16' or 'int8', not {precision!r}")
        self._precision, self._prompt = precision, prompt
        self._mix = [] if mix is None else list(mix)
        for weight in self._mix:
            _check_range("a weight of mix", weight, 0, math.inf)
        if self._mix and not 0 < sum(self._mix) < math.inf:
            raise ValueError("mix needs finite weights, and one above 0")
        self._files, self._backoffs = (
            [_HeldFile(each) for each in paths],
            [_HeldFile(each) for each in backoffs],
        )
        self._spm = [_HeldFile(each) for each in _file_names(spm)]
        self._starts: dict[tuple[Unk | None, bool, bool], State] = {}
        super().__init__(
            paths, [float(weight) for weight in self._mix], backoffs, precision, _file_names(spm), prompt
        )

    def __repr__(self) -> str:
        paths = [str(file.path) for file in self._files]
        return f"weft.Model({paths if len(paths) > 1 else paths[0]!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        files = [file.pickled() for file in self._files + self._backoffs + self._spm]
        options = {"mix": self._mix, "unk": self._unk, "precision": self._precision, "prompt": self._prompt}
        arguments = (type(self), files, len(self._files), options, bool(self._spm))
        return _unpickle, arguments, getattr(self, "__dict__", None)

    @property
    def sources(self) -> int:
        """How many languages it translates from; 0 for a language model."""
        return self._sources()

    def save(self, path: FileName) -> None:
        """Writes the model. A back-off model is binary if the name ends in .weft, and else ARPA."""
        if len(self._files) > 1:
            raise ValueError("a mixture has no file; save each of its models")
        _weft.copy_model(self._files[0].content(), path, [file.content() for file in self._spm])

    def _source_lines(self, sources: Sources | None, count: int | None = None) -> list[list[Line]]:
        if sources is None:
            return []
        if isinstance(sources, str):
            raise TypeError("sources must be a list of lines, or one such list for each source")
        texts: list[Any] = [sources] if isinstance(sources, os.PathLike) else list(sources)
        if self.sources == 1 and (len(texts) != 1 or isinstance(texts[0], str)):
            texts = [texts]
        lines = [None if text is None else list(lines_in(text, "each source")) for text in texts]
        if count is None:
            count = max((len(each) for each in lines if each is not None), default=0)
        return [[""] * count if each is None else each for each in lines]

    def _batches(self, text: Text, sources: Sources | None) -> Iterator[tuple[list[Line], list[list[Line]]]]:
        lines = lines_in(text, "text")
        if sources is not None:
            whole = list(lines)
            yield whole, self._source_lines(sources, len(whole))
        while batch := list(islice(lines, _LINES_PER_CALL)):
            yield batch, []

    def score(
        self,
        text: Text,
        sources: Sources | None = None,
        *,
        unk: Unk | None = None,
        no_bos: bool = False,
        no_eos: bool = False,
        unnormalized: bool = False,
        log10: bool = False,
    ) -> Scores:
        """The log probability of each line, summed over its words and its end, as weft-score prints it.

        A translation model needs the sources that the lines translate. no_bos and no_eos add no <s> or </s>,
        and unnormalized skips the softmax of an NCE or self-normalised model. Uses all cores.
        """
        options = _weft.score_options(_is_shared(unk or self._unk or "shared"), no_bos, no_eos, unnormalized)
        parts = [self._score_sums(*batch, options)[0] for batch in self._batches(text, sources)]
        totals = np.concatenate(parts) if parts else np.zeros(0)
        return totals / math.log(10) if log10 else totals

    def per_word(
        self,
        text: Text,
        sources: Sources | None = None,
        *,
        unk: Unk | None = None,
        no_bos: bool = False,
        no_eos: bool = False,
        unnormalized: bool = False,
    ) -> list[list[tuple[str, float, bool]]]:
        """For each line, each word or piece and </s>, with its log probability and whether it is known.

        The arguments are those of score. Uses all cores.
        """
        options = _weft.score_options(_is_shared(unk or self._unk or "shared"), no_bos, no_eos, unnormalized)
        return [
            line for batch in self._batches(text, sources) for line in self._score_tokens(*batch, options)
        ]

    def perplexity(
        self,
        text: Text,
        sources: Sources | None = None,
        *,
        unk: Unk | None = None,
        no_bos: bool = False,
        no_eos: bool = False,
    ) -> float:
        """The perplexity of the whole text, over its words or pieces and its line ends.

        The arguments are those of score. Uses all cores.
        """
        options = _weft.score_options(_is_shared(unk or self._unk or "plain"), no_bos, no_eos, False)
        total, tokens = 0.0, 0
        for batch in self._batches(text, sources):
            totals, count = self._score_sums(*batch, options)
            total, tokens = total + totals.sum(), tokens + count
        if tokens == 0:
            raise ValueError("text has no tokens, so it has no perplexity")
        return float(np.exp(-total / tokens))

    @overload
    def translate(self, *sources: Text | None, top: None = None, **options: Any) -> list[str]: ...
    @overload
    def translate(self, *sources: Text | None, top: int, **options: Any) -> list[list[tuple[str, float]]]: ...
    def translate(  # type: ignore[misc]
        self,
        *sources: Text | None,
        top: int | None = None,
        beam: int | None = None,
        length_penalty: float | None = None,
        word_bonus: float | None = None,
        min_ratio: float | None = None,
        max_ratio: float | None = None,
        max_length: int | None = None,
        no_unk: bool = False,
        replace_unk: bool = False,
        dictionary: FileName | None = None,
        ensemble: Literal["mean", "log"] | None = None,
        batch: int | None = None,
        max_input: int | None = None,
        sampling: bool = False,
        top_k: int | None = None,
        top_p: float | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        prefix: Text | None = None,
        terms: FileName | Mapping[str, str] | None = None,
    ) -> list[str] | list[list[tuple[str, float]]]:
        """A translation of each line; or with top, a list of that many with their scores, the best first.

        Give a text for each source language, or None for one that is absent. A language model takes one text,
        and continues its lines. The options and their defaults are those of weft-translate: prefix has a line
        for each, and terms may be a dict. A mixture translates as an ensemble. Uses all cores.
        """
        given = dict(locals(), no_unk=bool(no_unk), replace_unk=bool(replace_unk), sampling=bool(sampling))
        texts = [None if each is None else list(lines_in(each, "a source")) for each in sources]
        count = max((len(each) for each in texts if each is not None), default=0)
        prefixes = [] if prefix is None else list(lines_in(prefix, "prefix"))
        with ExitStack() as files:
            if isinstance(terms, Mapping):
                given["terms"] = _glossary_file(terms, files)
            options = {
                name: _option_text(name, value)
                for name, value in given.items()
                if value is not None and name not in ("self", "sources", "prefix")
            }
            found = self._translate(
                [[""] * count if each is None else each for each in texts], prefixes, options
            )
        return [each[0][0] for each in found] if top is None else found

    def start(
        self,
        sources: Sequence[Line | None] | None = None,
        *,
        unk: Unk | None = None,
        no_bos: bool = False,
        pieces: bool = False,
    ) -> State:
        """The state before the first word. A translation model needs a line of each source, or None.

        The options hold for all states that follow from this. With pieces, a subword model is advanced by
        pieces, as next_words lists them, and not by words.
        """
        if sources is None and (state := self._starts.get((unk, no_bos, pieces))):
            return state
        if isinstance(sources, str):
            raise TypeError("sources must be a list with a line for each source; write [line]")
        lines = [["" if line is None else line] for line in sources or ()]
        state = self._start(1, lines, not no_bos, _is_shared(unk or self._unk or "shared"), pieces)[0]
        if sources is None:
            self._starts[unk, no_bos, pieces] = state
        return state

    def start_batch(
        self, sources: Sources, *, unk: Unk | None = None, no_bos: bool = False, pieces: bool = False
    ) -> list[State]:
        """As start, for each line of the sources, which are as for score. Uses all cores."""
        lines = self._source_lines(sources)
        is_shared = _is_shared(unk or self._unk or "shared")
        return self._start(len(lines[0]) if lines else 0, lines, not no_bos, is_shared, pieces)

    @overload
    def advance(self, state: State, word: str) -> tuple[float, State]: ...
    @overload
    def advance(self, state: Sequence[State], word: Sequence[str]) -> tuple[Scores, list[State]]: ...
    def advance(self, state: State | Sequence[State], word: str | Sequence[str]) -> tuple[Any, Any]:
        """The log probability of the word, summed over its pieces, and the state after it.

        The old state stays usable. "</s>" scores as the end, and "<s>" is refused. A list of states with a
        word for each gives an array and a list; that uses all cores, and is far faster with a network.
        """
        if isinstance(state, State):
            scores, states = self._advance([state], [word])
            return float(scores[0]), states[0]
        if isinstance(word, str):
            raise TypeError("give a State and a word, or a list of states and a list of words")
        return self._advance(state, word)

    @overload
    def end(self, state: State) -> float: ...
    @overload
    def end(self, state: Sequence[State]) -> Scores: ...
    def end(self, state: State | Sequence[State]) -> float | Scores:
        """The log probability that the line ends here. A list of states gives an array, on all cores."""
        return float(self._end([state])[0]) if isinstance(state, State) else self._end(state)

    @overload
    def next_words(self, state: State, top: int = 10) -> list[tuple[str, float]]: ...
    @overload
    def next_words(self, state: Sequence[State], top: int = 10) -> list[list[tuple[str, float]]]: ...
    def next_words(self, state: State | Sequence[State], top: int = 10) -> list[Any]:
        """The most probable next words or pieces, with their log probabilities, the best first.

        "</s>" and "<unk>" may be among them. A list of states gives a list for each, on all cores.
        """
        _check_range("top", top, 0, math.inf, whole=True)
        top = min(top, 1 << 31)
        return self._next_words([state], top)[0] if isinstance(state, State) else self._next_words(state, top)


_weft.add_fast_methods(Model)
