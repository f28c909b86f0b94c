"""From hypotheses to batches of N-best lists."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners
from bbos_asr.decode.formats.columns import TextColumn, numbered_words
from bbos_asr.decode.formats.unsorted import BATCH_ARCS, MAX_COST, utterance_id
from bbos_asr.decode.lattice.lattices import FINAL, Arcs, Lattices, chains
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.search.nbest import check_list_size
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.text.transcripts import id_from_name

_PIECE_ENTRIES, _CHARACTERS_A_WORD = 1 << 12, 5
_ENDINGS = re.compile(r"(?<=.)(\.(nbest|score|jsonl?|tsv|txt))*(\.(gz|bz2|xz|zst))?$")


class Hypothesis(NamedTuple):
    utterance: str
    text: str
    costs: Mapping[str, float]


class Entries(NamedTuple):
    """Many hypotheses, a column at a time."""

    utterances: list[str]
    texts: list[str]
    costs: dict[str, Floats]

    @staticmethod
    def of(hypotheses: Sequence[Hypothesis]) -> Entries:
        """An empty list is an entry without costs."""
        names = next((each.costs for each in hypotheses if each.costs), ())
        return Entries(
            [each.utterance for each in hypotheses],
            [each.text for each in hypotheses],
            {name: np.array([each.costs.get(name, 0.0) for each in hypotheses]) for name in names},
        )

    def select(self, rows: Ints) -> Entries:
        places = rows.tolist()
        return Entries(
            list(map(self.utterances.__getitem__, places)),
            list(map(self.texts.__getitem__, places)),
            {name: cost[rows] for name, cost in self.costs.items()},
        )

    def part(self, begin: int, end: int) -> Entries:
        costs = {name: cost[begin:end] for name, cost in self.costs.items()}
        return Entries(self.utterances[begin:end], self.texts[begin:end], costs)

    @staticmethod
    def concatenate(parts: Sequence[Entries]) -> Entries:
        names = dict.fromkeys(name for part in parts for name in part.costs)
        return Entries(
            list(chain.from_iterable(part.utterances for part in parts)),
            list(chain.from_iterable(part.texts for part in parts)),
            {
                name: np.concatenate([p.costs.get(name, np.zeros(len(p.texts))) for p in parts])
                for name in names
            },
        )

    def gathered(self) -> Entries:
        """With each utterance's entries together, in their order."""
        place = {name: i for i, name in enumerate(dict.fromkeys(self.utterances))}
        places = np.fromiter(map(place.__getitem__, self.utterances), np.int64)
        return self.select(np.argsort(places, kind="stable"))


def make_lists(
    hypotheses: Iterable[Hypothesis],
    table: SymbolTable,
    path: str | None = None,
    system: System | None = System.END_TO_END,
) -> Iterator[Lattices]:
    """Batches of lists, from hypotheses that come an utterance at a time."""
    hypotheses = iter(hypotheses)
    pieces = map(Entries.of, iter(lambda: list(islice(hypotheses, _PIECE_ENTRIES)), []))
    return lists_from_pieces(pieces, table, path, system)


def lists_from_pieces(
    pieces: Iterable[Entries],
    table: SymbolTable,
    path: str | None = None,
    system: System | None = System.END_TO_END,
    by_labels: bool = False,
) -> Iterator[Lattices]:
    """The same from entries in pieces of any size. A list may go on in the next piece."""
    origin = Origin("nbest", path).of_system(system)

    def batch_of(entries: Entries) -> Lattices:
        first = _list_offsets(entries, path)
        ids = [utterance_id(entries.utterances[row]) for row in first[:-1].tolist()]
        return lists_of(
            ids, owners(first), entries.texts, entries.costs, table, origin, by_labels=by_labels
        )

    held = Entries([], [], {})
    for piece in pieces:
        held = Entries.concatenate([held, piece])
        starts = _list_offsets(held, path)[:-1]
        arcs = 1 + np.fromiter(map(len, held.texts), np.int64) // _CHARACTERS_A_WORD
        batch = offsets(arcs)[starts] // (2 * BATCH_ARCS)
        cuts = [0, *starts[np.diff(batch, prepend=0) > 0].tolist()]
        for begin, end in pairwise(cuts):
            yield batch_of(held.part(begin, end))
        held = held.part(cuts[-1], len(arcs))
    if held.texts:
        yield batch_of(held)


def _list_offsets(entries: Entries, path: str | None) -> Ints:
    sizes = [len(list(run)) for _, run in groupby(entries.utterances)]
    check_list_size(max(sizes, default=1), path)
    return offsets(sizes)


def lists_of(
    ids: list[str],
    owner: Ints,
    texts: Sequence[str],
    costs: Mapping[str, Sequence[float] | Floats],
    table: SymbolTable,
    origin: Origin,
    *,
    by_labels: bool = False,
    written: Sequence[str] | None = None,
) -> Lattices:
    """Entry i has the words of `texts[i]`, is in list `owner[i]`, and is written `written[i]`."""
    text = "\n".join([*texts, ""])
    word, spellings = numbered_words(text.encode(), line_end=FINAL)
    if np.count_nonzero(word == FINAL) > len(texts):
        text = "".join(each.replace("\n", " ") + "\n" for each in texts)
        word, spellings = numbered_words(text.encode(), line_end=FINAL)
    first_step = np.append(0, 1 + np.flatnonzero(word == FINAL))
    layout = chains(owner, first_step, len(ids))
    if by_labels:
        label = np.append(TextColumn.of(spellings).naturals(), FINAL)[word]
        word, words, labels = table.from_labels(label, origin.path)
    else:
        word, words, labels = table.from_spellings(word, spellings)
    arcs = Arcs.free(word[layout.order])
    last_arcs = np.flatnonzero(arcs.word == FINAL)
    last_arcs = last_arcs[np.argsort(layout.order[last_arcs])]  # in the order of the entries
    for name, values in costs.items():
        arcs.costs[name] = np.zeros(len(arcs))
        arcs.costs[name][last_arcs] = values
    if written is not None:
        on_arcs = np.full(len(arcs), "", object)
        on_arcs[last_arcs] = written
        arcs = replace(arcs, written=on_arcs)
    no_frames = np.zeros(0, np.int32)
    return Lattices(ids, *layout.graph, arcs, words, labels, no_frames, origin, are_lists=True)


def id_of_file(path: str) -> str:
    """The id of the one utterance that a file holds: its name, without the format's endings."""
    return id_from_name(_ENDINGS.sub("", Path(path).name))


def finite_number(text: str, path: str | Path, line: int) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < MAX_COST:
        raise InputError(f"expected a finite number such as -5.25, not {text[:40]!r}.", path, line)
    return value


def finite_numbers(texts: Sequence[str], path: str | Path, lines: Sequence[int]) -> Floats:
    with suppress(ValueError):
        values = np.fromiter(map(float, texts), np.float64)
        if (np.abs(values) < MAX_COST).all():
            return values
    return np.array([finite_number(text, path, n) for text, n in zip(texts, lines, strict=True)])
