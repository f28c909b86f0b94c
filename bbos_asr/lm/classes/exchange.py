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
        class_of,
        np.bincount(class_of, counts, classes).astype(np.int64),
        np.array([forward.T, forward]),
        np.zeros((2, classes), np.int32),
        np.zeros((2, classes), np.int32),
        np.zeros(classes),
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
def _gather(side: Neighbours, word: int, s: _Clustering, index: int) -> tuple[int, int]:
    """Sum the neighbours by class. Returns the classes touched, and the count beside itself."""
    touched = beside_itself = 0
    for at in range(side.first[word], side.first[word + 1]):
        other = s.class_of[side.word[at]]
        if side.word[at] == word:
            beside_itself = side.times[at]
            continue
        if s.beside[index, other] == 0:
            s.touched[index, touched] = other
            touched += 1
        s.beside[index, other] += side.times[at]
    return touched, beside_itself


@inline
def _shift(s: _Clustering, touched: tuple[int, int], own: int, itself: int, sign: int) -> None:
    for side in range(2):
        s.pairs[side, own, own] += sign * itself
        for other in s.touched[side, : touched[side]]:
            s.pairs[side, other, own] += sign * s.beside[side, other]
            s.pairs[1 - side, own, other] += sign * s.beside[side, other]


@tight_kernel
def _exchange(
    sides: tuple[Neighbours, Neighbours], counts: Ints, words: Ints, s: _Clustering
) -> None:
    for word in words:
        after, itself = _gather(sides[0], word, s, 0)
        touched = (after, _gather(sides[1], word, s, 1)[0])
        best = s.class_of[word]
        _shift(s, touched, best, itself, -1)
        s.class_count[best] -= counts[word]
        for own, total in enumerate(s.class_count):
            s.gain[own] = 2 * (_x_log_x(total) - _x_log_x(total + counts[word]))
            # Pairs within the class gain from both sides at once, which the loop below misses.
            within, right, left = s.pairs[0, own, own], s.beside[0, own], s.beside[1, own]
            if itself or (right and left):
                s.gain[own] += _x_log_x(within + right + left + itself) + _x_log_x(within)
                s.gain[own] -= _x_log_x(within + right) + _x_log_x(within + left)
        for side in range(2):
            for other in s.touched[side, : touched[side]]:
                added = s.beside[side, other]
                for own, count in enumerate(s.pairs[side, other]):
                    s.gain[own] += _x_log_x(count + added) - _x_log_x(count)
        for own in range(len(RESERVED), len(s.gain)):
            if s.gain[own] > s.gain[best] + 1e-9:
                best = own
        _shift(s, touched, best, itself, 1)
        s.class_count[best] += counts[word]
        s.class_of[word] = best
        for side in range(2):
            for other in s.touched[side, : touched[side]]:
                s.beside[side, other] = 0
