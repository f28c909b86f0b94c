"""Turning any model into a back-off word n-gram."""

from __future__ import annotations

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.io.symbols import Symbols
from bbos_asr.lm.compile.fitting import fit_ngrams, union_of_ngrams
from bbos_asr.lm.compile.growing import grow
from bbos_asr.lm.compile.pruning import check_room, prune, shorten
from bbos_asr.lm.fst.grammar import Grammar, restricted, to_grammar
from bbos_asr.lm.mixture import Mixture
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.counting import trie_with_suffixes
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.training import MAX_TRAINING_ORDER, check_order

DEFAULT_ORDER = 4
_DEFAULT_GROWTH = 2  # unseen n-grams for each seen one
_MOST_DEFAULT_GROWTH = 10_000_000
_PROPOSALS_PER_PLACE = 1.8
_PROPOSALS_BY_ORDER = np.array([6, 5, *2 * 0.5 ** np.arange(MAX_TRAINING_ORDER)])  # from bigrams up
_LEAST_USES = 0.4  # of a history in `max_ngrams` tokens: a rarer one's n-grams would be pruned


def compile_ngrams(
    model: LanguageModel, order: int | None = None, max_ngrams: int | None = None
) -> NgramModel:
    """A back-off n-gram that stands in for `model`, of at most this order and size.

    An n-gram stays as it is, and a mixture of n-grams is merged. Any other model is approximated,
    by default with a 4-gram, three times the size of a trigram of its text.
    """
    if order is not None:
        check_order(order)
    if max_ngrams is not None:
        check_room(len(model.vocabulary), max_ngrams)
    leaves = _leaves(model)
    if any(isinstance(leaf, Grammar) for leaf in leaves):
        raise InputError("a grammar does not list its n-grams. Give the model that it came from.")
    ngrams = [leaf for leaf in leaves if isinstance(leaf, NgramModel)]
    if len(ngrams) < len(leaves):
        own_order = DEFAULT_ORDER if model.history_words is None else model.history_words + 1
        return _approximated(model, order or min(own_order, DEFAULT_ORDER), max_ngrams)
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
    """A grammar that stands in for `model`, on those of its words that `symbols` has."""
    if isinstance(model, Grammar) and order is None and max_ngrams is None:
        return restricted(model, symbols)
    return to_grammar(compile_ngrams(model, order, max_ngrams), symbols)


def _leaves(model: LanguageModel) -> list[LanguageModel]:
    if isinstance(model, Mixture):
        return [leaf for component in model.components for leaf in _leaves(component)]
    return [model]


def _approximated(model: LanguageModel, order: int, max_ngrams: int | None) -> NgramModel:
    """Grow more n-grams than there is room for, and prune them."""
    # The empty rows give the trie its full order, whatever the model has seen.
    rows = [np.zeros((0, order), np.int32), *model.seen_ngrams(order)]
    seen = trie_with_suffixes(len(model.vocabulary), rows)[0]
    del rows
    if max_ngrams is None:
        size = seen.nodes_of(min(order, 3))[1]
        max_ngrams = size + min(_DEFAULT_GROWTH * size, _MOST_DEFAULT_GROWTH)
    shares = _PROPOSALS_BY_ORDER[: order - 1]
    proposals = [int(share / shares.sum() * _PROPOSALS_PER_PLACE * max_ngrams) for share in shares]
    return prune(grow(model, seen, proposals, _LEAST_USES / max_ngrams), max_ngrams=max_ngrams)
