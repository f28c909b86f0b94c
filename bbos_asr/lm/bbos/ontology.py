"""An ontology as arrays: a graph of lexemes, and a tree of the concepts that they name."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING
from unicodedata import normalize

import numpy as np

from bbos_asr.kernel import Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NOUN, VERB, ADJECTIVE, ADVERB, ANY = range(5)
PARTS_OF_SPEECH = ("noun", "verb", "adjective", "adverb", "any")
NONE = -1
"""No lexeme, or no concept."""


@dataclass(frozen=True, eq=False)
class Ontology:
    """A lexeme is a lemma in one part of speech. A user's own lexemes stand for `ANY` part."""

    name: str
    lemmas: list[str]  # as their source spells them
    part: Ints  # per lexeme
    edges: Ints  # (edges, 2): the published method's graph. A repeated edge weighs more.
    is_a: Ints  # (edges, 2): what bbos-plus adds to it
    concept: Ints  # per lexeme: its commonest sense
    kind: Ints  # per lexeme: one of a few broad groups
    parent: Ints  # per concept, without cycles
    irregular_forms: list[str]
    irregular_lexeme: Ints  # per irregular form

    def __len__(self) -> int:
        return len(self.lemmas)

    @cached_property
    def index(self) -> dict[tuple[str, int], int]:
        """The lexeme of each `key_of` a lemma, and part of speech."""
        keys = zip(map(key_of, self.lemmas), self.part.tolist(), strict=True)
        return dict(zip(keys, range(len(self)), strict=True))

    def graph(self, with_is_a: bool = False) -> csr_array:
        """The symmetric matrix of edge weights."""
        from scipy.sparse import csr_array

        edges = np.vstack([self.edges, self.is_a]) if with_is_a else self.edges
        edges = edges[edges[:, 0] != edges[:, 1]]
        ends = np.vstack([edges, edges[:, ::-1]]).T
        return csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(self), len(self)))

    def __add__(self, other: Ontology) -> Ontology:
        """The two side by side, with no edge between them."""
        lexemes, concepts = len(self), len(self.parent)
        return Ontology(
            f"{self.name} and {other.name}",
            self.lemmas + other.lemmas,
            np.append(self.part, other.part),
            np.vstack([self.edges, other.edges + lexemes]),
            np.vstack([self.is_a, other.is_a + lexemes]),
            np.append(self.concept, other.concept + concepts),
            np.append(self.kind, other.kind + self.kind.max() + 1),
            np.append(self.parent, other.parent + concepts * (other.parent != NONE)),
            self.irregular_forms + other.irregular_forms,
            np.append(self.irregular_lexeme, other.irregular_lexeme + lexemes),
        )


def key_of(word: str) -> str:
    """Words match in any letter case, and a phrase matches the token with `_` for its blanks."""
    return normalize("NFC", word.casefold()).replace(" ", "_").replace("’", "'")


def pair_array(pairs: list[tuple[int, int]]) -> Ints:
    return np.array(pairs, np.int32).reshape(-1, 2)


def roots_and_depths(parent: Ints) -> tuple[Ints, Ints]:
    """Each concept's root, and the steps up to it."""
    root = np.where(parent == NONE, np.arange(len(parent)), parent)
    depth = (parent != NONE).astype(np.int64)
    while (root[root] != root).any():
        root, depth = root[root], depth + depth[root]
    return root, depth


def without_cycles(parent: Ints) -> Ints:
    """`parent`, with the first concept of each cycle made a root."""
    above, lowest = np.append(parent, NONE), np.append(np.arange(len(parent)), NONE)
    for _ in range(len(parent).bit_length()):  # each round doubles the steps taken
        lowest, above = np.minimum(lowest, lowest[above]), above[above]
    cut = parent.copy()
    cut[lowest[above[above != NONE]]] = NONE
    return cut
