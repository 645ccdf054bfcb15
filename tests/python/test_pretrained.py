"""A Hugging Face folder as a weft.Model. The expected scores are those of transformers."""

import pickle
import shutil
from pathlib import Path

import pytest

import weft

LLAMA = Path(__file__).parents[1] / "stored" / "llama-1"


def test_lines_are_raw_text_but_for_their_end() -> None:
    scores = weft.Model(LLAMA).score([" the cat  sat on <|end|> é \n", ["the", "cat"]])
    assert list(scores) == pytest.approx([-113.9814, -16.3450], abs=1e-3)


def test_a_pickle_keeps_the_prompt_and_notices_a_changed_folder(tmp_path: Path) -> None:
    folder = shutil.copytree(LLAMA, tmp_path / "llm")
    model = weft.Model(folder, prompt="a red mat")
    pickled = pickle.dumps(model)
    assert pickle.loads(pickled).score(["the cat"])[0] == pytest.approx(-22.6532, abs=1e-3)
    with pytest.raises(weft.Error, match="copy the folder"):
        model.save(tmp_path / "llm.weft")
    (folder / "config.json").write_text("{}")
    with pytest.raises(weft.Error, match="has changed"):
        pickle.loads(pickled)
