"""Dependencies as constraint-grammar roles: each word's governor, and the complements it needs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bbos_asr.annotate.treebank import ROOT, Column, Treebank
from bbos_asr.kernel import Ints, Mask

MAX_NEEDS = 3

# spaCy's English labels and Universal Dependencies, under one set of names.
_SAME_LABELS = {
    "subj": "nsubj csubj expl",
    "subjpass": "nsubjpass csubjpass nsubj:pass csubj:pass",
    "auxpass": "aux:pass",
    "obj": "dobj",
    "iobj": "dative",
    "pred": "attr acomp oprd",
    "pobj": "pcomp",
    "prt": "compound:prt",
    "agent": "obl:agent",
    "poss": "nmod:poss",
    "relcl": "acl:relcl",
    "prep": "obl",
}
_LABEL_OF = {old: new for new, olds in _SAME_LABELS.items() for old in olds.split()}
_COMPLEMENTS = "subj subjpass obj iobj pred ccomp xcomp pobj prt agent cop det poss"

# A phrase such as "on ..." is a complement of "depend" if the corpus shows them together this much.
_MIN_TIMES_TOGETHER, _MIN_SHARE_OF_HEAD, _MIN_TIMES_CHANCE = 5, 0.15, 4.0


def relabel(column: Column, rename: Callable[[str], str]) -> Column:
    return Column.of(column.ids, [rename(value) for value in column.values])


def is_one_of(column: Column, values: str) -> Mask:
    """For each token, whether its value is among the space-separated `values`."""
    return np.isin(column.values, values.split())[column.ids]


def _label(deprel: str) -> str:
    relation = deprel.lower().partition(":")[0]
    return _LABEL_OF.get(deprel.lower()) or _LABEL_OF.get(relation, relation)


class Roles:
    """A treebank's dependencies. A root is its own governor, as in a constraint grammar."""

    def __init__(self, treebank: Treebank) -> None:
        self.treebank = treebank
        self.position = np.arange(treebank.tokens, dtype=np.int32)
        self.governor = np.where(treebank.head == ROOT, self.position, treebank.head)
        self.label = relabel(treebank.deprel, _label)

    def first_dependent(self, is_candidate: Mask) -> Ints:
        """For each token, its first dependent among the candidates, or -1."""
        candidates = np.flatnonzero(is_candidate & (self.governor != self.position))
        none = len(self.position)
        first = np.full(none, none, np.int64)
        np.minimum.at(first, self.governor[candidates], candidates)
        return np.where(first == none, -1, first).astype(np.int32)

    def governs(self, is_candidate: Mask) -> Mask:
        return self.first_dependent(is_candidate) >= 0

    @cached_property
    def lemma(self) -> Column:
        """Lemmas, or the words themselves where the treebank has none."""
        return self.treebank.form if self.treebank.lemma.values == ["_"] else self.treebank.lemma

    def needs(self, *, left: bool, right: bool, by_statistics: bool) -> list[Ints]:
        """For each need role, the token that fills it or -1, in sentence order."""
        is_complement = is_one_of(self.label, _COMPLEMENTS)
        if by_statistics:
            is_complement |= self._is_selected_phrase()
        is_complement &= np.where(self.position < self.governor, left, right)
        fillers = []
        for _ in range(MAX_NEEDS):
            fillers.append(self.first_dependent(is_complement))
            is_complement[fillers[-1][fillers[-1] >= 0]] = False
        return fillers

    def _is_selected_phrase(self) -> Mask:
        is_phrase = is_one_of(self.label, "prep nmod") & (self.position > self.governor)
        phrases = np.flatnonzero(is_phrase)
        marker = self.first_dependent(is_one_of(self.label, "case"))[phrases]  # UD's preposition
        lemmas = self.lemma.ids
        preposition = lemmas[np.where(marker >= 0, marker, phrases)]
        head = lemmas[self.governor[phrases]]
        pairs = head.astype(np.int64) << 32 | preposition
        _, pair, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        share = counts[pair] / np.bincount(lemmas)[head]
        chance = np.bincount(preposition)[preposition] / len(lemmas)
        is_phrase[phrases] = (counts[pair] >= _MIN_TIMES_TOGETHER) & (
            share >= np.maximum(_MIN_SHARE_OF_HEAD, _MIN_TIMES_CHANCE * chance)
        )
        return is_phrase
