"""Finds weights with few word errors on a development set, and on speech like it.

The search optimises on a pool of hypotheses whose errors are known, decodes with the result, and
adds what comes out to the pool, until the pool and the lattices agree. It then moves from the
optimum to the middle of the good region, as far as it can without doing worse than Kaldi's grid.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.weights import Grid, Weights
from bbos_asr.decode.tuning.decoded import Decoded
from bbos_asr.decode.tuning.line_search import bagged, minimise, off_plateau
from bbos_asr.kernel import Floats
from bbos_asr.progress import track

_FIRST_POINTS = list(product([0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0], [-4.0, 0.0, 4.0]))
_ROUNDS, _RETURNS, _LIST_SIZE = 10, 3, 30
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
    ceilings: Mapping[str, float] | None = None,
    may_splice: bool = False,
) -> Tuned:
    """Tune on rescored lattices or lists, by a search or else on the points of `grid`.

    `fixed` names what keeps its value in `start`: `lm_weight`, `word_penalty` or a column. The
    weights of the columns in `mixed` keep their sum, since the LM weight scales them all. The
    search raises no column's weight above its entry in `ceilings`. With `may_splice`, lists are
    spliced if that leaves fewer errors.
    """
    decoded = Decoded(batches, references)
    held = {name: getattr(start, name) for name in ("lm_weight", "word_penalty") if name in fixed}
    points = [replace(point, **held) for point in (grid or Grid()).around(start)]
    if grid is None:
        points.insert(0, start)
    tried = list(zip(decoded.decode(points), points, strict=True))
    errors, best = min(tried, key=lambda each: each[0])
    if grid is None:
        errors, best = _search_below(ceilings or {}, decoded, start, fixed, mixed, (errors, best))
        points = [replace(best, lm_weight=best.lm_weight * f) for f in _CURVE_FACTORS.tolist()]
        tried = list(zip(decoded.decode(points), points, strict=True))
    curve = [
        {"lm_weight": at.lm_weight, "word_penalty": at.word_penalty, "wer": decoded.wer(count)}
        for count, at in tried
    ]
    if start.splice or may_splice:
        spliced_errors = decoded.errors(replace(best, splice=True))
        if start.splice or spliced_errors < errors:
            errors, best = spliced_errors, replace(best, splice=True)
    return Tuned(best, decoded.wer(errors), curve)


def _search_below(
    ceilings: Mapping[str, float],
    decoded: Decoded,
    start: Weights,
    fixed: Collection[str],
    mixed: Sequence[str],
    to_beat: tuple[int, Weights],
) -> tuple[int, Weights]:
    """`_search`, and again with each column that passes its ceiling held there.

    `off_plateau` goes back only to the last change in errors, and one error may lie far out. To
    lower that weight alone would leave the others making up for its old value.
    """
    errors, best = _search(decoded, start, fixed, mixed, to_beat)
    tuned = {name: weight for name, weight in best.columns.items() if name not in fixed}
    above = {name: top for name, top in ceilings.items() if tuned.get(name, top) > top}
    if not above:
        return errors, best
    start = replace(start, columns={**start.columns, **above})
    to_beat = decoded.errors(start), start
    return _search_below(ceilings, decoded, start, {*fixed, *above}, mixed, to_beat)


def _search(
    decoded: Decoded,
    start: Weights,
    fixed: Collection[str],
    mixed: Sequence[str],
    to_beat: tuple[int, Weights],
) -> tuple[int, Weights]:
    """The errors and the weights that it settles on. `to_beat` is the best point of the grid."""
    names = ["lm_weight", "word_penalty", *decoded.columns]

    def factors_of(weights: Weights) -> Floats:
        return max(weights.lm_weight, 1e-3) * decoded.multipliers(weights)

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
    if not decoded.are_lists:
        decoded.decode([replace(start, lm_weight=w, word_penalty=p) for w, p in _FIRST_POINTS])
    for round_ in track(range(_ROUNDS), "Tuning rounds"):
        factors, expected = minimise(decoded.pool(), factors, basis[free], round_)
        weights = weights_at(factors)
        errors = decoded.decode([weights], _LIST_SIZE)[0]
        best = (errors, weights) if errors <= best[0] else best
        if decoded.are_lists or (round_ and errors <= expected):
            break

    pool = decoded.pool()
    middle = bagged(pool, factors_of(best[1]), basis[free])
    ways = [factors_of(end) - middle for _, end in (best, to_beat)]
    points = [weights_at(middle + step * way) for way in ways for step in _STEPS_FROM_MIDDLE]
    tried = [*zip(decoded.decode(points), points, strict=True), best, to_beat]
    errors, weights = min(
        (each for each in tried if each[0] <= to_beat[0]),
        key=lambda each: pool.spread(factors_of(each[1]) - middle),
    )

    unbounded = np.flatnonzero(free & ~shares)
    for _ in range(_RETURNS):  # lattices may hold a hypothesis there that the pool has yet to see
        factors, pool = factors_of(weights), decoded.pool()
        home = factors[0] * decoded.multipliers(start)
        for axis in np.eye(len(names))[unbounded]:
            factors = off_plateau(pool, factors, axis * (home - factors))
        if (returned := decoded.decode([weights_at(factors)], _LIST_SIZE)[0]) <= errors:
            return returned, weights_at(factors)
    return errors, weights
