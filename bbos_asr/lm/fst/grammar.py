"""A back-off model as an automaton with failure arcs: Kaldi's G, in arrays."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import search
from bbos_asr.errors import InputError
from bbos_asr.io.symbols import Symbols
from bbos_asr.kernel import Floats, Ints, Mask, inline, kernel, tight_kernel
from bbos_asr.lm.model import LN10, LOG10_PROB_OF_UNLISTED, LanguageModel, Scorer, checked_queries
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.trie import ROOT, Trie
from bbos_asr.lm.vocabulary import BOS, EOS, KALDI_UNK, UNK, Vocabulary, is_graph_symbol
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


def word_labels(vocabulary: Vocabulary, symbols: Symbols) -> Ints:
    """Each word's label, or -1 if it has none or cannot stand on an arc."""
    labels = np.array(
        [-1 if is_graph_symbol(word) else symbols.get(word, -1) for word in vocabulary.words],
        np.int32,
    )
    for spelling in ("<unk>", KALDI_UNK):
        if labels[UNK] < 0 and vocabulary.index[spelling] == UNK:
            labels[UNK] = symbols.get(spelling, -1)
    labels[labels == 0] = labels[BOS] = labels[EOS] = -1
    return labels


def to_grammar(model: NgramModel, symbols: Symbols | None = None) -> Grammar:
    """The automaton that `arpa2fst` builds, with state 0 as its start.

    As there, n-grams with a word outside `symbols` are skipped, and nothing is renormalised.
    """
    trie = model.trie
    usable = np.ones(len(model.vocabulary), np.bool_)
    if symbols is not None:
        usable = word_labels(model.vocabulary, symbols) > 0
        _report_skipped(model, usable, symbols)
    usable[UNK] &= not model.is_closed
    usable[BOS], usable[EOS] = False, True
    start = model.scorer().start
    arcs = _count_arcs(trie, usable, start)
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

    def fill(first: int, stop: int) -> None:
        _fill_states(
            trie,
            model.log10_prob,
            model.log10_backoff,
            usable,
            state_of,
            history_of,
            first,
            stop,
            out,
        )

    for_ranges(fill, 0, states, step=1 << 15)
    return Grammar(model.vocabulary, 0, *out)


def _report_skipped(model: NgramModel, usable: Mask, symbols: Symbols) -> None:
    words = model.vocabulary.words
    is_skipped = ~usable
    is_skipped[[BOS, EOS]] = False
    is_skipped[UNK] &= not model.is_closed
    if not is_skipped.any():
        return
    if len(words) > EOS + 1 and usable[EOS + 1 :].mean() < 0.1:
        folded = {word.casefold() for word in symbols}
        if np.mean([word.casefold() in folded for word in words[EOS + 1 :]]) > 0.5:
            raise InputError(
                "the model is in another letter case than words.txt, so hardly a word matches. "
                "Fold the training text to the lexicon's case."
            )
        if not usable[EOS + 1 :].any():
            raise InputError("words.txt holds none of the model's words. Give the right table.")
    probs = 10.0 ** model.log10_prob[1 : 1 + len(words)].astype(np.float64) * is_skipped
    likeliest = np.argsort(-probs)[: min(5, is_skipped.sum())]
    log.warning(
        "skipped the n-grams of %d words that words.txt lacks (%s), which hold %.3g%% of the "
        "unigram probability mass.%s",
        *(is_skipped.sum(), " ".join(words[word] for word in likeliest), 100 * probs.sum()),
        " Train with --vocab words.txt to keep it." * bool(is_skipped[EOS + 1 :].any()),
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


@kernel
def _count_arcs(trie: Trie, usable: Mask, start: int) -> Ints:
    """Each history's arcs, or 0 if no path reaches it. Only one with arcs becomes a state."""
    arcs = np.zeros(len(trie.first_child) - 1, np.int32)
    reached = np.zeros(len(arcs), np.bool_)
    reached[ROOT] = reached[start] = True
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


def kaldi_symbols(vocabulary: Vocabulary) -> Symbols:
    """The table that Kaldi's `prepare_lang.sh` would give these words."""
    markers = [vocabulary.words[BOS], vocabulary.words[EOS]]
    words = sorted(w for w in vocabulary.words if w not in markers and not is_graph_symbol(w))
    return {word: label for label, word in enumerate(["<eps>", *words, "#0", *markers])}
