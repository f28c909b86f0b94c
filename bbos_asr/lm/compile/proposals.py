"""Choosing the words to ask a model about: those that a shorter history makes likeliest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import spans
from bbos_asr.arrays.sorting import rank_pairs
from bbos_asr.kernel import Floats, Ints, tight_kernel

_STEPS_PER_DECADE = 200  # costs are rounded to these steps, so that they sort as integers
_HIGHEST_COST = 30 * _STEPS_PER_DECADE


class WordsByCost(NamedTuple):
    """The words that each history lists, in a run that starts with the likeliest."""

    word: Ints
    cost: Ints


def sort_by_cost(history: Ints, word: Ints, log10_prob: Floats) -> WordsByCost:
    """Sort within each run of equal `history`, which never falls."""
    cost = _rounded_costs(log10_prob)
    order = np.argsort(rank_pairs(history, cost).rank, kind="stable")
    return WordsByCost(word[order], cost[order])


def propose(
    shorter: WordsByCost, starts: Ints, stops: Ints, share: Floats, count: int
) -> tuple[Ints, Ints]:
    """At most `count` pairs of a new history's index and a word: those that text shows most often.

    Each new history has a `share` of the text, and draws on one run of the `shorter` histories.
    """
    history_cost = _rounded_costs(np.log10(np.maximum(share, 1e-38)))
    sizes = np.zeros(len(share), np.int64)
    # Bisect for the highest threshold on a pair's cost that lets no more than `count` through.
    threshold, too_high = -1, _HIGHEST_COST
    while too_high - threshold > 1:
        middle = (threshold + too_high) // 2
        _count_within(shorter.cost, starts, stops, middle - history_cost, sizes)
        if sizes.sum() <= count:
            threshold = middle
        else:
            too_high = middle
    _count_within(shorter.cost, starts, stops, threshold - history_cost, sizes)
    return np.arange(len(share), dtype=np.int32).repeat(sizes), shorter.word[spans(starts, sizes)]


def _rounded_costs(log10_probs: Floats) -> Ints:
    return (-log10_probs.clip(-38, 0) * _STEPS_PER_DECADE).astype(np.int32)


@tight_kernel
def _count_within(cost: Ints, starts: Ints, stops: Ints, limits: Ints, sizes: Ints) -> None:
    """How many of each sorted run of costs lie within its limit."""
    for at in range(len(limits)):
        low, high = starts[at], stops[at]
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if cost[middle] <= limits[at] else (low, middle)
        sizes[at] = low - starts[at]
