"""Who is related to whom, and how closely: breadth-first searches, 64 at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import group_starts, rank_pairs
from bbos_asr.kernel import Ints, Keys, tight_kernel
from bbos_asr.lm.bbos.links import OntologyLinks
from bbos_asr.lm.bbos.ontology import ANY, NONE

_BLOCK = 64
_BITS_IN_BYTE = np.array([byte.bit_count() for byte in range(256)], np.uint8)


class Pairs(NamedTuple):
    """Terms whose lexemes lie `distance` apart. These are all such pairs of their givers."""

    distance: int
    giver: Ints
    receiver: Ints


class Relatives:
    """The terms of a linked text, which give and receive counts.

    As published, a term is a lexeme with all of its forms, related to those of its part of speech.
    With `plus`, it is a lexeme under one tag, related to those of that tag, by is-a edges too.
    A user's own lexemes have no part of speech, and their tags are not trusted.
    """

    def __init__(self, links: OntologyLinks, plus: bool = False) -> None:
        self.links = links
        part = links.ontology.part[links.lexeme]
        group = np.where(plus & (part != ANY), ANY + 1 + links.tag.ids, part).astype(np.int32)
        self._group, self.lexeme, self.term_of_reading = rank_pairs(group, links.lexeme)
        term, self.words, form = rank_pairs(self.term_of_reading, links.word)
        self.first_word = group_starts(term, 0, len(self) + 1, 0)
        self.form_counts = np.diff(self.first_word)
        linked = form != NONE
        self.count_of_form = np.bincount(form[linked], links.count[linked], len(self.words))
        self.count = np.bincount(term, self.count_of_form, len(self))
        graph = links.ontology.graph(with_is_a=plus)
        self._graph = graph.indptr.astype(np.int32), graph.indices.astype(np.int32)

    def __len__(self) -> int:
        return len(self.lexeme)

    def related_words(self, max_distance: int) -> Ints:
        """The R of equation 2: for each term, the words within `max_distance` of it."""
        totals = np.zeros(len(self), np.int64)
        for forms in np.unique(self.form_counts):
            terms = np.flatnonzero(self.form_counts == forms)
            for _, targets, reached in self._searches(terms, max_distance):
                in_reach = np.bitwise_or.reduce(reached).view(np.uint8).reshape(-1, 8)
                totals[targets] += forms * _BITS_IN_BYTE[in_reach].sum(axis=1, dtype=np.int64)
        return totals

    def pairs(self, max_distance: int, givers: Ints | None = None) -> Iterator[Pairs]:
        """All relatives of the `givers`, by default the terms in the text, a few at a time."""
        givers = np.flatnonzero(self.count) if givers is None else givers
        for sources, targets, reached in self._searches(givers, max_distance):
            for distance, bits in enumerate(reached, 1):
                hit = np.flatnonzero(bits)
                flags = np.unpackbits(bits[hit].view(np.uint8), bitorder="little")
                cell = np.flatnonzero(flags.view(np.bool_))
                yield Pairs(distance, sources[cell % _BLOCK], targets[hit][cell // _BLOCK])

    def _searches(self, terms: Ints, max_distance: int) -> Iterator[tuple[Ints, Ints, Keys]]:
        """Sources, targets, and for each distance and target a bit for each source that far off."""
        for group in np.unique(self._group[terms]):
            members = terms[self._group[terms] == group].astype(np.int32)
            targets = np.flatnonzero(self._group == group).astype(np.int32)
            for first in range(0, len(members), _BLOCK):
                sources = members[first : first + _BLOCK]
                reached = np.zeros((max_distance, len(targets)), np.uint64)
                scratch = np.zeros((3, len(self.links.ontology)), np.uint64)
                _search(*self._graph, self.lexeme[sources], self.lexeme[targets], scratch, reached)
                yield sources, targets, reached


@tight_kernel
def _search(
    first_edge: Ints, neighbour: Ints, sources: Ints, targets: Ints, scratch: Keys, reached: Keys
) -> None:
    """Breadth-first from up to 64 sources at once: a node has one bit for each of them."""
    seen, frontier, arriving = scratch[0], scratch[1], scratch[2]
    for bit, node in enumerate(sources):
        seen[node] = frontier[node] = np.uint64(1) << np.uint64(bit)
    for step in range(len(reached)):
        for node in range(len(seen)):
            if frontier[node]:
                for edge in range(first_edge[node], first_edge[node + 1]):
                    arriving[neighbour[edge]] |= frontier[node]
        for node in range(len(seen)):
            frontier[node] = arriving[node] & ~seen[node]
            seen[node] |= arriving[node]
        for at, node in enumerate(targets):
            reached[step, at] = frontier[node]
