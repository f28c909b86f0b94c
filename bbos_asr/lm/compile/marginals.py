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


class _Weights(NamedTuple):
    """A model's weights, as plain probabilities."""

    prob: Floats  # per node
    excess: Floats  # per node: its probability, less what backing off would give
    backoff: Floats  # per history


# The two columns of a flow: what longer nodes hand down to each node in one step of the model.
_TO_HISTORY = 0  # the mass that longer histories back off with, less their own mass
_TO_NGRAM = 1  # what longer n-grams add to an n-gram, less what backing off gave it


def marginals(model: NgramModel, rounds: int | None = None) -> Marginals:
    """Iterate towards the model's stationary distribution. The trie must hold every suffix.

    The chain rule over lower orders, which is the usual shortcut, is far off for Kneser-Ney:
    its lower orders describe only what the higher ones leave over.
    """
    trie, weights = model.trie, _weights_of(model)
    of_ngram = _by_chain_rule(trie, weights.prob)
    of_history = np.empty(trie.histories)
    # The longest histories wait for no others, so two threads take half of their n-grams each.
    longest, stop = trie.nodes_of(trie.order - 1)
    middle_ngram = np.int32(sum(trie.nodes_of(trie.order)) // 2)
    middle = min(int(trie.first_child.searchsorted(middle_ngram)), stop)
    halves = [(longest, middle), (middle, stop)]
    flows = np.empty((len(halves), trie.histories, 2))

    def step_half(half: int) -> None:
        flows[half] = 0
        _step(trie, *halves[half], weights, of_history, flows[half], of_ngram)

    for _ in range(rounds or trie.order + 1):
        of_history[:] = of_ngram[: trie.histories]
        of_history[ROOT] = 1.0
        if trie.order > 1:  # the end of a sentence leads to the start of the next
            of_history[1 + BOS] = of_ngram[1 + EOS]
            of_history[1 + EOS] = 0.0
        list(thread_map(step_half, range(len(halves))))
        flows[0] += flows[1]
        _step(trie, ROOT, longest, weights, of_history, flows[0], of_ngram)
        total = max(of_ngram[slice(*trie.nodes_of(1))].sum(dtype=np.float64), 1e-30)
        if abs(total - 1) > 1e-4:  # other toolkits' files need not sum to one
            of_ngram /= np.float32(total)
    return Marginals(of_history, of_ngram)


def _weights_of(model: NgramModel) -> _Weights:
    prob = from_log10(model.log10_prob)
    weights = _Weights(prob, np.empty_like(prob), from_log10(model.log10_backoff))

    def set_excess(first: int, stop: int) -> None:
        _set_excess(model.trie, first, stop, weights)

    for_ranges(set_excess, 0, model.trie.histories, step=1 << 16)
    return weights


def _by_chain_rule(trie: Trie, prob: Floats) -> Floats:
    """A first guess at each history's marginal: the product of its words' probabilities."""
    joint = prob.copy()
    for first, stop in map(trie.nodes_of, range(1, trie.order - 1)):
        longer = slice(trie.first_child[first], trie.first_child[stop])
        sizes = np.diff(trie.first_child[first : stop + 1])
        joint[longer] *= joint[first:stop].repeat(sizes)
    return joint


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
def _set_excess(trie: Trie, first: int, stop: int, weights: _Weights) -> None:
    for history in range(first, stop):
        for node in children(trie, history):
            backed_off = weights.backoff[history] * weights.prob[np.uint32(trie.suffix[node])]
            weights.excess[node] = weights.prob[node] - backed_off


@tight_kernel
def _step(
    trie: Trie,
    first: int,
    stop: int,
    weights: _Weights,
    of_history: Floats,
    flow: Floats,
    of_ngram: Floats,
) -> None:
    """Set `of_ngram` to one step of the model from `of_history`, longest histories first."""
    for history in range(stop - 1, first - 1, -1):
        mass = max(of_history[history] + flow[history, _TO_HISTORY], 0.0)
        shorter = np.uint32(trie.suffix[history])
        flow[shorter, _TO_HISTORY] += mass * weights.backoff[history] - of_history[history]
        for node in children(trie, history):
            from_longer = flow[node, _TO_NGRAM] if node < len(flow) else 0.0
            of_ngram[node] = max(mass * weights.prob[node] + from_longer, 0.0)
            suffix = np.uint32(trie.suffix[node])
            flow[suffix, _TO_NGRAM] += mass * weights.excess[node] + from_longer


@tight_kernel
def _split_use(
    trie: Trie, target: Marginals, used: Floats, direct: Floats, passed_down: Floats
) -> None:
    """Take out of each marginal what longer nodes account for. All three start as marginals.

    What stays is the share of tokens that an n-gram predicts itself (`used`), for which a history
    is the longest (`direct`), and on which a history backs off (`passed_down`).
    """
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
    """One minorise-maximise step on `prob`.

    A word that backs off is like a draw from the shorter history, repeated until it is none that
    the longer one lists. `draws` counts each history's draws, and `barred` those that could not
    show an n-gram's word.
    """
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
        unlisted, total = 1.0, 0.0
        for node in children(trie, history):
            unlisted -= prob[node]
            allowed = max(chances - (barred[node] if node < len(draws) else 0.0), 0.0)
            prob[node] = (max(used[node], 0.0) + inertia * prob[node]) / (allowed + inertia)
            total += prob[node]
        backed_off = max(passed_down[history], 0.0) + inertia * max(unlisted, 0.0)
        total += backed_off / (chances + inertia)
        for node in children(trie, history):
            prob[node] /= total
