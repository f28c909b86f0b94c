"""What `best` knows of each word before it trains: its class, and its features."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bbos_asr.annotate import Treebank
from bbos_asr.arrays.sorting import count_pairs, rank_pairs
from bbos_asr.errors import MissingDependencyError
from bbos_asr.kernel import Ints
from bbos_asr.lm.bbos.classes import word_classes
from bbos_asr.lm.bbos.links import CoverageError, link
from bbos_asr.lm.bbos.ontology_files import OntologySource
from bbos_asr.lm.superarv.tags import DEFAULT_PARTS, extract_tags
from bbos_asr.lm.treebank_corpus import corpus_of
from bbos_asr.lm.vocabulary import BOS, EOS, RESERVED, Vocabulary

log = logging.getLogger(__name__)

CATEGORY, SUPERARV, CONCEPT, FINE_CONCEPT = "category", "SuperARV", "concept", "fine concept"
"""The features that chains of counts read too."""

_WORDS_ALONE = 150
_LEAST_SHARE_OF_AN_ENDING = 1 / 400
_MIN_SUPERARV_COUNT = 50
_LARGEST_WHOLE_CLASS, _FIRST_BAND, _BAND_GROWTH = 300, 100, 4
_RARE_COUNT = 2


class WordFacts(NamedTuple):
    """Maps from word ids to values."""

    classes: Ints
    features: dict[str, Ints]


def word_facts(
    vocabulary: Vocabulary, counts: Ints, treebank: Treebank | None, ontology: OntologySource
) -> WordFacts:
    """Classes are a tag with a concept, or a tag alone, or without a parse the word's ending.

    Classes induced from the text fit it better and new text worse, so none are used.
    """
    words = vocabulary.words
    features = {
        "ending": _numbered([word[-3:] for word in words]),
        # Words never seen must share theirs with some that were, or training would only sink them.
        "frequency": np.log2(counts.clip(_RARE_COUNT)).astype(np.int32),
    }
    if treebank is None:
        features["short ending"] = _numbered([word[-2:] for word in words])
        features["stem"] = _numbered([word[:5] for word in words])
        classes = _apart_from_commonest(_common_values(features["short ending"], counts), counts)
    else:
        features |= _commonest_tags(treebank, vocabulary) | _concepts(
            treebank, vocabulary, ontology
        )
        classes = features.get(CONCEPT, _apart_from_commonest(features[CATEGORY], counts))
    return WordFacts(_banded(_without_unseen_classes(classes, counts), counts), features)


def _commonest_tags(treebank: Treebank, vocabulary: Vocabulary) -> dict[str, Ints]:
    tokens = corpus_of(treebank, vocabulary).tokens
    words = tokens[(tokens != BOS) & (tokens != EOS)]

    def commonest(tags: Ints) -> Ints:
        word, tag, count = count_pairs(words, tags)
        by_count = np.argsort(-count, kind="stable")
        seen, first = np.unique(word[by_count], return_index=True)
        of_word = np.zeros(len(vocabulary), np.int32)
        of_word[seen] = 1 + tag[by_count[first]]
        return of_word

    return {
        CATEGORY: commonest(extract_tags(treebank, ()).ids),
        SUPERARV: commonest(extract_tags(treebank, DEFAULT_PARTS, _MIN_SUPERARV_COUNT).ids),
    }


def _concepts(
    treebank: Treebank, vocabulary: Vocabulary, ontology: OntologySource
) -> dict[str, Ints]:
    try:
        classes = word_classes(link(treebank, vocabulary, ontology))
    except (CoverageError, MissingDependencyError) as error:
        if ontology:  # the user asked for this one
            raise
        log.warning("going on without WordNet: %s", error)
        return {}
    return {
        CATEGORY: classes.tags,  # which also guesses those of words that the parse lacks
        CONCEPT: classes.depths[0],
        FINE_CONCEPT: classes.depths[1],
        "kind": classes.bare_kinds,
        "lexeme": classes.lexemes,
    }


def _numbered(values: Sequence[str]) -> Ints:
    return np.unique(np.array(values, object), return_inverse=True)[1]


def _common_values(values: Ints, counts: Ints) -> Ints:
    """The values, with those that little of the text has made one."""
    is_common = np.bincount(values, counts) >= _LEAST_SHARE_OF_AN_ENDING * counts.sum()
    return np.where(is_common[values], values + 1, 0)


def _apart_from_commonest(classes: Ints, counts: Ints) -> Ints:
    alone = np.union1d(np.argsort(-counts, kind="stable")[:_WORDS_ALONE], range(len(RESERVED)))
    classes = classes.copy()
    classes[alone] = classes.max() + 1 + alone
    return classes


def _without_unseen_classes(classes: Ints, counts: Ints) -> Ints:
    """A class that the text never shows joins the one with most of the rarest words.

    Alone, it would sink without limit. So an unseen unknown word costs what any unseen word does.
    """
    is_rarest = counts == counts[counts > 0].min()
    is_rarest[[BOS, EOS]] = False
    shelter = np.bincount(classes, is_rarest).argmax() if is_rarest.any() else classes[EOS]
    is_seen = np.bincount(classes, counts) > 0
    return np.where(is_seen[classes], classes, shelter)


def _banded(classes: Ints, counts: Ints) -> Ints:
    """Cut each large class into bands of frequency, since scoring a word scores its whole class."""
    order = np.lexsort((-counts, classes))
    rank = np.empty(len(classes), np.int64)
    rank[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    seen_words = np.bincount(classes, counts > 0)[classes]
    # The last band takes any unseen words, and has enough seen ones to vouch for them.
    rank = np.minimum(rank, seen_words - _FIRST_BAND) * (seen_words > _LARGEST_WHOLE_CLASS)
    band = np.log1p(rank * (_BAND_GROWTH - 1) / _FIRST_BAND) // np.log(_BAND_GROWTH)
    return rank_pairs(classes.astype(np.int32), band.astype(np.int32)).rank
