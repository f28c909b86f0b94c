"""From k2's lattice, which has an arc for each frame of each path, to a graph of words.

The frames are passed once, with a beam of partial words. Words that end on the same token of the
same frame meet in one boundary, whatever state of the grammar they led to: the sounds that follow
fit each of them alike, and the language model is applied afresh.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.hashing import RowIndex
from bbos_asr.arrays.ragged import spans
from bbos_asr.decode.first_pass.ctc.k2_graph import FINAL_TOKEN, NO_WORD
from bbos_asr.decode.first_pass.ctc.lexicon import Lexicon, Records
from bbos_asr.decode.first_pass.ctc.word_graphs import WordGraph
from bbos_asr.kernel import Floats, Ints, Mask
from bbos_asr.lm.vocabulary import UNK

_PARTIAL_WORD = np.dtype(
    [
        ("state", np.int64),
        ("boundary", np.int64),  # that it began at
        ("prefix", np.int64),  # its tokens so far
        ("word", np.int64),  # once it has ended
        ("first_frame", np.int64),
        ("acoustic", np.float64),  # since the boundary
        ("cost", np.float64),  # since the start, with the graph's costs
    ]
)
_NO_LETTERS = 0
_MOST_PARTIAL_WORDS = 4000
_ROUNDING = 1e-3


class FrameLattice(NamedTuple):
    """Arcs sorted by their state. Every path has one for each frame, and then a final one."""

    first_arc: Ints  # per state
    cost_to_end: Floats  # per state
    target: Ints
    token: Ints
    adds_letters: Mask  # false for a blank, a repeat and a separator
    word: Ints  # that ends here, or `NO_WORD`
    acoustic: Floats
    cost: Floats  # the acoustic one and the graph's


def word_graph(lattice: FrameLattice, frames: int, lexicon: Lexicon, beam: float) -> WordGraph:
    """The words of the paths within `beam` of the best."""
    prefixes, boundaries = RowIndex(2), RowIndex(2)  # a prefix and a token; a frame and a token
    prefixes.add(np.array([[-1, -1]]))
    boundaries.add(np.array([[0, lexicon.tokens.blank]]))
    partial = np.zeros(1, _PARTIAL_WORD)
    ended, targets = [], []
    for frame in range(frames + 1):
        partial, arc = _advanced(partial, lattice, beam)
        token, adds_letters = lattice.token[arc], lattice.adds_letters[arc]
        partial["first_frame"][partial["prefix"] == _NO_LETTERS] = frame
        longer = np.column_stack([partial["prefix"], token])[adds_letters]
        partial["prefix"][adds_letters] = prefixes.numbers(longer)
        ends = np.flatnonzero((partial["word"] != NO_WORD) | (token == FINAL_TOKEN))
        if len(ends):
            stop_frame = np.full_like(ends, min(frame + 1, frames))
            ended.append(partial[ends])
            targets.append(boundaries.numbers(np.column_stack([stop_frame, token[ends]])))
            partial["boundary"][ends] = targets[-1]
            partial["prefix"][ends], partial["acoustic"][ends] = _NO_LETTERS, 0.0
        partial = _recombined(partial)
    words, target = np.concatenate(ended), np.concatenate(targets)
    word, spellings = _spelt(words, prefixes.rows, lexicon)
    kept = _cheapest_of_each(words["acoustic"], words["boundary"], target, word)[0]
    words, target, word = words[kept], target[kept], word[kept]
    frame_of = boundaries.rows[:, 0]
    return WordGraph(
        source=words["boundary"],
        target=target,
        end=len(boundaries) - 1,
        word=word,
        spellings=spellings,
        acoustic=words["acoustic"],
        source_frame=frame_of[words["boundary"]],
        first_frame=words["first_frame"],
        stop_frame=frame_of[target],
        target_frame=frame_of[target],
    )


def _advanced(partial: Records, lattice: FrameLattice, beam: float) -> tuple[Records, Ints]:
    """Each partial word after each arc that keeps it within the beam, and that arc."""
    first = lattice.first_arc[partial["state"]]
    sizes = lattice.first_arc[partial["state"] + 1] - first
    partial, arc = partial.repeat(sizes), spans(first, sizes)
    partial["state"], partial["word"] = lattice.target[arc], lattice.word[arc]
    partial["acoustic"] += lattice.acoustic[arc]
    partial["cost"] += lattice.cost[arc]
    whole_cost = partial["cost"] + lattice.cost_to_end[partial["state"]]
    kept = np.flatnonzero(whole_cost <= whole_cost.min() + beam + _ROUNDING)
    if len(kept) > _MOST_PARTIAL_WORDS:
        kept = kept[np.argpartition(whole_cost[kept], _MOST_PARTIAL_WORDS)[:_MOST_PARTIAL_WORDS]]
    return partial[kept], arc[kept]


def _recombined(partial: Records) -> Records:
    keys = partial["state"], partial["boundary"], partial["prefix"]
    kept, group = _cheapest_of_each(partial["acoustic"], *keys)
    best = partial[kept]
    np.minimum.at(best["cost"], group, partial["cost"])
    return best


def _cheapest_of_each(cost: Floats, *keys: Ints) -> tuple[Ints, Ints]:
    """The cheapest item of each group with equal keys, and each item's group."""
    order = np.lexsort([cost, *keys])
    is_first = np.diff(np.array(keys)[:, order], prepend=-1).any(axis=0)
    group = np.empty_like(order)
    group[order] = np.cumsum(is_first) - 1
    return order[is_first], group


def _spelt(words: Records, prefixes: Ints, lexicon: Lexicon) -> tuple[Ints, list[str]]:
    """Each word's index among the distinct spellings. An unknown word is spelt by its tokens."""

    def spelling(word: int, prefix: int) -> str:
        if word != UNK:
            return "<eps>" if word == NO_WORD else lexicon.words[word]
        letters = ""
        while prefix != _NO_LETTERS:
            prefix, token = prefixes[prefix]
            letters = lexicon.tokens.letters[token] + letters
        return lexicon.text(letters)

    pairs = zip(words["word"].tolist(), words["prefix"].tolist(), strict=True)
    index: dict[str, int] = {}
    word = [index.setdefault(spelling(*pair), len(index)) for pair in pairs]
    return np.array(word), list(index)
