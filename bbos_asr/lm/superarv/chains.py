"""Back-off chains as users write them, and a factor's chains while they are tuned."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.estimation.chain import ChainCounts, count_chain
from bbos_asr.lm.estimation.discount_tuning import held_out_probs, tune_parameters
from bbos_asr.lm.estimation.smoothing import Parameters
from bbos_asr.lm.mixture import tune_weights
from bbos_asr.lm.superarv.model import Chain
from bbos_asr.lm.vocabulary import BOS
from bbos_asr.parallel import thread_map

WORD_MAPS, TAG_MAPS = "wabc", "tp"
"""A word, and its class in three clusterings; a tag, and its category."""

MAPS = WORD_MAPS + TAG_MAPS
MAX_COLUMNS = 16
_MAX_TOKENS_ON_THREADS = 1 << 22  # counting a chain takes far more memory than its counts

TAG_CHAINS = ("t1 b1 w1 a2 w2 w3", "t1 p2 c1 t2 p3")
WORD_CHAINS = ("b1 w1 w2 w3", "a1 w1 a2 w2", "b0: a2 a1 b2", "c0: c1 w1 c2")


class ChainSpec(NamedTuple):
    columns: Ints  # (columns, 2): a map, and a place in a hypothesis
    depths: list[int]  # how many columns each level keeps
    target_map: int

    def cut(self, known_words: int, order: int) -> ChainSpec:
        """Without the columns that stand further back than `known_words`."""
        is_known = self.columns[:, 1] % (order - 1) < known_words
        depths = sorted({int(is_known[:depth].sum()) for depth in self.depths})
        return ChainSpec(self.columns[is_known], depths, self.target_map)


def parse_chain(chain: str, order: int, *, shorten: bool = False) -> ChainSpec:
    """Read `t1 w1 t2+w2`: the last to be dropped comes first, and `+` drops columns together.

    With `shorten`, columns beyond the order are left out and not refused.
    """
    columns, depths = [], [0]
    target, _, chain = (part.strip() for part in chain.rpartition(":"))
    if not re.fullmatch(f"([{WORD_MAPS}]0)?", target):
        raise InputError(f"a chain cannot predict {target!r}. Write a word's class, as in b0.")
    for level in chain.split():
        for name in level.split("+"):
            if not re.fullmatch(f"[{MAPS}][1-9]", name):
                raise InputError(
                    f"{name!r} is no column. Write one of the letters {MAPS} and how many words "
                    "back it stands, as in t1 or w2."
                )
            letter, lag = name[0], int(name[1])
            if lag < order:
                columns.append((MAPS.index(letter), lag - 1 + (order - 1) * (letter in TAG_MAPS)))
            elif not shorten:
                raise InputError(f"the column {name} needs an order of {lag + 1}. Raise the order.")
        depths.append(len(columns))
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"a chain may have {MAX_COLUMNS} columns. Split it into several.")
    return ChainSpec(
        np.array(columns, np.int32).reshape(-1, 2),
        sorted(set(depths)),
        MAPS.index(target[:1] or "w"),
    )


class TaggedText(NamedTuple):
    """For each token but `<s>`: its word and tag, and the hypothesis before it."""

    word: Ints
    tag: Ints
    history: Ints  # (places, tokens)

    @classmethod
    def of(cls, tokens: Ints, tags: Ints, order: int) -> TaggedText:
        at = np.flatnonzero(tokens != BOS)
        start = np.maximum.accumulate(np.where(tokens == BOS, np.arange(len(tokens)), 0))[at]
        history = np.empty((2, order - 1, len(at)), np.int32)
        for lag in range(order - 1):
            before = np.maximum(at - lag - 1, start)
            history[0, lag], history[1, lag] = tokens[before], tags[before]
        return cls(tokens[at], tags[at], history.reshape(-1, len(at)))


class Smoothing(NamedTuple):
    """What tuning finds for a factor. It suits the counts of a little more text as well."""

    parameters: list[list[Parameters]]
    weights: Floats


class Factor:
    """The chains that predict a tag, or those that predict a word, with their weights."""

    def __init__(
        self, specs: Sequence[ChainSpec], maps: Ints, text: TaggedText, *, predicts_word: bool
    ) -> None:
        self._specs, self._maps, self._predicts_word = specs, maps, predicts_word

        def count(spec: ChainSpec) -> ChainCounts:
            depths = [depth + predicts_word for depth in spec.depths]
            return count_chain(*self._events(spec, text), depths)

        is_small = len(text.word) <= _MAX_TOKENS_ON_THREADS
        self._counts = list(thread_map(count, specs) if is_small else map(count, specs))
        self._parameters = [counts.parameters for counts in self._counts]
        self._weights = np.full(len(specs), 1 / len(specs))

    @property
    def smoothing(self) -> Smoothing:
        return Smoothing(self._parameters, self._weights)

    @smoothing.setter
    def smoothing(self, tuned: Smoothing) -> None:
        self._parameters, self._weights = tuned

    def _events(self, spec: ChainSpec, text: TaggedText) -> tuple[list[Ints], Ints]:
        columns = [self._maps[map_][text.history[place]] for map_, place in spec.columns]
        if self._predicts_word:
            return [text.tag, *columns], self._maps[spec.target_map][text.word]
        return columns, text.tag

    def tune(self, dev: TaggedText, bases: Sequence[Floats], shares: Sequence[Floats]) -> None:
        """Fit each chain's smoothing, given the others, and then the weights.

        `bases` and `shares` are as in `Targets`, for each chain and token.
        """
        statistics = [
            counts.held_out(*self._events(spec, dev))
            for spec, counts in zip(self._specs, self._counts, strict=True)
        ]

        def chain_probs(index: int) -> Floats:
            own = held_out_probs(statistics[index], bases[index], self._parameters[index])
            return own * shares[index]

        probs = np.array(list(map(chain_probs, range(len(self._specs)))))
        for index, weight in enumerate(self._weights):
            probs[index] = 0
            others = np.einsum("k,kn->n", self._weights, probs)
            self._parameters[index] = tune_parameters(
                statistics[index],
                bases[index],
                self._parameters[index],
                denominators=True,
                others=others / (max(weight, 1e-3) * shares[index]),
            )
            probs[index] = chain_probs(index)
        self._weights = tune_weights(probs)

    def chains(self) -> list[Chain]:
        parts = zip(self._specs, self._counts, self._parameters, self._weights, strict=True)
        return [
            Chain(spec.columns, spec.target_map, counts.smoothed(values), float(weight))
            for spec, counts, values, weight in parts
        ]
