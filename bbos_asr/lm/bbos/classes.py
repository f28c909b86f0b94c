"""Classes of words, from their tags and their places in the ontology's tree."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Ints
from bbos_asr.lm.bbos.lexicon import Lexicon
from bbos_asr.lm.bbos.ontology import ANY, NONE
from bbos_asr.lm.sorting import rank_pairs
from bbos_asr.lm.vocabulary import RESERVED

# For each depth: the share of the text that makes a class, and how many words stand alone.
_DEPTHS = ((1 / 400, 100), (1 / 2000, 200), (1 / 8000, 400))


class WordClasses(NamedTuple):
    """Maps from word ids to classes. In each, the commonest words are classes of their own."""

    tags: Ints
    depths: list[Ints]  # a tag and a concept, from the coarsest to the finest


def word_classes(lexicon: Lexicon) -> WordClasses:
    """Each word is classed by its commonest reading. Get `lexicon` from `link`."""
    reading, counts = lexicon.commonest_readings(), lexicon.corpus.word_counts()
    tag, lexeme, ontology = lexicon.tag.ids[reading], lexicon.lexeme[reading], lexicon.ontology
    concept = np.where(lexeme == NONE, NONE, ontology.concept[lexeme])
    trusted = np.where((lexeme != NONE) & (ontology.part[lexeme] == ANY), 0, tag + 1)
    by_frequency = np.argsort(-counts, kind="stable")

    def with_own(classes: Ints, commonest: int) -> Ints:
        alone = np.append(by_frequency[:commonest], np.arange(len(RESERVED)))
        classes = classes.copy()
        classes[alone] = classes.max() + 1 + alone
        return np.unique(classes, return_inverse=True)[1].astype(np.int32)

    depths = []
    for share, commonest in _DEPTHS:
        mass = np.minimum(counts / (share * counts.sum()), 1 / 3)
        mass[by_frequency[:commonest]] = 0
        depths.append(with_own(_cut(ontology.parent, concept, trusted, mass), commonest))
    return WordClasses(with_own(tag, _DEPTHS[0][1]), depths)


def _cut(parent: Ints, concept: Ints, tag: Ints, mass: Ints) -> Ints:
    """Words climb the tree, deepest first, until those of one tag at one concept weigh 1."""
    parent = np.append(parent, NONE)
    depth, above = (parent != NONE).astype(np.int64), parent
    while (above != NONE).any():
        depth, above = depth + depth[above], above[above]
    concept = concept.copy()
    for level in range(depth[concept].max(), 0, -1):
        here = np.flatnonzero(depth[concept] == level)
        group = rank_pairs(concept[here].astype(np.int32), tag[here].astype(np.int32)).rank
        light = here[np.bincount(group, mass[here])[group] < 1]
        concept[light] = parent[concept[light]]
    return rank_pairs((concept + 1).astype(np.int32), tag.astype(np.int32)).rank
