"""What every model and scorer promises, whatever its kind."""

import numpy as np
import pytest

from bbos_asr.errors import InputError
from bbos_asr.lm import Mixture, Vocabulary, save_model, score_sentences, train_ngram
from bbos_asr.lm.spelling import SpellingModel
from bbos_asr.lm.window import WindowModel
from tests.lm.references import assert_sums_to_one


class Echo(WindowModel):
    """Favours the word before last."""

    history_words = 2

    def __init__(self, vocabulary):
        self.vocabulary = vocabulary

    def window_probs(self, rows):
        return np.where(rows[:, 0] == rows[:, 2], 0.5, 0.01)

    def to_fields(self):
        return {"vocabulary": self.vocabulary}


@pytest.fixture(scope="module")
def bigram():
    return train_ngram(["A B C", "C B A"], order=2)


@pytest.fixture(params=["window", "mixture"])
def model(request, bigram):
    echo = Echo(bigram.vocabulary)
    return echo if request.param == "window" else Mixture([bigram, echo], [1, 1])


def walk(scorer, vocabulary, *columns):
    states = np.full(len(columns[0]), scorer.start)
    for words in columns:
        states = scorer.advance(states, vocabulary.ids(words))[1]
    return states


def test_a_mixture_remembers_as_much_as_its_longest_component(bigram):
    mixture = Mixture([bigram, Echo(bigram.vocabulary)], [1, 1])
    assert (bigram.history_words, mixture.history_words) == (1, 2)
    assert (bigram.has_few_states, mixture.has_few_states) == (True, False)


def test_equal_states_get_equal_handles(model):
    first, second, third = walk(model.scorer(), model.vocabulary, "ABA", "BBA", "CCC")
    assert first == second != third


def test_a_long_job_can_forget_all_but_its_live_states(model):
    scorer, words = model.scorer(), model.vocabulary.ids("ABC")
    states = walk(scorer, model.vocabulary, "ABC", "BCA", "CAB", "ABC", "CAB")
    expected = scorer.advance(states, words)[0]
    kept = scorer.keep_only(states)
    assert len(scorer.states) == 2 + len(kept)
    assert scorer.advance(kept, words)[0] == pytest.approx(expected)


def test_forgetting_changes_no_score(model, monkeypatch):
    sentences = ["A B A C C B", "B", "C C A"]
    expected = score_sentences(Mixture([model], [1]), sentences)
    monkeypatch.setattr("bbos_asr.lm.model._WORDS_BETWEEN_FORGETTING", 1)
    monkeypatch.setattr(type(model), "score_batch", WindowModel.__base__.score_batch)
    assert score_sentences(model, sentences) == pytest.approx(expected)


def test_saving_an_unknown_kind_of_model_gives_a_message(model, tmp_path):
    with pytest.raises(InputError, match="knows no Echo"):
        save_model(model, tmp_path / "model.lm")
    assert not list(tmp_path.iterdir())


def test_the_spelling_model_sums_to_one_and_prefers_words_like_its_own():
    spelling = SpellingModel.of(Vocabulary(["WALK", "WALKED", "TALK", "TALKING", "TALKED"]))
    assert_sums_to_one(spelling.ngram, ["W A L K E D", "T A L K I N G"])
    alike, junk, longer_junk = spelling.log10_probs(["WALKING", "GKTWDNL", "GKTWDNLÉÉ"])
    assert alike > junk > longer_junk
