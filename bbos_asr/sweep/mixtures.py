"""The perplexity of every subset of bins under every graph metric."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats
from bbos_asr.lm.bbos.links import OntologyLinks
from bbos_asr.lm.bbos.metrics import METRICS
from bbos_asr.lm.bbos.published import PublishedBin, bin_model, find_bins, word_model
from bbos_asr.lm.bbos.relatives import Relatives
from bbos_asr.lm.corpus import Corpus
from bbos_asr.lm.mixture import Mixture, Optimiser, tune_weights
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.parallel import Workers
from bbos_asr.progress import track

SHUFFLED = "shuffled"
"""The control, which stands beside the metrics: no weighting, on a shuffled ontology."""
CONTROL_SEED = 1
WITTEN_BELL, KNESER_NEY, WITH_UNIGRAM = "Witten-Bell", "Kneser-Ney", "Witten-Bell and a unigram"


class Trial(NamedTuple):
    """One mixture. `name` is a metric, `SHUFFLED`, or a baseline, which has no bins."""

    name: str
    bins: tuple[int, ...]
    weights: list[float]
    dev_ppl: float
    ppl: float  # on the test text, or on dev if there is none


class _Scored(NamedTuple):
    probs: list[Floats]  # of each token of each text
    model: NgramModel | None


@dataclass(frozen=True)
class Trials:
    distances: range
    baselines: dict[str, Trial]
    mixtures: dict[str, list[Trial]]
    models: dict[tuple[str, int], NgramModel | None]  # by name and distance; 0 for the baselines

    def find(self, name: str, bins: Sequence[int]) -> Trial:
        return next(trial for trial in self.mixtures[name] if trial.bins == tuple(bins))

    def model(self, trial: Trial) -> Mixture:
        keys = [(WITTEN_BELL if trial.bins else trial.name, 0)]
        keys += [(trial.name, distance) for distance in trial.bins]
        return Mixture([model for key in keys if (model := self.models[key])], trial.weights)


def try_mixtures(
    links: OntologyLinks,
    texts: list[Corpus],
    order: int,
    max_distance: int,
    optimiser: Optimiser,
    max_bin_ngrams: int,
    workers: Workers,
    keep_models: bool = False,
) -> Trials:
    """Build and score each bin once. Weights are tuned on the first text, and tried on the last."""
    distances = range(1, max_distance + 1)

    def find(control: bool) -> dict[tuple[str, int], PublishedBin]:
        relatives = Relatives(links.shuffled(CONTROL_SEED) if control else links)
        metrics = METRICS[:1] if control else METRICS
        found = find_bins(relatives, order, metrics, distances, max_distance, max_bin_ngrams)
        return {(SHUFFLED if control else name, d): bin for (name, d), bin in found.items()}

    real, control = Workers(workers.jobs).map(find, (False, True), threads=True)
    bins = real | control
    del real, control
    keys = list(bins)
    done = workers.map(partial(_score_bin, texts, keep_models), map(bins.pop, keys), threads=True)
    scored = dict(zip(keys, track(done, "Bins", len(keys)), strict=True))
    scored[WITTEN_BELL, 0] = words = _score(texts, word_model(links.corpus, order, "wb"))
    scored[KNESER_NEY, 0] = _score(texts, word_model(links.corpus, order, "kn"))
    unigram = _score(texts, word_model(links.corpus, 1, "wb"))

    parts = {WITTEN_BELL: [words], KNESER_NEY: [scored[KNESER_NEY, 0]]}
    parts[WITH_UNIGRAM] = [words, unigram]
    baselines = {
        name: _try(optimiser, (name, (), [part.probs for part in mixed]))
        for name, mixed in parts.items()
    }
    names = [*METRICS, SHUFFLED]
    shards = [
        (name, subset, [words.probs, *(scored[name, distance].probs for distance in subset)])
        for name in names
        for subset in _subsets(distances)
    ]
    tried = workers.map(partial(_try, optimiser), shards, threads=True)
    trials = list(track(tried, "Mixtures", len(shards)))
    mixtures = {name: [trial for trial in trials if trial.name == name] for name in names}
    return Trials(distances, baselines, mixtures, {key: own.model for key, own in scored.items()})


def _subsets(distances: range) -> Iterator[tuple[int, ...]]:
    return (subset for size in distances for subset in combinations(distances, size))


def _score(texts: list[Corpus], model: NgramModel) -> _Scored:
    return _Scored([10 ** model.score_batch(t.tokens)[t.is_target] for t in texts], model)


def _score_bin(texts: list[Corpus], keep_model: bool, bin: PublishedBin) -> _Scored:
    scored = _score(texts, bin_model(bin))
    return scored if keep_model else scored._replace(model=None)


def _try(optimiser: Optimiser, shard: tuple[str, tuple[int, ...], list[list[Floats]]]) -> Trial:
    name, bins, components = shard
    by_text = [np.array(probs) for probs in zip(*components, strict=True)]
    weights = tune_weights(by_text[0], optimiser)
    ppls = [float(np.exp(-np.log(weights @ probs).mean())) for probs in by_text]
    return Trial(name, bins, weights.tolist(), ppls[0], ppls[-1])
