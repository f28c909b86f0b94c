"""N-best lists and references that have case, punctuation and digits, as Whisper's do.

A language model scores such an entry in spoken form. Its errors are counted as `score` counts
them. What is written out is its own text, which it carries in `Arcs.written`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from bbos_asr.arrays.ragged import offsets, spans
from bbos_asr.decode.formats.lists import lists_of
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.search.paths import Paths, list_entries, oracle_paths
from bbos_asr.decode.search.word_errors import as_strings, word_errors
from bbos_asr.io.files import split_words
from bbos_asr.kernel import Floats, Ints
from bbos_asr.score.conventions import Conventions
from bbos_asr.text.normalizer import Normalize, Normalizer
from bbos_asr.text.prose import is_english
from bbos_asr.text.transcripts import Transcripts

References = Mapping[str, Sequence[str]]

_SAMPLED_LISTS, _SAMPLED_ENTRIES = 50, 500


def sample_entries(lists: Lattices) -> list[str]:
    """The text of some entries, from all over the batch."""
    chosen = np.arange(0, len(lists), len(lists) // _SAMPLED_LISTS + 1)
    entries = list_entries(lists.select(chosen))
    kept = np.arange(0, len(entries.owner), len(entries.owner) // _SAMPLED_ENTRIES + 1)
    return list(map(" ".join, _selected(entries, kept).written()))


def respelt(lists: Lattices, form: Callable[[str], str], table: SymbolTable) -> Lattices:
    """The same entries in the same order, with the words that `form` makes of their text."""
    entries = list_entries(lists)
    written = list(map(" ".join, entries.written()))
    costs = {name: entries.total(cost) for name, cost in lists.arcs.costs.items()}
    texts = list(map(form, written))
    return lists_of(lists.ids, entries.owner, texts, costs, table, lists.origin, written=written)


def ranked_entries(lists: Lattices, cost: Floats) -> Paths:
    """Every entry, best first, including those that differ from another only in formatting."""
    entries = list_entries(lists)
    return _selected(entries, np.lexsort((entries.total(cost), entries.owner)))


def references_like(
    references: References, batches: Iterable[Lattices], normalize: Normalize
) -> References:
    """Formatted references in the spoken form of plain lattices. Others stay as they are."""
    batches = list(batches)
    if any(batch.arcs.written is not None for batch in batches):
        return references
    lines = list(map(" ".join, references.values()))
    words = {word for batch in batches for word in batch.words}
    if (form := Normalizer(normalize, words).form_for(lines)) is None:
        return references
    return {name: form(line).split() for name, line in zip(references, lines, strict=True)}


class AsScored:
    """References and formatted lists in the words that `score` would compare."""

    def __init__(self, references: References) -> None:
        said = Transcripts.of(references)
        normalize = "english" if is_english(said.sample) else "basic"
        conventions = Conventions(normalize=normalize).settled(said, [])
        self._form = cache(conventions.rewrite)
        self.references = {
            name: split_words(self._form(" ".join(words))) for name, words in references.items()
        }

    def oracle(self, lists: Lattices) -> Paths:
        return oracle_paths(respelt(lists, self._form, SymbolTable()), self.references)

    def errors(self, lists: Lattices) -> Floats:
        """Each entry's word errors, on its last arc."""
        entries = list_entries(lists)
        said = [self.references[lists.ids[owner]] for owner in entries.owner]
        heard = [split_words(self._form(" ".join(words))) for words in entries.written()]
        on_arcs = np.zeros(len(lists.arcs))
        on_arcs[entries.last_arcs] = _count_errors(said, heard)
        return on_arcs


def _count_errors(said: Sequence[Sequence[str]], heard: Sequence[Sequence[str]]) -> Ints:
    numbers: dict[str, int] = {}

    def numbered(sentences: Sequence[Sequence[str]]) -> list[str]:
        words = [numbers.setdefault(word, len(numbers)) for each in sentences for word in each]
        return as_strings(offsets(list(map(len, sentences))), np.array(words, np.int64))

    return word_errors(numbered(said), numbered(heard))


def _selected(paths: Paths, chosen: Ints) -> Paths:
    lengths = np.diff(paths.first_step)[chosen]
    arcs = paths.arcs[spans(paths.first_step[chosen], lengths)]
    return Paths(paths.lattices, paths.owner[chosen], offsets(lengths), arcs)
