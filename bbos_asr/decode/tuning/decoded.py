"""A development set's hypotheses, with their word errors and the sums of their costs."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.decode.formats.formatted import AsScored
from bbos_asr.decode.lattice.lattices import ACOUSTIC, FIRST_PASS_COLUMNS, Lattices
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.search.nbest import nbest_paths
from bbos_asr.decode.search.paths import Paths, best_paths, list_entries
from bbos_asr.decode.search.splicing import spliced_words
from bbos_asr.decode.search.word_errors import as_strings, word_errors
from bbos_asr.decode.tuning.line_search import Pool
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.parallel import thread_map

log = logging.getLogger(__name__)

# The places in a hypothesis's row. Its features are the graph cost, the words, and the columns.
_UTTERANCE, _ERRORS, _ACOUSTIC, _FIRST_FEATURE = range(4)


class Decoded:
    """Lists are known whole from the start. Lattices add what each decoding finds."""

    def __init__(
        self, batches: Sequence[Lattices], references: Mapping[str, Sequence[str]]
    ) -> None:
        self.batches = _with_references(batches, references)
        self.are_lists = all(batch.are_lists for batch in self.batches)
        present = {name for batch in batches for name in batch.arcs.costs}
        self.columns = sorted(present - FIRST_PASS_COLUMNS)
        self._first_id = offsets([len(batch) for batch in self.batches])
        self._formatted = None
        if batches[0].arcs.written is not None:
            self._formatted = AsScored(references)
            references = self._formatted.references

        sentences = [references[name] for batch in self.batches for name in batch.ids]
        said = [word for sentence in sentences for word in sentence]
        self.words = len(said)
        number = {word: i for i, word in enumerate(dict.fromkeys(said))}
        numbered = np.fromiter(map(number.__getitem__, said), np.int64)
        self._said = np.array(as_strings(offsets(list(map(len, sentences))), numbered), object)
        self._numbers = [np.array([number.get(w, -1) for w in b.words]) for b in self.batches]
        shares_words = self._formatted or any((known >= 0).any() for known in self._numbers)
        if len(number) > 1 and not shares_words:
            raise InputError(
                "the references and the development lattices have no word in common. "
                "Give --tune-ref the transcripts of the --tune input, in its letter case."
            )
        self._rows = np.empty((0, _FIRST_FEATURE + 2 + len(self.columns)))

    def wer(self, errors: int) -> float:
        return 100 * errors / max(self.words, 1)

    def multipliers(self, weights: Weights) -> Floats:
        """What each feature counts inside the LM weight's bracket."""
        columns = (weights.columns.get(name, 0.0) for name in self.columns)
        return np.array([1.0, weights.word_penalty, *columns])

    def pool(self) -> Pool:
        return self._entries if self.are_lists else _pool(self._rows)

    def decode(self, points: Sequence[Weights], n: int = 1) -> list[int]:
        """The errors of the best paths at each point. The `n` best there join the pool."""
        if self.are_lists:
            return [self._entries.errors_at(at.lm_weight * self.multipliers(at)) for at in points]

        def of_batch(index: int) -> tuple[Floats, Floats]:
            batch = self.batches[index]
            costs = (point.cost(batch.arcs) for point in points)
            found = [best_paths(batch, c) if n == 1 else nbest_paths(batch, c, n) for c in costs]
            lengths = np.concatenate([np.diff(paths.first_step) for paths in found])
            owner = np.concatenate([paths.owner for paths in found])
            arcs = np.concatenate([paths.arcs for paths in found])
            rows = self._described(index, Paths(batch, owner, offsets(lengths), arcs))
            is_best = np.concatenate([np.diff(paths.owner, prepend=-1) > 0 for paths in found])
            return rows[is_best, _ERRORS].reshape(len(points), -1).sum(axis=1), rows

        errors, rows = zip(*thread_map(of_batch, range(len(self.batches))), strict=True)
        self._rows = np.unique(np.vstack([self._rows, *rows]), axis=0)
        return np.sum(errors, axis=0).astype(int).tolist()

    def errors(self, weights: Weights) -> int:
        """Those of the hypotheses that `rescore` would write, spliced if the weights say so."""
        if not (weights.splice and self.are_lists):
            return self.decode([weights])[0]

        def of_batch(index: int) -> int:
            batch = self.batches[index]
            spliced = spliced_words(batch, weights.cost(batch.arcs))
            return int(self._word_errors(index, np.arange(len(batch)), *spliced).sum())

        return sum(thread_map(of_batch, range(len(self.batches))))

    @cached_property
    def _entries(self) -> Pool:
        def of_batch(index: int) -> Floats:
            return self._described(index, list_entries(self.batches[index]))

        return _pool(np.vstack(list(thread_map(of_batch, range(len(self.batches))))))

    def _word_errors(self, index: int, owner: Ints, first_word: Ints, word: Ints) -> Ints:
        said = self._said[owner + self._first_id[index]].tolist()
        return word_errors(said, as_strings(first_word, self._numbers[index][word]))

    def _described(self, index: int, paths: Paths) -> Floats:
        """A row for each path."""
        arcs, (first_word, word) = paths.lattices.arcs, paths.word_runs()
        if self._formatted:
            errors = paths.total(self._formatted.errors(paths.lattices))
        else:
            errors = self._word_errors(index, paths.owner, first_word, word).astype(np.float64)
        utterance, zero = paths.owner + self._first_id[index], np.zeros(len(arcs))
        acoustic, graph = paths.total(arcs.costs[ACOUSTIC]), paths.total(arcs.graph_cost)
        columns = (paths.total(arcs.costs.get(name, zero)) for name in self.columns)
        return np.column_stack((utterance, errors, acoustic, graph, np.diff(first_word), *columns))


def _pool(rows: Floats) -> Pool:
    """Rows come sorted by utterance."""
    first = offsets(np.bincount(rows[:, _UTTERANCE].astype(np.int64)))
    errors, acoustic = rows[:, _ERRORS].astype(np.int64), rows[:, _ACOUSTIC].copy()
    return Pool(first, errors, acoustic, np.asfortranarray(rows[:, _FIRST_FEATURE:]))


def _with_references(batches: Sequence[Lattices], references: Collection[str]) -> list[Lattices]:
    places = [[i for i, name in enumerate(batch.ids) if name in references] for batch in batches]
    found, total = sum(map(len, places)), sum(map(len, batches))
    if not found:
        raise InputError(
            f"the references have none of the development set's ids, such as {batches[0].ids[0]}. "
            "Give --tune-ref the transcripts of the --tune input."
        )
    if found < total:
        log.warning("%d development utterances have no reference and are left out.", total - found)
    return [
        batch if len(kept) == len(batch) else batch.select(kept)
        for batch, kept in zip(batches, places, strict=True)
        if kept
    ]
