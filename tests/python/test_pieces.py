"""N-gram models of SentencePiece pieces."""

import json
import pickle
from pathlib import Path

import pytest

import weft

TEXT = ["the cats sat", "the dog ran", "a cat ran"]
LINES = ["the dogs sat", "", "é cat"]

pytestmark = pytest.mark.filterwarnings("ignore::weft.WeftWarning")


def test_a_model_keeps_its_pieces_in_scores_states_and_files(tmp_path: Path) -> None:
    model = weft.train_ngram(TEXT, order=3, pieces=280)
    scores = list(model.score(LINES))
    for line, expected in zip(LINES, scores, strict=True):
        state, total = model.start(), 0.0
        for word in line.split():
            score, state = model.advance(state, word)
            total += score
        assert total + model.end(state) == pytest.approx(expected)
    with pytest.raises(ValueError, match="would lose"):
        model.save(tmp_path / "m.arpa")

    model.save(tmp_path / "m.weft")
    content = (tmp_path / "m.weft").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    begin, end = json.loads(content[8:start])["pieces.target"]["data_offsets"]
    spm = tmp_path / "sp.model"
    spm.write_bytes(content[start + begin : start + end])
    arpa = weft.train_ngram(TEXT, order=3, spm=spm, output=tmp_path / "m.arpa")
    spm.unlink()
    arpa.save(tmp_path / "again.weft")
    for other in (arpa, pickle.loads(pickle.dumps(arpa)), weft.Model(tmp_path / "again.weft")):
        assert list(other.score(LINES)) == scores
