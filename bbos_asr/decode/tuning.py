"""Finds the weights with the fewest word errors on a development set.

Errors are a step function of the weights, so there is no gradient to follow. The search draws
points around its best ones (the cross-entropy method) and tries them on a pool of hypotheses whose
errors are known. It then decodes with the winner and adds what comes out to the pool, until the
pool and the lattices agree.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bbos_asr.decode.arrays import offsets
from bbos_asr.decode.lattices import ACOUSTIC, GRAPH, LM, Lattices
from bbos_asr.decode.nbest import nbest_paths
from bbos_asr.decode.paths import Paths, best_paths, list_entries
from bbos_asr.decode.weights import Grid, Weights
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, kernel
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track
from bbos_asr.score.alignment import count_errors

log = logging.getLogger(__name__)

_LM_WEIGHTS = 2.0 ** np.arange(-10, 10.1, 0.5)
_PENALTIES = np.arange(-12.0, 12.1, 1.0)
_ROUNDS, _GENERATIONS, _POINTS, _ELITE, _LIST_SIZE = 8, 16, 160, 20, 30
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
) -> Tuned:
    """Tune on rescored lattices or lists, by a search or else on the points of `grid`.

    `fixed` names what keeps its value in `start`: `lm_weight`, `word_penalty` or a column. The
    weights of the columns in `mixed` keep their sum, since the LM weight scales them all.
    """
    pool = _Pool(batches, references)
    held = {name: getattr(start, name) for name in ("lm_weight", "word_penalty") if name in fixed}
    points = [replace(point, **held) for point in (grid or Grid()).around(start)]
    if grid is None:
        points.insert(0, start)
    tried = list(zip(pool.decode(points), points, strict=True))
    if grid is None:
        tried = _search(pool, _Space(pool, start, fixed, mixed))[::-1] + tried
    errors, best = min(tried, key=lambda each: each[0])
    if grid is None:
        points = [replace(best, lm_weight=best.lm_weight * f) for f in _CURVE_FACTORS.tolist()]
        tried = list(zip(pool.decode(points), points, strict=True))
        if "lm_weight" not in fixed:
            errors, best = min([(errors, best), *tried], key=lambda each: each[0])
    curve = [
        {"lm_weight": at.lm_weight, "word_penalty": at.word_penalty, "wer": pool.wer(count)}
        for count, at in tried
    ]
    return Tuned(best, pool.wer(errors), curve)


class _Pool:
    """Hypotheses of the development set: their utterance, errors, and sums of each feature."""

    def __init__(
        self, batches: Sequence[Lattices], references: Mapping[str, Sequence[str]]
    ) -> None:
        self.batches = _with_references(batches, references)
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
        if len(number) > 1 and not any((known >= 0).any() for known in self._numbers):
            raise InputError(
                "the references and the development lattices have no word in common. "
                "Give --tune-ref in the lattices' letter case."
            )

    def wer(self, errors: int) -> float:
        words = len(self._said[0]) + self._undecoded_words
        return 100 * (errors + self._undecoded_words) / max(words, 1)

    def _described(self, index: int, paths: Paths) -> Floats:
        arcs, (first, word) = paths.lattices.arcs, paths.word_runs()
        owner = paths.owner + self._first_id[index]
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

    def add_whole_lists(self) -> None:
        self._add([self._described(i, list_entries(b)) for i, b in enumerate(self.batches)])

    def _add(self, rows: Sequence[Floats]) -> None:
        self._rows = np.unique(np.vstack([self._rows, *rows]), axis=0)

    def spread(self) -> Floats:
        """How much each feature varies among the hypotheses of one utterance."""
        owner, features = self._rows[:, 0].astype(int), self._rows[:, 2:]
        centred = features - features[np.searchsorted(owner, owner)]
        return np.sqrt((centred**2).mean(axis=0))

    def errors(self, points: Floats) -> Ints:
        """For rows of LM weight, word penalty and column weights."""
        lm_weight = points[:, :1]
        factors = np.hstack((np.ones_like(lm_weight), lm_weight, lm_weight * points[:, 1:]))
        return _errors(self._rows, np.ascontiguousarray(factors.T))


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


@kernel
def _errors(rows: Floats, factors: Floats) -> Ints:
    """For each column of `factors`, the errors of every utterance's cheapest row."""
    count = factors.shape[1]
    total, cost = np.zeros(count, np.int64), np.empty(count)
    lowest, errors = np.full(count, np.inf), np.zeros(count)
    for i in range(len(rows)):
        for k in range(count):
            cost[k] = 0.0
        for feature in range(len(factors)):
            for k in range(count):
                cost[k] += rows[i, 2 + feature] * factors[feature, k]
        for k in range(count):
            errors[k] = rows[i, 1] if cost[k] < lowest[k] else errors[k]
            lowest[k] = min(lowest[k], cost[k])
        if i + 1 == len(rows) or rows[i + 1, 0] != rows[i, 0]:
            for k in range(count):
                total[k] += np.int64(errors[k])
                lowest[k] = np.inf
    return total


class _Space:
    """Points as rows of log LM weight, word penalty and column weights, and which of them move."""

    def __init__(
        self, pool: _Pool, start: Weights, fixed: Collection[str], mixed: Sequence[str]
    ) -> None:
        self._start, self._names = start, ["lm_weight", "word_penalty", *pool.columns]
        values = [start.word_penalty, *(start.columns.get(name, 0.0) for name in pool.columns)]
        self.origin = np.array([np.log(max(start.lm_weight, 1e-30)), *values])
        self.free = np.array([name not in fixed for name in self._names])
        self.mixed = np.isin(self._names, mixed) & self.free

    def ladder(self, step: int = 1) -> Floats:
        """LM weights of every scale with a range of penalties, nearest to the start first."""
        pairs = np.array(list(product(np.log(_LM_WEIGHTS[::step]), _PENALTIES[:: step**2])))
        points = np.tile(self.origin, (len(pairs), 1))
        points[:, :2] = np.where(self.free[:2], pairs, self.origin[:2])
        points = np.unique(points, axis=0)
        return points[np.argsort(np.abs(points - self.origin).sum(axis=1), kind="stable")]

    def values(self, points: Floats) -> Floats:
        """The weights of each point, in the four digits that are printed and saved."""
        values = np.column_stack((np.exp(points[:, 0].clip(-30, 12)), points[:, 1:]))
        if self.mixed.any():
            drift = (points - self.origin)[:, self.mixed].mean(axis=1, keepdims=True)
            values[:, self.mixed] -= drift
        unit = 10.0 ** (np.floor(np.log10(np.abs(values) + 1e-30)) - 3)
        return np.where(self.free, np.round(values / unit) * unit, values).clip(-1e8, 1e8)

    def weights(self, point: Floats) -> Weights:
        values = zip(self._names, self.values(point[None])[0], self.free, strict=True)
        tuned = {name: float(f"{value:.4g}") for name, value, free in values if free}
        scales = {name: tuned.pop(name) for name in self._names[:2] if name in tuned}
        return replace(self._start, **scales, columns={**self._start.columns, **tuned})


def _search(pool: _Pool, space: _Space) -> list[tuple[int, Weights]]:
    """The points that were decoded with, in order, and their errors."""
    if all(batch.are_lists for batch in pool.batches):
        pool.add_whole_lists()
    else:
        pool.decode([space.weights(point) for point in space.ladder(3)])
    random, tried = np.random.default_rng(0), []
    best = space.origin
    for _ in track(range(_ROUNDS), "Tuning rounds"):
        candidates = np.vstack((best, space.ladder()))
        best = candidates[pool.errors(space.values(candidates)).argmin()]
        best, expected = _climb(pool, space, best, random)
        weights = space.weights(best)
        tried.append((pool.decode([weights], _LIST_SIZE)[0], weights))
        if tried[-1][0] <= expected and (len(tried) > 1 or pool.batches[0].are_lists):
            break
    return tried


def _climb(
    pool: _Pool, space: _Space, best: Floats, random: np.random.Generator
) -> tuple[Floats, int]:
    acoustic, _, *others = pool.spread()
    varies = np.array([True, *(np.array(others) > 1e-9)])
    # A step in any weight moves costs by about half as much as the acoustic costs vary.
    reach = 0.5 * max(acoustic / space.values(best[None])[0, 0], 1.0)
    step = np.array([0.5, *(reach / np.maximum(others, 1e-9))]) * (space.free & varies)
    step[1] = min(step[1], 3.0)
    step[space.mixed] = np.minimum(step[space.mixed], 0.5)
    centre, shape = best, np.diag(step)
    fewest = int(pool.errors(space.values(best[None]))[0])
    for _ in range(_GENERATIONS):
        points = np.vstack((centre, centre + random.standard_normal((_POINTS, len(shape))) @ shape))
        errors = pool.errors(space.values(points))
        order = np.argsort(errors, kind="stable")
        # Of equal points the centre wins: it lies inside the valley, not on its edge.
        if errors[order[0]] < fewest or errors[0] == fewest:
            best, fewest = points[order[0]], int(errors[order[0]])
        elite = points[order[:_ELITE]]
        shape = np.vstack((shape * 0.3**0.5, (elite - elite.mean(axis=0)) * (0.7 / _ELITE) ** 0.5))
        centre = np.where(step > 0, elite.mean(axis=0), best)
    return best, fewest
