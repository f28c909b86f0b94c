"""From a recogniser's output to a folder of rescored results."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from bbos_asr.decode.formats.facts import encode_json
from bbos_asr.decode.formats.reading import log_input
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.weights import Grid, Weights
from bbos_asr.decode.rescoring.checks import check_fit, check_references
from bbos_asr.decode.rescoring.given_weights import (
    GivenWeights,
    check_all_weighted,
    starting_weights,
)
from bbos_asr.decode.rescoring.outputs import HYPOTHESES, Job, Outputs
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.rescoring.results import log_notes, write_results
from bbos_asr.decode.rescoring.stage import Notes
from bbos_asr.decode.search.formatted import references_like
from bbos_asr.decode.search.word_times import check_word_times
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.io.inputs import Inputs
from bbos_asr.io.result_folder import result_folder
from bbos_asr.parallel import Workers
from bbos_asr.progress import track
from bbos_asr.text.transcripts import read_transcripts, references_for

if TYPE_CHECKING:
    from bbos_asr.decode.tuning.tuner import Tuned

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Development:
    """A set to tune on: by a search over all the weights, or else on the points of `grid`."""

    source: StrPath
    references: StrPath
    grid: Grid | None = None


@dataclass
class Result:
    hypotheses: Path
    weights: Weights
    dev_wer: float | None = None
    utterances: int = 0
    notes: Notes = field(default_factory=Notes)

    def __str__(self) -> str:
        tuned = "" if self.dev_wer is None else f"; development WER {self.dev_wer:.2f}"
        return f"{self.hypotheses}: {self.utterances} utterances at {self.weights}{tuned}"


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
    batches = rescorer.read(source, table, system=system, frame_shift=frame_shift)
    first = next(batches)
    log_input(source, first)
    _check_options(first, rescorer, outputs, frame_shift, splice)
    if not first.are_lists or first.arcs.written is not None or outputs.mbr or outputs.ctm:
        splice = False
    given = GivenWeights(weights, lm_weight, word_penalty, column_weights or {}, splice)
    chosen = starting_weights(first, rescorer, given, will_tune=tune is not None)
    references = None
    check_fit(first, rescorer, chosen)
    if outputs.oracle is not None:
        references = references_like(read_transcripts(outputs.oracle), [first], rescorer.normalize)
        check_references(first, references, "--oracle")
    if rescorer.k2 is not None:  # which fails here, and not midway, if k2 cannot be used
        log.info("Rescoring with k2 on %s.", rescorer.device)
    inputs = [source, outputs.oracle, *rescorer.lms, rescorer.old_lm, rescorer.words]
    inputs += [] if tune is None else [tune.source, tune.references]
    with result_folder(output, last=HYPOTHESES, inputs=inputs) as folder:
        dev_wer = None
        if tune is not None:
            tuned = _tuned(tune, first.origin, rescorer, chosen, given.fixed, workers)
            chosen, dev_wer = tuned.weights, tuned.wer
            folder.append("tuning.json", encode_json({"wer": tuned.wer, "curve": tuned.curve}))
        check_all_weighted(first, rescorer, chosen)
        shards = _shards(chain([first], batches), references, folder.inputs)
        done = workers.map(Job(rescorer, chosen, outputs), shards, threads=True)
        utterances, notes = write_results(
            folder, track(done, "Batches rescored"), chosen, table if outputs.lattices else None
        )
    log_notes(notes)
    return Result(Path(output) / HYPOTHESES, chosen, dev_wer, utterances, notes)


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


def _tuned(
    development: Development,
    origin: Origin,
    rescorer: Rescorer,
    weights: Weights,
    fixed: Collection[str],
    workers: Workers,
) -> Tuned:
    """The weights are for the input, so the development set is taken for its kind of system."""
    from bbos_asr.decode.tuning.tuner import tune

    said = read_transcripts(development.references)
    batches = list(rescorer.read(development.source, system=origin.system))
    ids = [name for batch in batches for name in batch.ids]
    has_these_ids = not said.origin.is_numbered and any(name in said for name in ids)
    by_id = dict(said) if has_these_ids else references_for(development.references, ids)
    references = references_like(by_id, batches, rescorer.normalize)
    check_fit(batches[0], rescorer, weights)
    check_references(batches[0], references, "--tune-ref")
    grid, mixed = development.grid, rescorer.lm_columns
    are_plain_lists = batches[0].are_lists and batches[0].arcs.written is None
    are_end_to_end_lists = are_plain_lists and origin.system == System.END_TO_END
    has_new_lm = bool(mixed) or rescorer.neural_lm is not None
    is_shortlisted = rescorer.neural_lm is not None and not batches[0].are_lists
    may_splice = are_end_to_end_lists and has_new_lm and grid is None and "splice" not in fixed
    for _ in range(2):
        done = workers.map(partial(rescorer, weights=weights), batches, threads=True)
        rescored, notes = zip(*track(done, "Development batches", len(batches)), strict=True)
        tuned = tune(
            rescored,
            references,
            weights,
            fixed=fixed,
            grid=grid,
            mixed=mixed,
            may_splice=may_splice,
        )
        # Pruning followed the weights that it was given, so far-off ones call for a second go.
        moved = not weights.lm_weight / 2 <= tuned.weights.lm_weight <= weights.lm_weight * 2
        is_pruned = is_shortlisted or any(each.arcs_outside_beam or each.capped for each in notes)
        if not (moved and is_pruned):
            break
        weights = tuned.weights
    return tuned


def _shards(
    batches: Iterable[Lattices], references: Mapping[str, Sequence[str]] | None, inputs: Inputs
) -> Iterator[tuple[Lattices, Mapping[str, Sequence[str]] | None]]:
    for batch in batches:
        inputs.add(batch.origin.path)
        if references is None:
            yield batch, None
        elif missing := [name for name in batch.ids if name not in references]:
            raise InputError(f"the --oracle references lack {missing[0]}. Give this set's.")
        else:
            yield batch, {name: references[name] for name in batch.ids}
