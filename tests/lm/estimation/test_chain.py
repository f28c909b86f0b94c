"""Chains over arbitrary columns, and the ranking under them, against literal versions."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.arrays.sorting import count_pairs, rank_pairs
from bbos_asr.lm.estimation.chain import count_chain
from bbos_asr.lm.estimation.context_tree import narrow
from bbos_asr.lm.estimation.discount_tuning import held_out_probs
from bbos_asr.lm.ngram.trie import build_trie, find_children
from tests.lm.references import Smoothed

TARGETS = 12

narrow_from_python = numba.njit(narrow.py_func)


def chain_probs(table, columns):
    probs, context = np.full(TARGETS, 1 / TARGETS), 0
    for value in (*columns, -1):
        events = slice(*table.tree.first_event[context : context + 2])
        probs *= table.leftover[context]
        probs[table.tree.target[events]] += table.discounted[events]
        if (context := narrow_from_python(table.tree, context, value)) < 0:
            break
    return probs


@pytest.mark.parametrize("depths", [[0, 1, 2, 3], [0, 2, 3], [1, 3], [3]], ids=str)
@pytest.mark.parametrize("method", ["kn", "wb"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_chain_follows_the_formulae(depths, method, weighted):
    random = np.random.default_rng(0)
    rows = np.minimum(random.geometric(0.3, (700, 4)) - 1, TARGETS - 2).astype(np.int32)
    train, held_out = rows[:660], rows[620:]
    copies = random.choice([1, 1, 1, 2], len(train))
    weights = random.choice([0.2, 0.7, 1.0], len(train)) if weighted else np.ones(len(train))
    *columns, targets = np.ascontiguousarray(train.T)
    counts = count_chain(columns, targets, depths, method, weights if weighted else None, copies)
    occurrences = [
        (tuple(row[:3]), row[3], weight)
        for row, weight, times in zip(train.tolist(), weights, copies, strict=True)
        for _ in range(times)
    ]
    literal, table = Smoothed(occurrences, depths, method, 1 / TARGETS), counts.table()
    expected = np.array([literal.probs(row[:3], range(TARGETS)) for row in held_out.tolist()])
    found = np.array([chain_probs(table, row[:3]) for row in held_out.tolist()])
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-5)

    statistics = counts.held_out(list(held_out.T[:3]), held_out[:, 3])
    quick = held_out_probs(statistics, np.full(len(held_out), 1 / TARGETS), counts.parameters)
    np.testing.assert_allclose(quick, expected[np.arange(len(held_out)), held_out[:, 3]], rtol=1e-5)


IDS = st.sampled_from([-1, 0, 1, 2, 70_000, (1 << 31) - 1])


@given(st.lists(st.tuples(IDS, IDS), max_size=40))
def test_pairs_are_ranked_and_counted_at_any_width(pairs):
    major, minor = np.array(pairs, np.int32).reshape(-1, 2).T.copy()
    distinct = sorted({pair for pair in pairs if min(pair) >= 0})
    ranking = rank_pairs(major, minor, 5)
    assert list(zip(ranking.major, ranking.minor, strict=True)) == distinct
    assert ranking.rank.tolist() == [5 + distinct.index(p) if min(p) >= 0 else -1 for p in pairs]
    counted = list(zip(*count_pairs(major, minor), strict=True))
    assert counted == [(*pair, pairs.count(pair)) for pair in distinct]


def test_a_batch_of_searches_finds_what_a_dictionary_does():
    random = np.random.default_rng(0)
    rows = (random.random((3000, 3)) ** 3 * 90).astype(np.int32)
    trie = build_trie(90, [rows])[0]
    listed = {pair: node for node, pair in enumerate(zip(trie.parents(), trie.word, strict=True))}
    histories = np.arange(-1, trie.histories, dtype=np.int32).repeat(90)
    words = np.resize(np.arange(90, dtype=np.int32), len(histories))
    expected = [listed.get(pair, -1) for pair in zip(histories, words, strict=True)]
    assert find_children(trie, histories, words).tolist() == expected
