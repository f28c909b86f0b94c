"""A back-off n-gram model: what an ARPA file holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bbos_asr.arrays.sorting import rank_pairs
from bbos_asr.kernel import Floats, Ints, inline, tight_kernel
from bbos_asr.lm.fields import Fields, array_field, check, check_offsets, check_range
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LN10, LanguageModel, Scorer, checked_queries
from bbos_asr.lm.ngram.trie import MAX_ORDER, ROOT, Trie, find_child, find_children, longest_ngrams
from bbos_asr.lm.vocabulary import BOS, UNK, Vocabulary
from bbos_asr.parallel import for_ranges

# From a history to a word: the n-gram and its probability, or -1 and the history's back-off weight.
_STEP = np.dtype([("node", np.int32), ("log10_weight", np.float32)])


@dataclass(eq=False, repr=False)
class NgramModel(LanguageModel):
    """P(w | h) is the n-gram's own where it is listed, and else backoff(h) × P(w | shorter h)."""

    vocabulary: Vocabulary
    trie: Trie
    log10_prob: Floats  # float32, per node
    log10_backoff: Floats  # float32, per history
    listed_nodes: Ints | None = None
    """If an ARPA file lacked some histories' lines: the nodes that it had, in its sequence."""

    has_few_states = True
    tokens_per_batch = 1 << 20

    def __post_init__(self) -> None:
        self.history_words = self.order - 1

    @property
    def order(self) -> int:
        return self.trie.order

    @property
    def is_closed(self) -> bool:
        """Whether the model has no unknown word, as some toolkits' have not."""
        trie, node = self.trie, 1 + UNK
        if self.log10_prob[node] > IMPOSSIBLE_LOG10_PROB:
            return False
        return self.order == 1 or not (
            self.log10_backoff[node]
            or trie.first_child[node] < trie.first_child[node + 1]
            or UNK in trie.word[trie.first_node[2] :]
        )

    @property
    def ngram_counts(self) -> list[int]:
        """The number of n-grams of each order."""
        counts = np.diff(self.trie.first_node)[1:].tolist()
        return [counts[0] - self.is_closed, *counts[1:]]

    def __repr__(self) -> str:
        return f"NgramModel(ngram_counts={self.ngram_counts})"

    def scorer(self) -> Scorer:
        return _NgramScorer(self)

    def score_batch(self, tokens: Ints) -> Floats:
        """One pass for each order, so that no search waits for the one before it."""
        starts, nodes = np.flatnonzero(tokens == BOS), tokens + np.int32(1)
        log10_probs = self.log10_prob.take(nodes).astype(np.float64)
        for _ in range(self.order - 1):
            histories = np.roll(nodes, 1)
            histories[starts] = -1
            # Sorted, the searches repeat none and walk through the model's memory in order.
            distinct = rank_pairs(histories, tokens)
            found = find_children(self.trie, distinct.major, distinct.minor)
            steps = np.empty(len(found) + 1, _STEP)
            _describe_steps(self.log10_prob, self.log10_backoff, distinct.major, found, steps)
            _lengthen(steps, distinct.rank, nodes, log10_probs)
        log10_probs[starts] = 0.0
        return log10_probs

    def unigram_log10_probs(self, words: Ints) -> Floats:
        return self.log10_prob[1 + words].astype(np.float64)

    def seen_ngrams(self, order: int) -> list[Ints]:
        return [self.trie.rows(length) for length in range(2, min(order, self.order) + 1)]

    def to_fields(self) -> Fields:
        return {
            "vocabulary": self.vocabulary,
            **self.trie._asdict(),
            "log10_prob": self.log10_prob,
            "log10_backoff": self.log10_backoff,
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> NgramModel:
        words = len(fields["vocabulary"].words)
        first_node = array_field(fields, "first_node", np.int64)
        check(3 <= len(first_node) <= MAX_ORDER + 2, "order")
        histories, size = first_node[-2:]
        check_offsets(first_node, 0, size, "orders")
        check(first_node[1] == 1 and first_node[2] == 1 + words, "unigram count")
        trie = Trie(
            array_field(fields, "first_child", np.int32, histories + 1),
            array_field(fields, "word", np.int32, size),
            array_field(fields, "suffix", np.int32, size),
            first_node,
        )
        check_offsets(trie.first_child, 1, size, "children")
        check((trie.first_child[first_node[:-1]] == first_node[1:]).all(), "children")
        check_range(trie.word, 0, words, "words")
        check((trie.word[1 : 1 + words] == np.arange(words)).all(), "unigrams")
        for order in range(trie.order + 1):
            first, stop = trie.nodes_of(order)
            check_range(trie.suffix[first:stop], int(order > 1), max(first, 1), "suffixes")
        return cls(
            fields["vocabulary"],
            trie,
            array_field(fields, "log10_prob", np.float32, size),
            array_field(fields, "log10_backoff", np.float32, histories),
        )


def from_log10(values: Floats) -> Floats:
    out = np.empty_like(values)

    def convert(first: int, stop: int) -> None:
        piece = out[first:stop]
        np.exp(np.multiply(values[first:stop], np.float32(LN10), out=piece), out=piece)

    for_ranges(convert, 0, len(values))
    return out


class _NgramScorer(Scorer):
    """A state is the longest history that makes a difference to what follows."""

    def __init__(self, model: NgramModel) -> None:
        self._model = model
        self.start = 1 + BOS if model.order > 1 else ROOT
        self.no_history = ROOT

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        model = self._model
        states, words = checked_queries(states, words, model.trie.histories, model.vocabulary)
        nodes = longest_ngrams(model.trie, states.astype(np.int32), words)
        log10_probs, following = np.empty(len(words)), np.empty(len(words), np.int64)
        _advance(
            model.trie, model.log10_prob, model.log10_backoff, states, nodes, log10_probs, following
        )
        return log10_probs, following


@inline
def back_off(trie: Trie, log10_backoff: Floats, history: int, word: int) -> tuple[int, float]:
    """The longest n-gram that predicts `word` after `history`, and the back-offs paid for it."""
    paid = 0.0
    while True:
        node = find_child(trie, history, word)
        if node >= 0:
            return node, paid
        paid += log10_backoff[history]
        history = trie.suffix[history]


@tight_kernel
def _advance(
    trie: Trie,
    log10_prob: Floats,
    log10_backoff: Floats,
    states: Ints,
    nodes: Ints,
    log10_probs: Floats,
    following: Ints,
) -> None:
    for at, node in enumerate(nodes):
        history, paid = states[at], 0.0
        while node < trie.first_child[history]:  # the n-gram is shorter than this history's
            paid += log10_backoff[history]
            history = trie.suffix[history]
        log10_probs[at] = paid + log10_prob[node]
        while node >= len(log10_backoff) or (
            trie.first_child[node] == trie.first_child[node + 1] and log10_backoff[node] == 0
        ):
            node = trie.suffix[node]
        following[at] = node


@tight_kernel
def _describe_steps(
    log10_prob: Floats, log10_backoff: Floats, histories: Ints, nodes: Ints, steps: NDArray[Any]
) -> None:
    """Fill in a step for each history and node. The last is for tokens without a history."""
    for at, node in enumerate(nodes):
        own, backoff = log10_prob[max(node, 0)], log10_backoff[histories[at]]
        steps[at]["node"] = node
        steps[at]["log10_weight"] = own if node >= 0 else backoff
    steps[-1]["node"] = -1
    steps[-1]["log10_weight"] = 0.0


@tight_kernel
def _lengthen(steps: NDArray[Any], step_of_token: Ints, nodes: Ints, log10_probs: Floats) -> None:
    """Take the longer n-gram's probability where there is one, and else pay for backing off."""
    for at in range(len(nodes)):
        step = steps[step_of_token[at]]
        nodes[at] = step["node"]
        log10_probs[at] = step["log10_weight"] + log10_probs[at] * (step["node"] < 0)
