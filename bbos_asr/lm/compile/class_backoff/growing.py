"""Growing a tree of states to fit any model, one level at a time.

Each level knows a little more of the history than the one before:

    0  nothing                        3  the last word, and the class before it
    1  the class of the last word     4  the last two words
    2  the last word                  5  those, and the class before them; and so on

From level 2 on, a state is what a state two levels up knows, and the word of one of its arcs. That
arc opens the state, and the state backs off to where the arc led until then.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners
from bbos_asr.arrays.sorting import count_pairs
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.compile.asking import log10_probs_after
from bbos_asr.lm.compile.class_backoff.history_classes import NO_CLASS, history_classes
from bbos_asr.lm.compile.class_backoff.tree import (
    ROOT,
    TINY,
    StateTree,
    exposures,
    find_arcs,
    stationary_visits,
    sums_by,
    totals,
)
from bbos_asr.lm.compile.proposals import WordsByCost, propose, sort_by_cost
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.model import from_log10
from bbos_asr.lm.ngram.trie import Trie
from bbos_asr.lm.vocabulary import BOS, EOS

_CLASSES = 50
_EXAMPLES = 4  # of each class. The model is asked about each, and its answers are averaged.
_BACKOFF_WEIGHTS = (1e-3, 10.0)  # a state that lists nearly all its mass has a noisy one
_NO_MASS = 1e-5


class _Candidates(NamedTuple):
    """The states that a level may get."""

    history: Ints  # a row of words each, oldest first. On an odd level, the oldest is a class.
    parent: Ints
    share: Floats  # of the text
    opening_arcs: slice  # the arcs that will lead to them
    of_arc: Ints  # the candidate that each of those arcs leads to, or -1


def grow_tree(
    source: LanguageModel, seen: Trie, proposals: Sequence[int], least_share: float = 0.0
) -> tuple[StateTree, Floats]:
    """The tree, and the share of its own text that is read in each state.

    Each level from 1 gets about as many arcs as `proposals` says: those that the levels before it
    expect most often. It also gets the `seen` n-grams of histories with at least `least_share`.
    """
    grower = _Grower(source, seen, least_share)
    for count in proposals:
        grower.add_level(count)
    return grower.tree, stationary_visits(grower.tree, grower.visits)


def _backoff_weights(first_arc: Ints, probs: Floats, probs_below: Floats) -> Floats:
    """For states whose arcs have these probabilities, and those others in their parents.

    A state that lists every word could have any. It gets the largest at which no arc is dearer
    than backing off.
    """
    starts = first_arc[:-1]
    unlisted = 1 - np.add.reduceat(probs, starts, dtype=np.float64)
    unlisted_below = 1 - np.add.reduceat(probs_below, starts)
    least_ratio = np.minimum.reduceat((probs + TINY) / (probs_below + TINY), starts)
    ratio = unlisted / unlisted_below.clip(_NO_MASS)
    return np.where(unlisted_below > _NO_MASS, ratio, least_ratio).clip(*_BACKOFF_WEIGHTS)


class _Grower:
    def __init__(self, source: LanguageModel, seen: Trie, least_share: float) -> None:
        self._source, self._seen, self._least_share = source, seen, least_share
        words = np.arange(len(source.vocabulary), dtype=np.int32)
        nothing = np.zeros((1, 0), np.int32)
        sizes = np.array([len(words)])
        log10_probs = log10_probs_after(source, nothing, sizes, words, "Scoring words")
        self.tree = StateTree(
            first_arc=offsets(sizes).astype(np.int32),
            parent=np.array([-1], np.int32),
            word=words,
            weight=from_log10(log10_probs),
            next_state=np.full_like(words, ROOT),
            shadowed=np.full_like(words, -1),
        )
        self.visits: Floats = np.ones(1)
        self._classes = history_classes(source, self.tree.weight, _CLASSES, _EXAMPLES)
        self._histories: list[Ints] = [nothing]  # of each level's states
        self._first_state = [ROOT, ROOT + 1]  # of each level, and one past the last
        self._by_cost = sort_by_cost(np.zeros_like(words), words, log10_probs)
        self._arc_of_seen = np.full(len(seen.word), -1, np.int32)
        self._arc_of_seen[1 + words] = words

    def add_level(self, count: int) -> None:
        level = len(self._histories)
        candidates = self._candidates(level)
        parent = candidates.parent
        likely_candidate, likely_word = self._likely_arcs(level, candidates, count)
        seen_node, seen_candidate = self._seen_ngrams(level, candidates)
        seen_word = self._seen.word[seen_node]
        candidate, word, _ = count_pairs(
            np.concatenate([likely_candidate, seen_candidate]),
            np.concatenate([likely_word, seen_word]),
        )
        # A candidate becomes a state if it gets an arc.
        sizes = np.bincount(candidate, minlength=len(parent))
        chosen = np.flatnonzero(sizes)
        state_of = np.full(len(parent) + 1, -1, np.int32)
        state_of[chosen] = len(self.tree.parent) + np.arange(len(chosen))
        self._histories.append(candidates.history[chosen])
        probs = self._ask(level, sizes[chosen], word)
        self._add_states(parent[chosen], sizes[chosen], word, probs)
        self._lead_to(state_of[candidates.of_arc], candidates.opening_arcs)
        self._arc_of_seen[seen_node] = find_arcs(self.tree, state_of[seen_candidate], seen_word)
        self.visits = stationary_visits(self.tree, np.append(self.visits, np.zeros(len(chosen))))

    def _arcs_of_level(self, level: int) -> slice:
        return slice(*self.tree.first_arc[self._first_state[level : level + 2]])

    def _candidates(self, level: int) -> _Candidates:
        tree, upper = self.tree, max(level - 2, 0)
        arcs = self._arcs_of_level(upper)
        share = self._shares_of_arcs()[arcs] * (tree.word[arcs] != EOS)
        if level == 1:
            of_word = self._classes.of_word
            classes = np.arange(len(self._classes.examples), dtype=np.int32)
            share = sums_by(of_word[of_word != NO_CLASS], share[of_word != NO_CLASS])
            return _Candidates(classes[:, None], np.full_like(classes, ROOT), share, arcs, of_word)
        first, stop = self._first_state[upper : upper + 2]
        earlier = self._histories[upper].repeat(np.diff(tree.first_arc[first : stop + 1]), axis=0)
        history = np.column_stack([earlier, tree.word[arcs]])
        return _Candidates(history, tree.next_state[arcs], share, arcs, np.arange(len(history)))

    def _shares_of_arcs(self) -> Floats:
        """How often the text takes each arc, or one that shadows it."""
        tree = self.tree
        share = exposures(tree, self.visits) * tree.weight
        for level in range(len(self._histories) - 1, 0, -1):
            arcs = self._arcs_of_level(level)
            share[: arcs.start] += sums_by(tree.shadowed[arcs], share[arcs], arcs.start)
        share[BOS] = share[EOS]
        return share

    def _likely_arcs(self, level: int, candidates: _Candidates, count: int) -> tuple[Ints, Ints]:
        """Candidates and words, from the lists of the candidates' parents.

        A parent on an odd level may list few words, so its own parent proposes some as well.
        """

        def from_lists_of(state: Ints, count: int) -> tuple[Ints, Ints]:
            starts, stops = self.tree.first_arc[state], self.tree.first_arc[state + 1]
            return propose(self._by_cost, starts, stops, candidates.share, count)

        parent = candidates.parent
        if level % 2 or level == 2:
            return from_lists_of(parent, count)
        is_on_odd_level = parent >= self._first_state[level - 1]
        of_words = from_lists_of(np.where(is_on_odd_level, self.tree.parent[parent], parent), count)
        of_classes = from_lists_of(parent, count // 2)
        candidate, word = map(np.append, of_words, of_classes)
        return candidate, word

    def _seen_ngrams(self, level: int, candidates: _Candidates) -> tuple[Ints, Ints]:
        """The nodes of the seen n-grams that this level lists, and the candidate of each."""
        if level % 2:
            return np.zeros(0, np.int32), np.zeros(0, np.int32)
        nodes = np.arange(*self._seen.nodes_of(level // 2 + 1), dtype=np.int32)
        history_arc = self._arc_of_seen[self._seen.parents()[nodes]]
        nodes = nodes[history_arc >= 0]
        candidate = history_arc[history_arc >= 0] - candidates.opening_arcs.start
        is_wanted = candidates.share[candidate] >= self._least_share
        return nodes[is_wanted], candidate[is_wanted]

    def _ask(self, level: int, sizes: Ints, words: Ints) -> Floats:
        """The source's probability of each new arc."""
        histories, label = self._histories[level], f"Scoring level {level}"
        if level % 2 == 0:
            return from_log10(log10_probs_after(self._source, histories, sizes, words, label))
        probs = np.zeros(len(words), np.float32)
        for example in self._classes.examples.T:
            rows = np.column_stack([example[histories[:, 0]], histories[:, 1:]])
            probs += from_log10(log10_probs_after(self._source, rows, sizes, words, label))
        return probs / _EXAMPLES

    def _add_states(self, parent: Ints, sizes: Ints, word: Ints, probs: Floats) -> None:
        """Add states whose arcs have these probabilities. No arc leads to them yet."""
        tree, first_arc = self.tree, offsets(sizes)
        state = owners(first_arc).astype(np.int32)
        shadowed = find_arcs(tree, parent[state], word)
        parent_total = totals(tree)[parent]
        probs_below = tree.weight[shadowed] / parent_total[state]
        backoff_weight = _backoff_weights(first_arc, probs, probs_below)
        weight = probs * (parent_total / backoff_weight)[state]
        added = StateTree(
            first_arc=len(tree.word) + first_arc[1:],
            parent=parent,
            word=word,
            weight=weight,
            next_state=tree.next_state[shadowed],
            shadowed=shadowed,
        )
        self.tree = StateTree._make(
            np.concatenate([old, new], dtype=old.dtype)
            for old, new in zip(tree, added, strict=True)
        )
        self._first_state.append(len(self.tree.parent))
        by_cost = sort_by_cost(state, word, np.log10(probs.clip(TINY)))
        self._by_cost = WordsByCost(*map(np.append, self._by_cost, by_cost))

    def _lead_to(self, new_states: Ints, opening_arcs: slice) -> None:
        """Point arcs at new states, where they have one. The arcs that shadow them follow."""
        next_state = self.tree.next_state
        np.copyto(next_state[opening_arcs], new_states, where=new_states >= 0)
        next_state[EOS] = next_state[BOS]  # the next sentence starts
        for level in range(1, len(self._histories)):
            arcs = self._arcs_of_level(level)
            if arcs.start >= opening_arcs.stop:
                next_state[arcs] = next_state[self.tree.shadowed[arcs]]
