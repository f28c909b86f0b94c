"""One step of the forward pass, for many beams at once."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.superarv.forward import Beams, Queries, Scratch, extend, lay_out, multiply_factors
from bbos_asr.lm.superarv.lexicon import TagLexicon
from bbos_asr.lm.superarv.lookup import Lookup, Questions, add_probs

_CELLS_PER_CALL = 1 << 17
_NO_NOISE = np.ones(1)


class Tables(NamedTuple):
    """What a step needs of a `SuperArvModel`, whose fields of the same names explain these."""

    tag_chains: list[Lookup]
    word_chains: list[Lookup]
    lexicon: TagLexicon
    maps: Ints
    remembered: Ints
    beam: int
    min_share: float


class Step:
    """Scores words after beams of the hypotheses in `rows`, which have these `weights`.

    A query is a word, and a beam of `size` hypotheses from `first_row` on.
    """

    def __init__(self, tables: Tables, rows: Ints, weights: Floats) -> None:
        self._tables, self._rows, self._weights = tables, rows, weights

    def probs(self, first_row: Ints, size: Ints, words: Ints) -> Floats:
        """P(word | beam) for each query."""
        probs = np.empty(len(words))
        for place, queries in self._pieces(first_row, size, words):
            probs[place] = np.add.reduceat(self._joint_probs(queries), queries.first_cell[:-1])
        return probs

    def probs_and_beams(
        self, first_row: Ints, size: Ints, words: Ints, rng: np.random.Generator | None = None
    ) -> tuple[Floats, Beams]:
        """Also the beam after each word. With `rng`, what each hypothesis continues is drawn."""
        tables, probs, filled = self._tables, np.empty(len(words)), 0
        most_rows = int(np.minimum(size * self._tag_counts(words), tables.beam).sum())
        beams = Beams.room_for(len(words), most_rows, self._rows.shape[1])
        for place, queries in self._pieces(first_row, size, words):
            joint = self._joint_probs(queries)
            probs[place] = np.add.reduceat(joint, queries.first_cell[:-1])
            filled += extend(
                queries,
                joint,
                tables.lexicon,
                tables.remembered,
                self._rows,
                tables.min_share,
                _NO_NOISE if rng is None else 1 / rng.exponential(size=len(joint)),
                Scratch.of(tables.beam),
                beams.part(place, slice(filled, None)),
            )
        return probs, beams.part(slice(None), slice(filled))

    def _tag_counts(self, words: Ints) -> Ints:
        first_entry = self._tables.lexicon.first_entry
        return first_entry[words + 1] - first_entry[words]

    def _pieces(self, first_row: Ints, size: Ints, words: Ints) -> Iterator[tuple[slice, Queries]]:
        """Runs of the queries that have few enough cells to be scored at once."""
        first_cell = offsets(size * self._tag_counts(words))
        cuts = np.searchsorted(first_cell, np.arange(0, first_cell[-1], _CELLS_PER_CALL))
        for first, stop in pairwise(dict.fromkeys([*cuts.tolist(), len(words)])):
            place, cells = slice(first, stop), first_cell[first : stop + 1] - first_cell[first]
            yield place, Queries(first_row[place], size[place], words[place], cells)

    def _joint_probs(self, queries: Queries) -> Floats:
        """P(hypothesis, tag, word) in each cell."""
        tables = self._tables
        lags, tags = tables.remembered.shape
        trellis = lay_out(queries, tables.lexicon, tags)
        of_tag = self._mean(tables.tag_chains, trellis.tag_questions())

        # A word chain that reads no earlier tags has one answer for a whole beam.
        with_tags: list[Lookup] = []
        without_tags: list[Lookup] = []
        for chain in tables.word_chains:
            (with_tags if (chain.columns[:, 1] >= lags).any() else without_tags).append(chain)
        first_cell = offsets(self._tag_counts(queries.word))
        firsts = queries._replace(size=np.ones_like(queries.size), first_cell=first_cell)
        of_word = self._mean(without_tags, lay_out(firsts, tables.lexicon, tags).word_questions())
        joint = self._mean(with_tags, trellis.word_questions())
        multiply_factors(queries, trellis, self._weights, of_tag, of_word, joint)
        return joint

    def _mean(self, chains: list[Lookup], questions: Questions) -> Floats:
        probs = np.zeros(len(questions.outcome))
        for chain in chains:
            add_probs(chain, self._tables.maps, self._rows, questions, probs)
        return probs
