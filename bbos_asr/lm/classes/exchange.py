"""Word classes from the exchange algorithm (Kneser and Ney 1993)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import count_pairs, group_starts
from bbos_asr.kernel import Floats, Ints, inline, tight_kernel
from bbos_asr.lm.corpus import Corpus
from bbos_asr.lm.vocabulary import BOS, RESERVED

_X_LOG_X = (np.arange(1 << 16) * np.log(np.arange(1 << 16).clip(1))).astype(np.float64)


class Neighbours(NamedTuple):
    """For each word, the words on one side of it and how often each stands there."""

    first: Ints
    word: Ints
    times: Ints


def neighbours(corpus: Corpus) -> tuple[Neighbours, Neighbours]:
    """Each word's followers, and its predecessors."""
    left, right = corpus.tokens[:-1], np.where(corpus.tokens[1:] == BOS, -1, corpus.tokens[1:])
    sides = (count_pairs(left, right), count_pairs(right, left))
    followers, predecessors = (
        Neighbours(group_starts(own, 0, len(corpus.vocabulary) + 1, 0), other, count)
        for own, other, count in sides
    )
    return followers, predecessors


def exchange_classes(
    sides: tuple[Neighbours, Neighbours], classes: int, seed: int = 0, rounds: int = 4
) -> Ints:
    """Move each word to the class that makes a class bigram model likeliest, commonest words first.

    The reserved words keep classes of their own. Each seed starts from another random partition.
    """
    followers = sides[0]
    words = len(followers.first) - 1
    owner = np.arange(words).repeat(np.diff(followers.first))
    counts = np.bincount(owner, followers.times, words).astype(np.int64)
    movable = len(RESERVED) + np.argsort(-counts[len(RESERVED) :], kind="stable")
    classes = len(RESERVED) + max(min(classes, len(movable)), 1)
    class_of = np.arange(words, dtype=np.int32)
    class_of[movable] = np.random.default_rng(seed).integers(len(RESERVED), classes, len(movable))
    pair = class_of[owner].astype(np.int64) * classes + class_of[followers.word]
    forward = np.bincount(pair, followers.times, classes**2).astype(np.int32).reshape(classes, -1)
    state = _Clustering(
        class_of=class_of,
        class_count=np.bincount(class_of, counts, classes).astype(np.int64),
        pairs=np.array([forward.T, forward]),
        beside=np.zeros((2, classes), np.int32),
        touched=np.zeros((2, classes), np.int32),
        gain=np.zeros(classes),
    )
    for _ in range(rounds):
        _exchange(sides, counts, movable, state)
    return class_of


class _Clustering(NamedTuple):
    class_of: Ints
    class_count: Ints
    pairs: Ints  # [side, the neighbour's class, own class]
    beside: Ints  # [side, class]: how often the word being moved has that neighbour
    touched: Ints  # [side]: the classes with a count in `beside`
    gain: Floats


@inline
def _x_log_x(count: int) -> float:
    return _X_LOG_X[np.uint32(count)] if count < len(_X_LOG_X) else count * np.log(count)


@inline
def _gather(side: Neighbours, word: int, state: _Clustering, index: int) -> tuple[int, int]:
    """Sum the neighbours by class. Returns the classes touched, and the count beside itself."""
    touched = beside_itself = 0
    for at in range(side.first[word], side.first[word + 1]):
        other = state.class_of[side.word[at]]
        if side.word[at] == word:
            beside_itself = side.times[at]
            continue
        if state.beside[index, other] == 0:
            state.touched[index, touched] = other
            touched += 1
        state.beside[index, other] += side.times[at]
    return touched, beside_itself


@inline
def _shift(state: _Clustering, touched: tuple[int, int], own: int, itself: int, sign: int) -> None:
    """Add the gathered word's pairs to class `own`, or with a `sign` of -1 take them out."""
    for side in range(2):
        state.pairs[side, own, own] += sign * itself
        for other in state.touched[side, : touched[side]]:
            state.pairs[side, other, own] += sign * state.beside[side, other]
            state.pairs[1 - side, own, other] += sign * state.beside[side, other]


@tight_kernel
def _exchange(
    sides: tuple[Neighbours, Neighbours], counts: Ints, words: Ints, state: _Clustering
) -> None:
    """One round: take each word out of its class, and put it where the likelihood gains most."""
    for word in words:
        after, itself = _gather(sides[0], word, state, 0)
        touched = (after, _gather(sides[1], word, state, 1)[0])
        best = state.class_of[word]
        _shift(state, touched, best, itself, -1)
        state.class_count[best] -= counts[word]
        for own, total in enumerate(state.class_count):
            state.gain[own] = 2 * (_x_log_x(total) - _x_log_x(total + counts[word]))
            # Pairs within the class gain from both sides at once, which the loop below misses.
            within, right, left = (
                state.pairs[0, own, own],
                state.beside[0, own],
                state.beside[1, own],
            )
            if itself or (right and left):
                state.gain[own] += _x_log_x(within + right + left + itself) + _x_log_x(within)
                state.gain[own] -= _x_log_x(within + right) + _x_log_x(within + left)
        for side in range(2):
            for other in state.touched[side, : touched[side]]:
                added = state.beside[side, other]
                for own, count in enumerate(state.pairs[side, other]):
                    state.gain[own] += _x_log_x(count + added) - _x_log_x(count)
        for own in range(len(RESERVED), len(state.gain)):
            if state.gain[own] > state.gain[best] + 1e-9:
                best = own
        _shift(state, touched, best, itself, 1)
        state.class_count[best] += counts[word]
        state.class_of[word] = best
        for side in range(2):
            for other in state.touched[side, : touched[side]]:
                state.beside[side, other] = 0
