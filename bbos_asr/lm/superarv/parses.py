"""Several parses of one text, combined by priority."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bbos_asr.annotate.treebank import ROOT, Treebank, concatenate
from bbos_asr.arrays.hashing import hash_rows
from bbos_asr.errors import InputError
from bbos_asr.lm.superarv.roles import is_one_of


def combine_parses(parses: Sequence[Treebank]) -> Treebank:
    """Each sentence once, from the first treebank that has it as one whole, labelled tree.

    Sentences are matched by their words, so a parser may skip those it fails on. One that no
    treebank has whole comes from the first that has it at all.
    """
    every = concatenate(parses)
    starts = every.offsets[:-1]
    place = np.arange(every.tokens) - every.sentence_starts()
    words = np.add.reduceat(hash_rows(np.column_stack([every.form.ids, place])), starts)
    parse = np.arange(len(parses)).repeat([treebank.sentences for treebank in parses])
    if not all(np.isin(words[parse == p], words[parse == 0]).any() for p in range(1, len(parses))):
        raise InputError("the parses have no sentence in common. Give parses of the same words.")
    # A text may repeat a sentence: its nth copy in one parse matches the nth in another.
    keys = hash_rows(np.column_stack([words, parse]))
    order = np.argsort(keys, kind="stable")
    copy = np.empty(len(keys), np.int64)
    copy[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    is_broken = np.add.reduceat(every.head == ROOT, starts, dtype=np.int64) != 1
    is_broken |= np.logical_or.reduceat(is_one_of(every.deprel, "_"), starts)
    preferred = np.argsort(is_broken, kind="stable")
    _, first = np.unique(hash_rows(np.column_stack([words, copy]))[preferred], return_index=True)
    return every.select(np.sort(preferred[first]))
