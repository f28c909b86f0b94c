"""A comparison in one sentence: which system is best, by how much, and whether that is real."""

from __future__ import annotations

import math

from bbos_asr.score.comparison import Comparison
from bbos_asr.score.records import is_oracle
from bbos_asr.score.verdicts import SIGNIFICANCE_LEVEL, Difference


def headline(comparison: Comparison) -> str:
    """The best is set against the baseline, or against the next best if it is the baseline."""
    scores, metric = comparison.scores, comparison.conventions.metric
    rates = {name: score.total.wer for name, score in scores.items()}
    if math.isnan(rates[comparison.baseline]):
        return "The reference has no words, so there is no error rate."
    systems = [name for name, score in scores.items() if not is_oracle(name, score)] or [*scores]
    best, *others = sorted(systems, key=rates.__getitem__)
    caution = ""
    if best in comparison.tuned_on_input:
        caution = ", but it was tuned on this very test set, which flatters it"
    rate = f"{rates[best]:.2f}% {metric}"
    if not others:
        return f"{best} has {rate}{caution}."

    rival = comparison.baseline if comparison.baseline in others else others[0]
    if rates[rival] == rates[best]:
        return f"{best} and {rival} tie for best, at {rate}."
    gain = rates[rival] - rates[best]
    result = (
        f"The best system is {best}, at {rate}, which is {gain:.2f} points "
        f"({gain / rates[rival]:.1%}) below {rival}"
    )
    if caution:
        return f"{result}{caution}."
    difference = comparison.tests.difference(best, rival)
    result += _how_real(difference, len(others))
    lead = comparison.tests.difference(best, others[0])
    if difference.p < SIGNIFICANCE_LEVEL <= lead.p:
        result += f"; its lead over {others[0]} is within noise"
    return f"{result}."


def _how_real(difference: Difference, rivals: int) -> str:
    if math.isnan(difference.p):
        return ", but the test set is too small to tell whether that is real"
    if difference.p >= SIGNIFICANCE_LEVEL:
        return ", but that is within noise"
    # The best of many was picked for its luck too, which Bonferroni's correction allows for.
    if difference.p * rivals >= SIGNIFICANCE_LEVEL:
        return f", but the best of {rivals + 1} systems could gain that much by luck"
    if difference.scope:
        return f", and that gain is real for {difference.scope}"
    return ", and that gain is real"
