"""Turning any model into a back-off word n-gram, or into a grammar."""

from __future__ import annotations

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.io.symbols import Symbols
from bbos_asr.lm.compile.class_backoff.growing import grow_tree
from bbos_asr.lm.compile.class_backoff.pruning import prune_tree
from bbos_asr.lm.compile.class_backoff.tree import as_grammar
from bbos_asr.lm.compile.fitting import fit_ngrams, union_of_ngrams
from bbos_asr.lm.compile.growing import grow
from bbos_asr.lm.compile.pruning import check_room, prune, shorten
from bbos_asr.lm.fst.grammar import Grammar, restricted, to_grammar
from bbos_asr.lm.mixture import Mixture
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.counting import trie_with_suffixes
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.training import MAX_TRAINING_ORDER, check_order
from bbos_asr.lm.ngram.trie import Trie

DEFAULT_ORDER = 4
DEFAULT_GRAMMAR_ORDER = 5
_DEFAULT_GROWTH = 2  # unseen n-grams for each seen one
_MOST_DEFAULT_GROWTH = 10_000_000
_PROPOSALS_PER_NGRAM = 1.8
_PROPOSALS_BY_ORDER = np.array([6, 5, *2 * 0.5 ** np.arange(MAX_TRAINING_ORDER)])  # from bigrams up
# For each arc of a grammar that backs off to classes, on each level of its tree of states.
_PROPOSALS_BY_LEVEL = [0.15, 0.6, 0.6, 1.2, 0.2, 0.8, 0, 0.3, *[0, 0.1] * MAX_TRAINING_ORDER]
_LEAST_USES = 0.4  # of a history in `max_ngrams` tokens: a rarer one's n-grams would be pruned


def compile_ngrams(
    model: LanguageModel, order: int | None = None, max_ngrams: int | None = None
) -> NgramModel:
    """A back-off n-gram that stands in for `model`, of at most this order and size.

    An n-gram stays as it is, and a mixture of n-grams is merged. Any other model is approximated,
    by default with a 4-gram, three times the size of a trigram of its text.
    """
    ngrams = _ngram_components(model, order, max_ngrams)
    if ngrams is None:
        return _grown_ngrams(model, _seen_trie(model, order, DEFAULT_ORDER), max_ngrams)
    if not isinstance(model, NgramModel):
        model = fit_ngrams(model, union_of_ngrams(ngrams, model.vocabulary))
    model = shorten(model, order or model.order)
    return model if max_ngrams is None else prune(model, max_ngrams=max_ngrams)


def compile_grammar(
    model: LanguageModel,
    symbols: Symbols | None = None,
    order: int | None = None,
    max_ngrams: int | None = None,
) -> Grammar:
    """A grammar that stands in for `model`, on those of its words that `symbols` has.

    N-grams and their mixtures give the grammar of `compile_ngrams`. Any other model gives one that
    backs off from words to classes. `max_ngrams` then counts all its arcs, which by default are
    three times those of a trigram of its text.
    """
    if isinstance(model, Grammar) and order is None and max_ngrams is None:
        return restricted(model, symbols)
    if _ngram_components(model, order, max_ngrams) is not None:
        return to_grammar(compile_ngrams(model, order, max_ngrams), symbols)
    seen = _seen_trie(model, order, DEFAULT_GRAMMAR_ORDER)
    return restricted(_grown_grammar(model, seen, max_ngrams), symbols)


def _ngram_components(
    model: LanguageModel, order: int | None, max_ngrams: int | None
) -> list[NgramModel] | None:
    """Check the request. Gives the n-grams that the model mixes, or None if it has other parts."""
    if order is not None:
        check_order(order)
    if max_ngrams is not None:
        check_room(len(model.vocabulary), max_ngrams)
    leaves = _leaves(model)
    if any(isinstance(leaf, Grammar) for leaf in leaves):
        raise InputError("a grammar does not list its n-grams. Give the model that it came from.")
    ngrams = [leaf for leaf in leaves if isinstance(leaf, NgramModel)]
    return ngrams if len(ngrams) == len(leaves) else None


def _leaves(model: LanguageModel) -> list[LanguageModel]:
    if isinstance(model, Mixture):
        return [leaf for component in model.components for leaf in _leaves(component)]
    return [model]


def _seen_trie(model: LanguageModel, order: int | None, default_order: int) -> Trie:
    """The n-grams that the model learnt, in a trie of the order to compile to."""
    own_order = default_order if model.history_words is None else model.history_words + 1
    order = order or min(own_order, default_order)
    # The empty rows give the trie its full order, whatever the model has seen.
    rows = [np.zeros((0, order), np.int32), *model.seen_ngrams(order)]
    return trie_with_suffixes(len(model.vocabulary), rows)[0]


def _default_size(trigram_size: int) -> int:
    return trigram_size + min(_DEFAULT_GROWTH * trigram_size, _MOST_DEFAULT_GROWTH)


def _grown_ngrams(model: LanguageModel, seen: Trie, max_ngrams: int | None) -> NgramModel:
    """Grow more n-grams than there is room for, and prune them."""
    max_ngrams = max_ngrams or _default_size(seen.nodes_of(min(seen.order, 3))[1])
    shares = _PROPOSALS_BY_ORDER[: seen.order - 1]
    proposals = [int(share / shares.sum() * _PROPOSALS_PER_NGRAM * max_ngrams) for share in shares]
    return prune(grow(model, seen, proposals, _LEAST_USES / max_ngrams), max_ngrams=max_ngrams)


def _grown_grammar(model: LanguageModel, seen: Trie, max_arcs: int | None) -> Grammar:
    """Grow more arcs than there is room for, and prune them."""
    # A trigram's grammar has an arc for each n-gram, and a back-off arc for each history.
    histories, ngrams = seen.nodes_of(min(seen.order, 3))
    backoff_arcs = int(np.count_nonzero(np.diff(seen.first_child[: histories + 1])))
    max_arcs = max_arcs or _default_size(ngrams + backoff_arcs)
    proposals = [int(share * max_arcs) for share in _PROPOSALS_BY_LEVEL[: 2 * (seen.order - 1)]]
    tree = prune_tree(*grow_tree(model, seen, proposals, _LEAST_USES / max_arcs), max_arcs)
    return as_grammar(tree, model.vocabulary)
