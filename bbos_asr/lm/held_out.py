"""The text that tunes a model: text that its counts have not seen.

Smoothing that is tuned on counted text learns to trust every count, and then fails on new text.
Yet some sentences really do come again and again, as commands do. Those are told from copies by
their count: a sentence is a copy if the training text has it, but only a few times.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.kernel import Ints, Mask, kernel
from bbos_asr.lm.corpus import Corpus, Text, read_on, split_sentences
from bbos_asr.lm.vocabulary import BOS, EOS, UNK

log = logging.getLogger(__name__)

NEGLIGIBLE_SHARE = 0.05
"""Copies that make up less of a dev text than this change its tuning by less than its noise."""

_PASSAGE_WORDS = 8
_MOST_COPIES = 4  # a sentence that stands more often than this is a common one
_WANTED_TOKENS = 50_000
_LARGEST_SHARE_HELD_OUT = 0.1
_LARGEST_SHARE_HIDDEN = 0.25
_RUNS = 200  # of consecutive sentences, which stand in for documents
_MOST_UNKNOWN_WORDS = 3  # that dev may teach, for each one that the training text's rate explains
_FILTER_BITS = 22


@dataclass(frozen=True)
class Split:
    """Count `train` and tune on `dev`. If the split `hides_text`, then count `whole` again."""

    whole: Corpus
    train: Corpus
    dev: Corpus  # see `Corpus.is_target`
    counted: Ints  # the sentences of `whole` that `train` has

    @property
    def hides_text(self) -> bool:
        return self.train is not self.whole


def hold_out(text: Corpus, dev: Text | None = None) -> Split:
    """Part the training `text` from `dev`, or from some of its own documents if there is none."""
    is_hidden = np.zeros(len(text.sentence_lengths()), np.bool_)
    parted = None
    if dev is not None:
        parted = _without_copies(text, read_on(dev, text.vocabulary), is_hidden)
    held_out, is_hidden = parted or _own_documents(text)
    train = text.select(~is_hidden) if is_hidden.any() else text
    return Split(text, train, _with_targets(held_out, train, text), np.flatnonzero(~is_hidden))


def limit_unknown_words(dev: Corpus, counted_rate: float) -> Corpus:
    """Let dev teach no rate of unknown words far above that of the counts.

    A text that its vocabulary covers has none. Its model then takes the unknown word for one word
    that it never saw, whether it is tuned or not. Were it to learn dev's rate, each misspelling
    would be as likely as all new words together.
    """
    unknown = np.flatnonzero(dev.tokens == UNK)
    allowed = int(_MOST_UNKNOWN_WORDS * counted_rate * len(dev.tokens))
    targets = dev.is_target.copy()
    targets[np.random.default_rng(0).permutation(unknown)[allowed:]] = False
    return replace(dev, targets=targets)


def _with_targets(dev: Corpus, train: Corpus, whole: Corpus) -> Corpus:
    """Words that only the hidden text has are new words too, and so teach nothing either."""
    counts = train.word_counts()
    if train is not whole:
        is_only_hidden = (counts == 0) & (whole.word_counts() > 0)
        dev = replace(dev, targets=dev.is_target & ~is_only_hidden[dev.tokens])
    return limit_unknown_words(dev, counts[UNK] / len(train.tokens))


def _without_copies(text: Corpus, dev: Corpus, is_hidden: Mask) -> tuple[Corpus, Mask] | None:
    """A dev text and hidden sentences of `text`, so that the rest of `text` has no copy of it.

    A few copies leave dev. Many make their originals hide, unless that takes too much of the text.
    """
    is_copy, is_original = _find_copies(text, is_hidden, dev)
    share = dev.share_of(is_copy)
    if share < NEGLIGIBLE_SHARE:
        return dev, is_hidden
    said = f"{share:.0%} of {dev.name} is also in the training text"
    if share <= 0.5:
        log.info("%s, so the rest tunes the model.", said)
        return dev.select(~is_copy), is_hidden
    if text.share_of(is_hidden | is_original) <= _LARGEST_SHARE_HIDDEN:
        log.info("%s, so the counts go without it while they are tuned.", said)
        return dev, is_hidden | is_original
    log.info("%s, and too much of that to leave out, so it cannot tune the model.", said)
    return None


def _own_documents(text: Corpus) -> tuple[Corpus, Mask]:
    sentences = len(text.sentence_lengths())
    if sentences < 2:
        raise InputError(
            "one sentence cannot both train and tune a model. Put each sentence on its own line, "
            "or give other text as --dev.",
            text.name,
        )
    is_chosen = _choose(text, np.union1d([0], text.document_starts))
    if text.share_of(is_chosen) * len(text.tokens) < _wanted_tokens(text) / 2:
        # The documents are too large, or none are marked.
        is_chosen = _choose(text, np.unique(np.arange(_RUNS) * sentences // _RUNS))
    if not is_chosen.any():
        is_chosen[text.sentence_lengths().argmin()] = True
    dev = replace(text.select(is_chosen), name="the held-out text")
    log.info("Holding out %d sentences of %d to tune on", is_chosen.sum(), sentences)
    return _without_copies(text, dev, is_chosen) or (dev, is_chosen)


def _wanted_tokens(text: Corpus) -> float:
    return min(_WANTED_TOKENS, _LARGEST_SHARE_HELD_OUT * len(text.tokens))


def _choose(text: Corpus, starts: Ints) -> Mask:
    """The sentences of some documents, drawn until there is enough text to tune on."""
    lengths = text.sentence_lengths()
    sizes = np.add.reduceat(lengths, starts)
    is_chosen = np.zeros(len(starts), np.bool_)
    tokens = 0
    for document in np.random.default_rng(0).permutation(len(starts)):
        if tokens + sizes[document] <= _LARGEST_SHARE_HELD_OUT * len(text.tokens):
            is_chosen[document] = True
            tokens += sizes[document]
        if tokens >= _wanted_tokens(text):
            break
    return is_chosen.repeat(np.diff(starts, append=len(lengths)))


class _Passages(NamedTuple):
    key: Ints
    sentence: Ints


def _find_copies(text: Corpus, is_hidden: Mask, dev: Corpus) -> tuple[Mask, Mask]:
    """The sentences of `dev` that are copies, and those of `text` that they were taken from.

    Passages are compared, and not whole lines, since a copy may be cut into other lines.
    """
    own = _Passages(*_passages(dev.tokens))
    keys, of_own = np.unique(own.key, return_inverse=True)
    found = _find_passages(text, keys)
    found = _Passages(*(column[~is_hidden[found.sentence]] for column in found))
    counts = np.bincount(found.key, minlength=len(keys))
    is_rare = (counts > 0) & (counts <= _MOST_COPIES)

    passages = np.bincount(own.sentence)
    is_mostly_seen = 2 * np.bincount(own.sentence, counts[of_own] > 0) >= passages
    is_copy = is_mostly_seen & (np.bincount(own.sentence, is_rare[of_own]) > 0)
    is_copied = np.zeros(len(keys), np.bool_)
    is_copied[of_own[is_copy[own.sentence]]] = True
    is_original = np.zeros(len(is_hidden), np.bool_)
    is_original[found.sentence[(is_copied & is_rare)[found.key]]] = True
    return is_copy, is_original


def _find_passages(text: Corpus, keys: Ints) -> _Passages:
    """Each place where the text has one of the sorted `keys`: its index, and the sentence."""
    low_bits = (1 << _FILTER_BITS) - 1
    may_be_sought = np.zeros(low_bits + 1, np.bool_)  # spares most passages the search
    may_be_sought[keys & low_bits] = True
    indices, sentences = [], []
    first_sentence = 0
    for piece in split_sentences(text.tokens, 1 << 20):
        key, sentence = _passages(piece)
        candidates = np.flatnonzero(may_be_sought[key & low_bits])
        index = keys.searchsorted(key[candidates]).clip(max=len(keys) - 1)
        is_found = keys[index] == key[candidates]
        indices.append(index[is_found])
        sentences.append(first_sentence + sentence[candidates[is_found]])
        first_sentence += sentence[-1] + 1
    return _Passages(np.concatenate(indices), np.concatenate(sentences))


@kernel
def _passages(tokens: Ints) -> tuple[Ints, Ints]:
    """A hash of each passage, and its sentence.

    A passage is a run of `_PASSAGE_WORDS` words, or the whole of a shorter sentence.
    """
    keys = np.empty(len(tokens), np.int64)
    sentences = np.empty(len(tokens), np.int64)
    size = sentence = words = 0
    for at, token in enumerate(tokens):
        is_end = token == EOS
        words = 0 if token == BOS else words + (not is_end)
        if is_end != (words >= _PASSAGE_WORDS):
            stop = at + (not is_end)
            key = 0
            for word in tokens[stop - min(words, _PASSAGE_WORDS) : stop]:
                key = (key + word + 1) * 0x2545F4914F6CDD1D
                key ^= key >> 32
            keys[size] = key
            sentences[size] = sentence
            size += 1
        sentence += is_end
    return keys[:size], sentences[:size]
