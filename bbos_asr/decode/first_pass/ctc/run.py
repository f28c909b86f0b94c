"""From posteriors to a folder of hypotheses and lattices."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bbos_asr.decode.first_pass.ctc.decoder import Decoder, in_batches
from bbos_asr.decode.first_pass.ctc.posteriors import read_posteriors
from bbos_asr.decode.formats.facts import encode_json
from bbos_asr.decode.formats.unsorted import utterance_id
from bbos_asr.decode.rescoring.development import Development
from bbos_asr.decode.rescoring.outputs import HYPOTHESES, Job, Outputs, Written
from bbos_asr.decode.rescoring.results import write_results
from bbos_asr.decode.rescoring.run import Result
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.io.result_folder import result_folder
from bbos_asr.parallel import Workers
from bbos_asr.progress import track

log = logging.getLogger(__name__)

Utterances = Iterable[tuple[str, ArrayLike]]


def decode(
    source: StrPath,
    output: StrPath,
    decoder: Decoder,
    *,
    read: Callable[[StrPath], Utterances] = read_posteriors,
    tune: Development | None = None,
    fixed: Collection[str] = (),
    outputs: Outputs | None = None,
    workers: Workers | None = None,
) -> Result:
    """Decode `source` into the folder `output`, which `rescore` and `combine` can read.

    Args:
        read: gives the id and the matrix of each utterance of a source. For audio, pass the
            `posteriors` method of an `AcousticModel`.
        tune: a source to tune the decoder's weights on first, and its references.
        fixed: the weights that tuning leaves: `lm_weight`, `word_penalty` or a column.
    """
    outputs, workers = outputs or Outputs(), workers or Workers()
    if outputs.oracle is not None or (tune is not None and tune.grid is not None):
        raise InputError("oracle paths and tuning by a grid are for `rescore`, on the lattices.")
    log.info("%s.", decoder.tokens.description)
    utterances = _checked(read(source), source)
    inputs = [source, *decoder.files, *([] if tune is None else [tune.source, tune.references])]
    with result_folder(output, last=HYPOTHESES, inputs=inputs) as folder:
        dev_wer, tuned_on = None, set()
        if tune is not None:
            from bbos_asr.decode.first_pass.ctc.tuning import tune_decoder
            from bbos_asr.text.transcripts import references_for

            if tune.source is None:
                raise InputError("cross-validation is for `rescore`, on the lattices.")
            development = dict(_checked(read(tune.source), tune.source))
            references = references_for(tune.references, list(development))
            tuned = tune_decoder(decoder, development, references, fixed=fixed, workers=workers)
            decoder, dev_wer = decoder.with_weights(tuned.weights), tuned.wer
            tuned_on = {_fingerprint(*utterance) for utterance in development.items()}
            folder.append("tuning.json", encode_json({"wer": tuned.wer, "curve": tuned.curve}))
        seen_in_tuning: list[str] = []

        def noting_overlap(utterances: Utterances) -> Utterances:
            for name, matrix in utterances:
                if tuned_on and _fingerprint(name, matrix) in tuned_on:
                    seen_in_tuning.append(name)
                yield name, matrix

        batches = in_batches(noting_overlap(utterances))
        done = workers.map(partial(_decode_batch, decoder, outputs), batches, threads=True)
        count, notes = write_results(
            folder,
            track(done, "Batches decoded"),
            decoder.weights,
            tuned_on_input=lambda: len(seen_in_tuning),
        )
    result = Result(Path(output) / HYPOTHESES, decoder.weights, dev_wer, count, notes)
    result.tuned_on_input = len(seen_in_tuning)
    return result


def _decode_batch(decoder: Decoder, outputs: Outputs, batch: Mapping[str, ArrayLike]) -> Written:
    return Job(decoder.rescorer, decoder.weights, outputs)((decoder.search(batch), None))


def _fingerprint(name: str, matrix: ArrayLike) -> tuple[str, tuple[int, ...]]:
    """Two sets may both number their utterances from 1, but hardly with the same lengths."""
    return name, np.shape(matrix)


def _checked(utterances: Utterances, source: StrPath) -> Iterator[tuple[str, ArrayLike]]:
    seen: set[str] = set()
    for given, matrix in utterances:
        if (name := utterance_id(given)) in seen:
            raise InputError(f"duplicate utterance id {name}. Give each one matrix.", source)
        seen.add(name)
        yield name, matrix
    if not seen:
        raise InputError("there are no utterances here.", source)
