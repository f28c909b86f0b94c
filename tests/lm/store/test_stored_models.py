"""Models that a release stored must open in every later one, and score as they did.

Each folder of `stored_models` is one format version. Never rewrite its files.
"""

import json
from pathlib import Path

import pytest

from bbos_asr.lm import load_model, score_sentences
from bbos_asr.lm.store import native as store

FOLDER = Path(__file__).parents[2] / "stored_models"
MODELS = sorted(FOLDER.glob("*/*.lm.xz"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_model_scores_as_when_it_was_written(path):
    expected = json.loads((path.parent / "scores.json").read_text())[path.name]
    scores = score_sentences(load_model(path), list(expected))
    assert scores == pytest.approx(list(expected.values()), abs=1e-4)


def test_every_kind_of_model_is_kept_in_the_present_format():
    def kinds(model):
        parts = getattr(model, "components", [])
        return {type(model).__name__}.union(*map(kinds, parts))

    paths = (FOLDER / f"v{store.FORMAT_VERSION}").glob("*.lm.xz")
    kept = set().union(*(kinds(load_model(path)) for path in paths))
    assert kept == {name.rpartition(".")[2] for name in store._KINDS.values()}
