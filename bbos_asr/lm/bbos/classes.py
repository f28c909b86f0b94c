"""Classes of words, from their tags and their places in the ontology."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import rank_pairs
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.bbos.links import OntologyLinks
from bbos_asr.lm.bbos.ontology import ANY, NONE, roots_and_depths
from bbos_asr.lm.vocabulary import RESERVED

_TOKEN_SHARES = (1 / 400, 1 / 2000)  # of the text, that make a coarse and a fine concept
_ALONE_AMONG_TAGS, _ALONE_AMONG_CONCEPTS = 100, 400
_CLASSES_OF_OWN_WORDS = 100


class WordClasses(NamedTuple):
    """Maps from word ids to classes.

    The commonest words stand alone in `tags`, and in the others if the ontology lacks them.
    """

    tags: Ints
    depths: list[Ints]  # a tag with a coarse concept, and with a fine one
    kinds: Ints  # a tag with the lexeme's kind
    # These pool a lexeme's forms.
    bare_depths: list[Ints]
    bare_kinds: Ints
    lexemes: Ints


def word_classes(links: OntologyLinks) -> WordClasses:
    """Each word is classed by its commonest reading. Get `links` from `link`."""
    ontology, counts = links.ontology, links.corpus.word_counts()
    reading = links.commonest_readings()
    tag, lexeme = links.tag.ids[reading], links.lexeme[reading]
    is_linked = lexeme != NONE
    concept, kind, part = (
        np.where(is_linked, column[lexeme], NONE)
        for column in (ontology.concept, ontology.kind, ontology.part)
    )
    is_own = part == ANY
    # Taggers misjudge rare names, and know nothing of those that the text lacks.
    tag[is_own] = _commonest(tag[is_own], kind[is_own], counts[is_own])
    bare = np.where(is_linked, len(links.tag.values) + part, tag)
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]

    def numbered(first: Ints, second: Ints, alone: Ints) -> Ints:
        classes = _ranked(first, second)
        alone = np.append(alone, np.arange(len(RESERVED)))
        classes[alone] = classes.max() + 1 + alone
        return _ranked(classes, classes)

    unlinked = np.setdiff1d(commonest[:_ALONE_AMONG_CONCEPTS], np.flatnonzero(is_linked))
    # No word makes a class by itself, and a user's words make theirs however rare they are.
    least = is_own * min(1 / 2, _CLASSES_OF_OWN_WORDS / max(is_own.sum(), 1))
    masses = [np.minimum(counts / (share * counts.sum()), 1 / 3) for share in _TOKEN_SHARES]

    def depths(group: Ints) -> list[Ints]:
        cuts = (_cut(ontology.parent, concept, group, np.maximum(m, least)) for m in masses)
        return [numbered(group, cut, unlinked) for cut in cuts]

    # A user's ontology may fall into thousands of trees, each of them a kind.
    kind[is_own & (np.bincount(kind + 1, least)[kind + 1] < 1)] = NONE
    return WordClasses(
        numbered(tag, tag, commonest[:_ALONE_AMONG_TAGS]),
        depths(tag),
        numbered(tag, kind, unlinked),
        depths(bare),
        numbered(bare, kind, unlinked),
        numbered(lexeme, lexeme, np.flatnonzero(~is_linked)),
    )


def _ranked(first: Ints, second: Ints) -> Ints:
    """A number for each distinct pair, in which `NONE` is a value like any other."""
    return rank_pairs((first + 1).astype(np.int32), (second + 1).astype(np.int32)).rank


def _commonest(values: Ints, groups: Ints, counts: Ints) -> Ints:
    """For each item, the value with the highest count in its group."""
    pair = _ranked(groups, values)
    order = np.lexsort((-np.bincount(pair, counts)[pair], groups))
    return values[order[np.searchsorted(groups[order], groups)]]


def _cut(parent: Ints, concept: Ints, group: Ints, mass: Floats) -> Ints:
    """Words climb the tree, deepest first, until those of one group at one concept weigh 1."""
    depth, concept = np.append(roots_and_depths(parent)[1], NONE), concept.copy()
    for level in range(depth[concept].max(), -1, -1):
        here = np.flatnonzero(depth[concept] == level)
        mates = _ranked(concept[here], group[here])
        light = here[np.bincount(mates, mass[here])[mates] < 1]
        concept[light] = parent[concept[light]]
    return concept
