"""Perplexity, and the scores of sentences."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bbos_asr import __version__
from bbos_asr.io.files import split_words
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.corpus import Corpus, Text, read_for, read_on, split_sentences
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LanguageModel
from bbos_asr.lm.vocabulary import BOS, EOS, UNK, Vocabulary
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track

log = logging.getLogger(__name__)

_LOG10_SHARE_IN_A_CLASS = -1  # a class is worth ten rare words or more


@dataclass(frozen=True)
class Perplexity:
    """`tokens` counts every word and each `</s>`. `oovs` were scored as the unknown word.

    `has_unknown_class` says that the model counted such words in training. If it did not, what it
    gives them is an accident of its smoothing, and models compare by `ppl_without_oovs`.
    """

    log10_prob: float
    tokens: int
    oovs: int
    sentences: int
    log10_prob_of_oovs: float
    vocabulary: Vocabulary
    has_unknown_class: bool = True

    @property
    def ppl(self) -> float:
        return 10 ** min(-self.log10_prob / self.tokens, 300)

    @property
    def ppl_without_oovs(self) -> float:
        """SRILM's convention for a closed vocabulary. It flatters small vocabularies."""
        return 10 ** min(
            (self.log10_prob_of_oovs - self.log10_prob) / (self.tokens - self.oovs), 300
        )

    @property
    def signature(self) -> str:
        """The settings that must agree before two perplexities can be compared."""
        words = f"vocab:{len(self.vocabulary)}-{self.vocabulary.signature}"
        unknown = "class" if self.has_unknown_class else "word"
        return f"{words}|oov:scored|unk:{unknown}|eos:counted|version:{__version__}"

    def __str__(self) -> str:
        advice = ""
        if self.oovs and not self.has_unknown_class:
            advice = "The model saw few or no OOVs in training, so compare models without them.\n"
        return (
            f"{self.sentences} sentences, {self.tokens} tokens with </s>, {self.oovs} OOVs\n"
            f"log10 probability {self.log10_prob:.3f}\n"
            f"perplexity {self.ppl:.3f} with OOVs, {self.ppl_without_oovs:.3f} without\n"
            f"{advice}{self.signature}"
        )

    def as_dict(self) -> dict[str, Any]:
        names = ("ppl", "log10_prob", "tokens", "oovs", "sentences", "ppl_without_oovs")
        settings = {
            "has_unknown_class": self.has_unknown_class,
            "signature": self.signature,
            "vocabulary": self.vocabulary.signature,
        }
        return {name: getattr(self, name) for name in names} | settings


@dataclass(frozen=True)
class ScoredSentence:
    """A sentence's words and its `</s>`, each with its score."""

    words: list[str]
    log10_probs: Floats
    is_oov: list[bool]

    def __str__(self) -> str:
        return f"{self.log10_probs.sum():.6f}\t{' '.join(self.words[:-1])}"

    def by_word(self) -> str:
        rows = zip(self.log10_probs.tolist(), self.words, self.is_oov, strict=True)
        return "".join(f"{p:.6f}\t{word}" + "\tOOV" * oov + "\n" for p, word, oov in rows)

    def as_dict(self, by_word: bool) -> dict[str, Any]:
        summary = {
            "words": self.words,
            "log10_prob": self.log10_probs.sum(),
            "oovs": sum(self.is_oov),
        }
        return summary | ({"log10_probs": self.log10_probs.tolist()} if by_word else {})


def perplexity(model: LanguageModel, text: Text) -> Perplexity:
    """Score a file of one sentence a line, or a list of sentences."""
    tokens = read_on(text, model.vocabulary).tokens

    def totals(batch: Ints) -> list[Any]:
        log10_probs = model.score_batch(batch)
        of_oovs = log10_probs[batch == UNK]
        impossible = np.count_nonzero(of_oovs <= IMPOSSIBLE_LOG10_PROB)
        return [
            log10_probs.sum(),
            of_oovs.sum(),
            len(of_oovs),
            np.count_nonzero(batch == BOS),
            impossible,
        ]

    batches = list(split_sentences(tokens, model.tokens_per_batch))
    sums = np.sum(list(track(thread_map(totals, batches), "Scoring", len(batches))), axis=0)
    log10_prob, of_oovs, oovs, sentences, impossible = sums.tolist()
    if impossible:
        log.warning(
            "the model has no unknown word, so %d OOVs scored about 1e-100 each, as in KenLM. "
            "Go by the perplexity without OOVs.",
            impossible,
        )
    return Perplexity(
        log10_prob,
        len(tokens) - int(sentences),
        int(oovs),
        int(sentences),
        of_oovs,
        model.vocabulary,
        has_unknown_class=model.oov_log10_share < _LOG10_SHARE_IN_A_CLASS,
    )


def score_words(
    model: LanguageModel, text: Text, *, oovs_as_unk: bool = False
) -> Iterator[ScoredSentence]:
    """Each sentence of the text, word by word. The scores are those of `score_sentences`."""
    corpus = read_for(text, model.vocabulary)
    tokens = read_on(corpus, model.vocabulary).tokens
    log10_probs = _word_log10_probs(model, tokens, oovs_as_unk)
    spelling = np.array(corpus.vocabulary.words, object)
    for first, last in zip(
        np.flatnonzero(tokens == BOS), np.flatnonzero(tokens == EOS), strict=True
    ):
        span = slice(first + 1, last + 1)
        is_oov = (tokens[span] == UNK).tolist()
        yield ScoredSentence(spelling[corpus.tokens[span]].tolist(), log10_probs[span], is_oov)


def score_sentences(
    model: LanguageModel, sentences: Sequence[str], *, oovs_as_unk: bool = False
) -> Floats:
    """The log10 probability of each sentence with its `</s>`. An empty one has a score too.

    A word outside the vocabulary is no likelier than a rare word inside it. With `oovs_as_unk` it
    gets the whole probability of the unknown word, as in KenLM and in a perplexity.
    """
    if isinstance(sentences, str):
        raise TypeError("give a list of sentences, not one string")
    if len(sentences) == 0:
        return np.zeros(0)
    words = list(map(split_words, sentences))
    ids = model.vocabulary.ids(itertools.chain.from_iterable(words))
    kept = np.flatnonzero((ids != BOS) & (ids != EOS))
    offsets = kept.searchsorted(np.cumsum([0, *map(len, words)]))
    tokens = Corpus.from_words(ids[kept], offsets, model.vocabulary).tokens
    log10_probs = _word_log10_probs(model, tokens, oovs_as_unk)
    return np.add.reduceat(log10_probs, np.flatnonzero(tokens == BOS))


def _word_log10_probs(model: LanguageModel, tokens: Ints, oovs_as_unk: bool) -> Floats:
    log10_probs = model.log10_probs(tokens)
    if model.shares_unknown_word and not oovs_as_unk and UNK in tokens:
        log10_probs[tokens == UNK] += model.oov_log10_share
    return log10_probs
