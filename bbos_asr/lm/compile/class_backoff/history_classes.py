"""Classes of words after which a model expects much the same."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.compile.asking import log10_probs_after
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.model import from_log10
from bbos_asr.lm.vocabulary import BOS, EOS

NO_CLASS = -1

_PROBES = 160  # next words on which two words are compared
_K_MEANS_ROUNDS = 12


class HistoryClasses(NamedTuple):
    of_word: Ints  # `<s>` and `</s>` have `NO_CLASS`
    examples: Ints  # a row for each class: members that on average behave as the class does


def history_classes(
    model: LanguageModel, unigram_probs: Floats, classes: int, examples: int
) -> HistoryClasses:
    """Cluster the words by k-means. It needs no text, and nothing but the model's scores."""
    words = np.delete(np.arange(len(unigram_probs), dtype=np.int32), [BOS, EOS])
    points = _profiles(model, words, unigram_probs)
    # Common words have states of their own, so classes lean towards the rarer ones.
    weight = np.sqrt(unigram_probs[words].clip(1e-12), dtype=np.float64)
    cluster = _k_means(points, weight, classes)
    of_word = np.full(len(unigram_probs), NO_CLASS, np.int32)
    of_word[words] = cluster
    members = (cluster == each for each in range(cluster.max() + 1))
    rows = [words[own][_typical(points[own], weight[own], examples)] for own in members]
    return HistoryClasses(of_word, np.array(rows))


def _profiles(model: LanguageModel, words: Ints, unigram_probs: Floats) -> Floats:
    """A point for each word. Their distances are Hellinger's, between what follows the words.

    That is estimated on a systematic sample of next words, which holds all the commonest.
    """
    by_frequency = np.argsort(-unigram_probs, kind="stable").astype(np.int32)
    damped = unigram_probs[by_frequency].astype(np.float64) ** 0.75
    chance = np.minimum(damped * (_PROBES / damped.sum()), 1.0)
    is_drawn = np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0) > 0
    probes = by_frequency[is_drawn]
    sizes, asked = np.full(len(words), len(probes)), np.tile(probes, len(words))
    log10_probs = log10_probs_after(model, words[:, None], sizes, asked, "Comparing words")
    points = from_log10(log10_probs).reshape(len(words), len(probes))
    points /= chance[is_drawn]
    points /= points.sum(axis=1, keepdims=True).clip(1e-30)
    return np.sqrt(points, out=points)


def _k_means(points: Floats, weight: Floats, count: int) -> Ints:
    """Each point's cluster, of at most `count`, numbered without gaps."""
    centres = _spread_out_points(points, weight, count)
    for _ in range(_K_MEANS_ROUNDS):
        closeness = 2 * points @ centres.T - (centres**2).sum(axis=1)
        cluster = np.unique(closeness.argmax(axis=1), return_inverse=True)[1]
        members = [cluster == each for each in range(cluster.max() + 1)]
        centres = np.array([_mean(points[own], weight[own]) for own in members])
    return cluster


def _spread_out_points(points: Floats, weight: Floats, count: int) -> Floats:
    """The start of k-means++: points far from those drawn so far are likelier to be drawn."""
    draw = np.random.default_rng(0)
    squared_distance = np.ones(len(points))
    drawn: list[Floats] = []
    while len(drawn) < count and squared_distance.max() > 1e-6:
        odds = weight * squared_distance
        drawn.append(points[draw.choice(len(points), p=odds / odds.sum())])
        squared_distance = np.minimum(squared_distance, ((points - drawn[-1]) ** 2).sum(axis=1))
    return np.array(drawn)


def _mean(points: Floats, weight: Floats) -> Floats:
    return (weight / weight.sum()).astype(np.float32) @ points


def _typical(points: Floats, weight: Floats, count: int) -> list[int]:
    """`count` points, each chosen to bring their mean nearest to the mean of all (herding)."""
    mean = _mean(points, weight)
    chosen: list[int] = []
    for _ in range(count):
        lacking = (len(chosen) + 1) * mean - points[chosen].sum(axis=0)
        chosen.append(int(((points - lacking) ** 2).sum(axis=1).argmin()))
    return chosen
