"""How a word that a vocabulary lacks is likely to be spelt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.kernel import Floats
from bbos_asr.lm.corpus import Corpus
from bbos_asr.lm.model import LanguageModel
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


class UnknownWords:
    """What a search that spells freely adds to a model's score for `<unk>`.

    Back-off sets about one rare word's probability aside for each word of the vocabulary, and
    that mass is the model's rate of new words. The spelling model divides it among them. So a
    model that counted unknown words and one that never saw any stand on one footing.
    """

    def __init__(self, model: LanguageModel) -> None:
        self.log10_share = model.oov_log10_share
        self.log10_scale = self.log10_share + float(np.log10(len(model.vocabulary)))
        self.spelling = SpellingModel.of(model.vocabulary)

    def log10_shares(self, words: Sequence[str]) -> Floats:
        """log10 of P(word | history) / P(`<unk>` | history), for words outside the vocabulary."""
        return self.log10_scale + self.spelling.log10_probs(words)


def _spelt(words: Sequence[str], characters: Vocabulary) -> Corpus:
    first_character = offsets([len(word) for word in words])
    return Corpus.from_words(characters.ids("".join(words)), first_character, characters)
