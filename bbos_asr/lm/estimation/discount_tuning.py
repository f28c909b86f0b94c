"""Smoothing parameters that maximise the likelihood of held-out events.

A held-out token's probability depends on the counts through a few sums alone. They are gathered
once, so each step of the optimiser costs no look-up. With `smoothing.py`'s formula multiplied out:

    P(level) = (kept + reserved × P(level − 1)) / (total + extra)
    kept     = the event's count − its discount
    reserved = the discounts of all the context's events + extra
    extra    = per_type × types + constant
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bbos_asr.kernel import Floats, Ints, inline, tight_kernel
from bbos_asr.lm.estimation.smoothing import Counts, Events, Parameters, count_classes

# `once`, `twice` and `more` are the probabilities of a count of 1, of 2, and of 3 or more.
# A context holds their sums over its events.
_EVENT = np.dtype([(name, np.float32) for name in ("count", "once", "twice", "more")])
_CONTEXT = np.dtype([(name, np.float32) for name in ("total", "once", "twice", "more", "types")])
_STATISTICS = np.dtype([("event", _EVENT), ("context", _CONTEXT)])
_PARAMETERS = np.dtype([(name, np.float64) for name in Parameters._fields])

Records = NDArray[Any]
"""An array of one of the record types above."""

# Discounts stay above zero so that every context leaves some mass for unseen targets.
_DISCOUNT_BOUNDS = [(0.02, 1.0), (0.02, 2.0), (0.02, 3.0)]
_DENOMINATOR_BOUNDS = [(0.0, 20.0), (0.0, 200.0)]
# A weak pull towards the counts' own estimate, for levels that little held-out text reaches.
_PRIOR_STRENGTH = np.array(
    Parameters(discount1=2.0, discount2=1.0, discount3=0.5, per_type=0.5, constant=0.01)
)


def held_out_statistics(events: Events, counts: Counts, contexts: Ints, seen: Ints) -> Records:
    """What the likelihood needs of each held-out token at each level: (tokens, levels).

    `contexts` and `seen` are int32 (tokens, levels): its context and its event there, or -1.
    """
    distinct, inverse = np.unique(contexts, return_inverse=True)
    of_contexts = np.zeros(len(distinct), _CONTEXT)
    _sum_contexts(events.first_event, counts, distinct, of_contexts)
    statistics = np.zeros(seen.size, _STATISTICS)
    _gather(counts, seen.ravel(), of_contexts, inverse.ravel(), statistics)
    return statistics.reshape(seen.shape)


def held_out_probs(statistics: Records, base: Floats, parameters: list[Parameters]) -> Floats:
    """Each held-out token's probability under these parameters."""
    probs = base.astype(np.float64)
    _interpolate_levels(statistics, np.array(parameters, _PARAMETERS), probs)
    return probs


def tune_parameters(
    statistics: Records,
    base: Floats,
    initial: list[Parameters],
    *,
    denominators: bool = False,
    others: Floats | None = None,
) -> list[Parameters]:
    """Tune the discounts, and with `denominators` the other two parameters as well.

    `base` is each token's probability below level 0. The likelihood is that of
    `P(token) + others`, for a model that will be mixed.
    """
    from scipy.optimize import minimize

    start = np.array(initial, np.float64)
    others = np.zeros(len(base)) if others is None else others
    tokens = max(len(base), 1)

    def objective(flat: Floats) -> tuple[float, Floats]:
        gradient = np.zeros(len(flat))
        probs = np.empty(len(initial) + 1)
        loss = _loss(
            statistics, base, others, flat.view(_PARAMETERS), probs, gradient.view(_PARAMETERS)
        )
        moved = flat.reshape(start.shape) - start
        pull = _PRIOR_STRENGTH * moved
        loss += 0.5 * float((pull * moved).sum())
        return loss / tokens, (gradient + pull.ravel()) / tokens

    bounds = []
    for level in initial:
        fixed = [(level.per_type, level.per_type), (level.constant, level.constant)]
        bounds += _DISCOUNT_BOUNDS + (_DENOMINATOR_BOUNDS if denominators else fixed)
    options = {"maxiter": 60, "ftol": 1e-7}
    best = minimize(objective, start.ravel(), jac=True, bounds=bounds, options=options).x
    return [Parameters(*map(float, level)) for level in best.reshape(start.shape)]


@tight_kernel
def _sum_contexts(first_event: Ints, counts: Counts, contexts: Ints, out: Records) -> None:
    """Sum over the events of each context. One of -1 keeps its zeros."""
    for at, context in enumerate(contexts):
        if context < 0:
            continue
        total = all_once = all_twice = all_more = types = 0.0
        for event in range(first_event[context], first_event[context + 1]):
            once, twice, more = count_classes(counts, event)
            total += counts.mean[event]
            all_once += once
            all_twice += twice
            all_more += more
            types += counts.mean[event] > 0
        sums = out[at]
        sums["total"], sums["types"] = total, types
        sums["once"], sums["twice"], sums["more"] = all_once, all_twice, all_more


@tight_kernel
def _gather(counts: Counts, seen: Ints, of_contexts: Records, context: Ints, out: Records) -> None:
    """Put each event's count beside the sums of its context. An event of -1 keeps its zeros."""
    for at, event in enumerate(seen):
        out[at]["context"] = of_contexts[context[at]]
        if event >= 0:
            own = out[at]["event"]
            own["count"] = counts.mean[event]
            own["once"], own["twice"], own["more"] = count_classes(counts, event)


@inline
def _discount(of: Any, parameters: Any) -> float:
    """What is taken from an event's count, or from all the counts of a context."""
    return (
        parameters["discount1"] * of["once"]
        + parameters["discount2"] * of["twice"]
        + parameters["discount3"] * of["more"]
    )


@inline
def _extra(context: Any, parameters: Any) -> float:
    return parameters["per_type"] * context["types"] + parameters["constant"]


@inline
def _interpolate(statistics: Any, parameters: Any, lower_prob: float) -> float:
    """A token's probability at one level, from its probability at the level below."""
    event, context = statistics["event"], statistics["context"]
    if context["total"] == 0:
        return lower_prob
    extra = _extra(context, parameters)
    kept = event["count"] - _discount(event, parameters)
    reserved = _discount(context, parameters) + extra
    return (kept + reserved * lower_prob) / (context["total"] + extra)


@tight_kernel
def _interpolate_levels(statistics: Records, parameters: Records, probs: Floats) -> None:
    """Turn each token's probability below level 0 into that at the top level, in place."""
    for token in range(len(probs)):
        for level in range(len(parameters)):
            probs[token] = _interpolate(statistics[token, level], parameters[level], probs[token])


@tight_kernel
def _loss(
    statistics: Records,
    base: Floats,
    others: Floats,
    parameters: Records,
    probs: Floats,
    gradient: Records,
) -> float:
    """The negative log likelihood. Its gradient is added to `gradient`.

    `probs` is room for one token's probabilities: its base, and then that at each level.
    """
    levels = len(parameters)
    loss = 0.0
    for token in range(len(statistics)):
        probs[0] = base[token]
        for level in range(levels):
            probs[level + 1] = _interpolate(
                statistics[token, level], parameters[level], probs[level]
            )
        mixed = probs[levels] + others[token] + 1e-30
        loss -= np.log(mixed)
        slope = -1 / mixed
        for level in range(levels - 1, -1, -1):
            slope = _backpropagate(
                statistics[token, level],
                parameters[level],
                probs[level],
                probs[level + 1],
                slope,
                gradient[level],
            )
    return loss


@inline
def _backpropagate(
    statistics: Any, parameters: Any, lower_prob: float, prob: float, slope: float, gradient: Any
) -> float:
    """The chain rule through `_interpolate`: from the loss's slope by `prob` to that by
    `lower_prob`. The slopes by the parameters are added to `gradient`.
    """
    event, context = statistics["event"], statistics["context"]
    if context["total"] == 0:
        return slope
    extra = _extra(context, parameters)
    slope /= context["total"] + extra
    gradient["discount1"] += slope * (context["once"] * lower_prob - event["once"])
    gradient["discount2"] += slope * (context["twice"] * lower_prob - event["twice"])
    gradient["discount3"] += slope * (context["more"] * lower_prob - event["more"])
    gradient["per_type"] += slope * context["types"] * (lower_prob - prob)
    gradient["constant"] += slope * (lower_prob - prob)
    return slope * (_discount(context, parameters) + extra)
