"""Grammars that back off from words to classes, against spelt-out distributions and Kaldi."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy

from bbos_asr.lm import (
    Vocabulary,
    compile_grammar,
    compile_ngrams,
    load_model,
    save_model,
    score_sentences,
    train_ngram,
)
from bbos_asr.lm.compile.class_backoff.growing import grow_tree
from bbos_asr.lm.compile.class_backoff.history_classes import history_classes
from bbos_asr.lm.compile.class_backoff.tree import exposures
from bbos_asr.lm.fst.epsilon import EpsilonGrammar
from bbos_asr.lm.fst.tables import kaldi_symbols
from bbos_asr.lm.ngram.counting import trie_with_suffixes
from bbos_asr.lm.vocabulary import BOS, EOS
from bbos_asr.lm.window import NOT_KNOWN, WindowModel
from tests.lm.references import assert_sums_to_one, distribution, save_lines, toy_text


class ClassTrigram(WindowModel):
    """The next word depends on the classes of the last two. Word i is in class i % classes."""

    history_words = 2

    def __init__(self, words=200, classes=5, seed=0):
        self.vocabulary = Vocabulary(f"W{i}" for i in range(words))
        self.class_of = np.arange(len(self.vocabulary)) % classes
        draw = np.random.default_rng(seed)
        of_class = draw.dirichlet(np.full(classes, 0.5), classes)[:, None]
        of_class = of_class * draw.gamma(2, size=(classes, classes, classes))
        table = of_class[:, :, self.class_of] / np.sqrt(1 + np.arange(len(self.vocabulary)))
        table[:, :, BOS] = 0
        table /= table.sum(axis=2, keepdims=True)
        table[:, :, EOS] += 0.1
        # The last place on each axis is for a word that is not known.
        table = np.concatenate([table, table.mean(axis=1, keepdims=True)], axis=1)
        self.table = np.concatenate([table, table.mean(axis=0, keepdims=True)]) / 1.1

    def window_probs(self, rows):
        history = np.where(rows[:, 1:3] == NOT_KNOWN, -1, self.class_of[rows[:, 1:3]])
        return self.table[history[:, 0], history[:, 1], rows[:, 0]]

    def sample(self, sentences):
        draw, lines = np.random.default_rng(1), []
        while len(lines) < sentences:
            words = [BOS, BOS]
            while words[-1] != EOS:
                probs = self.table[self.class_of[words[-1]], self.class_of[words[-2]]]
                words.append(draw.choice(len(probs), p=probs))
            lines += [" ".join(self.vocabulary.words[w] for w in words[2:-1])] * (len(words) > 3)
        return lines


SOURCE = ClassTrigram()
LINES = SOURCE.sample(300)


@pytest.fixture(scope="module")
def grammar():
    return compile_grammar(SOURCE, max_ngrams=4000)


def test_the_classes_are_the_sources_own():
    found = history_classes(SOURCE, distribution(SOURCE, [], from_start=False), 5, 3)
    ordinary = found.of_word >= 0
    assert np.flatnonzero(~ordinary).tolist() == [BOS, EOS]
    assert len(set(zip(found.of_word[ordinary], SOURCE.class_of[ordinary], strict=True))) == 5
    assert (found.of_word[found.examples] == np.arange(5)[:, None]).all()


def test_it_keeps_more_than_an_ngram_of_its_size(grammar):
    assert 3900 < grammar.size <= 4000
    ngram = compile_grammar(compile_ngrams(SOURCE, max_ngrams=4000))
    whole, ours, theirs = (sum(score_sentences(each, LINES)) for each in (SOURCE, grammar, ngram))
    assert 0 < whole - ours < 0.6 * (whole - theirs)


def test_with_room_for_everything_it_is_close_to_the_source():
    source = ClassTrigram(words=6, classes=3)
    grammar = compile_grammar(source, max_ngrams=10_000)
    for history in itertools.product(["W0", "W1", "W5"], repeat=2):
        expected = distribution(source, history)
        found = distribution(grammar, history)
        assert entropy(expected, found) < 0.005


def test_expected_counts_are_those_of_the_spelt_out_chain():
    source = ClassTrigram(words=8, classes=3)
    nothing_seen = trie_with_suffixes(len(source.vocabulary), [np.zeros((0, 3), np.int32)])[0]
    tree, visits = grow_tree(source, nothing_seen, [20, 50, 60, 80])
    states, words = len(tree.parent), len(source.vocabulary)
    arc = np.zeros((states, words), int)
    for state in range(states):
        own = np.arange(*tree.first_arc[state : state + 2])
        arc[state] = arc[tree.parent[state]]
        arc[state, tree.word[own]] = own
    joint = visits[:, None] * tree.weight[arc] / tree.weight[arc].sum(axis=1, keepdims=True)
    uses = np.bincount(arc.ravel(), joint.ravel(), len(tree.word))
    np.testing.assert_allclose(exposures(tree, visits) * tree.weight, uses, atol=1e-7)
    np.testing.assert_allclose(np.bincount(tree.next_state, uses, states), visits, atol=5e-3)


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 5), st.integers(0, 1500), st.integers(0, 99))
def test_any_size_and_order_gives_an_ordinary_grammar(words, order, room, seed):
    source = ClassTrigram(words, min(words, 4), seed)
    size, lines = len(source.vocabulary) + room, source.sample(6)
    grammar = compile_grammar(source, order=order, max_ngrams=size)
    assert grammar.size <= size
    assert_sums_to_one(grammar, lines, tolerance=1e-4)
    assert grammar.backoff_cost.min() > -1e-5
    by_epsilons = score_sentences(EpsilonGrammar(grammar), lines)
    assert (np.array(by_epsilons) > np.array(score_sentences(grammar, lines)) - 1e-3).all()


def test_no_arc_costs_more_than_backing_off(grammar):
    scorer, states = grammar.scorer(), np.flatnonzero(grammar.backoff_state >= 0)
    words = np.delete(np.arange(len(grammar.vocabulary)), BOS)
    own, below = (
        -np.log(10) * scorer.advance(each.repeat(len(words)), np.tile(words, len(states)))[0]
        for each in (states, grammar.backoff_state[states])
    )
    assert (own <= below + grammar.backoff_cost[states].repeat(len(words)) + 1e-4).all()


def test_the_ngrams_that_the_source_saw_get_arcs():
    class Opaque(WindowModel):
        history_words = 2
        trigram = train_ngram(toy_text())
        vocabulary, scorer, seen_ngrams = trigram.vocabulary, trigram.scorer, trigram.seen_ngrams
        window_probs = None

    lines = toy_text()
    found = sum(score_sentences(compile_grammar(Opaque()), lines))
    assert found == pytest.approx(sum(score_sentences(Opaque.trigram, lines)), rel=0.02)


@pytest.mark.parametrize("name", ["G.fst", "G.pt"])
def test_it_reads_back_without_the_words_that_a_table_lacks(name, grammar, tmp_path, caplog):
    symbols = kaldi_symbols(grammar.vocabulary)
    del symbols["W7"]
    save_model(grammar, tmp_path / name, symbols)
    assert "lacks (W7)" in caplog.text
    lines = [line for line in LINES if "W7" not in line.split()]
    found = score_sentences(load_model(tmp_path / name, symbols), lines)
    np.testing.assert_allclose(found, score_sentences(grammar, lines), atol=1e-4)


def test_kaldi_builds_a_graph_from_it(grammar, oracle, tmp_path):
    """Each word is two phones. #0 passes through, as in Kaldi's L_disambig.fst."""
    fst, symbols = tmp_path / "G.fst", kaldi_symbols(grammar.vocabulary)
    save_model(grammar, fst, symbols)
    info = oracle("fstinfo", "--fst_verify_properties", fst).stdout.decode()
    for name in ("input label sorted", "input deterministic", "accessible", "coaccessible"):
        assert re.search(rf"^{name} +y$", info, re.MULTILINE), name
    labels = range(1, symbols["#0"])
    arcs = [f"0 {n} {1 + n // 16} {n}\n{n} 0 {20 + n % 16} 0" for n in labels]
    lexicon = save_lines(tmp_path / "L.txt", [*arcs, f"0 0 99 {symbols['#0']}", "0"])
    data = oracle("fstcompile", lexicon).stdout
    data = oracle("fstarcsort", "--sort_type=olabel", input=data).stdout
    data = oracle("fsttablecompose", "-", fst, input=data).stdout
    data = oracle("fstdeterminizestar", "--use-log=true", input=data).stdout
    data = oracle("fstminimizeencoded", input=data).stdout
    for each in (fst.read_bytes(), data):
        figures = oracle("fstisstochastic", input=each, check=False).stdout.split()
        # The arcs of a state sum to between one and two, as in any interpolated n-gram's G.
        assert -np.log(2) - 0.01 < min(map(float, figures)) <= max(map(float, figures)) < 0.01


def test_as_an_old_lm_it_costs_what_openfst_finds(grammar, oracle, tmp_path):
    symbols = kaldi_symbols(grammar.vocabulary)
    save_model(grammar, tmp_path / "G.fst", symbols)
    (tmp_path / "pairs").write_text(f"{symbols['#0']} 0\n")
    relabel = f"--relabel_ipairs={tmp_path / 'pairs'}"
    data = oracle("fstrelabel", relabel, tmp_path / "G.fst").stdout
    (tmp_path / "epsilons.fst").write_bytes(oracle("fstarcsort", input=data).stdout)
    for line in LINES[:4]:
        arcs = [f"{i} {i + 1} {symbols[word]}" for i, word in enumerate(line.split())]
        data = oracle("fstcompile", "--acceptor", input="\n".join([*arcs, str(len(arcs))]).encode())
        data = oracle("fstcompose", "-", tmp_path / "epsilons.fst", input=data.stdout)
        cost = float(
            oracle("fstshortestdistance", "--reverse", input=data.stdout).stdout.split()[1]
        )
        (found,) = score_sentences(EpsilonGrammar(grammar), [line])
        assert -np.log(10) * found == pytest.approx(cost, abs=1e-3)
