"""Edits and error counts, against the plain table of edit distances."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.arrays.ragged import Sequences, offsets
from bbos_asr.decode.search.edits import MAX_ERRORS, find_edits
from bbos_asr.decode.search.word_errors import as_strings, word_errors
from bbos_asr.score.alignment import CORRECT, INS, align
from tests.decode.toys import edit_distance

SENTENCE = st.lists(st.sampled_from([-1, 0, 1, 0xD800, 70_000]), max_size=12)


def edits_between(old, new):
    words, first_word = np.array([*old, *new], np.int64), offsets([len(old), len(new)])
    found = find_edits(words, first_word, np.array([0]), np.array([1]))
    rows = zip(found.start, found.stop, found.begin, found.end, strict=True)
    return [(start, stop, words[begin:end].tolist()) for start, stop, begin, end in rows]


@given(SENTENCE, SENTENCE)
def test_the_edits_make_the_new_sentence_with_the_fewest_errors(old, new):
    edited, errors, next_start = list(old), 0, len(old) + 1
    for start, stop, words in edits_between(old, new):
        assert stop < next_start  # a word stands between any two
        edited[start:stop], next_start = words, start
        errors += max(stop - start, len(words))
    assert (edited, errors) == (new, edit_distance(old, new))


@given(SENTENCE, SENTENCE)
def test_ties_are_settled_as_the_scorer_settles_them(old, new):
    both = Sequences.from_offsets(np.array([*old, *new, 0]), offsets([len(old), len(new)]))
    operations = align(both.select([0]), both.select([1])).operations.row(0)
    kept = np.flatnonzero(operations[operations != INS] == CORRECT).tolist()
    replaced = {at for start, stop, _ in edits_between(old, new) for at in range(start, stop)}
    assert kept == sorted(set(range(len(old))) - replaced)


def test_sentences_that_are_far_apart_differ_in_one_edit():
    size = MAX_ERRORS + 10
    old, new = [1] * size + [3, 1], [2] * size + [3, 2]
    assert edits_between(old, new) == [(0, len(old), new)]


@given(SENTENCE, SENTENCE)
def test_word_errors_are_the_edit_distance(said, heard):
    both = as_strings(offsets([len(said), len(heard)]), np.array([*said, *heard], np.int64))
    assert word_errors(both[:1], both[1:]).tolist() == [edit_distance(said, heard)]
