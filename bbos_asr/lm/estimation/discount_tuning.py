"""Smoothing parameters that maximise the likelihood of held-out events."""

from __future__ import annotations

import numpy as np

from bbos_asr.kernel import Floats, Ints, inline, tight_kernel
from bbos_asr.lm.estimation.smoothing import Counts, Events, Parameters, count_classes

# Discounts stay above zero so that every context leaves some mass for unseen targets.
_DISCOUNT_BOUNDS = [(0.02, 1.0), (0.02, 2.0), (0.02, 3.0)]
_DENOMINATOR_BOUNDS = [(0.0, 20.0), (0.0, 200.0)]
# A weak pull towards the counts' own estimate, for levels that little held-out text reaches.
_PRIOR_STRENGTH = np.array([2.0, 1.0, 0.5, 0.5, 0.01])


def held_out_statistics(events: Events, counts: Counts, contexts: Ints, seen: Ints) -> Floats:
    """What the likelihood needs of each held-out token at each level: (tokens, levels, 9).

    `contexts` and `seen` are int32 (tokens, levels): its context and its event there, or -1.
    """
    distinct, inverse = np.unique(contexts, return_inverse=True)
    of_contexts = np.zeros((len(distinct), 5))
    _sum_contexts(events.first_event, counts, distinct, of_contexts)
    of_events = np.zeros((seen.size, 4))
    _describe_events(counts, seen.ravel(), of_events)
    statistics = np.hstack([of_events, of_contexts[inverse.ravel()]], dtype=np.float32)
    return statistics.reshape(*seen.shape, 9)


def held_out_probs(statistics: Floats, base: Floats, parameters: list[Parameters]) -> Floats:
    """Each held-out token's probability under these parameters."""
    probs = base.astype(np.float64)
    _raise_all(statistics, np.array(parameters, np.float64), probs)
    return probs


def tune_parameters(
    statistics: Floats,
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
    scale = max(len(base), 1)

    def objective(flat: Floats) -> tuple[float, Floats]:
        values, gradient = flat.reshape(start.shape), np.zeros(start.shape)
        below = np.empty(len(start) + 1)
        loss = _loss(statistics, base, others, values, below, gradient)
        pull = _PRIOR_STRENGTH * (values - start)
        loss += 0.5 * float((pull * (values - start)).sum())
        return loss / scale, (gradient + pull).ravel() / scale

    bounds = [
        bound
        for level in initial
        for bound in _DISCOUNT_BOUNDS
        + (_DENOMINATOR_BOUNDS if denominators else [(value, value) for value in level[3:]])
    ]
    options = {"maxiter": 60, "ftol": 1e-7}
    best = minimize(objective, start.ravel(), jac=True, bounds=bounds, options=options).x
    return [Parameters(*map(float, level)) for level in best.reshape(start.shape)]


@tight_kernel
def _describe_events(counts: Counts, events: Ints, out: Floats) -> None:
    for at, event in enumerate(events):
        if event >= 0:
            out[at, 0] = counts.mean[event]
            out[at, 1], out[at, 2], out[at, 3] = count_classes(counts, event)


@tight_kernel
def _sum_contexts(first_event: Ints, counts: Counts, contexts: Ints, out: Floats) -> None:
    for at, context in enumerate(contexts):
        if context >= 0:
            for event in range(first_event[context], first_event[context + 1]):
                p1, p2, p3 = count_classes(counts, event)
                out[at, 0] += counts.mean[event]
                out[at, 1] += p1
                out[at, 2] += p2
                out[at, 3] += p3
                out[at, 4] += counts.mean[event] > 0


@inline
def _raised(s: Floats, v: Floats, below: float) -> float:
    """The probability at one level, from its statistics `s` and parameter values `v`.

    `s` is the event's count and three count classes, then the context's sums of those, and types.
    """
    if s[4] == 0:
        return below
    extra = v[3] * s[8] + v[4]
    own = s[0] - v[0] * s[1] - v[1] * s[2] - v[2] * s[3]
    spare = v[0] * s[5] + v[1] * s[6] + v[2] * s[7] + extra
    return (own + spare * below) / (s[4] + extra)


@tight_kernel
def _raise_all(statistics: Floats, values: Floats, probs: Floats) -> None:
    for token in range(len(probs)):
        for level in range(len(values)):
            probs[token] = _raised(statistics[token, level], values[level], probs[token])


@tight_kernel
def _loss(
    statistics: Floats,
    base: Floats,
    others: Floats,
    values: Floats,
    below: Floats,
    gradient: Floats,
) -> float:
    """Negative log likelihood, and its gradient by the chain rule from the top level down."""
    loss = 0.0
    for token in range(len(statistics)):
        below[0] = base[token]
        for level in range(len(values)):
            below[level + 1] = _raised(statistics[token, level], values[level], below[level])
        probability = below[len(values)] + others[token] + 1e-30
        loss -= np.log(probability)
        slope = -1 / probability
        for level in range(len(values) - 1, -1, -1):
            s, v = statistics[token, level], values[level]
            if s[4] > 0:
                extra = v[3] * s[8] + v[4]
                slope /= s[4] + extra
                for kind in range(3):
                    gradient[level, kind] += slope * (s[5 + kind] * below[level] - s[1 + kind])
                gradient[level, 3] += slope * s[8] * (below[level] - below[level + 1])
                gradient[level, 4] += slope * (below[level] - below[level + 1])
                slope *= v[0] * s[5] + v[1] * s[6] + v[2] * s[7] + extra
    return loss
