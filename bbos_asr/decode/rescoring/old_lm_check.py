"""Tests that the old LM is the one that decoded the lattices.

Without the right LM, the graph costs hold pronunciations, pauses and HMM transitions, so a word
costs about the same after any other word. A wrong LM, even a pruned copy, leaves its error behind,
and that depends on the words before.

Determinisation moves costs from arc to arc, so whole hypotheses are compared, each with the others
of its utterance. Least squares then takes out all that a fixed cost for each word can explain. What
stays of a column is its context cost.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import owners
from bbos_asr.decode.lattice.lattices import GRAPH, LM, Lattices
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.model_search import ModelSearch
from bbos_asr.decode.rescoring.new_models import AddModels
from bbos_asr.decode.rescoring.old_lm import OLD_LM_REMEDY, TakeOutOldLm
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.search.nbest import nbest_paths
from bbos_asr.decode.search.paths import Paths, list_entries
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats

# The limits are shares of the graph's own context cost. With the right LM, Kaldi's lattices kept
# 0.15 of it, and up to 0.43 where each word has its own chance of a pause.
MOST_LEFT_WITH_HMM_COSTS, MOST_LEFT_WITHOUT = 0.65, 0.2
# Such costs are no LM's, so the LMs at hand predict only what chance gives them: a share of what
# is left that falls with the root of the number of utterances.
MOST_PREDICTED, MOST_PREDICTED_BY_CHANCE = 0.06, 1.15

_LEAST_NATS, _NEGLIGIBLE_NATS = 0.1, 0.01
_LEAST_WORDS, _LEAST_SPARE_HYPOTHESES = 50, 200
_QUICK_HYPOTHESES, _HYPOTHESES, _MORE_BATCHES = 600, 5000, 4
_MOST_LISTS, _LONGEST_LIST = 300, 150
_FITTING_STEPS = 40
_BEFORE = "graph before"


class ContextCosts(NamedTuple):
    """Root mean squares, in nats."""

    before: float
    """Of the graph costs."""
    left: float
    """Of the graph costs without the old LM."""
    predicted: float
    """Of the part of `left` that the old and the new models can predict."""
    utterances: int


def check_old_lm(
    lattices: Lattices, rescorer: Rescorer, weights: Weights, more: Iterable[Lattices] = ()
) -> None:
    """Refuse an old LM that is not these lattices'. Too small a sample passes."""
    if rescorer.old_lm is None or rescorer.trust_old_lm:
        return
    old_lm = rescorer.take_out_old_lm
    quick = context_costs(lattices, old_lm, AddModels([]), weights, _QUICK_HYPOTHESES)
    if quick is not None and quick.left < _NEGLIGIBLE_NATS:
        return
    sample = Lattices.concatenate([lattices, *islice(more, _MORE_BATCHES)])
    new_lms = replace(rescorer.add_models, refuse_oov=False)
    found = context_costs(sample, old_lm, new_lms, weights, _HYPOTHESES)
    if found is None or found.left < _LEAST_NATS:
        return
    most_left = MOST_LEFT_WITH_HMM_COSTS if _may_have_hmm_costs(lattices) else MOST_LEFT_WITHOUT
    by_chance = MOST_PREDICTED_BY_CHANCE * found.left / math.sqrt(found.utterances)
    most_predicted = max(MOST_PREDICTED * found.before, by_chance)
    if found.left > most_left * found.before or found.predicted > most_predicted:
        raise InputError(
            f"the old LM is not these lattices'. Their graph costs vary by {found.before:.1f} nats "
            f"with the words before, and without it still by {found.left:.1f}. {OLD_LM_REMEDY}",
            lattices.origin.path,
        )


def context_costs(
    lattices: Lattices, old_lm: TakeOutOldLm, new_lms: AddModels, weights: Weights, hypotheses: int
) -> ContextCosts | None:
    """None if there are too few hypotheses to tell."""
    sample = lattices.select(range(min(len(lattices), _MOST_LISTS)))
    # Each hypothesis comes by its best path, since others may have paid for a needless back-off.
    size = min(hypotheses // len(sample), _LONGEST_LIST)
    lists = nbest_paths(sample, weights.cost(sample.arcs), size).as_lists()
    costs = dict(lists.arcs.costs)
    costs[GRAPH] = costs[_BEFORE] = costs.pop(LM, costs[GRAPH])  # an LM column is compared alone
    scored, _ = ModelSearch().apply([old_lm, new_lms], lists.with_costs(costs), weights)
    entries = list_entries(scored)
    fit = _WordFit(entries)
    spare = len(entries.owner) - len(scored) - fit.words
    if fit.words < _LEAST_WORDS or spare < _LEAST_SPARE_HYPOTHESES:
        return None
    before, left, *new = (
        fit.unexplained(entries.total(scored.arcs.costs.get(name, np.zeros(len(scored.arcs)))))
        for name in (_BEFORE, GRAPH, *new_lms.lm_columns)
    )
    models = np.column_stack((before - left, *new))
    predicted = models @ np.linalg.lstsq(models, left, rcond=None)[0]
    return ContextCosts(_rms(before), _rms(left), _rms(predicted), len(sample))


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _may_have_hmm_costs(lattices: Lattices) -> bool:
    """An archive with one transition id throughout had no HMM. Other formats do not tell."""
    ids = lattices.frame_ids()
    return lattices.origin.format != "kaldi" or len(ids) == 0 or bool((ids != ids[0]).any())


class _WordFit:
    """Explains the costs of lists' entries by a cost for each list and one for each word."""

    def __init__(self, entries: Paths) -> None:
        first_word, words = entries.word_runs()
        self._list, self._sizes = entries.owner, np.bincount(entries.owner)
        # A word counts only in the lists whose entries differ in it, which is far fewer.
        vocabulary = len(entries.lattices.words)
        cell, count = np.unique(owners(first_word) * vocabulary + words, return_counts=True)
        entry, word = np.divmod(cell, vocabulary)
        group = np.unique(self._list[entry] * vocabulary + word, return_inverse=True)[1]
        total, squares = np.bincount(group, count)[group], np.bincount(group, count**2)[group]
        variance = squares - total**2 / self._sizes[self._list[entry]]
        varies = variance > 1e-9
        self._entry, self._word = entry[varies], word[varies]
        norm = np.sqrt(np.bincount(self._word, (variance / np.bincount(group)[group])[varies]))
        self._count = count[varies] / norm[self._word]  # equal norms speed up the fit
        self.words = np.count_nonzero(norm)

    def _centred(self, values: Floats) -> Floats:
        return values - (np.bincount(self._list, values) / self._sizes)[self._list]

    def unexplained(self, costs: Floats) -> Floats:
        """What least squares leaves of each entry's cost, by conjugate gradients."""
        left = self._centred(costs)
        direction: Any = 0.0
        last_norm: Any = 1.0
        for _ in range(_FITTING_STEPS):
            gradient = np.bincount(self._word, self._count * left[self._entry])
            if (norm := gradient @ gradient) < 1e-12:
                break
            direction, last_norm = gradient + norm / last_norm * direction, norm
            change: Any = np.bincount(self._entry, self._count * direction[self._word], len(left))
            change = self._centred(change)
            left -= norm / (change @ change) * change
        return left
