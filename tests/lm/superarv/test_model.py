"""The joint model against brute force, and its states under every way of asking."""

import itertools
import struct
import zlib
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.errors import InputError
from bbos_asr.lm import Vocabulary, load_model, save_model, score_sentences
from bbos_asr.lm.corpus import read_on
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.superarv import step as step_module
from bbos_asr.lm.superarv.almost_parse import almost_parse
from bbos_asr.lm.superarv.lexicon import START_TAG
from bbos_asr.lm.superarv.model import SuperArvModel
from bbos_asr.lm.superarv.training import Settings, train_superarv
from bbos_asr.lm.vocabulary import BOS, EOS
from tests.lm.references import distribution, mutations, ngram_counts
from tests.lm.superarv.toys import clauses, plain, treebank

WORDS = ["THE", "FISH", "DUCK", "SAW", "ATE", "ÉTÉ", "UNSEEN"]  # DOG is the unknown word
TRAIN, DEV = clauses(150), plain(clauses(40, seed=1))
CHAINS = {
    "tag_chains": ["p1 t1+w1 t2", "w2 p2"],
    "word_chains": ["t1 w1 p2+w2", "a0: p1 b2", ""],
}
sentences = st.lists(st.sampled_from([*WORDS, "DOG"]), max_size=5)


def train(order=4, **settings):
    settings = Settings(min_tag_count=1, **settings)
    return train_superarv(treebank(*TRAIN), DEV, order, Vocabulary(WORDS), settings)


@pytest.fixture(scope="module", params=[(2, {}), (3, {}), (4, {"parts": "all"}), (3, CHAINS)])
def model(request):
    order, settings = request.param
    return train(order, **settings)


def chain_prob(smoothed, values, target, prob):
    """A walk down the table that shares no code with the product."""
    table, tree, context = smoothed.table, smoothed.table.tree, 0
    for value in [*values, None]:
        events = range(tree.first_event[context], tree.first_event[context + 1])
        own = sum(float(table.discounted[e]) for e in events if tree.target[e] == target)
        prob = own + float(table.leftover[context]) * prob
        children = range(tree.first_child[context], tree.first_child[context + 1])
        context = next((child for child in children if tree.value[child] == value), None)
        if context is None:
            return prob


def joint_probs(model, words):
    """P(words, tags) for every sequence of tags that the lexicon allows."""
    lexicon, lags = model.lexicon, model.order - 1
    entries = list(zip(lexicon.words(), lexicon.tag, lexicon.word_prob, strict=True))
    possible = len({tag for _, tag, _ in entries}) - 1
    choices = [[(t, p) for w, t, p in entries if w == word] for word in words]
    joint = {}
    for path in itertools.product(*choices):
        past_words, past_tags, prob = [BOS] * lags, [START_TAG] * lags, 1.0
        for word, (tag, word_prob) in zip(words, path, strict=True):
            row, of_tag, of_word = past_words[:lags] + past_tags[:lags], 0, 0
            for columns, _, table, weight in model.tag_chains:
                values = [model.maps[m, row[place]] for m, place in columns]
                of_tag += weight * chain_prob(table, values, tag, 1 / possible)
            for columns, target_map, table, weight in model.word_chains:
                values = [tag, *(model.maps[m, row[place]] for m, place in columns)]
                of = model.maps[target_map]
                base = sum(p for w, t, p in entries if t == tag and of[w] == of[word])
                of_word += weight * chain_prob(table, values, of[word], base) * word_prob / base
            prob *= of_tag * of_word
            past_words, past_tags = [word, *past_words], [tag, *past_tags]
        joint[tuple(tag for tag, _ in path)] = prob
    return joint


def unpruned(model):
    return replace(model, beam=256, min_share=0.0)


@pytest.mark.parametrize("line", ["", "FISH FISH FISH", "THE DUCK SAW DOG", "UNSEEN THE SAW"])
def test_the_forward_pass_equals_brute_force(model, line):
    total = sum(joint_probs(model, [*model.vocabulary.ids(line.split()), EOS]).values())
    assert score_sentences(unpruned(model), [line], oovs_as_unk=True)[0] == pytest.approx(
        np.log10(total), abs=1e-9
    )


def test_scores_do_not_depend_on_how_many_levels_are_tabulated(model, monkeypatch):
    """A model this small has all its tag chains' levels in the table, and a real one only some."""
    whole = score_sentences(model, DEV)
    for most_probs in (0, 200):
        monkeypatch.setattr("bbos_asr.lm.superarv.lookup._MOST_TABULATED_PROBS", most_probs)
        assert score_sentences(replace(model), DEV) == pytest.approx(whole, abs=1e-9)


def test_drawn_tags_follow_the_posterior(model):
    tokens = read_on(["SAW UNSEEN FISH"] * 4000, model.vocabulary).tokens
    joint = joint_probs(model, tokens[1:5])
    drawn = unpruned(model).tag(tokens, np.random.default_rng(0)).reshape(-1, 5)[:, 1:]
    counts = Counter(map(tuple, drawn))
    for tags, prob in joint.items():
        assert counts[tags] / 4000 == pytest.approx(prob / sum(joint.values()), abs=0.03)


@given(history=sentences, beam=st.sampled_from([1, 2, 12]), from_start=st.booleans())
def test_sums_to_one_under_any_beam(model, history, beam, from_start):
    probs = distribution(replace(model, beam=beam), history, from_start)
    assert probs.sum() == pytest.approx(1, abs=1e-5)
    assert np.count_nonzero(probs > 1e-30) == len(model.vocabulary) - 1


@given(words=sentences)
def test_states_made_late_score_as_those_made_at_once(model, words):
    scorer, size = model.scorer(), len(model.vocabulary)
    state, total = scorer.start, 0.0
    for word in [*model.vocabulary.ids(words), EOS]:
        log10_probs, states = scorer.advance(np.full(size, state), np.arange(size))
        state, total = states[word], total + log10_probs[word]
    assert total == pytest.approx(
        score_sentences(model, [" ".join(words)], oovs_as_unk=True)[0], abs=1e-9
    )


def test_scores_do_not_depend_on_the_batch(model, monkeypatch):
    together = score_sentences(model, DEV)
    assert together[:8] == pytest.approx([score_sentences(model, [line])[0] for line in DEV[:8]])
    monkeypatch.setattr(step_module, "_CELLS_PER_CALL", 7)
    assert score_sentences(model, DEV) == pytest.approx(together)
    assert len(model.scorer().advance(np.zeros(0, int), np.zeros(0, int))[0]) == 0


def test_equal_histories_get_equal_handles():
    model = train(3)
    scorer = model.scorer()
    states = np.full(3, scorer.start)
    for words in (["THE", "THE", "THE"], ["FISH", "FISH", "DUCK"], ["SAW"] * 3):
        states = scorer.advance(states, model.vocabulary.ids(words))[1]
    first, second, third = states
    assert first == second != third


def test_forgetting_states_changes_no_score(monkeypatch):
    model = train(3)
    remembering = score_sentences(model, DEV)
    monkeypatch.setattr(SuperArvModel, "score_batch", LanguageModel.score_batch)  # by a scorer
    monkeypatch.setattr("bbos_asr.lm.model._WORDS_BETWEEN_FORGETTING", 1)
    assert score_sentences(model, DEV) == pytest.approx(remembering)


def test_seen_ngrams_are_those_of_the_text():
    model = train_superarv(treebank(*TRAIN), DEV)
    spelt = [tuple(model.vocabulary.words[w] for w in r) for a in model.seen_ngrams(4) for r in a]
    assert sorted(spelt) == sorted(n for n in ngram_counts(plain(TRAIN), 4) if len(n) > 1)
    assert [rows.shape[1] for rows in model.seen_ngrams(2)] == [2]


def test_the_store_keeps_every_score(model, tmp_path):
    save_model(model, tmp_path / "lm")
    assert (score_sentences(load_model(tmp_path / "lm"), DEV) == score_sentences(model, DEV)).all()


def test_a_forged_store_is_refused_or_safe_to_use(tmp_path):
    path, refused = tmp_path / "lm", 0
    save_model(train(3, **CHAINS), path)
    for body in mutations(path.read_bytes()[:-4], 600):
        path.unlink()
        path.write_bytes(body + struct.pack("<I", zlib.crc32(body)))
        try:
            model = load_model(path)
        except InputError:
            refused += 1
            continue
        assert not np.isnan(score_sentences(model, DEV[:4])).any()
        assert all(rows.max(initial=0) < len(model.vocabulary) for rows in model.seen_ngrams(3))
        assert len(next(almost_parse(model, DEV[:1])).words) == len(DEV[0].split())
    assert 0 < refused < 600
