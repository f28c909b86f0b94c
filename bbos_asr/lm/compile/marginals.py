"""How often a model's own text would show each of its n-grams, and the weights that match that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats, tight_kernel
from bbos_asr.lm.ngram.model import NgramModel, from_log10
from bbos_asr.lm.ngram.trie import ROOT, Trie, children
from bbos_asr.lm.vocabulary import BOS, EOS
from bbos_asr.parallel import for_ranges, thread_map

_REFIT_ROUNDS = 6


class Marginals(NamedTuple):
    """Probabilities at a random token of the model's own text."""

    of_history: Floats  # that the words before it end in the history
    of_ngram: Floats  # that the words up to it end in the n-gram


def marginals(model: NgramModel, rounds: int | None = None) -> Marginals:
    """Iterate towards the model's stationary distribution. The trie must hold every suffix.

    The chain rule over lower orders, which is the usual shortcut, is far off for Kneser-Ney:
    its lower orders describe only what the higher ones leave over.
    """
    trie = model.trie
    prob, backoff = from_log10(model.log10_prob), from_log10(model.log10_backoff)
    of_ngram = prob.copy()
    of_history = np.empty(trie.histories)
    for first, stop in map(trie.nodes_of, range(1, trie.order - 1)):
        below = slice(trie.first_child[first], trie.first_child[stop])
        sizes = np.diff(trie.first_child[first : stop + 1])
        of_ngram[below] *= of_ngram[first:stop].repeat(sizes)
    # The longest histories wait for no others, so two threads take half of their n-grams each.
    longest, stop = trie.nodes_of(trie.order - 1)
    middle = int(trie.first_child.searchsorted(np.int32(sum(trie.nodes_of(trie.order)) // 2)))
    bounds, flows = (longest, min(middle, stop), stop), np.empty((2, trie.histories, 2))
    excess = np.empty_like(prob)  # of each n-gram's probability over what backing off would give
    for_ranges(lambda a, b: _excess(trie, a, b, prob, backoff, excess), 0, len(backoff), 1 << 16)
    weights = prob, excess, backoff

    def spread_half(half: int) -> None:
        flows[half] = 0
        _spread(trie, bounds[half], bounds[half + 1], weights, of_history, flows[half], of_ngram)

    for _ in range(rounds or trie.order + 1):
        of_history[:] = of_ngram[: trie.histories]
        of_history[ROOT] = 1.0
        if trie.order > 1:
            of_history[1 + BOS], of_history[1 + EOS] = of_ngram[1 + EOS], 0.0
        list(thread_map(spread_half, range(2)))
        flows[0] += flows[1]
        _spread(trie, ROOT, longest, weights, of_history, flows[0], of_ngram)
        total = max(of_ngram[slice(*trie.nodes_of(1))].sum(dtype=np.float64), 1e-30)
        if abs(total - 1) > 1e-4:  # other toolkits' files need not sum to one
            of_ngram /= np.float32(total)
    return Marginals(of_history, of_ngram)


def refit(trie: Trie, target: Marginals, prob: Floats) -> Floats:
    """The probabilities on this trie with the least relative entropy to the marginals' source.

    A history serves its own share of the text, and what longer histories pass down to it for
    words that they do not list. Those are truncated samples of its distribution, whose likelihood
    a minorise-maximise step raises in each round. `prob` is where the search starts.
    """
    prob = prob.astype(np.float64)
    used = target.of_ngram.astype(np.float64)  # by each n-gram itself, and by no longer one
    direct, passed_down = target.of_history.copy(), target.of_history.copy()
    _split_use(trie, target, used, direct, passed_down)
    for _ in range(_REFIT_ROUNDS):
        _refit_round(trie, used, passed_down, direct.copy(), np.zeros(trie.histories), prob)
    return prob


@tight_kernel
def _excess(trie: Trie, first: int, stop: int, prob: Floats, backoff: Floats, out: Floats) -> None:
    for history in range(first, stop):
        for node in children(trie, history):
            out[node] = prob[node] - backoff[history] * prob[np.uint32(trie.suffix[node])]


@tight_kernel
def _spread(
    trie: Trie,
    first: int,
    stop: int,
    weights: tuple[Floats, Floats, Floats],
    of_history: Floats,
    flow: Floats,
    of_ngram: Floats,
) -> None:
    """One step of the model from `of_history`, longest histories first.

    `flow[node, 0]` is what longer histories add to a history's mass by backing off, less their own
    mass. `flow[node, 1]` is what longer n-grams add to an n-gram, less what backing off gave it.
    """
    prob, excess, backoff = weights
    for history in range(stop - 1, first - 1, -1):
        mass = max(of_history[history] + flow[history, 0], 0.0)
        flow[np.uint32(trie.suffix[history]), 0] += mass * backoff[history] - of_history[history]
        for node in children(trie, history):
            from_longer = flow[node, 1] if node < len(backoff) else 0.0
            of_ngram[node] = max(mass * prob[node] + from_longer, 0.0)
            flow[np.uint32(trie.suffix[node]), 1] += mass * excess[node] + from_longer


@tight_kernel
def _split_use(
    trie: Trie, target: Marginals, used: Floats, direct: Floats, passed_down: Floats
) -> None:
    for history in range(1, len(direct)):
        direct[trie.suffix[history]] -= target.of_history[history]
        for node in children(trie, history):
            used[trie.suffix[node]] -= target.of_ngram[node]
            passed_down[history] -= target.of_ngram[node]
    passed_down[ROOT] = 0.0


@tight_kernel
def _refit_round(
    trie: Trie, used: Floats, passed_down: Floats, draws: Floats, barred: Floats, prob: Floats
) -> None:
    """`draws` counts each history's samples, and `barred` those that could not show a word."""
    for history in range(1, len(draws)):
        open_mass = 1.0
        for node in children(trie, history):
            open_mass -= prob[trie.suffix[node]]
        attempts = max(passed_down[history], 0.0) / max(open_mass, 1e-6)
        draws[trie.suffix[history]] += attempts
        for node in children(trie, history):
            barred[trie.suffix[node]] += attempts
    for history in range(len(draws)):
        # A little weight on the present values holds those that the text hardly ever reaches.
        chances = max(draws[history], 0.0)
        inertia = 1e-3 * chances + 1e-30
        left, total = 1.0, 0.0
        for node in children(trie, history):
            left -= prob[node]
            allowed = max(chances - (barred[node] if node < len(draws) else 0.0), 0.0)
            prob[node] = (max(used[node], 0.0) + inertia * prob[node]) / (allowed + inertia)
            total += prob[node]
        total += (max(passed_down[history], 0.0) + inertia * max(left, 0.0)) / (chances + inertia)
        for node in children(trie, history):
            prob[node] /= total
