"""A back-off model as an automaton with failure arcs: Kaldi's G, in arrays."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, Mask, inline, tight_kernel
from bbos_asr.lm.model import LOG10_PROB_OF_UNLISTED, LanguageModel, Scorer, checked_queries
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.trie import ROOT, Trie
from bbos_asr.lm.sorting import search
from bbos_asr.lm.symbols import Symbols
from bbos_asr.lm.vocabulary import BOS, EOS, KALDI_UNK, UNK, Vocabulary, is_graph_symbol

log = logging.getLogger(__name__)

LN10 = float(np.log(10))


class _Arrays(NamedTuple):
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

    def scorer(self) -> Scorer:
        return _GrammarScorer(self)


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
    state_of = np.full(trie.histories, -1, np.int32)
    states = _number_states(trie, usable, start, np.zeros(trie.histories, np.bool_), state_of)
    history_of = np.empty(states, np.int32)
    history_of[state_of[state_of >= 0]] = np.flatnonzero(state_of >= 0)
    most = len(trie.word)
    out = _Arrays(
        np.empty(states + 1, np.int32),
        np.empty(most, np.int32),
        np.empty(most, np.float32),
        np.empty(most, np.int32),
        np.full(states, -1, np.int32),
        np.zeros(states, np.float32),
    )
    arcs = _fill(trie, model.log10_prob, model.log10_backoff, usable, state_of, history_of, out)
    out = out._replace(word=out.word[:arcs], cost=out.cost[:arcs], next_state=out.next_state[:arcs])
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
        "unigram probability mass. Train with --vocab words.txt to lose none.",
        *(is_skipped.sum(), " ".join(words[word] for word in likeliest), 100 * probs.sum()),
    )


class _GrammarScorer(Scorer):
    def __init__(self, grammar: Grammar) -> None:
        self._vocabulary = grammar.vocabulary
        self._arrays = _Arrays(*(getattr(grammar, name) for name in _Arrays._fields))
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
def _advance(g: _Arrays, states: Ints, words: Ints, log10_probs: Floats, following: Ints) -> None:
    for at in range(len(words)):
        state, cost = states[at], 0.0
        while True:
            arc = search(g.word, g.first_arc[state], g.first_arc[state + 1], words[at])
            if arc >= 0 or g.backoff_state[state] < 0:
                break
            cost += g.backoff_cost[state]
            state = g.backoff_state[state]
        own = -g.cost[arc] / LN10 if arc >= 0 else LOG10_PROB_OF_UNLISTED
        log10_probs[at] = own - cost / LN10
        following[at] = g.next_state[arc] if arc >= 0 else state


@tight_kernel
def _number_states(trie: Trie, usable: Mask, start: int, reached: Mask, state_of: Ints) -> int:
    """A history becomes a state if it can be reached and has an arc of its own."""
    reached[ROOT] = reached[start] = True
    state_of[start], states = 0, 1
    for history in range(len(state_of)):
        if reached[history]:
            has_arc = history == ROOT
            for node in range(trie.first_child[history], trie.first_child[history + 1]):
                if usable[trie.word[node]]:
                    has_arc = True
                    if node >= len(state_of):
                        break
                    reached[node] = True
            if has_arc and history != start:
                state_of[history] = states
                states += 1
    return states


@inline
def _landing(trie: Trie, log10_backoff: Floats, state_of: Ints, node: int) -> tuple[int, float]:
    """The state that stands for `node`, and the back-offs of the arcless histories on the way."""
    paid = 0.0
    while node >= len(state_of) or state_of[node] < 0:
        paid += log10_backoff[node] if node < len(state_of) else 0.0
        node = trie.suffix[node]
    return state_of[node], paid


@tight_kernel
def _fill(
    trie: Trie,
    log10_prob: Floats,
    log10_backoff: Floats,
    usable: Mask,
    state_of: Ints,
    history_of: Ints,
    out: _Arrays,
) -> int:
    arc = 0
    for state, history in enumerate(history_of):
        out.first_arc[state] = arc
        if history != ROOT:
            out.backoff_state[state], paid = _landing(
                trie, log10_backoff, state_of, trie.suffix[history]
            )
            out.backoff_cost[state] = -LN10 * (log10_backoff[history] + paid)
        for node in range(trie.first_child[history], trie.first_child[history + 1]):
            word = trie.word[node]
            if usable[word]:
                out.next_state[arc], paid = _landing(trie, log10_backoff, state_of, node)
                out.word[arc], out.cost[arc] = (
                    word,
                    -LN10 * (log10_prob[node] + paid * (word != EOS)),
                )
                arc += 1
    out.first_arc[len(history_of)] = arc
    return arc
