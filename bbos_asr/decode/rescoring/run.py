"""From a recogniser's output to a folder of rescored results."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from bbos_asr.decode.formats.reading import read_lattices
from bbos_asr.decode.lattice.lattices import ACOUSTIC, GRAPH, LM, Lattices
from bbos_asr.decode.lattice.weights import (
    Grid,
    Weights,
    default_weights,
    folder_weights,
    read_weights,
    write_weights,
)
from bbos_asr.decode.rescoring.checks import check_fit, check_references, check_word_times
from bbos_asr.decode.rescoring.internal_lm import are_end_to_end_lists
from bbos_asr.decode.rescoring.outputs import HYPOTHESES, Job, Outputs
from bbos_asr.decode.rescoring.rescorer import Notes, Rescorer
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.io.inputs import Inputs
from bbos_asr.io.result_folder import result_folder
from bbos_asr.io.symbols import write_symbols
from bbos_asr.io.torch_files import write_tensors
from bbos_asr.parallel import Workers
from bbos_asr.progress import track
from bbos_asr.text.transcripts import read_transcripts

if TYPE_CHECKING:
    from bbos_asr.decode.tuning.tuner import Tuned

log = logging.getLogger(__name__)

_NAMES_SHOWN = 10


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


def rescore(
    source: StrPath,
    output: StrPath,
    rescorer: Rescorer | None = None,
    *,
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

    `weights` is a saved weights.json or its value. `lm_weight`, `word_penalty`,
    `column_weights` and `splice` override it, and `tune` leaves those as they are given.
    """
    rescorer, outputs, workers = rescorer or Rescorer(), outputs or Outputs(), workers or Workers()
    table = rescorer.table.copy()
    batches = read_lattices(source, table)
    first = next(batches)
    given = dict(column_weights or {})
    chosen = starting_weights(source, first, rescorer, weights, lm_weight, word_penalty, given)
    if splice and not first.are_lists:
        raise InputError("lattices hold every combination already. Leave out --splice.", source)
    chosen = replace(
        chosen, splice=first.are_lists and (chosen.splice if splice is None else splice)
    )
    references = None if outputs.oracle is None else read_transcripts(outputs.oracle)
    check_fit(first, rescorer, chosen)
    if references is not None:
        check_references(first, references, "--oracle")
    if rescorer.k2 is not None:  # which fails here, and not midway, if k2 cannot be used
        log.info("Rescoring with k2 on %s.", rescorer.device)
    if outputs.ctm:
        check_word_times(first, chosen)
    inputs = [source, outputs.oracle, *rescorer.lms, rescorer.old_lm, rescorer.words]
    inputs += [] if tune is None else [tune.source, tune.references]
    with result_folder(output, last=HYPOTHESES, inputs=inputs) as folder:
        result = Result(Path(output) / HYPOTHESES, chosen)
        if tune is not None:
            scales = {"lm_weight": lm_weight, "word_penalty": word_penalty, "splice": splice}
            fixed = [*given, *(name for name, value in scales.items() if value is not None)]
            tuned = _tuned(tune, rescorer, chosen, fixed, workers)
            result.weights, result.dev_wer = tuned.weights, tuned.wer
            folder.append("tuning.json", _json({"wer": tuned.wer, "curve": tuned.curve}))
        if unweighted := _extra_columns(first, rescorer) - result.weights.columns.keys():
            raise InputError(
                f"the column {min(unweighted)} has no weight. Give --weight {min(unweighted)}=W, "
                "which may be 0, or let --tune search on lists that have this column too.",
                first.origin.path,
            )

        shards = _shards(chain([first], batches), references, folder.inputs)
        done = workers.map(Job(rescorer, result.weights, outputs), shards, threads=True)
        for number, written in enumerate(track(done, "Batches rescored"), 1):
            for name, content in written.files.items():
                folder.append(name, content, written.headers.get(name, b""))
            if written.tensors is not None:
                write_tensors(written.tensors, folder.path(f"lat.{number}.pt"))
            result.utterances += written.utterances
            result.notes.add(written.notes)

        if outputs.lattices and first.origin.format in ("kaldi", "k2"):
            write_symbols(table.symbols, folder.path("words.txt"))
        write_weights(result.weights, folder.path("weights.json"))
        folder.append(
            "report.json", _json({"utterances": result.utterances} | asdict(result.notes))
        )
    log_notes(result.notes)
    return result


def _json(value: object) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False, default=sorted) + "\n").encode()


def _extra_columns(lattices: Lattices, rescorer: Rescorer) -> set[str]:
    return {*lattices.arcs.costs, *rescorer.scores} - {ACOUSTIC, GRAPH, LM}


def starting_weights(
    source: StrPath,
    first: Lattices,
    rescorer: Rescorer,
    saved: Weights | StrPath | None = None,
    lm_weight: float | None = None,
    word_penalty: float | None = None,
    given: Mapping[str, float] | None = None,
) -> Weights:
    """The weights before tuning: those that are given, and else those that suit the input."""
    if isinstance(saved, str | os.PathLike):
        saved = read_weights(saved)
    weights = saved or default_weights(first.origin, lm_weight, word_penalty)
    extra = _extra_columns(first, rescorer)
    if saved is None and lm_weight is None and are_end_to_end_lists(first):
        weights = replace(weights, columns=rescorer.oov_weights())
    own = folder_weights(source) or weights
    columns = {name: weight for name, weight in own.columns.items() if name in extra}
    weights = Weights(
        weights.lm_weight if lm_weight is None else lm_weight,
        weights.word_penalty if word_penalty is None else word_penalty,
        {**columns, **weights.columns, **(given or {})},
        (saved or own).splice,
    )
    return rescorer.completed(weights, extra)


def _tuned(
    development: Development,
    rescorer: Rescorer,
    weights: Weights,
    fixed: Collection[str],
    workers: Workers,
) -> Tuned:
    from bbos_asr.decode.tuning.tuner import tune

    references = dict(read_transcripts(development.references))
    batches = list(read_lattices(development.source, rescorer.table.copy()))
    check_fit(batches[0], rescorer, weights)
    check_references(batches[0], references, "--tune-ref")
    grid, mixed = development.grid, rescorer.lm_columns
    may_splice = (
        bool(mixed) and not (grid or "splice" in fixed) and are_end_to_end_lists(batches[0])
    )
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
        if not (moved and any(each.arcs_outside_beam or each.capped for each in notes)):
            break
        weights = tuned.weights
    return tuned


def _shards(
    batches: Iterable[Lattices], references: Mapping[str, list[str]] | None, inputs: Inputs
) -> Iterator[tuple[Lattices, Mapping[str, Sequence[str]] | None]]:
    for batch in batches:
        inputs.add(batch.origin.path)
        if references is None:
            yield batch, None
        elif missing := [name for name in batch.ids if name not in references]:
            raise InputError(f"the --oracle references lack {missing[0]}. Give this set's.")
        else:
            yield batch, {name: references[name] for name in batch.ids}


def _some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:_NAMES_SHOWN]) + (", ..." if len(ordered) > _NAMES_SHOWN else "")


def log_notes(notes: Notes) -> None:
    if notes.unknown_words:
        log.info(
            "%d distinct words are outside the LM's vocabulary: %s",
            *(len(notes.unknown_words), _some(notes.unknown_words)),
        )
    if notes.not_in_old_lm:
        log.warning(
            "The old LM lacks %d words, so the paths through them are dropped: %s",
            *(len(notes.not_in_old_lm), _some(notes.not_in_old_lm)),
        )
    if notes.arcs_outside_beam:
        log.info(
            "The beam pruned %d arcs and kept %d. A larger --beam searches more of the lattices.",
            *(notes.arcs_outside_beam, notes.arcs_made),
        )
    if notes.capped:
        log.warning(
            "%d lattices reached --max-arcs and were pruned: %s",
            *(len(notes.capped), _some(notes.capped)),
        )
    if notes.kept_first_pass:
        named = (f"{name} ({_some(words)})" for name, words in notes.kept_first_pass.items())
        log.warning(
            "%d utterances keep their first-pass result, as each of their paths has a word that "
            "a model refuses: %s. With --unk-cost, a new LM accepts any word.",
            *(len(notes.kept_first_pass), _some(named)),
        )
