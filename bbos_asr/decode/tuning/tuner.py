"""Finds weights with few word errors on a development set, and on speech like it.

The search optimises on a pool of hypotheses whose errors are known, decodes with the result, and
adds what comes out to the pool, until the pool and the lattices agree. It then moves from the
optimum to the middle of the good region, as far as it can without doing worse than Kaldi's grid.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.decode.lattice.lattices import ACOUSTIC, GRAPH, LM, Lattices
from bbos_asr.decode.lattice.weights import Grid, Weights
from bbos_asr.decode.search.formatted import AsScored
from bbos_asr.decode.search.nbest import nbest_paths
from bbos_asr.decode.search.paths import Paths, best_paths, list_entries
from bbos_asr.decode.search.splicing import spliced_words
from bbos_asr.decode.tuning.line_search import Pool, bagged, minimise
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track
from bbos_asr.score.alignment import count_errors

log = logging.getLogger(__name__)

_FIRST_POINTS = list(product([0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0], [-4.0, 0.0, 4.0]))
_ROUNDS, _LIST_SIZE = 10, 30
_STEPS_FROM_MIDDLE = np.arange(8) / 8
_CURVE_FACTORS = 2.0 ** np.arange(-2, 2.1, 0.25)


@dataclass(frozen=True)
class Tuned:
    weights: Weights
    wer: float
    """On the development set, in percent."""
    curve: list[dict[str, float]]
    """`lm_weight`, `word_penalty` and `wer` at points around the best."""


def tune(
    batches: Sequence[Lattices],
    references: Mapping[str, Sequence[str]],
    start: Weights,
    *,
    fixed: Collection[str] = (),
    grid: Grid | None = None,
    mixed: Sequence[str] = (),
    may_splice: bool = False,
) -> Tuned:
    """Tune on rescored lattices or lists, by a search or else on the points of `grid`.

    `fixed` names what keeps its value in `start`: `lm_weight`, `word_penalty` or a column. The
    weights of the columns in `mixed` keep their sum, since the LM weight scales them all. With
    `may_splice`, lists are spliced if that leaves fewer errors.
    """
    pool = _Decoded(batches, references)
    held = {name: getattr(start, name) for name in ("lm_weight", "word_penalty") if name in fixed}
    points = [replace(point, **held) for point in (grid or Grid()).around(start)]
    if grid is None:
        points.insert(0, start)
    tried = list(zip(pool.decode(points), points, strict=True))
    errors, best = min(tried, key=lambda each: each[0])
    if grid is None:
        errors, best = _search(pool, start, fixed, mixed, (errors, best))
        points = [replace(best, lm_weight=best.lm_weight * f) for f in _CURVE_FACTORS.tolist()]
        tried = list(zip(pool.decode(points), points, strict=True))
    curve = [
        {"lm_weight": at.lm_weight, "word_penalty": at.word_penalty, "wer": pool.wer(count)}
        for count, at in tried
    ]
    if start.splice or may_splice:
        spliced_errors = pool.spliced_errors(best)
        if start.splice or spliced_errors < errors:
            errors, best = spliced_errors, replace(best, splice=True)
    return Tuned(best, pool.wer(errors), curve)


class _Decoded:
    """Hypotheses of the development set: their utterance, errors, and sums of each feature."""

    def __init__(
        self, batches: Sequence[Lattices], references: Mapping[str, Sequence[str]]
    ) -> None:
        self.batches = _with_references(batches, references)
        self._entry_errors: list[Floats] = []
        if batches[0].arcs.written is not None:
            scored = AsScored(references)
            references = scored.references
            self._entry_errors = list(map(scored.errors, self.batches))
        self.ids = [name for batch in self.batches for name in batch.ids]
        self._first_id = offsets([len(batch) for batch in self.batches])
        present = {name for batch in batches for name in batch.arcs.costs}
        self.columns = sorted(present - {ACOUSTIC, GRAPH, LM})
        sentences = [references[name] for name in self.ids]
        said = [word for sentence in sentences for word in sentence]
        number = {word: i for i, word in enumerate(dict.fromkeys(said))}
        self._said = np.array(list(map(number.get, said)), int), offsets(list(map(len, sentences)))
        self._numbers = [np.array([number.get(w, -1) for w in b.words]) for b in self.batches]
        self._undecoded_words = sum(len(references[n]) for n in references.keys() - self.ids)
        self._rows = np.empty((0, 5 + len(self.columns)))
        shares_words = self._entry_errors or any((known >= 0).any() for known in self._numbers)
        if len(number) > 1 and not shares_words:
            raise InputError(
                "the references and the development lattices have no word in common. "
                "Give --tune-ref the transcripts of the --tune input, in its letter case."
            )

    def wer(self, errors: int) -> float:
        words = len(self._said[0]) + self._undecoded_words
        return 100 * (errors + self._undecoded_words) / max(words, 1)

    def _described(self, index: int, paths: Paths) -> Floats:
        arcs, (first, word) = paths.lattices.arcs, paths.word_runs()
        owner = paths.owner + self._first_id[index]
        if self._entry_errors:
            errors = paths.total(self._entry_errors[index])
        else:
            errors = count_errors(*self._said, self._numbers[index][word], first, owner).sum(axis=1)
        zero = np.zeros(len(arcs))
        costs = (
            arcs.costs[ACOUSTIC],
            arcs.graph_cost,
            *(arcs.costs.get(n, zero) for n in self.columns),
        )
        acoustic, graph, *columns = map(paths.total, costs)
        return np.column_stack((owner, errors, acoustic, graph, np.diff(first), *columns))

    def decode(self, points: Sequence[Weights], n: int = 1) -> list[int]:
        """Pool the `n` best at each point, and return the errors of the best paths."""

        def of_batch(index: int) -> tuple[Ints, Floats]:
            batch = self.batches[index]
            costs = (point.cost(batch.arcs) for point in points)
            found = [best_paths(batch, c) if n == 1 else nbest_paths(batch, c, n) for c in costs]
            # All at once, since counting errors costs far more for each call than for each path.
            lengths = np.concatenate([np.diff(paths.first_step) for paths in found])
            owner = np.concatenate([paths.owner for paths in found])
            arcs = np.concatenate([paths.arcs for paths in found])
            rows = self._described(index, Paths(batch, owner, offsets(lengths), arcs))
            is_best = np.concatenate([np.diff(paths.owner, prepend=-1) > 0 for paths in found])
            return rows[is_best, 1].reshape(len(points), -1).sum(axis=1), rows

        errors, rows = zip(*thread_map(of_batch, range(len(self.batches))), strict=True)
        self._add(rows)
        return np.sum(errors, axis=0).astype(int).tolist()

    def spliced_errors(self, weights: Weights) -> int:
        spliced = [spliced_words(batch, weights.cost(batch.arcs)) for batch in self.batches]
        pairs = zip(self._numbers, spliced, strict=True)
        heard = [numbers[words] for numbers, own in pairs for words in own]
        first = offsets(list(map(len, heard)))
        return int(count_errors(*self._said, np.concatenate(heard), first).sum())

    def add_whole_lists(self) -> None:
        self._add([self._described(i, list_entries(b)) for i, b in enumerate(self.batches)])

    def _add(self, rows: Sequence[Floats]) -> None:
        self._rows = np.unique(np.vstack([self._rows, *rows]), axis=0)

    def hypotheses(self) -> Pool:
        owner, errors = self._rows[:, :2].T.astype(np.int64, order="C")
        features = np.ascontiguousarray(self._rows[:, 3:])
        return Pool(offsets(np.bincount(owner)), errors, self._rows[:, 2], features)


def _with_references(batches: Sequence[Lattices], references: Collection[str]) -> list[Lattices]:
    places = [[i for i, name in enumerate(batch.ids) if name in references] for batch in batches]
    found, total = sum(map(len, places)), sum(map(len, batches))
    if not found:
        raise InputError(
            f"the references have none of the development set's ids, such as {batches[0].ids[0]}. "
            "Give --tune-ref the transcripts of the --tune input."
        )
    if found < total:
        log.warning("%d development utterances have no reference and are left out.", total - found)
    if found < len(references):
        log.warning("%d references have no lattice and count as deleted.", len(references) - found)
    return [
        batch if len(kept) == len(batch) else batch.select(kept)
        for batch, kept in zip(batches, places, strict=True)
        if kept
    ]


def _search(
    pool: _Decoded,
    start: Weights,
    fixed: Collection[str],
    mixed: Sequence[str],
    to_beat: tuple[int, Weights],
) -> tuple[int, Weights]:
    """The errors and the weights that it settles on. `to_beat` is the best point of the grid."""
    names = ["lm_weight", "word_penalty", *pool.columns]

    def factors_of(weights: Weights) -> Floats:
        values = [1.0, weights.word_penalty, *(weights.columns.get(n, 0.0) for n in pool.columns)]
        return max(weights.lm_weight, 1e-3) * np.array(values)

    factors = factors_of(start)
    # The search moves factors: the LM weight, and its product with each other weight.
    basis = np.vstack((factors / factors[0], np.eye(len(names))[1:]))
    free = np.array([name not in fixed for name in names])
    shares = np.isin(names, mixed) & free
    basis[np.ix_(shares, shares)] -= 1 / max(shares.sum(), 1)

    def weights_at(factors: Floats) -> Weights:
        """In the four digits that are printed and saved."""
        exact = zip(names, [factors[0], *(factors[1:] / factors[0]).clip(-1e8, 1e8)], strict=True)
        tuned = {name: float(f"{value:.4g}") for name, value in exact if name not in fixed}
        lm_weight, word_penalty = (tuned.pop(name, getattr(start, name)) for name in names[:2])
        return Weights(lm_weight, word_penalty, {**start.columns, **tuned})

    best = to_beat
    are_lists = all(batch.are_lists for batch in pool.batches)
    if are_lists:
        pool.add_whole_lists()
    else:
        pool.decode([replace(start, lm_weight=w, word_penalty=p) for w, p in _FIRST_POINTS])
    for round_ in track(range(_ROUNDS), "Tuning rounds"):
        factors, expected = minimise(pool.hypotheses(), factors, basis[free], round_)
        weights = weights_at(factors)
        errors = pool.decode([weights], 1 if are_lists else _LIST_SIZE)[0]
        best = (errors, weights) if errors <= best[0] else best
        if are_lists or (round_ and errors <= expected):
            break

    hypotheses = pool.hypotheses()
    middle = bagged(hypotheses, factors_of(best[1]), basis[free])
    ways = [factors_of(end) - middle for _, end in (best, to_beat)]
    points = [weights_at(middle + step * way) for way in ways for step in _STEPS_FROM_MIDDLE]
    tried = [*zip(pool.decode(points), points, strict=True), best, to_beat]
    return min(
        (each for each in tried if each[0] <= to_beat[0]),
        key=lambda each: hypotheses.spread(factors_of(each[1]) - middle),
    )
