"""Linear interpolation of any models, exact at query time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.corpus import Corpus, Text, read_on
from bbos_asr.lm.fields import Fields, check
from bbos_asr.lm.memorised import unseen_by
from bbos_asr.lm.model import LanguageModel, RowScorer, Scorer, checked_queries
from bbos_asr.lm.vocabulary import BOS, RESERVED, UNK, UNKNOWN_SPELLINGS, Vocabulary

Optimiser = Literal["em", "powell"]


class Mixture(LanguageModel):
    """P(w | h) = Σ weight × P_component(w | h), over all of the components' words.

    A component gives each word that it lacks a small share of its unknown word's probability, and
    the unknown word keeps the rest, so it still sums to one. The share is one in the number of
    the mixture's words, which leaves an added word to the weight of the model that adds it.
    """

    def __init__(
        self,
        components: Sequence[LanguageModel],
        weights: Sequence[float] | Floats,
        share_evenly: bool = False,
    ) -> None:
        """With `share_evenly`, as in store version 1, the unknown word keeps one equal share."""
        self.components = list(components)
        given = np.array(weights, np.float64)
        if given.shape != (len(self.components),):
            raise InputError(f"there are {len(self.components)} models, so give as many weights.")
        if not np.isfinite(given).all() or given.min(initial=0) < 0 or given.sum() <= 0:
            raise InputError("mixture weights may not be negative, nor all zero.")
        self.weights: Floats = given / given.sum()
        self.vocabulary = _all_words([component.vocabulary for component in self.components])
        lengths = [component.history_words for component in self.components]
        self.history_words = None if None in lengths else max(filter(None, lengths), default=0)
        self.has_few_states = all(component.has_few_states for component in self.components)
        self.tokens_per_batch = min(component.tokens_per_batch for component in self.components)
        self._own_ids = [self._ids_in(component.vocabulary) for component in self.components]
        self._shares_evenly = share_evenly
        lacking = np.array([np.count_nonzero(ids[1:] == UNK) for ids in self._own_ids])
        share = 1 / np.where(share_evenly, lacking + 1, len(self.vocabulary))
        self._log10_shares_of_lacked = np.log10(share)
        self._log10_shares_of_unknown = np.log10(1 - lacking * share)

    def _ids_in(self, vocabulary: Vocabulary) -> Ints:
        if vocabulary == self.vocabulary:
            return np.arange(len(vocabulary), dtype=np.int32)
        return vocabulary.ids(self.vocabulary.words)

    def for_component(self, index: int, words: Ints) -> tuple[Ints, Floats]:
        """The component's ids for `words`, and each one's log10 share of its probability."""
        own = self._own_ids[index][words]
        log10_shares = (own == UNK) * self._log10_shares_of_lacked[index]
        log10_shares[words == UNK] = self._log10_shares_of_unknown[index]
        return own, log10_shares

    def component_log10_probs(self, tokens: Ints) -> Floats:
        """`log10_probs` under each component, on the mixture's vocabulary: (components, tokens)."""
        rows = np.empty((len(self.components), len(tokens)))
        for index, component in enumerate(self.components):
            own, log10_share = self.for_component(index, tokens)
            rows[index] = component.log10_probs(own) + log10_share
        return rows

    def score_batch(self, tokens: Ints) -> Floats:
        return interpolate(self.component_log10_probs(tokens), self.weights) * (tokens != BOS)

    def scorer(self) -> Scorer:
        return _MixtureScorer(self)

    def seen_ngrams(self, order: int) -> list[Ints]:
        return [
            new_ids[rows]
            for component in self.components
            for new_ids in [self.vocabulary.ids(component.vocabulary.words)]
            for rows in component.seen_ngrams(order)
        ]

    def to_fields(self) -> Fields:
        return {
            "components": self.components,
            "weights": self.weights.tolist(),
            "share_evenly": self._shares_evenly,
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Mixture:
        check(all(isinstance(part, LanguageModel) for part in fields["components"]), "components")
        return cls(fields["components"], fields["weights"], bool(fields.get("share_evenly", True)))


def mix(
    models: Sequence[LanguageModel],
    weights: Sequence[float] | None = None,
    dev: Text | None = None,
    optimiser: Optimiser = "em",
) -> Mixture:
    """Mix models with the given `weights`, or with those that fit the `dev` text best.

    Sentences of `dev` that a model was trained on do not count.
    """
    if (weights is None) == (dev is None):
        raise InputError("give either the weights or a dev text to tune them on.")
    mixture = Mixture(models, np.ones(len(models)) if weights is None else weights)
    if dev is not None:
        held_out = unseen_by(models, read_on(dev, mixture.vocabulary))
        _tune(mixture, held_out, optimiser)
    return mixture


def tuned_mixture(
    models: Sequence[LanguageModel], held_out: Corpus, optimiser: Optimiser = "em"
) -> Mixture:
    """`mix` for a trainer, which has held the text out of these models itself."""
    mixture = Mixture(models, np.ones(len(models)))
    _tune(mixture, held_out.on(mixture.vocabulary), optimiser)
    return mixture


def _tune(mixture: Mixture, held_out: Corpus, optimiser: Optimiser) -> None:
    log10_probs = mixture.component_log10_probs(held_out.tokens)[:, held_out.is_target]
    mixture.weights = tune_weights(10.0**log10_probs, optimiser)


def interpolate(log10_probs: Floats, weights: Floats) -> Floats:
    """log10 Σ weight × probability, down each column."""
    probs = np.exp(log10_probs * np.log(10))
    return np.log10(np.maximum(np.einsum("k,kn->n", weights, probs), 1e-300))


def tune_weights(probs: Floats, optimiser: Optimiser = "em") -> Floats:
    """The weights that maximise the likelihood of `probs`: (components, tokens)."""
    probs = np.maximum(probs, 1e-300)
    # A word that no component can predict says nothing of the weights.
    probs = probs[:, probs.max(axis=0) > 1e-90]
    return _powell(probs) if optimiser == "powell" else _expectation_maximisation(probs)


def _expectation_maximisation(probs: Floats) -> Floats:
    weights = np.full(len(probs), 1 / len(probs))
    for _ in range(2000):
        gain = probs @ (1 / (weights @ probs)) / probs.shape[1]
        weights = weights * gain
        if gain.max() < 1 + 1e-5:  # log(gain) bounds the log likelihood still to be had, per token
            break
    return weights / weights.sum()


def _powell(probs: Floats) -> Floats:
    from scipy.optimize import minimize

    def weights_of(roots: Floats) -> Floats:
        squares = np.append(1.0, roots) ** 2  # any point gives weights that sum to one
        return squares / squares.sum()

    if len(probs) == 1:
        return np.ones(1)
    found = minimize(
        lambda roots: -np.log(weights_of(roots) @ probs).mean(),
        np.ones(len(probs) - 1),
        method="Powell",
        options={"xtol": 1e-2, "ftol": 1e-7},
    )
    return weights_of(found.x)


def _all_words(vocabularies: list[Vocabulary]) -> Vocabulary:
    first = vocabularies[0]
    if all(vocabulary == first for vocabulary in vocabularies):
        return first
    # Models may spell the unknown word differently, and that adds no word.
    known = [word for vocabulary in vocabularies for word in vocabulary.words[1:]]
    is_taken = any(spelling in known for spelling in UNKNOWN_SPELLINGS)  # as an ordinary word
    return Vocabulary([RESERVED[UNK] if is_taken else first.words[UNK], *known])


class _MixtureScorer(RowScorer):
    """A state is a row of the components' states."""

    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture
        self._scorers = [component.scorer() for component in mixture.components]
        super().__init__(
            start=np.array([scorer.start for scorer in self._scorers], np.int64),
            no_history=np.array([scorer.no_history for scorer in self._scorers], np.int64),
        )

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        states, words = checked_queries(states, words, len(self.states), self._mixture.vocabulary)
        rows, log10_probs = self.states[states], np.empty((len(self._scorers), len(words)))
        for index, scorer in enumerate(self._scorers):
            own, log10_share = self._mixture.for_component(index, words)
            log10_probs[index], rows[:, index] = scorer.advance(rows[:, index], own)
            log10_probs[index] += log10_share
        return interpolate(log10_probs, self._mixture.weights), self.states.numbers(rows)

    def keep_only(self, states: Ints) -> Ints:
        rows = self.states[states]
        for index, scorer in enumerate(self._scorers):
            rows[:, index] = scorer.keep_only(rows[:, index])
        self._start_over()
        return self.states.numbers(rows)
