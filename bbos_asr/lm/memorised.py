"""Finding the sentences that finished models were trained on, when their text is not at hand.

A model lists every trigram of a sentence that it was trained on. It may do so for a new one too,
if that is a common command or the model is very large. But the model itself says how likely that
is: after each history, it is the probability of the words that are listed there.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from bbos_asr.arrays.hashing import hash_rows
from bbos_asr.arrays.ragged import spans
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, Mask
from bbos_asr.lm.corpus import Corpus
from bbos_asr.lm.held_out import NEGLIGIBLE_SHARE, limit_unknown_words
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.vocabulary import BOS, EOS, UNK

log = logging.getLogger(__name__)

_ORDER = 3
_CHANCE_OF_A_SURE_COPY, _CHANCE_OF_A_LIKELY_COPY = 0.01, 0.5
_MOST_FOLLOWERS = 30  # a history with more says little, and takes long to score
_LARGEST_SHARE = 0.75  # past it, what remains is the copies that were too short to tell


def unseen_by(models: Sequence[LanguageModel], dev: Corpus) -> Corpus:
    """The part of `dev` that may tune these models. Its vocabulary has all their words."""
    chances = np.min([_chances(model, dev.on(model.vocabulary)) for model in models], axis=0)
    if dev.share_of(chances < _CHANCE_OF_A_SURE_COPY) >= NEGLIGIBLE_SHARE:
        is_copy = chances < _CHANCE_OF_A_LIKELY_COPY  # short ones are never sure
        share = dev.share_of(is_copy)
        if share > _LARGEST_SHARE:
            raise InputError(
                f"about {share:.0%} of this dev text was also training text, so tuning on it would "
                "favour whatever has learnt it by heart. Give text that was not trained on.",
                dev.name,
            )
        log.info("%.0f%% of %s was training text, so only the rest tunes.", 100 * share, dev.name)
        dev = dev.select(~is_copy)
    unknown = np.array([UNK], np.int32)
    log10_rate = min(model.unigram_log10_probs(unknown)[0] for model in models)
    return limit_unknown_words(dev, 10**log10_rate)


def _chances(model: LanguageModel, text: Corpus) -> Floats:
    """For each sentence with only listed n-grams, the chance of that in new text. Others get 1."""
    lengths = text.sentence_lengths()
    chances = np.ones(len(lengths))
    seen = [rows for rows in model.seen_ngrams(_ORDER) if len(rows)]
    if not seen:
        return chances
    order = max(rows.shape[1] for rows in seen)
    listed = np.concatenate([rows for rows in seen if rows.shape[1] == order])

    sentence = np.arange(len(lengths)).repeat(lengths)
    ends, ngrams = _ngrams_of(text.tokens, order)
    is_unlisted = ~_is_among(hash_rows(ngrams), hash_rows(listed))
    is_all_listed = np.bincount(sentence[ends], is_unlisted, len(lengths)) == 0
    if is_all_listed.any():
        tokens = text.select(is_all_listed).tokens
        chances[is_all_listed] = _chances_of_all_listed(model, tokens, listed)
    return chances


def _ngrams_of(tokens: Ints, order: int) -> tuple[Ints, Ints]:
    """Where each n-gram that lies within a sentence ends, and its words."""
    places = np.arange(len(tokens))
    starts = np.maximum.accumulate(places * (tokens == BOS))
    ends = np.flatnonzero(places - starts >= order - 1)
    return ends, tokens[ends[:, None] + np.arange(1 - order, 1)]


def _is_among(keys: Ints, others: Ints) -> Mask:
    """`np.isin`, without its slow sort of both together."""
    others = np.sort(others)
    return others.take(others.searchsorted(keys), mode="clip") == keys


def _chances_of_all_listed(model: LanguageModel, tokens: Ints, listed: Ints) -> Floats:
    """For each sentence, the product over its histories of the listed words' probability."""
    ends, ngrams = _ngrams_of(tokens, listed.shape[1])
    history = np.zeros(len(tokens), np.int64)
    history[ends] = hash_rows(ngrams[:, :-1])
    # Sorted by history, and with the repeats of a mixture's components gone.
    listed = np.unique(listed[_is_among(hash_rows(listed[:, :-1]), history)], axis=0)
    listed_history = hash_rows(listed[:, :-1])
    by_history = listed_history.argsort()
    listed_history, listed_word = listed_history[by_history], listed[by_history, -1]
    first = listed_history.searchsorted(history)
    followers = listed_history.searchsorted(history, "right") - first
    followers[followers > _MOST_FOLLOWERS] = 0

    scorer = model.scorer()
    at = np.flatnonzero(tokens == BOS) + 1
    chances = np.ones(len(at))
    sentences = np.arange(len(at))
    states: Ints = np.full(len(at), scorer.start, np.int64)
    while len(at):
        if (counts := followers[at]).any():
            words = listed_word[spans(first[at], counts)]
            probs = 10 ** scorer.advance(states.repeat(counts), words)[0]
            masses = np.bincount(np.arange(len(at)).repeat(counts), probs, len(at))
            chances[sentences] *= np.where(counts > 0, masses, 1.0)
        states = scorer.advance(states, tokens[at])[1]
        goes_on = tokens[at] != EOS
        at, sentences = at[goes_on] + 1, sentences[goes_on]
        states = scorer.keep_only(states[goes_on])
    return chances
