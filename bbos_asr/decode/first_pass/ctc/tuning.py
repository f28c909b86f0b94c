"""Tuning the decoder's weights: on the development set's lattices, decoded again as they move."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from numpy.typing import ArrayLike

from bbos_asr.decode.first_pass.ctc.decoder import Decoder, in_batches
from bbos_asr.decode.formats.formatted import references_like
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.weights import OOV, PHRASE, SPELLING, Weights
from bbos_asr.decode.rescoring.checks import check_references
from bbos_asr.decode.search.paths import best_paths
from bbos_asr.decode.search.word_errors import word_errors
from bbos_asr.decode.tuning.tuner import Tuned, tune
from bbos_asr.errors import InputError
from bbos_asr.parallel import Workers

log = logging.getLogger(__name__)

_ROUNDS, _TRIES = 3, 4
_WIDER = 1.5  # so that the lattices also hold what other weights would choose
_MOST_ADDED = {OOV: 6.0, SPELLING: 0.6}


class _Searched(NamedTuple):
    """The development set, decoded at some weights."""

    weights: Weights
    lattices: list[Lattices]
    said: Mapping[str, Sequence[str]]
    errors: int
    wer: float


def tune_decoder(
    decoder: Decoder,
    posteriors: Mapping[str, ArrayLike],
    references: Mapping[str, Sequence[str]],
    *,
    fixed: Collection[str] = (),
    workers: Workers | None = None,
) -> Tuned:
    """The weights with few errors on `posteriors`, whose `references` are lists of words by id.

    `fixed` names what keeps the decoder's value: `lm_weight`, `word_penalty` or a column.
    """
    if decoder.is_greedy:
        raise InputError("greedy decoding has no weights to tune. Give --lm.")
    batches = list(in_batches(posteriors.items()))
    beams = decoder.beams
    wide = replace(
        beams, hypotheses=round(_WIDER * beams.hypotheses), lattice=_WIDER * beams.lattice
    )

    def search(weights: Weights) -> _Searched:
        rescoring = partial(_lattices_with_columns, decoder.with_weights(weights, wide))
        lattices = list((workers or Workers()).map(rescoring, batches, threads=True))
        said = references_like(references, lattices, "auto")
        return _Searched(weights, lattices, said, *_errors(lattices, weights, said))

    held, ceilings = search(decoder.weights), _ceilings(decoder.weights)
    check_references(held.lattices[0], held.said, "--tune-ref")
    fixed = {*fixed, PHRASE}
    for number in range(1, _ROUNDS + 1):
        tuned = tune(
            held.lattices, held.said, held.weights, fixed=fixed, mixed=["lm1"], ceilings=ceilings
        )
        held = _step_towards(tuned.weights, held, search)
        log.info("Tuning, round %d of %d: WER %.2f at %s", number, _ROUNDS, held.wer, held.weights)
    return replace(tuned, weights=held.weights, wer=held.wer)


def _ceilings(start: Weights) -> dict[str, float]:
    """Where no unknown word of a small set is right, tuning would rule them all out for good."""
    return {
        name: round(start.columns.get(name, 0.0) + most_added, 4)
        for name, most_added in _MOST_ADDED.items()
    }


def _errors(
    batches: list[Lattices], weights: Weights, said: Mapping[str, Sequence[str]]
) -> tuple[int, float]:
    """The best paths' word errors, and their rate in percent."""
    heard: dict[str, list[str]] = {}
    for batch in batches:
        heard |= best_paths(batch, weights.cost(batch.arcs)).transcripts()
    scored = [name for name in heard if name in said]
    references = [said[name] for name in scored]
    errors = int(word_errors(references, [heard[name] for name in scored]).sum())
    return errors, 100 * errors / max(sum(map(len, references)), 1)


def _step_towards(
    weights: Weights, start: _Searched, search: Callable[[Weights], _Searched]
) -> _Searched:
    """The search at `weights`, or nearer `start` if it does worse there by more than chance.

    Lattices hold only sensible paths. Far-off weights, such as an LM weight of 40, may rank those
    well, and yet make the search itself drop every word.
    """
    for _ in range(_TRIES):
        found = search(weights)
        if found.errors <= start.errors + math.sqrt(start.errors):
            return found
        weights = _halfway(start.weights, weights)
    return start


def _halfway(one: Weights, other: Weights) -> Weights:
    def mean(a: float, b: float) -> float:
        return a if a == b else float(f"{(a + b) / 2:.4g}")

    columns = {name: mean(one.columns.get(name, 0.0), b) for name, b in other.columns.items()}
    scales = mean(one.lm_weight, other.lm_weight), mean(one.word_penalty, other.word_penalty)
    return Weights(*scales, columns)


def _lattices_with_columns(decoder: Decoder, batch: Mapping[str, ArrayLike]) -> Lattices:
    return decoder.rescorer(decoder.search(batch), decoder.weights)[0]
