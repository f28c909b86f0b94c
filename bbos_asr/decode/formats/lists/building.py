"""From hypotheses to batches of N-best lists."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners
from bbos_asr.decode.formats.columns import TextColumn
from bbos_asr.decode.formats.unsorted import BATCH_ARCS, MAX_COST, utterance_id
from bbos_asr.decode.lattice.lattices import FINAL, Arcs, Lattices, chains
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.search.nbest import MAX_PATHS, check_list_size
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.text.transcripts import id_from_name

_ENDINGS = re.compile(r"(?<=.)(\.(nbest|score|jsonl?|tsv|txt))*(\.(gz|bz2|xz|zst))?$")


class Hypothesis(NamedTuple):
    utterance: str
    text: str
    costs: Mapping[str, float]


def make_lists(
    hypotheses: Iterable[Hypothesis],
    table: SymbolTable,
    path: str | None = None,
    by_labels: bool = False,
    system: System | None = System.END_TO_END,
) -> Iterator[Lattices]:
    """Batches of lists, from hypotheses that come an utterance at a time."""
    origin = Origin("nbest", path).of_system(system)
    batch: list[list[Hypothesis]] = []
    size = 0
    for _, group in groupby(hypotheses, lambda hypothesis: hypothesis.utterance):
        batch.append(list(islice(group, MAX_PATHS + 1)))
        check_list_size(len(batch[-1]), path)
        size += sum(1 + len(hypothesis.text) // 5 for hypothesis in batch[-1])
        if size >= 2 * BATCH_ARCS:
            yield _lists(batch, table, origin, by_labels)
            batch, size = [], 0
    if batch:
        yield _lists(batch, table, origin, by_labels)


def _lists(
    groups: list[list[Hypothesis]], table: SymbolTable, origin: Origin, by_labels: bool
) -> Lattices:
    entries = [hypothesis for group in groups for hypothesis in group]
    names = next((entry.costs for entry in entries if entry.costs), ())
    return lists_of(
        [utterance_id(group[0].utterance) for group in groups],
        owners(offsets([len(group) for group in groups])),
        [entry.text for entry in entries],
        {name: [entry.costs.get(name, 0.0) for entry in entries] for name in names},
        table,
        origin,
        by_labels=by_labels,
    )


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
    text = "\n".join(text.replace("\n", " ") for text in texts)
    tokens, row = TextColumn.split(text.encode())
    first_step = offsets(np.bincount(row, minlength=len(texts)) + 1)
    word, places = np.full(first_step[-1], FINAL), np.arange(len(row)) + row
    if by_labels:
        word[places] = tokens.naturals()
        word, words, labels = table.from_labels(word, origin.path)
    else:
        word[places], spellings = tokens.distinct(origin.path)
        word, words, labels = table.from_spellings(word, spellings)
    arcs, last_arcs = Arcs.free(word), first_step[1:] - 1
    for name, values in costs.items():
        arcs.costs[name] = np.zeros(len(arcs))
        arcs.costs[name][last_arcs] = values
    if written is not None:
        on_arcs = np.full(len(arcs), "", object)
        on_arcs[last_arcs] = written
        arcs = replace(arcs, written=on_arcs)
    layout = chains(owner, first_step, len(ids))
    no_frames = np.zeros(0, np.int32)
    sorted_arcs = arcs[layout.order]
    return Lattices(
        ids, *layout.graph, sorted_arcs, words, labels, no_frames, origin, are_lists=True
    )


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
