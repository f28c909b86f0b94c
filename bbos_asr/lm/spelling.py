"""How a word that a vocabulary lacks is likely to be spelt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.kernel import Floats
from bbos_asr.lm.corpus import Corpus
from bbos_asr.lm.ngram.counting import count_ngrams
from bbos_asr.lm.ngram.estimation import estimate
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.vocabulary import BOS, RESERVED, Vocabulary

ORDER = 5


@dataclass(frozen=True)
class SpellingModel:
    """A character n-gram whose sentences are words, so it sums to one over all spellings.

    It learns from each word of a vocabulary once, since unknown words look like rare ones. Any
    model therefore has one, and no file need keep it.
    """

    ngram: NgramModel

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> SpellingModel:
        words = vocabulary.words[len(RESERVED) :] or [""]
        characters = Vocabulary(sorted(set("".join(words))))
        counts = count_ngrams(_spelt(words, characters), ORDER)
        return cls(estimate(counts, characters, "kn"))

    def log10_probs(self, words: Sequence[str]) -> Floats:
        """log10 P(spelling | the word is unknown), for each of `words`."""
        if len(words) == 0:
            return np.zeros(0)
        tokens = _spelt(words, self.ngram.vocabulary).tokens
        return np.add.reduceat(self.ngram.log10_probs(tokens), np.flatnonzero(tokens == BOS))


def _spelt(words: Sequence[str], characters: Vocabulary) -> Corpus:
    first_character = offsets([len(word) for word in words])
    return Corpus.from_words(characters.ids("".join(words)), first_character, characters)
