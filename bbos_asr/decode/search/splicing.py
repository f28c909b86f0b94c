"""A hypothesis that an N-best list lacks, put together from pieces of those that it has.

A list that mends one error in one entry and another in the next seldom has room for both repairs.
Each entry is the best one with some edits, and edits far apart change the cost independently. So
least squares prices each edit, whatever models made the costs, and the cheap ones are all made.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from bbos_asr.arrays.hashing import mix_bits
from bbos_asr.arrays.ragged import offsets, spans
from bbos_asr.arrays.sorting import lower_bound
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.search.edits import Edits, find_edits
from bbos_asr.decode.search.paths import list_entries
from bbos_asr.kernel import Floats, Ints, Mask, kernel

MAX_ENTRIES = 100
_LEAST_SAVING = 1e-3  # less is rounding
_SEED = np.uint64(0x243F6A8885A308D3)


def splice(lists: Lattices, cost: Floats) -> dict[str, list[str]]:
    """The words of each utterance. They are its best entry's unless a combination is cheaper."""
    first_word, word = spliced_words(lists, cost)
    spelt = np.array(lists.words, object)[word].tolist()
    sentences = (spelt[begin:end] for begin, end in pairwise(first_word.tolist()))
    return dict(zip(lists.ids, sentences, strict=True))


def spliced_words(lists: Lattices, cost: Floats) -> tuple[Ints, Ints]:
    """Each utterance's cheapest combination of edits, as `Paths.word_runs` gives paths."""
    entries = list_entries(lists)
    (first_word, word), totals = entries.word_runs(), entries.total(cost)
    ranked = _ranked(entries.owner, totals, _digests(word, first_word[:-1], first_word[1:]))
    owner = entries.owner[ranked]
    first_entry = offsets(np.bincount(owner))
    best = ranked[first_entry[:-1]]

    uses = find_edits(word, first_word, best[owner], ranked)
    edits, used = _distinct(uses, owner[uses.pair], _digests(word, uses.begin, uses.end))
    first_use = offsets(np.bincount(uses.pair, minlength=len(ranked)))
    first_edit = offsets(np.bincount(owner[edits.pair], minlength=len(lists)))
    extra_costs = totals[ranked] - totals[best][owner]
    is_made = _choose(
        first_entry, extra_costs, first_use, used, first_edit, edits.start, edits.stop
    )
    made = edits.select(np.flatnonzero(is_made))
    return _edited(word, first_word[best], first_word[best + 1], made, owner[made.pair])


def _ranked(owner: Ints, totals: Floats, digests: Ints) -> Ints:
    """The best entries of each list, in order. A sentence counts once, at its lowest cost."""
    order = np.lexsort((totals, owner))
    order = order[np.sort(np.unique((digests + owner)[order], return_index=True)[1])]
    rank = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
    return order[rank < MAX_ENTRIES]


def _distinct(uses: Edits, owner: Ints, digests: Ints) -> tuple[Edits, Ints]:
    """Each list's edits once, sorted by where they stop, and which of them each use is."""
    keys = np.array((digests, uses.start, uses.stop, owner))
    order = np.lexsort(keys)
    is_new = np.diff(keys[:, order], prepend=-1).any(axis=0)
    used = np.empty(len(order), np.int64)
    used[order] = np.cumsum(is_new) - 1
    return uses.select(order[is_new]), used


def _edited(word: Ints, begin: Ints, end: Ints, made: Edits, owner: Ints) -> tuple[Ints, Ints]:
    """The sentences `word[begin:end]` with their edits, which come in order."""
    first_made = offsets(np.bincount(owner, minlength=len(begin)))
    # A sentence is a kept piece, and then for each edit its new words and another kept piece.
    first_cut = 2 * first_made
    piece_begin = np.insert(np.column_stack((made.begin, made.stop)).ravel(), first_cut[:-1], begin)
    piece_end = np.insert(np.column_stack((made.start, made.end)).ravel(), first_cut[1:], end)
    lengths = piece_end - piece_begin
    return offsets(lengths)[first_cut + np.arange(len(first_cut))], word[
        spans(piece_begin, lengths)
    ]


@kernel
def _digests(word: Ints, begin: Ints, end: Ints) -> Ints:
    """A 64-bit hash of each run of words."""
    digests = np.empty(len(begin), np.int64)
    for i in range(len(begin)):
        digest = _SEED
        for at in range(begin[i], end[i]):
            digest = mix_bits(digest, word[at])
        digests[i] = np.int64(mix_bits(digest, 0))
    return digests


@kernel
def _choose(
    first_entry: Ints,
    extra_costs: Floats,
    first_use: Ints,
    used: Ints,
    first_edit: Ints,
    start: Ints,
    stop: Ints,
) -> Mask:
    """Which edits to make. Entry i has the edits `used[first_use[i]:first_use[i + 1]]`."""
    is_made = np.zeros(len(start), np.bool_)
    for i in range(len(first_entry) - 1):
        low, high = first_edit[i], first_edit[i + 1]
        own_uses = first_use[first_entry[i] : first_entry[i + 1] + 1]
        own_costs = extra_costs[first_entry[i] : first_entry[i + 1]]
        prices = _prices(own_uses, used, low, high, own_costs)
        count = _mark_cheapest_apart(start[low:high], stop[low:high], prices, is_made[low:high])
        for entry in range(len(own_costs)):
            shared = 0
            for use in range(own_uses[entry], own_uses[entry + 1]):
                shared += is_made[used[use]]
            # That would give an entry, whose cost is known and is no less than the best one's.
            if shared == count == own_uses[entry + 1] - own_uses[entry]:
                is_made[low:high] = False
                break
    return is_made


@kernel
def _prices(first_use: Ints, used: Ints, low: int, high: int, costs: Floats) -> Floats:
    """The smallest prices of one list's edits that add up to its entries' costs most nearly.

    These are conjugate gradients, which need about as many steps as there are entries.
    """
    prices, direction, gradient = np.zeros(high - low), np.zeros(high - low), np.zeros(high - low)
    left, change = costs.copy(), np.zeros(len(costs))
    first_norm = last_norm = 1.0
    for step in range(4 * len(costs)):
        gradient[:] = 0.0
        for entry in range(len(costs)):
            for use in range(first_use[entry], first_use[entry + 1]):
                gradient[used[use] - low] += left[entry]
        norm = _squared_norm(gradient)
        first_norm = first_norm if step else norm
        if norm <= 1e-22 * first_norm:
            break
        for edit in range(high - low):
            direction[edit] = gradient[edit] + norm / last_norm * direction[edit]
        for entry in range(len(costs)):
            change[entry] = 0.0
            for use in range(first_use[entry], first_use[entry + 1]):
                change[entry] += direction[used[use] - low]
        length, last_norm = norm / _squared_norm(change), norm
        for edit in range(high - low):
            prices[edit] += length * direction[edit]
        for entry in range(len(costs)):
            left[entry] -= length * change[entry]
    return prices


@kernel
def _squared_norm(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return total


@kernel
def _mark_cheapest_apart(start: Ints, stop: Ints, prices: Floats, is_made: Mask) -> int:
    """Mark the cheapest set of edits with a word between any two, and return its size."""
    cheapest = np.zeros(len(prices) + 1)  # among the edits before each one
    for edit in range(len(prices)):
        cheapest[edit + 1] = cheapest[edit]
        if prices[edit] < -_LEAST_SAVING:
            with_it = cheapest[lower_bound(stop, 0, edit, start[edit])] + prices[edit]
            cheapest[edit + 1] = min(cheapest[edit], with_it)
    count, edit = 0, len(prices) - 1
    while edit >= 0:
        if cheapest[edit + 1] < cheapest[edit]:
            is_made[edit] = True
            count += 1
            edit = lower_bound(stop, 0, edit, start[edit])
        edit -= 1
    return count
