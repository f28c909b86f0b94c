"""Tuning the decoder's weights: on the development set's lattices, decoded again as they move."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from bbos_asr.decode.first_pass.ctc.decoder import Decoder, in_batches
from bbos_asr.decode.formats.formatted import references_like
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.weights import PHRASE
from bbos_asr.decode.rescoring.checks import check_references
from bbos_asr.decode.tuning.tuner import Tuned, tune
from bbos_asr.errors import InputError
from bbos_asr.parallel import Workers

log = logging.getLogger(__name__)

_ROUNDS = 3
_WIDER = 1.5  # so that the lattices also hold what other weights would choose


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
    for number in range(1, _ROUNDS + 1):
        rescoring = partial(_lattices_with_columns, decoder.with_weights(decoder.weights, wide))
        lattices = list((workers or Workers()).map(rescoring, batches, threads=True))
        said = references_like(references, lattices, "auto")
        check_references(lattices[0], said, "--tune-ref")
        tuned = tune(lattices, said, decoder.weights, fixed={*fixed, PHRASE}, mixed=["lm1"])
        log.info(
            "Tuning, round %d of %d: WER %.2f at %s", number, _ROUNDS, tuned.wer, tuned.weights
        )
        decoder = decoder.with_weights(tuned.weights, beams)
    return tuned


def _lattices_with_columns(decoder: Decoder, batch: Mapping[str, ArrayLike]) -> Lattices:
    return decoder.rescorer(decoder.search(batch), decoder.weights)[0]
