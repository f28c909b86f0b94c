"""The rows of Table II: for each metric, the subset of bins with the fewest errors on dev."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bbos_asr.decode import Development, Grid, Lattices, Outputs, Rescorer, read_lattices, rescore
from bbos_asr.decode.rescoring.checks import check_fit
from bbos_asr.decode.rescoring.given_weights import starting_weights
from bbos_asr.decode.tuning.tuner import tune
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.lm.mixture import Mixture, interpolate
from bbos_asr.lm.model import LN10
from bbos_asr.parallel import Workers
from bbos_asr.progress import track
from bbos_asr.score.system import ErrorCounts, score_systems
from bbos_asr.sweep.mixtures import KNESER_NEY, WITTEN_BELL, Trial, Trials
from bbos_asr.text.transcripts import read_transcripts


@dataclass(frozen=True)
class Recognition:
    """A first pass's lattices or lists. `rescorer` names its words and its old LM."""

    source: StrPath
    references: StrPath
    tune: Development
    rescorer: Rescorer

    @property
    def dev(self) -> StrPath:
        if self.tune.source is None:
            raise InputError("choosing bins needs a development set of its own. Give --tune.")
        return self.tune.source

    def check(self) -> None:
        """Open every input, so that a bad one fails before the bins are built."""
        rescorer = self.rescorer
        for source, references in (self.source, self.references), (self.dev, self.tune.references):
            read_transcripts(references)
            first = next(read_lattices(source, rescorer.table.copy()))
            rescorer.take_out_old_lm.check(first)


class Recognised(NamedTuple):
    trial: Trial
    dev_wer: float | None
    counts: ErrorCounts
    hypotheses: bytes


def recognise(trials: Trials, recognition: Recognition, workers: Workers) -> list[Recognised]:
    """The baselines, all bins unweighted, and each metric's choice, each tuned on dev."""
    shards = ((tried, trials.model(tried[-1])) for tried in trials.mixtures.values())
    chosen = workers.map(partial(_choose, recognition), shards, threads=True)
    rows = [trials.baselines[WITTEN_BELL], trials.baselines[KNESER_NEY]]
    rows += [trials.mixtures["none"][-1], *track(chosen, "Choosing bins", len(trials.mixtures))]
    systems = ((trial, trials.model(trial)) for trial in rows)
    done = workers.map(partial(_recognise, recognition), systems, threads=True)
    return list(track(done, "Rescoring", len(rows)))


def _choose(recognition: Recognition, shard: tuple[list[Trial], Mixture]) -> Trial:
    """One expansion with a cost for each bin serves every subset.

    Subsets are compared at the LM weight and penalty that suit all bins, the last of the trials.
    """
    trials, all_bins = shard
    rescorer = replace(recognition.rescorer, lms=all_bins.components)
    references = dict(read_transcripts(recognition.tune.references))
    batches = list(read_lattices(recognition.dev, rescorer.table.copy()))
    start = starting_weights(batches[0], rescorer, will_tune=True)
    check_fit(batches[0], rescorer, start)
    batches = [rescorer(batch, start)[0] for batch in batches]

    def mixed(batch: Lattices, trial: Trial) -> Lattices:
        costs = dict(batch.arcs.costs)
        columns = np.array([costs.pop(name) for name in rescorer.lm_columns])[[0, *trial.bins]]
        cost = -LN10 * interpolate(columns / -LN10, np.array(trial.weights))
        return batch.with_costs(costs | {"lm1": cost})

    start = replace(start, columns={"lm1": 1.0})
    of_all = [mixed(batch, trials[-1]) for batch in batches]
    at = tune(of_all, references, start, mixed=["lm1"], grid=recognition.tune.grid).weights
    point = Grid([at.lm_weight], [at.word_penalty])

    def dev_result(trial: Trial) -> tuple[float, float]:
        own = [mixed(batch, trial) for batch in batches]
        return tune(own, references, at, grid=point).wer, trial.dev_ppl

    return min(trials, key=dev_result)


def _recognise(recognition: Recognition, system: tuple[Trial, Mixture]) -> Recognised:
    trial, model = system
    with tempfile.TemporaryDirectory() as folder:
        result = rescore(
            recognition.source,
            folder,
            replace(recognition.rescorer, lms=[model]),
            tune=recognition.tune,
            outputs=Outputs(lattices=False),
            workers=Workers(1),
        )
        (score,) = score_systems(recognition.references, [result.hypotheses])
        return Recognised(trial, result.dev_wer, score.total, result.hypotheses.read_bytes())
