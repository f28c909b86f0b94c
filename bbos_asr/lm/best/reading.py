"""The training text, and a parse of as much of it as `best` needs."""

from __future__ import annotations

import logging

import numpy as np

from bbos_asr.annotate import Treebank
from bbos_asr.annotate.text import cached_annotation, is_conllu, rereadable
from bbos_asr.errors import MissingDependencyError
from bbos_asr.io.files import StrPath
from bbos_asr.kernel import Floats, Ints, Mask, kernel
from bbos_asr.lm.corpus import Corpus, normalized, read_corpus
from bbos_asr.lm.treebank_corpus import corpus_of, training_treebank
from bbos_asr.lm.vocabulary import EOS
from bbos_asr.parallel import Workers
from bbos_asr.text.normalizer import Normalizer

log = logging.getLogger(__name__)

MOST_PARSED_TOKENS = 1_500_000
"""The parse gives each word its commonest tag and lemma, which a sample shows as well."""

_ENGLISH = {"the", "and", "that", "with", "you", "this", "have", "it", "from", "what", "my", "are"}
_MIN_SHARE_OF_ENGLISH = 0.02  # those words make up about a tenth of English text


def read_text(text: StrPath | Treebank, normalizer: Normalizer) -> tuple[Corpus, Treebank | None]:
    """The text on its own words, and its parse if it came with one."""
    if not isinstance(text, Treebank):
        with rereadable(text) as path:
            if not is_conllu(path):
                return normalized(read_corpus(path), normalizer), None
            treebank = training_treebank(path, normalizer)
    else:
        treebank = training_treebank(text, normalizer)
    return corpus_of(treebank), treebank


def parsed_sample(
    text: Corpus, counted: Corpus, given: Treebank | None, workers: Workers | None
) -> Treebank | None:
    """A parse of some of `text`, or None where no parser applies.

    `counted` is the same text on the model's vocabulary.
    """
    is_chosen = telling_sentences(counted, MOST_PARSED_TOKENS)
    if given is not None:
        return given if is_chosen.all() else given.select(np.flatnonzero(is_chosen))
    sample = text if is_chosen.all() else text.select(is_chosen)
    is_common = np.array([word.lower() in _ENGLISH for word in sample.vocabulary.words])
    reason = "the text does not look like English, which is all that the parser knows."
    if is_common[sample.tokens].mean() > _MIN_SHARE_OF_ENGLISH:
        try:
            return cached_annotation(list(sample.lines()), text.name, workers)
        except MissingDependencyError as error:
            reason = str(error)
    log.warning("going on without tags and the ontology: %s CoNLL-U would serve too.", reason)
    return None


def telling_sentences(corpus: Corpus, most_tokens: int) -> Mask:
    """The sentences, up to so many tokens, that show as many words as they can, a few times each.

    A sentence's merit is that of its best word: the root of its count in the whole text, over
    the times that it has been seen so far.
    """
    lengths = corpus.sentence_lengths()
    by_merit = np.argsort(
        -_merits(corpus.tokens, corpus.word_counts(), len(lengths)), kind="stable"
    )
    is_chosen = np.zeros(len(lengths), np.bool_)
    is_chosen[by_merit[lengths[by_merit].cumsum() - lengths[by_merit] < most_tokens]] = True
    return is_chosen


@kernel
def _merits(tokens: Ints, counts: Ints, sentences: int) -> Floats:
    merits, seen = np.zeros(sentences), np.zeros(len(counts))
    sentence = 0
    for word in tokens:
        seen[word] += 1
        if word > EOS:
            merits[sentence] = max(merits[sentence], np.sqrt(counts[word]) / seen[word])
        sentence += word == EOS
    return merits
