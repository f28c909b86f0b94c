"""Training a word n-gram from text or from counts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bbos_asr.arrays.workspace import DEFAULT_LIMIT_BYTES, Workspace
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.kernel import Floats
from bbos_asr.lm.corpus import (
    Corpus,
    Text,
    choose_vocabulary,
    normalized,
    normalizer_for,
    read_corpus,
    read_on,
)
from bbos_asr.lm.estimation.smoothing import Method
from bbos_asr.lm.held_out import hold_out
from bbos_asr.lm.memorised import unseen_by
from bbos_asr.lm.ngram.counting import NgramCounts, count_ngrams, count_weighted
from bbos_asr.lm.ngram.estimation import estimate
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.vocabulary import Vocabulary
from bbos_asr.parallel import Workers
from bbos_asr.text.normalizer import Normalize

MAX_TRAINING_ORDER = 9


def train_ngram(
    text: Text | None = None,
    method: Method = "kn",
    order: int = 3,
    *,
    count_file: StrPath | None = None,
    sentence_weights: Sequence[float] | Floats | None = None,
    vocabulary: Vocabulary | None = None,
    vocabulary_size: int | None = None,
    interpolate: bool = True,
    min_counts: Sequence[float] = (),
    dev: Text | None = None,
    normalize: Normalize = "auto",
    memory_bytes: int = DEFAULT_LIMIT_BYTES,
    workers: Workers | None = None,
) -> NgramModel:
    """Train a modified Kneser-Ney (`kn`) or Witten-Bell (`wb`) model.

    Args:
        text: A file of one sentence a line, or the sentences.
        count_file: Counts to train on in place of `text`. They may be fractional, and
            Kneser-Ney then works on expected counts.
        sentence_weights: How much each sentence of `text` counts, such as a recogniser's
            confidence in it. Kneser-Ney takes a weight as the chance that the sentence is real.
        vocabulary: The words to model. Others count as the unknown word.
        vocabulary_size: Model this many of the commonest words.
        interpolate: False makes a back-off model, whose seen n-grams owe nothing to lower orders.
        min_counts: The least count that keeps an n-gram of order 1, 2, and so on.
        dev: Text to tune Kneser-Ney's discounts on. What the counts have seen of it does not count.
        normalize: Formatted prose is put into spoken form, unless this is `none`.
        memory_bytes: The cap on memory when training on unweighted `text`. The model is the same.
    """
    check_order(order)
    if method not in ("kn", "wb"):
        raise InputError(f"the method is 'kn' or 'wb', not {method!r}.")
    if vocabulary is not None and vocabulary_size is not None:
        raise InputError("give either a vocabulary or its size, not both.")
    if vocabulary_size is not None and vocabulary_size < 1:
        raise InputError("a vocabulary needs at least one word.")
    if dev is not None and (method == "wb" or not interpolate):
        raise InputError("a dev text tunes only the discounts of interpolated Kneser-Ney.")
    held_out = None if dev is None else read_corpus(dev)  # a bad file fails before the long work
    normalizer = normalizer_for(normalize, vocabulary, held_out)
    tuning_counts = None
    with Workspace(memory_bytes) as workspace:
        if text is not None and count_file is None:
            corpus = read_corpus(text, workspace)
            corpus = normalized(corpus, normalizer, workspace, sentence_weights is not None)
            vocabulary = vocabulary or choose_vocabulary(
                corpus.vocabulary,
                corpus.word_counts() if vocabulary_size else None,
                vocabulary_size,
            )
            corpus = read_on(corpus, vocabulary, workspace)
            weights = None if sentence_weights is None else np.asarray(sentence_weights, np.float64)

            def count(text: Corpus, weights: Floats | None) -> NgramCounts:
                if weights is None:
                    return count_ngrams(text, order, workspace, workers)
                return count_weighted(text, order, weights, expected=method == "kn")

            counted = count(corpus, weights)
            if held_out is not None:
                split = hold_out(corpus, held_out)
                held_out = split.dev
                if split.hides_text:
                    own_weights = None if weights is None else weights[split.counted]
                    tuning_counts = count(split.train, own_weights)
                del split
            del corpus
        elif count_file is not None and text is None and sentence_weights is None:
            from bbos_asr.lm.ngram.count_files import count_listed, read_count_file

            listed = read_count_file(count_file, order)
            vocabulary = vocabulary or choose_vocabulary(
                listed.vocabulary, listed.word_counts(), vocabulary_size
            )
            if held_out is not None:  # there is no text to compare it with
                untuned = estimate(count_listed(listed, vocabulary, True), vocabulary, method)
                held_out = unseen_by([untuned], read_on(held_out, vocabulary))
            counted = count_listed(listed, vocabulary, expected=method == "kn")
        else:
            raise InputError("give either a text, with any sentence weights, or a count file.")
        return estimate(
            counted,
            vocabulary,
            method,
            interpolate=interpolate,
            min_counts=min_counts,
            dev=held_out,
            tuning_counts=tuning_counts,
            report=True,
            workspace=workspace,
        )


def check_order(order: int) -> None:
    if not 1 <= order <= MAX_TRAINING_ORDER:
        raise InputError(f"the order may be 1 to {MAX_TRAINING_ORDER}, not {order}.")
