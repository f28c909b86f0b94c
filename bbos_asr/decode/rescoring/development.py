"""Tuning for `rescore`: on a development set, or by cross-validation on the input itself."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from bbos_asr.decode.formats.facts import encode_json, read_json
from bbos_asr.decode.formats.formatted import references_like
from bbos_asr.decode.lattice.lattices import ACOUSTIC, Lattices
from bbos_asr.decode.lattice.origin import System
from bbos_asr.decode.lattice.weights import Grid, Weights
from bbos_asr.decode.rescoring.checks import check_references
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.search.paths import best_paths
from bbos_asr.decode.tuning.decoded import Decoded
from bbos_asr.decode.tuning.tuner import Tuned, tune
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.parallel import Workers
from bbos_asr.progress import track
from bbos_asr.text.transcripts import references_for

TUNING = "tuning.json"
FOLDS = 5


@dataclass(frozen=True)
class Development:
    """A set to tune on: by a search over all the weights, or else on the points of `grid`.

    With no `source`, the references are the input's own. It is then cut into five parts, and each
    gets its hypotheses from weights that were tuned on the other four.
    """

    source: StrPath | None
    references: StrPath
    grid: Grid | None = None


@dataclass(frozen=True)
class Tuning:
    """What tuning found."""

    on_all: Tuned
    fingerprints: dict[str, int]
    """Of the utterances that `on_all` was tuned on."""
    held_out: dict[str, Weights] = field(default_factory=dict)
    """After cross-validation, each utterance's weights, which were tuned without it."""
    folds: int | None = None
    cross_validated_wer: float | None = None

    def encode(self) -> bytes:
        found = {"wer": self.on_all.wer, "curve": self.on_all.curve}
        validated = {"cross_validated_wer": self.cross_validated_wer} if self.folds else {}
        return encode_json(found | validated | {"tuned_on": self.fingerprints})


def tune_weights(
    development: Development,
    batches: Sequence[Lattices],
    rescorer: Rescorer,
    start: Weights,
    fixed: Collection[str],
    workers: Workers,
) -> Tuning:
    """`batches` are the development set, and `fixed` names what keeps its value in `start`."""
    first = batches[0]
    said = references_for(development.references, [name for b in batches for name in b.ids])
    references = references_like(said, batches, rescorer.normalize)
    check_references(first, references, "--tune-ref")
    may_splice = (
        first.are_lists
        and first.arcs.written is None
        and first.origin.system == System.END_TO_END
        and (bool(rescorer.lms) or rescorer.neural_lm is not None)
        and development.grid is None
        and "splice" not in fixed
    )
    tune_on = partial(
        tune, fixed=fixed, grid=development.grid, mixed=rescorer.lm_columns, may_splice=may_splice
    )
    is_shortlisted = rescorer.neural_lm is not None and not first.are_lists
    steering = start
    for _ in range(2):
        done = workers.map(partial(rescorer, weights=steering), batches, threads=True)
        rescored, notes = zip(*track(done, "Development batches", len(batches)), strict=True)
        on_all = tune_on(rescored, references, steering)
        # Pruning followed the weights that it was given, so far-off ones call for a second go.
        moved = not steering.lm_weight / 2 <= on_all.weights.lm_weight <= steering.lm_weight * 2
        is_pruned = is_shortlisted or any(each.arcs_outside_beam or each.capped for each in notes)
        if not (moved and is_pruned):
            break
        steering = on_all.weights
    seen = {name: mark for b in batches for name, mark in fingerprints(b) if name in references}
    if development.source is not None:
        return Tuning(on_all, seen)

    held_out: dict[str, Weights] = {}
    errors = words = 0
    folds = _folds(list(seen))
    for fold in track(folds, "Cross-validation folds"):
        weights = tune_on(_among(rescored, seen.keys() - fold), references, start).weights
        decoded = Decoded(_among(rescored, fold), references)
        errors, words = errors + decoded.errors(weights), words + decoded.words
        held_out |= dict.fromkeys(fold, weights)
    return Tuning(on_all, seen, held_out, len(folds), 100 * errors / max(words, 1))


def _folds(ids: list[str]) -> list[set[str]]:
    """Runs of neighbours, so that few speakers or recordings lie in two of them."""
    if len(ids) < 2:
        raise InputError("cross-validation needs two utterances or more. Give --tune another set.")
    return [set(run) for run in np.array_split(np.array(ids, object), min(FOLDS, len(ids)))]


def _among(batches: Sequence[Lattices], ids: Collection[str]) -> list[Lattices]:
    places = ([i for i, name in enumerate(batch.ids) if name in ids] for batch in batches)
    return [batch.select(kept) for batch, kept in zip(batches, places, strict=True) if kept]


def fingerprints(lattices: Lattices) -> Iterator[tuple[str, int]]:
    """Each id, and a number for its speech. Two sets may well both count their ids from 1."""
    heard = best_paths(lattices, lattices.arcs.costs[ACOUSTIC]).written()
    return zip(lattices.ids, (zlib.crc32(" ".join(words).encode()) for words in heard), strict=True)


def count_seen(lattices: Lattices, seen: Mapping[str, int]) -> int:
    """How many of these utterances are among those with the fingerprints `seen`."""
    if seen.keys().isdisjoint(lattices.ids):
        return 0
    return sum(seen.get(name) == mark for name, mark in fingerprints(lattices))


def stored_fingerprints(folder: Path) -> Mapping[str, int]:
    """Those of the utterances that the weights of an output folder were tuned on."""
    seen = read_json(folder / TUNING, dict).get("tuned_on")
    return seen if isinstance(seen, dict) else {}
