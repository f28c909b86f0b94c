"""From a recogniser's output to a folder of rescored results."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from bbos_asr.decode.formats.formatted import References, references_like
from bbos_asr.decode.formats.reading import log_input
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import System
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.checks import check_references, checked
from bbos_asr.decode.rescoring.development import (
    TUNING,
    Development,
    count_seen,
    stored_fingerprints,
    tune_weights,
)
from bbos_asr.decode.rescoring.given_weights import (
    GivenWeights,
    check_all_weighted,
    starting_weights,
)
from bbos_asr.decode.rescoring.outputs import HYPOTHESES, Job, Outputs
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.rescoring.results import log_notes, write_results
from bbos_asr.decode.rescoring.stage import Notes
from bbos_asr.decode.search.word_times import check_word_times
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.io.result_folder import result_folder
from bbos_asr.parallel import Workers
from bbos_asr.progress import track
from bbos_asr.text.transcripts import (
    Transcripts,
    read_transcripts,
    references_under,
)

log = logging.getLogger(__name__)


@dataclass
class Result:
    hypotheses: Path
    weights: Weights
    dev_wer: float | None = None
    utterances: int = 0
    notes: Notes = field(default_factory=Notes)
    cross_validated_wer: float | None = None
    tuned_on_input: int = 0
    """How many of the utterances also tuned the weights that chose their hypotheses."""

    def __str__(self) -> str:
        line = f"{self.hypotheses}: {self.utterances} utterances"
        if self.cross_validated_wer is not None:
            validated = f"cross-validated WER {self.cross_validated_wer:.2f}"
            return f"{line}, {validated}; tuned on all of them: {self.weights}"
        line += f" at {self.weights}"
        if self.dev_wer is not None:
            line += f"; development WER {self.dev_wer:.2f}"
        if self.tuned_on_input:
            line += (
                f"; tuned on {self.tuned_on_input} of these very utterances, which flatters them"
            )
        return line


def rescore(
    source: StrPath,
    output: StrPath,
    rescorer: Rescorer | None = None,
    *,
    system: System | str | None = None,
    frame_shift: float | None = None,
    weights: Weights | StrPath | None = None,
    lm_weight: float | None = None,
    word_penalty: float | None = None,
    column_weights: Mapping[str, float] | None = None,
    splice: bool | None = None,
    tune: Development | None = None,
    outputs: Outputs | None = None,
    workers: Workers | None = None,
) -> Result:
    """Rescore `source` into the folder `output`. With no models, decode it as it stands.

    `system` and `frame_shift` state facts about the input, as for `read_lattices`. `weights` is a
    saved weights.json or its value. `lm_weight`, `word_penalty`, `column_weights` and `splice`
    each override one of them, and `tune` leaves those as they are given.
    """
    rescorer, outputs, workers = rescorer or Rescorer(), outputs or Outputs(), workers or Workers()
    table = rescorer.table.copy()
    read = rescorer.read(source, table, system=system, frame_shift=frame_shift)
    first = next(read)
    batches: Iterable[Lattices] = chain([first], read)
    log_input(source, first)
    _check_options(first, rescorer, outputs, frame_shift, splice)
    if not first.are_lists or first.arcs.written is not None or outputs.mbr or outputs.ctm:
        splice = False
    given = GivenWeights(weights, lm_weight, word_penalty, column_weights or {}, splice)
    chosen = starting_weights(first, rescorer, given, will_tune=tune is not None)
    if tune is not None and tune.source is None:
        batches = whole = list(batches)
    batches = checked(batches, rescorer, chosen)
    oracle = None
    if outputs.oracle is not None:
        batches, oracle = _oracle_references(outputs.oracle, batches, rescorer)
    if rescorer.k2 is not None:  # which fails here, and not midway, if k2 cannot be used
        log.info("Rescoring with k2 on %s.", rescorer.device)
    inputs = [source, outputs.oracle, *rescorer.lms, rescorer.old_lm, rescorer.words]
    inputs += [] if tune is None else [tune.source, tune.references]
    result = Result(Path(output) / HYPOTHESES, chosen)
    with result_folder(output, last=HYPOTHESES, inputs=inputs) as folder:
        tuning = None
        if tune is None:
            seen = _seen_by_saved_weights(source, weights)
        else:
            if tune.source is not None:  # it is taken for the input's kind of system
                read = rescorer.read(tune.source, system=first.origin.system)
                whole = list(checked(read, rescorer, chosen))
            tuning = tune_weights(tune, whole, rescorer, chosen, given.fixed, workers)
            folder.append(TUNING, tuning.encode())
            result.weights, result.dev_wer = tuning.on_all.weights, tuning.on_all.wer
            result.cross_validated_wer = tuning.cross_validated_wer
            seen = {} if tuning.folds else tuning.fingerprints
        check_all_weighted(first, rescorer, result.weights)

        def shards() -> Iterator[tuple[Lattices, References | None]]:
            for batch in batches:
                folder.inputs.add(batch.origin.path)
                result.tuned_on_input += count_seen(batch, seen)
                yield batch, oracle(batch) if oracle else None

        job = Job(rescorer, result.weights, outputs, tuning.held_out if tuning else {})
        result.utterances, result.notes = write_results(
            folder,
            track(workers.map(job, shards(), threads=True), "Batches rescored"),
            result.weights,
            table if outputs.lattices else None,
            tuned_on_input=lambda: result.tuned_on_input,
            cross_validation_folds=tuning and tuning.folds,
        )
    log_notes(result.notes)
    return result


def _check_options(
    first: Lattices,
    rescorer: Rescorer,
    outputs: Outputs,
    frame_shift: float | None,
    splice: bool | None,
) -> None:
    """Refuse the options that could do nothing for this input."""
    path = first.origin.path
    if splice and not first.are_lists:
        raise InputError("lattices hold every combination already. Leave out --splice.", path)
    if splice and (outputs.mbr or outputs.ctm):
        raise InputError("--mbr and --ctm choose their own hypotheses. Leave out --splice.")
    if splice and first.arcs.written is not None:
        raise InputError("formatted lists keep each entry's text whole. Leave out --splice.", path)
    if rescorer.limits_search and first.are_lists:
        raise InputError("N-best lists are never pruned. Leave out --beam and --max-arcs.", path)
    if frame_shift is not None and not first.arcs.frames.any():
        raise InputError("this input has no times. Leave out --frame-shift.", path)
    if outputs.ctm:
        check_word_times(first)


def _seen_by_saved_weights(source: StrPath, saved: Weights | StrPath | None) -> Mapping[str, int]:
    """The fingerprints of what tuned a weights.json, or else the input folder's own weights."""
    if isinstance(saved, Weights):
        return {}
    return stored_fingerprints(Path(source) if saved is None else Path(saved).parent)


def _oracle_references(
    path: StrPath, batches: Iterable[Lattices], rescorer: Rescorer
) -> tuple[Iterable[Lattices], Callable[[Lattices], References]]:
    """The same batches, and a function that gives one batch's references."""
    first = next(batches := iter(batches))
    batches = chain([first], batches)
    said = read_transcripts(path, expected_ids=first.ids)
    if said.origin.is_numbered:  # its lines go with the utterances by their order
        batches = list(batches)
        said = Transcripts.of(references_under(said, [name for b in batches for name in b.ids]))

    def of_batch(batch: Lattices) -> References:
        references = references_under(said, batch.ids)
        if missing := [name for name in batch.ids if name not in references]:
            raise InputError(f"the --oracle references lack {missing[0]}. Give this set's.")
        like = references_like(references, [batch], rescorer.normalize)
        check_references(batch, like, "--oracle")
        return like

    of_batch(first)  # so that it fails before tuning takes its time
    return batches, of_batch
