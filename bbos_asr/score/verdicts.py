"""Intervals and paired tests for the systems of one test set."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from bbos_asr.score.sampling import Sampling, effective_samples
from bbos_asr.score.significance import (
    MANY,
    Interval,
    MatchedPairs,
    bootstrap,
    jackknife,
    matched_pairs,
)
from bbos_asr.score.slots import SlotErrors, slot_errors
from bbos_asr.score.system import Score

SIGNIFICANCE_LEVEL = 0.05


class Difference(NamedTuple):
    """A system's error rate less another's, in points, with both tests of it."""

    change: float
    resampled: Interval
    matched: MatchedPairs
    scope: str

    @property
    def p(self) -> float:
        """The larger of the two, as both tests must agree. NaN if there was too little to test."""
        return math.nan if math.isnan(self.resampled.p) else max(self.resampled.p, self.matched.p)

    @property
    def verdict(self) -> str:
        if math.isnan(self.p):
            return "too little to tell"
        if self.p >= SIGNIFICANCE_LEVEL:
            return "within noise"
        direction = "better" if self.matched.z < 0 else "worse"
        return f"{direction} for {self.scope}" if self.scope else direction

    def reversed(self) -> Difference:
        """The other system's error rate less this one's."""
        low, high, p = self.resampled
        matched = self.matched._replace(z=-self.matched.z)
        return Difference(-self.change, Interval(-high, -low, p), matched, self.scope)


class PairedTests:
    """Tests any pair of the named systems, on one parting of the test set into samples."""

    def __init__(self, scores: Mapping[str, Score], sampling: Sampling) -> None:
        self.sampling = sampling
        self._scores = scores
        self._samples = {name: sampling.samples(score) for name, score in scores.items()}
        self._slots: dict[str, SlotErrors] = {}
        words = next(iter(self._samples.values())).words
        self.sample_count = len(words)
        are_many_utterances = sampling.unit == "utterances" and effective_samples(words) >= MANY
        self._resample = bootstrap if are_many_utterances else jackknife

    @property
    def method(self) -> str:
        return self._resample.__name__

    def interval(self, name: str) -> Interval:
        """Of one system's error rate."""
        samples = self._samples[name]
        low, high, p = self._resample(samples.errors, samples.words)
        if high == 0:  # the rule of three: no errors in n words leave room for about 3 in n
            high = min(300 / self._scores[name].total.words, 100)
        return Interval(0.0 if low < 0 else low, high, p)

    def difference(self, name: str, baseline: str) -> Difference:
        ours, theirs = self._samples[name], self._samples[baseline]
        return Difference(
            self._scores[name].total.wer - self._scores[baseline].total.wer,
            self._resample(ours.errors - theirs.errors, theirs.words),
            matched_pairs(self._slots_of(name), self._slots_of(baseline)),
            self.sampling.scope,
        )

    def _slots_of(self, name: str) -> SlotErrors:
        if name not in self._slots:
            self._slots[name] = slot_errors(self._scores[name])
        return self._slots[name]
