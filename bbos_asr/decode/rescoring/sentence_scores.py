"""The stage that adds a score of whole sentences to N-best lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.stage import Notes, Stage
from bbos_asr.decode.search.paths import Paths, list_entries
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats

SentenceScorer = Callable[[list[list[str]]], Sequence[float]]
"""Gives each of many sentences a score, such as a natural log probability. Higher is better."""


@dataclass(frozen=True)
class AddSentenceScores(Stage):
    """Adds the cost column `name`, from a function of sentences."""

    name: str
    scorer: SentenceScorer

    @property
    def columns(self) -> list[str]:
        return [self.name]

    def __call__(self, lattices: Lattices, weights: Weights) -> tuple[Lattices, Notes]:
        if not lattices.are_lists:
            raise InputError("sentence scores need N-best lists. Convert the lattices to nbest.")
        entries = list_entries(lattices)
        scores = np.asarray(self.scorer(entries.written()), np.float64)
        if scores.shape != entries.owner.shape or not np.isfinite(scores).all():
            raise InputError(f"the scorer {self.name} must give one finite number a sentence.")
        return with_entry_scores(entries, self.name, scores), Notes()


def with_entry_scores(entries: Paths, name: str, scores: Floats) -> Lattices:
    """The entries' lists with the cost column `name`: each negated score, on its last arc."""
    lists = entries.lattices
    cost = np.zeros(len(lists.arcs))
    cost[entries.last_arcs] = -scores
    return lists.with_costs(lists.arcs.costs | {name: cost})
