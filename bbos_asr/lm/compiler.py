"""Turning any model into a back-off word n-gram."""

from __future__ import annotations

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.lm.grammar import Grammar
from bbos_asr.lm.mixture import Mixture
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.counting import trie_with_suffixes
from bbos_asr.lm.ngram.fitting import fit_ngrams, union_of_ngrams
from bbos_asr.lm.ngram.growing import grow
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.pruning import check_room, prune, shorten
from bbos_asr.lm.ngram.training import check_order

DEFAULT_ORDER = 3
_DEFAULT_GROWTH = 2  # unseen n-grams for each seen one
_MOST_DEFAULT_GROWTH = 10_000_000
_PROPOSALS_PER_PLACE = 1.5
_BIGRAM_SHARE = 0.4


def compile_ngrams(
    model: LanguageModel, order: int | None = None, max_ngrams: int | None = None
) -> NgramModel:
    """A back-off n-gram that stands in for `model`, of at most this order and size.

    An n-gram stays as it is, and a mixture of n-grams is merged. Any other model is approximated,
    by default with a trigram of three times as many n-grams as its text showed.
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
        return _approximated(model, order or DEFAULT_ORDER, max_ngrams)
    if not isinstance(model, NgramModel):
        model = fit_ngrams(model, union_of_ngrams(ngrams, model.vocabulary))
    model = shorten(model, order or model.order)
    return model if max_ngrams is None else prune(model, max_ngrams=max_ngrams)


def _leaves(model: LanguageModel) -> list[LanguageModel]:
    if isinstance(model, Mixture):
        return [leaf for component in model.components for leaf in _leaves(component)]
    return [model]


def _approximated(model: LanguageModel, order: int, max_ngrams: int | None) -> NgramModel:
    # The empty rows give the trie its full order, whatever the model has seen.
    rows = [np.zeros((0, order), np.int32), *model.seen_ngrams(order)]
    seen = trie_with_suffixes(len(model.vocabulary), rows)[0]
    del rows
    if max_ngrams is None:
        max_ngrams = len(seen.word) + min(_DEFAULT_GROWTH * len(seen.word), _MOST_DEFAULT_GROWTH)
    shares = np.array([_BIGRAM_SHARE, 1 - _BIGRAM_SHARE, *0.2 * 0.5 ** np.arange(order)])[
        : order - 1
    ]
    proposals = shares / max(shares.sum(), 1e-9) * _PROPOSALS_PER_PLACE * max_ngrams
    return prune(grow(model, seen, proposals.astype(int).tolist()), max_ngrams=max_ngrams)
