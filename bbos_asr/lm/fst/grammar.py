"""A back-off model as an automaton with failure arcs: Kaldi's G, in arrays."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets, spans
from bbos_asr.arrays.sorting import search
from bbos_asr.errors import InputError
from bbos_asr.io.symbols import Symbols
from bbos_asr.kernel import Floats, Ints, Mask, inline, kernel, tight_kernel
from bbos_asr.lm.fst.tables import word_labels
from bbos_asr.lm.model import LN10, LOG10_PROB_OF_UNLISTED, LanguageModel, Scorer, checked_queries
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.trie import ROOT, Trie
from bbos_asr.lm.vocabulary import BOS, EOS, UNK, Vocabulary
from bbos_asr.parallel import for_ranges

log = logging.getLogger(__name__)


class GrammarArrays(NamedTuple):
    """The arrays of a `Grammar`, in the form that a kernel takes."""

    first_arc: Ints
    word: Ints
    cost: Floats
    next_state: Ints
    backoff_state: Ints
    backoff_cost: Floats


@dataclass(eq=False, repr=False)
class Grammar(LanguageModel):
    """A state takes its back-off arc only for a word that has no arc there. Costs are in nats."""

    vocabulary: Vocabulary
    start: int
    first_arc: Ints  # per state, and one past the last
    word: Ints  # per arc, sorted within a state. A final cost is an arc with `EOS`.
    cost: Floats
    next_state: Ints
    backoff_state: Ints  # per state, or -1. Back-off arcs form no cycle.
    backoff_cost: Floats

    has_few_states = True

    def __post_init__(self) -> None:
        # A state's history may be of any length, unless there is one state alone.
        self.history_words = 0 if len(self.backoff_state) == 1 else None

    @property
    def arrays(self) -> GrammarArrays:
        return GrammarArrays(*(getattr(self, name) for name in GrammarArrays._fields))

    @property
    def size(self) -> int:
        """The number of arcs. Back-off arcs count, and so do final costs, which are arcs in k2."""
        return len(self.word) + int(np.count_nonzero(self.backoff_state >= 0))

    def words_on_arcs(self) -> Mask:
        is_on_arc = np.zeros(len(self.vocabulary), np.bool_)
        _mark(self.word, is_on_arc)
        return is_on_arc

    def scorer(self) -> Scorer:
        return _GrammarScorer(self)


@inline
def find_arc(grammar: GrammarArrays, state: int, word: int) -> int:
    """The arc that leaves `state` with `word`, or -1."""
    return search(grammar.word, grammar.first_arc[state], grammar.first_arc[state + 1], word)


@inline
def follow(grammar: GrammarArrays, state: int, word: int) -> tuple[int, int, float]:
    """Back off until a state has an arc for `word`, or until none is left to back off to.

    Gives that state, its arc or else -1, and the cost of the back-off arcs on the way.
    """
    backoff_cost = 0.0
    while True:
        arc = find_arc(grammar, state, word)
        if arc >= 0 or grammar.backoff_state[state] < 0:
            return state, arc, backoff_cost
        backoff_cost += grammar.backoff_cost[state]
        state = grammar.backoff_state[state]


@kernel
def follow_all(grammar: GrammarArrays, states: Ints, words: Ints) -> tuple[Ints, Floats]:
    """The state after each word, and its cost with any back-offs. No state may lack the word."""
    following, costs = np.empty(len(words), np.int64), np.empty(len(words))
    for at in range(len(words)):
        _, arc, backoff_cost = follow(grammar, states[at], words[at])
        following[at] = grammar.next_state[arc]
        costs[at] = backoff_cost + grammar.cost[arc]
    return following, costs


def to_grammar(model: NgramModel, symbols: Symbols | None = None) -> Grammar:
    """The automaton that `arpa2fst` builds, with state 0 as its start.

    As there, n-grams with a word outside `symbols` are skipped, and nothing is renormalised.
    """
    is_listed = np.ones(len(model.vocabulary), np.bool_)
    is_listed[UNK] = not model.is_closed
    unigram_probs = 10.0 ** model.log10_prob[1 : 1 + len(is_listed)].astype(np.float64)
    usable = usable_words(model.vocabulary, is_listed, unigram_probs, symbols)
    return build_grammar(model, usable, np.zeros(0, np.int32))


def build_grammar(model: NgramModel, usable: Mask, reachable: Ints) -> Grammar:
    """The n-grams of `usable` words. The histories in `reachable` stay whatever their words."""
    trie = model.trie
    start = model.scorer().start
    reached = np.zeros(trie.histories, np.bool_)
    reached[[ROOT, start]] = reached[reachable] = True
    arcs = _count_arcs(trie, usable, reached)
    is_state = arcs > 0
    is_state[start] = False  # it goes first
    history_of = np.append(start, np.flatnonzero(is_state)).astype(np.int32)
    states = len(history_of)
    state_of = np.full(trie.histories, -1, np.int32)
    state_of[history_of] = np.arange(states, dtype=np.int32)
    first_arc = np.zeros(states + 1, np.int32)
    np.cumsum(arcs.take(history_of), out=first_arc[1:])
    out = GrammarArrays(
        first_arc,
        np.empty(first_arc[-1], np.int32),
        np.empty(first_arc[-1], np.float32),
        np.empty(first_arc[-1], np.int32),
        np.full(states, -1, np.int32),
        np.zeros(states, np.float32),
    )
    weights = model.log10_prob, model.log10_backoff

    def fill(first: int, stop: int) -> None:
        _fill_states(trie, *weights, usable, state_of, history_of, first, stop, out)

    for_ranges(fill, 0, states, step=1 << 15)
    return Grammar(model.vocabulary, 0, *out)


def restricted(grammar: Grammar, symbols: Symbols | None) -> Grammar:
    """The grammar without the words that `symbols` lacks, and with state 0 as its start."""
    vocabulary, scorer = grammar.vocabulary, grammar.scorer()
    words, is_listed = np.arange(len(vocabulary)), grammar.words_on_arcs()
    unigram_probs = 10.0 ** scorer.advance(np.full(len(words), scorer.no_history), words)[0]
    usable = usable_words(vocabulary, is_listed, unigram_probs, symbols)
    if grammar.start == 0 and usable[is_listed].all():
        return grammar
    is_kept = usable[grammar.word]
    old_state = _reachable_states(grammar.arrays, is_kept, grammar.start)
    new_state = np.full(len(grammar.backoff_state) + 1, -1, np.int32)  # -1 stays -1
    new_state[old_state] = np.arange(len(old_state))
    sizes = np.diff(grammar.first_arc)[old_state]
    arcs = spans(grammar.first_arc[old_state], sizes)
    first_arc = offsets(is_kept[arcs])[offsets(sizes)].astype(np.int32)
    arcs = arcs[is_kept[arcs]]
    return Grammar(
        vocabulary,
        0,
        first_arc,
        grammar.word[arcs],
        grammar.cost[arcs],
        np.maximum(new_state[grammar.next_state[arcs]], 0),  # a final cost leads nowhere
        new_state[grammar.backoff_state[old_state]],
        grammar.backoff_cost[old_state],
    )


def usable_words(
    vocabulary: Vocabulary, is_listed: Mask, unigram_probs: Floats, symbols: Symbols | None
) -> Mask:
    """Which of a model's listed words may stand on an arc. Those that may not are reported."""
    usable = is_listed.copy()
    if symbols is not None:
        usable &= word_labels(vocabulary, symbols) > 0
        is_skipped = is_listed & ~usable
        is_skipped[[BOS, EOS]] = False
        if is_skipped.any():
            _report_skipped(vocabulary.words, is_skipped, unigram_probs, symbols)
    usable[BOS], usable[EOS] = False, True
    return usable


def _report_skipped(
    words: list[str], is_skipped: Mask, unigram_probs: Floats, symbols: Symbols
) -> None:
    ordinary = slice(EOS + 1, None)
    if words[ordinary] and is_skipped[ordinary].mean() > 0.9:
        folded = {word.casefold() for word in symbols}
        if np.mean([word.casefold() in folded for word in words[ordinary]]) > 0.5:
            raise InputError(
                "the model is in another letter case than words.txt, so hardly a word matches. "
                "Fold the training text to the lexicon's case."
            )
        if is_skipped[ordinary].all():
            raise InputError("words.txt holds none of the model's words. Give the right table.")
    probs = unigram_probs * is_skipped
    likeliest = np.argsort(-probs)[: min(5, is_skipped.sum())]
    log.warning(
        "skipped the n-grams of %d words that words.txt lacks (%s), which hold %.3g%% of the "
        "unigram probability mass.%s",
        is_skipped.sum(),
        " ".join(words[word] for word in likeliest),
        100 * probs.sum(),
        " Train with --vocab words.txt to keep it." if is_skipped[ordinary].any() else "",
    )


class _GrammarScorer(Scorer):
    def __init__(self, grammar: Grammar) -> None:
        self._vocabulary = grammar.vocabulary
        self._arrays = grammar.arrays
        self.start = self.no_history = grammar.start
        while grammar.backoff_state[self.no_history] >= 0:
            self.no_history = int(grammar.backoff_state[self.no_history])

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        state_count = len(self._arrays.backoff_state)
        states, words = checked_queries(states, words, state_count, self._vocabulary)
        log10_probs, following = np.empty(len(words)), np.empty(len(words), np.int64)
        _advance(self._arrays, states, words, log10_probs, following)
        return log10_probs, following


@tight_kernel
def _advance(
    grammar: GrammarArrays, states: Ints, words: Ints, log10_probs: Floats, following: Ints
) -> None:
    """A word that no state lists is all but impossible, and leaves no history."""
    for at in range(len(words)):
        state, arc, backoff_cost = follow(grammar, states[at], words[at])
        log10_prob = -grammar.cost[arc] / LN10 if arc >= 0 else LOG10_PROB_OF_UNLISTED
        log10_probs[at] = log10_prob - backoff_cost / LN10
        following[at] = grammar.next_state[arc] if arc >= 0 else state


@tight_kernel
def _mark(indices: Ints, marks: Mask) -> None:
    """`marks[indices] = True`, which in NumPy would first widen every index."""
    for index in indices:
        marks[index] = True


@kernel
def _count_arcs(trie: Trie, usable: Mask, reached: Mask) -> Ints:
    """Each history's arcs, or 0 if no path reaches it. Only one with arcs becomes a state."""
    arcs = np.zeros(len(trie.first_child) - 1, np.int32)
    for history in range(len(arcs)):
        if reached[history]:
            for node in range(trie.first_child[history], trie.first_child[history + 1]):
                arcs[history] += usable[trie.word[node]]
                if node < len(arcs):
                    reached[node] |= usable[trie.word[node]]
    return arcs


@inline
def _state_for(trie: Trie, log10_backoff: Floats, state_of: Ints, node: int) -> tuple[int, float]:
    """The state that stands for `node`, and the back-offs of the arcless histories on the way."""
    log10_skipped = 0.0
    while node >= len(state_of) or state_of[node] < 0:
        log10_skipped += log10_backoff[node] if node < len(state_of) else 0.0
        node = trie.suffix[node]
    return state_of[node], log10_skipped


@tight_kernel
def _fill_states(
    trie: Trie,
    log10_prob: Floats,
    log10_backoff: Floats,
    usable: Mask,
    state_of: Ints,
    history_of: Ints,
    first: int,
    stop: int,
    out: GrammarArrays,
) -> None:
    """Write the arcs and the back-off arc of each state from `first` to `stop`."""
    for state in range(first, stop):
        history, arc = history_of[state], out.first_arc[state]
        if history != ROOT:
            shorter = trie.suffix[history]
            lower, log10_skipped = _state_for(trie, log10_backoff, state_of, shorter)
            out.backoff_state[state] = lower
            out.backoff_cost[state] = -LN10 * (log10_backoff[history] + log10_skipped)
        for node in range(trie.first_child[history], trie.first_child[history + 1]):
            word = trie.word[node]
            if usable[word]:
                next_state, log10_skipped = _state_for(trie, log10_backoff, state_of, node)
                out.word[arc] = word
                out.next_state[arc] = next_state
                out.cost[arc] = -LN10 * (log10_prob[node] + log10_skipped * (word != EOS))
                arc += 1


@kernel
def _reachable_states(grammar: GrammarArrays, is_kept: Mask, start: int) -> Ints:
    """The states that back-off arcs and kept arcs lead to, breadth first."""
    queue = np.empty(len(grammar.backoff_state), np.int32)
    is_queued = np.zeros(len(queue), np.bool_)
    queue[0], is_queued[start] = start, True
    done, size = 0, 1
    while done < size:
        state = queue[done]
        done += 1
        stop = grammar.first_arc[state + 1]
        for arc in range(grammar.first_arc[state], stop + 1):
            if arc < stop and (not is_kept[arc] or grammar.word[arc] == EOS):
                continue
            following = grammar.next_state[arc] if arc < stop else grammar.backoff_state[state]
            if following >= 0 and not is_queued[following]:
                queue[size], is_queued[following] = following, True
                size += 1
    return queue[:size]
